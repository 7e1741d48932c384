//! Makes every thread of a block reach every barrier, as the graphics APIs demand.
//!
//! The *spine* is the control flow that decides which barriers run. Nearly always it depends only on values that the
//! whole block shares. A thread that returns then just clears a flag and goes on along the spine, skipping all else.
//! Any other kernel becomes a [state machine](super::barrier_states).

use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    barrier_states::run_as_states,
    formula::{for_each_operand_mut, formula},
    rewrite::take_body,
};
use crate::{
    Builder, Constant, Exit, Id, Inst, InstKind, Kernel, Label, Op, Place, Region, Root, Scalar, SharedId, Value,
    Values, Var, Variable,
};

/// A loop on the spine asks this often whether any thread is left, as it might never end by itself.
const ROUNDS_PER_VOTE: u32 = 1024;

/// Afterwards all the threads of a block reach the same barriers in the same order. It adds one word of shared memory.
/// The kernel must have no calls and no checks.
pub fn uniform_barriers(kernel: &mut Kernel) {
    if !kernel.main.body.insts.iter().any(has_barrier) {
        return;
    }
    kernel.shared.push(Variable { layout: Scalar::U32.into() });
    let vote = Place::fixed(Root::Shared(SharedId(kernel.shared.len() as u32 - 1)), 0);
    let mut body = take_body(&mut kernel.main);
    let mut spine =
        Spine { main: body.label, varying: FxHashSet::default(), targets: FxHashMap::default(), diverges: false };
    loop {
        let known = spine.varying.len();
        spine.analyse(&body);
        if spine.varying.len() == known {
            break;
        }
    }
    let mut builder = Builder::new(&mut kernel.main);
    if spine.diverges {
        body.exit = run_as_states(&mut builder, &mut body, vote);
    } else {
        let [alive, rounds] =
            [Scalar::Bool, Scalar::U32].map(|ty| Place::fixed(Root::Local(builder.local(ty.into())), 0));
        builder.store(alive.clone(), true.into());
        let mut uses = FxHashMap::default();
        count_uses(&body, &mut uses);
        Guards { spine, alive, rounds, vote, uses }.region(&mut builder, &mut body);
    }
    body.insts = builder.finish();
    kernel.main.body = body;
}

pub(super) fn has_barrier(inst: &Inst) -> bool {
    inst.kind == InstKind::Barrier || inst.kind.regions().any(|region| region.insts.iter().any(has_barrier))
}

/// Ends the whole block unless `alive` holds in some thread. `round` differs from that of the vote before.
pub(super) fn end_unless_any(builder: &mut Builder, alive: Value, round: Value, vote: &Place, main: Label) {
    builder.inst(InstKind::Barrier, &[]);
    let cast = |builder: &mut Builder, label| {
        builder.store(vote.clone(), round);
        Exit::leave(label)
    };
    builder.branch(alive, &[], cast, |_, label| Exit::leave(label));
    builder.inst(InstKind::Barrier, &[]);
    let latest = builder.load(vote.clone(), Scalar::U32);
    let none = builder.op(Op::Ne, [latest, round]);
    builder.exit_if(none, Exit::leave(main));
}

fn count_uses(region: &Region, uses: &mut FxHashMap<Var, u32>) {
    region.for_each_operand(&mut |value| value.var().into_iter().for_each(|var| *uses.entry(var).or_default() += 1));
}

struct Spine {
    main: Label,
    /// Values on the spine that may differ within a block, or that a thread which has returned cannot compute.
    varying: FxHashSet<Var>,
    /// What a break to each label defines, and what a continue does.
    targets: FxHashMap<(Label, bool), Vec<Var>>,
    diverges: bool,
}

impl Spine {
    /// Whether an instruction of a region on the spine is on it too.
    fn holds(&self, inst: &Inst) -> bool {
        let (mut inner, mut escapes) = (FxHashSet::from_iter([self.main]), false);
        for region in inst.kind.regions() {
            region.for_each_region(&mut |region| {
                inner.insert(region.label);
                escapes |= region.exit.label().is_some_and(|label| !inner.contains(&label));
            });
        }
        escapes || has_barrier(inst)
    }

    fn varies(&self, value: &Value) -> bool {
        value.var().is_some_and(|var| self.varying.contains(&var))
    }

    /// Whether every thread can run it, with one result.
    fn is_shared(&self, inst: &Inst) -> bool {
        match &inst.kind {
            InstKind::Op(_, operands) => !operands.iter().any(|value| self.varies(value)),
            InstKind::Id(id) => matches!(id, Id::Size(_) | Id::Block(_) | Id::WarpSize),
            InstKind::Load(place) => matches!(place.root, Root::Argument(_)) && place.indices.is_empty(),
            kind => matches!(kind, InstKind::Declare(_)),
        }
    }

    fn flow(&mut self, from: &[Value], to: &[Var]) {
        for (value, &var) in from.iter().zip(to) {
            if self.varies(value) {
                self.varying.insert(var);
            }
        }
    }

    fn analyse(&mut self, region: &Region) {
        for inst in &region.insts {
            if !self.holds(inst) {
                if !self.is_shared(inst) {
                    self.varying.extend(inst.results.iter().copied());
                }
                continue;
            }
            for inner in inst.kind.regions() {
                let carried = &inner.params[usize::from(matches!(inst.kind, InstKind::For { .. }))..];
                self.targets.insert((inner.label, false), inst.results.to_vec());
                self.targets.insert((inner.label, true), carried.to_vec());
                match &inst.kind {
                    InstKind::If { condition, .. } => self.diverges |= self.varies(condition),
                    InstKind::Loop { init, .. } => self.flow(init, carried),
                    InstKind::For { start, end, init, .. } => {
                        self.diverges |= self.varies(start) || self.varies(end);
                        self.flow(init, carried);
                        self.flow(&carried.iter().map(|&var| var.into()).collect::<Values>(), &inst.results);
                    }
                    _ => {}
                }
                self.analyse(inner);
            }
        }
        let goal = region.exit.label().map(|label| (label, matches!(region.exit, Exit::Continue(..))));
        if let Some(vars) = goal.and_then(|goal| self.targets.get(&goal)).cloned() {
            self.flow(region.exit.values(), &vars);
        }
    }
}

struct Guards {
    spine: Spine,
    alive: Place,
    rounds: Place,
    vote: Place,
    uses: FxHashMap<Var, u32>,
}

impl Guards {
    /// Moves the instructions of a region on the spine to `builder`.
    fn region(&self, builder: &mut Builder, region: &mut Region) {
        let mut guarded = Vec::new();
        for mut inst in mem::take(&mut region.insts) {
            builder.site = inst.site;
            if self.spine.holds(&inst) {
                self.guard(builder, mem::take(&mut guarded));
                let may_be_long = match inst.kind {
                    InstKind::For { start: Value::Const(start), end: Value::Const(end), .. } => {
                        end.int() - start.int() > ROUNDS_PER_VOTE.into()
                    }
                    ref kind => matches!(kind, InstKind::For { .. } | InstKind::Loop { .. }),
                };
                for inner in inst.kind.regions_mut() {
                    let mut builder = Builder::new(builder.function);
                    if may_be_long {
                        self.vote_now_and_then(&mut builder);
                    }
                    self.region(&mut builder, inner);
                    inner.insts = builder.finish();
                }
            } else if !self.spine.is_shared(&inst) {
                guarded.push(inst);
                continue;
            } else if let InstKind::Op(Op::Div | Op::Rem, operands) = &mut inst.kind
                && operands[1].ty().is_integer()
            {
                // The thread may have ended at the check of this divisor.
                operands[1] = formula(builder, [operands[1]], |[divisor]| divisor.unless(divisor.eq(0), 1));
            }
            builder.push(inst);
        }
        self.guard(builder, guarded);
        // With every thread gone, the end of such a region can be reached after all.
        if region.exit == Exit::Unreachable {
            region.exit = Exit::leave(self.spine.main);
        }
    }

    fn vote_now_and_then(&self, builder: &mut Builder) {
        let before = builder.load(self.rounds.clone(), Scalar::U32);
        let round = builder.op(Op::Add, [before, 1u32.into()]);
        builder.store(self.rounds.clone(), round);
        let due = formula(builder, [round], |[round]| (round & i64::from(ROUNDS_PER_VOTE - 1)).eq(0));
        let vote = |builder: &mut Builder, label| {
            let alive = builder.load(self.alive.clone(), Scalar::Bool);
            end_unless_any(builder, alive, round, &self.vote, self.spine.main);
            Exit::leave(label)
        };
        builder.branch(due, &[], vote, |_, label| Exit::leave(label));
    }

    /// Runs instructions only in the threads that have not returned. In the others their results are zero.
    fn guard(&self, builder: &mut Builder, insts: Vec<Inst>) {
        if insts.is_empty() {
            return;
        }
        let label = builder.function.new_label();
        let mut block = Region { label, params: Default::default(), insts, exit: Exit::leave(label) };
        let mut uses_inside = FxHashMap::default();
        count_uses(&block, &mut uses_inside);
        let (mut outer, mut renamed) = (Vec::new(), FxHashMap::default());
        for var in block.insts.iter_mut().flat_map(|inst| &mut inst.results) {
            if self.uses.get(var) != uses_inside.get(var) {
                outer.push(*var);
                let inner = builder.function.new_var(var.ty);
                renamed.insert(mem::replace(var, inner), Value::from(inner));
            }
        }
        for_each_operand_mut(&mut block, &mut |value| {
            *value = value.var().and_then(|var| renamed.get(&var).copied()).unwrap_or(*value);
        });
        let zeros: Values = outer.iter().map(|var| Constant::zero(var.ty).into()).collect();
        block.for_each_region_mut(&mut |region| {
            if region.exit.label() == Some(self.spine.main) {
                let kind = InstKind::Store(self.alive.clone(), false.into());
                region.insts.push(Inst { kind, results: Default::default(), site: builder.site });
                region.exit = Exit::Break(label, zeros.clone());
            }
        });
        block.exit = Exit::Break(label, outer.iter().map(|var| renamed[var]).collect());

        let types: Vec<_> = outer.iter().map(|var| var.ty).collect();
        let condition = builder.load(self.alive.clone(), Scalar::Bool);
        let then = builder
            .region(&[], |builder, arm, _| Exit::Break(arm, builder.inst(InstKind::Block(block.into()), &types)));
        let otherwise = builder.region(&[], |_, arm, _| Exit::Break(arm, zeros));
        let kind = InstKind::If { condition, then, otherwise };
        builder.push(Inst { kind, results: outer.into(), site: builder.site });
    }
}
