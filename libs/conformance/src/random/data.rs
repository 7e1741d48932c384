//! Random constants, layouts and contents of memory.

use fastrand::Rng;
use umbel_ir::{Constant, Layout, Scalar};

/// Choices that the generators share.
pub trait Choose {
    /// True that many times in a hundred.
    fn chance(&mut self, percent: u32) -> bool;
    fn one_of<T: Clone>(&mut self, items: &[T]) -> T;
}

impl Choose for Rng {
    fn chance(&mut self, percent: u32) -> bool {
        self.u32(..100) < percent
    }

    fn one_of<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.u32(..items.len() as u32) as usize].clone()
    }
}

/// A value at which rules change: limits, ties, powers of two and their neighbours.
pub fn edge(rng: &mut Rng, ty: Scalar) -> Constant {
    let power = 1i128 << rng.one_of(&[1, 2, 3, 4, 5, 6, 7, 8, 11, 15, 16, 23, 24, 31, 32, 53, 63, 64]);
    let sign = if rng.chance(30) { -1 } else { 1 };
    if !ty.is_float() {
        let (least, greatest) = ty.range();
        let (near_power, width) = (sign * power + rng.i128(-1..=1), ty.bits().into());
        let values = [0, 0, 1, 1, -1, -1, 2, least, greatest, least + 1, width, width - 1, power, power, near_power];
        return Constant::from_bits(ty, rng.one_of(&values) as u64);
    }
    let values = [0.0, 0.0, 1.0, 1.0, 0.5, 1.5, 2.0, 2.5, f64::INFINITY, f64::NAN, power as f64, 1.0 / power as f64];
    let bits = Constant::from_float(ty, rng.one_of(&values) * sign as f64).bits();
    // The neighbours of these are the subnormals, the greatest number and a signalling NaN.
    Constant::from_bits(ty, bits.wrapping_add_signed(rng.one_of(&[0, 0, 0, 0, 1, -1])))
}

/// A value that arithmetic is unlikely to turn into zero, an infinity or NaN.
pub fn ordinary(rng: &mut Rng, ty: Scalar) -> Constant {
    match rng.u32(..3) {
        _ if ty == Scalar::Bool => rng.bool().into(),
        0 => Constant::from_int(ty, rng.i128(if ty.is_unsigned() { 0 } else { -20 }..40)),
        _ if ty.is_float() => Constant::from_float(ty, (rng.f64() - 0.4) * rng.one_of(&[1.0, 10.0, 300.0])),
        _ => Constant::from_bits(ty, rng.u64(..) >> rng.one_of(&[0, 0, 32, 48, 56])),
    }
}

pub fn constant(rng: &mut Rng, ty: Scalar, edge_percent: u32) -> Constant {
    if rng.chance(edge_percent) { edge(rng, ty) } else { ordinary(rng, ty) }
}

/// A scalar, or arrays and structs of at most `depth` levels.
pub fn layout(rng: &mut Rng, types: &[Scalar], depth: u32) -> Layout {
    match rng.u32(..4) {
        0 if depth > 0 => Layout::array(layout(rng, types, depth - 1), rng.u32(1..=4)),
        1 if depth > 0 => Layout::structure((0..rng.u32(1..=4)).map(|_| layout(rng, types, depth - 1))),
        _ => rng.one_of(types).into(),
    }
}

/// `len` elements, with noise in their padding. A `bool` that is never written may be any byte.
pub fn contents(rng: &mut Rng, element: &Layout, len: u32, read_only: bool) -> Vec<u8> {
    let mut bytes = vec![0; (element.size() * len) as usize];
    rng.fill(&mut bytes);
    let edge_percent = rng.one_of(&[0, 5, 20, 60]);
    Layout::array(element.clone(), len).for_each_scalar(&mut |offset, ty| {
        if !(ty == Scalar::Bool && read_only && rng.chance(10)) {
            constant(rng, ty, edge_percent).write(&mut bytes[offset as usize..]);
        }
    });
    bytes
}
