//! Checks that what a kernel read from Python while it was traced is still the same. `_launch/watching.py` writes the
//! steps.

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, npyffi::_PyArray_GET_ITEM_DATA};
use pyo3::{
    PyTraverseError, PyVisit,
    exceptions::{PyException, PyValueError},
    intern,
    prelude::*,
    types::{PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple, PyWeakrefReference},
};
use smallvec::SmallVec;

/// What a step does with one of the objects so far, its *subject*, and with its constant. The first four add an object.
#[derive(Clone, Copy)]
enum Action {
    Attribute,
    Item,
    /// Calls the constant on the subject.
    Apply,
    /// What the constant, a weak reference, refers to.
    Recall,
    Is,
    /// As `Is`, with a weak reference.
    IsStill,
    /// As `IsStill`, of the subject's class.
    HasClass,
    /// The subject is the object with this number.
    Same(usize),
    Length(usize),
    /// The constant is no key of the subject.
    Lacks,
    Equals,
    /// The subject is a NumPy array whose elements are these bytes.
    Holds,
}

#[pyclass(frozen, subclass, module = "umbel._native")]
pub struct Guards(Vec<(Action, usize, Py<PyAny>)>);

#[pymethods]
impl Guards {
    /// Object 0 is the kernel's function, and object 1 its `self`.
    #[new]
    fn new(steps: Vec<(String, usize, Bound<'_, PyAny>)>) -> PyResult<Self> {
        let step = |(name, subject, constant): (String, usize, Bound<'_, PyAny>)| {
            let action = match &*name {
                "attribute" => Action::Attribute,
                "item" => Action::Item,
                "apply" => Action::Apply,
                "recall" => Action::Recall,
                "is" => Action::Is,
                "is_still" => Action::IsStill,
                "has_class" => Action::HasClass,
                "same" => Action::Same(constant.extract()?),
                "length" => Action::Length(constant.extract()?),
                "lacks" => Action::Lacks,
                "equals" => Action::Equals,
                "holds" => Action::Holds,
                _ => return Err(PyValueError::new_err(format!("there is no step `{name}`"))),
            };
            Ok((action, subject, constant.unbind()))
        };
        steps.into_iter().map(step).collect::<PyResult<_>>().map(Self)
    }

    /// The index of the first step that fails or raises an exception.
    pub fn first_broken<'py>(
        &self,
        function: &Bound<'py, PyAny>,
        owner: &Bound<'py, PyAny>,
    ) -> PyResult<Option<usize>> {
        let (py, mut objects) = (function.py(), Objects::new());
        objects.extend([function.clone(), owner.clone()]);
        for (index, (action, subject, constant)) in self.0.iter().enumerate() {
            match take(*action, *subject, constant.bind(py), &mut objects) {
                Ok(true) => {}
                Err(error) if !error.is_instance_of::<PyException>(py) => return Err(error),
                _ => return Ok(Some(index)),
            }
        }
        Ok(None)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|(.., constant)| visit.call(constant))
    }
}

type Objects<'py> = SmallVec<[Bound<'py, PyAny>; 64]>;

#[inline]
fn take<'py>(
    action: Action,
    subject: usize,
    constant: &Bound<'py, PyAny>,
    objects: &mut Objects<'py>,
) -> PyResult<bool> {
    let subject = &objects[subject];
    let recalled = || PyResult::Ok(constant.cast::<PyWeakrefReference>()?.upgrade());
    let object = match action {
        Action::Attribute => subject.getattr(constant.cast::<PyString>()?)?,
        Action::Item => subject.get_item(constant)?,
        Action::Apply => constant.call1((subject,))?,
        Action::Recall => match recalled()? {
            Some(object) => object,
            None => return Ok(false),
        },
        Action::Is => return Ok(subject.is(constant)),
        Action::IsStill => return Ok(recalled()?.is_some_and(|object| object.is(subject))),
        Action::HasClass => return Ok(recalled()?.is_some_and(|class| class.is(subject.get_type()))),
        Action::Same(other) => return Ok(subject.is(&objects[other])),
        Action::Length(len) => return Ok(subject.len()? == len),
        Action::Lacks => return Ok(!subject.contains(constant)?),
        Action::Equals => return equals(subject, constant),
        Action::Holds => return holds(subject.cast()?, constant.cast::<PyBytes>()?.as_bytes()),
    };
    objects.push(object);
    Ok(true)
}

/// Whether no code can tell two plain values, or lists or tuples of them, apart. `==` takes 0.0 for -0.0, and 1 for 1.0.
fn equals(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> PyResult<bool> {
    if a.is(b) || a.get_type_ptr() != b.get_type_ptr() {
        return Ok(a.is(b));
    }
    if let (Ok(a), Ok(b)) = (a.cast::<PyFloat>(), b.cast::<PyFloat>()) {
        return Ok(a.value().to_bits() == b.value().to_bits());
    }
    if a.is_exact_instance_of::<PyList>() || a.is_exact_instance_of::<PyTuple>() {
        let mut are_equal = a.len()? == b.len()?;
        for (a, b) in a.try_iter()?.zip(b.try_iter()?) {
            are_equal = are_equal && equals(&a?, &b?)?;
        }
        return Ok(are_equal);
    }
    let is_simple = a.is_instance_of::<PyInt>() || a.is_instance_of::<PyString>() || a.is_instance_of::<PyBytes>();
    Ok(a.eq(b)? && (is_simple || a.repr()?.as_any().eq(b.repr()?)?))
}

fn holds(array: &Bound<'_, PyUntypedArray>, bytes: &[u8]) -> PyResult<bool> {
    if array.len() * array.dtype().itemsize() != bytes.len() {
        return Ok(false);
    }
    if bytes.is_empty() || !array.is_c_contiguous() {
        return Ok(array.call_method0(intern!(array.py(), "tobytes"))?.cast::<PyBytes>()?.as_bytes() == bytes);
    }
    // SAFETY: a contiguous array has this many bytes there, and keeps them while this thread is attached.
    Ok(unsafe {
        std::slice::from_raw_parts((*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast::<u8>(), bytes.len())
    } == bytes)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Guards>()
}
