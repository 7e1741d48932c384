//! Sharing with an application's own wgpu device. Skipped where there is no adapter, unless `UMBEL_TEST_WGPU` is set.

use std::time::Instant;

use umbel::{Config, Error, interop, interop::wgpu, prelude::*};
use wgpu::{BufferUsages, TextureFormat, TextureUsages};

const SHARED: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

struct App {
    adapter: wgpu::Adapter,
    gpu: wgpu::Device,
    queue: wgpu::Queue,
    device: Device,
}

impl App {
    fn open(descriptor: fn(&wgpu::Adapter) -> wgpu::DeviceDescriptor<'static>) -> Option<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let adapter = match pollster::block_on(instance.request_adapter(&Default::default())) {
            Err(why) if std::env::var_os("UMBEL_TEST_WGPU").is_none() => {
                eprintln!("skipped: {why}");
                return None;
            }
            found => found.unwrap(),
        };
        Some(Self::on(adapter, descriptor))
    }

    fn on(adapter: wgpu::Adapter, descriptor: fn(&wgpu::Adapter) -> wgpu::DeviceDescriptor<'static>) -> Self {
        let (gpu, queue) = pollster::block_on(adapter.request_device(&descriptor(&adapter))).unwrap();
        let device = interop::adopt(&adapter, &gpu, &queue, &Config::new().with("cache_dir", "off")).unwrap();
        Self { adapter, gpu, queue, device }
    }

    /// One with all that Umbel can use, and one with only WebGPU's least.
    fn both() -> impl Iterator<Item = Self> {
        Self::open(interop::device_descriptor).into_iter().chain(Self::open(|_| Default::default()))
    }

    fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.gpu.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    fn texture(&self, format: TextureFormat, usage: TextureUsages) -> wgpu::Texture {
        self.gpu.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width: 64, height: 2, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format,
            usage,
            view_formats: &[],
            texture_binding_view_dimension: None,
        })
    }

    /// Has the application copy `size` bytes to a buffer, and reads them with no help from Umbel.
    fn read(&self, size: u64, copy: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer)) -> Vec<f32> {
        let readback = self.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.gpu.create_command_encoder(&Default::default());
        copy(&mut encoder, &readback);
        let (mapped, wait_mapped) = std::sync::mpsc::channel();
        encoder.map_buffer_on_submit(&readback, wgpu::MapMode::Read, .., move |result| mapped.send(result).unwrap());
        self.queue.submit([encoder.finish()]);
        self.gpu.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        wait_mapped.recv().unwrap().unwrap();
        readback.get_mapped_range(..).unwrap().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }
}

#[kernel]
fn scale(from: &[f32], to: &mut [f32], factor: Float) {
    let i = dispatch_id().x;
    to[i] = from[i] * factor;
}

#[kernel]
fn brighten(from: &Image2d<Float4>, to: &mut Image2d<Float4>) {
    let at = dispatch_id().xy();
    to.write(at, from.read(at) + 1.0);
}

#[test]
fn buffers_are_shared_both_ways() {
    for app in App::both() {
        let theirs = app.buffer(12, SHARED);
        app.queue.write_buffer(&theirs, 0, [1f32, 2.0, 3.0].map(f32::to_le_bytes).as_flattened());
        let from = interop::import_buffer::<f32>(&app.device, &theirs).unwrap();
        let to = app.device.buffer::<f32>(5).unwrap().slice(2..).unwrap();
        let scale = app.device.compile(scale).unwrap();
        scale.dispatch(3, &from, &to, 10.0).unwrap();
        scale.dispatch(2, &to, &from, -1.0).unwrap();
        interop::submit(&app.device).unwrap();
        let (ours, bytes) = interop::export_buffer(&to).unwrap();
        let read = |buffer, start| app.read(12, |encoder, to| encoder.copy_buffer_to_buffer(buffer, start, to, 0, 12));
        assert_eq!(read(&ours, bytes.start), [10.0, 20.0, 30.0]);
        assert_eq!(read(&theirs, 0), [-10.0, -20.0, 3.0]);
    }
}

#[test]
fn textures_are_shared_both_ways() {
    for app in App::both() {
        let layout = wgpu::TexelCopyBufferLayout { offset: 0, bytes_per_row: Some(256), rows_per_image: None };
        let theirs = app.texture(TextureFormat::R32Float, TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_DST);
        let pixels: Vec<_> = (0..128).flat_map(|at| (at as f32).to_le_bytes()).collect();
        app.queue.write_texture(theirs.as_image_copy(), &pixels, layout, theirs.size());
        let from = interop::import_texture(&app.device, &theirs).unwrap();
        let to = app.device.image(Format::R32Float, [64, 2]).unwrap();
        app.device.compile(brighten).unwrap().dispatch(to.size(), &from, &to).unwrap();
        interop::submit(&app.device).unwrap();
        let ours = interop::export_texture(&to).unwrap();
        let found = app.read(512, |encoder, buffer| {
            encoder.copy_texture_to_buffer(
                ours.as_image_copy(),
                wgpu::TexelCopyBufferInfo { buffer, layout },
                ours.size(),
            );
        });
        assert_eq!(found, Vec::from_iter((1..129).map(|at| at as f32)));
    }
}

#[test]
fn what_cannot_be_shared_is_an_error_and_the_device_goes_on() {
    let Some(app) = App::open(interop::device_descriptor) else { return };
    let device = &app.device;
    let says = |error: Option<Error>, text: &str| {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(text)), "{error:?}")
    };
    let import = |buffer: &wgpu::Buffer| interop::import_buffer::<f32>(device, buffer);
    says(import(&app.buffer(16, BufferUsages::VERTEX)).err(), "STORAGE");
    says(import(&app.buffer(13, SHARED)).err(), "13");
    let other = App::on(app.adapter.clone(), |_| Default::default());
    says(import(&other.buffer(16, SHARED)).err(), "Device");
    let srgb = app.texture(TextureFormat::Rgba8UnormSrgb, TextureUsages::TEXTURE_BINDING);
    says(interop::import_texture::<Float4, 2>(device, &srgb).err(), "Rgba8UnormSrgb");
    says(interop::export_texture(&device.image::<Float4>(Format::Rgba8Srgb, [2, 2]).unwrap()).err(), "not a texture");
    says(interop::export_device(&Device::new("reference").unwrap()).err(), "`vulkan`");

    let sampled =
        interop::import_texture(device, &app.texture(TextureFormat::R32Float, TextureUsages::TEXTURE_BINDING)).unwrap();
    let image = device.image(Format::R32Float, [64, 2]).unwrap();
    says(device.compile(brighten).unwrap().dispatch([1, 1], &image, &sampled).err(), "STORAGE_BINDING");
    says(sampled.copy_from(&image).err(), "COPY_DST");
    let foreign = other.texture(TextureFormat::R32Float, TextureUsages::TEXTURE_BINDING);
    says(interop::import_texture::<Float4, 2>(device, &foreign).err(), "Device");
    let destroyed = app.buffer(16, SHARED);
    let imported = import(&destroyed).unwrap();
    destroyed.destroy();
    says(imported.to_vec().err(), "destroyed");
    assert_eq!(device.buffer_from(&[7u32]).unwrap().to_vec().unwrap(), [7]);
}

#[test]
fn the_device_times_its_own_work() {
    let Some(app) = App::open(interop::device_descriptor) else { return };
    let [from, to] = [(); 2].map(|()| app.device.buffer::<f32>(1 << 20).unwrap());
    let (scale, start) = (app.device.compile(scale).unwrap(), Instant::now());
    let timed = interop::time(app.device.default_stream(), || scale.dispatch(from.len(), &from, &to, 2.0));
    if app.gpu.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
        let elapsed = timed.unwrap();
        assert!(!elapsed.is_zero() && elapsed <= start.elapsed(), "{elapsed:?}");
    } else {
        assert!(matches!(timed, Err(Error::Unsupported { .. })));
    }
}
