//! Random numbers and Sobol samples.

use std::collections::HashSet;

use umbel::{algorithms::*, prelude::*};

use crate::{assert_same, device};

fn plain_philox(mut words: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (a, b) = (u64::from(words[0]) * 0xd251_1f53, u64::from(words[2]) * 0xcd9e_8d57);
        words = [(b >> 32) as u32 ^ words[1] ^ key[0], b as u32, (a >> 32) as u32 ^ words[3] ^ key[1], a as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Draws {
    bits: [u32; 4],
    later: [u32; 4],
    normal: [f32; 4],
    uniform: f32,
    die: u32,
}

#[kernel]
fn draw(seed: ULong, draws: &mut [Draws]) {
    let i = dispatch_id().x;
    let mut rng = Rng::new(seed, i);
    draws[i].bits = rng.bits().to_array();
    draws[i].uniform = rng.uniform();
    draws[i].die = rng.below(6u32);
    for _ in 0..i % 3 {
        draws[i].normal = rng.normal4().to_array();
    }
    rng.skip(1u64 << 32);
    draws[i].later = rng.bits().to_array();
}

#[test]
fn streams_match_plain_rust() {
    // The generator's published answers.
    assert_eq!(plain_philox([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(plain_philox([!0; 4], [!0; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);

    let device = device();
    let draws = device.buffer(6000).unwrap();
    device.compile(draw).unwrap().dispatch(draws.len(), 0x1234_5678_9abc_def0, &draws).unwrap();
    let draws = draws.to_vec().unwrap();
    for (i, draws) in (0..).zip(&draws) {
        let block = |low, high| plain_philox([low, high, i, 0], [0x9abc_def0, 0x1234_5678]);
        assert_eq!((draws.bits, draws.later), (block(0, 0), block(3 + i % 3, 1)));
        assert_eq!(draws.uniform, (block(1, 0)[0] >> 8) as f32 / 16_777_216.0);
        let [high, low, ..] = block(2, 0).map(u128::from);
        assert_eq!(u128::from(draws.die), ((high << 32 | low) * 6) >> 64);
    }
    let normals: Vec<f32> = draws.iter().skip(1).step_by(3).flat_map(|draws| draws.normal).collect();
    for (power, wanted, error) in [(1, 0.0, 0.04), (2, 1.0, 0.06), (4, 3.0, 0.4)] {
        let moment = normals.iter().map(|x| x.powi(power)).sum::<f32>() / normals.len() as f32;
        assert!((moment - wanted).abs() < error, "moment {power} is {moment}");
    }
}

#[test]
fn doubles_have_53_bits() {
    let device = device();
    if crate::has_f64(&device) {
        let out = device.buffer(1).unwrap();
        let kernel = kernel_fn!(|out: &mut [f64]| out[0] = Rng::new(0u64, 0u32).uniform_double());
        device.compile(kernel).unwrap().dispatch(1, &out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [(0x6627_e8d5_e169_c58d_u64 >> 11) as f64 / 2f64.powi(53)]);
    }
}

#[kernel]
fn sample(plain: &mut Array2<f32>, scrambled: &mut Array2<Vec4>) {
    let at = dispatch_id().xy();
    plain[at] = sobol(at.y, at.x);
    scrambled[at] = scrambled_sobol(at.y, at.x);
}

/// Whether each box of a grid with these many bits across and down holds one of the points.
fn fills_boxes(xs: &[f32], ys: &[f32], across: u32, down: u32) -> bool {
    let boxes = xs.iter().zip(ys).map(|(x, y)| ((x * (1 << across) as f32) as u32, (y * (1 << down) as f32) as u32));
    boxes.filter(|&(x, y)| x >> across == 0 && y >> down == 0).collect::<HashSet<_>>().len() == xs.len()
}

#[test]
fn sobol_points_are_stratified() {
    const BITS: u32 = 8;
    let (device, shape) = (device(), [SOBOL_DIMENSIONS as usize, 1 << BITS]);
    let (plain, scrambled) = (device.array(shape).unwrap(), device.array(shape).unwrap());
    device.compile(sample).unwrap().dispatch(shape, &plain, &scrambled).unwrap();
    let (plain, scrambled) = (plain.to_vec().unwrap(), scrambled.to_vec().unwrap());
    let plain: Vec<_> = plain.chunks(1 << BITS).collect();

    // The first dimension reverses the index, and the second multiplies it by Pascal's triangle, modulo 2.
    let indices = || 0..1u32 << BITS;
    let fraction = |bits: u32| bits.reverse_bits() as f32 / 2f32.powi(32);
    assert_same(plain[0], &indices().map(fraction).collect::<Vec<_>>());
    let digit =
        |index: u32, row: u32| (0..BITS).filter(|bit| index >> bit & 1 == 1 && bit & row == row).count() as u32 % 2;
    let pascal = indices().map(|index| fraction((0..BITS).map(|row| digit(index, row) << row).sum()));
    assert_same(plain[1], &pascal.collect::<Vec<_>>());
    assert!(plain.iter().all(|points| fills_boxes(points, points, BITS, 0)));
    assert_eq!(plain.iter().map(|points| format!("{points:?}")).collect::<HashSet<_>>().len(), plain.len());

    for points in scrambled.chunks(1 << BITS) {
        let axes = [0, 1, 2, 3].map(|axis| points.iter().map(|point| point[axis]).collect::<Vec<_>>());
        assert!((0..=BITS).all(|across| fills_boxes(&axes[0], &axes[1], across, BITS - across)));
        assert!(axes.iter().all(|axis| fills_boxes(&axis[..16], axis, 4, 0) && fills_boxes(axis, axis, BITS, 0)));
    }
    let firsts: HashSet<_> =
        scrambled.iter().step_by(1 << BITS).flat_map(|point| point.to_array().map(f32::to_bits)).collect();
    assert_eq!(firsts.len(), 4 * SOBOL_DIMENSIONS as usize);
}
