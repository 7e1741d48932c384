//! Casts from floats, for a device that only clamps to the greatest float that the integer type can hold.

use super::formula::{expand_ops, formula};
use crate::{Function, Op, Scalar};

pub(super) fn saturate_casts(function: &mut Function) {
    expand_ops(function, |builder, op, x, ty| {
        (op == Op::Cast && x[0].ty().is_float() && !ty.is_float()).then(|| {
            formula(builder, [x[0]], |[x]| {
                if ty == Scalar::Bool {
                    return x.magnitude().ne(0);
                }
                let greatest = ty.range().1;
                x.cast(ty).unless(x.ge((greatest + 1) as f64), greatest as i64).unless(x.ne(x), 0)
            })
        })
    });
}
