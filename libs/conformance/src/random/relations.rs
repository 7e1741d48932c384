//! Many comparisons among a few related values, for an optimiser that reasons about ranges and order.

use umbel_ir::{Constant, Op, Scalar, Value};

use super::{
    data::{self, Choose},
    generator::Generator,
};

impl Generator<'_> {
    /// Makes some terms, and compares them where a comparison of two of them holds, and where it does not.
    pub fn relate(&mut self) {
        let ty = Some(self.any_type())
            .filter(|ty| ![Scalar::Bool, Scalar::U32].contains(ty))
            .unwrap_or(self.rng.one_of(&[Scalar::I32, Scalar::I32, Scalar::U32]));
        let mut terms = vec![self.base(ty), self.base(ty)];
        // Each term with each of its operands, and the two bases.
        let mut pairs = vec![[terms[0], terms[1]]];
        for _ in 0..self.rng.u32(2..5) {
            let [a, b] = [self.rng.one_of(&terms), self.term_or_constant(&terms)];
            let term = self.derive(a, b);
            pairs.extend([[term, a], [term, b], [term, self.term_or_constant(&terms)]]);
            terms.push(term);
        }
        let assumed = [self.compare(&pairs), self.compare(&pairs)];
        let holds = match self.rng.one_of(&[None, None, Some(Op::And), Some(Op::Or)]) {
            Some(op) => self.op(op, assumed),
            None => assumed[0],
        };
        for condition in [holds, self.op(Op::Not, [holds])] {
            let answers = self.guarded(&[condition], Some(0u32.into()), |g| {
                let mut answers = Value::from(1u32);
                for _ in 0..4 {
                    let answer = g.compare(&pairs);
                    let (answer, shifted) = (g.cast(answer, Scalar::U32), g.op(Op::Add, [answers, answers]));
                    answers = g.op(Op::Add, [shifted, answer]);
                }
                Some(answers)
            });
            self.absorb(answers.unwrap_or(0u32.into()));
        }
    }

    fn near_zero(&mut self, ty: Scalar) -> Value {
        let small = Constant::from_int(ty, self.rng.i128(if ty.is_unsigned() { -1 } else { -5 }..9));
        if self.rng.chance(85) { small.into() } else { data::edge(&mut self.rng, ty).into() }
    }

    /// A value that is often near zero or near a limit, and so often equals another. Its range may be plain to see.
    fn base(&mut self, ty: Scalar) -> Value {
        let value = self.pick(ty);
        if ty.is_float() || self.rng.chance(20) {
            return value;
        }
        let (id, _) = self.bounded();
        let (bits, factor) = (self.bits(value), (self.rng.u32(..) | 1).into());
        let (spread, shift) = (self.mix(id, bits), self.rng.u32(28..31).into());
        let spread = self.op(Op::Mul, [spread, factor]);
        let small = self.op(Op::Shr, [spread, shift]);
        let small = self.cast(small, ty);
        let centre = if self.rng.bool() { self.near_zero(ty) } else { self.hidden(ty) };
        self.op(Op::Sub, [small, centre])
    }

    /// A small number that the compiler cannot see.
    fn hidden(&mut self, ty: Scalar) -> Value {
        let number = self.rng.u32(..5);
        let value = self.argument(number);
        let signed = self.op(Op::Sub, [value, 1u32.into()]);
        let signed = self.cast(signed, Scalar::I32);
        self.cast(signed, ty)
    }

    fn term_or_constant(&mut self, terms: &[Value]) -> Value {
        if self.rng.chance(60) { self.rng.one_of(terms) } else { self.near_zero(terms[0].ty()) }
    }

    fn derive(&mut self, a: Value, b: Value) -> Value {
        use Op::*;
        let ty = a.ty();
        let ops = [Add, Add, Sub, Mul, Min, Max, Neg, Abs, Select, Cast, Div, Rem, And, Or, Xor, Not, Shl, Shr];
        match self.rng.one_of(&ops[..if ty.is_float() { 10 } else { ops.len() }]) {
            op @ (Div | Rem) if b.constant().is_some_and(Constant::is_true) => self.op(op, [a, b]),
            op @ (Div | Rem) => {
                let odd = self.op(Or, [b, Constant::from_int(ty, 1).into()]);
                self.op(op, [a, odd])
            }
            op @ (Neg | Abs | Not) => self.op(op, [a]),
            Select => {
                let (condition, other) = (self.compare(&[[a, b]]), self.near_zero(ty));
                let other = self.rng.one_of(&[b, b, other]);
                self.op(Select, [condition, a, other])
            }
            Cast => {
                let through = self.rng.one_of(&self.features.scalars);
                let there = self.cast(a, through);
                self.cast(there, ty)
            }
            // Which zero `min` or `max` gives cannot show in a comparison.
            op => self.op(op, [a, b]),
        }
    }

    fn compare(&mut self, pairs: &[[Value; 2]]) -> Value {
        let (op, mut pair) =
            (self.rng.one_of(&[Op::Lt, Op::Lt, Op::Le, Op::Le, Op::Eq, Op::Ne]), self.rng.one_of(pairs));
        self.rng.shuffle(&mut pair);
        self.op(op, pair)
    }
}
