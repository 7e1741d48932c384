//! Reads, writes, fills and copies of buffers, arrays and images.

use std::ptr::NonNull;

use numpy::{PyArray1, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::{exceptions::PyValueError, prelude::*};
use umbel::{Error, Result};

use crate::{
    argument::Held,
    resource::Buffer,
    stream::Stream,
    waiting::{queue, wait},
};

/// The bytes of a NumPy array, which they keep alive. As in NumPy's own loops, nothing stops another Python thread from
/// using them meanwhile.
pub struct HostBytes {
    pub memory: NonNull<[u8]>,
    _array: Py<PyArray1<u8>>,
}

// SAFETY: the memory belongs to no thread.
unsafe impl Send for HostBytes {}

impl HostBytes {
    pub fn new(array: Bound<'_, PyArray1<u8>>, writable: bool) -> PyResult<Self> {
        let is_read_only = || array.getattr("flags")?.getattr("writeable")?.is_truthy().map(|is| !is);
        if !array.is_c_contiguous() || writable && is_read_only()? {
            return Err(PyValueError::new_err("the bytes have gaps, or are read-only"));
        }
        let start = NonNull::new(array.data()).unwrap_or(NonNull::dangling());
        Ok(Self { memory: NonNull::slice_from_raw_parts(start, array.len()), _array: array.unbind() })
    }

    fn get(&self) -> &[u8] {
        // SAFETY: the array is alive, and its bytes have no gaps.
        unsafe { self.memory.as_ref() }
    }
}

fn refused() -> Result<()> {
    Err(Error::Invalid("this kind of resource has no such transfer".into()))
}

/// `offset` is in bytes, and only for a buffer. `stream` is any of the resource's device.
#[pyfunction]
#[pyo3(signature = (resource, stream, out, offset=None))]
fn read(resource: Held, stream: &Stream, out: Bound<'_, PyArray1<u8>>, offset: Option<usize>) -> PyResult<()> {
    let (py, out) = (out.py(), HostBytes::new(out, true)?);
    wait(py, &stream.0, move || {
        let mut out = out;
        // SAFETY: the array is alive and writable, and its bytes have no gaps.
        let bytes = unsafe { out.memory.as_mut() };
        match (resource, offset) {
            (Held::Buffer(buffer), Some(offset)) => buffer.read_at(offset, bytes),
            (Held::Buffer(buffer), None) => buffer.read(bytes),
            (Held::Array(array), None) => array.read(bytes),
            (Held::Image(image), None) => image.read(bytes),
            _ => refused(),
        }
    })
}

#[pyfunction]
#[pyo3(signature = (resource, stream, bytes, offset=None))]
fn write(resource: Held, stream: &Stream, bytes: Bound<'_, PyArray1<u8>>, offset: Option<usize>) -> PyResult<()> {
    let (py, mut bytes) = (bytes.py(), HostBytes::new(bytes, false)?);
    let bytes = &mut bytes;
    queue(py, move || match (resource, offset) {
        (Held::Buffer(buffer), Some(offset)) => buffer.write_at(&stream.0, offset, bytes.get()),
        (Held::Buffer(buffer), None) => buffer.write(&stream.0, bytes.get()),
        (Held::Array(array), None) => array.write(&stream.0, bytes.get()),
        (Held::Image(image), None) => image.write(&stream.0, bytes.get()),
        _ => refused(),
    })
}

#[pyfunction]
fn fill(py: Python<'_>, resource: Held, stream: &Stream, value: &[u8]) -> PyResult<()> {
    queue(py, || match resource {
        Held::Buffer(buffer) => buffer.fill(&stream.0, value),
        Held::Array(array) => array.fill(&stream.0, value),
        Held::Image(image) => image.fill(&stream.0, value),
        _ => refused(),
    })
}

#[pyfunction]
fn copy(py: Python<'_>, target: Held, stream: &Stream, source: Held) -> PyResult<()> {
    queue(py, || match (target, source) {
        (Held::Buffer(to), Held::Buffer(from)) => to.copy_from(&stream.0, &from),
        (Held::Array(to), Held::Array(from)) => to.copy_from(&stream.0, &from),
        (Held::Image(to), Held::Image(from)) => to.copy_from(&stream.0, &from),
        (Held::Image(to), Held::Buffer(from)) => to.copy_from_buffer(&stream.0, &from),
        (Held::Buffer(to), Held::Image(from)) => from.copy_to_buffer(&stream.0, &to),
        _ => refused(),
    })
}

#[pyfunction]
fn copy_bytes(
    py: Python<'_>,
    target: &Buffer,
    at: usize,
    stream: &Stream,
    source: &Buffer,
    origin: usize,
    size: u64,
) -> PyResult<()> {
    queue(py, || target.0.copy_bytes(&stream.0, at, &source.0, origin, size))
}

/// The allocation, the offset in it, and whether it is a texture.
#[pyfunction]
fn native_handle(py: Python<'_>, resource: Held) -> Option<(u64, u64, bool)> {
    let native = py.detach(|| match resource {
        Held::Buffer(buffer) => buffer.native_handle(),
        Held::Array(array) => array.native_handle(),
        Held::Image(image) => image.native_handle(),
        _ => None,
    });
    native.map(|native| (native.handle, native.offset, native.is_texture))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read, module)?)?;
    module.add_function(wrap_pyfunction!(write, module)?)?;
    module.add_function(wrap_pyfunction!(fill, module)?)?;
    module.add_function(wrap_pyfunction!(copy, module)?)?;
    module.add_function(wrap_pyfunction!(copy_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(native_handle, module)?)
}
