//! Sums gravity over all pairs: a long loop that every thread walks alike.

use umbel::prelude::*;

use crate::job::Job;

const SOFTENING: f32 = 0.001;

#[kernel(fast_math)]
pub fn attract(position: &[Vec3], mass: &[f32], accel: &mut [Vec3]) {
    let i = dispatch_id().x;
    let here = position[i];
    let mut sum = float3(0.0, 0.0, 0.0);
    for j in 0..position.len() {
        let d = position[j] - here;
        let inverse = (d.dot(d) + SOFTENING).rsqrt();
        sum += d * (mass[j] * inverse * inverse * inverse);
    }
    accel[i] = sum;
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let n: usize = job.param("n")?;
    let position = job.device.buffer_from(&job.vectors::<Vec3, 3>("position")?)?;
    let (mass, accel) = (job.input("mass")?, job.device.buffer(n)?);
    job.time(|| job.device.compile(attract), |attract| attract.dispatch(n, &position, &mass, &accel))?;
    job.output("accel", &[n, 3], accel.to_vec()?.iter().flat_map(Vec3::to_array))
}
