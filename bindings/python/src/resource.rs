//! Buffers, arrays and bindless arrays, and their views.

use std::sync::Arc;

use pyo3::{exceptions::PyTypeError, prelude::*};
use umbel::{lang::syntax::columns, raw};

use crate::{
    argument::Held,
    device::Device,
    errors::OrRaise,
    layout::{Capture, Layout},
    waiting::queue,
};

#[pyclass(frozen, module = "umbel._native")]
pub struct Buffer(pub raw::Buffer);

#[pymethods]
impl Buffer {
    #[new]
    fn new(py: Python<'_>, device: &Device, element: &Layout, len: usize) -> PyResult<Self> {
        queue(py, || raw::Buffer::new(&device.0, element.0.clone(), len)).map(Self)
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn slice(&self, start: usize, stop: usize) -> PyResult<Self> {
        self.0.slice(start..stop).map(Self).or_raise()
    }

    fn reshape(&self, shape: Vec<usize>) -> PyResult<Array> {
        raw::Array::from_buffer(&self.0, &shape).map(Array).or_raise()
    }

    fn strided(&self, shape: Vec<usize>, strides: Vec<i64>, first: usize) -> PyResult<Array> {
        raw::Array::strided(&self.0, &shape, &strides, first).map(Array).or_raise()
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Array(pub raw::Array);

#[pymethods]
impl Array {
    #[new]
    fn new(py: Python<'_>, device: &Device, element: &Layout, shape: Vec<usize>) -> PyResult<Self> {
        queue(py, || raw::Array::new(&device.0, element.0.clone(), &shape)).map(Self)
    }

    fn shape(&self) -> Vec<usize> {
        self.0.shape().into()
    }

    fn strides(&self) -> Vec<i64> {
        self.0.strides().into()
    }

    fn as_buffer(&self) -> Option<Buffer> {
        self.0.as_buffer().cloned().map(Buffer)
    }

    fn reshape(&self, shape: Vec<usize>) -> PyResult<Self> {
        self.0.reshape(&shape).map(Self).or_raise()
    }

    fn slice(&self, axis: usize, start: usize, stop: usize) -> PyResult<Self> {
        self.0.slice(axis, start..stop).map(Self).or_raise()
    }

    fn step_by(&self, axis: usize, step: usize) -> PyResult<Self> {
        self.0.step_by(axis, step).map(Self).or_raise()
    }

    fn reverse(&self, axis: usize) -> PyResult<Self> {
        self.0.reverse(axis).map(Self).or_raise()
    }

    fn permute(&self, axes: Vec<usize>) -> PyResult<Self> {
        self.0.permute(&axes).map(Self).or_raise()
    }

    fn index_axis(&self, axis: usize, index: usize) -> PyResult<Self> {
        self.0.index_axis(axis, index).map(Self).or_raise()
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Bindless(pub raw::Bindless);

#[pymethods]
impl Bindless {
    #[new]
    fn new(py: Python<'_>, device: &Device, len: usize) -> PyResult<Self> {
        queue(py, || raw::Bindless::new(&device.0, len)).map(Self)
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn set(&self, py: Python<'_>, slot: usize, resource: Held) -> PyResult<()> {
        queue(py, || self.0.set(slot, resource.argument()))
    }

    fn remove(&self, py: Python<'_>, slot: usize) -> PyResult<()> {
        queue(py, || self.0.remove(slot))
    }
}

/// A resource as a kernel captures it.
#[pyfunction]
fn capture_of(resource: Held) -> PyResult<Capture> {
    Ok(Capture(match resource {
        Held::Buffer(buffer) => Arc::new(buffer),
        Held::Array(array) => Arc::new(array),
        Held::Image(image) => Arc::new(image),
        Held::Bindless(bindless) => Arc::new(bindless),
        Held::Accel(accel) => Arc::new(accel),
        Held::Value(_) => return Err(PyTypeError::new_err("only a resource is captured")),
    }))
}

/// The arrays of a structure of arrays: for each, the offsets in the element of the scalars that are its rows.
#[pyfunction]
fn soa_columns(element: &Layout) -> Vec<Vec<u32>> {
    columns(&element.0).into_iter().map(|(_, offsets)| offsets).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Buffer>()?;
    module.add_class::<Array>()?;
    module.add_class::<Bindless>()?;
    module.add_function(wrap_pyfunction!(capture_of, module)?)?;
    module.add_function(wrap_pyfunction!(soa_columns, module)?)
}
