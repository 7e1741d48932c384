//! For `fast_math`: multiplies by a reciprocal where one division can then serve for many.

use super::rewrite;
use crate::{Constant, Function, Id, InstKind, Op, Region, Root, Scalar, Value};

/// Rewrites a float division if another has the same divisor, or if the divisor changes less often than the dividend.
/// Simplifying and hoisting then leave one reciprocal.
pub fn share_reciprocals(function: &mut Function) {
    let mut uses = vec![Uses::default(); function.var_count as usize];
    survey(&function.body, PER_THREAD, &mut uses);
    if !uses.iter().any(|uses| uses.divisions > 1) {
        return;
    }
    rewrite(function, |out, mut inst| {
        if let InstKind::Op(op @ Op::Div, operands) = &mut inst.kind
            && let Value::Var(divisor) = operands[1]
            && uses[divisor.index()].divisions > 1
        {
            let one = Constant::from_float(divisor.ty, 1.0).into();
            (*op, operands[1]) = (Op::Mul, out.op(Op::Div, [one, divisor.into()]));
        }
        out.push(inst);
    });
}

/// How often a value changes: 0 is once for each dispatch, 1 for each thread, and each loop adds one.
type Rate = u32;
const PER_THREAD: Rate = 1;

#[derive(Clone, Copy, Default)]
struct Uses {
    rate: Rate,
    /// How often something is divided by it. A division that runs more often than it changes counts twice.
    divisions: u32,
}

fn survey(region: &Region, here: Rate, uses: &mut [Uses]) {
    region.params.iter().for_each(|param| uses[param.index()].rate = here);
    for inst in &region.insts {
        let mut rate = match &inst.kind {
            InstKind::Op(..) | InstKind::Id(Id::Size(_)) => 0,
            InstKind::Load(place) if matches!(place.root, Root::Argument(_) | Root::Table(_)) => 0,
            InstKind::Id(_) => PER_THREAD,
            _ => here,
        };
        inst.kind.for_each_operand(&mut |value| rate = rate.max(value.var().map_or(0, |var| uses[var.index()].rate)));
        inst.results.iter().for_each(|result| uses[result.index()].rate = rate);

        // The reciprocal of a small f16 is infinite.
        if let InstKind::Op(Op::Div, operands) = &inst.kind
            && let Value::Var(divisor) = operands[1]
            && matches!(divisor.ty, Scalar::F32 | Scalar::F64)
        {
            let divisor = &mut uses[divisor.index()];
            divisor.divisions += 1 + u32::from(divisor.rate < rate);
        }
        let is_loop = matches!(inst.kind, InstKind::Loop { .. } | InstKind::For { .. });
        inst.kind.regions().for_each(|inner| survey(inner, here + Rate::from(is_loop), uses));
    }
}
