//! An image with random pixels, and what reading and sampling it must give, worked out in plain Rust.

use half::f16;
use umbel_ir::{Constant, Encoding, Scalar};
use umbel_lang::{Texel, prelude::*};
use umbel_runtime::{Device, Format, Image};

use super::table::to_bytes;
use crate::outcome::Tested;

pub const FILTERS: [Filter; 3] = [Filter::Nearest, Filter::Linear, Filter::Trilinear];
pub const ADDRESSES: [Address; 4] = [Address::Clamp, Address::Repeat, Address::Mirror, Address::Zero];

pub struct Texture<X: Texel, const N: usize> {
    pub image: Image<X, N>,
    /// By level: its size and its pixels.
    pub levels: Vec<([u32; N], Vec<DVec4>)>,
}

/// A stored channel, and what it reads as.
fn random_channel(format: Format, channel: usize, rng: &mut fastrand::Rng) -> (Constant, f64) {
    let stored = match format.stored() {
        Scalar::F16 => f16::from_f32(rng.f32() * 4.0 - 2.0).into(),
        Scalar::F32 => (rng.f32() * 4.0 - 2.0).into(),
        ty => Constant::from_bits(ty, rng.u64(..)),
    };
    let value = match (format.encoding(), stored.float() / format.stored().range().1 as f64) {
        (Encoding::Plain, _) => stored.float(),
        (Encoding::Srgb, dark @ ..=0.04045) if channel < 3 => dark / 12.92,
        (Encoding::Srgb, bright) if channel < 3 => ((bright + 0.055) / 1.055).powf(2.4),
        (_, unit) => unit,
    };
    (stored, value)
}

impl<X: Texel, const N: usize> Texture<X, N> {
    /// Its levels have nothing to do with each other.
    pub fn random(
        device: &Device,
        format: Format,
        size: [u32; N],
        levels: u32,
        rng: &mut fastrand::Rng,
    ) -> Tested<Self> {
        let mut texture = Self { image: device.image_with_levels(format, size, levels)?, levels: Vec::new() };
        for level in 0..levels {
            let size = size.map(|extent| (extent >> level).max(1));
            let (mut stored, mut pixels) = (Vec::new(), vec![DVec4::W; size.iter().product::<u32>() as usize]);
            for pixel in &mut pixels {
                for channel in 0..format.channels() as usize {
                    let (bits, value) = random_channel(format, channel, rng);
                    stored.push(bits);
                    pixel[channel] = value;
                }
            }
            texture.image.level(level)?.write(&to_bytes(&stored))?;
            texture.levels.push((size, pixels));
        }
        Ok(texture)
    }

    pub fn pixel(&self, level: usize, at: [u32; N]) -> DVec4 {
        let (size, pixels) = &self.levels[level];
        pixels[(0..N).rev().fold(0, |outer, axis| outer * size[axis] + at[axis]) as usize]
    }

    /// The level, the coordinates and the weight of each pixel in a sample.
    pub fn footprint(
        &self,
        filter: Filter,
        addresses: [Address; N],
        at: [f32; N],
        level: f32,
    ) -> Vec<(usize, [u32; N], f64)> {
        let level = f64::from(level).clamp(0.0, (self.levels.len() - 1) as f64);
        let levels = match filter {
            Filter::Trilinear => vec![(level.floor(), 1.0 - level.fract()), (level.ceil(), level.fract())],
            _ => vec![(level.round(), 1.0)],
        };
        let mut taps: Vec<_> = levels.into_iter().map(|(level, weight)| (level as usize, [0; N], weight)).collect();
        for axis in 0..N {
            let along = |(level, coords, weight): (usize, [u32; N], f64)| {
                let extent = i64::from(self.levels[level].0[axis]);
                let position = f64::from(at[axis]) * extent as f64;
                let low = (position - 0.5).floor();
                let sides = match filter {
                    Filter::Nearest => vec![(position.floor(), 1.0)],
                    _ => vec![(low, low + 1.5 - position), (low + 1.0, position - 0.5 - low)],
                };
                sides.into_iter().filter_map(move |(coord, share)| {
                    let (coord, mut coords) = (coord as i64, coords);
                    coords[axis] = match addresses[axis] {
                        Address::Clamp => coord.clamp(0, extent - 1),
                        Address::Repeat => coord.rem_euclid(extent),
                        Address::Mirror => coord.rem_euclid(2 * extent).min((-1 - coord).rem_euclid(2 * extent)),
                        _ => (0..extent).contains(&coord).then_some(coord)?,
                    } as u32;
                    Some((level, coords, weight * share))
                })
            };
            taps = taps.into_iter().flat_map(along).collect();
        }
        taps
    }

    pub fn sample(&self, filter: Filter, addresses: [Address; N], at: [f32; N], level: f32) -> [f32; 4] {
        let taps = self.footprint(filter, addresses, at, level).into_iter();
        taps.map(|(level, at, weight)| self.pixel(level, at) * weight).sum::<DVec4>().as_vec4().to_array()
    }
}

/// One sample to take.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Probe {
    pub sampler: Sampler,
    pub at: Vec3,
    pub level: f32,
}

/// A random sample. Its position is exact in `f32` at every step, and never on the edge of a pixel.
#[derive(Clone, Copy)]
pub struct Choice<const N: usize> {
    pub filter: Filter,
    pub addresses: [Address; N],
    pub at: [f32; N],
    pub level: f32,
}

impl<const N: usize> Choice<N> {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self {
            filter: FILTERS[rng.usize(..3)],
            addresses: [(); N].map(|()| ADDRESSES[rng.usize(..4)]),
            at: [(); N].map(|()| (2 * rng.i32(-300..550) + 1) as f32 / 512.0),
            level: rng.i32(-4..24) as f32 / 5.0,
        }
    }

    pub fn probe(&self) -> Probe {
        let at = Vec3::new(self.at[0], self.at[1], self.at[N - 1]);
        Probe { sampler: Sampler::per_axis(self.filter, self.addresses), at, level: self.level }
    }

    pub fn of<X: Texel>(&self, texture: &Texture<X, N>) -> [f32; 4] {
        texture.sample(self.filter, self.addresses, self.at, self.level)
    }
}

pub fn floats(vectors: Vec<Vec4>) -> Vec<f32> {
    vectors.into_iter().flat_map(|vector| vector.to_array()).collect()
}
