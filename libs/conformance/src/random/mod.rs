//! Seeded random programs, for comparing a device with the reference bit for bit.
//!
//! Every program is free of races, ends, and uses only exactly rounded operations. None shows which NaN a NaN is, or
//! which zero `min` or `max` gave. Some have one access or division that may fault; all others are guarded.

mod access;
mod blocks;
mod control;
mod data;
mod expressions;
mod features;
mod generator;
mod indices;
mod program;
mod relations;
mod resources;
mod subnormals;

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering},
        mpsc,
    },
    thread,
};

use umbel_runtime::Device;

pub use features::Features;
pub use program::Program;

use crate::{Outcome, Summary};

/// Shrinking compiles a program many times, so a run that goes badly shrinks only this many.
const SHRUNK_FAILURES: u32 = 3;

/// Compares `device` with `reference` on the program of each seed, on `threads` threads, and tells `report` of each.
/// The two must have one warp size.
pub fn run(
    device: &Device,
    reference: &Device,
    seeds: Range<u64>,
    threads: usize,
    report: &mut dyn FnMut(&str, &Outcome),
) -> Summary {
    let (features, seeds, failures) = (Features::of(device), Mutex::new(seeds), AtomicU32::new(0));
    let next_seed = || seeds.lock().ok()?.next();
    let test = |seed| {
        let program = Program::generate(seed, &features);
        match program.compare(device, reference) {
            Outcome::Failed(why) if failures.fetch_add(1, Ordering::Relaxed) < SHRUNK_FAILURES => {
                Outcome::Failed(program.shrink(why, device, reference))
            }
            outcome => outcome,
        }
    };
    let (sender, outcomes) = mpsc::channel();
    let mut summary = Summary::default();
    thread::scope(|scope| {
        for sender in vec![sender; threads.max(1)] {
            let (next_seed, test) = (&next_seed, &test);
            scope.spawn(move || std::iter::from_fn(next_seed).try_for_each(|seed| sender.send((seed, test(seed)))));
        }
        for (seed, outcome) in outcomes {
            summary.count(&outcome);
            report(&format!("random/{seed}"), &outcome);
        }
    });
    summary
}
