//! Barriers under any control flow. The code is cut into states at each barrier and at each jump around one. A thread
//! runs states until it waits or ends; then the whole block meets at one barrier, and goes round again.

use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    formula::{for_each_operand_mut, formula},
    uniform_barriers::{end_unless_any, has_barrier},
};
use crate::{
    Builder, Constant, Exit, Function, Inst, InstKind, Label, LocalId, Op, Place, Region, Root, Scalar, Site, Value,
    Values, Var, Variable,
};

/// Set in the number of the next state while a thread waits.
const WAITING: u32 = 1 << 31;
const ENDED: u32 = u32::MAX;

/// Moves the code of `body` to `builder`, and gives the body's new exit.
pub(super) fn run_as_states(builder: &mut Builder, body: &mut Region, vote: Place) -> Exit {
    let next = Place::fixed(Root::Local(builder.local(Scalar::U32.into())), 0);
    let open = empty_state(builder.function);
    let mut machine = Machine {
        function: builder.function,
        next: next.clone(),
        homes: FxHashMap::default(),
        locals: Vec::new(),
        goals: FxHashMap::from_iter([((body.label, false), (ENDED, Vec::new()))]),
        states: Vec::new(),
        open: (0, open),
        numbers: 0,
    };
    machine.region(body, ENDED);
    let states = machine.connect();
    for local in machine.locals {
        builder.inst(InstKind::Declare(local), &[]);
    }
    let leave = |_: &mut Builder, label| Exit::leave(label);
    let rounds = builder.region(&[Scalar::U32], |builder, rounds, round| {
        // The states are in program order, so only a loop's next round needs another pass over them.
        let pass = builder.region(&[], |builder, pass, _| {
            for (number, state) in states {
                let current = builder.load(next.clone(), Scalar::U32);
                let due = builder.op(Op::Eq, [current, number.into()]);
                let run = |builder: &mut Builder, label| {
                    builder.inst(InstKind::Block(state.into()), &[]);
                    Exit::leave(label)
                };
                builder.branch(due, &[], run, leave);
            }
            let current = builder.load(next.clone(), Scalar::U32);
            let waits = builder.op(Op::Le, [WAITING.into(), current]);
            builder.exit_if(waits, Exit::leave(pass));
            Exit::Continue(pass, Values::new())
        });
        builder.inst(InstKind::Loop { init: Values::new(), body: pass }, &[]);
        let current = builder.load(next.clone(), Scalar::U32);
        let alive = builder.op(Op::Ne, [current, ENDED.into()]);
        let resumed =
            formula(builder, [current, alive], |[state, alive]| state.unless(alive, state - i64::from(WAITING)));
        builder.store(next.clone(), resumed);
        end_unless_any(builder, alive, round[0], &vote, body.label);
        Exit::Continue(rounds, Values::from_slice(&[builder.op(Op::Add, [round[0], 1u32.into()])]))
    });
    builder.inst(InstKind::Loop { init: Values::from_slice(&[1u32.into()]), body: rounds }, &[]);
    Exit::Unreachable
}

fn empty_state(function: &mut Function) -> Region {
    let label = function.new_label();
    Region { label, params: Default::default(), insts: Vec::new(), exit: Exit::leave(label) }
}

fn store(place: Place, value: Value) -> Inst {
    Inst { kind: InstKind::Store(place, value), results: Default::default(), site: Site::default() }
}

struct Machine<'f> {
    function: &'f mut Function,
    /// The number of the thread's next state.
    next: Place,
    /// Where values wait between states.
    homes: FxHashMap<Var, Place>,
    /// The locals that must outlive a state.
    locals: Vec<LocalId>,
    /// For a break or a continue to a label, the state that it goes to and the variables that it defines.
    goals: FxHashMap<(Label, bool), (u32, Vec<Var>)>,
    states: Vec<(u32, Region)>,
    /// The state that is being written.
    open: (u32, Region),
    numbers: u32,
}

impl Machine<'_> {
    fn number(&mut self) -> u32 {
        self.numbers += 1;
        self.numbers
    }

    fn home(&mut self, var: Var) -> Place {
        let new = || {
            self.function.locals.push(Variable { layout: var.ty.into() });
            let local = LocalId(self.function.locals.len() as u32 - 1);
            self.locals.push(local);
            Place::fixed(Root::Local(local), 0)
        };
        self.homes.entry(var).or_insert_with(new).clone()
    }

    fn op<const N: usize>(&mut self, op: Op, operands: [Value; N]) -> Value {
        let mut builder = Builder::new(self.function);
        let value = builder.op(op, operands);
        self.open.1.insts.extend(builder.finish());
        value
    }

    fn assign(&mut self, vars: &[Var], values: &[Value]) {
        for (&var, &value) in vars.iter().zip(values) {
            let home = self.home(var);
            self.open.1.insts.push(store(home, value));
        }
    }

    /// Starts the state `number`, after the open one.
    fn start(&mut self, number: u32) {
        let state = empty_state(self.function);
        self.states.push(mem::replace(&mut self.open, (number, state)));
    }

    /// Ends the open state with a jump, and starts the state `number`.
    fn jump(&mut self, to: Value, number: u32) {
        self.open.1.insts.push(store(self.next.clone(), to));
        self.start(number);
    }

    /// Adds a region's code to the open state and new ones, then starts the state `after`.
    fn region(&mut self, region: &mut Region, after: u32) {
        for mut inst in mem::take(&mut region.insts) {
            if let InstKind::Declare(local) = inst.kind {
                self.locals.push(local);
                self.function.locals[local.index()].layout.for_each_scalar(&mut |offset, ty| {
                    self.open.1.insts.push(store(Place::fixed(Root::Local(local), offset), Constant::zero(ty).into()));
                });
            } else if has_barrier(&inst) {
                self.split(&mut inst);
            } else {
                self.open.1.insts.push(inst);
            }
        }
        if region.exit != Exit::Unreachable {
            self.open.1.exit = region.exit.clone();
        }
        self.start(after);
    }

    fn split(&mut self, inst: &mut Inst) {
        let (first, after) = (self.number(), self.number());
        for region in inst.kind.regions() {
            self.goals.insert((region.label, false), (after, inst.results.to_vec()));
        }
        match &mut inst.kind {
            InstKind::If { condition, then, otherwise } => {
                let second = self.number();
                let arm = self.op(Op::Select, [*condition, first.into(), second.into()]);
                self.jump(arm, first);
                self.region(then, second);
                self.region(otherwise, after);
            }
            InstKind::Block(body) => self.region(body, after),
            InstKind::Loop { init, body } => {
                self.goals.insert((body.label, true), (first, body.params.to_vec()));
                self.assign(&body.params, init);
                self.jump(first.into(), first);
                self.region(body, after);
            }
            InstKind::For { start, end, init, body } => {
                let (round, step) = (self.number(), self.number());
                let (counter, carried) = (body.params[0], body.params[1..].to_vec());
                self.goals.insert((body.label, true), (step, carried.clone()));
                self.assign(&[counter], &[*start]);
                self.assign(&carried, init);
                self.jump(first.into(), first);
                self.assign(&inst.results, &carried.iter().map(|&var| var.into()).collect::<Values>());
                let more = self.op(Op::Lt, [counter.into(), *end]);
                let to = self.op(Op::Select, [more, round.into(), after.into()]);
                self.jump(to, round);
                self.region(body, step);
                let stepped = self.op(Op::Add, [counter.into(), Constant::from_int(counter.ty, 1).into()]);
                self.assign(&[counter], &[stepped]);
                self.jump(first.into(), after);
            }
            _ => self.jump((after | WAITING).into(), after),
        }
    }

    /// Makes the exits jumps, and passes values between states through their homes.
    fn connect(&mut self) -> Vec<(u32, Region)> {
        let mut states = mem::take(&mut self.states);
        for (_, state) in &mut states {
            let label = state.label;
            let mut defined = FxHashSet::default();
            state.for_each_region_mut(&mut |region| {
                defined.extend(region.params.iter().chain(region.insts.iter().flat_map(|inst| &inst.results)).copied());
                let goal = region.exit.label().map(|to| (to, matches!(region.exit, Exit::Continue(..))));
                if let Some((to, vars)) = goal.and_then(|goal| self.goals.get(&goal)).cloned() {
                    for (var, &value) in vars.into_iter().zip(region.exit.values()) {
                        region.insts.push(store(self.home(var), value));
                    }
                    region.insts.push(store(self.next.clone(), to.into()));
                    region.exit = Exit::leave(label);
                }
            });
            let (mut loads, mut loaded) = (Vec::new(), FxHashMap::default());
            for_each_operand_mut(state, &mut |value| {
                if let Some(var) = value.var().filter(|var| !defined.contains(var)) {
                    *value = *loaded.entry(var).or_insert_with(|| {
                        let (kind, copy) = (InstKind::Load(self.home(var)), self.function.new_var(var.ty));
                        loads.push(Inst { kind, results: [copy].into_iter().collect(), site: Site::default() });
                        Value::from(copy)
                    });
                }
            });
            state.insts.splice(0..0, loads);
        }
        for (_, state) in &mut states {
            for inst in mem::take(&mut state.insts) {
                let keep = |var: &Var| Some(store(self.homes.get(var)?.clone(), (*var).into()));
                let stores: Vec<_> = inst.results.iter().filter_map(keep).collect();
                state.insts.push(inst);
                state.insts.extend(stores);
            }
        }
        states
    }
}
