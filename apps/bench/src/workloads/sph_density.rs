//! Sums a smoothing kernel over the particles in neighbouring cells: loops whose bounds come from memory.

use umbel::prelude::*;

use crate::job::Job;

#[kernel(fast_math)]
fn sum_density(position: &[Vec3], cell_start: &[u32], density: &mut [f32], grid: UInt, scale: Float) {
    let i = dispatch_id().x;
    let here = position[i];
    let cell = (here * grid.cast::<f32>()).cast::<u32>();
    let low = cell.max(uint3(1, 1, 1)) - 1;
    let high = (cell + 2).min(uint3(grid, grid, grid));
    let mut sum = 0.0;
    for z in low.z..high.z {
        for y in low.y..high.y {
            let row = (z * grid + y) * grid;
            for j in cell_start[row + low.x]..cell_start[row + high.x] {
                let q = grid.cast::<f32>() * (position[j] - here).length();
                let r = (1.0 - q).max(0.0);
                sum += if q < 0.5 { 1.0 - 6.0 * q * q * r } else { 2.0 * r * r * r };
            }
        }
    }
    density[i] = sum * scale;
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let (n, grid): (usize, u32) = (job.param("n")?, job.param("grid")?);
    let position = job.device.buffer_from(&job.vectors::<Vec3, 3>("position")?)?;
    let (cell_start, density) = (job.input("cell_start")?, job.device.buffer(n)?);
    let scale = 8.0 * (grid as f32).powi(3) / (std::f32::consts::PI * n as f32);
    job.time(|| job.device.compile(sum_density), |sum| sum.dispatch(n, &position, &cell_start, &density, grid, scale))?;
    job.output("density", &[n], density.to_vec()?)
}
