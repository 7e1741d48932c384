//! Buffers over memory that Umbel did not allocate, and the order of Umbel's work against another library's.

use std::{any::Any, sync::Mutex};

use numpy::PyArray1;
use pyo3::prelude::*;
use umbel::{
    Error,
    raw::{self, extension},
};
use umbel_cuda::CudaStream;

use crate::{
    argument::Held,
    device::Device,
    layout::Layout,
    resource::Buffer,
    stream::Stream,
    transfer::HostBytes,
    waiting::{lock, queue, wait},
};

/// The loan ends before the array is let go, as fields are dropped in order.
struct Lent {
    loan: raw::Loan,
    _bytes: HostBytes,
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Loan(Mutex<Option<Lent>>, raw::Buffer);

#[pymethods]
impl Loan {
    #[new]
    fn new(device: &Device, element: &Layout, bytes: Bound<'_, PyArray1<u8>>, writable: bool) -> PyResult<Self> {
        let (py, bytes) = (bytes.py(), HostBytes::new(bytes, writable)?);
        let lent = queue(py, move || {
            // SAFETY: the bytes outlive the loan. Python's caller is told to leave them alone, and ends the loan on
            // the thread that made it, which is not a callback's.
            let loan = unsafe { raw::Loan::new(&device.0, element.0.clone(), bytes.memory, writable) }?;
            Ok(Lent { loan, _bytes: bytes })
        })?;
        let buffer = lent.loan.buffer().clone();
        Ok(Self(Some(lent).into(), buffer))
    }

    fn buffer(&self) -> Buffer {
        Buffer(self.1.clone())
    }

    fn end(&self, py: Python<'_>) -> PyResult<()> {
        let Some(Lent { loan, _bytes: bytes }) = lock(&self.0).take() else { return Ok(()) };
        wait(py, self.1.device().default_stream(), move || (loan.end(), bytes).0)
    }
}

/// A buffer of `len` elements at an address of the host or of the device, or `None` if the device cannot work on those
/// bytes of the host in place. `owner` keeps the memory allocated.
#[pyfunction]
fn borrow_memory(
    py: Python<'_>,
    device: &Device,
    element: &Layout,
    place: (u64, usize, bool),
    writable: bool,
    owner: Py<PyAny>,
) -> PyResult<Option<Buffer>> {
    let ((address, len, is_host), device, element) = (place, &device.0, element.0.clone());
    queue(py, || {
        let size = len.checked_mul(element.size() as usize).ok_or(Error::Invalid("the memory is too long".into()))?;
        // SAFETY: the memory's owner has vouched for it, by DLPack or as the caller of `wrap_device_memory`, and is
        // kept for as long as the buffer or any work on it is.
        let buffer = unsafe {
            if !is_host {
                raw::Buffer::over_device_memory(device, element, address, len)?
            } else if address.is_multiple_of(element.align().into())
                && let Some(wrapped) = extension::backend_device(device).wrap_host_memory(address as usize, size)?
            {
                extension::wrap_buffer(device, wrapped, element, len)?
            } else {
                return Ok(None);
            }
        };
        extension::keep_owner(&buffer, writable, Box::new(owner));
        Ok(Some(Buffer(buffer)))
    })
}

/// Has every later write of the buffer be an error.
#[pyfunction]
fn make_read_only(buffer: &Buffer) {
    extension::keep_owner(&buffer.0, false, Box::new(()));
}

/// Has all later work on the buffer, on any stream, follow what is now in the back end's own `stream`.
#[pyfunction]
fn take_over(py: Python<'_>, buffer: &Buffer, stream: &Stream) -> PyResult<()> {
    queue(py, || extension::with_backend_stream(&stream.0, &[raw::Argument::Buffer(&buffer.0)], |_| ()))
}

/// Has `stream` follow all that writes the resource. A `CUstream` then follows `stream`; with none, the host waits.
#[pyfunction]
fn hand_over(py: Python<'_>, resource: Held, stream: &Stream, foreign: Option<u64>) -> PyResult<()> {
    let on = stream.0.clone();
    let after_writes = move |foreign: Option<u64>| {
        extension::after_writes(&on, &[resource.argument()], |stream| {
            match (foreign, (stream as &dyn Any).downcast_ref::<CudaStream>()) {
                // SAFETY: DLPack has the consumer name a stream that is alive.
                (Some(foreign), Some(stream)) => unsafe { stream.hand_over(foreign) },
                _ => Ok(()),
            }
        })??;
        if foreign.is_some() { Ok(()) } else { on.wait() }
    };
    match foreign {
        Some(_) => queue(py, || after_writes(foreign)),
        None => wait(py, &stream.0, move || after_writes(None)),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Loan>()?;
    module.add_function(wrap_pyfunction!(borrow_memory, module)?)?;
    module.add_function(wrap_pyfunction!(make_read_only, module)?)?;
    module.add_function(wrap_pyfunction!(take_over, module)?)?;
    module.add_function(wrap_pyfunction!(hand_over, module)?)
}
