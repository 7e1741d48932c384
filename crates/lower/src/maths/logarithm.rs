//! Logarithms and the inverse hyperbolic functions.

use umbel_ir::Scalar;

use super::{
    constants::{LN, LN_2, LN_RATIO, LOG2_E, LOG10_2, LOG10_E},
    float::{INFINITY, NAN, two_to},
    number::{ByWidth, Number},
};

/// A logarithm as `exponent * ln(2) + head + tail`, where `head` is exact and `tail` is much smaller.
struct Parts<'a> {
    exponent: Number<'a>,
    head: Number<'a>,
    tail: Number<'a>,
}

impl<'a> Parts<'a> {
    fn of(x: Number<'a>) -> Self {
        let (mantissa, exponent) = x.split();
        let head = mantissa - 1.0;
        let tail = if x.ty() == Scalar::F32 {
            head * head * head.polynomial(&LN)
        } else {
            // A plain series would need over twenty terms, which cost more than this division.
            let (ratio, half_square) = (head / (head + 2.0), head * head * 0.5);
            let square = ratio * ratio;
            ratio.mul_add(square.mul_add(square.polynomial(&LN_RATIO), half_square), -half_square)
        };
        Self { exponent, head, tail }
    }

    /// The parts of `ln(1 + x)`, given the rounded sum.
    fn of_one_plus(x: Number<'a>, sum: Number<'a>) -> Self {
        let parts = Self::of(sum);
        Self { tail: parts.tail + (x - (sum - 1.0)) / sum, ..parts }
    }

    fn natural(self) -> Number<'a> {
        let ln_2 = self.head.constants(&LN_2);
        self.exponent.mul_add(ln_2[0], self.head + self.exponent.mul_add(ln_2[1], self.tail))
    }

    /// `(head + tail) * factor`.
    fn fraction_times(&self, factor: &ByWidth) -> Number<'a> {
        let factor = self.head.constants(factor);
        self.head.mul_add(factor[0], self.head.mul_add(factor[1], self.tail * factor[0]))
    }
}

/// Mends a logarithm of x where x is zero, negative, infinite or NaN.
pub fn with_edges<'a>(logarithm: Number<'a>, x: Number<'a>, is_zero: Number<'a>) -> Number<'a> {
    x.or_if(x.lt(INFINITY), logarithm).or_if(is_zero, -INFINITY).or_if(x.lt(0.0), NAN)
}

pub fn ln(x: Number) -> Number {
    with_edges(Parts::of(x).natural(), x, x.eq(0.0))
}

pub fn log2(x: Number) -> Number {
    let parts = Parts::of(x);
    with_edges(parts.fraction_times(&LOG2_E) + parts.exponent, x, x.eq(0.0))
}

pub fn log10(x: Number) -> Number {
    let (parts, log_2) = (Parts::of(x), x.constants(&LOG10_2));
    let rest = parts.exponent.mul_add(log_2[1], parts.fraction_times(&LOG10_E));
    with_edges(parts.exponent.mul_add(log_2[0], rest), x, x.eq(0.0))
}

pub fn ln_1p(x: Number) -> Number {
    let sum = x + 1.0;
    with_edges(Parts::of_one_plus(x, sum).natural(), sum, sum.eq(0.0)).or_if(x.eq(0.0), x)
}

/// `ln(1 + excess)`, or for a huge x, whose square may be infinite, `ln(2x)`.
fn ln_1p_or_ln_of_double<'a>(excess: Number<'a>, x: Number<'a>) -> Number<'a> {
    let is_huge = x.gt(two_to(x.fraction_bits() + 1));
    let excess = excess.or_if(is_huge, x);
    let parts = Parts::of_one_plus(excess, excess + 1.0);
    let exponent = parts.exponent.or_if(is_huge, parts.exponent + 1.0);
    x.or_if(x.lt(INFINITY), Parts { exponent, ..parts }.natural())
}

pub fn asinh(x: Number) -> Number {
    let (size, square) = (x.abs(), x * x);
    ln_1p_or_ln_of_double(size + square / ((square + 1.0).sqrt() + 1.0), size).copysign(x)
}

pub fn acosh(x: Number) -> Number {
    let above = x - 1.0;
    ln_1p_or_ln_of_double(above + above.mul_add(above, above * 2.0).sqrt(), x).or_if(x.lt(1.0), NAN)
}

pub fn atanh(x: Number) -> Number {
    let (size, double) = (x.abs(), x.abs() * 2.0);
    (ln_1p(double.mul_add(size / (1.0 - size), double)) * 0.5).or_if(size.gt(1.0), NAN).copysign(x)
}
