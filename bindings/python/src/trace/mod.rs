//! The tracer, one call for each of its steps. `umbel/_language` checks the types and drives it.

mod control;
mod derivatives;
mod memory;

use std::cell::Cell;

use pyo3::{
    exceptions::{PyRuntimeError, PyValueError},
    prelude::*,
    sync::PyOnceLock,
    types::PyBytes,
};
use umbel::{
    Position,
    lang::untyped::{self, Outcome, Tracer, with},
    raw::ir::{self, Constant, Kernel, Op, Operands},
};

use crate::{
    errors::exception,
    layout::{Layout, Recording, scalar},
};

/// One scalar of a kernel.
#[pyclass(frozen, from_py_object, module = "umbel._native")]
#[derive(Clone, Copy)]
pub struct Handle(pub untyped::Handle);

pub fn wrap(handles: Vec<untyped::Handle>) -> Vec<Handle> {
    handles.into_iter().map(Handle).collect()
}

pub fn unwrap(handles: Vec<Handle>) -> Vec<untyped::Handle> {
    handles.into_iter().map(|handle| handle.0).collect()
}

#[pymethods]
impl Handle {
    #[staticmethod]
    fn from_int(ty: &str, value: i128) -> PyResult<Self> {
        Ok(Self(Constant::from_int(scalar(ty)?, value).into()))
    }

    #[staticmethod]
    fn from_float(ty: &str, value: f64) -> PyResult<Self> {
        Ok(Self(Constant::from_float(scalar(ty)?, value).into()))
    }

    /// The constants that a value's bytes hold.
    #[staticmethod]
    fn read(layout: &Layout, bytes: &[u8]) -> PyResult<Vec<Self>> {
        if bytes.len() != layout.0.size() as usize {
            return Err(PyValueError::new_err(format!("a `{}` is not {} bytes", layout.0, bytes.len())));
        }
        let mut handles = Vec::new();
        layout.0.for_each_scalar(&mut |at, ty| handles.push(Self(Constant::read(ty, &bytes[at as usize..]).into())));
        Ok(handles)
    }

    /// The bytes of a value, if all its scalars are constants.
    #[staticmethod]
    pub fn write<'py>(py: Python<'py>, layout: &Layout, handles: Vec<Self>) -> Option<Bound<'py, PyBytes>> {
        let constants: Vec<_> = handles.iter().map(|handle| handle.0.constant()).collect::<Option<_>>()?;
        let (mut bytes, mut constants) = (vec![0; layout.0.size() as usize], constants.into_iter());
        layout.0.for_each_scalar(&mut |at, _| {
            constants.next().inspect(|constant| constant.write(&mut bytes[at as usize..]));
        });
        Some(PyBytes::new(py, &bytes))
    }

    /// The number, if it is a constant.
    fn constant<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        use pyo3::IntoPyObjectExt;
        let number = |constant: Constant| match constant.ty() {
            ir::Scalar::Bool => constant.is_true().into_bound_py_any(py),
            ty if ty.is_float() => constant.float().into_bound_py_any(py),
            _ => constant.int().into_bound_py_any(py),
        };
        self.0.constant().map(number).transpose()
    }
}

thread_local! {
    /// What Python raised under Rust code that is now unwinding.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Inside a trace: the result of Python code that Rust called. An exception ends the trace, and comes out of
/// [`traced`] or [`raised`].
pub fn or_stop<T>(result: PyResult<T>) -> T {
    result.unwrap_or_else(|error| {
        RAISED.set(Some(error));
        with(|_| Err("Python code raised an exception".into()))
    })
}

/// The exception that [`or_stop`] ended a trace with.
pub fn raised() -> Option<PyErr> {
    RAISED.take()
}

pub fn position((file, line, column): (String, u32, u32)) -> Position {
    Position { file: file.into(), line, column }
}

/// Runs part of a trace at the user's line. A mistake becomes an exception.
pub fn traced<R>(py: Python<'_>, part: impl FnOnce() -> R) -> PyResult<R> {
    static LOCATE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if !untyped::is_tracing() {
        return Err(PyRuntimeError::new_err("device values and callables work only inside a kernel"));
    }
    untyped::pin(position(LOCATE.import(py, "umbel._language.tracing", "locate")?.call0()?.extract()?));
    untyped::catch(part).map_err(|error| raised().unwrap_or_else(|| exception("CompileError", error.message)))
}

/// One step of the tracer.
fn step<R>(py: Python<'_>, action: impl FnOnce(&mut Tracer) -> Outcome<R>) -> PyResult<R> {
    traced(py, || with(action))
}

#[pyfunction]
fn is_tracing() -> bool {
    untyped::is_tracing()
}

/// Traces a kernel.
#[pyfunction]
fn record(
    name: &str,
    at: (String, u32, u32),
    options: (Option<[u32; 3]>, bool, bool),
    body: &Bound<'_, PyAny>,
) -> PyResult<Recording> {
    let mut kernel = Kernel::new(name, position(at));
    (kernel.options.block_size, kernel.options.fast_math, kernel.options.unchecked) = options;
    let recording = untyped::record(kernel, || {
        or_stop(body.call0());
        (Vec::new(), Vec::new())
    });
    recording.map(Recording).map_err(|error| raised().unwrap_or_else(|| exception("CompileError", error.to_string())))
}

fn operation(name: &str) -> PyResult<Op> {
    let found = Op::ALL.iter().copied().find(|op| op.name() == name);
    found.ok_or_else(|| PyValueError::new_err(format!("there is no operation `{name}`")))
}

/// What an operation takes: `Numbers`, `Integers`, `Floats` and so on.
#[pyfunction]
fn operands_of(name: &str) -> PyResult<String> {
    Ok(format!("{:?}", operation(name)?.operands()))
}

/// An operation on each component. An operand with one component serves them all.
#[pyfunction]
fn apply(py: Python<'_>, name: &str, operands: Vec<Vec<Handle>>) -> PyResult<Vec<Handle>> {
    let op = operation(name)?;
    let len = if operands.iter().any(Vec::is_empty) { 0 } else { operands.iter().map(Vec::len).max().unwrap_or(0) };
    let component = |at: usize| operands.iter().map(|operand| operand[at % operand.len()].0).collect::<Vec<_>>();
    let on_host = |at: usize| {
        let constants: Vec<_> = component(at).iter().map(|handle| handle.constant()).collect::<Option<_>>()?;
        let ty = if op.operands() == Operands::Compare { ir::Scalar::Bool } else { constants.last()?.ty() };
        Some(Handle(op.eval(&constants, ty)?.into()))
    };
    if let Some(results) = (!untyped::is_tracing()).then(|| (0..len).map(on_host).collect()).flatten() {
        return Ok(results);
    }
    step(py, |tracer| (0..len).map(|at| tracer.op(op, &component(at)).map(Handle)).collect())
}

/// `cast` or `bitcast` on each scalar. Constants need no trace.
#[pyfunction]
fn convert(py: Python<'_>, name: &str, handles: Vec<Handle>, ty: &str) -> PyResult<Vec<Handle>> {
    let (op, ty) = (operation(name)?, scalar(ty)?);
    match handles.iter().map(|handle| Some(Handle(op.eval(&[handle.0.constant()?], ty)?.into()))).collect() {
        Some(constants) => Ok(constants),
        None => step(py, |tracer| handles.iter().map(|handle| tracer.convert(op, handle.0, ty).map(Handle)).collect()),
    }
}

/// Integers as the `u32`s that indices are checked as.
#[pyfunction]
fn unsigned(py: Python<'_>, handles: Vec<Handle>) -> PyResult<Vec<Handle>> {
    step(py, |tracer| handles.iter().map(|handle| tracer.unsigned(handle.0, ir::Scalar::U32).map(Handle)).collect())
}

/// `format` is that of an [`ir::Message`].
#[pyfunction]
fn print(py: Python<'_>, is_error: bool, format: &str, values: Vec<Handle>) -> PyResult<()> {
    let channel = if is_error { ir::Channel::Error } else { ir::Channel::Output };
    step(py, |tracer| tracer.print(channel, format, &unwrap(values)))
}

/// Stops the threads where `ok` is false, with a message.
#[pyfunction]
fn require(py: Python<'_>, ok: Handle, format: &str, values: Vec<Handle>) -> PyResult<()> {
    step(py, |tracer| tracer.require(ok.0, format, &unwrap(values)))
}

/// Adds functions to a module.
macro_rules! functions {
    ($module:ident: $($function:ident)*) => { $($module.add_function(wrap_pyfunction!($function, $module)?)?;)* };
}
use functions;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let tracer = &PyModule::new(module.py(), "tracer")?;
    module.add_class::<Handle>()?;
    functions!(tracer: is_tracing record operands_of apply convert unsigned print require);
    control::register(tracer)?;
    derivatives::register(tracer)?;
    memory::register(tracer)?;
    module.add("tracer", tracer)
}
