//! The light of rays that leave the scene.

use std::f32::consts::{PI, TAU};

use umbel_lang::prelude::*;
use umbel_runtime::{BindlessArray, Buffer, Device, Result};

use super::distribution::Distribution;
use crate::{Environment, Picture, scene::luminance};

const SAMPLER: Sampler = Sampler::per_axis(Filter::Linear, [Address::Repeat, Address::Clamp]);
/// The most cells that a map is sampled by.
const CELLS: UVec2 = UVec2::new(1024, 512);

pub(super) enum Surroundings {
    /// A surface's own samples are the best for even light, so this is never sampled.
    Constant(Vec3),
    Map(BindlessArray, Option<Box<Peaks>>),
}

/// What stands out of a map above its mean. Sampling only that leaves the rest to the surfaces' own samples, which do
/// it better (Karlík and others, 2019).
pub(super) struct Peaks {
    cells: UVec2,
    rows: Distribution,
    columns: Distribution,
    /// The chance of each cell.
    chances: Buffer<f32>,
    /// The luminance of the peaks, integrated over the sphere.
    pub power: f64,
}

/// The mean luminance of each cell, with a pixel's neighbours counted as the filter blends them in.
fn brightness(picture: &Picture, cells: UVec2) -> Vec<f64> {
    let ([width, height], mut sums) = (picture.size, vec![DVec2::ZERO; cells.element_product() as usize]);
    let pixels: Vec<f32> = (0..width * height).map(|at| luminance(picture.colour(at % width, at / width))).collect();
    let at = |x: u32, y: u32| f64::from(pixels[(y.min(height - 1) * width + x % width) as usize]);
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let row = |y: u32| 0.75 * at(x, y) + 0.125 * (at(x + width - 1, y) + at(x + 1, y));
        let blended = 0.75 * row(y) + 0.125 * (row(y.saturating_sub(1)) + row(y + 1));
        sums[(y * cells.y / height * cells.x + x * cells.x / width) as usize] += DVec2::new(blended, 1.0);
    }
    sums.into_iter().map(|sum| sum.x / sum.y).collect()
}

impl Peaks {
    fn new(device: &Device, picture: &Picture) -> Result<Option<Box<Self>>> {
        let cells = CELLS.min(picture.size.into());
        let (across, brightness) = (cells.x as usize, brightness(picture, cells));
        let height = |edge: usize| (edge as f64 / f64::from(cells.y) * std::f64::consts::PI).cos();
        let share = |cell: usize| (height(cell / across) - height(cell / across + 1)) / 2.0 / across as f64;
        let mean: f64 = brightness.iter().enumerate().map(|(cell, value)| value * share(cell)).sum();
        let peak = |(cell, value): (usize, &f64)| (value - mean).max(0.0) * share(cell);
        let weights: Vec<f64> = brightness.iter().enumerate().map(peak).collect();
        let sums: Vec<f64> = weights.chunks(across).map(|row| row.iter().sum()).collect();
        let total: f64 = sums.iter().sum();
        if total <= 0.05 * mean {
            return Ok(None);
        }
        let (rows, row_chances) = Distribution::new(device, [&sums[..]])?;
        let (columns, mut chances) = Distribution::new(device, weights.chunks(across))?;
        chances.iter_mut().enumerate().for_each(|(cell, chance)| *chance *= row_chances[cell / across]);
        let (chances, power) = (device.buffer_from(&chances)?, total * 2.0 * std::f64::consts::TAU);
        Ok(Some(Box::new(Self { cells, rows, columns, chances, power })))
    }

    fn density(&self, chance: Float, sine: Float) -> Float {
        chance * (self.cells.element_product() as f32 / (PI * TAU)) / sine.max(1e-6)
    }
}

impl Surroundings {
    pub fn new(device: &Device, environment: &Environment) -> Result<Self> {
        Ok(match environment {
            Environment::Constant(radiance) => Self::Constant(*radiance),
            Environment::Map(picture) => {
                // In a slot, an image is not bound by the device's greatest size of texture.
                let slot = device.bindless_array(1)?;
                slot.set(0, &picture.upload(device, true)?)?;
                Self::Map(slot, Peaks::new(device, picture)?)
            }
        })
    }

    pub fn is_black(&self) -> bool {
        matches!(self, Self::Constant(Vec3::ZERO))
    }

    pub fn peaks(&self) -> Option<&Peaks> {
        if let Self::Map(_, peaks) = self { peaks.as_deref() } else { None }
    }

    fn radiance(&self, at: Float2) -> Float3 {
        match self {
            Self::Constant(radiance) => radiance.lift(),
            Self::Map(slot, _) => slot.capture().image::<Float4>(0u32).sample(SAMPLER, at).xyz(),
        }
    }

    /// The radiance from a direction, and the density with which [`sample`](Self::sample) gives that.
    pub fn look(&self, direction: Float3) -> (Float3, Float) {
        let sine = direction.xz().length();
        let at = float2(direction.z.atan2(direction.x) / TAU + 0.5, sine.atan2(direction.y) / PI);
        let density = |peaks: &Peaks| {
            let cell = (at * peaks.cells.as_vec2()).cast::<u32>().min(peaks.cells - 1);
            peaks.density(peaks.chances[cell.y * peaks.cells.x + cell.x], sine)
        };
        (self.radiance(at), self.peaks().map_or(Float::ZERO, density))
    }

    /// A direction, its radiance and its density.
    pub fn sample(&self, peaks: &Peaks, bits: UInt2) -> (Float3, Float3, Float) {
        let row = peaks.rows.choose(UInt::ZERO, bits.y);
        let column = peaks.columns.choose(row.index, bits.x);
        let cell = uint2(column.index - row.index * peaks.cells.x, row.index).cast::<f32>();
        let at = (cell + float2(column.remainder, row.remainder)) / peaks.cells.as_vec2();
        let (sines, cosines) = float2((at.x - 0.5) * TAU, at.y * PI).sin_cos();
        let direction = float3(sines.y * cosines.x, cosines.y, sines.y * sines.x);
        (direction, self.radiance(at), peaks.density(row.chance * column.chance, sines.y))
    }
}
