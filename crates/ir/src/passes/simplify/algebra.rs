//! Identities of integers, `bool`s, selects and casts. All are exact.
//!
//! A commutative operation arrives with any constant second. No identity adds more than a few operations, and none
//! undoes another.

use super::{Simplifier, facts::Expression};
use crate::{Constant, Op, Scalar, Value};

impl Simplifier<'_> {
    /// A simpler way to the value of an operation, if there is one.
    pub(super) fn identity(&mut self, op: Op, [a, b, c]: [Value; 3], ty: Scalar) -> Option<Value> {
        match op {
            Op::Select => self.select(a, b, c),
            Op::Cast => self.cast(a, ty),
            Op::Bitcast => self.bitcast(a, ty),
            Op::Eq | Op::Ne | Op::Lt | Op::Le => self.comparison(op, a, b),
            Op::And | Op::Or | Op::Xor | Op::Not => self.bitwise(op, a, b),
            _ if ty.is_float() => self.float(op, a, b),
            Op::Div | Op::Rem => self.division(op, a, b),
            _ => self.arithmetic(op, a, b),
        }
    }

    /// `(x op c1) op c2` as `x op (c1 op c2)`, for an associative operation.
    fn gather_constants(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        match (self.facts.definition(a)?, b) {
            ((inner, [x, first @ Value::Const(_), _]), Value::Const(_)) if inner == op => {
                let both = self.op(op, [first, b]);
                Some(self.op(op, [x, both]))
            }
            _ => None,
        }
    }

    fn arithmetic(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let ty = a.ty();
        let number = |value| Value::from(Constant::from_int(ty, value));
        let amount = b.constant().map(Constant::int);
        Some(match (op, self.facts.definition(a), self.facts.definition(b)) {
            (Op::Add | Op::Sub, ..) if amount == Some(0) => a,
            (Op::Add, Some((Op::Sub, [x, y, _])), _) if y == b => x,
            (Op::Add, _, Some((Op::Sub, [x, y, _]))) if y == a => x,
            (Op::Add, _, Some((Op::Neg, [y, ..]))) => self.op(Op::Sub, [a, y]),
            (Op::Sub, ..) if a == b => number(0),
            (Op::Sub, Some((Op::Add, [x, y, _])), _) if x == b => y,
            (Op::Sub, Some((Op::Add, [x, y, _])), _) if y == b => x,
            (Op::Sub, ..) if a == number(0) => self.op(Op::Neg, [b]),
            (Op::Sub, ..) => self.op(Op::Add, [a, number(-amount?)]),
            (Op::Mul, ..) if amount == Some(1) => a,
            (Op::Mul, ..) if b == number(-1) => self.op(Op::Neg, [a]),
            (Op::Add | Op::Mul, ..) => self.gather_constants(op, a, b)?,
            (Op::Neg, Some((Op::Neg, [x, ..])), _) => x,
            (Op::Abs, ..) if self.facts.is_natural(a) => a,
            (Op::Min | Op::Max, ..) => {
                let (low, high) = [(a, b), (b, a)].into_iter().find(|&(x, y)| self.facts.is_at_most(x, 0, y))?;
                if op == Op::Min { low } else { high }
            }
            (Op::Shl | Op::Shr, ..) if amount? & i128::from(ty.bits() - 1) == 0 => a,
            _ => return None,
        })
    }

    /// The divisor has been checked, so it is not zero here.
    fn division(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let number = |value| Value::from(Constant::from_int(a.ty(), value));
        let divisor = b.constant().map(Constant::int);
        let power_of_two = divisor.filter(|&divisor| divisor > 0 && divisor.count_ones() == 1);
        Some(match (op, divisor, power_of_two) {
            (Op::Div, Some(1), _) => a,
            (Op::Div, Some(-1), _) => self.op(Op::Neg, [a]),
            _ if !self.facts.is_natural(a) => return None,
            (Op::Div, _, Some(power)) => self.op(Op::Shr, [a, number(power.trailing_zeros().into())]),
            (Op::Rem, _, Some(power)) => self.op(Op::And, [a, number(power - 1)]),
            (Op::Div, ..) if self.facts.is_at_most(a, 1, b) => number(0),
            (Op::Rem, ..) if self.facts.is_at_most(a, 1, b) => a,
            (Op::Rem, ..) if self.facts.is_at_most(a, 0, b) => {
                let wraps = self.op(Op::Eq, [a, b]);
                self.op(Op::Select, [wraps, number(0), a])
            }
            _ => return None,
        })
    }

    fn bitwise(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let (zeros, ones) = (Constant::zero(a.ty()).into(), Constant::from_bits(a.ty(), u64::MAX).into());
        Some(match (op, self.facts.definition(a)) {
            (Op::Not, Some((Op::Not, [x, ..]))) => x,
            (Op::Not, Some((Op::Eq, [x, y, _]))) => self.op(Op::Ne, [x, y]),
            (Op::Not, Some((Op::Ne, [x, y, _]))) => self.op(Op::Eq, [x, y]),
            (Op::Not, Some((Op::Lt, [x, y, _]))) if !x.ty().is_float() => self.op(Op::Le, [y, x]),
            (Op::Not, Some((Op::Le, [x, y, _]))) if !x.ty().is_float() => self.op(Op::Lt, [y, x]),
            (Op::Not, _) => return None,
            (Op::And | Op::Or, _) if a == b => a,
            (Op::Xor, _) if a == b => zeros,
            (Op::And, _) if b == zeros => zeros,
            (Op::Or, _) if b == ones => ones,
            (Op::Xor, _) if b == ones => self.op(Op::Not, [a]),
            (Op::Or | Op::Xor, _) if b == zeros => a,
            (Op::And, _) if b == ones || self.keeps_every_bit(b, a) => a,
            _ => self.gather_constants(op, a, b)?,
        })
    }

    fn keeps_every_bit(&self, mask: Value, value: Value) -> bool {
        let range = self.facts.range(value);
        let low_ones = |mask: Constant| (1i128 << mask.bits().trailing_ones()) - 1;
        range.least >= 0 && mask.constant().is_some_and(|mask| range.greatest <= low_ones(mask))
    }

    /// A condition, as a constant if what has been learnt since it was computed settles it.
    pub(super) fn decide(&mut self, condition: Value) -> Value {
        let decided = match self.facts.definition(condition) {
            Some((op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le), [a, b, _])) if a.ty().is_integer() => {
                self.comparison(op, a, b)
            }
            _ => None,
        };
        decided.unwrap_or(condition)
    }

    fn comparison(&mut self, op: Op, a: Value, b: Value) -> Option<Value> {
        let is_equality = matches!(op, Op::Eq | Op::Ne);
        if is_equality {
            let opposite = if op == Op::Eq { Op::Ne } else { Op::Eq };
            let known = self.facts.find(&Expression::Op(opposite, [a, b, false.into()], Scalar::Bool));
            if let Some(Value::Const(truth)) = known {
                return Some((!truth.is_true()).into());
            }
        }
        match (a.ty(), b) {
            (Scalar::Bool, Value::Const(truth)) if is_equality => {
                Some(if truth.is_true() == (op == Op::Eq) { a } else { self.op(Op::Not, [a]) })
            }
            (ty, _) if !ty.is_integer() => None,
            _ if is_equality => {
                let differ = self.facts.is_at_most(a, 1, b) || self.facts.is_at_most(b, 1, a);
                (differ || a == b).then(|| (differ == (op == Op::Ne)).into())
            }
            _ => {
                let gap = i128::from(op == Op::Lt);
                let holds = self.facts.is_at_most(a, gap, b);
                (holds || self.facts.is_at_most(b, 1 - gap, a)).then(|| holds.into())
            }
        }
    }

    fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Option<Value> {
        if let Value::Const(truth) = condition {
            return Some(if truth.is_true() { then } else { otherwise });
        }
        let is_bool = then.ty() == Scalar::Bool;
        let [test, first, second] = [condition, then, otherwise].map(|value| self.facts.definition(value));
        Some(match (test, first, second) {
            _ if then == otherwise => then,
            _ if is_bool && (then == true.into() || then == condition) => self.op(Op::Or, [condition, otherwise]),
            _ if is_bool && (otherwise == false.into() || otherwise == condition) => {
                self.op(Op::And, [condition, then])
            }
            (Some((Op::Not, [negated, ..])), ..) => self.op(Op::Select, [negated, otherwise, then]),
            _ if is_bool && (then == false.into() || otherwise == true.into()) => {
                let negated = self.op(Op::Not, [condition]);
                if otherwise == true.into() {
                    self.op(Op::Or, [negated, then])
                } else {
                    self.op(Op::And, [negated, otherwise])
                }
            }
            (_, Some((Op::Select, [same, x, _])), _) if same == condition => self.op(Op::Select, [same, x, otherwise]),
            (_, _, Some((Op::Select, [same, _, y]))) if same == condition => self.op(Op::Select, [same, then, y]),
            (Some((Op::Lt | Op::Le, [x, y, _])), ..) if x.ty().is_integer() => match (then, otherwise) {
                pair if pair == (x, y) => self.op(Op::Min, [x, y]),
                pair if pair == (y, x) => self.op(Op::Max, [x, y]),
                _ => return None,
            },
            _ => return None,
        })
    }

    fn cast(&mut self, value: Value, ty: Scalar) -> Option<Value> {
        let middle = value.ty();
        if middle == ty {
            return Some(value);
        }
        if let Some((Op::Cast, [source, ..])) = self.facts.definition(value) {
            let first_is_exact = match (source.ty().is_float(), middle.is_float()) {
                (true, true) => source.ty().bits() < middle.bits(),
                (false, false) => self.facts.range(source).fits(middle),
                _ => false,
            };
            let only_low_bits_matter =
                [source.ty(), middle, ty].iter().all(|ty| ty.is_integer()) && ty.bits() <= middle.bits();
            if first_is_exact || only_low_bits_matter {
                return Some(self.operation(Op::Cast, &[source], ty, None));
            }
        }
        (ty == Scalar::Bool).then(|| self.op(Op::Ne, [value, Constant::zero(middle).into()]))
    }

    fn bitcast(&mut self, value: Value, ty: Scalar) -> Option<Value> {
        match self.facts.definition(value) {
            _ if value.ty().is_float() == ty.is_float() => Some(self.operation(Op::Cast, &[value], ty, None)),
            Some((Op::Bitcast, [source, ..])) => Some(self.operation(Op::Bitcast, &[source], ty, None)),
            _ => None,
        }
    }
}
