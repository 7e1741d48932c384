//! Replaces instructions by formulas, written with Rust's operators.

use std::{cell::RefCell, mem, ops};

use rustc_hash::FxHashMap;

use super::rewrite::take_body;
use crate::{Builder, Constant, Function, Inst, InstKind, Op, Region, Scalar, Value, Values};

/// Offers each instruction, inner ones first, to `replace`, which either writes other code and gives the values that
/// stand for its results, or gives `None` to keep it. The new code is not offered. Unlike
/// [`rewrite`](super::rewrite) it shows the operands as they were, so a result may change its type.
pub(super) fn expand(function: &mut Function, mut replace: impl FnMut(&mut Builder, &Inst) -> Option<Values>) {
    let mut body = take_body(function);
    let mut replaced = FxHashMap::default();
    body.for_each_region_mut(&mut |region| {
        let mut builder = Builder::new(function);
        for inst in mem::take(&mut region.insts) {
            builder.site = inst.site;
            match replace(&mut builder, &inst) {
                Some(values) => replaced.extend(inst.results.iter().map(|var| var.id).zip(values)),
                None => builder.push(inst),
            }
        }
        region.insts = builder.finish();
    });
    for_each_operand_mut(&mut body, &mut |value| {
        while let Some(&new) = value.var().and_then(|var| replaced.get(&var.id)) {
            *value = new;
        }
    });
    function.body = body;
}

/// As [`expand`], for operations: `replace` gets the operands and the result's type.
pub(super) fn expand_ops(
    function: &mut Function,
    mut replace: impl FnMut(&mut Builder, Op, &[Value], Scalar) -> Option<Value>,
) {
    expand(function, |builder, inst| match &inst.kind {
        InstKind::Op(op, operands) => replace(builder, *op, operands, inst.results[0].ty).map(one),
        _ => None,
    });
}

/// A list of one value.
pub(super) fn one(value: Value) -> Values {
    Values::from_slice(&[value])
}

/// Calls `visit` on every operand at any depth, those of exits too.
pub(super) fn for_each_operand_mut(region: &mut Region, visit: &mut impl FnMut(&mut Value)) {
    region.for_each_region_mut(&mut |region| {
        region.insts.iter_mut().for_each(|inst| inst.kind.for_each_operand_mut(visit));
        region.exit.values_mut().iter_mut().for_each(&mut *visit);
    });
}

/// Writes the code of `body`, a function of these values.
pub(super) fn formula<const N: usize>(
    builder: &mut Builder,
    values: [Value; N],
    body: impl for<'a> FnOnce([Term<'a>; N]) -> Term<'a>,
) -> Value {
    formulas(builder, values, |terms| [body(terms)])[0]
}

/// As [`formula`], with several results.
pub(super) fn formulas<const N: usize, const M: usize>(
    builder: &mut Builder,
    values: [Value; N],
    body: impl for<'a> FnOnce([Term<'a>; N]) -> [Term<'a>; M],
) -> [Value; M] {
    let sink = RefCell::new(builder);
    body(values.map(|value| Term { sink: &sink, value })).map(|term| term.value)
}

trait Sink {
    fn op(&self, op: Op, operands: &[Value], ty: Scalar) -> Value;
}

impl Sink for RefCell<&mut Builder<'_>> {
    fn op(&self, op: Op, operands: &[Value], ty: Scalar) -> Value {
        self.borrow_mut().inst(InstKind::Op(op, operands.into()), &[ty])[0]
    }
}

/// A value in a formula. A literal takes the type of the term that it meets.
#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    sink: &'a dyn Sink,
    value: Value,
}

/// A term, a value or a literal.
pub(super) trait Operand: Copy {
    fn value(self, ty: Scalar) -> Value;
}

impl Operand for Term<'_> {
    fn value(self, _: Scalar) -> Value {
        self.value
    }
}

impl Operand for i64 {
    fn value(self, ty: Scalar) -> Value {
        Constant::from_int(ty, self.into()).into()
    }
}

impl Operand for f64 {
    fn value(self, ty: Scalar) -> Value {
        Constant::from_float(ty, self).into()
    }
}

impl Term<'_> {
    pub fn ty(self) -> Scalar {
        self.value.ty()
    }

    fn apply(self, op: Op, operands: &[Value], ty: Scalar) -> Self {
        Self { value: self.sink.op(op, operands, ty), ..self }
    }

    /// A literal of this term's type.
    pub fn literal(self, literal: impl Operand) -> Self {
        Self { value: literal.value(self.ty()), ..self }
    }

    pub fn unary(self, op: Op) -> Self {
        self.apply(op, &[self.value], self.ty())
    }

    pub fn binary(self, op: Op, other: impl Operand) -> Self {
        self.apply(op, &[self.value, other.value(self.ty())], self.ty())
    }

    pub fn mul_add(self, factor: impl Operand, addend: impl Operand) -> Self {
        self.apply(Op::MulAdd, &[self.value, factor.value(self.ty()), addend.value(self.ty())], self.ty())
    }

    fn compare(self, op: Op, other: impl Operand) -> Self {
        self.apply(op, &[self.value, other.value(self.ty())], Scalar::Bool)
    }

    pub fn eq(self, other: impl Operand) -> Self {
        self.compare(Op::Eq, other)
    }

    pub fn ne(self, other: impl Operand) -> Self {
        self.compare(Op::Ne, other)
    }

    pub fn lt(self, other: impl Operand) -> Self {
        self.compare(Op::Lt, other)
    }

    pub fn le(self, other: impl Operand) -> Self {
        self.compare(Op::Le, other)
    }

    pub fn gt(self, other: impl Operand) -> Self {
        self.literal(other).lt(self)
    }

    pub fn ge(self, other: impl Operand) -> Self {
        self.literal(other).le(self)
    }

    pub fn min(self, other: impl Operand) -> Self {
        self.binary(Op::Min, other)
    }

    pub fn max(self, other: impl Operand) -> Self {
        self.binary(Op::Max, other)
    }

    /// This term, or `other` where `condition` holds.
    pub fn unless(self, condition: Self, other: impl Operand) -> Self {
        self.apply(Op::Select, &[condition.value, other.value(self.ty()), self.value], self.ty())
    }

    pub fn cast(self, ty: Scalar) -> Self {
        if ty == self.ty() { self } else { self.apply(Op::Cast, &[self.value], ty) }
    }

    pub fn bitcast(self, ty: Scalar) -> Self {
        if ty == self.ty() { self } else { self.apply(Op::Bitcast, &[self.value], ty) }
    }

    /// The bits, as an unsigned integer.
    pub fn bits(self) -> Self {
        self.bitcast(self.ty().unsigned())
    }

    /// The bits of a float without its sign.
    pub fn magnitude(self) -> Self {
        self.bits() & (i64::MAX >> (64 - self.ty().bits()))
    }

    /// A test on the bits, which no compiler's fast maths can remove.
    pub fn is_nan(self) -> Self {
        self.magnitude().gt(Constant::from_float(self.ty(), f64::INFINITY).bits() as i64)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        impl<T: Operand> ops::$trait<T> for Term<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add;
    Sub sub Sub;
    Mul mul Mul;
    Div div Div;
    BitAnd bitand And;
    BitOr bitor Or;
    BitXor bitxor Xor;
    Shl shl Shl;
    Shr shr Shr;
}

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Op::Neg)
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Op::Not)
    }
}
