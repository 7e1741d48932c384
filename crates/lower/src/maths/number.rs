//! Scalars with operators, which record IR. Their type is a run-time value, so one body serves `f32` and `f64`.

use std::{cell::RefCell, mem, ops};

use umbel_ir::{
    Constant, Exit, Function, Index, Inst, InstKind, Label, Op, Operands, Place, Region, Root, Scalar, Site, TableId,
    Value, Values, Vars,
};

/// A list of constants for `f32`, and one for `f64`.
pub struct ByWidth {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

/// A function that is being recorded.
pub struct Recorder {
    function: RefCell<Function>,
    /// Whether the target has a quick `mul_add` that rounds once.
    fuses: bool,
    /// Where the kernel will hold the bits of 2/π, if the function reads them.
    table: TableId,
}

impl Recorder {
    pub fn new(fuses: bool, table: TableId) -> Self {
        Self { function: RefCell::new(Function::new("")), fuses, table }
    }

    pub fn parameter(&self, ty: Scalar) -> Number<'_> {
        let mut function = self.function.borrow_mut();
        let var = function.new_var(ty);
        function.body.params.push(var);
        Number { recorder: self, value: var.into() }
    }

    pub fn finish(&self, result: Number<'_>) -> Function {
        let mut function = self.function.replace(Function::new(""));
        function.results = vec![result.ty()];
        function.body.exit = Exit::Break(function.body.label, Values::from_slice(&[result.value]));
        function
    }

    fn new_numbers<const N: usize>(&self, types: [Scalar; N]) -> (Vars, [Number<'_>; N]) {
        let vars = types.map(|ty| self.function.borrow_mut().new_var(ty));
        (Vars::from_slice(&vars), vars.map(|var| Number { recorder: self, value: var.into() }))
    }

    fn push<const N: usize>(&self, kind: InstKind, types: [Scalar; N]) -> [Number<'_>; N] {
        let (results, numbers) = self.new_numbers(types);
        self.function.borrow_mut().body.insts.push(Inst { kind, results, site: Site::default() });
        numbers
    }

    fn region<'a, const N: usize>(
        &self,
        params: Vars,
        exit: fn(Label, Values) -> Exit,
        body: impl FnOnce() -> [Number<'a>; N],
    ) -> Box<Region> {
        let outer = mem::take(&mut self.function.borrow_mut().body.insts);
        let values = values(body());
        let mut function = self.function.borrow_mut();
        let label = function.new_label();
        Box::new(Region {
            label,
            params,
            insts: mem::replace(&mut function.body.insts, outer),
            exit: exit(label, values),
        })
    }
}

fn values<const N: usize>(numbers: [Number<'_>; N]) -> Values {
    numbers.iter().map(|number| number.value).collect()
}

/// A float, an integer or a `bool` of the function that is being recorded.
#[derive(Clone, Copy)]
pub struct Number<'a> {
    recorder: &'a Recorder,
    value: Value,
}

/// A number, or a constant that takes the type of what it meets.
pub trait Operand: Copy {
    fn value(self, ty: Scalar) -> Value;
}

impl Operand for Number<'_> {
    fn value(self, _: Scalar) -> Value {
        self.value
    }
}

impl Operand for f64 {
    fn value(self, ty: Scalar) -> Value {
        Constant::from_float(ty, self).into()
    }
}

impl Operand for i64 {
    fn value(self, ty: Scalar) -> Value {
        Constant::from_int(ty, self.into()).into()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident;)*) => {$(
        impl<T: Operand> ops::$trait<T> for Number<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(Op::$op, other)
            }
        }

        impl<'a> ops::$trait<Number<'a>> for f64 {
            type Output = Number<'a>;

            fn $method(self, other: Number<'a>) -> Number<'a> {
                other.like(self).with(Op::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add; Sub sub Sub; Mul mul Mul; Div div Div;
    BitAnd bitand And; BitOr bitor Or; BitXor bitxor Xor; Shl shl Shl; Shr shr Shr;
}

impl ops::Neg for Number<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Op::Neg)
    }
}

impl ops::Not for Number<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.apply(Op::Not)
    }
}

impl<'a> Number<'a> {
    pub fn ty(self) -> Scalar {
        self.value.ty()
    }

    pub fn fuses(self) -> bool {
        self.recorder.fuses
    }

    /// An operand as a number of this one's type.
    pub fn like(self, operand: impl Operand) -> Self {
        Self { value: operand.value(self.ty()), ..self }
    }

    fn op(self, op: Op, operands: &[Value], ty: Scalar) -> Self {
        self.recorder.push(InstKind::Op(op, operands.into()), [ty])[0]
    }

    /// An operation with one operand.
    pub fn apply(self, op: Op) -> Self {
        self.op(op, &[self.value], self.ty())
    }

    /// An operation with two operands.
    pub fn with(self, op: Op, other: impl Operand) -> Self {
        let ty = if op.operands() == Operands::Compare { Scalar::Bool } else { self.ty() };
        self.op(op, &[self.value, other.value(self.ty())], ty)
    }

    pub fn abs(self) -> Self {
        self.apply(Op::Abs)
    }

    pub fn sqrt(self) -> Self {
        self.apply(Op::Sqrt)
    }

    pub fn nearest(self) -> Self {
        self.apply(Op::RoundEven)
    }

    pub fn copysign(self, sign: Self) -> Self {
        self.with(Op::CopySign, sign)
    }

    pub fn eq(self, other: impl Operand) -> Self {
        self.with(Op::Eq, other)
    }

    pub fn lt(self, other: impl Operand) -> Self {
        self.with(Op::Lt, other)
    }

    pub fn gt(self, other: impl Operand) -> Self {
        self.like(other).lt(self)
    }

    /// `self * factor + term`, rounded once or twice.
    pub fn mul_add(self, factor: impl Operand, term: impl Operand) -> Self {
        if !self.fuses() {
            return self * factor + term;
        }
        self.op(Op::MulAdd, &values([self, self.like(factor), self.like(term)]), self.ty())
    }

    /// This number, or `other` where `condition` holds.
    pub fn or_if(self, condition: Self, other: impl Operand) -> Self {
        self.op(Op::Select, &values([condition, self.like(other), self]), self.ty())
    }

    pub fn cast(self, ty: Scalar) -> Self {
        self.op(Op::Cast, &[self.value], ty)
    }

    pub fn bitcast(self, ty: Scalar) -> Self {
        self.op(Op::Bitcast, &[self.value], ty)
    }

    /// The word at this index of the table of 2/π, which has `len` words of this number's type.
    pub fn table_word(self, len: u32) -> Self {
        let mut place = Place::fixed(Root::Table(self.recorder.table), 0);
        place.indices.push(Index { value: self.cast(Scalar::U32).value, stride: self.ty().size(), len });
        self.recorder.push(InstKind::Load(place), [self.ty()])[0]
    }

    /// `usual`, or where this `bool` holds what `rare` gives. That code is behind a branch.
    pub fn rarely<const N: usize>(self, usual: [Self; N], rare: impl FnOnce() -> [Self; N]) -> [Self; N] {
        let then = self.recorder.region(Vars::new(), Exit::Break, rare);
        let otherwise = self.recorder.region(Vars::new(), Exit::Break, || usual);
        self.recorder.push(InstKind::If { condition: self.value, then, otherwise }, usual.map(Self::ty))
    }

    /// A loop that applies `step` to a state `rounds` times.
    pub fn repeat<const N: usize>(
        rounds: u32,
        first: [Self; N],
        step: impl FnOnce([Self; N]) -> [Self; N],
    ) -> [Self; N] {
        let (recorder, types) = (first[0].recorder, first.map(Self::ty));
        let (mut params, _) = recorder.new_numbers([Scalar::U32]);
        let (carried, state) = recorder.new_numbers(types);
        params.extend(carried);
        let body = recorder.region(params, Exit::Continue, || step(state));
        recorder.push(InstKind::For { start: 0u32.into(), end: rounds.into(), init: values(first), body }, types)
    }
}
