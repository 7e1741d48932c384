//! Sobol's low-discrepancy sequence.

use umbel_lang::prelude::*;

use crate::random::unit;

/// The dimensions that [`sobol`] has.
pub const SOBOL_DIMENSIONS: u32 = 16;

/// For each dimension but the first, the inner coefficients of its primitive polynomial and its first direction
/// numbers, as Joe and Kuo chose them (2008).
const STARTS: [(u32, &[u32]); SOBOL_DIMENSIONS as usize - 1] = [
    (0, &[1]),
    (1, &[1, 3]),
    (1, &[1, 3, 1]),
    (2, &[1, 1, 1]),
    (1, &[1, 1, 3, 3]),
    (4, &[1, 3, 5, 13]),
    (2, &[1, 1, 5, 5, 17]),
    (4, &[1, 1, 5, 5, 5]),
    (7, &[1, 1, 7, 11, 19]),
    (11, &[1, 1, 5, 1, 1]),
    (13, &[1, 1, 1, 3, 11]),
    (14, &[1, 3, 5, 5, 31]),
    (1, &[1, 3, 3, 9, 7, 49]),
    (13, &[1, 1, 1, 15, 21, 21]),
    (16, &[1, 3, 1, 13, 27, 49]),
];

/// What each bit of the index flips in the sample.
fn directions(dimension: usize) -> [u32; 32] {
    let mut directions = std::array::from_fn(|bit| 1 << (31 - bit));
    let Some(&(coefficients, first)) = dimension.checked_sub(1).map(|index| &STARTS[index]) else { return directions };
    let degree = first.len();
    for bit in 0..32 {
        directions[bit] = match first.get(bit) {
            Some(number) => number << (31 - bit),
            None => {
                let oldest = directions[bit - degree];
                let terms = (1..degree).filter(|back| coefficients >> (degree - 1 - back) & 1 == 1);
                terms.fold(oldest ^ oldest >> degree, |sum, back| sum ^ directions[bit - back])
            }
        };
    }
    directions
}

/// One coordinate of a point of the sequence, from 0 up to but not including 1. A dimension from [`SOBOL_DIMENSIONS`]
/// up is a fault.
#[callable]
pub fn sobol(index: UInt, dimension: UInt) -> Float {
    let all: Vec<[u32; 32]> = (0..SOBOL_DIMENSIONS as usize).map(directions).collect();
    let all = table(&all);
    let mut bits = 0u32;
    for bit in 0..(32 - index.leading_zeros()).max(1u32) {
        bits ^= all[dimension][bit] * (index >> bit & 1);
    }
    unit(UInt4::splat(bits)).x
}

fn hash(value: UInt4) -> UInt4 {
    let value = (value ^ value >> 16u32) * 0x7feb_352du32;
    let value = (value ^ value >> 15u32) * 0x846c_a68bu32;
    value ^ value >> 16u32
}

/// Owen's scrambling: each bit is flipped or not by a hash of the bits above it. Sums and products carry upwards only,
/// so they do that to the reversed word (Laine and Karras, 2011).
fn scramble(bits: UInt4, seed: UInt4) -> UInt4 {
    let mut reversed = bits.reverse_bits();
    reversed ^= reversed * 0x3d20_adeau32;
    reversed = (reversed + seed) * (seed >> 16u32 | 1u32);
    reversed ^= reversed * 0x0552_6c56u32;
    reversed ^= reversed * 0x53a2_2864u32;
    reversed.reverse_bits()
}

/// A point of the sequence's first four dimensions, shuffled and scrambled by `seed` (Burley, 2020).
///
/// The points of one seed are as evenly spread as those of [`sobol`], and those of different seeds are independent. So
/// take another seed for each pixel, and for each further four dimensions.
#[callable]
pub fn scrambled_sobol(index: UInt, seed: UInt) -> Float4 {
    let seeds = hash(hash(UInt4::splat(seed)) + uint4(1u32, 2u32, 3u32, 4u32) * 0x9e37_79b9u32);
    let shuffled = scramble(UInt4::splat(index), hash(seeds + 1u32)).x;
    let [x, y, z, w] = [0usize, 1, 2, 3].map(directions);
    let mut bits = UInt4::ZERO;
    for bit in 0..32usize {
        bits ^= uint4(x[bit], y[bit], z[bit], w[bit]) & (shuffled >> bit & 1).wrapping_neg();
    }
    unit(scramble(bits, seeds))
}
