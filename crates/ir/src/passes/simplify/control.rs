//! Branches, blocks and loops: those that are settled go, small branches become selects, and a value that is the same
//! on every path is used directly.

use std::mem;

use super::{Simplifier, Stage, facts::Mark, range::Range};
use crate::{
    Exit, Inst, InstKind, Label, Op, Region, Value, Var, Vars,
    passes::cost::{cost, is_speculable},
};

/// The most that both arms of a branch and the selects of its results may cost, for all of it to be run.
const SELECT_BUDGET: u32 = 16;

/// What is known of the exits that name one label.
#[derive(Clone, Default)]
pub struct Target {
    /// For a loop: each carried value's parameter and first value, if no continue gives it anything else.
    unchanged: Vec<Option<(Var, Value)>>,
    is_continued: bool,
    /// Whether the loop is counted, so that a continue may give its results.
    is_counted: bool,
    /// What the exits emitted so far give for each result, if there has been one.
    results: Option<Vec<Arrival>>,
}

#[derive(Clone, Copy)]
struct Arrival {
    /// If it is the same from every exit.
    value: Option<Value>,
    range: Range,
}

/// Looks ahead at how each loop continues.
pub fn survey(body: &Region, label_count: u32) -> Vec<Target> {
    let mut targets = vec![Target::default(); label_count as usize];
    body.for_each_region(&mut |region| {
        for inst in &region.insts {
            if let InstKind::Loop { init, body } | InstKind::For { init, body, .. } = &inst.kind {
                let carried = &body.params[body.params.len() - init.len()..];
                let target = &mut targets[body.label.0 as usize];
                target.unchanged = carried.iter().zip(init).map(|(&param, &first)| Some((param, first))).collect();
                target.is_counted = matches!(inst.kind, InstKind::For { .. });
            }
        }
        if let Exit::Continue(label, values) = &region.exit {
            let target = &mut targets[label.0 as usize];
            target.is_continued = true;
            for (unchanged, &next) in target.unchanged.iter_mut().zip(values) {
                unchanged.take_if(|&mut (param, first)| next != param.into() && next != first);
            }
        }
    });
    targets
}

fn falls_through(arm: &Region) -> bool {
    arm.exit.label() == Some(arm.label)
}

impl Simplifier<'_> {
    /// Rebuilds a region that stays one.
    pub(super) fn region(&mut self, region: &mut Region) {
        let start = self.out.len();
        let exit = self.contents(region);
        self.close(region, start, exit);
    }

    fn contents(&mut self, region: &mut Region) -> Exit {
        self.sequence(mem::take(&mut region.insts), mem::replace(&mut region.exit, Exit::Unreachable))
    }

    /// Gives a region the instructions emitted since `start`, and its exit.
    fn close(&mut self, region: &mut Region, start: usize, exit: Exit) {
        match &exit {
            Exit::Break(label, values) => self.arrive(*label, values),
            Exit::Continue(label, values) if self.targets[label.0 as usize].is_counted => self.arrive(*label, values),
            _ => {}
        }
        (region.insts, region.exit) = (self.out.split_off(start), exit);
    }

    fn arrive(&mut self, label: Label, values: &[Value]) {
        let arrivals = values.iter().map(|&value| Arrival { value: Some(value), range: self.facts.range(value) });
        merge(&mut self.targets[label.0 as usize].results, arrivals);
    }

    /// Emits an instruction that has regions. Gives an exit if the thread never comes to the next instruction.
    pub(super) fn control(&mut self, mut inst: Inst) -> Option<Exit> {
        let (mark, start) = (self.facts.mark(), self.out.len());
        match &mut inst.kind {
            InstKind::If { .. } => return self.branch(inst),
            InstKind::Block(body) => {
                let exit = self.contents(body);
                if self.targets[body.label.0 as usize].results.is_none() {
                    return self.flow_out(body.label, exit, &inst.results);
                }
                self.close(body, start, exit);
            }
            InstKind::Loop { init, body } if !self.targets[body.label.0 as usize].is_continued => {
                self.replacements.insert_all(&mem::take(&mut body.params), init);
                let InstKind::Loop { body, .. } = inst.kind else { return None };
                return self.control(Inst { kind: InstKind::Block(body), ..inst });
            }
            InstKind::Loop { init, body } => self.loop_body(body, init),
            InstKind::For { start, end, init, body } => {
                if self.facts.is_at_most(*end, 0, *start) {
                    self.replacements.insert_all(&inst.results, init);
                    return None;
                }
                self.arrive(body.label, init);
                let counter = body.params[0];
                self.facts.define(counter, None, Range::of(counter.ty));
                self.facts.assume_at_most(*start, 0, counter.into());
                self.facts.assume_at_most(counter.into(), 1, *end);
                self.loop_body(body, init);
            }
            _ => {}
        }
        self.facts.forget_since(mark);
        self.finish(inst, mark)
    }

    fn loop_body(&mut self, body: &mut Region, init: &[Value]) {
        let unchanged = mem::take(&mut self.targets[body.label.0 as usize].unchanged);
        let carried = &body.params[body.params.len() - init.len()..];
        for ((&param, &first), unchanged) in carried.iter().zip(init).zip(unchanged) {
            self.facts.define(param, None, Range::of(param.ty));
            if unchanged.is_some() {
                self.replacements.insert(param, first);
            }
        }
        self.memory.enter_loop(body);
        self.region(body);
    }

    /// Emits an instruction whose regions have been rebuilt since `mark`.
    fn finish(&mut self, inst: Inst, mark: Mark) -> Option<Exit> {
        let mut results = None;
        for region in inst.kind.regions() {
            if let Some(arrivals) = self.targets[region.label.0 as usize].results.take() {
                merge(&mut results, arrivals.into_iter());
            }
        }
        for (&var, arrival) in inst.results.iter().zip(results.iter().flatten()) {
            self.facts.define(var, None, arrival.range);
            if let Some(value) = arrival.value.filter(|&value| self.facts.is_older_than(value, mark)) {
                self.replacements.insert(var, value);
            }
        }
        self.out.push(inst);
        results.is_none().then_some(Exit::Unreachable)
    }

    /// Carries on after a region whose instructions have joined those around it.
    fn flow_out(&mut self, label: Label, exit: Exit, results: &[Var]) -> Option<Exit> {
        match exit {
            Exit::Break(target, values) if target == label => {
                self.replacements.insert_all(results, &values);
                None
            }
            further => Some(further),
        }
    }

    fn splice(&mut self, mut arm: Box<Region>, results: &[Var]) -> Option<Exit> {
        let exit = self.contents(&mut arm);
        self.flow_out(arm.label, exit, results)
    }

    fn arm(&mut self, arm: &mut Region, condition: Value, truth: bool) {
        let mark = self.facts.mark();
        self.facts.assume(condition, truth);
        self.region(arm);
        self.facts.forget_since(mark);
    }

    fn branch(&mut self, inst: Inst) -> Option<Exit> {
        let Inst { kind: InstKind::If { mut condition, mut then, mut otherwise }, results, site } = inst else {
            return None;
        };
        if let Some((Op::Not, [negated, ..])) = self.facts.definition(condition) {
            (condition, then, otherwise) = (self.facts.settle(negated), otherwise, then);
        }
        if let Value::Const(truth) = self.decide(condition) {
            return self.splice(if truth.is_true() { then } else { otherwise }, &results);
        }

        // If one arm leaves, the other's code moves after the branch, where what it learns lasts.
        let weight = |arm: &Region| (falls_through(arm), arm.insts.len(), matches!(arm.exit, Exit::Continue(..)));
        if !falls_through(&then) || !falls_through(&otherwise) {
            let leaves_if = weight(&then) <= weight(&otherwise);
            let (leaving, staying) = if leaves_if { (&mut then, &mut otherwise) } else { (&mut otherwise, &mut then) };
            self.arm(leaving, condition, leaves_if);
            let label = self.function.new_label();
            let empty = Region { label, params: Vars::new(), insts: vec![], exit: Exit::leave(label) };
            let rest = mem::replace(staying, Box::new(empty));
            self.out.push(Inst { kind: InstKind::If { condition, then, otherwise }, results: Vars::new(), site });
            self.facts.assume(condition, !leaves_if);
            return self.splice(rest, &results);
        }

        let mark = self.facts.mark();
        self.arm(&mut then, condition, true);
        self.arm(&mut otherwise, condition, false);
        if !self.is_worth_selecting(&then, &otherwise) {
            return self.finish(Inst { kind: InstKind::If { condition, then, otherwise }, results, site }, mark);
        }
        // The arms' code is simplified again, now with no assumption about the condition.
        let (first, second) = (self.contents(&mut then), self.contents(&mut otherwise));
        self.site = site;
        for (&var, (&a, &b)) in results.iter().zip(first.values().iter().zip(second.values())) {
            let selected = self.op(Op::Select, [condition, a, b]);
            self.replacements.insert(var, selected);
        }
        None
    }

    fn is_worth_selecting(&self, then: &Region, otherwise: &Region) -> bool {
        let selects = then.exit.values().iter().zip(otherwise.exit.values()).filter(|(a, b)| a != b).count() as u32;
        let mut code = then.insts.iter().chain(&otherwise.insts);
        if !falls_through(then) || !falls_through(otherwise) {
            false
        } else if then.insts.is_empty() && otherwise.insts.is_empty() {
            true
        } else {
            self.stage == Stage::Early
                && then.insts.len() + otherwise.insts.len() <= 2 * SELECT_BUDGET as usize
                && code.clone().all(|inst| is_speculable(&inst.kind))
                && code.by_ref().map(|inst| cost(&inst.kind)).sum::<u32>() + selects <= SELECT_BUDGET
        }
    }
}

fn merge(results: &mut Option<Vec<Arrival>>, arrivals: impl Iterator<Item = Arrival>) {
    let Some(results) = results else { return *results = Some(arrivals.collect()) };
    for (result, arrival) in results.iter_mut().zip(arrivals) {
        let value = result.value.filter(|_| result.value == arrival.value);
        *result = Arrival { value, range: result.range.join(arrival.range) };
    }
}
