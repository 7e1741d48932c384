//! The objects under the runtime's handles, for a back end that offers more than the contract does. The contract's
//! traits are `Any`, so it can downcast them to its own types.

use std::{any::Any, fmt::Display, path::Path, sync::Arc};

use umbel_backend::{self as backend, Binding, ImageShape};

use super::{
    Argument, Buffer, Element, Image,
    buffer::checked_len,
    memory::{Memory, Storage},
};
use crate::{Config, Device, Error, Result, Stream, config::COMMON_OPTIONS, stream::Permit};
pub use crate::{
    compile::with_lowered,
    typed::{check_signature, trace},
};

/// The error for a file that could not be read or written.
pub fn file_error(path: &Path, cause: impl Display) -> Error {
    Error::file(path, cause)
}

/// Writes a file whole or not at all.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    crate::files::replace(path, bytes).map_err(|error| Error::file(path, error))
}

/// The back end's own device.
pub fn backend_device(device: &Device) -> &Arc<dyn backend::Device> {
    &device.0.backend
}

/// A handle to a device that a back end opened by itself. `config` may hold only the options that every device has.
pub fn wrap_device(device: Arc<dyn backend::Device>, config: &Config) -> Result<Device> {
    let (settings, rest) = config.split()?;
    rest.expect_only(COMMON_OPTIONS)?;
    Device::over(device, settings)
}

/// The back end's own object under a resource, with the bytes that the view covers. A value has none.
pub fn binding(resource: Argument<'_>) -> Option<Binding<'_>> {
    let span = resource.span()?;
    // Only a lost device refuses the copy, and the next call on it says so.
    let _ = span.memory.device.0.mirrors.fetch(span.memory);
    Some(span.binding())
}

/// Calls `work` with the back end's own stream, once that has been given the commands so far and no other stream has
/// unfinished work on `resources`. What it queues there is ordered as a command that writes them all. It must not call the runtime on this stream.
pub fn with_backend_stream<R>(
    stream: &Stream,
    resources: &[Argument<'_>],
    work: impl FnOnce(&dyn backend::Stream) -> R,
) -> Result<R> {
    in_order(stream, resources, true, work)
}

/// As [`with_backend_stream`], for work that only reads the resources.
pub fn after_writes<R>(
    stream: &Stream,
    resources: &[Argument<'_>],
    work: impl FnOnce(&dyn backend::Stream) -> R,
) -> Result<R> {
    in_order(stream, resources, false, work)
}

fn in_order<R>(
    stream: &Stream,
    resources: &[Argument<'_>],
    write: bool,
    work: impl FnOnce(&dyn backend::Stream) -> R,
) -> Result<R> {
    let spans: Vec<_> = resources.iter().filter_map(|resource| resource.span()).collect();
    spans.iter().try_for_each(|span| span.check_owner(stream))?;
    if let Some(first) = spans.first() {
        let uses: Vec<_> = spans.iter().map(|span| (span, write)).collect();
        drop(first.memory.device.0.mirrors.enter(stream, &uses)?);
    }
    let accesses: Vec<_> = spans.iter().map(|span| span.access(write)).collect();
    stream.in_order(&accesses, work)
}

/// Waits until the back end has been given the commands of all the device's streams, but for those that wait for a
/// signal which nobody has queued.
pub fn flush(device: &Device) -> Result<()> {
    device.0.streams.flush()
}

/// Whether a wait or a read on the stream's device would now return without waiting for any work. This never blocks.
pub fn never_waits(stream: &Stream) -> bool {
    stream.family().never_wait()
}

/// [Cancels](Stream::cancel) every stream of this one's device.
pub fn cancel_all(stream: &Stream) -> Result<()> {
    stream.family().cancel()
}

/// For the child of a `fork`, which has none of the device's threads: makes every use of it an error, and leaks it.
pub fn disown(device: &Device) {
    device.0.streams.disown();
    std::mem::forget(device.clone());
}

/// Marks a buffer as borrowed memory, and keeps `owner` until that has no handle and no work left. `owner` may be dropped
/// on any thread, and must not call the runtime then.
pub fn keep_owner(buffer: &Buffer, writable: bool, owner: Box<dyn Any + Send>) {
    let usage = &buffer.memory().usage;
    usage.restrict(if writable { Permit::Lent } else { Permit::ReadOnly });
    usage.keep(owner);
}

/// A handle to a buffer that a back end made by itself.
///
/// # Safety
///
/// `buffer` is of `device`, holds `len` initialised elements, and shares no memory with another handle's resource.
pub unsafe fn wrap_buffer(
    device: &Device,
    buffer: Arc<dyn backend::Buffer>,
    element: impl Into<Element>,
    len: usize,
) -> Result<Buffer> {
    let len = checked_len(len as u128, "a buffer")?;
    Ok(Buffer::over(Memory::over(device, Storage::Buffer(buffer)), element.into(), len))
}

/// A handle to a native image that a back end made by itself.
///
/// # Safety
///
/// `image` is of `device`, has this shape, and shares no memory with another handle's resource.
pub unsafe fn wrap_image(device: &Device, image: Arc<dyn backend::Image>, shape: ImageShape) -> Result<Image> {
    checked_len(shape.extent.iter().map(|&extent| u128::from(extent)).product(), "an image")?;
    Ok(Image::over(Memory::over(device, Storage::Image(image)), shape))
}
