//! Kernels inside a wgpu application: `cargo run --release --example interop -- [OUT]`.
//!
//! The application owns the device. A kernel places stars in a buffer of Umbel's, the application draws them from it
//! into a texture of its own, and a second kernel tone-maps that texture. Nothing is copied until the picture is saved.

use std::{error::Error, f32::consts::PI};

use umbel::{Config, interop, interop::wgpu, prelude::*};

const STARS: u32 = 60_000;
const SIZE: u32 = 512;
const LIGHT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba16Float;

/// A number from 0 to 1 that looks random.
#[callable]
fn noise(seed: UInt) -> Float {
    let mixed = (seed ^ (seed >> 15)) * 0x2c1b_3c6d;
    let mixed = (mixed ^ (mixed >> 12)) * 0x297a_2d39;
    (mixed >> 8).cast::<f32>() / 16_777_216.0
}

#[kernel]
fn place(stars: &mut [Vec2]) {
    let i = dispatch_id().x;
    let radius = 0.9 * noise(3 * i);
    let scatter = noise(3 * i + 1) - noise(3 * i + 2);
    let angle = PI * (i & 1).cast::<f32>() + 7.0 * radius + 1.4 * scatter * scatter.abs();
    stars[i] = radius * float2(angle.cos(), angle.sin());
}

#[kernel]
fn tone_map(light: &Image2d<Float4>, picture: &mut Image2d<Float4>) {
    let at = dispatch_id().xy();
    let colour = light.read(at).xyz();
    let shown = colour / (colour + 0.5);
    picture.write(at, float4(shown.x, shown.y, shown.z, 1.0));
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).unwrap_or("interop.png".into());
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (gpu, queue) = pollster::block_on(adapter.request_device(&interop::device_descriptor(&adapter)))?;
    let device = interop::adopt(&adapter, &gpu, &queue, &Config::new())?;

    let stars = device.buffer(STARS as usize)?;
    device.compile(place)?.dispatch(stars.len(), &stars)?;
    interop::submit(&device)?;

    let (vertices, bytes) = interop::export_buffer(&stars)?;
    let light = draw(&gpu, &queue, vertices.slice(bytes));

    let light = interop::import_texture(&device, &light)?;
    let picture = device.image(Format::Rgba8Srgb, [SIZE; 2])?;
    device.compile(tone_map)?.dispatch(picture.size(), &light, &picture)?;
    picture.save(&path)?;
    println!("drew {} on {}", path.display(), device.info().name);
    Ok(())
}

/// The application's own rendering, in plain wgpu.
fn draw(gpu: &wgpu::Device, queue: &wgpu::Queue, stars: wgpu::BufferSlice<'_>) -> wgpu::Texture {
    let texture = gpu.create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: SIZE, height: SIZE, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: LIGHT,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::TEXTURE_BINDING,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });
    let module = gpu.create_shader_module(wgpu::include_wgsl!("draw.wgsl"));
    let add = wgpu::BlendComponent { dst_factor: wgpu::BlendFactor::One, ..wgpu::BlendComponent::REPLACE };
    let pipeline = gpu.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
        label: None,
        layout: None,
        vertex: wgpu::VertexState {
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            buffers: &[Some(wgpu::VertexBufferLayout {
                array_stride: size_of::<Vec2>() as u64,
                step_mode: wgpu::VertexStepMode::Instance,
                attributes: &wgpu::vertex_attr_array![0 => Float32x2],
            })],
        },
        primitive: wgpu::PrimitiveState { topology: wgpu::PrimitiveTopology::TriangleStrip, ..Default::default() },
        depth_stencil: None,
        multisample: Default::default(),
        fragment: Some(wgpu::FragmentState {
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            targets: &[Some(wgpu::ColorTargetState {
                blend: Some(wgpu::BlendState { color: add, alpha: add }),
                ..LIGHT.into()
            })],
        }),
        multiview_mask: None,
        cache: None,
    });
    let mut encoder = gpu.create_command_encoder(&Default::default());
    let view = texture.create_view(&Default::default());
    let target = wgpu::RenderPassColorAttachment {
        view: &view,
        depth_slice: None,
        resolve_target: None,
        ops: Default::default(),
    };
    let mut pass = encoder
        .begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments: &[Some(target)], ..Default::default() });
    pass.set_pipeline(&pipeline);
    pass.set_vertex_buffer(0, stars);
    pass.draw(0..4, 0..STARS);
    drop(pass);
    queue.submit([encoder.finish()]);
    texture
}
