//! Arithmetic, conditions, and the hash that carries values to the output.

use std::mem;

use umbel_ir::{Constant, Id, InstKind, Op, OpClass, Operands, Scalar, Value, Values};

use super::{
    data::{self, Choose},
    generator::Generator,
};

impl Generator<'_> {
    pub fn compute(&mut self) {
        let ty = self.any_type();
        let value = self.expression(ty, 2, None);
        self.know(value);
    }

    /// Does an earlier operation again, perhaps one of a region that has ended, perhaps with its operands swapped.
    pub fn repeat_operation(&mut self) {
        let usable = |value: &Value| {
            let known = self.frame.known.iter().any(|known| known.value == *value);
            value.constant().is_some() || known && !(self.frame.context.uniform && self.is_varying(*value))
        };
        let earlier: Vec<_> = self.frame.history.iter().filter(|entry| entry.1.iter().all(usable)).cloned().collect();
        if earlier.is_empty() {
            return self.compute();
        }
        let (op, mut operands, ty) = self.rng.one_of(&earlier);
        if self.rng.chance(40) {
            let last_two = operands.len().saturating_sub(2);
            operands[last_two..].reverse();
        }
        let value = self.op_to(op, &operands, ty);
        self.know(value);
    }

    pub fn identify(&mut self) {
        let axis = self.rng.u8(..3);
        let ids = [Id::Size(axis), Id::Dispatch(axis), Id::Block(axis), Id::Thread(axis), Id::Lane, Id::WarpSize];
        let id = self.rng.one_of(&ids[..if self.block.is_some() { ids.len() } else { 2 }]);
        let value = self.id(id);
        self.know(value);
    }

    /// `outer` is the operation that will take the result. Repeating it makes chains for an optimiser to merge.
    pub fn expression(&mut self, ty: Scalar, depth: u32, outer: Option<Op>) -> Value {
        let is_exact = |op: Op| op.class() == OpClass::Core || matches!(op, Op::Round | Op::Fmod);
        let gives_ty = |op: Op| match op.operands() {
            Operands::Compare => ty == Scalar::Bool,
            Operands::Select => true,
            _ => op.accepts(&[ty; 3][..op.arity()], ty),
        };
        let usual = [Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Cast, Op::Cast, Op::Select, Op::Lt];
        let ops: Vec<Op> = Op::ALL.iter().chain(&usual).copied().filter(|&op| is_exact(op) && gives_ty(op)).collect();
        let (any, repeats) = (self.rng.one_of(&ops), self.rng.chance(30));
        let op = outer.filter(|&outer| repeats && gives_ty(outer)).unwrap_or(any);

        let from = match op.operands() {
            Operands::Compare | Operands::Cast if self.rng.chance(80) => self.any_type(),
            Operands::Compare | Operands::Cast => self.rng.one_of(&self.features.scalars),
            Operands::Bitcast => {
                let alike: Vec<_> = self.features.scalars.iter().filter(|from| from.bits() == ty.bits()).collect();
                *self.rng.one_of(&alike)
            }
            _ => ty,
        };
        let mut operands = Values::new();
        let constant_at = if op.arity() > 1 { self.rng.one_of(&[0, 1, 1, 1, 2, 3, 3, 3, 3, 3]) } else { 3 };
        for at in 0..op.arity() {
            operands.push(match op {
                Op::Select if at == 0 => self.condition(),
                _ if at == constant_at => data::constant(&mut self.rng, from, 55).into(),
                _ if depth > 0 && self.rng.chance(40) => self.expression(from, depth - 1, Some(op)),
                _ => self.pick(from),
            });
        }
        match op {
            Op::Div | Op::Rem if ty.is_integer() => return self.divide(op, operands[0], operands[1]),
            Op::Min | Op::Max if ty.is_float() => {
                let either_zero = self.op_to(op, &operands, ty);
                return self.positive_zero(either_zero);
            }
            Op::Bitcast => operands[0] = self.without_nan(operands[0]),
            Op::CopySign => operands[1] = self.without_nan(operands[1]),
            _ => self.frame.history.push((op, operands.clone(), ty)),
        }
        self.op_to(op, &operands, ty)
    }

    pub fn positive_zero(&mut self, value: Value) -> Value {
        self.op(Op::Add, [value, Constant::zero(value.ty()).into()])
    }

    fn without_nan(&mut self, value: Value) -> Value {
        if !value.ty().is_float() {
            return value;
        }
        let is_nan = self.op(Op::Ne, [value, value]);
        self.op(Op::Select, [is_nan, Constant::from_float(value.ty(), -77.0).into(), value])
    }

    pub fn divide(&mut self, op: Op, dividend: Value, divisor: Value) -> Value {
        let ty = dividend.ty();
        let [zero, one, three] = [0, 1, 3].map(|value| Value::from(Constant::from_int(ty, value)));
        if mem::take(&mut self.careless) {
            let safe = self.op(Op::Or, [divisor, one]);
            let risky = self.op(Op::And, [divisor, three]);
            let divisor = self.for_suspects(risky, safe);
            return self.op(op, [dividend, divisor]);
        }
        if divisor.constant().is_some_and(Constant::is_true) {
            return self.op(op, [dividend, divisor]);
        }
        let divisor = if self.rng.chance(30) { self.op(Op::And, [divisor, three]) } else { divisor };
        let nonzero = self.op(Op::Ne, [divisor, zero]);
        if self.rng.bool() {
            return self.guarded(&[nonzero], Some(dividend), |g| Some(g.op(op, [dividend, divisor]))).unwrap_or(zero);
        }
        let divisor = self.op(Op::Select, [nonzero, divisor, three]);
        self.op(op, [dividend, divisor])
    }

    /// A `bool` that is likely to be true for some threads and false for others.
    pub fn condition(&mut self) -> Value {
        let compare = self.rng.one_of(&[Op::Lt, Op::Lt, Op::Le, Op::Ne, Op::Eq]);
        match self.rng.u32(..10) {
            0 => self.uniformly(|g| g.pick(Scalar::Bool)),
            1 | 2 => self.pick(Scalar::Bool),
            // These split the threads at one point, so that most vectors agree and one does not.
            3 | 4 => {
                let (value, bound) = self.bounded();
                let split = self.rng.u32(..=bound);
                let mut operands = [value, self.number(split)];
                self.rng.shuffle(&mut operands);
                self.op(compare, operands)
            }
            5 | 6 => {
                let ty = self.any_type();
                let operands = [self.pick(ty), self.pick(ty)];
                let compare = self.rng.one_of(&[compare, Op::Lt]);
                self.op(compare, operands)
            }
            _ => {
                let ty = self.any_type();
                let value = self.pick(ty);
                let bits = self.bits(value);
                self.parity(bits)
            }
        }
    }

    /// A `bool` that depends on every bit of a `u32`.
    pub fn parity(&mut self, bits: Value) -> Value {
        let factor = (self.rng.u32(..) | 1).into();
        let mixed = self.op(Op::Mul, [bits, factor]);
        self.op(Op::Lt, [mixed, (1u32 << 31).into()])
    }

    /// A `u32` that depends on every bit of a value, but for a NaN's.
    pub fn bits(&mut self, value: Value) -> Value {
        let mut value = self.without_nan(value);
        if value.ty() == Scalar::F16 {
            value = self.cast(value, Scalar::F32);
        }
        if value.ty().is_float() {
            value = self.op_to(Op::Bitcast, &[value], value.ty().unsigned());
        }
        if value.ty().bits() == 64 {
            let high = self.op(Op::Shr, [value, Constant::from_int(value.ty(), 32).into()]);
            value = self.op(Op::Sub, [value, high]);
        }
        self.cast(value, Scalar::U32)
    }

    pub fn mix(&mut self, hash: Value, bits: Value) -> Value {
        let spread = self.op(Op::Mul, [hash, 0x9e37_79b1u32.into()]);
        self.op(Op::Add, [spread, bits])
    }

    /// The hash of the known values from `start` on that nothing has used.
    pub fn leftovers(&mut self, start: usize) -> Option<Value> {
        let mut hash = None;
        for at in start..self.frame.known.len() {
            // Each part is named by its value's key, so that it stays the same when others are dropped.
            let (key, value) = (self.frame.known[at].key, self.frame.known[at].value);
            if mem::take(&mut self.frame.known[at].unused) {
                self.apart(key, |g| {
                    g.part(|g| {
                        let bits = g.bits(value);
                        hash = Some(hash.map_or(bits, |hash| g.mix(hash, bits)));
                    });
                });
            }
        }
        hash
    }

    /// Makes a hash reach the output.
    pub fn absorb(&mut self, bits: Value) {
        let place = self.digest_place();
        let hash = self.emit(InstKind::Load(place.clone()), &[Scalar::U32])[0];
        let hash = self.mix(hash, bits);
        self.emit(InstKind::Store(place, hash), &[]);
    }

    /// As [`absorb`](Self::absorb), but straight into the output.
    pub fn publish(&mut self, bits: Value) {
        let digest = self.frame.digest.take();
        self.absorb(bits);
        self.frame.digest = digest;
    }
}
