//! The functions, compiled once for each width. The module above names the types and gives the constants. Aliases
//! serve better than generics here, as literals then take the right type.

mod exact;
mod exponential;
pub(super) mod float;
pub(super) mod logarithm;
pub(super) mod power;
mod trigonometry;

use umbel_ir::Op;

use super::{FUSED_ANGLE_BITS, Host, HostWord, Real, UNFUSED_ANGLE_BITS, Word, constants, consts, ln_tail};

/// A library operation. One with a single operand ignores `y`. `fuses` says whether `mul_add` rounds only once.
pub fn apply(op: Op, x: Real, y: Real, fuses: bool) -> Real {
    match op {
        Op::Round => exact::round(x),
        Op::Fmod => exact::fmod(x, y, fuses),
        Op::Rsqrt => x.sqrt().recip(),
        Op::Cbrt => power::cbrt(x),
        Op::Hypot => power::hypot(x, y),
        Op::Pow => power::pow(x, y, fuses),
        Op::Exp => exponential::exp(x),
        Op::Exp2 => exponential::exp2(x),
        Op::ExpM1 => exponential::exp_m1(x),
        Op::Sinh => exponential::sinh(x),
        Op::Cosh => exponential::cosh(x),
        Op::Tanh => exponential::tanh(x),
        Op::Ln => logarithm::ln(x),
        Op::Ln1p => logarithm::ln_1p(x),
        Op::Log2 => logarithm::log2(x),
        Op::Log10 => logarithm::log10(x),
        Op::Asinh => logarithm::asinh(x),
        Op::Acosh => logarithm::acosh(x),
        Op::Atanh => logarithm::atanh(x),
        Op::Sin => trigonometry::sin(x, fuses),
        Op::Cos => trigonometry::cos(x, fuses),
        Op::Tan => trigonometry::tan(x, fuses),
        Op::Asin => trigonometry::asin(x),
        Op::Acos => trigonometry::acos(x),
        Op::Atan => trigonometry::atan(x),
        Op::Atan2 => trigonometry::atan2(x, y),
        _ => unreachable!("`{}` is a core operation", op.name()),
    }
}
