//! What bindless arrays cost: a dispatch with few and with many buffers, and sampling through slots.

use std::time::Instant;

use anyhow::{Result, ensure};
use umbel::prelude::*;

const DISPATCHES: u32 = 1000;
const THREADS: usize = 64;
/// The side of the picture that is sampled, and of each texture.
const PICTURE: u32 = 1024;
const TEXTURE: u32 = 256;

pub fn run(device: &Device, rounds: u32) -> Result<()> {
    println!("{}: the best of {rounds} interleaved rounds", device.info().name);
    dispatches(device, rounds)?;
    sampling(device, rounds)
}

type Run<'a> = (&'a str, &'a dyn Fn() -> umbel::Result<()>);

/// Prints the time of each run for each of `count` things, and its ratio to the first run's.
fn compare(device: &Device, rounds: u32, (count, thing): (u32, &str), runs: &[Run<'_>]) -> Result<()> {
    let mut best = vec![f64::INFINITY; runs.len()];
    // The first round compiles, and fills the pools.
    for round in 0..=rounds {
        for ((_, run), best) in runs.iter().zip(&mut best) {
            let start = Instant::now();
            run().and_then(|()| device.wait())?;
            if round > 0 {
                *best = best.min(start.elapsed().as_secs_f64());
            }
        }
    }
    println!("{:<44}{:>14}{:>8}", "", format!("ns a {thing}"), "ratio");
    for ((name, _), time) in runs.iter().zip(&best) {
        println!("{name:<44}{:>14.2}{:>8.2}", time * 1e9 / f64::from(count), time / best[0]);
    }
    Ok(())
}

#[kernel]
fn gather(slots: &Bindless, out: &mut [u32]) {
    let i = dispatch_id().x;
    out[i] = slots.buffer::<u32>(i * 7919 % slots.len())[i % 4];
}

fn dispatches(device: &Device, rounds: u32) -> Result<()> {
    let (shader, out) = (device.compile(gather)?, device.buffer(THREADS)?);
    let filled = |len: usize| -> Result<_> {
        let slots = device.bindless_array(len)?;
        // The buffers stay alive, as they would in a program that goes on changing them.
        let buffers = (0..len as u32).map(|slot| device.buffer_from(&[slot; 4])).collect::<umbel::Result<Vec<_>>>()?;
        buffers.iter().enumerate().try_for_each(|(slot, buffer)| slots.set(slot, buffer))?;
        shader.dispatch(THREADS, &slots, &out)?;
        ensure!(
            out.to_vec()?.into_iter().eq((0..THREADS).map(|i| (i * 7919 % len) as u32)),
            "the wrong slots were read"
        );
        Ok((slots, buffers))
    };
    let ((few, _kept), (many, buffers)) = (filled(10)?, filled(100_000)?);
    let repeat = |slots: &BindlessArray| (0..DISPATCHES).try_for_each(|_| shader.dispatch(THREADS, slots, &out));
    let changing = || {
        buffers.iter().step_by(buffers.len() / DISPATCHES as usize).try_for_each(|buffer| {
            buffer.write(&[1; 4])?;
            shader.dispatch(THREADS, &many, &out)
        })
    };
    let runs: [Run<'_>; 3] = [
        ("10 buffers", &|| repeat(&few)),
        ("100,000 buffers", &|| repeat(&many)),
        ("100,000 buffers, and a write to one of them", &changing),
    ];
    compare(device, rounds, (DISPATCHES, "dispatch"), &runs)
}

/// A turned and slightly magnified view.
#[callable]
fn shade(image: &Image2d<Float4>) -> Float4 {
    let at = dispatch_id().xy().cast::<f32>() / TEXTURE as f32;
    image
        .sample(Sampler::new(Filter::Linear, Address::Repeat), float2(0.8 * at.x + 0.3 * at.y, 0.8 * at.y - 0.3 * at.x))
}

#[kernel]
fn sample_one(image: &Image2d<Float4>, out: &mut Image2d<Float4>) {
    out.write(dispatch_id().xy(), shade(image));
}

#[kernel]
fn sample_slots(slots: &Bindless, first: UInt, mask: UInt, out: &mut Image2d<Float4>) {
    let at = dispatch_id().xy();
    out.write(at, shade(&slots.image(first + ((at.x * 5 + at.y) & mask))));
}

fn sampling(device: &Device, rounds: u32) -> Result<()> {
    let noise: Vec<_> = (0..TEXTURE * TEXTURE).map(|k| k.wrapping_mul(0x9e37_79b1)).collect();
    let (plain, slots) = (device.image_from(Format::Rgba8Unorm, [TEXTURE; 2], &noise)?, device.bindless_array(24)?);
    let mixed = [Format::Rgba8Srgb, Format::R8Unorm, Format::Rgba16Float, Format::Rgba32Float];
    let formats = [[Format::Rgba8Unorm; 4], [Format::Rgba8Srgb; 4], mixed].map(|formats| formats.repeat(2)).concat();
    for (slot, format) in formats.into_iter().enumerate() {
        let image = device.image(format, [TEXTURE; 2])?;
        image.copy_region([0; 2], &plain, [0; 2], [TEXTURE; 2])?;
        slots.set(slot, &image)?;
    }
    let out = device.image(Format::Rgba8Unorm, [PICTURE; 2])?;
    let (one, many) = (device.compile(sample_one)?, device.compile(sample_slots)?);
    let runs: [Run<'_>; 5] = [
        ("bilinear, an Rgba8Unorm argument", &|| one.dispatch(out.size(), &plain, &out)),
        ("the same in a slot", &|| many.dispatch(out.size(), &slots, 0, 0, &out)),
        ("8 such slots in each warp", &|| many.dispatch(out.size(), &slots, 0, 7, &out)),
        ("8 slots of Rgba8Srgb", &|| many.dispatch(out.size(), &slots, 8, 7, &out)),
        ("8 slots of 4 formats", &|| many.dispatch(out.size(), &slots, 16, 7, &out)),
    ];
    compare(device, rounds, (PICTURE * PICTURE, "sample"), &runs)
}
