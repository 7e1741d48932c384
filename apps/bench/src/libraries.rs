//! Times of the libraries that no workload covers.

use std::time::Instant;

use anyhow::{Result, ensure};
use rayon::slice::ParallelSliceMut;
use umbel::{
    algorithms::{Rng, Sort},
    prelude::*,
};

const ROUNDS: usize = 5;

/// The seconds that `work` takes, with all that it queues.
fn seconds(device: &Device, work: impl FnOnce() -> umbel::Result<()>) -> Result<f64> {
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
