//! Intervals of integers, and what each operation does to them.

use crate::{Constant, Op, Scalar};

/// The values that an integer or a `bool` may have. That of a float means nothing, and is never a single value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub least: i128,
    pub greatest: i128,
}

impl Range {
    /// Every value of a type.
    pub fn of(ty: Scalar) -> Self {
        let (least, greatest) = ty.range();
        Self { least, greatest }
    }

    pub fn of_constant(constant: Constant) -> Self {
        if constant.ty().is_float() { Self::of(constant.ty()) } else { Self::new(constant.int(), constant.int()) }
    }

    fn new(least: i128, greatest: i128) -> Self {
        Self { least, greatest }
    }

    /// Its value, if it has only one.
    pub fn only(self, ty: Scalar) -> Option<Constant> {
        (self.least == self.greatest).then(|| Constant::from_int(ty, self.least))
    }

    pub fn join(self, other: Self) -> Self {
        Self::new(self.least.min(other.least), self.greatest.max(other.greatest))
    }

    pub fn fits(self, ty: Scalar) -> bool {
        self.join(Self::of(ty)) == Self::of(ty)
    }

    pub fn plus(self, amount: i128) -> Self {
        Self::new(self.least + amount, self.greatest + amount)
    }

    /// What wrapping to an integer type adds to each value, if that is the same for all.
    pub fn wrap_offset(self, ty: Scalar) -> Option<i128> {
        let offset = Constant::from_bits(ty, self.least as u64).int().checked_sub(self.least)?;
        (self.greatest.checked_add(offset)? <= ty.range().1).then_some(offset)
    }

    /// The range of an operation's result. `from` is the type of its first operand.
    pub fn of_operation(op: Op, [a, b, c]: [Self; 3], from: Scalar, ty: Scalar) -> Self {
        let unwrapped = match op {
            _ if ty.is_float() || ty == Scalar::Bool || from.is_float() => None,
            Op::Select => Some(b.join(c)),
            Op::Cast => Some(a),
            _ => Self::unwrapped(op, a, b, ty.bits()),
        };
        unwrapped.and_then(|range| Some(range.plus(range.wrap_offset(ty)?))).unwrap_or(Self::of(ty))
    }

    fn unwrapped(op: Op, a: Self, b: Self, bits: u32) -> Option<Self> {
        let (natural, both_natural) = (a.least >= 0, a.least >= 0 && b.least >= 0);
        let count = (b.least == b.greatest).then_some(b.least as u32 & (bits - 1));
        Some(match op {
            Op::Add => Self::new(a.least + b.least, a.greatest + b.greatest),
            Op::Sub => Self::new(a.least - b.greatest, a.greatest - b.least),
            Op::Mul => a.corners(b, i128::checked_mul)?,
            Op::Div if b.least >= 0 => a.corners(Self::new(b.least.max(1), b.greatest.max(1)), i128::checked_div)?,
            Op::Rem => {
                let limit = (b.least.abs().max(b.greatest.abs()) - 1).max(0);
                Self::new(a.least.clamp(-limit, 0), a.greatest.clamp(0, limit))
            }
            Op::Neg => Self::new(-a.greatest, -a.least),
            Op::Abs => Self::new(0, a.least.abs().max(a.greatest.abs())),
            Op::Min => Self::new(a.least.min(b.least), a.greatest.min(b.greatest)),
            Op::Max => Self::new(a.least.max(b.least), a.greatest.max(b.greatest)),
            Op::And => Self::new(0, [a, b].iter().filter(|side| side.least >= 0).map(|side| side.greatest).min()?),
            Op::Or | Op::Xor if both_natural => {
                Self::new(0, (a.greatest.max(b.greatest) as u128 + 1).next_power_of_two() as i128 - 1)
            }
            Op::Not => Self::new(!a.greatest, !a.least),
            Op::Shl => a.corners(Self::new(1 << count?, 1 << count?), i128::checked_mul)?,
            Op::Shr if natural && count.is_none() => Self::new(0, a.greatest),
            Op::Shr => Self::new(a.least >> count?, a.greatest >> count?),
            Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros => Self::new(0, bits.into()),
            _ => return None,
        })
    }

    /// For a function that is monotonic in each operand.
    fn corners(self, other: Self, apply: fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let edge = |x| {
            let (first, second) = (apply(x, other.least)?, apply(x, other.greatest)?);
            Some(Self::new(first.min(second), first.max(second)))
        };
        Some(edge(self.least)?.join(edge(self.greatest)?))
    }
}
