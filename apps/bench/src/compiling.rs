//! Times the compiler: a load from the cache against a compile, kernels together against one by one, and large kernels
//! against ones of a tenth the size.

use std::time::Instant;

use anyhow::Result;
use umbel::{Config, Context, prelude::*};

use crate::workloads::{mandelbrot::mandelbrot, nbody::attract, saxpy::saxpy, stencil::diffuse};

/// The best of some rounds, in milliseconds.
fn best<T>(rounds: u32, mut compile: impl FnMut() -> umbel::Result<T>) -> Result<f64> {
    (0..rounds).try_fold(f64::INFINITY, |best, _| {
        let clock = Instant::now();
        compile()?;
        Ok(best.min(1e3 * clock.elapsed().as_secs_f64()))
    })
}

fn heading(first: &str, second: &str) {
    println!("\n{:<24}{first:>16}{second:>16}{:>8}", "ms", "ratio");
}

fn row(name: &str, first: f64, second: f64) {
    println!("{name:<24}{first:>16.2}{second:>16.2}{:>8.1}", first / second);
}

/// What a large kernel is made of. Each step is ten operations on the last two values.
#[derive(Clone, Copy, Debug)]
enum Step {
    Arithmetic,
    Loads,
    Branches,
}

#[callable]
fn advance(step: Step, number: usize, input: &[f32], a: Float, b: Float) -> Float {
    let (k, i) = (1.0 / (number + 2) as f32, dispatch_id().x);
    let c = (a * k + b) * (a - k) + b * b;
    match &step {
        Step::Arithmetic => (c.abs() * k - a).min(b),
        Step::Loads => c * k + input[i + number as u32],
        Step::Branches => {
            if c > k {
                c + input[i + number as u32]
            } else {
                c
            }
        }
    }
}

fn compile_large(device: &Device, step: Step, operations: usize) -> umbel::Result<()> {
    let kernel = kernel_fn!(|input: &[f32], output: &mut [f32]| {
        let i = dispatch_id().x;
        let start = (input[i], input[i + 1]);
        output[i] = (0..operations / 10).fold(start, |(a, b), number| (b, advance(step, number, input, a, b))).1;
    });
    device.compile(kernel).map(drop)
}

pub fn run(name: &str, rounds: u32) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let open = |cache: String| Context::new().create_device(name, &Config::new().with("cache_dir", cache));
    let (device, cached) = (open("off".into())?, open(folder.path().display().to_string())?);
    println!("{}: the best of {rounds} rounds, tracing included", device.info().name);

    heading("compiled", "from the cache");
    type Compile = fn(&Device) -> umbel::Result<()>;
    let kernels: [(&str, Compile); 4] = [
        ("saxpy", |device| device.compile(saxpy).map(drop)),
        ("mandelbrot", |device| device.compile(mandelbrot).map(drop)),
        ("nbody", |device| device.compile(attract).map(drop)),
        ("stencil", |device| device.compile(diffuse).map(drop)),
    ];
    for (name, compile) in kernels {
        compile(&cached)?;
        row(name, best(rounds, || compile(&device))?, best(rounds, || compile(&cached))?);
    }

    heading("one by one", "together");
    let in_turn = best(rounds, || kernels.iter().try_for_each(|(_, compile)| compile(&device)))?;
    row("those four", in_turn, best(rounds, || device.compile_all((diffuse, attract, saxpy, mandelbrot)))?);

    // These take seconds, so one round is steady enough.
    heading("100,000 ops", "10,000 ops");
    for step in [Step::Arithmetic, Step::Loads, Step::Branches] {
        let time = |operations| best(1, || compile_large(&device, step, operations));
        row(&format!("{step:?}").to_lowercase(), time(100_000)?, time(10_000)?);
    }
    Ok(())
}
