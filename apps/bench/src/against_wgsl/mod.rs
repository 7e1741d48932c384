//! Times five of the workloads' kernels beside the same written by hand in WGSL, on plain wgpu.
//!
//! Both sides use one device and the same buffers. The WGSL side has wgpu's default checks, its arguments as immediates,
//! its bind groups made beforehand, and one pass and one submission for a whole run.

use std::time::Instant;

use anyhow::{Result, ensure};
use umbel::{interop, interop::wgpu, lang::Value, prelude::*};

use crate::workloads::{launch::advance, mandelbrot::mandelbrot, nbody::attract, saxpy::saxpy, stencil::diffuse};

pub fn run(device: &Device, rounds: u32) -> Result<()> {
    let (gpu, queue) = interop::export_device(device)?;
    let bench = Bench { device, gpu, queue, rounds };
    println!("{}: the best of {rounds} interleaved rounds", device.info().name);
    println!("{:<12}{:>12}{:>12}{:>14}", "", "Umbel, ms", "WGSL, ms", "Umbel / WGSL");
    [Bench::saxpy, Bench::mandelbrot, Bench::nbody, Bench::stencil, Bench::launch]
        .iter()
        .try_for_each(|run| run(&bench))
}

struct Bench<'a> {
    device: &'a Device,
    gpu: wgpu::Device,
    queue: wgpu::Queue,
    rounds: u32,
}

/// A pipeline, with the bind groups that its dispatches take in turn.
struct Plain {
    pipeline: wgpu::ComputePipeline,
    groups: Vec<wgpu::BindGroup>,
    blocks: [u32; 2],
}

/// Numbers from 0 to 1.
fn scattered(len: usize, seed: u32) -> Vec<f32> {
    let hash = |i: u32| (i ^ i >> 13).wrapping_mul(0x9e37_79b1) >> 8;
    (0..len as u32).map(|i| hash(i.wrapping_mul(2 * seed + 0x85eb_ca6b)) as f32 / 16_777_216.0).collect()
}

fn raw<T: Value>(buffer: &Buffer<T>) -> Result<wgpu::Buffer> {
    Ok(interop::export_buffer(buffer)?.0)
}

fn near(a: f32, b: f32) -> bool {
    (a - b).abs() <= 1e-3 * (1.0 + b.abs())
}

impl Bench<'_> {
    fn saxpy(&self) -> Result<()> {
        // Half the workload's size, which every adapter can bind.
        let (n, a) = (32_000_003, 1.5f32);
        let [x, y] = [self.device.buffer_from(&scattered(n, 1))?, self.device.buffer_from(&scattered(n, 2))?];
        let (out, kernel) = (self.device.buffer(n)?, self.device.compile(saxpy)?);
        let blocks = [1024, n.div_ceil(1024 * 256) as u32];
        let plain = self.plain(wgpu::include_wgsl!("saxpy.wgsl"), &[&[raw(&x)?, raw(&y)?, raw(&out)?]], blocks);
        let ours = || kernel.dispatch(n, a, &x, &y, &out);
        self.compare("saxpy", (&out, &vec![0.0; n]), near, ours, || self.submit(&plain, 1, |_| [a.to_bits(), n as u32]))
    }

    fn mandelbrot(&self) -> Result<()> {
        let (width, height, corner, pitch, limit) = (2000, 1800, Vec2::new(-2.1, -1.26), 0.0014f32, 512);
        let (counts, kernel) = (self.device.buffer::<u32>(width * height)?, self.device.compile(mandelbrot)?);
        let grid = counts.reshape([height, width])?;
        let size = [width as u32, height as u32];
        let plain =
            self.plain(wgpu::include_wgsl!("mandelbrot.wgsl"), &[&[raw(&counts)?]], size.map(|n| n.div_ceil(16)));
        let arguments = [corner.x.to_bits(), corner.y.to_bits(), size[0], size[1], pitch.to_bits(), limit];
        let ours = || kernel.dispatch([height, width], &grid, corner, pitch, limit);
        self.compare(
            "mandelbrot",
            (&counts, &vec![0; counts.len()]),
            |a, b| a == b,
            ours,
            || self.submit(&plain, 1, |_| arguments),
        )
    }

    fn nbody(&self) -> Result<()> {
        let n = 24_001;
        let position: Vec<_> = scattered(3 * n, 1).as_chunks().0.iter().map(|&row| Vec3::from_array(row)).collect();
        let (position, mass) = (self.device.buffer_from(&position)?, self.device.buffer_from(&scattered(n, 2))?);
        let (accel, kernel) = (self.device.buffer(n)?, self.device.compile(attract)?);
        let buffers = [raw(&position)?, raw(&mass)?, raw(&accel)?];
        let plain = self.plain(wgpu::include_wgsl!("nbody.wgsl"), &[&buffers], [n.div_ceil(256) as u32, 1]);
        let ours = || kernel.dispatch(n, &position, &mass, &accel);
        let same = |a: Vec3, b: Vec3| near(a.distance(b) / b.length(), 0.0);
        self.compare("nbody", (&accel, &vec![Vec3::ZERO; n]), same, ours, || self.submit(&plain, 1, |_| [n as u32]))
    }

    fn stencil(&self) -> Result<()> {
        let (width, height, steps) = (4100, 4000, 16);
        let heat = [self.device.buffer::<f32>(width * height)?, self.device.buffer(width * height)?];
        let grids = [heat[0].reshape([height, width])?, heat[1].reshape([height, width])?];
        let (kernel, [a, b]) = (self.device.compile(diffuse)?, [raw(&heat[0])?, raw(&heat[1])?]);
        let size = [width as u32, height as u32];
        let blocks = [size[0].div_ceil(32), size[1].div_ceil(8)];
        let plain = self.plain(wgpu::include_wgsl!("stencil.wgsl"), &[&[a.clone(), b.clone()], &[b, a]], blocks);
        let ours = || (0..steps).try_for_each(|k| kernel.dispatch([height, width], &grids[k % 2], &grids[1 - k % 2]));
        self.compare("stencil", (&heat[0], &scattered(width * height, 1)), near, ours, || {
            self.submit(&plain, steps, |_| size)
        })
    }

    fn launch(&self) -> Result<()> {
        let (n, launches) = (1024, 20_000);
        let state = [self.device.buffer::<u32>(n)?, self.device.buffer(n)?];
        let (kernel, [a, b]) = (self.device.compile(advance)?, [raw(&state[0])?, raw(&state[1])?]);
        let plain =
            self.plain(wgpu::include_wgsl!("launch.wgsl"), &[&[a.clone(), b.clone()], &[b, a]], [n as u32 / 256, 1]);
        let ours = || (0..launches).try_for_each(|k| kernel.dispatch(n, &state[k % 2], &state[1 - k % 2], k as u32));
        let theirs = || self.submit(&plain, launches, |k| [k as u32, n as u32]);
        self.compare("launch", (&state[0], &Vec::from_iter(0..n as u32)), |a, b| a == b, ours, theirs)
    }

    fn plain(&self, source: wgpu::ShaderModuleDescriptor<'_>, groups: &[&[wgpu::Buffer]], blocks: [u32; 2]) -> Plain {
        let pipeline = self.gpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self.gpu.create_shader_module(source),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let layout = pipeline.get_bind_group_layout(0);
        let group = |buffers: &&[wgpu::Buffer]| {
            let resources = buffers.iter().map(wgpu::Buffer::as_entire_binding);
            let entries: Vec<_> =
                resources.zip(0..).map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource }).collect();
            self.gpu.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &layout, entries: &entries })
        };
        Plain { groups: groups.iter().map(group).collect(), pipeline, blocks }
    }

    fn submit<const N: usize>(
        &self,
        plain: &Plain,
        dispatches: usize,
        arguments: impl Fn(usize) -> [u32; N],
    ) -> Result<()> {
        let mut encoder = self.gpu.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&plain.pipeline);
        for (k, group) in plain.groups.iter().cycle().take(dispatches).enumerate() {
            pass.set_bind_group(0, group, &[]);
            pass.set_immediates(0, arguments(k).map(u32::to_le_bytes).as_flattened());
            pass.dispatch_workgroups(plain.blocks[0], plain.blocks[1], 1);
        }
        drop(pass);
        self.queue.submit([encoder.finish()]);
        Ok(self.gpu.poll(wgpu::PollType::wait_indefinitely()).map(drop)?)
    }

    /// Checks that the two sides leave the same in `output` from the same `start`, and then times them.
    fn compare<T: Value>(
        &self,
        name: &str,
        (output, start): (&Buffer<T>, &[T]),
        same: impl Fn(T, T) -> bool,
        ours: impl Fn() -> umbel::Result<()>,
        theirs: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let sides: [&dyn Fn() -> Result<()>; 2] = [&|| Ok(ours().and_then(|()| self.device.wait())?), &theirs];
        let mut answers = Vec::new();
        for side in sides {
            output.write(start)?;
            self.device.wait()?;
            side()?;
            answers.push(output.to_vec()?);
        }
        // The two compilers fuse differently, which moves a few pixels on the fractal's edge.
        let different = answers[0].iter().zip(&answers[1]).filter(|&(&a, &b)| !same(a, b)).count();
        ensure!(different * 100 < start.len(), "the two answers to `{name}` differ in {different} elements");
        let mut best = [f64::INFINITY; 2];
        for round in 0..self.rounds as usize {
            for side in [round % 2, 1 - round % 2] {
                let clock = Instant::now();
                sides[side]()?;
                best[side] = best[side].min(1e3 * clock.elapsed().as_secs_f64());
            }
        }
        println!("{name:<12}{:>12.3}{:>12.3}{:>14.2}", best[0], best[1], best[0] / best[1]);
        Ok(())
    }
}
