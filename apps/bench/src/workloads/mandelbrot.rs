//! Counts escape steps: a short loop whose length differs from pixel to pixel.

use umbel::prelude::*;

use crate::job::Job;

#[kernel(fast_math)]
pub fn mandelbrot(counts: &mut Array2<u32>, corner: Float2, pitch: Float, limit: UInt) {
    let at = dispatch_id().xy();
    let c = corner + at.yx().cast::<f32>() * pitch;
    let mut z = float2(0.0, 0.0);
    let mut count = 0u32;
    while count < limit && z.x * z.x + z.y * z.y <= 4.0 {
        z = float2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        count += 1;
    }
    counts[at] = count;
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let shape: [usize; 2] = [job.param("height")?, job.param("width")?];
    let corner = Vec2::new(job.param("x0")?, job.param("y0")?);
    let (pitch, limit) = (job.param("pitch")?, job.param("limit")?);
    let counts = job.device.array(shape)?;
    job.time(|| job.device.compile(mandelbrot), |kernel| kernel.dispatch(shape, &counts, corner, pitch, limit))?;
    job.output("counts", &shape, counts.to_vec()?)
}
