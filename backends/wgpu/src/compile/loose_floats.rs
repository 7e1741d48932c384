//! Keeps floats strict under a compiler whose fast maths wgpu does not let us turn off. Each result passes through an
//! integer operation with a zero that the compiler cannot see, so there is nothing for it to fuse or reassociate.

use umbel_ir::{Builder, Function, InstKind, Op, ParamId, Scalar, Value, passes::rewrite};

use super::entry::hidden_zero;

/// Under a compiler that `is_strict`, it hides only what Mesa folds even so: zeros in divisions, and the rounding
/// before a cast to `f64`.
pub(super) fn hide_from_fast_math(function: &mut Function, launch: ParamId, is_strict: bool) {
    let mut builder = Builder::new(function);
    let zero = hidden_zero(&mut builder, launch);
    let prologue = builder.finish();
    let hide = |builder: &mut Builder, op, value: Value| {
        let bits = builder.bitcast(value, value.ty().unsigned());
        let zero = builder.cast(zero, bits.ty());
        let bits = builder.op(op, [bits, zero]);
        builder.bitcast(bits, value.ty())
    };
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
        _ => out.push(inst),
    });
    function.body.insts.splice(0..0, prologue);
}
