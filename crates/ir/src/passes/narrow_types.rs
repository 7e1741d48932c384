//! Computes with 8-bit and 16-bit numbers in 32 bits.
//!
//! An integer is held extended by its sign, and an `f16` as the `f32` of the same value. A narrow type then remains
//! only in a load or a store, and in the casts between that and the `u32` of its bits.

use super::formula::{Term, expand, for_each_operand_mut, formula, one};
use crate::{
    Builder, Constant, Function, InstKind, Op, Operands, Scalar,
    Scalar::{F16, F32, F64, I32, U32},
    Value, Values,
};

const SIGN: i64 = 1 << 31;
const INFINITY: i64 = 0x7f80_0000;
/// The bits of the least normal `f16`, as an `f32`.
const LEAST_NORMAL: i64 = 0x3880_0000;
/// The difference between the two exponents' biases, in an `f32`'s bits.
const BIAS: i64 = 0x3800_0000;
/// The reciprocal of the least subnormal `f16`.
const SUBNORMAL_SCALE: f64 = (1 << 24) as f64;

pub(super) fn widen_narrow_types(function: &mut Function) {
    let old_vars = function.var_count;
    expand(function, |builder, inst| {
        let result = inst.results.first().map(|var| var.ty).filter(|&ty| is_narrow(ty));
        match (&inst.kind, result) {
            (InstKind::Op(op, operands), _) if result.is_some() || operands.iter().any(|x| is_narrow(x.ty())) => {
                Some(one(operation(builder, *op, operands, inst.results[0].ty)))
            }
            (InstKind::Load(place), Some(ty)) => {
                let loaded = builder.load(place.clone(), ty);
                Some(one(formula(builder, [loaded], |[x]| from_bits(x.bits().cast(U32), ty))))
            }
            (InstKind::Store(place, value), _) if is_narrow(value.ty()) => {
                let ty = value.ty();
                let stored = formula(builder, [wide(*value)], |[x]| to_bits(x, ty).cast(ty.unsigned()).bitcast(ty));
                builder.store(place.clone(), stored);
                Some(Values::new())
            }
            (InstKind::Warp(op, value), Some(ty)) => {
                let combined = builder.inst(InstKind::Warp(*op, wide(*value)), &[wide_type(ty)])[0];
                Some(one(formula(builder, [combined], |[x]| narrow(x, ty))))
            }
            _ => None,
        }
    });
    for_each_operand_mut(&mut function.body, &mut |value| {
        if value.var().is_none_or(|var| var.id < old_vars) {
            *value = wide(*value);
        }
    });
    function.body.for_each_region_mut(&mut |region| {
        let defined = region.params.iter_mut().chain(region.insts.iter_mut().flat_map(|inst| &mut inst.results));
        defined.filter(|var| var.id < old_vars).for_each(|var| var.ty = wide_type(var.ty));
    });
}

pub(super) fn is_narrow(ty: Scalar) -> bool {
    ty != Scalar::Bool && ty.size() < 4
}

fn wide_type(ty: Scalar) -> Scalar {
    match ty {
        F16 => F32,
        _ if !is_narrow(ty) => ty,
        _ if ty.is_signed() => I32,
        _ => U32,
    }
}

fn wide(value: Value) -> Value {
    match value {
        Value::Var(var) => crate::Var { ty: wide_type(var.ty), ..var }.into(),
        Value::Const(x) if x.ty() == F16 && x.float().is_nan() => {
            Constant::from_bits(F32, x.bits() >> 15 << 31 | x.bits() << 13 | INFINITY as u64).into()
        }
        Value::Const(x) if x.ty() == F16 => Constant::from_float(F32, x.float()).into(),
        Value::Const(x) if is_narrow(x.ty()) => Constant::from_int(wide_type(x.ty()), x.int()).into(),
        Value::Const(_) => value,
    }
}

fn operation(builder: &mut Builder, op: Op, operands: &[Value], result: Scalar) -> Value {
    let from = operands[0].ty();
    let wide: Values = operands.iter().map(|&value| wide(value)).collect();
    let spare = i64::from(32 - from.bits().min(32));
    match op {
        Op::Cast => formula(builder, [wide[0]], |[x]| cast(x, result)),
        Op::Bitcast => formula(builder, [wide[0]], |[x]| from_bits(to_bits(x, from), result)),
        Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros | Op::ReverseBits => formula(builder, [wide[0]], |[x]| {
            let bits = to_bits(x, from);
            let answer = match op {
                Op::LeadingZeros => bits.unary(op) - spare,
                Op::TrailingZeros => bits.unary(op).min(32 - spare),
                Op::ReverseBits => bits.unary(op) >> spare,
                _ => bits.unary(op),
            };
            from_bits(answer, result)
        }),
        // The product of two `f16`s is exact as an `f32`.
        Op::MulAdd => formula(builder, [wide[0], wide[1], wide[2]], |[a, b, c]| narrow(sum_to_odd(a * b, c), F16)),
        _ => {
            let value = builder.inst(InstKind::Op(op, wide), &[wide_type(result)])[0];
            let fits = matches!(op.operands(), Operands::Compare | Operands::Select)
                || matches!(op, Op::Min | Op::Max | Op::And | Op::Or | Op::Xor | Op::Shr | Op::Rem | Op::CopySign)
                || result == F16 && matches!(op, Op::Neg | Op::Abs);
            if fits { value } else { formula(builder, [value], |[x]| narrow(x, result)) }
        }
    }
}

fn cast(x: Term, to: Scalar) -> Term {
    match (x.ty(), to) {
        _ if !is_narrow(to) => x.cast(to),
        (F64, F16) => {
            // Rounding to odd first makes the second rounding the only one.
            let near = x.cast(F32);
            let back = near.cast(F64);
            let toward_zero = near.bits() - back.magnitude().gt(x.magnitude()).cast(U32);
            narrow(near.unless(back.lt(x) | back.gt(x), (toward_zero | 1).bitcast(F32)), F16)
        }
        (F32 | F64, _) if to != F16 => x.cast(wide_type(to)).max(to.range().0 as i64).min(to.range().1 as i64),
        _ => narrow(x.cast(wide_type(to)), to),
    }
}

/// Wraps or rounds a wide value to one that `ty` can hold.
fn narrow(x: Term, ty: Scalar) -> Term {
    let spare = i64::from(32 - ty.bits());
    if ty.is_signed() {
        return x << spare >> spare;
    } else if ty.is_unsigned() {
        return x & ty.range().1 as i64;
    }
    let size = x.magnitude();
    let subnormal = (size.bitcast(F32) * SUBNORMAL_SCALE).unary(Op::RoundEven) * SUBNORMAL_SCALE.recip();
    let rounded = ((size + 0xfff + ((size >> 13) & 1)) & !0x1fff)
        .unless(size.lt(LEAST_NORMAL), subnormal.bits())
        .unless(size.ge(i64::from(65520f32.to_bits())), INFINITY)
        .unless(size.gt(INFINITY), INFINITY | 1 << 22);
    (rounded | (x.bits() & SIGN)).bitcast(F32)
}

/// The bits that a wide value has as a `ty`, in a `u32`.
fn to_bits(x: Term, ty: Scalar) -> Term {
    if ty != F16 {
        return x.bits() & ty.unsigned().range().1 as i64;
    }
    let size = x.magnitude();
    let half = ((size - BIAS) >> 13)
        .unless(size.lt(LEAST_NORMAL), (size.bitcast(F32) * SUBNORMAL_SCALE).cast(U32))
        .unless(size.ge(INFINITY), (size >> 13) & 0x7fff);
    half | ((x.bits() & SIGN) >> 16)
}

fn from_bits(bits: Term, ty: Scalar) -> Term {
    if ty.is_signed() {
        return narrow(bits.bitcast(I32), ty);
    } else if ty.is_unsigned() {
        return bits;
    }
    let size = bits & 0x7fff;
    let single = ((size << 13) + BIAS)
        .unless(size.lt(0x400), (size.cast(F32) * SUBNORMAL_SCALE.recip()).bits())
        .unless(size.ge(0x7c00), (size << 13) | INFINITY);
    (single | (bits >> 15 << 31)).bitcast(F32)
}

/// `a + b`, rounded to the neighbour with an odd last bit unless it is exact. Rounding that to a type at least two bits
/// shorter gives what one rounding would have (Boldo and Melquiond, 2008).
fn sum_to_odd<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let sum = a + b;
    let from_b = sum - a;
    let lost = (a - (sum - from_b)) + (b - from_b);
    let overshot = (sum.bits() ^ lost.bits()) >> 31;
    sum.unless(lost.lt(0.0) | lost.gt(0.0), ((sum.bits() - overshot) | 1).bitcast(F32))
}
