//! Keeps floats strict under a compiler whose fast maths wgpu does not let us turn off. Each result passes through an
//! integer operation with a zero that the compiler cannot see, so there is nothing for it to fuse or reassociate.

use umbel_ir::{Builder, Function, InstKind, Op, ParamId, Scalar, Value, passes::rewrite};

use super::entry::{hidden_zero, hide};

/// Under a compiler that `is_strict`, it hides only what Mesa folds even so: zeros in divisions, a negative zero in
/// `min` and `max`, and the first rounding of two casts in a row.
pub(super) fn hide_from_fast_math(function: &mut Function, launch: ParamId, is_strict: bool) {
    let mut builder = Builder::new(function);
    let zero = hidden_zero(&mut builder, launch);
    let prologue = builder.finish();
    let hide = |builder: &mut Builder, op, value| hide(builder, op, value, zero);
    rewrite(function, |out, inst| match &inst.kind {
        InstKind::Op(op @ (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::MulAdd | Op::Sqrt), operands)
            if inst.results[0].ty.is_float() && (!is_strict || *op == Op::Div) =>
        {
            let mut operands = operands.clone();
            for (at, operand) in operands.iter_mut().enumerate() {
                // Against `x * 0`, `x + 0`, `x - x` and `x / x`. Hiding twice in the same way would cancel out.
                let is_zero = operand.constant().is_some_and(|constant| constant.float() == 0.0);
                if is_zero || !is_strict && at == 1 && matches!(op, Op::Sub | Op::Div) {
                    *operand = hide(out, Op::Xor, *operand);
                } else if is_strict && operand.var().is_some() {
                    // The compiler may find it to be zero where our own passes did not.
                    *operand = hide(out, [Op::Or, Op::Xor][at], *operand);
                }
            }
            let result = out.inst(InstKind::Op(*op, operands), &[inst.results[0].ty])[0];
            let result = if is_strict { result } else { hide(out, Op::Or, result) };
            out.replace(&inst.results, &[result]);
        }
        InstKind::Op(Op::Cast, x) if x[0].ty() == Scalar::F32 && inst.results[0].ty == Scalar::F64 => {
            let hidden = hide(out, Op::Or, x[0]);
            let result = out.cast(hidden, Scalar::F64);
            out.replace(&inst.results, &[result]);
        }
        InstKind::Op(Op::Cast, x) if x[0].ty().bits() == 64 && inst.results[0].ty == Scalar::F64 => {
            let result = out.cast(x[0], Scalar::F64);
            let result = hide(out, Op::Or, result);
            out.replace(&inst.results, &[result]);
        }
        InstKind::Op(op @ (Op::Min | Op::Max), operands) if operands.iter().copied().any(is_negative_zero) => {
            let [a, b] = [operands[0], operands[1]].map(|x| if is_negative_zero(x) { hide(out, Op::Or, x) } else { x });
            let result = out.op(*op, [a, b]);
            out.replace(&inst.results, &[result]);
        }
        _ => out.push(inst),
    });
    function.body.insts.splice(0..0, prologue);
}

fn is_negative_zero(value: Value) -> bool {
    value.ty().is_float() && value.constant().is_some_and(|constant| constant.bits() == 1 << (value.ty().bits() - 1))
}
