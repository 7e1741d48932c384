//! Compiled kernels, their captures, and the size of a dispatch.

use std::{any::Any, sync::Arc};

use pyo3::{
    exceptions::{PyOverflowError, PyTypeError},
    prelude::*,
    types::{PyBool, PyBytes, PyInt},
};
use umbel::{AccelerationStructure, SavedKernel, raw};

use crate::{
    argument::Held,
    device::Device,
    image::Image,
    layout::Recording,
    rays::Accel,
    resource::{Array, Bindless, Buffer},
    waiting::queue,
};

impl Held {
    /// From what a kernel captured.
    pub fn captured(resource: &Arc<dyn Any + Send + Sync>) -> PyResult<Self> {
        (resource.downcast_ref().cloned().map(Self::Buffer))
            .or_else(|| resource.downcast_ref().cloned().map(Self::Array))
            .or_else(|| resource.downcast_ref().cloned().map(Self::Image))
            .or_else(|| resource.downcast_ref().cloned().map(Self::Bindless))
            .or_else(|| resource.downcast_ref().cloned().map(Self::Accel))
            .ok_or_else(|| PyTypeError::new_err("the kernel captured something that is no resource of a device"))
    }

    /// A value is on no device.
    pub fn is_on(&self, device: &umbel::Device) -> Option<bool> {
        Some(match self {
            Self::Value(_) => return None,
            Self::Buffer(buffer) => buffer.device() == device,
            Self::Array(array) => array.device() == device,
            Self::Image(image) => image.device() == device,
            Self::Bindless(array) => array.device() == device,
            Self::Accel(structure) => AccelerationStructure::from_raw(structure.clone()).device() == device,
        })
    }

    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Ok(match self.clone() {
            Self::Value(bytes) => PyBytes::new(py, &bytes).into_any().unbind(),
            Self::Buffer(buffer) => Py::new(py, Buffer(buffer))?.into_any(),
            Self::Array(array) => Py::new(py, Array(array))?.into_any(),
            Self::Image(image) => Py::new(py, Image(image))?.into_any(),
            Self::Bindless(array) => Py::new(py, Bindless(array))?.into_any(),
            Self::Accel(structure) => Py::new(py, Accel(structure))?.into_any(),
        })
    }
}

/// The size of a dispatch, from an integer or a sequence of up to three.
#[pyfunction]
pub fn extents(size: &Bound<'_, PyAny>) -> PyResult<[u32; 3]> {
    let wrong = || {
        PyTypeError::new_err(format!(
            "the size of a dispatch is an integer or a sequence of one to three, not {size:?}"
        ))
    };
    let extent = |count: &Bound<'_, PyAny>| match count.extract::<u32>() {
        Ok(extent) if !count.is_exact_instance_of::<PyBool>() => Ok(extent),
        Err(error) if error.is_instance_of::<PyOverflowError>(size.py()) => {
            Err(PyOverflowError::new_err(format!("an axis of a dispatch has 0 to {} threads, not {count}", u32::MAX)))
        }
        _ => Err(wrong()),
    };
    let mut extents = [1; 3];
    match (!size.is_instance_of::<PyInt>()).then(|| size.len()) {
        None | Some(Err(_)) => extents[0] = extent(size)?,
        Some(Ok(len @ 1..=3)) => {
            for (axis, place) in extents[..len].iter_mut().enumerate() {
                *place = extent(&size.get_item(axis).map_err(|_| wrong())?)?;
            }
        }
        Some(Ok(_)) => return Err(wrong()),
    }
    Ok(extents)
}

/// The native resources that a traced kernel captured, which are its last arguments.
#[pyfunction]
fn captures_of(py: Python<'_>, recording: &Recording) -> PyResult<Vec<Py<PyAny>>> {
    recording.0.captured.iter().map(|resource| Held::captured(resource)?.to_python(py)).collect()
}

/// Whether a native resource is of this device.
#[pyfunction]
fn is_on(resource: Held, device: &Device) -> bool {
    resource.is_on(&device.0) == Some(true)
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Shader(pub raw::Shader);

#[pymethods]
impl Shader {
    #[new]
    fn new(py: Python<'_>, device: &Device, recording: &Recording) -> PyResult<Self> {
        let (device, kernel) = (&device.0, recording.0.kernel.clone());
        let compile = || match kernel.options.unchecked {
            false => raw::Shader::new(device, kernel),
            // SAFETY: there is no saved code, and whoever writes `unchecked=True` vouches for the kernel's indices.
            true => unsafe { raw::Shader::load_trusted(device, &SavedKernel::from_raw(kernel)?) },
        };
        queue(py, compile).map(Self)
    }

    fn name(&self) -> &str {
        self.0.kernel().name()
    }

    /// Whether it was compiled from the same IR, down to the source positions.
    fn is_from(&self, recording: &Recording) -> bool {
        *self.0.kernel() == recording.0.kernel
    }

    /// For each argument, whether the kernel may write it.
    fn writes(&self) -> Vec<bool> {
        self.0.kernel().arguments().map(|param| param.writable).collect()
    }

    fn sized_by(&self, py: Python<'_>, size: &Buffer) -> PyResult<Self> {
        queue(py, || self.0.sized_by(size.0.element())).map(Self)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(extents, module)?)?;
    module.add_function(wrap_pyfunction!(captures_of, module)?)?;
    module.add_function(wrap_pyfunction!(is_on, module)?)?;
    module.add_class::<Shader>()
}
