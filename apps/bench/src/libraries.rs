//! Times of the libraries that no workload covers.

use std::time::Instant;

use anyhow::{Result, ensure};
use rayon::slice::ParallelSliceMut;
use umbel::{
    algorithms::{Rng, Sort},
    physics::{Fluid, FluidSettings},
    prelude::*,
};

pub const ROUNDS: usize = 5;

/// The seconds that `work` takes, with all that it queues.
pub fn seconds(device: &Device, work: impl FnOnce() -> umbel::Result<()>) -> Result<f64> {
    device.wait()?;
    let start = Instant::now();
    work()?;
    device.wait()?;
    Ok(start.elapsed().as_secs_f64())
}

#[kernel]
fn draw_keys(keys: &mut [u32]) {
    let i = dispatch_id().x;
    keys[i] = Rng::new(1u64, i).bits().x;
}

/// Takes turns with rayon on the same keys, and prints the best time of each.
pub fn sort(device: &Device, len: usize) -> Result<()> {
    let (unsorted, keys) = (device.buffer(len)?, device.buffer(len)?);
    device.compile(draw_keys)?.dispatch(len, &unsorted)?;
    let mut sort = Sort::new(device)?;
    let (mut ours, mut theirs) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..ROUNDS {
        keys.copy_from(&unsorted)?;
        ours = ours.min(seconds(device, || sort.run(&keys))?);
        let mut on_host = unsorted.to_vec()?;
        theirs = theirs.min(seconds(device, || {
            on_host.par_sort_unstable();
            Ok(())
        })?);
        ensure!(keys.to_vec()? == on_host, "the two sorts disagree");
    }
    println!("{len} keys: Umbel {:.1} ms, rayon {:.1} ms, ratio {:.2}", ours * 1e3, theirs * 1e3, theirs / ours);
    Ok(())
}

const SPACING: f32 = 0.01;

/// Layers of a lattice, shaken a little as a fluid's particles are.
#[kernel]
fn fill_tank(side: UInt, positions: &mut [Vec3]) {
    let i = dispatch_id().x;
    let cell = uint3(i % side, i / (side * side), i / side % side).cast::<f32>();
    positions[i] = (cell + 0.4 + 0.2 * Rng::new(2u64, i).uniform4().xyz()) * SPACING;
}

/// Takes turns with two cubes of water in tanks, and prints the best time of a step for each.
pub fn fluid(device: &Device, particles: usize) -> Result<()> {
    let fill_tank = device.compile(fill_tank)?;
    let tank = |len: usize| {
        let side = (len as f64).cbrt().ceil().max(5.0);
        let mut settings = FluidSettings::water(SPACING.into(), 3.0);
        settings.walls = [DVec3::ZERO, DVec3::new(side, f64::INFINITY, side) * f64::from(SPACING)];
        let (positions, velocities, masses) = (device.buffer(len)?, device.buffer(len)?, device.buffer(len)?);
        fill_tank.dispatch(len, side as u32, &positions)?;
        masses.fill(1000.0 * SPACING.powi(3))?;
        let mut fluid = Fluid::<f32>::new(device, len, &settings)?;
        anyhow::Ok((f64::INFINITY, move || fluid.advance(&positions, &velocities, &masses, settings.time_step())))
    };
    let mut tanks = [tank(particles / 10)?, tank(particles)?];
    for _ in 0..ROUNDS {
        for (best, step) in &mut tanks {
            *best = best.min(seconds(device, step)?);
        }
    }
    let [(few, _), (many, _)] = tanks;
    let tenth = particles / 10;
    println!(
        "a step of {tenth} particles: {:.1} ms; of {particles}: {:.1} ms; ratio {:.2}",
        few * 1e3,
        many * 1e3,
        many / few
    );
    Ok(())
}
