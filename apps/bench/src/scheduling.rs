//! What the scheduler costs and what it gains. Each figure is the median of the rounds, in which the two sides alternate.

use std::{hint::black_box, thread, time::Instant};

use umbel::{Config, Context, Result, prelude::*};

const CHAINS: usize = 16;
const LINKS: usize = 100;
/// Less than a warp on any device.
const THREADS: usize = 8;

#[kernel]
fn relax(from: &[f32], to: &mut [f32], rounds: UInt) {
    let i = dispatch_id().x;
    let mut x = from[i];
    for _ in 0..rounds {
        x = 3.7 * x * (1.0 - x);
    }
    to[i] = x;
}

/// A device can tell that this is short.
#[kernel]
fn relax_briefly<const ROUNDS: u32>(from: &[f32], to: &mut [f32], _rounds: UInt) {
    let i = dispatch_id().x;
    let mut x = from[i];
    for _ in 0..ROUNDS {
        x = 3.7 * x * (1.0 - x);
    }
    to[i] = x;
}

fn relax_on_the_host(chains: usize, rounds: u32) {
    for _ in 0..chains * LINKS {
        let step = |values: [f32; THREADS], _| values.map(|x| 3.7 * x * (1.0 - x));
        black_box((0..rounds).fold(black_box([0.3; THREADS]), step));
    }
}

/// Prints the times of `work(false)` and `work(true)`, and their ratio.
fn compare(subject: &str, rounds: u32, mut work: impl FnMut(bool) -> Result<()>) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    // The first round warms up.
    for round in 0..=rounds {
        for (side, times) in [false, true].into_iter().zip(&mut times) {
            let start = Instant::now();
            work(side)?;
            times.extend((round > 0).then(|| start.elapsed()));
        }
    }
    let [first, second] = times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e3
    });
    println!("{subject:<60} {first:>9.2} ms {second:>9.2} ms {:>6.2}", first / second);
    Ok(())
}

/// Dispatches over random, overlapping views of a few buffers.
fn long_lists(device: &Device, rounds: u32) -> Result<()> {
    let (shader, mut rng) = (device.compile(relax)?, fastrand::Rng::with_seed(0));
    let buffers: Vec<Buffer<f32>> = (0..8).map(|_| device.buffer(1 << 14)).collect::<Result<_>>()?;
    let mut commands = Vec::new();
    for _ in 0..100_000 {
        let from = rng.usize(..buffers.len());
        let to = (from + rng.usize(1..buffers.len())) % buffers.len();
        let mut view = |buffer: usize| {
            let start = rng.usize(..15 << 10);
            buffers[buffer].slice(start..start + rng.usize(THREADS..1 << 10))
        };
        commands.push((view(from)?, view(to)?));
    }
    let queue = |is_short: bool| {
        let count = if is_short { 10_000 } else { 100_000 };
        commands[..count].iter().try_for_each(|(from, to)| shader.dispatch(THREADS, from, to, 1))
    };
    compare("100,000 commands against 10,000, queued and run", rounds, |is_short| {
        queue(is_short).and_then(|()| device.wait())
    })?;
    compare("100,000 commands against 10,000, recorded as a graph", rounds, |is_short| {
        device.record(|| queue(is_short)).map(drop)
    })
}

fn chains(devices: &[Device; 2], rounds: u32) -> Result<()> {
    let mut sides = Vec::new();
    for device in devices {
        let pair = |_| Ok([device.buffer_from(&[0.3f32; THREADS])?, device.buffer(THREADS)?]);
        let shaders = [device.compile(relax)?, device.compile(relax_briefly::<1200>)?];
        sides.push((device, shaders, (0..CHAINS).map(pair).collect::<Result<Vec<_>>>()?));
    }
    for (kernel, steps, is_interleaved) in [(1, 1_200, true), (0, 2_000, true), (0, 20_000, true), (0, 20_000, false)] {
        let order = if is_interleaved { "in turns" } else { "one by one" };
        compare(&format!("{CHAINS} chains, {steps} steps, {order}: reorder off against on"), rounds, |reorders| {
            let (device, shaders, pairs) = &sides[usize::from(reorders)];
            let shader = &shaders[kernel];
            for at in 0..CHAINS * LINKS {
                let (chain, link) = if is_interleaved { (at % CHAINS, at / CHAINS) } else { (at / LINKS, at % LINKS) };
                shader.dispatch(THREADS, &pairs[chain][link % 2], &pairs[chain][1 - link % 2], steps)?;
            }
            device.wait()
        })?;
    }
    compare("the same in plain Rust: one thread against two", rounds, |is_shared| {
        let threads = 1 + usize::from(is_shared);
        thread::scope(|scope| {
            (0..threads).for_each(|_| drop(scope.spawn(|| relax_on_the_host(CHAINS / threads, 20_000))))
        });
        Ok(())
    })
}

pub fn run(name: &str, rounds: u32) -> Result<()> {
    let open = |reorder: bool| Context::new().create_device(name, &Config::new().with("reorder", reorder));
    let devices = [open(false)?, open(true)?];
    println!("{}: {}", devices[0].info().id, devices[0].info().name);
    long_lists(&devices[1], rounds)?;
    chains(&devices, rounds)
}
