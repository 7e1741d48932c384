//! Counts values by their top byte: integer atomics on a few contended bins.

use umbel::prelude::*;

use crate::job::Job;

#[kernel]
fn count(values: &[u32], bins: &mut [u32]) {
    bins[values[dispatch_id().x] >> 24].fetch_add(1);
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let (values, bins) = (job.input("values")?, job.device.buffer(256)?);
    job.time(
        || job.device.compile(count),
        |count| {
            bins.fill(0)?;
            count.dispatch(values.len(), &values, &bins)
        },
    )?;
    job.output("bins", &[bins.len()], bins.to_vec()?)
}
