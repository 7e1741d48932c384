//! Branches, blocks, loops and exits. [`crate::divergence`] explains joins.
//!
//! An exit leaves its values and lanes with its target, and then jumps to the nearest join that parks lanes, or else to
//! the target. A join that finds no lane waiting passes control outwards in the same way.

use std::mem::offset_of;

use umbel_ir::{Exit, InstKind, Op, Region, Value, Var};

use super::{
    Emitter,
    entry::LAUNCH,
    lanes::Lanes,
    reg::{Elem, Reg, Ty},
    writer::{Block, Odds, Slot},
};
use crate::{abi::Launch, divergence::Join};

/// A join that control has not reached yet.
#[derive(Clone)]
pub(super) struct Open {
    /// `None` for the start of a divergent branch's second arm.
    join: Option<Join>,
    block: Block,
    parks: bool,
    values: Vec<Slot>,
    /// The lanes that have arrived, unless all that set out will.
    arrived: Option<Slot>,
    /// The lanes that set out.
    entered: Lanes,
    /// Whether an exit to it has been emitted.
    is_visited: bool,
}

impl<'p> Emitter<'p> {
    /// Opens a join that defines `vars`.
    fn open(&mut self, join: Join, vars: &[Var]) {
        let divergence = &self.plan.divergence;
        let values: Vec<_> = vars.iter().map(|&var| self.w.slot(self.ty(var.ty, divergence.varies(var)))).collect();
        let arrived = divergence.leaks(join).then(|| self.w.slot(self.mask_ty()));
        let parks = divergence.parks(join);
        if parks {
            values.iter().chain(&arrived).for_each(|&slot| self.w.set(slot, Reg::int(slot.ty, 0)));
        }
        let block = self.w.new_block();
        let entered = self.mask.clone();
        self.open.push(Open { join: Some(join), block, parks, values, arrived, entered, is_visited: false });
    }

    /// Goes on at the innermost join, if any lane has arrived there.
    fn close(&mut self) -> Open {
        let open = self.open.pop().expect("each join is closed once");
        self.w.enter(open.block);
        self.take_mask(&open);
        if open.parks && open.arrived.is_some() {
            let mask = self.active();
            let (any, outer) = (self.any(mask), self.nearest_parked(0));
            self.w.proceed_if(any, outer, Odds::Even);
        }
        open
    }

    fn take_mask(&mut self, open: &Open) {
        self.mask = open.arrived.map_or(open.entered.clone(), |slot| Lanes::Vector(self.w.get(slot)));
    }

    fn take_values(&mut self, open: &Open, vars: &[Var]) {
        for (&var, &slot) in vars.iter().zip(&open.values) {
            let value = self.w.get(slot);
            self.define(var, Lanes::of(value));
        }
    }

    fn finish(&mut self, results: &[Var]) {
        let open = self.close();
        self.take_values(&open, results);
    }

    /// The innermost join that parks lanes, but no further out than the one at `limit`.
    fn nearest_parked(&self, limit: usize) -> Block {
        self.open[limit..].iter().rfind(|open| open.parks).unwrap_or(&self.open[limit]).block
    }

    /// Leaves the active lanes with a join. With `only`, what lanes outside that mask have left there is kept.
    fn arrive(&mut self, open: &Open, values: &[Value], only: Option<&Lanes>) {
        for (&slot, &value) in open.values.iter().zip(values) {
            let lanes = self.value(value);
            let mut value = if slot.ty.lanes == 1 { self.reg(&lanes) } else { self.vector(&lanes) };
            if let Some(only) = only {
                let (mask, earlier) = (self.vector(only), self.w.get(slot));
                value = self.blend(mask, value, earlier);
            }
            self.w.set(slot, value);
        }
        if let Some(slot) = open.arrived {
            let mut mask = self.active();
            if only.is_some() {
                let earlier = self.w.get(slot);
                mask = self.w.binary("or", mask, earlier);
            }
            self.w.set(slot, mask);
        }
    }

    /// Takes an exit, and returns where control goes. `unarrived` holds the active lanes, and none that is already
    /// at the target.
    fn exit(&mut self, exit: &Exit, unarrived: &Lanes) -> Option<Block> {
        let target = self.plan.divergence.target(exit)?;
        let position = self.open.iter().rposition(|open| open.join == Some(target))?;
        let open = self.open[position].clone();
        self.open[position].is_visited = true;
        let follows_others = open.parks && (open.is_visited || in_loop(&self.open[position + 1..]));
        self.arrive(&open, exit.values(), follows_others.then_some(unarrived));
        Some(self.nearest_parked(position))
    }

    fn region(&mut self, region: &'p Region) {
        self.insts(&region.insts);
        self.leave(&region.exit, &self.mask.clone());
    }

    fn leave(&mut self, exit: &Exit, unarrived: &Lanes) {
        match self.exit(exit, unarrived) {
            Some(block) => self.w.jump(block),
            None => self.w.line("unreachable"),
        }
    }

    pub(super) fn block(&mut self, body: &'p Region, results: &[Var]) {
        self.open(Join::End(body.label), results);
        self.region(body);
        self.finish(results);
    }

    pub(super) fn branch(&mut self, condition: Value, then: &'p Region, otherwise: &'p Region, results: &[Var]) {
        let (entered, second) = (self.mask.clone(), self.w.new_block());
        self.open(Join::End(then.label), results);
        let condition = self.value(condition);
        if let Some(flag) = condition.uniform() {
            self.w.proceed_if(flag, second, Odds::Even);
            self.region(then);
            self.w.enter(second);
            self.mask = entered;
            self.region(otherwise);
        } else {
            let waiting = Open {
                join: None,
                block: second,
                parks: true,
                values: vec![],
                arrived: None,
                entered: entered.clone(),
                is_visited: false,
            };
            self.open.push(waiting);
            self.divergent_arm(&condition, true, then, true);
            self.close();
            let divergence = &self.plan.divergence;
            let leads = is_slight(then) && divergence.target(&then.exit) != divergence.target(&otherwise.exit);
            self.divergent_arm(&condition, false, otherwise, leads);
        }
        self.finish(results);
    }

    /// An arm `leads` if the other has taken no lane to its target. Its values may then be left there for the lanes of
    /// both, which often spares the arm's own mask.
    fn divergent_arm(&mut self, condition: &Lanes, wanted: bool, arm: &'p Region, leads: bool) {
        let both = self.mask.clone();
        self.mask = self.restrict(condition, wanted);
        if !is_slight(arm) {
            let mask = self.active();
            let (any, skip) = (self.any(mask), self.nearest_parked(0));
            self.w.proceed_if(any, skip, Odds::Even);
        } else if leads {
            self.insts(&arm.insts);
            return self.leave(&arm.exit, &both);
        }
        self.region(arm);
    }

    pub(super) fn repeat(&mut self, init: &[Value], body: &'p Region, results: &[Var]) {
        let anchors = self.drop_anchors(body);
        self.open(Join::End(body.label), results);
        self.open(Join::Next(body.label), &body.params);
        let (next, head) = (self.open[self.open.len() - 1].clone(), self.w.new_block());
        self.arrive(&next, init, None);
        let (was_whole, is_whole) = (self.is_whole, self.stays_whole(body));
        self.is_whole = is_whole;
        if !is_whole {
            self.cut();
        }
        self.w.jump(head);
        self.divide_if_barrier(body);
        self.w.enter(head);
        self.take_mask(&next);
        self.take_values(&next, &body.params);
        if let Some(slot) = next.arrived.filter(|_| next.parks) {
            self.w.set(slot, Reg::int(slot.ty, 0));
        }
        self.region(body);
        self.close();
        if !self.plan.brief.contains(&body.label) {
            let stop = self.w.load_constant(Ty::PTR, LAUNCH, offset_of!(Launch, stop));
            let stop =
                self.w.inst(Elem::I8.times(1), format_args!("load atomic volatile i8, {stop} monotonic, align 1"));
            let go_on = self.w.compare("icmp eq", stop, Reg::int(stop.ty, 0));
            self.w.proceed_if(go_on, self.stopped, Odds::Likely);
        }
        self.w.jump(head);
        self.is_whole = was_whole;
        anchors.iter().for_each(|anchor| drop(self.moved.remove(anchor)));
        self.finish(results);
    }
}

pub(super) fn loops(open: &[Open]) -> usize {
    open.iter().filter(|open| matches!(open.join, Some(Join::Next(_)))).count()
}

pub(super) fn in_loop(open: &[Open]) -> bool {
    loops(open) > 0
}

/// Whether an arm is harmless with no lane active, and cheaper than asking.
fn is_slight(arm: &Region) -> bool {
    let harmless = |kind: &InstKind| matches!(kind, InstKind::Op(op, _) if !matches!(op, Op::Div | Op::Rem | Op::Sqrt));
    arm.insts.len() <= 8 && arm.insts.iter().all(|inst| harmless(&inst.kind))
}
