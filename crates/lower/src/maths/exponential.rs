//! Exponentials and the hyperbolic functions.

use std::f64::consts::{LN_2 as LN_OF_2, LOG2_E};

use super::{
    constants::{EXP, EXP2, LN_2, SINH, TANH},
    float::two_to,
    number::Number,
};

/// Past this power of two, in either direction, every result here is zero or infinite.
fn exponent_limit(x: Number) -> f64 {
    (x.bias() + x.fraction_bits() + 3) as f64
}

/// Past this, `exp` is zero or infinite.
pub fn exp_limit(x: Number) -> f64 {
    exponent_limit(x) * LN_OF_2
}

/// `(k, r)` with `x = k ln(2) + r`, k whole and |r| at most about ln(2)/2.
pub fn reduce(x: Number) -> (Number, Number) {
    let k = (x * LOG2_E).nearest();
    (k, x.constants(&LN_2).iter().fold(x, |rest, piece| k.mul_add(-piece, rest)))
}

/// `exp(r) - 1` for a reduced r.
pub fn series(r: Number) -> Number {
    (r * r).mul_add(r.polynomial(&EXP), r)
}

pub fn exp(x: Number) -> Number {
    let (k, r) = reduce(x.clamp(-exp_limit(x), exp_limit(x)));
    (series(r) + 1.0).scale(k)
}

pub fn exp2(x: Number) -> Number {
    let x = x.clamp(-exponent_limit(x), exponent_limit(x));
    let k = x.nearest();
    let r = x - k;
    r.polynomial(&EXP2).mul_add(r, 1.0).scale(k)
}

pub fn exp_m1(x: Number) -> Number {
    let digits = x.fraction_bits() + 3;
    let (k, r) = reduce(x.clamp(-digits as f64 * LN_OF_2, (x.bias() as f64 + 1.25) * LN_OF_2));
    // Halved, as 2^k may be infinite when the result is not.
    let half = (k - 1.0).power_of_two();
    (half.mul_add(series(r), half - 0.5) * 2.0).or_if(x.abs().lt(two_to(-digits)), x)
}

/// `exp(x) / 2` for x from 0 up, also where `exp(x)` would be infinite.
fn half_exp(x: Number) -> Number {
    let (k, r) = reduce(x.or_if(x.gt(exp_limit(x)), exp_limit(x)));
    (series(r) + 1.0).scale(k - 1.0)
}

pub fn sinh(x: Number) -> Number {
    let (size, half) = (x.abs(), half_exp(x.abs()));
    (half - 0.25 / half).or_if(size.lt(1.0), size.odd_series(x * x, &SINH)).copysign(x)
}

pub fn cosh(x: Number) -> Number {
    let half = half_exp(x.abs());
    half + 0.25 / half
}

pub fn tanh(x: Number) -> Number {
    // From 20 up the result is 1 in either type.
    let size = x.abs();
    let (k, r) = reduce(size.or_if(size.gt(20.0), 20.0) * 2.0);
    let large = 1.0 - 2.0 / (series(r) + 1.0).mul_add(k.power_of_two(), 1.0);
    large.or_if(size.lt(0.625), size.odd_series(x * x, &TANH)).copysign(x)
}
