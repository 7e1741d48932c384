//! The functions whose results are exact.

use umbel_lang::{callable, select};

use super::{
    Host, Real,
    float::{BIAS, FRACTION_BITS, exact_product, two_to},
};

/// The size of a digit in long division. A quotient of one digit is found to within a quarter, even by a rough division.
const DIGIT_BITS: i32 = FRACTION_BITS - 4;
const MAX_DIGITS: i32 = (2 * BIAS + FRACTION_BITS) / DIGIT_BITS + 1;

pub fn round(x: Real) -> Real {
    // Just under a half, as adding a half to the float just under a half gives 1.
    let nudge = Real::from(0.5 - two_to(-FRACTION_BITS - 2));
    (x + nudge.copysign(x)).trunc()
}

#[callable]
pub fn fmod(x: Real, y: Real, fuses: bool) -> Real {
    let (dividend, divisor) = (x.abs(), y.abs());
    // On the way to a tiny divisor's remainder lie subnormal ones, which a GPU would flush. So the last digits are raised.
    let is_tiny = divisor.cmplt(two_to(2 * FRACTION_BITS - BIAS));
    let raised = select(is_tiny, divisor * two_to(2 * FRACTION_BITS), divisor);
    let mut rest = long_remainder(dividend, raised, fuses);
    if is_tiny {
        rest = long_remainder(rest * two_to(2 * FRACTION_BITS), raised, fuses) * two_to(-2 * FRACTION_BITS);
    }
    rest.copysign(x)
}

#[callable]
fn long_remainder(dividend: Real, divisor: Real, fuses: bool) -> Real {
    let mut rest = dividend;
    if (dividend > divisor * two_to(DIGIT_BITS)) & (dividend < Host::INFINITY) & (divisor > 0.0) {
        let mut unit = divisor;
        for _ in 0..MAX_DIGITS {
            let next = unit * two_to(DIGIT_BITS);
            unit = select(next < dividend, next, unit);
        }
        for _ in 0..MAX_DIGITS {
            rest = remainder(rest, unit, fuses);
            unit = (unit * two_to(-DIGIT_BITS)).max(divisor);
        }
    }
    select(dividend < divisor, dividend, remainder(rest, divisor, fuses))
}

/// For a quotient of one digit.
fn remainder(dividend: Real, divisor: Real, fuses: bool) -> Real {
    let quotient = (dividend / divisor).round_ties_even();
    let rest = if fuses {
        quotient.mul_add(-divisor, dividend)
    } else {
        // Halved if large, as the product may be infinite when the dividend is not.
        let if_large = |x: Real, factor: Host| select(dividend.cmpgt(1.0), x * factor, x);
        let (product, low) = exact_product(quotient, if_large(divisor, 0.5), fuses);
        if_large(if_large(dividend, 0.5) - product - low, 2.0)
    };
    select(rest.cmplt(0.0), rest + divisor, rest)
}
