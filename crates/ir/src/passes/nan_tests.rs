//! Comparisons, `min` and `max` for a compiler that assumes no float is NaN.

use super::formula::{Term, expand_ops, formula};
use crate::{Function, Op, Operands, Scalar};

pub(super) fn test_for_nans(function: &mut Function) {
    expand_ops(function, |builder, op, x, _| {
        let affected = op.operands() == Operands::Compare || matches!(op, Op::Min | Op::Max);
        (affected && matches!(x[0].ty(), Scalar::F32 | Scalar::F64)).then(|| {
            formula(builder, [x[0], x[1]], |[a, b]| match op {
                Op::Min | Op::Max => min_or_max(op, a, b),
                Op::Ne => a.ne(b) | a.is_nan() | b.is_nan(),
                Op::Eq => a.eq(b) & !(a.is_nan() | b.is_nan()),
                Op::Lt => a.lt(b) & !(a.is_nan() | b.is_nan()),
                _ => a.le(b) & !(a.is_nan() | b.is_nan()),
            })
        })
    });
}

pub(super) fn min_or_max<'a>(op: Op, a: Term<'a>, b: Term<'a>) -> Term<'a> {
    a.binary(op, b).unless(a.is_nan(), b).unless(b.is_nan(), a)
}
