//! Moves work that is the same in every round out of loops.

use std::mem;

use super::{
    cost::{HEAVY, cost, is_speculable},
    effects::{Classes, Effects},
    rewrite::take_body,
};
use crate::{
    Builder, Constant, Descriptor, Exit, Function, Inst, InstKind, Kernel, Op, Place, Region, Root, Value, Var,
};

/// Hoists invariant operations, loads and checks.
///
/// The loop may never have come to a load or a division, and its check may have gone because of something inside the
/// loop. So a hoisted one gets a guard of its own, which simplifying drops where it can. A check moves only if the
/// first round is sure to reach it, so a thread's first fault stays the same.
pub fn hoist_invariants(kernel: &mut Kernel) {
    let effects = Effects::of(kernel);
    let mut body = take_body(&mut kernel.main);
    let levels = vec![0; kernel.main.var_count as usize];
    let mut hoister = Hoister { function: &mut kernel.main, effects, levels, loops: vec![] };
    hoister.region(&mut body, Floors::default());
    kernel.main.body = body;
}

/// The number of loops around a point.
type Level = usize;

/// The outermost levels that a region's instructions may go to.
#[derive(Clone, Copy, Default)]
struct Floors {
    /// For cheap operations: the level of the innermost arm that leaves, and so runs at most once.
    cheap: Level,
    /// For the rest: the level of the innermost arm.
    costly: Level,
}

struct OpenLoop {
    /// What will go before it.
    hoisted: Vec<Inst>,
    written: Classes,
    /// The start and end of a counted loop.
    bounds: Option<[Value; 2]>,
    /// Whether each round comes to this point.
    is_straight: bool,
    /// The element that the last of `hoisted` reads, if that is a guarded load.
    guarded: Option<Place>,
}

struct Hoister<'a> {
    function: &'a mut Function,
    effects: Effects,
    /// By variable: where it is defined.
    levels: Vec<Level>,
    loops: Vec<OpenLoop>,
}

impl Hoister<'_> {
    fn region(&mut self, region: &mut Region, floors: Floors) {
        let here = self.loops.len();
        self.define(&region.params, here);
        for mut inst in mem::take(&mut region.insts) {
            let level = self.destination(&inst, floors);
            self.define(&inst.results, level);
            if level < here {
                self.hoist(inst, level);
                continue;
            }
            if let Some(open) = self.loops.last_mut() {
                let may_stop = matches!(inst.kind, InstKind::Check { .. } | InstKind::Barrier);
                open.is_straight &= !may_stop && inst.kind.regions().next().is_none();
            }
            match &mut inst.kind {
                InstKind::Loop { body, .. } => region.insts.extend(self.loop_body(body, None, floors)),
                InstKind::For { start, end, body, .. } => {
                    region.insts.extend(self.loop_body(body, Some([*start, *end]), floors));
                }
                InstKind::Block(body) => self.region(body, floors),
                kind => {
                    for arm in kind.regions_mut() {
                        let leaves = matches!(arm.exit, Exit::Break(label, _) if label != arm.label);
                        self.region(arm, Floors { cheap: if leaves { here } else { floors.cheap }, costly: here });
                    }
                }
            }
            region.insts.push(inst);
        }
    }

    /// Gives what goes before the loop.
    fn loop_body(&mut self, body: &mut Region, bounds: Option<[Value; 2]>, floors: Floors) -> Vec<Inst> {
        let written = self.effects.written_in(body);
        self.loops.push(OpenLoop { hoisted: vec![], written, bounds, is_straight: true, guarded: None });
        self.region(body, floors);
        self.loops.pop().map(|open| open.hoisted).unwrap_or_default()
    }

    fn define(&mut self, vars: &[Var], level: Level) {
        vars.iter().for_each(|var| self.levels[var.index()] = level);
    }

    fn destination(&self, inst: &Inst, floors: Floors) -> Level {
        let here = self.loops.len();
        let mut level = match &inst.kind {
            kind if is_speculable(kind) && cost(kind) < HEAVY => floors.cheap,
            InstKind::Op(..) => floors.costly,
            InstKind::Load(place) => {
                let class = 1 << self.effects.class(place.root);
                floors.costly.max(self.loops.partition_point(|open| open.written & class != 0))
            }
            InstKind::Check { .. } if self.loops.last().is_some_and(|open| open.is_straight) => here - 1,
            _ => return here,
        };
        inst.kind.for_each_operand(&mut |value| {
            level = level.max(value.var().map_or(0, |var| self.levels[var.index()]));
        });
        level
    }

    #[inline(never)]
    fn hoist(&mut self, mut inst: Inst, level: Level) {
        let open = &mut self.loops[level];
        let guarded = open.guarded.take();
        let mut out = Builder::new(self.function);
        out.site = inst.site;
        match &mut inst.kind {
            kind if is_speculable(kind) => out.push(inst),
            InstKind::Op(_, operands) => {
                let number = |value| Constant::from_int(operands[1].ty(), value).into();
                let is_zero = out.op(Op::Eq, [operands[1], number(0)]);
                operands[1] = out.op(Op::Select, [is_zero, number(1), operands[1]]);
                out.push(inst);
            }
            InstKind::Load(place) => {
                let element = Place { offset: 0, ..place.clone() };
                if guarded.as_ref() != Some(&element) {
                    let in_range = is_in_range(&mut out, &element);
                    out.branch(in_range, &[], |_, label| Exit::leave(label), |_, label| Exit::leave(label));
                }
                open.hoisted.extend(out.finish());
                open.guarded = Some(element);
                if let Some(guard) = open.hoisted.last_mut() {
                    add_to_guard(self.function, guard, inst);
                }
                return;
            }
            _ => {
                let runs = open.bounds.map_or(true.into(), |bounds| out.op(Op::Lt, bounds));
                let check = |out: &mut Builder<'_>, label| {
                    out.push(inst);
                    Exit::leave(label)
                };
                out.branch(runs, &[], check, |_, label| Exit::leave(label));
            }
        }
        open.hoisted.extend(out.finish());
    }
}

fn is_in_range(builder: &mut Builder<'_>, place: &Place) -> Value {
    let mut in_range = true.into();
    if let Root::Resource(param) = place.root {
        let len = builder.descriptor(param, Descriptor::LEN);
        in_range = builder.op(Op::Lt, [place.coords[0], len]);
    }
    place.indices.iter().fold(in_range, |in_range, index| {
        let below = builder.op(Op::Lt, [index.value, index.len.into()]);
        builder.op(Op::And, [in_range, below])
    })
}

/// Makes a load one more result of a branch, which gives zero when it is not taken.
fn add_to_guard(function: &mut Function, guard: &mut Inst, mut load: Inst) {
    let InstKind::If { then, otherwise, .. } = &mut guard.kind else { return };
    let loaded = function.new_var(load.results[0].ty);
    guard.results.push(mem::replace(&mut load.results[0], loaded));
    then.insts.push(load);
    for (arm, value) in [(then, loaded.into()), (otherwise, Constant::zero(loaded.ty).into())] {
        if let Exit::Break(_, values) = &mut arm.exit {
            values.push(value);
        }
    }
}
