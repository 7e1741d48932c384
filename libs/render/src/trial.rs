//! Finds out whether [sharing](crate::sharing) pays in a view, from a few samples of a few tiles.
//!
//! It does where diffuse light is most of the noise. Where edges, gloss or glass are, its rays are wasted. The trial has
//! seeds of its own and counts rays, not seconds, so the answer depends neither on the samples nor on the machine.

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Result};

use crate::{
    points::unit,
    sharing::{BLOCK, SIDE},
};

const MOST_TILES: u32 = 256;
const SAMPLES: u32 = 8;
/// The cost of a ray of sharing, or of starting a path, beside that of finding and shading a hit. It is the middle of
/// what `cpu` measures.
const RAY_COST: f32 = 0.25;
/// Errors count in proportion to a pixel's brightness, but for those darker than this share of the mean.
const DARK: f32 = 0.3;

/// The sums over some samples of one pixel.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(crate) struct Tally {
    pub radiance: Vec3,
    /// What that would be with no sharing.
    pub alone: Vec3,
    pub hits: u32,
    pub shared_rays: u32,
}

/// A dispatch for a trial is one tile wide. Its tiles are scattered over the picture by the R2 sequence.
#[callable]
pub(crate) fn pixel(size: UInt2) -> UInt2 {
    let (at, tiles) = (dispatch_id().xy(), (size + (SIDE - 1)) / SIDE);
    let bits = uint2(0xc13f_a9a9u32, 0x91e1_0da6u32) * (at.y / SIDE) + (1u32 << 31);
    (float2(unit(bits.x), unit(bits.y)) * tiles.cast::<f32>()).cast::<u32>() * SIDE + at % SIDE
}

pub(crate) fn tallies(device: &Device) -> Result<Buffer<Tally>> {
    device.buffer((MOST_TILES * SIDE * SIDE) as usize)
}

/// `run` fills the tallies by a dispatch of this size, with this seed and this many samples. In all but the smallest
/// pictures, that comes to no more than one sample of every pixel.
pub(crate) fn sharing_pays(
    pixels: usize,
    tallies: &Buffer<Tally>,
    run: impl Fn([u32; 2], UVec2, u32) -> Result<()>,
) -> Result<bool> {
    let tiles = (pixels as u32 / (2 * SAMPLES * SIDE * SIDE)).clamp(BLOCK[1] / SIDE, MOST_TILES);
    let tally = |seed: u32| {
        run([SIDE, tiles * SIDE], UVec2::splat(seed), SAMPLES)?;
        tallies.slice(0..(tiles * SIDE * SIDE) as usize)?.to_vec()
    };
    let (first, second) = (tally(1)?, tally(2)?);
    let (mut light, mut cost, mut extra) = (0.0, 0.0, 0.0);
    for tally in first.iter().chain(&second) {
        light += tally.radiance.element_sum() / (6 * first.len()) as f32;
        cost += tally.hits as f32 + RAY_COST * SAMPLES as f32;
        extra += RAY_COST * tally.shared_rays as f32;
    }
    let (mut error, mut error_alone) = (Vec3::ZERO, Vec3::ZERO);
    for (a, b) in first.iter().zip(&second) {
        let scale = (a.radiance + b.radiance + a.alone + b.alone) / 4.0 + DARK * light;
        let squared = |difference: Vec3| difference / scale * (difference / scale);
        (error, error_alone) = (error + squared(a.radiance - b.radiance), error_alone + squared(a.alone - b.alone));
    }
    Ok(extra > 0.0 && error.element_sum() * (cost + extra) < error_alone.element_sum() * cost)
}
