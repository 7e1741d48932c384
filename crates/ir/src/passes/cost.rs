//! A rough measure of what an instruction costs, for the passes that copy or speculate code.

use crate::{InstKind, Op, OpClass, Root};

/// From this cost up, an operation is run only where the user's code runs it.
pub(super) const HEAVY: u32 = 20;

/// In units of one addition, leaving out any regions.
pub(super) fn cost(kind: &InstKind) -> u32 {
    match kind {
        InstKind::Op(Op::Div | Op::Rem, operands) if operands[0].ty().is_integer() => {
            if operands[1].constant().is_some() { 5 } else { HEAVY }
        }
        InstKind::Op(Op::Div | Op::Sqrt | Op::Rsqrt | Op::Round, _) => 5,
        InstKind::Op(op, _) if op.class() == OpClass::Library => HEAVY,
        InstKind::Trace { .. } => 50 * HEAVY,
        InstKind::Op(Op::Bitcast, _) | InstKind::Id(_) => 0,
        InstKind::Load(_) if is_speculable(kind) => 0,
        _ => 1,
    }
}

/// Whether an instruction may run anywhere that its operands are visible: it has no effect, reads nothing that
/// changes, and needs no check before it.
pub(super) fn is_speculable(kind: &InstKind) -> bool {
    match kind {
        InstKind::Op(Op::Div | Op::Rem, operands) if operands[0].ty().is_integer() => {
            operands[1].constant().is_some_and(|divisor| divisor.is_true())
        }
        InstKind::Op(..) | InstKind::Id(_) => true,
        InstKind::Load(place) => matches!(place.root, Root::Argument(_)) && place.indices.is_empty(),
        _ => false,
    }
}
