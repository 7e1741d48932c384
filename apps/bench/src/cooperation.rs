//! Times kernels whose threads work together through shared memory and barriers, on `cpu` and on a second device.
//!
//! They are written as for a GPU, and both devices get the same source and the same inputs.

use std::time::Instant;

use anyhow::{Result, ensure};
use umbel::prelude::*;

/// Each block makes a tile of the product, from one tile of each factor at a time.
#[kernel(block_size = [TILE as u32, TILE as u32])]
fn multiply<const TILE: usize>(a: &Array2<f32>, b: &Array2<f32>, product: &mut Array2<f32>) {
    let (at, own) = (dispatch_id(), thread_id());
    let (mut left, mut right) = (shared::<[f32; TILE]>(TILE), shared::<[f32; TILE]>(TILE));
    let mut sum = 0.0;
    for start in (0..a.shape().y).step_by(TILE) {
        left[own.y][own.x] = a[[at.y, start + own.x]];
        right[own.y][own.x] = b[[start + own.y, at.x]];
        barrier();
        for k in 0..TILE as u32 {
            sum += left[own.y][k] * right[k][own.x];
        }
        barrier();
    }
    product[[at.y, at.x]] = sum;
}

const BLOCK: u32 = 256;

/// Each block sums its part of `values`, with half as many threads in each round.
#[kernel(block_size = BLOCK)]
fn reduce(values: &[f32], sums: &mut [f32]) {
    let (own, mut partial) = (thread_id().x, shared::<f32>(BLOCK as usize));
    partial[own] = values[dispatch_id().x];
    barrier();
    let mut half = BLOCK / 2;
    while half > 0 {
        if own < half {
            let other = partial[own + half];
            partial[own] += other;
        }
        barrier();
        half /= 2;
    }
    if own == 0 {
        sums[block_id().x] = partial[0];
    }
}

/// Queues the work on one device, and the buffer that it fills.
type Prepared = (Box<dyn Fn() -> umbel::Result<()>>, Buffer<f32>);

/// Small whole numbers, so that every sum is exact.
fn numbers(len: usize, seed: u32) -> Vec<f32> {
    (0..len as u32).map(|i| (i.wrapping_add(seed).wrapping_mul(0x9e37_79b1) >> 29) as f32).collect()
}

fn product<const TILE: usize>(devices: [&Device; 2], rounds: u32) -> Result<()> {
    let n = 512;
    let (a, b) = (numbers(n * n, 1), numbers(n * n, 2));
    let entry = |at: usize| (0..n).map(|k| a[at / n * n + k] * b[k * n + at % n]).sum();
    compare(&format!("product {n}, tile {TILE}"), devices, rounds, entry, |device| {
        let (a, b) = (device.array_from([n, n], &a)?, device.array_from([n, n], &b)?);
        let (shader, out) = (device.compile(multiply::<TILE>)?, device.buffer(n * n)?);
        let grid = out.reshape([n, n])?;
        Ok((Box::new(move || shader.dispatch([n, n], &a, &b, &grid)), out))
    })
}

fn reduction(devices: [&Device; 2], rounds: u32) -> Result<()> {
    let (n, block) = (1 << 22, BLOCK as usize);
    let values = numbers(n, 3);
    let sum = |at: usize| values[at * block..][..block].iter().sum();
    compare("reduction 2^22", devices, rounds, sum, |device| {
        let (shader, values, sums) = (device.compile(reduce)?, device.buffer_from(&values)?, device.buffer(n / block)?);
        let out = sums.clone();
        Ok((Box::new(move || shader.dispatch(n, &values, &sums)), out))
    })
}

/// Checks that the two devices agree, and with the host on a sample, and then times them.
fn compare(
    name: &str,
    devices: [&Device; 2],
    rounds: u32,
    wanted: impl Fn(usize) -> f32,
    prepare: impl Fn(&Device) -> umbel::Result<Prepared>,
) -> Result<()> {
    let sides = [prepare(devices[0])?, prepare(devices[1])?];
    let [first, second] = sides.each_ref().map(|(run, out)| run().and_then(|()| out.to_vec()));
    let found = first?;
    ensure!(found == second?, "the two answers to `{name}` differ");
    ensure!((0..found.len()).step_by(97).all(|at| found[at] == wanted(at)), "the answer to `{name}` is wrong");
    let mut best = [f64::INFINITY; 2];
    for round in 0..rounds as usize {
        for side in [round % 2, 1 - round % 2] {
            let clock = Instant::now();
            sides[side].0()?;
            devices[side].wait()?;
            best[side] = best[side].min(1e3 * clock.elapsed().as_secs_f64());
        }
    }
    println!("{name:<24}{:>12.2}{:>12.2}{:>14.1}", best[0], best[1], best[1] / best[0]);
    Ok(())
}

pub fn run(other: &Device, rounds: u32) -> Result<()> {
    let devices = [&Device::new("cpu")?, other];
    println!("{} beside {}: the best of {rounds} interleaved rounds", devices[0].info().name, other.info().name);
    println!("{:<24}{:>12}{:>12}{:>14}", "", "cpu, ms", "other, ms", "other / cpu");
    product::<8>(devices, rounds)?;
    product::<16>(devices, rounds)?;
    product::<32>(devices, rounds)?;
    reduction(devices, rounds)
}
