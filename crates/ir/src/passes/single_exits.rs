//! Turns exits that leave several levels into flags, for languages with only `break`, `continue` and `return`.

use std::{collections::BTreeSet, mem};

use rustc_hash::FxHashMap;

use super::rewrite::take_body;
use crate::{Builder, Constant, Exit, Function, InstKind, Label, LocalId, Op, Place, Region, Root, Scalar, Value};

/// Afterwards each exit names its own region, the function's body, or the nearest loop or block around it.
pub fn single_exits(function: &mut Function) {
    let mut body = take_body(function);
    let mut pass = Pass { main: body.label, pending: None, carried: FxHashMap::default(), declared: Vec::new() };
    let mut top = Level { label: body.label, results: Vec::new(), passing: BTreeSet::new() };
    pass.region(function, &mut body, &mut top);
    let mut builder = Builder::new(function);
    for &(local, _) in &pass.declared {
        builder.inst(InstKind::Declare(local), &[]);
    }
    body.insts.splice(0..0, builder.finish());
    function.body = body;
}

/// Where an exit goes: a label, and whether it continues there.
type Goal = (Label, bool);
type Slot = (LocalId, Scalar);

/// A loop or a block.
struct Level {
    label: Label,
    results: Vec<Scalar>,
    /// The goals of the exits that leave it on their way further out.
    passing: BTreeSet<Goal>,
}

struct Pass {
    main: Label,
    /// Holds the number of the goal that the thread is on its way to, or 0.
    pending: Option<Slot>,
    /// Holds the values on their way to each goal.
    carried: FxHashMap<Goal, Vec<Slot>>,
    declared: Vec<Slot>,
}

fn number((label, continues): Goal) -> Value {
    (1 + 2 * label.0 + u32::from(continues)).into()
}

fn place((local, _): Slot) -> Place {
    Place::fixed(Root::Local(local), 0)
}

impl Level {
    fn leave(&self) -> Exit {
        Exit::Break(self.label, self.results.iter().map(|&ty| Constant::zero(ty).into()).collect())
    }
}

impl Pass {
    fn slot(&mut self, function: &mut Function, ty: Scalar) -> Slot {
        function.locals.push(crate::Variable { layout: ty.into() });
        let slot = (LocalId(function.locals.len() as u32 - 1), ty);
        self.declared.push(slot);
        slot
    }

    fn pending(&mut self, function: &mut Function) -> Place {
        let slot = self.pending.unwrap_or_else(|| self.slot(function, Scalar::U32));
        self.pending = Some(slot);
        place(slot)
    }

    fn region(&mut self, function: &mut Function, region: &mut Region, level: &mut Level) {
        let mut builder = Builder::new(function);
        for mut inst in mem::take(&mut region.insts) {
            let mut passing = BTreeSet::new();
            let is_branch = matches!(inst.kind, InstKind::If { .. });
            for inner in inst.kind.regions_mut() {
                if is_branch {
                    self.region(builder.function, inner, level);
                } else {
                    let results = inst.results.iter().map(|var| var.ty).collect();
                    let mut own = Level { label: inner.label, results, passing: BTreeSet::new() };
                    self.region(builder.function, inner, &mut own);
                    passing = own.passing;
                }
            }
            builder.site = inst.site;
            builder.push(inst);
            if !passing.is_empty() {
                self.pass_on(&mut builder, passing, level);
            }
        }
        if let Some(label) = region.exit.label().filter(|to| ![region.label, level.label, self.main].contains(to)) {
            let goal = (label, matches!(region.exit, Exit::Continue(..)));
            if !self.carried.contains_key(&goal) {
                let slots = region.exit.values().iter().map(|value| self.slot(builder.function, value.ty())).collect();
                self.carried.insert(goal, slots);
            }
            for (&slot, &value) in self.carried[&goal].iter().zip(region.exit.values()) {
                builder.store(place(slot), value);
            }
            let pending = self.pending(builder.function);
            builder.store(pending, number(goal));
            level.passing.insert(goal);
            region.exit = level.leave();
        }
        region.insts = builder.finish();
    }

    /// Takes the next step of the exits that have just left a level inside `level`.
    fn pass_on(&mut self, builder: &mut Builder, passing: BTreeSet<Goal>, level: &mut Level) {
        let flag = self.pending(builder.function);
        let pending = builder.load(flag.clone(), Scalar::U32);
        let (arrived, further): (Vec<_>, Vec<_>) = passing.into_iter().partition(|goal| goal.0 == level.label);
        for goal in arrived {
            let taken = builder.op(Op::Eq, [pending, number(goal)]);
            let arrive = |builder: &mut Builder, _| {
                builder.store(flag.clone(), 0u32.into());
                let values = self.carried[&goal].iter().map(|&slot| builder.load(place(slot), slot.1)).collect();
                if goal.1 { Exit::Continue(goal.0, values) } else { Exit::Break(goal.0, values) }
            };
            builder.branch(taken, &[], arrive, |_, label| Exit::leave(label));
        }
        if !further.is_empty() {
            let taken = builder.op(Op::Ne, [pending, 0u32.into()]);
            builder.exit_if(taken, level.leave());
            level.passing.extend(further);
        }
    }
}
