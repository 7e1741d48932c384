//! Shares a device, buffers and textures with an application's own wgpu code. These work on the contract's objects;
//! `umbel::interop` wraps them for users.

use std::{sync::Arc, time::Duration};

use umbel_backend::{self as backend, Binding, Error, ImageShape, Result};
use umbel_ir::Format;

pub use crate::backend::device_descriptor;
use crate::{
    device::Device,
    resource::{BUFFER_USAGES, Buffer, Image, own, texture_format},
    run::Stream,
};

/// A device over one that the application opened on `adapter`.
pub fn adopt(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Arc<dyn backend::Device>> {
    let info = device.adapter_info();
    if info != adapter.get_info() {
        return Err(Error::Config(format!("the device is of `{}`, not of the adapter that came with it", info.name)));
    }
    if !matches!(info.backend, wgpu::Backend::Vulkan | wgpu::Backend::Metal | wgpu::Backend::Dx12) {
        return Err(Error::unsupported(format!(
            "Umbel runs on Vulkan, Metal and DirectX 12, not on `{}`",
            info.backend
        )));
    }
    Ok(Arc::new(Device::over(format!("{}:adopted", info.backend), adapter, (device, queue), None, false)?))
}

/// The wgpu device and queue under one of this crate's devices.
pub fn export_device(device: &dyn backend::Device) -> Result<(wgpu::Device, wgpu::Queue)> {
    let gpu = own::<Device>(device)?.gpu();
    Ok((gpu.device.clone(), gpu.queue.clone()))
}

/// Puts all the commands so far on wgpu's queue, without waiting for them.
pub fn submit(device: &dyn backend::Device) -> Result<()> {
    let device: &Device = own(device)?;
    device.queue.submit();
    device.gpu().check()
}

/// An application's buffer as one of the device's.
pub fn import_buffer(device: &dyn backend::Device, buffer: &wgpu::Buffer) -> Result<Arc<dyn backend::Buffer>> {
    let device: &Device = own(device)?;
    if !buffer.usage().contains(BUFFER_USAGES) {
        return Err(Error::Config("a shared buffer needs the usages STORAGE, COPY_SRC and COPY_DST".into()));
    }
    if buffer.size() < 8 || !buffer.size().is_multiple_of(4) {
        let size = buffer.size();
        return Err(Error::Config(format!("a shared buffer's size must be a multiple of 4 from 8 up, not {size}")));
    }
    // wgpu tells whose buffer it is only by refusing to use it.
    let gpu = device.gpu();
    gpu.guard(0, || {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.clear_buffer(buffer, 0, Some(0));
        encoder.finish()
    })?;
    Ok(Arc::new(Buffer {
        raw: buffer.clone(),
        identity: device.queue.bind_groups().identity(),
        mirror: Default::default(),
    }))
}

/// The first mip level of an application's texture as one of the device's images.
pub fn import_texture(
    device: &dyn backend::Device,
    texture: &wgpu::Texture,
) -> Result<(Arc<dyn backend::Image>, ImageShape)> {
    let device: &Device = own(device)?;
    let same = |&format: &Format| texture_format(format).is_some_and(|(native, _)| native == texture.format());
    let Some(format) = Format::ALL.iter().copied().find(same) else {
        return Err(Error::unsupported(format!("a texture of the format {:?} cannot be shared", texture.format())));
    };
    let rank = match (texture.dimension(), texture.depth_or_array_layers(), texture.sample_count()) {
        (wgpu::TextureDimension::D2, 1, 1) => 2,
        (wgpu::TextureDimension::D3, ..) => 3,
        _ => return Err(Error::unsupported("a shared texture must be 3D, or 2D with one layer and one sample")),
    };
    let shape =
        ImageShape { format, rank, extent: [texture.width(), texture.height(), texture.depth_or_array_layers()] };
    // As with a buffer, this tells whether it is the device's own. It is never submitted.
    let gpu = device.gpu();
    gpu.guard(0, || {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        let state = wgpu::TextureUses::RESOURCE;
        encoder.transition_resources(
            [].into_iter(),
            [wgpu::TextureTransition { texture, selector: None, state }].into_iter(),
        );
        encoder.finish()
    })?;
    Ok((Arc::new(Image::over(device.gpu(), device.queue.bind_groups(), texture.clone(), shape)?), shape))
}

/// The wgpu buffer under a binding, and the bytes of it that the binding covers.
pub fn export_buffer(binding: Binding<'_>) -> Result<(wgpu::Buffer, std::ops::Range<u64>)> {
    match binding {
        Binding::Buffer(buffer, bytes) => Ok((own::<Buffer>(&**buffer)?.raw.clone(), bytes)),
        Binding::Image(_) => Err(Error::unsupported("an image is not a buffer")),
    }
}

/// The wgpu texture under a binding.
pub fn export_texture(binding: Binding<'_>) -> Result<wgpu::Texture> {
    match binding {
        Binding::Image(image) => Ok(own::<Image>(&**image)?.raw.clone()),
        Binding::Buffer(..) => Err(Error::unsupported(
            "this image is not a texture: kernels on this device cannot write a texture of its format or size",
        )),
    }
}

/// A clock that runs on the device.
pub struct Clock(wgpu::QuerySet);

impl Clock {
    /// Starts once the work so far is done.
    pub fn start(stream: &dyn backend::Stream) -> Result<Self> {
        own::<Stream>(stream)?.start_clock().map(Self)
    }

    /// Waits for the work so far, and gives the time from the start to its end.
    pub fn stop(self, stream: &dyn backend::Stream) -> Result<Duration> {
        own::<Stream>(stream)?.stop_clock(self.0)
    }
}
