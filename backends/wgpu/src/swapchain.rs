//! Presents by copying a buffer into a surface's texture, so it needs no render pipeline.

use std::sync::Arc;

use umbel_backend::{self as backend, Error, Frame, Result, Window};
use wgpu::{CurrentSurfaceTexture, PresentMode, TextureFormat, TextureUsages};

use crate::{device::Device, interop::export_buffer, run::Queue};

pub(crate) struct Swapchain {
    surface: wgpu::Surface<'static>,
    queue: Arc<Queue>,
    format: TextureFormat,
    /// The size and the vsync that the surface has, unless it is out of date.
    configured: Option<([u32; 2], bool)>,
}

impl Swapchain {
    /// `None` if the adapter cannot reach this window, or cannot copy a frame's bytes to it.
    pub fn new(device: &Device, window: Arc<dyn Window>) -> Option<Self> {
        let surface = device.instance.as_ref()?.create_surface(window).ok()?;
        let abilities = surface.get_capabilities(&device.adapter);
        let format =
            *abilities.formats.iter().find(|format| format.remove_srgb_suffix() == TextureFormat::Bgra8Unorm)?;
        let swapchain = Self { surface, queue: device.queue.clone(), format, configured: None };
        abilities.usages.contains(TextureUsages::COPY_DST).then_some(swapchain)
    }

    fn configure(&self, [width, height]: [u32; 2], vsync: bool) -> Result<()> {
        let gpu = self.queue.gpu();
        let limit = gpu.abilities.limits.max_texture_dimension_2d;
        if width.max(height) > limit {
            let message = format!("a window of {width} by {height} pixels is past this device's limit of {limit}");
            return Err(Error::unsupported(message));
        }
        let configuration = wgpu::SurfaceConfiguration {
            // wgpu makes a view to clear each texture with, which Vulkan allows only of an attachment.
            usage: TextureUsages::COPY_DST | TextureUsages::RENDER_ATTACHMENT,
            format: self.format,
            color_space: wgpu::SurfaceColorSpace::Auto,
            width,
            height,
            present_mode: if vsync { PresentMode::AutoVsync } else { PresentMode::AutoNoVsync },
            desired_maximum_frame_latency: 2,
            alpha_mode: wgpu::CompositeAlphaMode::Auto,
            view_formats: Vec::new(),
        };
        // wgpu refuses if anything is submitted while it waits for the device to be idle.
        self.queue.while_paused(|| gpu.guard(0, || self.surface.configure(&gpu.device, &configuration)))
    }

    /// `None` drops the frame.
    fn acquire(&mut self, frame: &Frame<'_>) -> Result<Option<wgpu::SurfaceTexture>> {
        for _ in 0..2 {
            let wanted = (frame.size, frame.vsync);
            if self.configured.take() != Some(wanted) {
                self.configure(frame.size, frame.vsync)?;
            }
            match self.queue.gpu().guard(0, || self.surface.get_current_texture())? {
                // Some systems call every frame suboptimal, and configuring again does not help.
                CurrentSurfaceTexture::Success(texture) | CurrentSurfaceTexture::Suboptimal(texture) => {
                    self.configured = Some(wanted);
                    return Ok(Some(texture));
                }
                CurrentSurfaceTexture::Timeout | CurrentSurfaceTexture::Occluded => {
                    self.configured = Some(wanted);
                    break;
                }
                CurrentSurfaceTexture::Outdated => {}
                CurrentSurfaceTexture::Lost | CurrentSurfaceTexture::Validation => {
                    return Err(Error::Unavailable("the window's surface was lost; make a new swapchain".into()));
                }
            }
        }
        Ok(None)
    }
}

impl backend::Swapchain for Swapchain {
    /// Streams share the one queue, so it is enough to submit them all first.
    unsafe fn present(&mut self, _: &dyn backend::Stream, frame: Frame<'_>) -> Result<()> {
        self.queue.submit();
        let Some(target) = self.acquire(&frame)? else { return Ok(()) };
        let (gpu, (buffer, bytes)) = (self.queue.gpu(), export_buffer(frame.pixels)?);
        let bytes_per_row = Some(4 * Frame::pitch(frame.size[0]));
        let layout = wgpu::TexelCopyBufferLayout { offset: bytes.start, bytes_per_row, rows_per_image: None };
        gpu.guard(0, || {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            let from = wgpu::TexelCopyBufferInfo { buffer: &buffer, layout };
            encoder.copy_buffer_to_texture(from, target.texture.as_image_copy(), target.texture.size());
            gpu.submit(encoder.finish());
            gpu.queue.present(target);
        })
    }
}
