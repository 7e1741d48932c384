//! Copies the libraries' plain data to and from Python, where a struct is a dataclass with the same fields.

use pyo3::{
    IntoPyObjectExt,
    exceptions::{PyOverflowError, PyTypeError, PyValueError},
    prelude::*,
    pybacked::PyBackedBytes,
    types::{PyByteArray, PyTuple},
};
use umbel::{
    lang::{Value, bytes},
    prelude::*,
};

pub type Any<'py> = Bound<'py, PyAny>;

pub trait Plain: Sized {
    fn from_python(object: &Any<'_>) -> PyResult<Self>;
    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>>;
}

/// Reads a value, and puts its name in any complaint.
pub fn named<T: Plain>(name: impl std::fmt::Display, object: &Any<'_>) -> PyResult<T> {
    let py = object.py();
    T::from_python(object).map_err(|error| {
        let message = format!("{name}: {}", error.value(py));
        if error.is_instance_of::<PyTypeError>(py) {
            PyTypeError::new_err(message)
        } else if error.is_instance_of::<PyValueError>(py) || error.is_instance_of::<PyOverflowError>(py) {
            PyValueError::new_err(message)
        } else {
            error
        }
    })
}

/// A function of `umbel._plain`.
pub fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Any<'py>> {
    py.import("umbel._plain")?.getattr(name)
}

/// Refuses an object of another class.
pub fn expect_class(object: &Any<'_>, module: &str, class: &str) -> PyResult<()> {
    if object.is_instance(&object.py().import(module)?.getattr(class)?)? {
        return Ok(());
    }
    Err(PyTypeError::new_err(format!("expected `{module}.{class}`, not `{}`", object.get_type().name()?)))
}

/// Which case of an enum an object is, and that case's values.
pub fn case<'py>(object: &Any<'py>, module: &str, class: &str) -> PyResult<(String, Any<'py>)> {
    expect_class(object, module, class)?;
    Ok((object.getattr("name")?.extract()?, object.getattr("values")?))
}

pub fn no_such_case<T>(name: &str) -> PyResult<T> {
    Err(PyValueError::new_err(format!("there is no case `{name}`")))
}

pub fn new_case<'py>(
    py: Python<'py>,
    [module, class, name]: [&str; 3],
    values: impl IntoIterator<Item = PyResult<Any<'py>>>,
) -> PyResult<Any<'py>> {
    let values = values.into_iter().collect::<PyResult<Vec<_>>>()?;
    py.import(module)?.getattr(class)?.call1((name, PyTuple::new(py, values)?))
}

macro_rules! simple {
    ($($ty:ty),*) => {$(
        impl Plain for $ty {
            fn from_python(object: &Any<'_>) -> PyResult<Self> {
                object.extract()
            }

            fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
                self.into_bound_py_any(py)
            }
        }
    )*};
}

simple!(bool, u32, u64, usize, f32, f64, String);

impl<T: Plain> Plain for Option<T> {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        (!object.is_none()).then(|| T::from_python(object)).transpose()
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.as_ref().map_or_else(|| Ok(py.None().into_bound(py)), |value| value.to_python(py))
    }
}

impl<T: Plain> Plain for [T; 2] {
    fn from_python(object: &Any<'_>) -> PyResult<Self> {
        let items = list_from_python(object)?;
        items
            .try_into()
            .map_err(|items: Vec<T>| PyValueError::new_err(format!("expected 2 items, not {}", items.len())))
    }

    fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        (self[0].to_python(py)?, self[1].to_python(py)?).into_bound_py_any(py)
    }
}

pub fn list_from_python<T: Plain>(object: &Any<'_>) -> PyResult<Vec<T>> {
    object.try_iter()?.enumerate().map(|(index, item)| named(format_args!("item {index}"), &item?)).collect()
}

pub fn list_to_python<'py>(py: Python<'py>, items: &[impl Plain]) -> PyResult<Any<'py>> {
    items.iter().map(|item| item.to_python(py)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
}

fn unpack<'py, T: Value>(py: Python<'py>, function: &str, ty: &str, values: &[T]) -> PyResult<Any<'py>> {
    helper(py, function)?.call1((ty, PyByteArray::new(py, &bytes::of(values))))
}

fn pack<T: Value>(function: &str, ty: &str, object: &Any<'_>) -> PyResult<Vec<T>> {
    Ok(bytes::to_vec(&helper(object.py(), function)?.call1((ty, object))?.extract::<PyBackedBytes>()?))
}

/// The name is that of the type in Python's kernels.
macro_rules! values {
    ($($ty:ty = $name:literal),*) => {$(
        impl Plain for $ty {
            fn from_python(object: &Any<'_>) -> PyResult<Self> {
                pack("pack", $name, object)?.pop().ok_or_else(|| PyTypeError::new_err(concat!("expected ", $name)))
            }

            fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
                unpack(py, "unpack", $name, &[*self])
            }
        }
    )*};
}

values!(Vec2 = "Float2", Vec3 = "Float3", Vec4 = "Float4", DVec3 = "Double3");
values!(Mat3 = "Float3x3", Mat4 = "Float4x4", Sampler = "Sampler");

/// These are NumPy arrays.
macro_rules! arrays {
    ($($ty:ty = $name:literal),*) => {$(
        impl Plain for Vec<$ty> {
            fn from_python(object: &Any<'_>) -> PyResult<Self> {
                pack("pack_all", $name, object)
            }

            fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
                unpack(py, "unpack_all", $name, self)
            }
        }
    )*};
}

arrays!(Vec2 = "Float2", Vec3 = "Float3", Vec4 = "Float4", UVec3 = "UInt3");

/// Makes structs, and lists of them, [`Plain`]. Each comes with any value of it, as no other crate may write one out.
macro_rules! records {
    ($module:literal: $($class:ident = $any:expr => { $($field:ident)* })*) => {$(
        impl Plain for $class {
            fn from_python(object: &Any<'_>) -> PyResult<Self> {
                $crate::libraries::plain::expect_class(object, $module, stringify!($class))?;
                let mut value = $any;
                $(value.$field = $crate::libraries::plain::named(
                    concat!(stringify!($class), ".", stringify!($field)),
                    &object.getattr(stringify!($field))?,
                )?;)*
                Ok(value)
            }

            fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
                let class = py.import($module)?.getattr(stringify!($class))?;
                let object = class.call_method1("__new__", (&class,))?;
                $(object.setattr(stringify!($field), self.$field.to_python(py)?)?;)*
                Ok(object)
            }
        }

        impl Plain for Vec<$class> {
            fn from_python(object: &Any<'_>) -> PyResult<Self> {
                $crate::libraries::plain::list_from_python(object)
            }

            fn to_python<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
                $crate::libraries::plain::list_to_python(py, self)
            }
        }
    )*};
}
pub(super) use records;
