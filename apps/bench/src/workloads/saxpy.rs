//! Streams two arrays in and one out: bound by memory.

use umbel::prelude::*;

use crate::job::Job;

#[kernel(fast_math)]
pub fn saxpy(a: Float, x: &[f32], y: &[f32], out: &mut [f32]) {
    let i = dispatch_id().x;
    out[i] = a * x[i] + y[i];
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let (n, a): (usize, f32) = (job.param("n")?, job.param("a")?);
    let (x, y, out) = (job.input("x")?, job.input("y")?, job.device.buffer(n)?);
    job.time(|| job.device.compile(saxpy), |saxpy| saxpy.dispatch(n, a, &x, &y, &out))?;
    job.output("out", &[n], out.to_vec()?)
}
