//! Powers and roots.

use umbel_ir::Op;

use super::{
    constants::{CBRT, LN_2, LN_RATIO_TAIL, TWO_THIRDS},
    exponential::{exp_limit, reduce, series},
    float::{INFINITY, NAN, two_to},
    number::Number,
};

/// `ln(x)` of a positive finite x as a sum of two floats, with a dozen more bits than one has. An exponential
/// multiplies the error of its argument by that argument's size, which may be 700.
fn long_ln(x: Number) -> (Number, Number) {
    let (mantissa, exponent) = x.split();
    // ln(mantissa) = 2s + 2s³/3 + s⁵ P(s²), where s = (mantissa - 1) / (mantissa + 1).
    let above = mantissa - 1.0;
    let (divisor, divisor_low) = x.like(2.0).exact_sum(above);
    let reciprocal = 1.0 / divisor;
    let s = above * reciprocal;
    let (back, back_low) = s.exact_product(divisor);
    let s_low = (above - back - back_low - s * divisor_low) * reciprocal;

    let thirds = x.constants(&TWO_THIRDS);
    let (square, square_low) = s.exact_product(s);
    let (cube, cube_low) = square.exact_product(s);
    let (term, term_low) = cube.exact_product(x.like(thirds[0]));
    let small = square_low.mul_add(s, cube_low).mul_add(thirds[0], term_low);
    let small = (s_low * 2.0).mul_add(square.mul_add(square, square) + 1.0, small);
    let small = cube.mul_add(square.mul_add(square.polynomial(&LN_RATIO_TAIL), thirds[1]), small);

    let ln_2 = x.constants(&LN_2);
    let (fraction, fraction_low) = (s * 2.0).exact_sum(term);
    let (whole, whole_low) = (exponent * ln_2[0]).exact_sum(fraction);
    whole.exact_sum(exponent.mul_add(ln_2[1], whole_low + fraction_low + small))
}

pub fn pow<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let size = x.abs();
    let (ln, ln_low) = long_ln(size);
    let ln = size.or_if(size.lt(INFINITY), ln).or_if(size.eq(0.0), -INFINITY);
    let (product, product_low) = y.exact_product(ln);
    let low = x.like(0.0).or_if(product.abs().lt(exp_limit(x)), y.mul_add(ln_low, product_low));
    let (k, r) = reduce(product.clamp(-exp_limit(x), exp_limit(x)));
    with_signs((series(r + low) + 1.0).scale(k), x, y)
}

/// `pow(x, y)`, given `exp(y ln|x|)`.
pub fn with_signs<'a>(power: Number<'a>, x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let is_whole = |y: Number<'a>| y.apply(Op::Trunc).eq(y);
    let signed = power.or_if(is_whole(y) & !is_whole(y * 0.5), power.copysign(x));
    let real = signed.or_if(x.lt(0.0) & x.gt(-INFINITY) & !is_whole(y), NAN);
    real.or_if(y.eq(0.0) | x.eq(1.0) | x.eq(-1.0) & y.abs().eq(INFINITY), 1.0)
}

pub fn rsqrt(x: Number) -> Number {
    1.0 / x.sqrt()
}

pub fn cbrt(x: Number) -> Number {
    let size = x.abs();
    let (mantissa, exponent) = size.split();
    let third = (exponent * (1.0 / 3.0)).nearest();
    let rest = mantissa * third.mul_add(-3.0, exponent).power_of_two();
    // Each of Halley's steps triples the nine bits of the first guess.
    let root = (0..x.by_width(1, 2)).fold(rest.polynomial(&CBRT), |root, _| {
        let square = root * root;
        root.mul_add(square.mul_add(-root, rest) / (square * root).mul_add(2.0, rest), root)
    });
    x.or_if(size.gt(0.0) & size.lt(INFINITY), (root * third.power_of_two()).copysign(x))
}

pub fn hypot<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let larger = x.abs().with(Op::Max, y.abs());
    // Scaling keeps the larger square normal and finite.
    let (edge, shift) = (x.bias() / 3, 3 * x.bias() / 4);
    let (is_huge, is_tiny) = (larger.gt(two_to(edge)), larger.lt(two_to(-edge)));
    let factor = |shift: i64| x.like(1.0).or_if(is_huge, two_to(-shift)).or_if(is_tiny, two_to(shift));
    let (a, b) = (x * factor(shift), y * factor(shift));
    (a.mul_add(a, b * b).sqrt() * factor(-shift)).or_if(larger.eq(INFINITY), INFINITY)
}
