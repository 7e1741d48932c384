//! Any one of the native resources, or the bytes of a value.

use pyo3::{exceptions::PyTypeError, prelude::*, types::PyBytes};
use umbel::raw::{self, Argument};

use crate::{
    image::Image,
    rays::Accel,
    resource::{Array, Bindless, Buffer},
};

/// An [`Argument`] that owns what it names, and so can be used without the GIL.
#[derive(Clone)]
pub enum Held {
    Value(Vec<u8>),
    Buffer(raw::Buffer),
    Array(raw::Array),
    Image(raw::Image),
    Bindless(raw::Bindless),
    Accel(raw::Accel),
}

impl Held {
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(buffer) = object.cast::<Buffer>() {
            Ok(Self::Buffer(buffer.get().0.clone()))
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            Ok(Self::Value(bytes.as_bytes().into()))
        } else if let Ok(array) = object.cast::<Array>() {
            Ok(Self::Array(array.get().0.clone()))
        } else if let Ok(image) = object.cast::<Image>() {
            Ok(Self::Image(image.get().0.clone()))
        } else if let Ok(bindless) = object.cast::<Bindless>() {
            Ok(Self::Bindless(bindless.get().0.clone()))
        } else if let Ok(accel) = object.cast::<Accel>() {
            Ok(Self::Accel(accel.get().0.clone()))
        } else {
            Err(PyTypeError::new_err(format!("a `{}` is not a resource", object.get_type().name()?)))
        }
    }

    pub fn argument(&self) -> Argument<'_> {
        match self {
            Self::Value(bytes) => Argument::Value(bytes),
            Self::Buffer(buffer) => Argument::Buffer(buffer),
            Self::Array(array) => Argument::Array(array),
            Self::Image(image) => Argument::Image(image),
            Self::Bindless(bindless) => Argument::Bindless(bindless),
            Self::Accel(accel) => Argument::Accel(accel),
        }
    }
}

impl<'a, 'py> FromPyObject<'a, 'py> for Held {
    type Error = PyErr;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        Self::of(&object)
    }
}
