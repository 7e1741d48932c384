//! The operations, on scalars and on vectors alike.

use umbel_ir::{Constant, Op, Scalar, Value};

use super::{
    Emitter,
    lanes::Lanes,
    reg::{Elem, Reg},
};
use crate::isa::Isa;

impl Emitter<'_> {
    /// `ty` is the type of the last operand.
    pub(super) fn compute(&mut self, op: Op, operands: &[Reg], ty: Scalar, result: Scalar) -> Reg {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        match op {
            Op::Select => self.blend(a, operands[1], b),
            Op::Cast => self.cast(a, ty, result),
            Op::Bitcast => self.w.bitcast(a, a.ty.with_elem(Elem::of(result))),
            Op::Eq | Op::Ne | Op::Lt | Op::Le => self.comparison(op, a, b, ty),
            _ if ty.is_float() => self.on_floats(op, operands, ty),
            _ => self.on_integers(op, a, b, ty),
        }
    }

    /// Whether the instruction set has no vector form of an operation, so that LLVM does it for each lane.
    pub(super) fn is_scalarised(&self, op: Op, operands: &[Value], result: Scalar) -> bool {
        let (ty, isa) = (operands[operands.len() - 1].ty(), self.plan.isa);
        let is_long = |ty: Scalar| ty.is_integer() && ty.size() == 8;
        let converts = |from: Scalar, to: Scalar| op == Op::Cast && from.is_float() && is_long(to);
        match op {
            Op::Div | Op::Rem if ty.is_integer() => is_long(ty),
            Op::Mul if is_long(ty) => isa == Isa::Neon,
            _ if converts(ty, result) || converts(result, ty) => matches!(isa, Isa::Sse2 | Isa::Avx2),
            Op::Select | Op::Bitcast | Op::Neg | Op::Abs | Op::CopySign => false,
            Op::MulAdd | Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven => isa == Isa::Sse2,
            _ => isa == Isa::Sse2 && (ty == Scalar::F16 || result == Scalar::F16),
        }
    }

    /// A byte over a constant, as when a pixel is read: two products, if they give the same for all 256.
    pub(super) fn divide_level(&mut self, op: Op, operands: &[Value]) -> Option<Reg> {
        let (Op::Div, &[level, Value::Const(divisor)]) = (op, operands) else { return None };
        let (Op::Cast, &[byte]) = self.operation_of(level)? else { return None };
        let Lanes::Vector(level) = self.value(level) else { return None };
        if (byte.ty(), divisor.ty()) != (Scalar::U8, Scalar::F32) || self.plan.isa == Isa::Sse2 {
            return None;
        }
        let (divisor, reciprocal) = (divisor.float() as f32, 1.0 / divisor.float());
        // Both parts have the sign of the quotient, so that a zero has too.
        let high = f32::from_bits((reciprocal as f32).to_bits().saturating_sub(1));
        let low = (reciprocal - f64::from(high)) as f32;
        let agrees = |level: f32| level.mul_add(high, level * low).to_bits() == (level / divisor).to_bits();
        (0..=u8::MAX).map(f32::from).all(agrees).then(|| {
            let [high, low] = [high, low].map(|part| float(Scalar::F32, part.into(), level));
            let rest = self.w.binary("fmul", level, low);
            self.w.intrinsic("fma", "", &[level, high, rest])
        })
    }

    fn comparison(&mut self, op: Op, mut a: Reg, mut b: Reg, ty: Scalar) -> Reg {
        if ty == Scalar::Bool {
            (a, b) = (self.flags(a), self.flags(b));
        }
        let predicates = match op {
            Op::Eq => ["fcmp oeq", "icmp eq", "icmp eq"],
            Op::Ne => ["fcmp une", "icmp ne", "icmp ne"],
            Op::Lt => ["fcmp olt", "icmp slt", "icmp ult"],
            _ => ["fcmp ole", "icmp sle", "icmp ule"],
        };
        let predicate = predicates[if ty.is_float() { 0 } else { 2 - usize::from(ty.is_signed()) }];
        // Not `pure`: a vector of flags must not move away from the instruction that widens it.
        let flags = match a.ty.lanes {
            1 => self.w.compare(predicate, a, b),
            _ => self.w.inst(a.ty.with_elem(Elem::I1), format_args!("{predicate} {a}, {}", b.name())),
        };
        self.widen(flags)
    }

    fn on_integers(&mut self, op: Op, a: Reg, b: Reg, ty: Scalar) -> Reg {
        let by_sign = |signed, unsigned| if ty.is_signed() { signed } else { unsigned };
        match op {
            Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => self.w.binary(op.name(), a, b),
            Op::Not => self.w.not(a),
            Op::Neg => self.w.binary("sub", Reg::int(a.ty, 0), a),
            Op::Abs if ty.is_signed() => self.w.intrinsic("abs", "", &[a, Reg::FALSE]),
            Op::Abs => a,
            Op::Min => self.w.intrinsic(by_sign("smin", "umin"), "", &[a, b]),
            Op::Max => self.w.intrinsic(by_sign("smax", "umax"), "", &[a, b]),
            Op::Shl | Op::Shr => {
                let shifted = self.w.binary(if op == Op::Shl { "shl" } else { by_sign("ashr", "lshr") }, a, b);
                // An idle lane's count may be out of range, and its poison must not reach a mask.
                if b.bits().is_some_and(|count| count < ty.bits().into()) { shifted } else { self.w.freeze(shifted) }
            }
            Op::Div | Op::Rem => self.divide(op == Op::Div, a, b, ty),
            Op::CountOnes => self.w.intrinsic("ctpop", "", &[a]),
            Op::LeadingZeros => self.w.intrinsic("ctlz", "", &[a, Reg::FALSE]),
            Op::TrailingZeros => self.w.intrinsic("cttz", "", &[a, Reg::FALSE]),
            Op::ReverseBits => self.w.intrinsic("bitreverse", "", &[a]),
            _ => unreachable!("verified IR has no `{}` on integers", op.name()),
        }
    }

    fn divide(&mut self, quotient: bool, a: Reg, mut b: Reg, ty: Scalar) -> Reg {
        let name = [["urem", "udiv"], ["srem", "sdiv"]][usize::from(ty.is_signed())][usize::from(quotient)];
        if b.bits().is_some_and(|bits| !matches!(Constant::from_bits(ty, bits).int(), 0 | -1)) {
            return self.w.binary(name, a, b);
        }
        if a.ty.lanes > 1 && ty.size() <= 4 {
            // There is no vector division of integers, but a float with enough digits truncates to the same quotient.
            let float = if ty.size() == 4 { Scalar::F64 } else { Scalar::F32 };
            let (x, y) = (self.cast(a, ty, float), self.cast(b, ty, float));
            let ratio = self.w.binary("fdiv", x, y);
            let whole = self.w.convert(if ty.is_signed() { "fptosi" } else { "fptoui" }, ratio, a.ty.elem);
            let whole = self.w.freeze(whole);
            if quotient {
                return whole;
            }
            let product = self.w.binary("mul", whole, b);
            return self.w.binary("sub", a, product);
        }
        if a.ty.lanes > 1 {
            let mask = self.active();
            b = self.blend(mask, b, Reg::int(b.ty, 1));
        }
        // Not `pure`: it would trap ahead of its check.
        self.w.inst(a.ty, format_args!("{name} {a}, {}", b.name()))
    }

    fn on_floats(&mut self, op: Op, operands: &[Reg], ty: Scalar) -> Reg {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        // No reassociation even for `fast_math`: the maths library counts on the order of its operations.
        let flags = if self.plan.kernel.options.fast_math { "contract" } else { "" };
        let name = match op {
            Op::Add | Op::Sub | Op::Mul | Op::Div => return self.w.binary(&format!("f{} {flags}", op.name()), a, b),
            Op::Neg => return self.w.pure(a.ty, &[a], format_args!("fneg {a}")),
            Op::Min | Op::Max => return self.extreme(op, a, b, ty),
            Op::Rsqrt => {
                let root = self.w.intrinsic("sqrt", "afn arcp contract", &[a]);
                return self.w.binary("fdiv afn arcp contract", float(ty, 1.0, a), root);
            }
            Op::MulAdd if ty == Scalar::F16 => {
                let wide: Vec<_> = operands.iter().map(|&half| self.cast(half, ty, Scalar::F64)).collect();
                let sum = self.w.intrinsic("fma", "", &wide);
                return self.cast(sum, Scalar::F64, ty);
            }
            Op::MulAdd => "fma",
            Op::Abs => "fabs",
            Op::RoundEven => "roundeven",
            Op::Sqrt | Op::Floor | Op::Ceil | Op::Trunc | Op::CopySign => op.name(),
            _ => unreachable!("lowering leaves no `{}` on floats", op.name()),
        };
        self.w.intrinsic(name, "", operands)
    }

    /// The comparison and choice are one instruction on x86, which gives `b` if either is NaN.
    fn extreme(&mut self, op: Op, a: Reg, b: Reg, ty: Scalar) -> Reg {
        let is_number = |reg: Reg| reg.bits().is_some_and(|bits| !Constant::from_bits(ty, bits).float().is_nan());
        let (a, b) = if is_number(a) { (b, a) } else { (a, b) };
        let chosen = self.choose_if(if op == Op::Min { "fcmp olt" } else { "fcmp ogt" }, [a, b], [a, b]);
        if is_number(b) { chosen } else { self.choose_if("fcmp uno", [b, b], [a, chosen]) }
    }

    fn choose_if(&mut self, predicate: &str, [x, y]: [Reg; 2], [a, b]: [Reg; 2]) -> Reg {
        let text = format!("{predicate} {x}, {}", y.name());
        let flags = self.w.pure(x.ty.with_elem(Elem::I1), &[x, y, a, b], text);
        self.w.select(flags, a, b)
    }

    pub(super) fn cast(&mut self, value: Reg, from: Scalar, to: Scalar) -> Reg {
        let elem = Elem::of(to);
        if from == to {
            return value;
        }
        if to == Scalar::Bool {
            return self.comparison(Op::Ne, value, Reg::int(value.ty, 0), from);
        }
        let value = if from == Scalar::Bool { self.flags(value) } else { value };
        let op = match (from.is_float(), to.is_float()) {
            (true, false) => return self.saturate(value, from, to),
            (true, true) if from.bits() < to.bits() => "fpext",
            (true, true) => "fptrunc",
            (false, true) if to == Scalar::F16 => {
                // Whatever f32 rounds is infinite as f16.
                let wide = self.w.convert(if from.is_signed() { "sitofp" } else { "uitofp" }, value, Elem::F32);
                return self.w.convert("fptrunc", wide, elem);
            }
            (false, true) if from.is_signed() => "sitofp",
            (false, true) => "uitofp",
            (false, false) if from.bits() > to.bits() => "trunc",
            (false, false) if from.is_signed() => "sext",
            (false, false) => "zext",
        };
        self.w.convert(op, value, elem)
    }

    fn saturate(&mut self, value: Reg, from: Scalar, to: Scalar) -> Reg {
        if from == Scalar::F16 {
            let wide = self.cast(value, from, Scalar::F32);
            return self.saturate(wide, Scalar::F32, to);
        }
        let (op, ty) = (if to.is_signed() { "fptosi" } else { "fptoui" }, value.ty.with_elem(Elem::of(to)));
        if self.plan.isa == Isa::Neon {
            let name = format!("llvm.{op}.sat.{}.{}", ty.suffix(), value.ty.suffix());
            let call = self.w.call(&ty.to_string(), &name, &[value]);
            return self.w.pure(ty, &[value], format_args!("call {call}"));
        }
        // On x86 LLVM would saturate one lane at a time.
        let (least, greatest) = to.range();
        let (low, high) = (float(from, least as f64, value), float(from, (greatest + 1) as f64, value));
        if (from, to) == (Scalar::F32, Scalar::I32) && self.plan.isa != Isa::Avx512 && ty.lanes >= self.plan.isa.lanes()
        {
            return self.saturate_words(value, high);
        }
        let raised = self.extreme(Op::Max, value, low, from);
        if to.size() < 4 {
            let clamped = self.extreme(Op::Min, raised, float(from, greatest as f64, value), from);
            let number = self.choose_if("fcmp uno", [value, value], [Reg::int(value.ty, 0), clamped]);
            let word = self.w.convert("fptosi", number, Elem::I32);
            return self.w.convert("trunc", word, ty.elem);
        }
        let whole = self.w.convert(op, raised, ty.elem);
        let capped = self.choose_if("fcmp oge", [value, high], [Reg::int(ty, greatest as i64), whole]);
        if to.is_signed() { self.choose_if("fcmp uno", [value, value], [Reg::int(ty, 0), capped]) } else { capped }
    }

    /// The instruction gives the least `i32` for all that it cannot convert. Its bits are flipped for what is too high,
    /// and cleared for NaN.
    fn saturate_words(&mut self, value: Reg, high: Reg) -> Reg {
        let register = self.plan.isa.lanes();
        let name = if self.plan.isa == Isa::Avx2 { "llvm.x86.avx.cvtt.ps2dq.256" } else { "llvm.x86.sse2.cvttps2dq" };
        let convert = |start| {
            let (part, ty) = (self.w.shuffle(value, value, start..start + register), Elem::I32.times(register));
            let call = self.w.call(&ty.to_string(), name, &[part]);
            self.w.pure(ty, &[part], format_args!("call {call}"))
        };
        let parts: Vec<_> = (0..value.ty.lanes).step_by(register as usize).map(convert).collect();
        let whole = self.w.concatenate(&parts);
        let too_high = self.comparison(Op::Le, high, value, Scalar::F32);
        let is_number = self.comparison(Op::Eq, value, value, Scalar::F32);
        let capped = self.w.binary("xor", whole, too_high);
        self.w.binary("and", capped, is_number)
    }
}

/// A float constant with as many lanes as `like`.
fn float(ty: Scalar, value: f64, like: Reg) -> Reg {
    Reg::constant(Constant::from_float(ty, value), like.ty.lanes)
}
