//! Buffers over memory that Umbel did not allocate.

use std::{fmt, ptr::NonNull};

use super::{Buffer, Element, buffer::checked_len, extension::wrap_buffer};
use crate::{
    Device, Result,
    error::require,
    limits,
    stream::{Permit, is_in_callback},
};

/// The host's memory, lent to a device as a buffer until this is [ended](Self::end) or dropped. From then on, any use
/// of a clone or a view of that buffer is an error.
///
/// `cpu` works on the memory in place, unless it is not aligned for its elements or ends within 64 bytes of a multiple
/// of 4,096, where vector loads might fault. Then, and on other devices, it is copied in now and back at the end.
pub struct Loan {
    buffer: Buffer,
    memory: NonNull<[u8]>,
    writable: bool,
    is_copy: bool,
    has_ended: bool,
}

// SAFETY: the memory is the loan's alone, and only `end` and `drop` touch it.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl Loan {
    /// Lends the whole elements in `memory`. Unless it is `writable`, a command that may change the buffer is an error.
    ///
    /// # Safety
    ///
    /// Until the loan is ended or dropped, the memory stays valid and initialised, and nothing else writes it. If it is
    /// `writable`, it may come to hold any bytes, and nothing else reads it either, not even another loan. The loan
    /// does not end in a host callback, which cannot wait for the work on it.
    pub unsafe fn new(
        device: &Device,
        element: impl Into<Element>,
        memory: NonNull<[u8]>,
        writable: bool,
    ) -> Result<Self> {
        let (element, address, size) = (element.into(), memory.as_ptr().expose_provenance(), memory.len());
        require!(!is_in_callback(), "a host callback cannot lend memory, as it cannot wait for the work on it");
        let step = element.size() as usize;
        require!(size.is_multiple_of(step), "{size} bytes are no whole number of `{element}`");
        let len = checked_len((size / step.max(1)) as u128, "a buffer")? as usize;
        // SAFETY: the caller's promise; `retire` waits for the last command, and refuses any later one.
        let wrap = || unsafe { device.0.backend.wrap_host_memory(address, size) };
        let wrapped = address.is_multiple_of(element.layout().align() as usize).then(wrap).transpose()?.flatten();
        let is_copy = wrapped.is_none();
        // SAFETY: the caller promises that the memory is initialised, and that what shares it only reads.
        let buffer = unsafe {
            match wrapped {
                Some(wrapped) => wrap_buffer(device, wrapped, element, len)?,
                None => Buffer::from_bytes(device, element, memory.as_ref())?,
            }
        };
        buffer.span().memory.usage.restrict(if writable { Permit::Lent } else { Permit::ReadOnly });
        Ok(Self { buffer, memory, writable, is_copy, has_ended: false })
    }

    /// The buffer.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Waits for all work on the buffer, leaves its results in the memory, and reports any fault of the work that
    /// wrote it.
    pub fn end(mut self) -> Result<()> {
        self.settle()
    }

    fn settle(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(());
        }
        let span = self.buffer.span();
        let written = match (self.writable, self.is_copy) {
            // SAFETY: the memory is writable, and the buffer is a copy, so nothing else uses it.
            (true, true) => self.buffer.read(unsafe { &mut *self.memory.as_ptr() }),
            (true, false) => span.reader().and_then(|stream| stream.wait()),
            (false, _) => Ok(()),
        };
        written.and(span.memory.usage.retire())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Whoever wants to hear of a fault calls `end`.
        let _ = self.settle();
    }
}

impl fmt::Debug for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Loan").field(&self.buffer).finish()
    }
}

impl Buffer {
    /// As [`Device::wrap_device_memory`].
    ///
    /// # Safety
    ///
    /// As for that function.
    pub unsafe fn over_device_memory(
        device: &Device,
        element: impl Into<Element>,
        address: u64,
        len: usize,
    ) -> Result<Self> {
        let (element, limit) = (element.into(), device.info().limits.buffer_size);
        let size = u64::from(checked_len(len as u128, "a buffer")?) * u64::from(element.size());
        require!(address != 0 || size == 0, "a buffer cannot lie at address 0");
        let align = element.layout().align();
        require!(address.is_multiple_of(align.into()), "{address:#x} is no multiple of {align}, as `{element}` needs");
        if size > limit {
            return Err(limits::exceeded(device.info(), format!("a buffer needs {size} bytes"), "buffer_size", limit));
        }
        // SAFETY: the address is aligned, and the caller vouches for the rest.
        unsafe { wrap_buffer(device, device.0.backend.wrap_device_memory(address, size)?, element, len) }
    }
}
