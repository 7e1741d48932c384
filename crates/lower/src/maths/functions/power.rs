//! Powers and roots.

use umbel_lang::select;

use super::{
    Host, Real,
    constants::{CBRT, LN_2, LN_RATIO_TAIL, TWO_THIRDS},
    exponential::{EXP_LIMIT, reduce, series},
    float::{BIAS, WIDTH, exact_product, exact_sum, polynomial, power_of_two, scale, split, two_to},
};

/// `ln(x)` of a positive finite x as a sum of two floats, with about ten more bits than one has. An exponential
/// multiplies the error of its argument by that argument's size, which may be 700.
fn long_ln(x: Real, fuses: bool) -> (Real, Real) {
    let (mantissa, exponent) = split(x);
    // ln(mantissa) = 2s + 2s³/3 + s⁵ P(s²), where s = (mantissa - 1) / (mantissa + 1).
    let above = mantissa - 1.0;
    let (divisor, divisor_low) = exact_sum(Real::constant(2.0), above);
    let reciprocal = divisor.recip();
    let s = above * reciprocal;
    let (back, back_low) = exact_product(s, divisor, fuses);
    let s_low = (above - back - back_low - s * divisor_low) * reciprocal;

    let (square, square_low) = exact_product(s, s, fuses);
    let (cube, cube_low) = exact_product(square, s, fuses);
    let (term, term_low) = exact_product(cube, TWO_THIRDS[0].into(), fuses);
    let small = square_low.mul_add(s, cube_low).mul_add(TWO_THIRDS[0], term_low);
    let small = (s_low * 2.0).mul_add(square.mul_add(square, square) + 1.0, small);
    let small = cube.mul_add(square.mul_add(polynomial(square, LN_RATIO_TAIL), TWO_THIRDS[1]), small);

    let (fraction, fraction_low) = exact_sum(s * 2.0, term);
    let (whole, whole_low) = exact_sum(exponent * LN_2[0], fraction);
    exact_sum(whole, exponent.mul_add(LN_2[1], whole_low + fraction_low + small))
}

pub fn pow(x: Real, y: Real, fuses: bool) -> Real {
    let size = x.abs();
    let (ln, ln_low) = long_ln(size, fuses);
    let ln = select(size.cmpeq(0.0), Host::NEG_INFINITY, select(size.cmplt(Host::INFINITY), ln, size));
    let (product, product_low) = exact_product(y, ln, fuses);
    let low = select(product.abs().cmplt(EXP_LIMIT), y.mul_add(ln_low, product_low), Real::ZERO);
    let (k, r) = reduce(product.clamp(-EXP_LIMIT, EXP_LIMIT));
    with_signs(scale(series(r + low) + 1.0, k), x, y)
}

/// `pow(x, y)`, given `exp(y ln|x|)`.
pub fn with_signs(power: Real, x: Real, y: Real) -> Real {
    let is_whole = |y: Real| y.trunc().cmpeq(y);
    let signed = select(is_whole(y) & !is_whole(y * 0.5), power.copysign(x), power);
    let real = select(x.cmplt(0.0) & x.cmpgt(Host::NEG_INFINITY) & !is_whole(y), Host::NAN, signed);
    select(y.cmpeq(0.0) | x.cmpeq(1.0) | (x.cmpeq(-1.0) & y.abs().cmpeq(Host::INFINITY)), Real::ONE, real)
}

pub fn cbrt(x: Real) -> Real {
    let size = x.abs();
    let (mantissa, exponent) = split(size);
    let third = (exponent * (1.0 / 3.0)).round_ties_even();
    let rest = mantissa * power_of_two(third.mul_add(-3.0, exponent));
    // Each of Halley's steps triples the nine bits of the first guess.
    let root = (0..WIDTH / 32).fold(polynomial(rest, CBRT), |root, _| {
        let square = root * root;
        root.mul_add(square.mul_add(-root, rest) / (square * root).mul_add(2.0, rest), root)
    });
    select(size.cmpgt(0.0) & size.cmplt(Host::INFINITY), (root * power_of_two(third)).copysign(x), x)
}

pub fn hypot(x: Real, y: Real) -> Real {
    let larger = x.abs().max(y.abs());
    // Scaling keeps the larger square normal and finite.
    let (edge, shift) = (BIAS / 3, 3 * BIAS / 4);
    let (is_huge, is_tiny) = (larger.cmpgt(two_to(edge)), larger.cmplt(two_to(-edge)));
    let factor = |shift: i32| select(is_tiny, two_to(shift), select(is_huge, two_to(-shift), Real::ONE));
    let (a, b) = (x * factor(shift), y * factor(shift));
    select(larger.cmpeq(Host::INFINITY), larger, a.mul_add(a, b * b).sqrt() * factor(-shift))
}
