//! Reverse mode through a loop and a branch: bound by `sin`, `cos` and `exp`.

use umbel::prelude::*;

use crate::job::Job;

#[callable]
fn iterate(x: Float, w: Float) -> Float {
    let mut y = x;
    for _ in 0..8 {
        let u = w * y + x;
        y = if u > 0.0 { u.sin() } else { u.exp() - 1.0 };
    }
    y
}

#[kernel(fast_math)]
fn differentiate(x: &[f32], w: &[f32], dx: &mut [f32], dw: &mut [f32]) {
    let i = dispatch_id().x;
    let (by_x, by_w) = gradient(|(x, w)| iterate(x, w), (x[i], w[i]));
    dx[i] = by_x;
    dw[i] = by_w;
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let n: usize = job.param("n")?;
    let (x, w) = (job.input("x")?, job.input("w")?);
    let (dx, dw) = (job.device.buffer(n)?, job.device.buffer(n)?);
    job.time(|| job.device.compile(differentiate), |differentiate| differentiate.dispatch(n, &x, &w, &dx, &dw))?;
    job.output("dx", &[n], dx.to_vec()?)?;
    job.output("dw", &[n], dw.to_vec()?)
}
