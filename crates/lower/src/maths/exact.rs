//! The functions whose results are exact.

use umbel_ir::Op;

use super::{
    float::{INFINITY, two_to},
    number::Number,
};

pub fn round(x: Number) -> Number {
    // Just under a half, as adding a half to the float just under a half gives 1.
    let nudge = 0.5 - two_to(-x.fraction_bits() - 2);
    (x + x.like(nudge).copysign(x)).apply(Op::Trunc)
}

pub fn fmod<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    let (dividend, divisor) = (x.abs(), y.abs());
    let bits = x.fraction_bits() - 4;
    let is_far = dividend.gt(divisor * two_to(bits)) & dividend.lt(INFINITY) & divisor.gt(0.0);
    // Long division, with digits of `bits` bits.
    let [rest] = is_far.rarely([dividend], || {
        let digits = ((2 * x.bias() + x.fraction_bits()) / bits + 1) as u32;
        let [unit] = Number::repeat(digits, [divisor], |[unit]| {
            let next = unit * two_to(bits);
            [unit.or_if(next.lt(dividend), next)]
        });
        let [rest, _] = Number::repeat(digits, [dividend, unit], |[rest, unit]| {
            [remainder(rest, unit), (unit * two_to(-bits)).with(Op::Max, divisor)]
        });
        [rest]
    });
    remainder(rest, divisor).or_if(dividend.lt(divisor), dividend).copysign(x)
}

/// For a quotient that is small enough to be found to within a quarter.
fn remainder<'a>(dividend: Number<'a>, divisor: Number<'a>) -> Number<'a> {
    let quotient = (dividend / divisor).nearest();
    let rest = if dividend.fuses() {
        quotient.mul_add(-divisor, dividend)
    } else {
        // Halved if large, as the product may be infinite when the dividend is not.
        let is_large = dividend.gt(1.0);
        let (product, low) = quotient.exact_product(divisor.or_if(is_large, divisor * 0.5));
        let rest = dividend.or_if(is_large, dividend * 0.5) - product - low;
        rest.or_if(is_large, rest * 2.0)
    };
    rest.or_if(rest.lt(0.0), rest + divisor)
}
