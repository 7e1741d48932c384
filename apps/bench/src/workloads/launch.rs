//! A long chain of tiny dispatches: the cost of one launch.

use umbel::prelude::*;

use crate::job::Job;

#[kernel]
pub fn advance(state: &[u32], next: &mut [u32], k: UInt) {
    let i = dispatch_id().x;
    next[i] = state[(i + 1) % state.len()] * 1664525 + k;
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let (n, launches): (usize, usize) = (job.param("n")?, job.param("launches")?);
    let state = job.input("state")?;
    let buffers = [job.device.buffer(n)?, job.device.buffer(n)?];
    job.time_with_reset(
        || buffers[0].copy_from(&state),
        || job.device.compile(advance),
        |advance| (0..launches).try_for_each(|k| advance.dispatch(n, &buffers[k % 2], &buffers[1 - k % 2], k as u32)),
    )?;
    job.output("out", &[n], buffers[launches % 2].to_vec()?)
}
