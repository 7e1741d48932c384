//! The parts of a float, and arithmetic with more than a float's precision.

use umbel_lang::select;

use super::{Host, HostWord, Real, Word, consts};

pub const WIDTH: i32 = HostWord::BITS as i32;
/// The number of bits after the point.
pub const FRACTION_BITS: i32 = Host::MANTISSA_DIGITS as i32 - 1;
pub const FRACTION_MASK: HostWord = (1 << FRACTION_BITS) - 1;
/// The exponent field of 1, and the greatest exponent.
pub const BIAS: i32 = Host::MAX_EXP - 1;

pub const fn two_to(exponent: i32) -> Host {
    Host::from_bits(((exponent + BIAS) as HostWord) << FRACTION_BITS)
}

/// A word whose low bits are those of `whole + offset`, which must be below 2^22 in size. A cast would cost more, as
/// it saturates.
pub fn low_bits(whole: Real, offset: i32) -> Word {
    (whole + (1.5 * two_to(FRACTION_BITS) + offset as Host)).to_bits()
}

/// 2 to the power of a whole number. Just past the normal range it gives 0 and infinity.
pub fn power_of_two(exponent: Real) -> Real {
    Real::from_bits(low_bits(exponent, BIAS) << FRACTION_BITS)
}

/// `x * 2^exponent` for an x near 1, and a whole exponent up to twice the normal range.
pub fn scale(x: Real, exponent: Real) -> Real {
    // The high bits are junk, which the shifts left drop.
    let both = low_bits(exponent, 2 * BIAS);
    let first = both >> 1;
    x * Real::from_bits(first << FRACTION_BITS) * Real::from_bits((both - first) << FRACTION_BITS)
}

/// A positive normal number as `(m, e)`, where it is `m * 2^e` and m is from √½ to √2.
pub fn split_normal(x: Real) -> (Real, Real) {
    let low = consts::FRAC_1_SQRT_2.to_bits();
    let above = x.to_bits() - low;
    // Few vector units shift or convert signed 64-bit integers, and the top half is enough.
    let exponent = (above >> (WIDTH - 32)).cast::<i32>() >> (FRACTION_BITS % 32);
    (Real::from_bits((above & FRACTION_MASK) + low), exponent.cast())
}

/// The same for any positive finite number.
pub fn split(x: Real) -> (Real, Real) {
    let (is_subnormal, shift) = (x.cmplt(Host::MIN_POSITIVE), FRACTION_BITS + 1);
    let (mantissa, exponent) = split_normal(select(is_subnormal, x * two_to(shift), x));
    (mantissa, select(is_subnormal, exponent - shift as Host, exponent))
}

pub fn polynomial(x: Real, coefficients: &[Host]) -> Real {
    let terms = coefficients.iter().rev().map(|&term| Real::from(term));
    terms.reduce(|sum, term| sum.mul_add(x, term)).unwrap_or_default()
}

/// `x + x³ P(x²)`.
pub fn odd_series(x: Real, square: Real, coefficients: &[Host]) -> Real {
    (square * polynomial(square, coefficients)).mul_add(x, x)
}

/// `x - count * Σ pieces`, taken away one by one so that whatever cancels does so exactly (Cody and Waite).
pub fn take_away(x: Real, count: Real, pieces: &[Host]) -> Real {
    pieces.iter().fold(x, |rest, &piece| count.mul_add(-piece, rest))
}

/// The rounded sum and what rounding lost. `larger` may be the smaller only if it is zero or the sum is exact.
pub fn exact_sum(larger: Real, smaller: Real) -> (Real, Real) {
    let sum = larger + smaller;
    (sum, (larger - sum) + smaller)
}

/// The rounded product and what rounding lost (Dekker).
pub fn exact_product(x: Real, y: Real, fuses: bool) -> (Real, Real) {
    let product = x * y;
    if fuses {
        return (product, x.mul_add(y, -product));
    }
    let halves = |whole: Real| {
        let high = Real::from_bits(whole.to_bits() & (HostWord::MAX << (FRACTION_BITS / 2 + 1)));
        (high, whole - high)
    };
    let ((a, b), (c, d)) = (halves(x), halves(y));
    (product, a * c - product + a * d + b * c + b * d)
}
