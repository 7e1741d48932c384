//! The meaning of each operation, for the interpreter and for constant folding.

use crate::{Constant, Op, Scalar};

impl Op {
    /// The result, of type `result`, on operands that the operation [accepts](Op::accepts). `None` is the fault of an
    /// integer division by zero.
    pub fn eval(self, operands: &[Constant], result: Scalar) -> Option<Constant> {
        let operand = |index: usize| operands[index.min(operands.len() - 1)];
        let (a, b, c) = (operand(0), operand(1), operand(2));
        Some(match self {
            Op::Select => *if a.is_true() { &b } else { &c },
            Op::Bitcast => Constant::from_bits(result, a.bits()),
            Op::Cast if a.ty().is_float() => Constant::from_float(result, a.float()),
            Op::Cast => Constant::from_int(result, a.int()),
            _ if a.ty().is_float() => self.on_floats(a, b, c),
            _ => return self.on_integers(a, b),
        })
    }

    fn on_integers(self, a: Constant, b: Constant) -> Option<Constant> {
        let (ty, x, y) = (a.ty(), a.int(), b.int());
        let (count, spare) = (b.bits() as u32 & (ty.bits() - 1), 64 - ty.bits());
        let value = match self {
            Op::Add => x + y,
            Op::Sub => x - y,
            Op::Mul => x.wrapping_mul(y),
            Op::Div => x.checked_div(y)?,
            Op::Rem => x.checked_rem(y)?,
            Op::Neg => -x,
            Op::Abs => x.abs(),
            Op::Min => x.min(y),
            Op::Max => x.max(y),
            Op::And => x & y,
            Op::Or => x | y,
            Op::Xor => x ^ y,
            Op::Not => !x,
            Op::Shl => x << count,
            Op::Shr => x >> count,
            Op::CountOnes => a.bits().count_ones().into(),
            Op::LeadingZeros => (a.bits().leading_zeros() - spare).into(),
            Op::TrailingZeros => a.bits().trailing_zeros().min(ty.bits()).into(),
            Op::ReverseBits => (a.bits().reverse_bits() >> spare).into(),
            _ => return Some(self.compare(x, y)),
        };
        Some(Constant::from_bits(ty, value as u64))
    }

    /// Works in f64. That has over twice the digits of f32, so `+ - * /` and `sqrt` still round correctly.
    fn on_floats(self, a: Constant, b: Constant, c: Constant) -> Constant {
        let (ty, x, y) = (a.ty(), a.float(), b.float());
        let sign = 1 << (ty.bits() - 1);
        let value = match self {
            Op::Neg => return Constant::from_bits(ty, a.bits() ^ sign),
            Op::Abs => return Constant::from_bits(ty, a.bits() & !sign),
            Op::CopySign => return Constant::from_bits(ty, a.bits() & !sign | b.bits() & sign),
            Op::MulAdd if ty == Scalar::F32 => return (x as f32).mul_add(y as f32, c.float() as f32).into(),
            Op::MulAdd => x.mul_add(y, c.float()),
            Op::Add => x + y,
            Op::Sub => x - y,
            Op::Mul => x * y,
            Op::Div => x / y,
            Op::Min => x.min(y),
            Op::Max => x.max(y),
            Op::Sqrt => x.sqrt(),
            Op::Floor => x.floor(),
            Op::Ceil => x.ceil(),
            Op::Trunc => x.trunc(),
            Op::RoundEven => x.round_ties_even(),
            Op::Round => x.round(),
            Op::Fmod => x % y,
            Op::Rsqrt => 1.0 / x.sqrt(),
            Op::Cbrt => x.cbrt(),
            Op::Hypot => x.hypot(y),
            Op::Exp => x.exp(),
            Op::Exp2 => x.exp2(),
            Op::ExpM1 => x.exp_m1(),
            Op::Ln => x.ln(),
            Op::Ln1p => x.ln_1p(),
            Op::Log2 => x.log2(),
            Op::Log10 => x.log10(),
            Op::Pow => x.powf(y),
            Op::Sin => x.sin(),
            Op::Cos => x.cos(),
            Op::Tan => x.tan(),
            Op::Asin => x.asin(),
            Op::Acos => x.acos(),
            Op::Atan => x.atan(),
            Op::Atan2 => x.atan2(y),
            Op::Sinh => x.sinh(),
            Op::Cosh => x.cosh(),
            Op::Tanh => x.tanh(),
            // The standard library's own formulas for these overflow early or cancel.
            Op::Asinh => libm::asinh(x),
            Op::Acosh => {
                if x < 1.0 {
                    f64::NAN
                } else {
                    libm::acosh(x)
                }
            }
            Op::Atanh => libm::atanh(x),
            _ => return self.compare(x, y),
        };
        Constant::from_float(ty, value)
    }

    fn compare<T: PartialOrd>(self, x: T, y: T) -> Constant {
        Constant::from(match self {
            Op::Eq => x == y,
            Op::Ne => x != y,
            Op::Lt => x < y,
            Op::Le => x <= y,
            _ => unreachable!("`{}` does not accept these operands", self.name()),
        })
    }
}
