//! Counts and reverses the bits of a 64-bit integer by its halves.

use super::formula::{expand_ops, formula};
use crate::{
    Function, Op,
    Scalar::{U32, U64},
};

pub(super) fn split_wide_bit_counts(function: &mut Function) {
    expand_ops(function, |builder, op, x, ty| {
        let counts = matches!(op, Op::CountOnes | Op::LeadingZeros | Op::TrailingZeros | Op::ReverseBits);
        (counts && ty.bits() == 64).then(|| {
            formula(builder, [x[0]], |[x]| {
                let (low, high) = (x.bits().cast(U32).unary(op), (x.bits() >> 32).cast(U32).unary(op));
                match op {
                    Op::CountOnes => low + high,
                    Op::LeadingZeros => high.unless(high.eq(32), low + 32),
                    Op::TrailingZeros => low.unless(low.eq(32), high + 32),
                    _ => (low.cast(U64) << 32) | high.cast(U64),
                }
                .cast(ty)
            })
        })
    });
}
