//! Smooth random fields.

use umbel_lang::prelude::*;

/// Makes each bit depend on all the others.
fn scramble(word: UInt) -> UInt {
    let word = (word ^ word >> 16u32) * 0x7feb_352du32;
    let word = (word ^ word >> 15u32) * 0x846c_a68bu32;
    word ^ word >> 16u32
}

/// A random vector of length 1. None of its components is 0 before it is scaled.
fn slope(hash: UInt) -> Float3 {
    ((uint3(hash, hash >> 10u32, hash >> 20u32) & 1023u32).cast::<f32>() - 511.5).normalize()
}

/// Perlin's gradient noise: a value between -1 and 1 that is 0 at whole coordinates, and varies over about one unit. Its
/// first and second derivatives are continuous, and each seed gives another field.
#[callable]
pub fn gradient_noise(position: Float3, seed: UInt) -> Float {
    let floor = position.floor();
    let (cell, past) = (floor.cast::<i32>().cast::<u32>(), position - floor);
    let fade = past * past * past * (past * (past * 6.0 - 15.0) + 10.0);
    let mut sum = Float::ZERO;
    for corner in unroll(0..8u32) {
        let step = UVec3::new(corner >> 2, corner >> 1 & 1, corner & 1);
        let at = cell + step;
        let hash = scramble(at.z + scramble(at.y + scramble(at.x + scramble(seed))));
        let weight = select(step.lift().cmpeq(1u32), fade, 1.0 - fade).element_product();
        sum += weight * slope(hash).dot(past - step.as_vec3());
    }
    // The sum is at most half a cell's diagonal.
    sum * 0.75f32.sqrt().recip()
}

/// A swirling velocity with no divergence: the curl of three fields of [`gradient_noise`].
#[callable]
pub fn curl_noise(position: Float3, seed: UInt) -> Float3 {
    // The shifts keep the three lattices apart.
    let slopes =
        |field: u32, shift: Vec3| gradient(|at: Float3| gradient_noise(at + shift, seed * 3 + field), position);
    let (x, y, z) =
        (slopes(0, Vec3::ZERO), slopes(1, Vec3::new(0.31, 0.67, 0.43)), slopes(2, Vec3::new(0.71, 0.29, 0.83)));
    float3(z.y - y.z, x.z - z.x, y.x - x.y)
}
