//! Written by `fit.py`. A polynomial's coefficients start with the constant term.

#![allow(clippy::approx_constant, reason = "a fit or a piece lies near a constant on purpose")]

/// `(exp(x) - 1 - x) / x²`, for |x| up to ln(2)/2. Relative error 2^-26.2.
pub const EXP: &[f32] = &[0.49999997, 0.16666543, 0.041667193, 0.008366568, 0.0013883106];

/// `(exp2(x) - 1) / x`, for |x| up to 1/2. Relative error 2^-28.9.
pub const EXP2: &[f32] = &[0.6931472, 0.24022648, 0.055503324, 0.009618436, 0.0013398894, 0.00015353868];

/// `(exp(x) - 1) / x`, from 0 to ln(2). Relative error 2^-23.5.
pub const FAST_EXP: &[f32] = &[1.000006, 0.49987084, 0.1675549, 0.03906265, 0.011669367];

/// `(exp2(x) - 1) / x`, from 0 to 1. Relative error 2^-23.5.
pub const FAST_EXP2: &[f32] = &[0.6931513, 0.24016444, 0.055799913, 0.00901703, 0.0018671302];

/// `(sinh(x) - x) / x³` in x², for |x| up to 1. Relative error 2^-25.3.
pub const SINH: &[f32] = &[0.16666716, 0.008330284, 0.00020372194];

/// `(tanh(x) - x) / x³` in x², for |x| up to 0.625. Relative error 2^-27.8.
pub const TANH: &[f32] = &[-0.3333328, 0.13331442, -0.053739715, 0.020639088, -0.0057049883];

/// `(ln(1 + x) - x) / x²`, for 1 + x from √½ to √2. Relative error 2^-27.9.
pub const LN: &[f32] =
    &[-0.49999988, 0.33333325, -0.25001583, 0.20001975, -0.16609082, 0.14181824, -0.13242988, 0.12904438, -0.07621784];

/// `(ln(1 + x) - x) / x²`, for 1 + x from √½ to √2. Relative error 2^-22.4.
pub const FAST_LN: &[f32] = &[-0.5000032, 0.33334714, -0.24971229, 0.19906884, -0.17243226, 0.16180497, -0.10082371];

/// `(2 atanh(x) - 2x - 2x³/3) / x⁵` in x², on the same range. Relative error 2^-36.8.
pub const LN_RATIO_TAIL: &[f32] = &[0.40000153, 0.28547135, 0.23418576];

/// `cbrt(x)`, from √⅛ to √8. Relative error 2^-9.1.
pub const CBRT: &[f32] = &[0.44344813, 0.8987794, -0.4743234, 0.15351683, -0.019579602];

/// `(sin(x) - x) / x³` in x², for |x| up to 0.8. Relative error 2^-27.8.
pub const SIN: &[f32] = &[-0.16666654, 0.008332071, -0.00019503069];

/// `(sin(x) - x) / x³` in x², for |x| up to 1.58. Relative error 2^-27.2.
pub const FAST_SIN: &[f32] = &[-0.1666666, 0.008333056, -0.00019808847, 2.6040238e-06];

/// `(cos(x) - 1) / x²` in x², for |x| up to 0.8. Relative error 2^-33.6.
pub const COS: &[f32] = &[-0.5, 0.041666616, -0.001388651, 2.4367702e-05];

/// `(tan(x) - x) / x³` in x², for |x| up to 0.8. Relative error 2^-29.1.
pub const TAN: &[f32] = &[0.33333355, 0.13332458, 0.05408361, 0.02115805, 0.011161605, -0.0003278649, 0.004584028];

/// `(asin(x) - x) / x³` in x², for |x| up to 0.5. Relative error 2^-27.6.
pub const ASIN: &[f32] = &[0.16666752, 0.074952975, 0.045470376, 0.024179518, 0.042166304];

/// `(atan(x) - x) / x³` in x², for |x| up to 1. Relative error 2^-28.5.
pub const ATAN: &[f32] = &[
    -0.333333,
    0.19998549,
    -0.14264242,
    0.10952186,
    -0.08403451,
    0.05795761,
    -0.031177862,
    0.010914614,
    -0.0017936238,
];

/// ln(2) as a sum. The first piece times any exponent is exact.
pub const LN_2: &[f32] = &[0.69314575, 1.4286068e-06];

/// log10(2) as a sum. The first piece times any exponent is exact.
pub const LOG10_2: &[f32] = &[0.30103302, -3.0243555e-06];

/// log2(e) as a sum.
pub const LOG2_E: &[f32] = &[1.442695, 1.925963e-08];

/// log10(e) as a sum.
pub const LOG10_E: &[f32] = &[0.4342945, -1.010305e-08];

/// 2/3 as a sum.
pub const TWO_THIRDS: &[f32] = &[0.6666667, -1.9868216e-08];

/// π/2 as a sum.
pub const HALF_PI: &[f32] = &[1.5707964, -4.371139e-08, -1.7151245e-15];

/// π/2 as a sum. All pieces but the last have exact products with a small count of quadrants.
pub const HALF_PI_SHORT: &[f32] = &[1.5708008, -4.4107437e-06, -4.3713953e-08, 2.5650593e-12, -1.7151245e-15];

/// The bits of 2/π, from a word before the point to as far as the greatest float needs.
pub const TWO_OVER_PI: &[u32] =
    &[0x0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab];

/// π/2 with one bit before the point.
pub const HALF_PI_BITS: u32 = 0xc90fdaa2;
