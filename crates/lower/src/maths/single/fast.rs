//! The shorter functions of `fast_math`. They take subnormals for zero, and keep infinities and NaN.

use std::f32::consts;

use umbel_ir::Op;
use umbel_lang::{Float, UInt};

use super::{
    constants::{FAST_EXP, FAST_EXP2, FAST_LN, FAST_SIN, HALF_PI, HALF_PI_SHORT, LN_2},
    functions::{
        self,
        float::{low_bits, odd_series, polynomial, power_of_two, split_normal, take_away},
        logarithm::with_edges,
        power::with_signs,
    },
};

/// As [`functions::apply`], by a shorter function where there is one.
pub fn apply(op: Op, x: Float, y: Float, fuses: bool) -> Float {
    match op {
        Op::Exp => exp(x, fuses),
        Op::Exp2 => exp2(x),
        Op::Ln => logarithm(x, |exponent, fraction| exponent.mul_add(consts::LN_2, fraction)),
        Op::Log2 => log2(x),
        Op::Pow => with_signs(exp2(y * log2(x.abs())), x, y),
        Op::Sin => {
            let k = (x * consts::FRAC_1_PI).round_ties_even();
            sine(x, k, low_bits(k, 0), fuses)
        }
        Op::Cos => {
            let k = (x * consts::FRAC_1_PI).floor();
            sine(x, k + 0.5, low_bits(k, 1), fuses)
        }
        _ => functions::apply(op, x, y, fuses),
    }
}

fn exp(x: Float, fuses: bool) -> Float {
    let x = x.clamp(-88.0, 89.0);
    // Rounded down, so that its power of two is infinite or zero only if the result is.
    let k = (x * consts::LOG2_E).floor();
    let r = take_away(x, k, if fuses { &[consts::LN_2] } else { LN_2 });
    polynomial(r, FAST_EXP).mul_add(r, 1.0) * power_of_two(k)
}

fn exp2(x: Float) -> Float {
    let x = x.clamp(-127.0, 128.0);
    let k = x.floor();
    let r = x - k;
    polynomial(r, FAST_EXP2).mul_add(r, 1.0) * power_of_two(k)
}

/// `combine` gets e and f, where `ln(x) = e ln(2) + f`.
fn logarithm(x: Float, combine: fn(Float, Float) -> Float) -> Float {
    let (mantissa, exponent) = split_normal(x);
    let above = mantissa - 1.0;
    let fraction = (above * above).mul_add(polynomial(above, FAST_LN), above);
    with_edges(combine(exponent, fraction), x, x.cmplt(f32::MIN_POSITIVE))
}

fn log2(x: Float) -> Float {
    logarithm(x, |exponent, fraction| fraction.mul_add(consts::LOG2_E, exponent))
}

/// `sin(x - turns π)`, negated where `flips` is odd.
fn sine(x: Float, turns: Float, flips: UInt, fuses: bool) -> Float {
    let half_pi = if fuses { &HALF_PI[..2] } else { &HALF_PI_SHORT[..3] };
    let pi: Vec<_> = half_pi.iter().map(|piece| 2.0 * piece).collect();
    // Only a huge x leaves more than the limit, and then the result is at least bounded.
    let r = take_away(x, turns, &pi).clamp(-1.58, 1.58);
    Float::from_bits(odd_series(r, r * r, FAST_SIN).to_bits() ^ (flips << 31))
}
