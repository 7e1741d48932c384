//! Diffuses heat over a grid, with one launch for each step.

use umbel::prelude::*;

use crate::job::Job;

#[kernel(fast_math)]
pub fn diffuse(u: &Array2<f32>, next: &mut Array2<f32>) {
    let at = dispatch_id().xy();
    let before = at.max(uint2(1, 1)) - 1;
    let after = (at + 1).min(dispatch_size().xy() - 1);
    let around = u[[at.x, before.y]] + u[[at.x, after.y]] + u[[before.x, at.y]] + u[[after.x, at.y]];
    next[at] = u[at] + 0.2 * (around - 4.0 * u[at]);
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let shape: [usize; 2] = [job.param("height")?, job.param("width")?];
    let steps: usize = job.param("steps")?;
    let heat = job.input("heat")?.reshape(shape)?;
    let grids = [job.device.array(shape)?, job.device.array(shape)?];
    job.time_with_reset(
        || grids[0].copy_from(&heat),
        || job.device.compile(diffuse),
        |diffuse| (0..steps).try_for_each(|step| diffuse.dispatch(shape, &grids[step % 2], &grids[1 - step % 2])),
    )?;
    job.output("out", &shape, grids[steps % 2].to_vec()?)
}
