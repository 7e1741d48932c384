//! Keeps integer operations away from the cases that processors disagree on.

use super::rewrite;
use crate::{Constant, Function, InstKind, Op};

/// Masks shift counts, and divides by 1 where `MIN` would be divided by -1. Returns whether it added an instruction.
///
/// Simplifying may then drop a guard because of a branch around it, so no later pass may move code out of branches.
pub fn guard_integers(function: &mut Function) -> bool {
    let var_count = function.var_count;
    rewrite(function, |out, mut inst| {
        if let InstKind::Op(op, operands) = &mut inst.kind
            && let [left, right] = &mut operands[..]
        {
            let ty = left.ty();
            let constant = |value: i128| Constant::from_int(ty, value).into();
            match (op, right.constant()) {
                (Op::Shl | Op::Shr, Some(count)) => *right = constant(count.int() & i128::from(ty.bits() - 1)),
                (Op::Shl | Op::Shr, None) => *right = out.op(Op::And, [*right, constant((ty.bits() - 1).into())]),
                (Op::Div | Op::Rem, divisor) if ty.is_signed() && divisor.is_none_or(|divisor| divisor.int() == -1) => {
                    let is_least = out.op(Op::Eq, [*left, constant(ty.range().0)]);
                    let is_minus_one = out.op(Op::Eq, [*right, constant(-1)]);
                    let overflows = out.op(Op::And, [is_least, is_minus_one]);
                    *right = out.op(Op::Select, [overflows, constant(1), *right]);
                }
                _ => {}
            }
        }
        out.push(inst);
    });
    function.var_count > var_count
}
