//! The way back: walks a trail from its end, and emits the cotangents.

use std::collections::{BTreeMap, BTreeSet};

use umbel_ir::{AtomicOp, Builder, Direction, Exit, InstKind, Op, Value, Values};

use super::{
    Access, Reverse,
    trail::{Arm, Node, Step, Trail},
};
use crate::{Result, rule, table::Change, try_region, zero};

/// What has reached each node so far, within one region.
#[derive(Default)]
pub struct Cotangents(BTreeMap<Node, Change>);

impl Cotangents {
    pub fn add(&mut self, out: &mut Builder<'_>, node: Option<Node>, mut change: Change) {
        let Some(node) = node.filter(|node| change.value != zero(node.ty)) else { return };
        if let Some(before) = self.0.get(&node) {
            change =
                Change { value: out.op(Op::Add, [before.value, change.value]), masked: before.masked && change.masked };
        }
        self.0.insert(node, change);
    }

    pub fn take(&mut self, node: Option<Node>) -> Option<Change> {
        self.0.remove(&node?)
    }
}

impl<'a> Reverse<'a> {
    pub fn backward(&mut self, out: &mut Builder<'_>, trail: Trail<'a>, sums: &mut Cotangents) -> Result<()> {
        for (_, step) in &trail {
            if let Step::Declare(local) = step {
                out.inst(InstKind::Declare(*local), &[]);
            }
        }
        for (site, step) in trail.into_iter().rev() {
            out.site = site;
            match step {
                Step::Branch { condition, arms, results, first_inside } => {
                    self.back_through_branch(out, condition, arms, &results, first_inside, sums)?;
                }
                Step::Loop(repeat) => self.back_through_loop(out, &repeat, sums)?,
                step => self.back_through(out, step, sums)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn back_through(&self, out: &mut Builder<'_>, step: Step<'_>, sums: &mut Cotangents) -> Result<()> {
        match step {
            Step::Linear { operand, partial, result } => {
                if let Some(&change) = sums.0.get(&result) {
                    let change = partial.apply(out, change, operand.ty);
                    sums.add(out, Some(operand), change);
                }
            }
            Step::Load(place, access, node) => match (sums.take(Some(node)), access) {
                (None, _) => {}
                (Some(change), Access::OneThread) => {
                    let before = out.load(place.clone(), node.ty);
                    let sum = out.op(Op::Add, [before, change.value]);
                    out.store(place, sum);
                }
                (Some(Change { value, .. }), Access::AnyThread) => {
                    out.inst(InstKind::Atomic { op: AtomicOp::Apply(Op::Add), place, value }, &[node.ty]);
                }
            },
            // What was there before had no part in what followed. Of threads that stored the same, one takes it all.
            Step::Store(place, access, ty, node) => {
                let taken = if access == Access::OneThread {
                    let taken = out.load(place.clone(), ty);
                    out.store(place, zero(ty));
                    taken
                } else {
                    out.inst(InstKind::Atomic { op: AtomicOp::Exchange, place, value: zero(ty) }, &[ty])[0]
                };
                sums.add(out, node, Change::any(taken));
            }
            Step::AtomicAdd(place, node) => {
                let change = Change::any(out.load(place, node.ty));
                sums.add(out, Some(node), change);
            }
            Step::Barrier => drop(out.inst(InstKind::Barrier, &[])),
            Step::Rule { callee, point, arguments, results } => {
                let changes: Vec<_> =
                    results.iter().map(|&(ty, node)| sums.take(node).unwrap_or(Change::any(zero(ty)))).collect();
                let vector: Values = changes.iter().map(|change| change.value).collect();
                let carried = rule::apply(out, self.copier.callees, callee, &point, &vector, Direction::Reverse)?;
                // The user's rule knows nothing of masks, and may give NaN for results that went unused.
                let is_masked = changes.iter().all(|change| change.masked);
                let is_unused = vector.iter().filter(|value| value.ty().is_float()).fold(true.into(), |all, &value| {
                    let is_zero = out.op(Op::Eq, [value, zero(value.ty())]);
                    out.op(Op::And, [all, is_zero])
                });
                for (node, mut value) in arguments.into_iter().zip(carried).filter(|(node, _)| node.is_some()) {
                    if is_masked {
                        let is_nan = out.op(Op::Ne, [value, value]);
                        let is_spurious = out.op(Op::And, [is_unused, is_nan]);
                        value = out.op(Op::Select, [is_spurious, zero(value.ty()), value]);
                    }
                    sums.add(out, node, Change::any(value));
                }
            }
            Step::Declare(_) | Step::Branch { .. } | Step::Loop(_) => {}
        }
        Ok(())
    }

    fn back_through_branch(
        &mut self,
        out: &mut Builder<'_>,
        condition: Value,
        [first, second]: [Arm<'a>; 2],
        results: &[Option<Node>],
        first_inside: u32,
        sums: &mut Cotangents,
    ) -> Result<()> {
        let site = out.site;
        let changes: Vec<_> = results.iter().map(|&node| sums.take(node)).collect();
        let mut walk = |arm: Arm<'a>| {
            let mut inside = Cotangents::default();
            let region = try_region(out, &[], |out, _, _| {
                for (&node, change) in arm.results.iter().zip(&changes) {
                    change.iter().for_each(|&change| inside.add(out, node, change));
                }
                self.backward(out, arm.trail, &mut inside).map(|()| Exit::Unreachable)
            })?;
            Ok((region, inside.0))
        };
        let mut arms = [walk(first)?, walk(second)?];
        let reached = arms.iter().flat_map(|(_, inside)| inside.keys().copied());
        let reached: BTreeSet<_> = reached.filter(|node| node.id < first_inside).collect();
        for (region, inside) in &mut arms {
            let values = reached.iter().map(|node| inside.get(node).map_or(zero(node.ty), |change| change.value));
            region.exit = Exit::Break(region.label, values.collect());
        }
        let [(then, first), (otherwise, second)] = arms;
        let types: Vec<_> = reached.iter().map(|node| node.ty).collect();
        out.site = site;
        for (node, value) in reached.into_iter().zip(out.inst(InstKind::If { condition, then, otherwise }, &types)) {
            let masked = [&first, &second].iter().any(|inside| inside.get(&node).is_none_or(|change| change.masked));
            sums.add(out, Some(node), Change { value, masked });
        }
        Ok(())
    }
}
