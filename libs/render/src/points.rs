//! The sample points of one path.
//!
//! Each pair of dimensions is the first two of Sobol's sequence, which no others match for evenness. Every pair of every
//! *patch* of 16 tiles is shuffled and scrambled apart (Burley, 2020), so a sample depends only on the seed, the pixel and
//! its number. A patch deals its sequence out to its tiles, and they to their pixels, so that the points are even in each
//! of the three. That makes errors cancel between neighbours.

use umbel_lang::prelude::*;

use crate::sharing::SIDE;

/// The greatest `f32` below 1.
pub(crate) const ALMOST_ONE: f32 = 1.0 - f32::EPSILON / 2.0;

pub(crate) fn mix(value: UInt) -> UInt {
    let value = (value ^ value >> 16u32) * 0x21f0_aaadu32;
    let value = (value ^ value >> 15u32) * 0x735a_2d97u32;
    value ^ value >> 15u32
}

/// Flips each bit by a hash of those below it, and reverses the result: Owen's scrambling of the reversed word.
fn scramble(bits: UInt, seed: UInt) -> UInt {
    let bits = ((bits ^ (bits * 0x3d20_adeau32)) + seed) * (seed >> 16u32 | 1u32);
    [0x0552_6c56u32, 0x53a2_2864].into_iter().fold(bits, |bits, even| bits ^ (bits * even)).reverse_bits()
}

/// Multiplies by Pascal's triangle modulo 2, which gives Sobol's second dimension, reversed.
fn pascal(index: UInt) -> UInt {
    let masks = [0xaaaa_aaaau32, 0xcccc_cccc, 0xf0f0_f0f0, 0xff00_ff00, 0xffff_0000];
    (0u32..).zip(masks).fold(index, |bits, (step, mask)| bits ^ (bits & mask) >> (1u32 << step))
}

fn times_generator(digits: UInt) -> UInt {
    let (high, low) = (digits >> 1u32 & 0x5555_5555u32, digits & 0x5555_5555u32);
    (high ^ low) << 1u32 | high
}

/// The same in the field of four elements, with the powers of its generator. Sobol's pair at the result and at `index`
/// make up a (0, 4)-sequence in base 4: Faure's.
fn pascal_of_four(index: UInt) -> UInt {
    let masks = [0xcccc_ccccu32, 0xf0f0_f0f0, 0xff00_ff00, 0xffff_0000];
    (0u32..).zip(masks).fold(index, |bits, (step, mask)| {
        let moved = (bits & mask) >> (2u32 << step);
        bits ^ times_generator(moved) ^ (moved * (step % 2))
    })
}

/// Where a point of one of 16 hands lies in the whole sequence.
///
/// Read as a polynomial over the field of four, an index gives Faure's dimensions as its Taylor series at the four
/// elements. A hand has the indices that leave its `seat` when divided by a quadratic with no root, so it is as even as
/// the whole. The quadratic is 1 at both of Sobol's elements, which keeps their strata in base 2 as well.
fn deal(number: UInt, seat: UInt) -> UInt {
    times_generator((number << 4u32) ^ (number << 2u32)) ^ number ^ seat
}

fn sobol(index: UInt, seed: UInt) -> UInt2 {
    uint2(scramble(index, seed), scramble(pascal(index), mix(seed)))
}

fn units(bits: UInt2) -> Float2 {
    float2(unit(bits.x), unit(bits.y))
}

/// From 0 up to but not including 1.
pub(crate) fn unit(bits: UInt) -> Float {
    (bits >> 8u32).cast::<i32>().cast::<f32>() * (f32::EPSILON / 2.0)
}

#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Points {
    /// The sample's number, reversed.
    number: UInt,
    seed: UInt,
    /// The pixel's place in its tile, and in the next four bits the tile's in its patch.
    seat: UInt,
}

impl Points {
    pub fn new(seed: UInt2, pixel: UInt2, sample: UInt) -> Self {
        let seat = |at: UInt2| at.y % SIDE * SIDE + at.x % SIDE;
        let (patch, seat) = (pixel / (SIDE * SIDE), seat(pixel / SIDE) << 4u32 | seat(pixel));
        Self { number: sample.reverse_bits(), seed: mix(mix((patch.y << 16u32 | patch.x) ^ seed.x) + seed.y), seat }
    }

    fn seed_of(self, pair: UInt) -> UInt {
        mix(self.seed + pair * 0x9e37_79b9u32)
    }

    fn index(self, pair: UInt) -> UInt {
        let (seed, tile) = (self.seed_of(pair), self.seat >> 4u32);
        // Each tile takes its seats and its runs of 16 in an order of its own, or their errors would be alike.
        let own = mix(seed + tile);
        let in_tile = deal(scramble(self.number, seed) ^ (own & 15u32), scramble(self.seat, own) >> 28u32);
        deal(in_tile, scramble(tile, !seed) >> 28u32)
    }

    /// One pair of dimensions, as fractions of 2³².
    pub fn bits(self, pair: UInt) -> UInt2 {
        sobol(self.index(pair), mix(self.seed_of(pair)))
    }

    pub fn pair(self, pair: UInt) -> Float2 {
        units(self.bits(pair))
    }

    /// Two more dimensions, which are even by themselves and also together with those of a pair.
    pub fn twin(self, pair: UInt) -> Float2 {
        self.pair_or_twin(pair, Bool::ONE)
    }

    pub fn pair_or_twin(self, pair: UInt, is_twin: Bool) -> Float2 {
        let (index, seed) = (self.index(pair), self.seed_of(pair));
        let (index, seed) = select(is_twin, (pascal_of_four(index), !seed), (index, seed));
        units(sobol(index, mix(seed)))
    }

    /// Random bits that are not stratified.
    pub fn noise(self, pair: UInt) -> UInt {
        mix(self.seed_of(pair) ^ mix(mix(self.number) + self.seat))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_run_of_a_power_of_two_has_one_point_in_every_stratum() {
        let device = crate::tests::device();
        let kernel = kernel_fn!(|out: &mut [UVec2]| {
            let i = dispatch_id().x;
            out[i] = Points::new(uint2(7u32, 9u32), uint2(i / 1024, 3u32), i % 256).bits(i / 256 % 4);
        });
        let out = device.buffer(4096).unwrap();
        device.compile(kernel).unwrap().dispatch(out.len(), &out).unwrap();
        let points: Vec<UVec2> = out.to_vec().unwrap();
        for (run, across) in points.chunks(64).flat_map(|run| (0..=6).map(move |across| (run, across))) {
            let stratum = |point: &UVec2| (point.x >> 26 >> (6 - across)) << (6 - across) | point.y >> 26 >> across;
            assert_eq!(run.iter().fold(0u64, |seen, point| seen | 1 << stratum(point)), u64::MAX);
        }
        assert_eq!(points.iter().collect::<HashSet<_>>().len(), points.len());
    }

    #[test]
    fn the_pixels_of_a_tile_and_of_a_patch_are_even_together() {
        let device = crate::tests::device();
        let kernel = kernel_fn!(|side: UInt, out: &mut [UVec2]| {
            let i = dispatch_id().x;
            let pixel = uint2(16 + i % side, 32 + i / side % side);
            out[i] = Points::new(uint2(7u32, 9u32), pixel, i / (side * side)).bits(UInt::ONE);
        });
        let (shader, out) = (device.compile(kernel).unwrap(), device.buffer(8192).unwrap());
        for (side, bits) in [(4, 4), (4, 6), (4, 10), (16, 12)] {
            shader.dispatch(out.len(), side, &out).unwrap();
            let points: Vec<UVec2> = out.to_vec().unwrap();
            for (run, across) in points.chunks(1 << bits).flat_map(|run| (0..=bits).map(move |across| (run, across))) {
                let stratum = |point: &UVec2| (point.x >> 16 >> (16 - across), point.y >> 16 >> (16 - bits + across));
                assert_eq!(run.iter().map(stratum).collect::<HashSet<_>>().len(), run.len(), "{side} {bits}");
            }
        }
    }

    #[test]
    fn a_pair_and_its_twin_are_even_in_four_dimensions() {
        let device = crate::tests::device();
        let kernel = kernel_fn!(|out: &mut [Vec4]| {
            let points = Points::new(uint2(1u32, 2u32), uint2(3u32, 4u32), dispatch_id().x);
            let (pair, twin) = (points.pair(UInt::ONE), points.twin(UInt::ONE));
            out[dispatch_id().x] = float4(pair.x, pair.y, twin.x, twin.y);
        });
        let out = device.buffer(4096).unwrap();
        device.compile(kernel).unwrap().dispatch(out.len(), &out).unwrap();
        let points: Vec<Vec4> = out.to_vec().unwrap();
        for strata in [[4, 4, 4, 4], [16, 1, 4, 4], [1, 1, 2, 128], [1, 256, 1, 16], [16, 4, 16, 4]].map(UVec4::from) {
            for run in points.chunks(strata.element_product() as usize) {
                let seen: HashSet<_> = run.iter().map(|point| (point * strata.as_vec4()).as_uvec4()).collect();
                assert_eq!(seen.len(), run.len(), "{strata}");
            }
        }
    }
}
