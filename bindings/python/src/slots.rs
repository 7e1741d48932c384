//! How each argument of a dispatch is read. Nothing here says why one is refused: Python takes over then.

use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::{
    PyTraverseError, PyVisit,
    exceptions::PyValueError,
    ffi, intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple, PyType},
};
use smallvec::SmallVec;
use umbel::raw::ir::{self, Param, ParamKind, Scalar};

use crate::{
    argument::Held,
    layout::Layout,
    lending::{Taker, View},
    trace::Handle,
};

/// One parameter as Python declares it.
pub enum Slot {
    /// `convert` gives the bytes of whatever is neither plain numbers nor a constant of the `class`.
    Value {
        layout: Layout,
        class: Py<PyAny>,
        convert: Py<PyAny>,
    },
    Resource(Option<Taker>),
    /// A structure of arrays: how many arrays, and its element.
    Columns(usize, Py<Layout>),
    Group(Vec<(Py<PyString>, Slot)>),
}

/// The arguments of one dispatch, one for each in the IR. A NumPy array has a stand-in until it is lent.
#[derive(Default)]
pub struct Gathered<'a> {
    pub held: SmallVec<[Held; 8]>,
    pub views: SmallVec<[View<'a>; 4]>,
    /// What the views are of.
    pub arrays: Vec<Py<PyAny>>,
}

impl Slot {
    /// From a pair of a kind and what goes with it, and the next of the kernel's parameters.
    pub fn new(pair: &Bound<'_, PyAny>, params: &mut dyn Iterator<Item = &Param>) -> PyResult<Self> {
        let (kind, detail): (String, Bound<'_, PyAny>) = pair.extract()?;
        let unlike = || PyValueError::new_err("the kernel's parameters are not those that it declares");
        Ok(match &*kind {
            "value" => match params.next().map(|param| &param.kind) {
                Some(ParamKind::Value(layout)) => {
                    let (class, convert) = detail.extract()?;
                    Self::Value { layout: Layout(layout.clone()), class, convert }
                }
                _ => return Err(unlike()),
            },
            "resource" => {
                let param = params.next().ok_or_else(unlike)?;
                Self::Resource(detail.cast::<PyArrayDescr>().ok().and_then(|dtype| Taker::new(param, dtype)))
            }
            "columns" => {
                let (count, element) = detail.extract()?;
                Self::Columns(params.take(count).count(), element)
            }
            _ => Self::Group(Self::named(&detail, params)?),
        })
    }

    /// From pairs of a name and what [`new`](Self::new) takes.
    pub fn named(
        pairs: &Bound<'_, PyAny>,
        params: &mut dyn Iterator<Item = &Param>,
    ) -> PyResult<Vec<(Py<PyString>, Self)>> {
        let named = |pair: PyResult<Bound<'_, PyAny>>| {
            let (name, slot): (String, Bound<'_, PyAny>) = pair?.extract()?;
            Ok((PyString::intern(pairs.py(), &name).unbind(), Self::new(&slot, params)?))
        };
        pairs.try_iter()?.map(named).collect()
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        match self {
            Self::Value { class, convert, .. } => visit.call(class).and_then(|()| visit.call(convert)),
            Self::Group(members) => members.iter().try_for_each(|(_, member)| member.traverse(visit)),
            Self::Resource(_) | Self::Columns(..) => Ok(()),
        }
    }

    /// Adds the user's argument, if it can be used as it is.
    pub fn gather<'a>(&'a self, given: &Bound<'_, PyAny>, all: &mut Gathered<'a>) -> Option<()> {
        let py = given.py();
        match self {
            Self::Value { layout, class, .. } if given.get_type().is(class) => {
                // SAFETY: both are alive, and the result is a new reference. A struct's own lookup is in Python.
                let leaves = unsafe {
                    let leaves = ffi::PyObject_GenericGetAttr(given.as_ptr(), intern!(py, "_leaves").as_ptr());
                    Bound::from_owned_ptr_or_err(py, leaves)
                };
                all.held.push(Held::Value(Handle::write(py, layout, leaves.ok()?.extract().ok()?)?.as_bytes().into()));
            }
            Self::Value { layout, convert, .. } => {
                let mut bytes = Vec::new();
                if put_numbers(&layout.0, given, &mut bytes).is_none() {
                    bytes = convert.bind(py).call1((given,)).ok()?.cast::<PyBytes>().ok()?.as_bytes().into();
                }
                all.held.push(Held::Value(bytes));
            }
            Self::Resource(taker) if given.is_instance_of::<PyUntypedArray>() => {
                all.add_array(taker.as_ref()?, given)?
            }
            Self::Resource(_) => all.held.push(Held::of(&given.getattr(intern!(py, "_raw")).ok()?).ok()?),
            Self::Columns(count, element) => {
                let found = given.getattr(intern!(py, "element")).ok()?.getattr(intern!(py, "_layout")).ok()?;
                found.eq(element).ok()?.then_some(())?;
                let columns = given.getattr(intern!(py, "_raw")).ok()?.cast_into::<PyTuple>().ok()?;
                for column in Some(columns).filter(|columns| columns.len() == *count)? {
                    all.held.push(Held::of(&column).ok()?);
                }
            }
            Self::Group(members) => {
                for (name, member) in members {
                    member.gather(&given.getattr(name).ok()?, all)?;
                }
            }
        }
        Some(())
    }

    /// Adds what takes an array, or nothing, for each of its arguments in the IR.
    pub fn takers<'a>(&'a self, list: &mut Vec<Option<&'a Taker>>) {
        match self {
            Self::Value { .. } => list.push(None),
            Self::Resource(taker) => list.push(taker.as_ref()),
            Self::Columns(count, _) => list.resize(list.len() + count, None),
            Self::Group(members) => members.iter().for_each(|(_, member)| member.takers(list)),
        }
    }
}

impl<'a> Gathered<'a> {
    pub fn add_array(&mut self, taker: &'a Taker, array: &Bound<'_, PyAny>) -> Option<()> {
        self.views.push(taker.view(array.cast().ok()?, self.held.len())?);
        self.arrays.push(array.clone().unbind());
        self.held.push(Held::Value(Vec::new()));
        Some(())
    }
}

/// Appends a number that is in range, or nested tuples or lists of them.
fn put_numbers(layout: &ir::Layout, given: &Bound<'_, PyAny>, bytes: &mut Vec<u8>) -> Option<()> {
    match layout {
        ir::Layout::Scalar(scalar) => {
            bytes.extend_from_slice(&bits(*scalar, given)?.to_le_bytes()[..scalar.size() as usize])
        }
        ir::Layout::Array { element, len } => {
            let is_sequence = given.is_exact_instance_of::<PyTuple>() || given.is_exact_instance_of::<PyList>();
            if !is_sequence || given.len().ok()? != *len as usize {
                return None;
            }
            for item in given.try_iter().ok()? {
                put_numbers(element, &item.ok()?, bytes)?;
            }
        }
        ir::Layout::Struct { .. } => return None,
    }
    Some(())
}

fn bits(scalar: Scalar, given: &Bound<'_, PyAny>) -> Option<u64> {
    static INTEGER: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static SINGLE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let is_numpy = |class: &PyOnceLock<Py<PyType>>, name| {
        class.import(given.py(), "numpy", name).and_then(|class| given.get_type().is_subclass(class)).unwrap_or(false)
    };
    let integer = || {
        (given.is_exact_instance_of::<PyInt>() || is_numpy(&INTEGER, "integer")).then(|| given.extract::<i64>().ok())?
    };
    let float = || match given.is_instance_of::<PyFloat>() || is_numpy(&SINGLE, "float32") {
        true => given.extract::<f64>().ok(),
        // A larger one might be rounded twice.
        false => integer().filter(|number| number.unsigned_abs() <= 1 << 53).map(|number| number as f64),
    };
    match scalar {
        Scalar::Bool => given.cast::<PyBool>().ok().map(|truth| truth.is_true().into()),
        Scalar::F16 => None,
        Scalar::F32 => {
            let wide = float()?;
            ((wide as f32).is_finite() == wide.is_finite()).then(|| (wide as f32).to_bits().into())
        }
        Scalar::F64 => float().map(f64::to_bits),
        _ => {
            let (number, count) = (integer()?, 1i128 << scalar.bits());
            let least = if scalar.is_signed() { -count / 2 } else { 0 };
            (least..least + count).contains(&number.into()).then_some(number as u64)
        }
    }
}
