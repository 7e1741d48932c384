//! The shorter `f32` functions of `fast_math`. They take subnormals for zero, and keep infinities and NaN.

use std::f64::consts::{FRAC_1_PI, LN_2 as LN_OF_2, LOG2_E};

use umbel_ir::Op;

use super::{
    constants::{FAST_EXP, FAST_EXP2, FAST_LN, FAST_SIN, HALF_PI, HALF_PI_SHORT, LN_2},
    logarithm::with_edges,
    number::Number,
    power::with_signs,
};

// Rounding the exponent down means that its power of two is infinite or zero only if the result is.

pub fn exp(x: Number) -> Number {
    let x = x.clamp(-88.0, 89.0);
    let k = (x * LOG2_E).apply(Op::Floor);
    let ln_2 = if x.fuses() { &[LN_OF_2] } else { x.constants(&LN_2) };
    let r = ln_2.iter().fold(x, |rest, piece| k.mul_add(-piece, rest));
    r.polynomial(&FAST_EXP).mul_add(r, 1.0) * k.power_of_two()
}

pub fn exp2(x: Number) -> Number {
    let x = x.clamp(-127.0, 128.0);
    let k = x.apply(Op::Floor);
    let r = x - k;
    r.polynomial(&FAST_EXP2).mul_add(r, 1.0) * k.power_of_two()
}

/// `(e, f)` with `ln(x) = e ln(2) + f`.
fn ln_parts(x: Number) -> (Number, Number) {
    let (mantissa, exponent) = x.split_normal();
    let above = mantissa - 1.0;
    (exponent, (above * above).mul_add(above.polynomial(&FAST_LN), above))
}

pub fn ln(x: Number) -> Number {
    let (exponent, fraction) = ln_parts(x);
    with_edges(exponent.mul_add(LN_OF_2, fraction), x, x.lt(x.least_normal()))
}

pub fn log2(x: Number) -> Number {
    let (exponent, fraction) = ln_parts(x);
    with_edges(fraction.mul_add(LOG2_E, exponent), x, x.lt(x.least_normal()))
}

pub fn pow<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    with_signs(exp2(y * log2(x.abs())), x, y)
}

/// `sin(x - turns π)`, negated where the integer `odd` is odd.
fn sine<'a>(x: Number<'a>, turns: Number<'a>, odd: Number<'a>) -> Number<'a> {
    let half_pi = if x.fuses() { &x.constants(&HALF_PI)[..2] } else { &x.constants(&HALF_PI_SHORT)[..3] };
    // Only a huge x leaves more than the limit, and then the result is at least bounded.
    let r = half_pi.iter().fold(x, |rest, piece| turns.mul_add(-2.0 * piece, rest)).clamp(-1.58, 1.58);
    (r.odd_series(r * r, &FAST_SIN).to_bits() ^ odd << 31).as_float()
}

pub fn sin(x: Number) -> Number {
    let k = (x * FRAC_1_PI).nearest();
    sine(x, k, k.low_bits(0))
}

pub fn cos(x: Number) -> Number {
    let k = (x * FRAC_1_PI).apply(Op::Floor);
    sine(x, k + 0.5, k.low_bits(1))
}
