//! Warp operations for a device that has them only on 32-bit numbers, or has no warps.

use super::formula::{expand, formula, one};
use crate::{
    Builder, Constant, Exit, Function, Id, InstKind, Op, Scalar,
    Scalar::{Bool, F32, I32, U32, U64},
    Value, Values, WarpOp,
};

/// Makes each thread a warp of its own.
pub(super) fn single_lane_warps(function: &mut Function) {
    expand(function, |builder, inst| {
        Some(one(match inst.kind {
            InstKind::Id(Id::Lane) => 0u32.into(),
            InstKind::Id(Id::WarpSize) => 1u32.into(),
            InstKind::Warp(WarpOp::Ballot, value) => builder.cast(value, U64),
            InstKind::Warp(WarpOp::Prefix(op), value) => identity(op, value.ty()),
            InstKind::Warp(_, value) => value,
            _ => return None,
        }))
    });
}

/// Leaves ballots, and operations on 32-bit numbers but for a float's minimum and maximum. A shuffle's lane is then in
/// range. Narrow types must be gone.
pub(super) fn word_warps(function: &mut Function) {
    expand(function, |builder, inst| {
        let InstKind::Warp(op, value) = inst.kind else { return None };
        Some(one(match (op, value.ty()) {
            (WarpOp::Ballot, _) => return None,
            (WarpOp::Shuffle(lane), _) => {
                let size = builder.id(Id::WarpSize);
                let lane = formula(builder, [lane, size], |[lane, size]| lane & (size - 1));
                by_words(builder, WarpOp::Shuffle(lane), value)
            }
            (WarpOp::First, _) | (_, Bool) => by_words(builder, op, value),
            (WarpOp::Reduce(op @ (Op::Min | Op::Max)), F32) => float_extreme(builder, op, value),
            (WarpOp::Reduce(combine) | WarpOp::Prefix(combine), ty) if ty.bits() == 64 => {
                lane_by_lane(builder, combine, matches!(op, WarpOp::Prefix(_)), value)
            }
            _ => return None,
        }))
    });
}

/// The identity of `Add`, `Xor` or `Mul`.
fn identity(op: Op, ty: Scalar) -> Value {
    Constant::from_int(ty, (op == Op::Mul).into()).into()
}

fn warp(builder: &mut Builder, op: WarpOp, value: Value) -> Value {
    builder.inst(InstKind::Warp(op, value), &[value.ty()])[0]
}

fn by_words(builder: &mut Builder, op: WarpOp, value: Value) -> Value {
    let ty = value.ty();
    match ty.bits() {
        1 => {
            let word = builder.cast(value, U32);
            let word = warp(builder, op, word);
            builder.cast(word, Bool)
        }
        64 => {
            let halves = [0, 32].map(|shift| {
                let half = formula(builder, [value], |[x]| (x.bits() >> shift).cast(U32));
                warp(builder, op, half)
            });
            formula(builder, halves, |[low, high]| (low.cast(U64) | (high.cast(U64) << 32)).bitcast(ty))
        }
        _ => warp(builder, op, value),
    }
}

/// Compares integers in the floats' order. NaN becomes the one that never wins, which is a NaN's.
fn float_extreme(builder: &mut Builder, op: Op, value: Value) -> Value {
    let loser = i64::from(if op == Op::Min { i32::MAX } else { i32::MIN });
    let key = formula(builder, [value], |[x]| {
        let bits = x.bitcast(I32);
        (bits ^ ((bits >> 31) & 0x7fff_ffff)).unless(x.is_nan(), loser)
    });
    let key = warp(builder, WarpOp::Reduce(op), key);
    formula(builder, [key], |[key]| (key ^ ((key >> 31) & 0x7fff_ffff)).bitcast(F32))
}

fn lane_by_lane(builder: &mut Builder, op: Op, lower_only: bool, value: Value) -> Value {
    let ty = value.ty();
    let start = match op {
        Op::Add if ty.is_float() && !lower_only => Constant::from_float(ty, -0.0).into(),
        Op::Add | Op::Xor | Op::Mul => identity(op, ty),
        _ => value,
    };
    let lanes = builder.inst(InstKind::Warp(WarpOp::Ballot, true.into()), &[U64])[0];
    let count = formula(builder, [lanes], |[lanes]| lanes.unary(Op::CountOnes).cast(U32));
    let own = builder.id(Id::Lane);
    let body = builder.region(&[U32, U64, ty], |builder, label, params| {
        let (lanes, total) = (params[1], params[2]);
        let lane = formula(builder, [lanes], |[lanes]| lanes.unary(Op::TrailingZeros).cast(U32));
        let theirs = by_words(builder, WarpOp::Shuffle(lane), value);
        let total = formula(builder, [total, theirs, lane, own], |[total, theirs, lane, own]| {
            let combined = total.binary(op, theirs);
            if lower_only { combined.unless(own.le(lane), total) } else { combined }
        });
        let rest = formula(builder, [lanes], |[lanes]| lanes & (lanes - 1));
        Exit::Continue(label, Values::from_slice(&[rest, total]))
    });
    let init = Values::from_slice(&[lanes, start]);
    builder.inst(InstKind::For { start: 0u32.into(), end: count, init, body }, &[U64, ty])[1]
}
