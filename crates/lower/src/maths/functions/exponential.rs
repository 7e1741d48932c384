//! Exponentials and the hyperbolic functions.

use umbel_lang::select;

use super::{
    Host, Real,
    constants::{EXP, EXP2, LN_2, SINH, TANH},
    consts,
    float::{BIAS, FRACTION_BITS, odd_series, polynomial, power_of_two, scale, take_away, two_to},
};

/// Past this power of two, in either direction, every result here is zero or infinite.
const EXP2_LIMIT: Host = (BIAS + FRACTION_BITS + 3) as Host;
/// The same as a power of e.
pub const EXP_LIMIT: Host = EXP2_LIMIT * consts::LN_2;

/// `(k, r)` with `x = k ln(2) + r`, k whole and |r| at most about ln(2)/2.
pub fn reduce(x: Real) -> (Real, Real) {
    let k = (x * consts::LOG2_E).round_ties_even();
    (k, take_away(x, k, LN_2))
}

/// `exp(r) - 1` for a reduced r.
pub fn series(r: Real) -> Real {
    (r * r).mul_add(polynomial(r, EXP), r)
}

pub fn exp(x: Real) -> Real {
    let (k, r) = reduce(x.clamp(-EXP_LIMIT, EXP_LIMIT));
    scale(series(r) + 1.0, k)
}

pub fn exp2(x: Real) -> Real {
    let x = x.clamp(-EXP2_LIMIT, EXP2_LIMIT);
    let k = x.round_ties_even();
    let r = x - k;
    scale(polynomial(r, EXP2).mul_add(r, 1.0), k)
}

pub fn exp_m1(x: Real) -> Real {
    let digits = FRACTION_BITS + 3;
    let (k, r) = reduce(x.clamp(-digits as Host * consts::LN_2, (BIAS as Host + 1.25) * consts::LN_2));
    // Halved, as 2^k may be infinite when the result is not.
    let half = power_of_two(k - 1.0);
    select(x.abs().cmplt(two_to(-digits)), x, half.mul_add(series(r), half - 0.5) * 2.0)
}

/// `|x|`, or `limit` if that is less. Unlike `min` it keeps a NaN.
fn size_up_to(x: Real, limit: Host) -> Real {
    select(x.abs().cmpgt(limit), limit, x.abs())
}

/// `exp|x| / 2`, also where `exp|x|` would be infinite.
fn half_exp(x: Real) -> Real {
    let (k, r) = reduce(size_up_to(x, EXP_LIMIT));
    scale(series(r) + 1.0, k - 1.0)
}

pub fn sinh(x: Real) -> Real {
    let (size, half) = (x.abs(), half_exp(x));
    select(size.cmplt(1.0), odd_series(size, x * x, SINH), half - 0.25 / half).copysign(x)
}

pub fn cosh(x: Real) -> Real {
    let half = half_exp(x);
    half + 0.25 / half
}

pub fn tanh(x: Real) -> Real {
    // From 20 up the result is 1 in either width.
    let size = size_up_to(x, 20.0);
    let (k, r) = reduce(size * 2.0);
    let large = 1.0 - 2.0 / (series(r) + 1.0).mul_add(power_of_two(k), 1.0);
    select(size.cmplt(0.625), odd_series(size, x * x, TANH), large).copysign(x)
}
