//! The parts of a float, and arithmetic with more than a float's precision.

use umbel_ir::Scalar;

use super::number::{ByWidth, Number};

pub const INFINITY: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

pub fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Number<'_> {
    /// One thing for a 32-bit type, another for a 64-bit one.
    pub fn by_width<T>(self, single: T, double: T) -> T {
        if self.ty().bits() == 32 { single } else { double }
    }

    pub fn constants(self, lists: &ByWidth) -> &'static [f64] {
        self.by_width(lists.single, lists.double)
    }

    /// The number of bits after the point.
    pub fn fraction_bits(self) -> i64 {
        self.by_width(23, 52)
    }

    /// The exponent field of 1, and the greatest exponent.
    pub fn bias(self) -> i64 {
        self.by_width(127, 1023)
    }

    pub fn least_normal(self) -> f64 {
        two_to(1 - self.bias())
    }

    /// A float's bits, as a signed integer.
    pub fn to_bits(self) -> Self {
        self.bitcast(self.by_width(Scalar::I32, Scalar::I64))
    }

    /// The float that has an integer's bits.
    pub fn as_float(self) -> Self {
        self.bitcast(self.by_width(Scalar::F32, Scalar::F64))
    }

    /// An integer whose low bits are those of this whole number plus `offset`, which must be below 2^22 in size. A
    /// cast would cost more, as it saturates.
    pub fn low_bits(self, offset: i64) -> Self {
        (self + (1.5 * two_to(self.fraction_bits()) + offset as f64)).to_bits()
    }

    /// 2 to the power of this whole number. Just past the normal range it gives 0 and infinity.
    pub fn power_of_two(self) -> Self {
        (self.low_bits(self.bias()) << self.fraction_bits()).as_float()
    }

    /// `self * 2^exponent` for a number near 1, and a whole exponent up to twice the normal range.
    pub fn scale(self, exponent: Self) -> Self {
        let both = exponent.low_bits(2 * self.bias());
        // The high bits are junk, which the shift left drops.
        let first = both.bitcast(self.ty().unsigned()) >> 1;
        let second = both.bitcast(first.ty()) - first;
        self * (first << self.fraction_bits()).as_float() * (second << self.fraction_bits()).as_float()
    }

    /// Unlike `min` and `max`, this keeps a NaN.
    pub fn clamp(self, low: f64, high: f64) -> Self {
        let raised = self.or_if(self.lt(low), low);
        raised.or_if(raised.gt(high), high)
    }

    /// A positive normal number as `(m, e)`, where it is `m * 2^e` and m is from √½ to √2.
    pub fn split_normal(self) -> (Self, Self) {
        let low =
            self.by_width(std::f32::consts::FRAC_1_SQRT_2.to_bits().into(), std::f64::consts::FRAC_1_SQRT_2.to_bits());
        let above = self.to_bits() - low as i64;
        let mantissa = ((above & ((1 << self.fraction_bits()) - 1)) + low as i64).as_float();
        // Few vector units shift or convert signed 64-bit integers, and the top half is enough.
        let top = self.by_width(above, (above.bitcast(self.ty().unsigned()) >> 32).cast(Scalar::I32));
        (mantissa, (top >> self.fraction_bits() % 32).cast(self.ty()))
    }

    /// The same for any positive finite number.
    pub fn split(self) -> (Self, Self) {
        let (is_subnormal, shift) = (self.lt(self.least_normal()), self.fraction_bits() + 1);
        let (mantissa, exponent) = self.or_if(is_subnormal, self * two_to(shift)).split_normal();
        (mantissa, exponent.or_if(is_subnormal, exponent - shift))
    }

    pub fn polynomial(self, coefficients: &ByWidth) -> Self {
        let terms = self.constants(coefficients).iter().rev().map(|&term| self.like(term));
        terms.reduce(|sum, term| sum.mul_add(self, term)).unwrap_or(self.like(0))
    }

    /// `x + x³ P(x²)`, given x².
    pub fn odd_series(self, square: Self, coefficients: &ByWidth) -> Self {
        (square * square.polynomial(coefficients)).mul_add(self, self)
    }

    /// The rounded sum and what rounding lost. `self` must be zero or the larger, or the sum must be exact.
    pub fn exact_sum(self, smaller: Self) -> (Self, Self) {
        let sum = self + smaller;
        (sum, (self - sum) + smaller)
    }

    /// The rounded product and what rounding lost (Dekker, 1971).
    pub fn exact_product(self, other: Self) -> (Self, Self) {
        let product = self * other;
        if self.fuses() {
            return (product, self.mul_add(other, -product));
        }
        let halves = |x: Self| {
            let high = (x.to_bits() & (-1 << x.by_width(12, 27))).as_float();
            (high, x - high)
        };
        let ((a, b), (c, d)) = (halves(self), halves(other));
        (product, a * c - product + a * d + b * c + b * d)
    }
}
