//! Computes with 64-bit integers as pairs of `u32`s.

use std::{array, mem};

use rustc_hash::FxHashMap;

use super::{
    formula::{Term, formula, formulas, one},
    rewrite,
    rewrite::take_body,
};
use crate::{
    Builder, Constant, Exit, Function, Id, InstKind, Op, Region,
    Scalar::{self, Bool, F32, I32, U32},
    Value, Values, Vars, WarpOp,
};

/// Leaves no 64-bit integer in a function that has no `f64`, and none of 64 bits in memory, a
/// check, a [bit count](crate::Gap::WideBitCounts) or a [warp operation](crate::Gap::WideWarps) other than a ballot.
pub fn split_integers(function: &mut Function) {
    uncount_wide_loops(function);
    let mut body = take_body(function);
    Parts::default().region(function, &mut body);
    function.body = body;
}

fn is_wide(ty: Scalar) -> bool {
    ty.bits() == 64
}

/// A counter is one variable, so a wide one becomes a carried value.
fn uncount_wide_loops(function: &mut Function) {
    rewrite(function, |out, mut inst| {
        match inst.kind {
            InstKind::For { start, end, mut init, mut body } if is_wide(start.ty()) => {
                let (label, counter) = (body.label, Value::from(body.params[0]));
                let mut builder = Builder::new(out.function);
                let done = builder.op(Op::Le, [end, counter]);
                builder.exit_if(done, Exit::Break(label, body.params[1..].iter().map(|&var| var.into()).collect()));
                let next = builder.op(Op::Add, [counter, Constant::from_int(start.ty(), 1).into()]);
                body.insts.splice(0..0, builder.finish());
                body.for_each_region_mut(&mut |region| match &mut region.exit {
                    Exit::Continue(to, values) if *to == label => values.insert(0, next),
                    _ => {}
                });
                init.insert(0, start);
                inst.kind = InstKind::Loop { init, body };
            }
            kind => inst.kind = kind,
        }
        out.push(inst);
    });
}

/// What stands for each variable that is gone: its low and high half, or one other value.
#[derive(Default)]
struct Parts(FxHashMap<u32, Values>);

impl Parts {
    fn of(&self, values: &[Value]) -> Values {
        let parts = |value: &Value| match *value {
            Value::Const(x) if is_wide(x.ty()) => [0, 32].iter().map(|at| ((x.bits() >> at) as u32).into()).collect(),
            _ => value.var().and_then(|var| self.0.get(&var.id)).cloned().unwrap_or_else(|| one(*value)),
        };
        values.iter().flat_map(parts).collect()
    }

    fn define(&mut self, function: &mut Function, vars: &mut Vars) {
        for var in mem::take(vars) {
            if is_wide(var.ty) {
                let halves = [(); 2].map(|()| function.new_var(U32));
                self.0.insert(var.id, halves.into_iter().map(Value::from).collect());
                vars.extend(halves);
            } else {
                vars.push(var);
            }
        }
    }

    fn region(&mut self, function: &mut Function, region: &mut Region) {
        self.define(function, &mut region.params);
        let mut builder = Builder::new(function);
        for mut inst in mem::take(&mut region.insts) {
            builder.site = inst.site;
            let parts = match &inst.kind {
                InstKind::Op(op, x) if is_wide(inst.results[0].ty) || is_wide(x[0].ty()) => {
                    operation(&mut builder, *op, &self.of(x), x[0].ty(), inst.results[0].ty)
                }
                InstKind::Warp(WarpOp::Ballot, vote) => ballot(&mut builder, self.of(&[*vote])[0]),
                _ => {
                    if let InstKind::Loop { init, .. } | InstKind::For { init, .. } = &mut inst.kind {
                        *init = self.of(init);
                    }
                    inst.kind.for_each_operand_mut(&mut |value| *value = self.of(&[*value])[0]);
                    inst.kind.regions_mut().for_each(|inner| self.region(builder.function, inner));
                    self.define(builder.function, &mut inst.results);
                    builder.push(inst);
                    continue;
                }
            };
            self.0.insert(inst.results[0].id, parts);
        }
        region.insts = builder.finish();
        if let Exit::Break(_, values) | Exit::Continue(_, values) = &mut region.exit {
            *values = self.of(values);
        }
    }
}

fn ballot(builder: &mut Builder, vote: Value) -> Values {
    let lane = builder.id(Id::Lane);
    let half = |half| {
        let own = formula(builder, [vote, lane], |[vote, lane]| (vote & (lane >> 5).eq(half)).cast(U32) << (lane & 31));
        builder.inst(InstKind::Warp(WarpOp::Reduce(Op::Or), own), &[U32])[0]
    };
    (0..2i64).map(half).collect()
}

/// `x` has the parts of the operands, the first of which was a `from`.
fn operation(builder: &mut Builder, op: Op, x: &[Value], from: Scalar, to: Scalar) -> Values {
    let signed = from.is_signed();
    match op {
        Op::Cast | Op::Bitcast => cast(builder, x, from, to),
        Op::Select => [1, 2].iter().map(|&at| builder.op(op, [x[0], x[at], x[at + 2]])).collect(),
        Op::Div | Op::Rem => divide(builder, op, array::from_fn(|at| x[at]), signed),
        Op::Eq | Op::Ne | Op::Lt | Op::Le => one(formula(builder, [x[0], x[1], x[2], x[3]], |x| {
            let (a, b) = Pair::two(x);
            match op {
                Op::Eq => !a.differs(b),
                Op::Ne => a.differs(b),
                Op::Lt => a.lt(b, signed),
                _ => !b.lt(a, signed),
            }
        })),
        _ => Values::from_slice(&formulas(builder, array::from_fn(|at| x[at % x.len()]), |x| {
            let (a, b) = Pair::two(x);
            let Pair(low, high) = match op {
                Op::Add => a.plus(b),
                Op::Sub => a.minus(b),
                Op::Mul => a.times(b),
                Op::Neg => a.negated(),
                Op::Abs => a.magnitude(signed),
                Op::Min => a.unless(b.lt(a, signed), b),
                Op::Max => a.unless(a.lt(b, signed), b),
                Op::Shl => a.left(b.0),
                Op::Shr => a.right(b.0, signed),
                Op::Not => Pair(!a.0, !a.1),
                _ => Pair(a.0.binary(op, b.0), a.1.binary(op, b.1)),
            };
            [low, high]
        })),
    }
}

fn cast(builder: &mut Builder, x: &[Value], from: Scalar, to: Scalar) -> Values {
    match (x, to) {
        (&[x], _) => Values::from_slice(&formulas(builder, [x], |[x]| match from {
            F32 => Pair::from_float(x, to.is_signed()).halves(),
            I32 => [x.bits(), (x >> 31).bits()],
            _ => [x.cast(U32), x.cast(U32).literal(0)],
        })),
        (&[low, high], Bool) => one(formula(builder, [low, high], |[low, high]| (low | high).ne(0))),
        (&[low, high], F32) => {
            one(formula(builder, [low, high], |[low, high]| Pair(low, high).to_float(from.is_signed())))
        }
        _ if is_wide(to) => x.into(),
        _ => one(builder.bitcast(x[0], to)),
    }
}

/// Long division, a bit in each round, unless both numbers fit in a word.
fn divide(builder: &mut Builder, op: Op, x: [Value; 4], signed: bool) -> Values {
    let [low, high, by_low, by_high, is_short] = formulas(builder, x, |x| {
        let (a, b) = Pair::two(x);
        let (a, b) = (a.magnitude(signed), b.magnitude(signed));
        [a.0, a.1, b.0, b.1, (a.1 | b.1).eq(0)]
    });
    let zero = Value::from(0u32);
    let short =
        |builder: &mut Builder, label| Exit::Break(label, Values::from_slice(&[builder.op(op, [low, by_low]), zero]));
    let long = |builder: &mut Builder, label| {
        // The dividend leaves its pair at the top as the quotient enters at the bottom.
        let body = builder.region(&[U32; 5], |builder, label, state| {
            let state = [state[1], state[2], state[3], state[4], by_low, by_high];
            let next = formulas(builder, state, |[low, high, rest_low, rest_high, by_low, by_high]| {
                let (bits, by) = (Pair(low, high).left(low.literal(1)), Pair(by_low, by_high));
                let doubled = Pair(rest_low, rest_high).left(low.literal(1));
                let rest = Pair(doubled.0 | (high >> 31), doubled.1);
                let fits = (rest_high >> 31).ne(0) | !rest.lt(by, false);
                let rest = rest.unless(fits, rest.minus(by));
                [bits.0 | fits.cast(U32), bits.1, rest.0, rest.1]
            });
            Exit::Continue(label, Values::from_slice(&next))
        });
        let init = Values::from_slice(&[low, high, zero, zero]);
        let last = builder.inst(InstKind::For { start: zero, end: 64u32.into(), init, body }, &[U32; 4]);
        Exit::Break(label, last[if op == Op::Div { 0..2 } else { 2..4 }].into())
    };
    let size = builder.branch(is_short, &[U32; 2], short, long);
    if !signed {
        return size;
    }
    Values::from_slice(&formulas(builder, [size[0], size[1], x[1], x[3]], |[low, high, a, b]| {
        let sign = if op == Op::Div { a ^ b } else { a };
        Pair(low, high).unless((sign >> 31).ne(0), Pair(low, high).negated()).halves()
    }))
}

/// The low and the high half.
#[derive(Clone, Copy)]
struct Pair<'a>(Term<'a>, Term<'a>);

impl<'a> Pair<'a> {
    fn two([a, b, c, d]: [Term<'a>; 4]) -> (Self, Self) {
        (Self(a, b), Self(c, d))
    }

    fn halves(self) -> [Term<'a>; 2] {
        [self.0, self.1]
    }

    fn literal(self, value: i64) -> Self {
        Self(self.0.literal(value & 0xffff_ffff), self.0.literal((value >> 32) & 0xffff_ffff))
    }

    fn unless(self, condition: Term<'a>, other: Self) -> Self {
        Self(self.0.unless(condition, other.0), self.1.unless(condition, other.1))
    }

    fn differs(self, other: Self) -> Term<'a> {
        self.0.ne(other.0) | self.1.ne(other.1)
    }

    fn lt(self, other: Self, signed: bool) -> Term<'a> {
        let ty = if signed { I32 } else { U32 };
        self.1.bitcast(ty).lt(other.1.bitcast(ty)) | (self.1.eq(other.1) & self.0.lt(other.0))
    }

    fn plus(self, other: Self) -> Self {
        let low = self.0 + other.0;
        Self(low, self.1 + other.1 + low.lt(self.0).cast(U32))
    }

    fn minus(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1 - self.0.lt(other.0).cast(U32))
    }

    fn negated(self) -> Self {
        self.literal(0).minus(self)
    }

    fn magnitude(self, signed: bool) -> Self {
        if signed { self.unless((self.1 >> 31).ne(0), self.negated()) } else { self }
    }

    fn times(self, other: Self) -> Self {
        let ([a0, a1], [b0, b1]) = ([self.0 & 0xffff, self.0 >> 16], [other.0 & 0xffff, other.0 >> 16]);
        let first = a1 * b0 + ((a0 * b0) >> 16);
        let second = a0 * b1 + (first & 0xffff);
        Self(self.0 * other.0, a1 * b1 + (first >> 16) + (second >> 16) + self.0 * other.1 + self.1 * other.0)
    }

    // The bits that cross between the halves move in two steps, as no shift of a word may be by 32.
    fn left(self, count: Term<'a>) -> Self {
        let within = count & 31;
        let (low, high) = (self.0 << within, (self.1 << within) | (self.0 >> 1 >> (within ^ 31)));
        Self(low, high).unless((count & 32).ne(0), Self(low.literal(0), low))
    }

    fn right(self, count: Term<'a>, signed: bool) -> Self {
        let (within, top) = (count & 31, self.1.bitcast(if signed { I32 } else { U32 }));
        let low = (self.0 >> within) | (self.1 << 1 << (within ^ 31));
        let high = (top >> within.bitcast(top.ty())).bits();
        let fill = if signed { (top >> 31).bits() } else { low.literal(0) };
        Self(low, high).unless((count & 32).ne(0), Self(high, fill))
    }

    /// Rounds once: the top word keeps, in its last bit, whether anything lay below it.
    fn to_float(self, signed: bool) -> Term<'a> {
        let size = self.magnitude(signed);
        let shift = size.1.literal(32) - size.1.unary(Op::LeadingZeros);
        let top = size.right(shift, false);
        let rounded = (top.0 | top.left(shift).differs(size).cast(U32)).cast(F32);
        let bits = rounded.bits() + (shift << 23);
        (if signed { bits | (self.1 & 1 << 31) } else { bits }).bitcast(F32)
    }

    /// Truncates and saturates, and gives 0 for NaN.
    fn from_float(x: Term<'a>, signed: bool) -> Self {
        let (exponent, negative) = (x.magnitude() >> 23, (x.bits() >> 31).ne(0));
        // The significand at the top of the pair is the value when the exponent is 63.
        let top = Self(exponent.literal(0), (x.bits() << 8) | 1 << 31);
        let size = top.right(exponent.literal(127 + 63) - exponent, false).unless(exponent.lt(127), top.literal(0));
        let value = if signed {
            let limit = top.literal(i64::MAX).unless(negative, top.literal(i64::MIN));
            size.unless(negative, size.negated()).unless(exponent.ge(127 + 63), limit)
        } else {
            size.unless(exponent.ge(127 + 64), top.literal(-1)).unless(negative, top.literal(0))
        };
        value.unless(x.is_nan(), top.literal(0))
    }
}
