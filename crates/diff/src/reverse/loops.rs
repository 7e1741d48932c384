//! Loops that are not written out: the plain run on the way forward, and the replay on the way back.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use rustc_hash::FxHashSet;
use umbel_ir::{Builder, Exit, FaultKind, Inst, InstKind, LocalId, Op, Region, Root, Scalar, Value, Values, Var};

use super::{
    Reverse,
    backward::Cotangents,
    checkpoints::{Checkpoints, State, copy_local},
    sweep::undeclared,
    trail::{Loop, OuterLocal, Step},
};
use crate::{
    Result,
    activity::check_all,
    copy::memory,
    structure::{rounds, stop},
    table::Change,
    try_region, types, zero,
};

/// What a loop's body uses that is not its own: variables, and locals with whether it writes them.
fn captures(body: &Region) -> (BTreeSet<Var>, BTreeMap<LocalId, bool>) {
    let (mut vars, mut locals) = (BTreeSet::new(), BTreeMap::new());
    body.for_each_operand(&mut |value| vars.extend(value.var()));
    body.for_each_inst(&mut |inst| {
        if let Some(Root::Local(local)) = memory(&inst.kind) {
            *locals.entry(local).or_default() |= matches!(inst.kind, InstKind::Store(..));
        }
    });
    body.for_each_region(&mut |region| {
        for var in region.params.iter().chain(region.insts.iter().flat_map(|inst| &inst.results)) {
            vars.remove(var);
        }
        for inst in &region.insts {
            if let InstKind::Declare(local) = inst.kind {
                locals.remove(&local);
            }
        }
    });
    (vars, locals)
}

impl<'a> Reverse<'a> {
    /// Whether the walk back has anything to do in a loop.
    fn has_steps(&self, inst: &Inst, body: &Region) -> bool {
        let mut found = inst.results.iter().any(|&var| self.activity.is_active(var));
        body.for_each_inst(&mut |inst| {
            found |= inst.results.iter().any(|&var| self.activity.is_active(var))
                || memory(&inst.kind).is_some_and(|root| self.activity.is_shadowed(root))
                || self.keeps_barriers && inst.kind == InstKind::Barrier;
        });
        found
    }

    /// Runs a loop, and counts its rounds.
    pub fn run_loop(
        &mut self,
        out: &mut Builder<'_>,
        inst: &Inst,
        [start, end]: [Value; 2],
        init: &[Value],
        body: &'a Region,
    ) -> Result<Option<Step<'a>>> {
        if !self.has_steps(inst, body) {
            self.copier.inst(out, inst);
            self.define(&inst.results);
            return Ok(None);
        }
        check_all(body, |inst| {
            matches!(inst.kind, InstKind::Warp(..)).then_some(
                "reverse mode cannot replay a warp operation in a loop, whose lanes may be at different rounds; \
                 move it out of the loop",
            )
        })?;
        out.site = inst.site;
        let (vars, locals) = captures(body);
        let captures =
            vars.into_iter().map(|var| (var, self.copier.value(var.into()), self.node(var.into()))).collect();
        let locals = locals.into_iter().map(|(source, is_written)| self.snapshot(out, source, is_written)).collect();
        let (init_nodes, init) = (init.iter().map(|&value| self.node(value)).collect(), self.copier.values(init));

        // The last value that it carries is the counter of the round after the one that broke.
        let (insts, condition) = stop(body);
        let carried: Values = init.iter().copied().chain([end]).collect();
        let params = types([start].into_iter().chain(carried.iter().copied()));
        let copy = out.region(&params, |out, label, params| {
            self.copier.bind(&body.params, params);
            insts.iter().for_each(|inst| self.copier.inst(out, inst));
            out.site = inst.site;
            let next = |last| self.copier.values(body.exit.values()).into_iter().chain([last]).collect();
            if let Some(condition) = condition {
                let after = out.op(Op::Add, [params[0], crate::number(start.ty(), 1.0)]);
                out.exit_if(self.copier.value(condition), Exit::Break(label, next(after)));
            }
            Exit::Continue(label, next(end))
        });
        let results = out.inst(InstKind::For { start, end, init: carried, body: copy }, &params[1..]);
        self.copier.bind(&inst.results, &results);
        let reached = if condition.is_some() { results[init.len()] } else { end };
        let most_rounds = rounds(start, end).unwrap_or(u64::MAX);
        let rounds = self.count(out, start, reached);
        let results = self.define(&inst.results);
        Ok(Some(Step::Loop(Box::new(Loop {
            body,
            start,
            rounds,
            most_rounds,
            init,
            init_nodes,
            results,
            captures,
            locals,
        }))))
    }

    /// The rounds from `start` up to `end`, as a `u32`.
    fn count(&self, out: &mut Builder<'_>, start: Value, end: Value) -> Value {
        if let Some(rounds) = rounds(start, end).and_then(|rounds| u32::try_from(rounds).ok()) {
            return rounds.into();
        }
        let end = out.op(Op::Max, [start, end]);
        let distance = out.op(Op::Sub, [end, start]);
        let distance = out.cast(distance, start.ty().unsigned());
        if start.ty().bits() == 64 {
            let fits = out.op(Op::Le, [distance, u64::from(u32::MAX).into()]);
            out.check(fits, FaultKind::Rounds, [u32::MAX.into(); 2]);
        }
        out.cast(distance, Scalar::U32)
    }

    fn snapshot(&mut self, out: &mut Builder<'_>, source: LocalId, is_written: bool) -> OuterLocal {
        let mut at_entry = self.copier.locals[&source];
        if !self.steady.contains(&source) {
            let live =
                mem::replace(&mut at_entry, undeclared(out, self.copier.source.locals[source.index()].layout.clone()));
            self.snapshots.push(at_entry);
            copy_local(out, live, at_entry);
        }
        OuterLocal { source, at_entry, shadow: self.shadows.get(&Root::Local(source)).copied(), is_written }
    }

    /// Binds the body's parameters for one round, counted from 0.
    fn start_round(&mut self, out: &mut Builder<'_>, repeat: &Loop<'_>, round: Value, carried: &[Value]) {
        let round = out.cast(round, repeat.start.ty());
        let counter = if repeat.start == zero(round.ty()) { round } else { out.op(Op::Add, [repeat.start, round]) };
        self.copier.bind(&repeat.body.params[..1], &[counter]);
        self.copier.bind(&repeat.body.params[1..], carried);
    }

    /// A loop over the rounds from the last to the first. It carries the cotangents of the loop's own values, and the
    /// sums of those of its captures.
    pub fn back_through_loop(&mut self, out: &mut Builder<'_>, repeat: &Loop<'a>, sums: &mut Cotangents) -> Result<()> {
        let Loop { body, rounds, .. } = *repeat;
        let (site, params, insts) = (out.site, &body.params[1..], stop(body).0);
        let is_active = |&at: &usize| repeat.results[at].is_some() || self.activity.is_active(params[at]);
        let carried: Vec<_> = (0..params.len()).filter(is_active).collect();
        let captured: BTreeSet<_> = repeat.captures.iter().filter_map(|&(_, _, node)| node).collect();
        let last = carried.iter().map(|&at| sums.take(repeat.results[at]).map_or(zero(params[at].ty), |sum| sum.value));
        let init: Values = last.chain(captured.iter().map(|node| zero(node.ty))).collect();

        for &(var, value, node) in &repeat.captures {
            self.copier.bind(&[var], &[value]);
            self.nodes[var.index()] = node;
        }
        for local in &repeat.locals {
            self.copier.locals.insert(local.source, local.at_entry);
            self.shadows.extend(local.shadow.map(|shadow| (Root::Local(local.source), shadow)));
        }
        let (written, steady): (Vec<_>, Vec<_>) = repeat.locals.iter().partition(|local| local.is_written);
        self.steady = steady.iter().map(|local| local.source).collect::<FxHashSet<_>>();
        self.copier.replay = Some(self.changed);
        let first = State { values: repeat.init.clone(), locals: written.iter().map(|local| local.at_entry).collect() };
        let checkpoints = Checkpoints::declare(out, first, rounds, repeat.most_rounds);

        let param_types = types([rounds].into_iter().chain(init.iter().copied()));
        let replay = try_region(out, &param_types, |out, label, values| {
            let (done, (changes, totals)) = (values[0], values[1..].split_at(carried.len()));
            let mut working = vec![];
            for local in &written {
                working.push(out.local(self.copier.source.locals[local.source.index()].layout.clone()));
                self.copier.locals.insert(local.source, working[working.len() - 1]);
            }
            let (round, state) = checkpoints.restore(out, done, &working, |out, round, state| {
                self.start_round(out, repeat, round, state);
                insts.iter().for_each(|inst| self.copier.inst(out, inst));
                out.site = site;
                self.copier.values(body.exit.values())
            });
            self.start_round(out, repeat, round, &state);
            let nodes = self.define(params);
            let trail = self.sweep(out, insts)?;

            out.site = site;
            let mut inside = Cotangents::default();
            for (&at, &change) in carried.iter().zip(changes) {
                inside.add(out, self.node(body.exit.values()[at]), Change::any(change));
            }
            self.backward(out, trail, &mut inside)?;
            out.site = site;
            let mut next: Values =
                carried.iter().map(|&at| inside.take(nodes[at]).map_or(zero(params[at].ty), |sum| sum.value)).collect();
            for (&node, &total) in captured.iter().zip(totals) {
                next.push(inside.take(Some(node)).map_or(total, |sum| out.op(Op::Add, [total, sum.value])));
            }
            Ok(Exit::Continue(label, next))
        })?;
        let results =
            out.inst(InstKind::For { start: 0u32.into(), end: rounds, init, body: replay }, &param_types[1..]);
        let nodes = carried.iter().map(|&at| repeat.init_nodes[at]).chain(captured.into_iter().map(Some));
        nodes.zip(results).for_each(|(node, sum)| sums.add(out, node, Change::any(sum)));
        Ok(())
    }
}
