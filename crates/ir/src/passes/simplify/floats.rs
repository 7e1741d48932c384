//! Identities of floats: those that change no result, and those that `fast_math` allows.

use super::{Simplifier, Stage};
use crate::{Constant, Op, Scalar, Value};

/// The largest exponent that `fast_math` turns into products.
const MAX_EXPANDED_POWER: f64 = 16.0;

/// `value` in the type, unless it is zero, subnormal or not finite there.
fn normal(ty: Scalar, value: f64) -> Option<Constant> {
    let least = match ty {
        Scalar::F16 => half::f16::MIN_POSITIVE.into(),
        Scalar::F32 => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    };
    let constant = Constant::from_float(ty, value);
    (least..f64::INFINITY).contains(&constant.float().abs()).then_some(constant)
}

impl Simplifier<'_> {
    pub(super) fn float(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        self.exact(op, a, b).or_else(|| if self.fast_math { self.approximate(op, a, b) } else { None })
    }

    fn exact(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let number = |value| Value::from(Constant::from_float(a.ty(), value));
        let amount = b.constant().map(Constant::float);
        Some(match (op, self.facts.definition(a), self.facts.definition(b)) {
            // Adding +0 would turn -0 into +0.
            (Op::Add, ..) if b == number(-0.0) => a,
            (Op::Add, _, Some((Op::Neg, [y, ..]))) => self.op(Op::Sub, [a, y]),
            (Op::Add, Some((Op::Neg, [x, ..])), _) => self.op(Op::Sub, [b, x]),
            (Op::Sub, _, Some((Op::Neg, [y, ..]))) => self.op(Op::Add, [a, y]),
            (Op::Sub, ..) => self.op(Op::Add, [a, number(-amount?)]),
            (Op::Mul | Op::Pow, ..) if b == number(1.0) => a,
            (Op::Mul, ..) if b == number(-1.0) => self.op(Op::Neg, [a]),
            (Op::Mul | Op::Div, Some((Op::Neg, [x, ..])), Some((Op::Neg, [y, ..]))) => self.op(op, [x, y]),
            (Op::Mul, Some((Op::Neg, [x, ..])), _) => self.op(Op::Mul, [x, number(-amount?)]),
            (Op::Div, ..) => {
                let is_power_of_two = |divisor: &f64| divisor.is_normal() && divisor.to_bits() << 12 == 0;
                let reciprocal = normal(a.ty(), 1.0 / amount.filter(is_power_of_two)?)?;
                self.op(Op::Mul, [a, reciprocal.into()])
            }
            (Op::Neg, Some((Op::Neg, [x, ..])), _) => x,
            (Op::Abs, Some((Op::Neg | Op::Abs, [x, ..])), _) => self.op(Op::Abs, [x]),
            (Op::Min | Op::Max, ..) if a == b => a,
            // These are rounded correctly, which is within the bound of `pow`.
            (Op::Pow, ..) if amount == Some(0.0) => number(1.0),
            (Op::Pow, ..) if amount == Some(2.0) => self.op(Op::Mul, [a, a]),
            (Op::Pow, ..) if amount == Some(-1.0) => self.op(Op::Div, [number(1.0), a]),
            (Op::Pow, ..) if a == number(2.0) && self.stage == Stage::Early => self.op(Op::Exp2, [b]),
            _ => return None,
        })
    }

    fn approximate(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let ty = a.ty();
        let amount = b.constant().map(Constant::float);
        Some(match (op, self.facts.definition(a), self.facts.definition(b)) {
            (Op::Add, ..) if amount == Some(0.0) => a,
            (Op::Add, Some((Op::Add, [x, Value::Const(first), _])), _) => {
                let sum =
                    Some(Constant::from_float(ty, first.float() + amount?)).filter(|sum| sum.float().is_finite())?;
                self.op(Op::Add, [x, sum.into()])
            }
            (Op::Mul, Some((Op::Mul, [x, Value::Const(first), _])), _) => {
                self.op(Op::Mul, [x, normal(ty, first.float() * amount?)?.into()])
            }
            (Op::Div, _, Some((Op::Sqrt, [x, ..]))) => {
                let reciprocal = self.op(Op::Rsqrt, [x]);
                self.op(Op::Mul, [a, reciprocal])
            }
            (Op::Div, ..) => self.op(Op::Mul, [a, normal(ty, 1.0 / amount?)?.into()]),
            (Op::Pow, ..) => self.constant_power(a, amount?)?,
            _ => return None,
        })
    }

    /// A power whose exponent is a small multiple of a half.
    fn constant_power(&mut self, base: Value, exponent: f64) -> Option<Value> {
        if exponent.abs() > MAX_EXPANDED_POWER || (2.0 * exponent).fract() != 0.0 {
            return None;
        }
        let one = Constant::from_float(base.ty(), 1.0).into();
        let mut product = if exponent.fract() == 0.0 { one } else { self.op(Op::Sqrt, [base]) };
        let (mut square, mut whole) = (base, exponent.abs() as u32);
        while whole != 0 {
            if whole & 1 == 1 {
                product = self.op(Op::Mul, [product, square]);
            }
            (square, whole) = (self.op(Op::Mul, [square, square]), whole >> 1);
        }
        Some(if exponent < 0.0 { self.op(Op::Div, [one, product]) } else { product })
    }
}
