//! Logarithms and the inverse hyperbolic functions.

use umbel_lang::{Bool, select};

use super::{
    Host, Real,
    constants::{LN_2, LOG2_E, LOG10_2, LOG10_E},
    float::{FRACTION_BITS, split, two_to},
    ln_tail,
};

/// A logarithm as `exponent * ln(2) + head + tail`, where `head` is exact and `tail` is much smaller.
struct Parts {
    exponent: Real,
    head: Real,
    tail: Real,
}

impl Parts {
    fn of(x: Real) -> Self {
        let (mantissa, exponent) = split(x);
        let head = mantissa - 1.0;
        Self { exponent, head, tail: ln_tail(head) }
    }

    fn of_one_plus(x: Real) -> Self {
        let sum = x + 1.0;
        let parts = Self::of(sum);
        Self { tail: parts.tail + (x - (sum - 1.0)) / sum, ..parts }
    }

    fn natural(self) -> Real {
        self.exponent.mul_add(LN_2[0], self.head + self.exponent.mul_add(LN_2[1], self.tail))
    }

    /// `(head + tail) * Σ factor`.
    fn fraction_times(&self, factor: &[Host]) -> Real {
        self.head.mul_add(factor[0], self.head.mul_add(factor[1], self.tail * factor[0]))
    }
}

/// Mends a logarithm of x where x is zero, negative, infinite or NaN.
pub fn with_edges(logarithm: Real, x: Real, is_zero: Bool) -> Real {
    let positive = select(x.cmplt(Host::INFINITY), logarithm, x);
    select(x.cmplt(0.0), Host::NAN, select(is_zero, Host::NEG_INFINITY, positive))
}

pub fn ln(x: Real) -> Real {
    with_edges(Parts::of(x).natural(), x, x.cmpeq(0.0))
}

pub fn log2(x: Real) -> Real {
    let parts = Parts::of(x);
    with_edges(parts.fraction_times(LOG2_E) + parts.exponent, x, x.cmpeq(0.0))
}

pub fn log10(x: Real) -> Real {
    let parts = Parts::of(x);
    let rest = parts.exponent.mul_add(LOG10_2[1], parts.fraction_times(LOG10_E));
    with_edges(parts.exponent.mul_add(LOG10_2[0], rest), x, x.cmpeq(0.0))
}

pub fn ln_1p(x: Real) -> Real {
    select(x.cmpeq(0.0), x, with_edges(Parts::of_one_plus(x).natural(), x + 1.0, x.cmpeq(-1.0)))
}

/// `ln(1 + excess)`, or for a huge x, whose square may be infinite, `ln(2x)`.
fn ln_1p_or_ln_of_double(excess: Real, x: Real) -> Real {
    let is_huge = x.cmpgt(two_to(FRACTION_BITS + 1));
    let parts = Parts::of_one_plus(select(is_huge, x, excess));
    let exponent = select(is_huge, parts.exponent + 1.0, parts.exponent);
    select(x.cmplt(Host::INFINITY), Parts { exponent, ..parts }.natural(), x)
}

pub fn asinh(x: Real) -> Real {
    let (size, square) = (x.abs(), x * x);
    ln_1p_or_ln_of_double(size + square / ((square + 1.0).sqrt() + 1.0), size).copysign(x)
}

pub fn acosh(x: Real) -> Real {
    let above = x - 1.0;
    select(x.cmplt(1.0), Host::NAN, ln_1p_or_ln_of_double(above + above.mul_add(above, above * 2.0).sqrt(), x))
}

pub fn atanh(x: Real) -> Real {
    let (size, double) = (x.abs(), x.abs() * 2.0);
    select(size.cmpgt(1.0), Host::NAN, ln_1p(double.mul_add(size / (1.0 - size), double)) * 0.5).copysign(x)
}
