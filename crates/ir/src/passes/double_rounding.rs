//! `trunc` and `round_even` of `f64` from `floor`. Mesa's software driver gets both wrong.

use super::formula::{expand_ops, formula};
use crate::{Function, Op, Scalar};

pub(super) fn round_doubles_by_floor(function: &mut Function) {
    expand_ops(function, |builder, op, x, ty| {
        (matches!(op, Op::Trunc | Op::RoundEven) && ty == Scalar::F64).then(|| {
            formula(builder, [x[0]], |[x]| {
                let size = x.unary(Op::Abs);
                let whole = size.unary(Op::Floor);
                if op == Op::Trunc {
                    return whole.binary(Op::CopySign, x);
                }
                let (rest, half) = (size - whole, whole * 0.5);
                let up = rest.gt(0.5) | (rest.eq(0.5) & half.unary(Op::Floor).lt(half));
                whole.unless(up, whole + 1.0).binary(Op::CopySign, x)
            })
        })
    });
}
