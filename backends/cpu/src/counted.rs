//! Rewrites counted loops as plain ones whose counter is the same in every lane.

use std::mem;

use rustc_hash::FxHashSet;
use umbel_ir::{Builder, Constant, Exit, Function, Inst, InstKind, Label, Op, Region, Value, Values};

/// Leaves no `For` in the function. Returns the loops that are sure to end soon: innermost, and of a small constant count.
pub(crate) fn expand(function: &mut Function) -> FxHashSet<Label> {
    let mut brief = FxHashSet::default();
    let mut body = mem::replace(&mut function.body, Function::new("").body);
    let mut renamed = Vec::new();
    expand_region(function, &mut body, &mut renamed, &mut brief);
    function.body = body;
    brief
}

/// `renamed` pairs each counted loop around the region with the plain loop that replaces it. Returns whether the region
/// holds a loop.
fn expand_region(
    function: &mut Function,
    region: &mut Region,
    renamed: &mut Vec<(Label, Label)>,
    brief: &mut FxHashSet<Label>,
) -> bool {
    let mut loops = false;
    for inst in &mut region.insts {
        loops |= matches!(inst.kind, InstKind::For { .. } | InstKind::Loop { .. });
        if let InstKind::For { start, end, body, .. } = &mut inst.kind {
            let label = function.new_label();
            renamed.push((body.label, label));
            let few =
                start.constant().zip(end.constant()).is_some_and(|(start, end)| end.int() - start.int() <= 1 << 16);
            if !expand_region(function, body, renamed, brief) && few {
                brief.insert(label);
            }
            renamed.pop();
            inst.kind = plain_loop(function, mem::replace(&mut inst.kind, InstKind::Barrier), label);
        } else {
            for inner in inst.kind.regions_mut() {
                loops |= expand_region(function, inner, renamed, brief);
            }
        }
    }
    if let Some(&(old, new)) = renamed.iter().find(|(old, _)| Some(*old) == region.exit.label()) {
        let values = Values::from_slice(region.exit.values());
        region.exit = Exit::Break(if matches!(region.exit, Exit::Break(..)) { new } else { old }, values);
    }
    loops
}

/// The old body becomes a block, so that lanes which continue early meet again before the counter moves.
fn plain_loop(function: &mut Function, counted: InstKind, label: Label) -> InstKind {
    let InstKind::For { start, end, mut init, mut body } = counted else { return counted };
    let mut params = mem::take(&mut body.params);
    let rounds = function.new_var(start.ty());
    let counter = mem::replace(&mut params[0], rounds);
    let carried: Values = params[1..].iter().map(|&var| var.into()).collect();
    let types: Vec<_> = carried.iter().map(|value| value.ty()).collect();

    let mut builder = Builder::new(function);
    let sum = InstKind::Op(Op::Add, Values::from_slice(&[start, rounds.into()]));
    builder.push(Inst { kind: sum, results: [counter].into_iter().collect(), site: builder.site });
    let inside = builder.op(Op::Lt, [counter.into(), end]);
    builder.branch(inside, &[], |_, arm| Exit::leave(arm), |_, _| Exit::Break(label, carried));
    let mut next = builder.inst(InstKind::Block(body), &types);
    next.insert(0, builder.op(Op::Add, [rounds.into(), Constant::from_int(start.ty(), 1).into()]));
    init.insert(0, Value::Const(Constant::zero(start.ty())));
    let body = Region { label, params, insts: builder.finish(), exit: Exit::Continue(label, next) };
    InstKind::Loop { init, body: Box::new(body) }
}
