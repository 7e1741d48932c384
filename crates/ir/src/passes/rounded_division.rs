//! Correctly rounded `f32` division and square root, from a device's estimates and its `mul_add`.

use super::formula::{Term, expand_ops, formula, one};
use crate::{
    Builder, Exit, Function, Op,
    Scalar::{F32, I32, U32},
    Value,
};

const SIGN: i64 = 1 << 31;
const INFINITY: i64 = 0x7f80_0000;
const NAN: i64 = 0x7fc0_0000;
const HIDDEN_BIT: i64 = 1 << 23;

pub(super) fn round_division(function: &mut Function) {
    expand_ops(function, |builder, op, x, ty| match (op, ty) {
        (Op::Div, F32) => Some(divide(builder, x[0], x[1])),
        (Op::Sqrt, F32) => Some(formula(builder, [x[0]], |[x]| sqrt(x))),
        _ => None,
    });
}

fn divide(builder: &mut Builder, a: Value, b: Value) -> Value {
    let ordinary = formula(builder, [a, b], |[a, b]| {
        // Between 2^-60 and 2^60 no step of the refinement leaves the normal numbers.
        let moderate = |x| (Term::magnitude(x) - (67 << 23)).lt(120 << 23);
        // Newton's step may leave the reciprocal too far out when the divisor's digits are nearly all ones.
        (moderate(a) | a.magnitude().eq(0)) & moderate(b) & (b.bits() & 0x7f_ff00).ne(0x7f_ff00)
    });
    builder.branch(
        ordinary,
        &[F32],
        |builder, label| Exit::Break(label, one(formula(builder, [a, b], |[a, b]| refined_quotient(a, b)))),
        |builder, label| Exit::Break(label, one(formula(builder, [a, b], |[a, b]| long_division(a, b)))),
    )[0]
}

/// Markstein's division: the first correction makes the quotient faithful, and the second rounds it.
fn refined_quotient<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let estimate = b.literal(1.0) / b;
    let reciprocal = (-b).mul_add(estimate, 1.0).mul_add(estimate, estimate);
    let first = a * reciprocal;
    let quotient = (0..2).fold(first, |quotient, _| (-b).mul_add(quotient, a).mul_add(reciprocal, quotient));
    // The corrections lose the sign of a zero.
    (quotient.bits() | (first.bits() & SIGN)).bitcast(F32)
}

/// The 24 digits and the biased exponent of a finite magnitude that is not zero.
fn unpack(size: Term) -> (Term, Term) {
    let exponent = size >> 23;
    let digits = ((size & (HIDDEN_BIT - 1)) | HIDDEN_BIT).unless(exponent.eq(0), size.max(1));
    let shift = digits.unary(Op::LeadingZeros) - 8;
    (digits << shift, (exponent.max(1) - shift).bitcast(I32))
}

/// Any quotient, in integers alone, so that it is right even where the device flushes subnormals.
fn long_division<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let (a_size, b_size) = (a.magnitude(), b.magnitude());
    let ((dividend, a_exponent), (divisor, b_exponent)) = (unpack(a_size), unpack(b_size));
    let below = dividend.lt(divisor);
    let exponent = a_exponent - b_exponent + 127 - below.cast(I32);
    let (mut digits, mut rest) = (divisor.literal(1), (dividend << below.cast(U32)) - divisor);
    for _ in 0..3 {
        let byte = (rest << 8) / divisor;
        (digits, rest) = ((digits << 8) | byte, (rest << 8) - byte * divisor);
    }
    // There is one digit to spare, and more in a subnormal quotient.
    let spare = (-exponent + 1).max(0).min(26).bits();
    let halves = digits >> spare;
    let inexact = (rest | (digits - (halves << spare))).min(1);
    let rounded = (halves >> 1) + (halves & (inexact | (halves >> 1)) & 1);
    let size = (((exponent.max(1) - 1).bits() << 23) + rounded)
        .unless(exponent.ge(255) | a_size.eq(INFINITY) | b_size.eq(0), INFINITY)
        .unless(a_size.eq(0) | b_size.eq(INFINITY), 0)
        .unless(a.is_nan() | b.is_nan() | (a_size.eq(b_size) & (a_size.eq(0) | a_size.eq(INFINITY))), NAN);
    (size | ((a.bits() ^ b.bits()) & SIGN)).bitcast(F32)
}

/// A Newton step makes the root faithful, and Tuckerman's test picks among its neighbours.
fn sqrt(x: Term) -> Term {
    let bits = x.bits();
    let tiny = bits.lt(67 << 23);
    let raised = (x * 2f64.powi(100)).unless(bits.lt(HIDDEN_BIT), bits.cast(F32) * 2f64.powi(100 - 149));
    let square = x.unless(tiny, raised);
    let reciprocal = square.unary(Op::Rsqrt);
    let estimate = square * reciprocal;
    let root = (-estimate).mul_add(estimate, square).mul_add(reciprocal * 0.5, estimate);
    let (below, above) = ((root.bits() - 1).bitcast(F32), (root.bits() + 1).bitcast(F32));
    let root = root
        .unless((-below).mul_add(root, square).le(0.0), below)
        .unless((-above).mul_add(root, square).gt(0.0), above);
    let root = root.unless(tiny, root * 2f64.powi(-50)).bits();
    root.unless(bits.gt(INFINITY), NAN).unless(bits.eq(INFINITY) | x.magnitude().eq(0), bits).bitcast(F32)
}
