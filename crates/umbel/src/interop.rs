//! Shares a device, buffers and textures with an application's own [`wgpu`] code, with no copies.
//!
//! Both sides use wgpu's one queue, which keeps their work in order. What the application has submitted comes before
//! Umbel's later commands. Call [`submit`] before the application submits anything that must come after Umbel's.
//!
//! ```no_run
//! use umbel::{Config, interop, interop::wgpu, prelude::*};
//!
//! #[kernel]
//! fn rise(vertices: &mut [Vec3]) {
//!     vertices[dispatch_id().x].y += 0.01;
//! }
//!
//! fn step(adapter: &wgpu::Adapter, gpu: &wgpu::Device, queue: &wgpu::Queue, mesh: &wgpu::Buffer) -> umbel::Result<()> {
//!     let device = interop::adopt(adapter, gpu, queue, &Config::new())?;
//!     let vertices = interop::import_buffer::<Vec3>(&device, mesh)?;
//!     device.compile(rise)?.dispatch(vertices.len(), &vertices)?;
//!     interop::submit(&device)
//! }
//! ```

use std::{ops::Range, time::Duration};

use umbel_lang::{Texel, Value};
use umbel_runtime::raw::{Argument, extension};
use umbel_wgpu::interop::{self as backend, Clock};
pub use umbel_wgpu::{interop::device_descriptor, wgpu};

use crate::{Buffer, Config, Device, Error, Image, Result, Stream};

/// Makes a device of one that the application opened on `adapter`.
///
/// Any features and limits will do, and Umbel keeps within them. Those of [`device_descriptor`] give it full speed and
/// strict floats. The device's error handler is left as it is.
pub fn adopt(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue, config: &Config) -> Result<Device> {
    extension::wrap_device(backend::adopt(adapter, device, queue)?, config)
}

/// The wgpu device and queue under a `vulkan`, `metal` or `dx12` device.
pub fn export_device(device: &Device) -> Result<(wgpu::Device, wgpu::Queue)> {
    Ok(backend::export_device(&**extension::backend_device(device))?)
}

/// Puts the commands of all the device's streams on wgpu's queue. It waits only for those that events,
/// callbacks or other streams hold back, and reports no faults.
pub fn submit(device: &Device) -> Result<()> {
    extension::flush(device)?;
    Ok(backend::submit(&**extension::backend_device(device))?)
}

/// An application's buffer, as all the whole elements that it holds.
///
/// It needs the usages `STORAGE`, `COPY_SRC` and `COPY_DST`. Import it once and clone the result: Umbel takes two imports
/// for different memory, so a dispatch that gets both may fail or compute wrongly.
pub fn import_buffer<T: Value>(device: &Device, buffer: &wgpu::Buffer) -> Result<Buffer<T>> {
    let shared = backend::import_buffer(&**extension::backend_device(device), buffer)?;
    let len = buffer.size().checked_div(size_of::<T>() as u64).unwrap_or(0);
    // SAFETY: the back end checked that the buffer is this device's, and wgpu initialises all memory. If another handle
    // has the same memory, wgpu still orders the two, and every access is checked against its own handle's length.
    Buffer::from_raw(unsafe { extension::wrap_buffer(device, shared, T::layout(), len as usize) }?)
}

/// The first mip level of an application's texture, in one of the [`Format`](crate::Format)s other than sRGB.
///
/// A kernel that only reads it needs the usage `TEXTURE_BINDING`, one that writes it `STORAGE_BINDING`, and transfers
/// need `COPY_SRC` or `COPY_DST`. Import it once, as with a buffer.
pub fn import_texture<X: Texel, const N: usize>(device: &Device, texture: &wgpu::Texture) -> Result<Image<X, N>> {
    let (shared, shape) = backend::import_texture(&**extension::backend_device(device), texture)?;
    // SAFETY: the shape is the texture's own, and wgpu refuses to bind a texture of another device. The rest is as for
    // a buffer.
    Image::from_raw(unsafe { extension::wrap_image(device, shared, shape) }?)
}

/// The wgpu buffer under a buffer or a slice of one, and the bytes that it covers. Those that Umbel made can also be
/// vertex and index buffers.
pub fn export_buffer<T: Value>(buffer: &Buffer<T>) -> Result<(wgpu::Buffer, Range<u64>)> {
    Ok(backend::export_buffer(binding(Argument::Buffer(buffer.as_raw()))?)?)
}

/// The texture under an image. There is none where kernels cannot write a texture of its format and size, as with sRGB.
pub fn export_texture<X: Texel, const N: usize>(image: &Image<X, N>) -> Result<wgpu::Texture> {
    Ok(backend::export_texture(binding(Argument::Image(image.as_raw()))?)?)
}

fn binding(resource: Argument<'_>) -> Result<umbel_backend::Binding<'_>> {
    extension::binding(resource).ok_or_else(|| Error::Invalid("a value has no memory to share".into()))
}

/// Waits for the commands that `work` puts on the stream, and gives their time by the device's own clock. Other streams'
/// work that comes between them counts too.
pub fn time(stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let clock = extension::with_backend_stream(stream, &[], Clock::start)??;
    work()?;
    let elapsed = extension::with_backend_stream(stream, &[], |stream| clock.stop(stream))??;
    stream.wait().map(|()| elapsed)
}
