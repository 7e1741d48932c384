//! Calls the in-kernel functions of the language and the libraries, which are written once, in Rust.

use std::{
    mem::ManuallyDrop,
    rc::Rc,
    sync::LazyLock,
    thread::{self, ThreadId},
};

use pyo3::{IntoPyObjectExt, prelude::*, types::PyList};
use umbel::raw::ir::Label;
use umbel_builtins::{Crossing, Dynamic, Opaque, Shape, Table};

use crate::{
    layout::Layout,
    trace::{Handle, or_stop, traced, unwrap, wrap},
};

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = umbel_builtins::language();
    crate::libraries::add_rows(&mut table);
    table
});

/// A Rust object, or a search, of the thread that is tracing.
#[pyclass(frozen, module = "umbel._native")]
pub struct Object(ManuallyDrop<Dynamic>, ThreadId);

// SAFETY: only the thread that made one touches its content, which any other leaks if it drops the object. PyO3's own
// `unsendable` does the same, but complains when the garbage collector happens to run on another thread.
unsafe impl Send for Object {}
// SAFETY: as above.
unsafe impl Sync for Object {}

impl Drop for Object {
    fn drop(&mut self) {
        if self.1 == thread::current().id() {
            // SAFETY: nothing uses it after this.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}

impl Object {
    /// What a row takes as an `Opaque<T>`.
    pub fn new<T: 'static>(object: T) -> Self {
        Self::of(Opaque::new(object).give())
    }

    pub fn get<T: 'static>(&self) -> Opaque<T> {
        Opaque::take(self.content().clone())
    }

    fn of(content: Dynamic) -> Self {
        Self(ManuallyDrop::new(content), thread::current().id())
    }

    fn content(&self) -> &Dynamic {
        assert!(self.1 == thread::current().id(), "a kernel's resources can be used only by the thread that traces it");
        &self.0
    }
}

#[pymethods]
impl Object {
    /// The name of its type, as in a row's signature.
    #[getter]
    fn name(&self) -> &'static str {
        if let Dynamic::Opaque(_, name) = self.content() { name } else { "" }
    }

    /// Makes an open block the loop of a search, and gives its variable.
    fn begin<'py>(&self, py: Python<'py>, label: u32) -> PyResult<Bound<'py, PyAny>> {
        let Dynamic::Query(begin) = self.content() else { panic!("this is not a search") };
        result(py, traced(py, || begin(Label(label)))?)
    }
}

/// A kind of shape, and what goes with it.
fn describe(py: Python<'_>, shape: Shape) -> PyResult<Bound<'_, PyAny>> {
    match shape {
        Shape::Value(layout) => ("value", Layout(layout)).into_bound_py_any(py),
        Shape::Scalars(scalar) => ("scalars", Layout(scalar.into())).into_bound_py_any(py),
        Shape::Opaque(name) => ("opaque", name).into_bound_py_any(py),
        Shape::Function(from, to) => ("function", (Layout(from), Layout(to))).into_bound_py_any(py),
        Shape::Query(item) => ("query", describe(py, *item)?).into_bound_py_any(py),
    }
}

/// The parameters and the result.
type Signature<'py> = (Vec<Bound<'py, PyAny>>, Bound<'py, PyAny>);

/// That of each row of a name.
#[pyfunction]
fn signatures<'py>(py: Python<'py>, name: &str) -> PyResult<Vec<Signature<'py>>> {
    let signatures = TABLE.rows(name).iter().map(|row| {
        let (parameters, result) = row.signature();
        Ok((parameters.into_iter().map(|shape| describe(py, shape)).collect::<PyResult<_>>()?, describe(py, result)?))
    });
    signatures.collect()
}

fn argument(argument: Bound<'_, PyAny>) -> PyResult<Dynamic> {
    if let Ok(object) = argument.cast::<Object>() {
        return Ok(object.get().content().clone());
    }
    if !argument.is_callable() {
        return Ok(Dynamic::Scalars(unwrap(argument.extract()?)));
    }
    let function = argument.unbind();
    Ok(Dynamic::Function(Rc::new(move |handles| {
        unwrap(or_stop(Python::attach(|py| function.bind(py).call1((wrap(handles),))?.extract::<Vec<Handle>>())))
    })))
}

fn result(py: Python<'_>, result: Dynamic) -> PyResult<Bound<'_, PyAny>> {
    match result {
        Dynamic::Scalars(handles) => PyList::new(py, wrap(handles))?.into_bound_py_any(py),
        other => Object::of(other).into_bound_py_any(py),
    }
}

/// Calls one row of a name. An argument is a list of handles, an `Object`, or a function from one list to another.
#[pyfunction]
fn call_row<'py>(
    py: Python<'py>,
    name: &str,
    row: usize,
    arguments: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let arguments = arguments.into_iter().map(argument).collect::<PyResult<_>>()?;
    result(py, traced(py, || TABLE.rows(name)[row].call(arguments))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Object>()?;
    module.add_function(wrap_pyfunction!(signatures, module)?)?;
    module.add_function(wrap_pyfunction!(call_row, module)?)
}
