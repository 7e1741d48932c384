//! One open device.

use std::sync::Arc;

use parking_lot::Mutex;
use umbel_backend::{self as backend, Compiled, DeviceInfo, Error, ImageShape, Result, ShaderSource};
use umbel_ir::{Kernel, Target};
use wgpu::{Features, TextureFormatFeatureFlags, TextureUsages};

use crate::{
    abilities::{Abilities, StandIn},
    compile::{self, Variants},
    gpu::Gpu,
    resource::{Buffer, IMAGE_USAGES, Image, texture_format},
    run::{Pipeline, Queue, Shader, Shaders, Stream},
    swapchain::Swapchain,
};

pub(crate) struct Device {
    /// What surfaces are made with. That of an adopted device is the application's secret.
    pub instance: Option<wgpu::Instance>,
    pub adapter: wgpu::Adapter,
    pub queue: Arc<Queue>,
    info: DeviceInfo,
    target: Target,
    /// The code that was compiled last, and the pipeline that filled its cache. The load that follows takes it.
    fresh: Mutex<Option<(Vec<u8>, Pipeline)>>,
}

impl Device {
    pub fn over(
        id: String,
        adapter: &wgpu::Adapter,
        (device, queue): (&wgpu::Device, &wgpu::Queue),
        like: Option<StandIn>,
        uses_ray_units: bool,
    ) -> Result<Self> {
        let mut abilities = Abilities::new(adapter, device.features(), device.limits(), like);
        abilities.features.set(Features::EXPERIMENTAL_RAY_QUERY, uses_ray_units);
        Ok(Self {
            instance: None,
            adapter: adapter.clone(),
            info: abilities.describe(id, &adapter.get_info()),
            target: abilities.target(),
            queue: Arc::new(Queue::start(Gpu::new(device, queue, abilities)?)?),
            fresh: Mutex::new(None),
        })
    }

    pub fn gpu(&self) -> &Gpu {
        self.queue.gpu()
    }

    /// The usages of a texture that kernels can both read and write, if there is one of this shape.
    fn image_usages(&self, shape: ImageShape) -> Option<TextureUsages> {
        let abilities = &self.gpu().abilities;
        let (format, _) = texture_format(shape.format)?;
        let features = match abilities.has(Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES) {
            true => self.adapter.get_texture_format_features(format),
            false => format.guaranteed_format_features(abilities.features),
        };
        let (limit, extra) = match shape.rank {
            2 => (abilities.limits.max_texture_dimension_2d, TextureUsages::RENDER_ATTACHMENT),
            _ => (abilities.limits.max_texture_dimension_3d, TextureUsages::empty()),
        };
        let fits = abilities.has(format.required_features())
            && features.allowed_usages.contains(IMAGE_USAGES)
            && features.flags.contains(TextureFormatFeatureFlags::STORAGE_READ_WRITE)
            && shape.extent.iter().all(|&extent| extent <= limit);
        fits.then_some(IMAGE_USAGES | extra & features.allowed_usages)
    }

    /// Memory that was dropped is freed only when the work that used it is done.
    fn allocate<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(Error::OutOfMemory { .. }) => self.queue.finish().and_then(|()| attempt()),
            done => done,
        }
    }
}

impl backend::Device for Device {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn fingerprint(&self) -> Option<String> {
        Some(format!("{} {:?} {:?}", env!("UMBEL_SOURCE_HASH"), self.adapter.get_info(), self.gpu().abilities))
    }

    fn create_buffer(&self, size: u64) -> Result<Arc<dyn backend::Buffer>> {
        Ok(Arc::new(self.allocate(|| Buffer::new(self.gpu(), self.queue.bind_groups(), size))?))
    }

    fn create_image(&self, shape: ImageShape) -> Result<Option<Arc<dyn backend::Image>>> {
        let (Some(usage), Some((format, _))) = (self.image_usages(shape), texture_format(shape.format)) else {
            return Ok(None);
        };
        let [width, height, depth_or_array_layers] = shape.extent;
        let descriptor = wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width, height, depth_or_array_layers },
            mip_level_count: 1,
            sample_count: 1,
            dimension: if shape.rank == 2 { wgpu::TextureDimension::D2 } else { wgpu::TextureDimension::D3 },
            format,
            usage,
            view_formats: &[],
            texture_binding_view_dimension: None,
        };
        let bytes = shape.extent.iter().fold(shape.format.pixel_size().into(), |size: u64, &n| size * u64::from(n));
        let gpu = self.gpu();
        let texture = self.allocate(|| gpu.guard(bytes, || gpu.device.create_texture(&descriptor)))?;
        Ok(Some(Arc::new(Image::over(gpu, self.queue.bind_groups(), texture, shape)?)))
    }

    fn compile(&self, kernel: &Kernel, with_listings: bool) -> Result<Compiled> {
        let gpu = self.gpu();
        let (mut variants, listings) = compile::compile(kernel, &gpu.abilities, with_listings)?;
        if !gpu.abilities.has(Features::PIPELINE_CACHE) {
            return Ok(Compiled::new(variants.to_bytes()?, listings));
        }
        // SAFETY: the program was just compiled for this device and these parameters.
        let pipeline = unsafe { Pipeline::new(gpu, &variants.usual, kernel.name(), &kernel.params) }?;
        variants.usual.pipeline_cache = pipeline.cache_data();
        let code = variants.to_bytes()?;
        *self.fresh.lock() = Some((code.clone(), pipeline));
        Ok(Compiled::new(code, listings))
    }

    unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn backend::Shader>> {
        let Variants { usual, fallback } = Variants::from_bytes(code)?;
        let fresh = self.fresh.lock().take_if(|(fresh, _)| fresh == code);
        let pipeline = match fresh {
            Some((_, pipeline)) => pipeline,
            // SAFETY: the caller vouches for the code.
            None => unsafe { Pipeline::new(self.gpu(), &usual, &source.name, &source.params) }?,
        };
        let usual = Shader::new(self.gpu(), self.queue.bind_groups(), pipeline, usual, source)?;
        // SAFETY: the caller vouches for the code.
        Ok(Arc::new(unsafe { Shaders::new(usual, fallback) }))
    }

    fn create_swapchain(&self, window: Arc<dyn backend::Window>) -> Result<Option<Box<dyn backend::Swapchain>>> {
        Ok(Swapchain::new(self, window).map(|swapchain| Box::new(swapchain) as _))
    }

    fn create_stream(&self) -> Result<Box<dyn backend::Stream>> {
        Ok(Box::new(Stream::new(self.queue.clone())?))
    }

    fn native_handle(&self) -> Option<u64> {
        crate::native::device(&self.gpu().device)
    }
}
