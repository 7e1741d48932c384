//! The derivative of each operation by each operand, for both modes.
//!
//! Where there is none, the table gives what a central difference would: 0 for `abs` at zero, and half to each operand
//! of `min` or `max` at a tie. The roots, `hypot` and `atan2` get 0 at zero, so that a vector's length does.

use std::f64::consts::{LN_2, LN_10};

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::{Builder, Function, InstKind, Op, Scalar, Value, Var, WarpOp};

use crate::{number, zero};

/// A linear map from the change in an operand to the change in a result. Each is its own transpose.
#[derive(Clone, Copy)]
pub enum Partial {
    Same,
    Negated,
    /// A factor that is finite if the result is.
    Times(Value),
    /// A factor that may be infinite where the result is not.
    Steep(Value),
    /// A factor that, when it is zero, cancels even a NaN.
    Weighted(Value),
    /// The same if the condition has this value, and otherwise zero.
    Where(Value, bool),
    /// A factor if the condition holds, and otherwise zero.
    Share(Value, Value),
    /// The sum over the warp.
    WarpSum,
}

/// A tangent or a cotangent.
#[derive(Clone, Copy)]
pub struct Change {
    pub value: Value,
    /// Whether it may be zero because its value went unused, which may then be anything, even NaN.
    pub masked: bool,
}

impl Change {
    /// A change of which nothing is known.
    pub fn any(value: Value) -> Self {
        Self { value, masked: value.constant().is_none_or(|constant| constant.float() == 0.0) }
    }
}

impl Partial {
    pub fn for_each_value(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Self::Same | Self::Negated | Self::WarpSum => {}
            Self::Times(value) | Self::Steep(value) | Self::Weighted(value) | Self::Where(value, _) => visit(value),
            Self::Share(condition, share) => [condition, share].into_iter().for_each(visit),
        }
    }

    /// Carries a change over, to a float of type `ty`.
    pub fn apply(self, out: &mut Builder<'_>, Change { value, masked }: Change, ty: Scalar) -> Change {
        let (value, masked) = match self {
            Self::Same => (out.cast(value, ty), masked),
            Self::Negated => (out.op(Op::Neg, [value]), masked),
            Self::Times(factor) | Self::Steep(factor) => {
                let is_finite = factor.constant().is_some_and(|factor| factor.float().is_finite());
                let product =
                    if masked && !is_finite { weighted(out, value, factor) } else { times(out, value, factor) };
                (product, masked)
            }
            Self::Weighted(weight) => (weighted(out, weight, value), true),
            Self::Where(condition, true) => (out.op(Op::Select, [condition, value, zero(ty)]), true),
            Self::Where(condition, false) => (out.op(Op::Select, [condition, zero(ty), value]), true),
            Self::Share(condition, share) => {
                let part = times(out, value, share);
                (out.op(Op::Select, [condition, part, zero(ty)]), true)
            }
            Self::WarpSum => (out.inst(InstKind::Warp(WarpOp::Reduce(Op::Add), value), &[ty])[0], masked),
        };
        Change { value, masked }
    }
}

fn times(out: &mut Builder<'_>, a: Value, b: Value) -> Value {
    if a == number(a.ty(), 1.0) { b } else { out.op(Op::Mul, [a, b]) }
}

/// `weight * value`, but zero if `weight` is.
fn weighted(out: &mut Builder<'_>, weight: Value, value: Value) -> Value {
    let zero = zero(weight.ty());
    let (is_zero, product) = (out.op(Op::Eq, [weight, zero]), out.op(Op::Mul, [weight, value]));
    out.op(Op::Select, [is_zero, zero, product])
}

/// What [`weighted`] emitted. Read as a select, it would have no derivative by a weight of zero, and so the second
/// derivatives at a minimum would be wrong. It is read as the product that it equals.
pub struct WeightedProducts {
    products: FxHashSet<Var>,
    selects: FxHashSet<Var>,
}

impl WeightedProducts {
    pub fn of(function: &Function) -> Self {
        let mut found = Self { products: FxHashSet::default(), selects: FxHashSet::default() };
        let (mut operations, mut uses) = (FxHashMap::default(), vec![0u32; function.var_count as usize]);
        function.body.for_each_operand(&mut |value| value.var().into_iter().for_each(|var| uses[var.index()] += 1));
        function.body.for_each_inst(&mut |inst| {
            let InstKind::Op(op, operands) = &inst.kind else { return };
            operations.insert(Value::from(inst.results[0]), (*op, &operands[..]));
            if let (Op::Select, &[condition, none, Value::Var(product)]) = (op, &operands[..])
                && let Some(&(Op::Eq, &[weight, bound])) = operations.get(&condition)
                && let Some(&(Op::Mul, &[factor, _])) = operations.get(&product.into())
                && (factor, bound, none) == (weight, zero(product.ty), zero(product.ty))
            {
                found.selects.insert(inst.results[0]);
                found.products.extend((uses[product.index()] == 1).then_some(product));
            }
        });
        found
    }

    /// The derivative of the operation that defines `var`, by one of its operands. The values are those of the copy.
    pub fn partial(
        &self,
        out: &mut Builder<'_>,
        var: Var,
        op: Op,
        values: &[Value],
        result: Value,
        by: usize,
    ) -> Option<Partial> {
        if self.selects.contains(&var) {
            return Some(Partial::Same);
        }
        if self.products.contains(&var) {
            return Some(if by == 0 { Partial::Steep(values[1]) } else { Partial::Weighted(values[0]) });
        }
        let (x, y) = (values[0], values[1.min(values.len() - 1)]);
        formula(op, by).map(|formula| formula(&mut Terms { out, x, y, r: result }))
    }
}

/// Whether a float result changes with this float operand.
pub fn varies(op: Op, operand: usize) -> bool {
    formula(op, operand).is_some()
}

/// The first two operands and the result, with short names for the arithmetic on them.
struct Terms<'a, 'f> {
    out: &'a mut Builder<'f>,
    x: Value,
    y: Value,
    r: Value,
}

/// A term of a formula: a value, a number, or `(op, terms…)`.
trait Term {
    fn emit(self, terms: &mut Terms<'_, '_>) -> Value;
}

impl Term for Value {
    fn emit(self, _: &mut Terms<'_, '_>) -> Value {
        self
    }
}

impl Term for f64 {
    fn emit(self, terms: &mut Terms<'_, '_>) -> Value {
        number(terms.r.ty(), self)
    }
}

macro_rules! operation_terms {
    ($(($($operand:ident $position:tt),+))*) => {$(
        impl<$($operand: Term),+> Term for (Op, $($operand,)+) {
            fn emit(self, terms: &mut Terms<'_, '_>) -> Value {
                let operands = [$(self.$position.emit(terms)),+];
                terms.out.op(self.0, operands)
            }
        }
    )*};
}

operation_terms!((A 1) (A 1, B 2) (A 1, B 2, C 3));

fn finite(terms: &mut Terms<'_, '_>, factor: impl Term) -> Partial {
    Partial::Times(factor.emit(terms))
}

fn steep(terms: &mut Terms<'_, '_>, factor: impl Term) -> Partial {
    Partial::Steep(factor.emit(terms))
}

/// `numerator / denominator`, or 0 if the denominator is.
fn or_zero(numerator: impl Term, denominator: Value) -> impl Term {
    (Op::Select, (Op::Eq, denominator, 0.0), 0.0, (Op::Div, numerator, denominator))
}

/// `side / (x² + y²)`, without squaring what may overflow.
fn over_squares(t: &mut Terms<'_, '_>, side: impl Term) -> Partial {
    let length = (Op::Hypot, t.x, t.y).emit(t);
    steep(t, or_zero((Op::Div, side, length), length))
}

fn extremum(t: &mut Terms<'_, '_>, operand: Value) -> Partial {
    Partial::Share((Op::Eq, t.r, operand).emit(t), (Op::Select, (Op::Eq, t.x, t.y), 0.5, 1.0).emit(t))
}

fn formula(op: Op, operand: usize) -> Option<fn(&mut Terms<'_, '_>) -> Partial> {
    use Op::*;
    Some(match (op, operand) {
        (Add | Cast | Bitcast, _) | (Sub | Fmod, 0) | (MulAdd, 2) => |_| Partial::Same,
        (Sub | Neg, _) => |_| Partial::Negated,
        (Mul | MulAdd, 0) => |t| Partial::Times(t.y),
        (Mul | MulAdd, _) => |t| Partial::Times(t.x),
        (Div, 0) => |t| steep(t, (Div, 1.0, t.y)),
        (Div, _) => |t| steep(t, (Mul, (Neg, t.r), (Div, 1.0, t.y))),
        (Fmod, _) => |t| finite(t, (RoundEven, (Div, (Sub, t.r, t.x), t.y))),
        (Abs, _) => |t| finite(t, (Select, (Eq, t.x, 0.0), 0.0, (CopySign, 1.0, t.x))),
        (CopySign, 0) => |t| finite(t, (Mul, (CopySign, 1.0, t.x), (CopySign, 1.0, t.y))),
        (Min | Max, 0) => |t| extremum(t, t.x),
        (Min | Max, _) => |t| extremum(t, t.y),
        (Select, 1) => |t| Partial::Where(t.x, true),
        (Select, 2) => |t| Partial::Where(t.x, false),
        (Sqrt, _) => |t| finite(t, or_zero(0.5, t.r)),
        (Rsqrt, _) => |t| steep(t, (Mul, (Mul, t.r, -0.5), (Mul, t.r, t.r))),
        (Cbrt, _) => |t| steep(t, or_zero((Div, 1.0 / 3.0, t.r), t.r)),
        (Hypot, 0) => |t| finite(t, or_zero(t.x, t.r)),
        (Hypot, _) => |t| finite(t, or_zero(t.y, t.r)),
        (Exp, _) => |t| Partial::Times(t.r),
        (Exp2, _) => |t| finite(t, (Mul, t.r, LN_2)),
        (ExpM1, _) => |t| finite(t, (Exp, t.x)),
        (Ln, _) => |t| steep(t, (Div, 1.0, t.x)),
        (Ln1p, _) => |t| steep(t, (Div, 1.0, (Add, t.x, 1.0))),
        (Log2, _) => |t| steep(t, (Div, 1.0 / LN_2, t.x)),
        (Log10, _) => |t| steep(t, (Div, 1.0 / LN_10, t.x)),
        (Pow, 0) => |t| {
            let is_root_of_zero = (And, (Eq, t.x, 0.0), (Lt, t.y, 1.0));
            steep(t, (Select, is_root_of_zero, 0.0, (Mul, t.y, (Pow, t.x, (Sub, t.y, 1.0)))))
        },
        (Pow, _) => |t| steep(t, (Select, (Eq, t.x, 0.0), 0.0, (Mul, t.r, (Ln, t.x)))),
        (Sin, _) => |t| finite(t, (Cos, t.x)),
        (Cos, _) => |t| finite(t, (Neg, (Sin, t.x))),
        (Tan, _) => |t| steep(t, (Add, (Mul, t.r, t.r), 1.0)),
        (Asin, _) => |t| steep(t, (Rsqrt, (Mul, (Sub, 1.0, t.x), (Add, t.x, 1.0)))),
        (Acos, _) => |t| steep(t, (Neg, (Rsqrt, (Mul, (Sub, 1.0, t.x), (Add, t.x, 1.0))))),
        (Atan, _) => |t| finite(t, (Div, 1.0, (Add, (Mul, t.x, t.x), 1.0))),
        (Atan2, 0) => |t| over_squares(t, t.y),
        (Atan2, _) => |t| over_squares(t, (Neg, t.x)),
        (Sinh, _) => |t| finite(t, (Cosh, t.x)),
        (Cosh, _) => |t| finite(t, (Sinh, t.x)),
        (Tanh, _) => |t| finite(t, (Mul, (Sub, 1.0, t.r), (Add, t.r, 1.0))),
        (Asinh, _) => |t| finite(t, (Div, 1.0, (Hypot, t.x, 1.0))),
        (Acosh, _) => |t| steep(t, (Mul, (Rsqrt, (Sub, t.x, 1.0)), (Rsqrt, (Add, t.x, 1.0)))),
        (Atanh, _) => |t| steep(t, (Div, 1.0, (Mul, (Sub, 1.0, t.x), (Add, t.x, 1.0)))),
        (Floor | Ceil | Trunc | RoundEven | Round | CopySign | Select | Eq | Ne | Lt | Le, _) => return None,
        (Rem | And | Or | Xor | Not | Shl | Shr | CountOnes | LeadingZeros | TrailingZeros | ReverseBits, _) => {
            return None;
        }
    })
}
