//! Brings a function to the form that reverse mode can walk backwards, in which no exit skips any code:
//!
//! - There are no blocks, and each arm of a branch ends by giving its results.
//! - Every loop is counted, and its body ends in a continue. Just before that it may [break](stop) with the same values.
//!
//! An exit becomes a note, in one local, of where the thread is going. The code that it would skip runs if there is none.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};
use umbel_ir::{
    Builder, Exit, FaultKind, Function, Inst, InstKind, Label, MAX_NESTING, Op, Place, Region, Root, Scalar, Value,
    Values, Var, passes,
};

use crate::{Result, refuse, try_region, types, zero};

/// The most rounds, and instructions in them all, of a loop that is written out so as to need no checkpoints.
const UNROLLED_ROUNDS: u64 = 32;
const UNROLLED_SIZE: u64 = 4096;
/// The most rounds if it holds a loop that stays one, since each copy of that has its own checkpoints.
const UNROLLED_OUTER_ROUNDS: u64 = 4;
/// Leaves room for the regions that reverse mode adds.
const MAX_DEPTH: u32 = MAX_NESTING - 32;

/// The rounds of a loop whose bounds are constant.
pub fn rounds(start: Value, end: Value) -> Option<u64> {
    Some((end.constant()?.int() - start.constant()?.int()).max(0) as u64)
}

/// Whether a loop of this many rounds is short enough to be written out.
pub fn is_short(rounds: u64, body: &Region) -> bool {
    fits(rounds, size(body))
}

fn fits(rounds: u64, (size, has_loop): (u64, bool)) -> bool {
    rounds <= if has_loop { UNROLLED_OUTER_ROUNDS } else { UNROLLED_ROUNDS } && rounds * size <= UNROLLED_SIZE
}

/// The instructions once short loops are written out, and whether any loop is left.
fn size(region: &Region) -> (u64, bool) {
    region.insts.iter().fold((0, false), |(total, has_loop), inst| {
        let inside = inst.kind.regions().map(size).fold((0, false), |a, b| (a.0 + b.0, a.1 | b.1));
        let (size, is_loop) = match inst.kind {
            InstKind::For { start, end, .. } => match rounds(start, end).filter(|&rounds| fits(rounds, inside)) {
                Some(rounds) => (rounds * inside.0, inside.1),
                None => (4 * inside.0, true),
            },
            InstKind::Loop { .. } => (4 * inside.0, true),
            _ => inside,
        };
        (total + size + 1, has_loop | is_loop)
    })
}

/// The instructions of a loop's body before its break, and the condition on which it breaks.
pub fn stop(body: &Region) -> (&[Inst], Option<Value>) {
    match body.insts.split_last() {
        Some((Inst { kind: InstKind::If { condition, then, .. }, .. }, rest))
            if then.exit.label() == Some(body.label) =>
        {
            (rest, Some(*condition))
        }
        _ => (&body.insts, None),
    }
}

/// Restructures a function that has been inlined, and promotes its locals.
pub fn structure(function: &mut Function) -> Result<()> {
    let (label, results) = (function.body.label, function.results.clone());
    let insts = std::mem::take(&mut function.body.insts);
    let exit = std::mem::replace(&mut function.body.exit, Exit::Unreachable);
    let mut out = Builder::new(function);
    let going = variable(&mut out, Scalar::U32).0;
    let mut walk = Structurer { going, slots: FxHashMap::default(), depth: 0 };
    let slots = walk.declare(&mut out, &results, &[Goal::Break(label)]);
    walk.sequence(&mut out, insts.into(), exit, Goal::Break(label))?;
    let values = slots.into_iter().map(|(place, ty)| out.load(place, ty)).collect();
    (function.body.insts, function.body.exit) = (out.finish(), Exit::Break(label, values));
    passes::promote_locals(function);
    passes::remove_dead_code(function);
    Ok(())
}

/// Where an exit goes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Goal {
    Break(Label),
    Continue(Label),
}

impl Goal {
    /// Never 0, which means that the thread is taking no exit.
    fn code(self) -> Value {
        match self {
            Self::Break(label) => 2 * label.0 + 1,
            Self::Continue(label) => 2 * label.0 + 2,
        }
        .into()
    }
}

/// The exits that a thread may be taking when some code ends.
type Goals = BTreeSet<Goal>;
type Slot = (Place, Scalar);

fn variable(out: &mut Builder<'_>, ty: Scalar) -> Slot {
    (Place::fixed(Root::Local(out.local(ty.into())), 0), ty)
}

fn var_types(vars: &[Var]) -> Vec<Scalar> {
    types(vars.iter().map(|&var| var.into()))
}

/// Defines variables from slots.
fn define(out: &mut Builder<'_>, vars: &[Var], slots: &[Slot]) {
    for (&var, (place, _)) in vars.iter().zip(slots) {
        out.push(Inst { kind: InstKind::Load(place.clone()), results: [var].into_iter().collect(), site: out.site });
    }
}

fn assign(out: &mut Builder<'_>, slots: &[Slot], values: &[Value]) {
    slots.iter().zip(values).for_each(|((place, _), &value)| out.store(place.clone(), value));
}

struct Structurer {
    /// The code of the exit that the thread is taking.
    going: Place,
    /// Where the exits to each goal leave their values.
    slots: FxHashMap<Goal, Vec<Slot>>,
    depth: u32,
}

impl Structurer {
    fn declare(&mut self, out: &mut Builder<'_>, types: &[Scalar], goals: &[Goal]) -> Vec<Slot> {
        let slots: Vec<_> = types.iter().map(|&ty| variable(out, ty)).collect();
        self.slots.extend(goals.iter().map(|&goal| (goal, slots.clone())));
        slots
    }

    fn is_going(&self, out: &mut Builder<'_>, op: Op) -> Value {
        let going = out.load(self.going.clone(), Scalar::U32);
        out.op(op, [going, 0u32.into()])
    }

    /// The threads that were going to `goal` are there.
    fn arrive(&self, out: &mut Builder<'_>, goals: &mut Goals, goal: Goal) {
        if !goals.remove(&goal) {
            return;
        }
        let mut going = 0u32.into();
        if !goals.is_empty() {
            let before = out.load(self.going.clone(), Scalar::U32);
            let is_there = out.op(Op::Eq, [before, goal.code()]);
            going = out.op(Op::Select, [is_there, going, before]);
        }
        out.store(self.going.clone(), going);
    }

    /// A branch with no results, whose arms `arm` fills.
    fn branch(
        &mut self,
        out: &mut Builder<'_>,
        condition: Value,
        mut arm: impl FnMut(&mut Self, &mut Builder<'_>, bool) -> Result<Goals>,
    ) -> Result<Goals> {
        let (site, mut goals) = (out.site, Goals::new());
        if self.depth == MAX_DEPTH {
            return refuse(
                site,
                format!("reverse mode cannot pass more than {MAX_DEPTH} nested branches and early exits"),
            );
        }
        self.depth += 1;
        let mut build = |truth| {
            try_region(out, &[], |out, label, _| {
                goals.extend(arm(self, out, truth)?);
                Ok(Exit::leave(label))
            })
        };
        let (then, otherwise) = (build(true)?, build(false)?);
        self.depth -= 1;
        out.site = site;
        out.inst(InstKind::If { condition, then, otherwise }, &[]);
        Ok(goals)
    }

    /// Emits some code for the threads that are taking no exit.
    fn unless_going(&mut self, out: &mut Builder<'_>, insts: VecDeque<Inst>, exit: Exit, next: Goal) -> Result<Goals> {
        let (stays, mut code) = (self.is_going(out, Op::Eq), Some((insts, exit)));
        self.branch(out, stays, |walk, out, _| match code.take() {
            Some((insts, exit)) => walk.sequence(out, insts, exit, next),
            None => Ok(Goals::new()),
        })
    }

    /// Emits some code, after which the thread comes to `next` unless it is going elsewhere.
    fn sequence(&mut self, out: &mut Builder<'_>, mut insts: VecDeque<Inst>, exit: Exit, next: Goal) -> Result<Goals> {
        while let Some(inst) = insts.pop_front() {
            out.site = inst.site;
            let mut goals = match &inst.kind {
                InstKind::If { then, otherwise, .. } if stays(then) != stays(otherwise) => {
                    return self.fork(out, inst, insts, exit, next);
                }
                kind if kind.regions().next().is_some() => self.control(out, inst)?,
                _ => {
                    out.push(inst);
                    continue;
                }
            };
            if !goals.is_empty() {
                goals.extend(self.unless_going(out, insts, exit, next)?);
                return Ok(goals);
            }
        }
        let goal = match exit {
            Exit::Break(label, _) => Goal::Break(label),
            Exit::Continue(label, _) => Goal::Continue(label),
            Exit::Unreachable => return Ok(Goals::new()),
        };
        assign(out, &self.slots[&goal], exit.values());
        if goal == next {
            return Ok(Goals::new());
        }
        out.store(self.going.clone(), goal.code());
        Ok([goal].into())
    }

    /// A branch of which one arm leaves: what follows it moves into the other.
    fn fork(
        &mut self,
        out: &mut Builder<'_>,
        inst: Inst,
        mut rest: VecDeque<Inst>,
        exit: Exit,
        next: Goal,
    ) -> Result<Goals> {
        let InstKind::If { condition, then, otherwise } = inst.kind else { return Ok(Goals::new()) };
        let stays_if = stays(&then);
        let (staying, leaving) = if stays_if { (then, otherwise) } else { (otherwise, then) };
        rest.push_front(Inst { kind: InstKind::Block(staying), ..inst });
        let mut arms = [(leaving.insts.into(), leaving.exit), (rest, exit)];
        self.branch(out, condition, |walk, out, truth| {
            let (insts, exit) =
                std::mem::replace(&mut arms[usize::from(truth == stays_if)], (VecDeque::new(), Exit::Unreachable));
            walk.sequence(out, insts, exit, next)
        })
    }

    fn control(&mut self, out: &mut Builder<'_>, inst: Inst) -> Result<Goals> {
        let breaks: Vec<_> = inst.kind.regions().map(|region| Goal::Break(region.label)).collect();
        let results = self.declare(out, &var_types(&inst.results), &breaks);
        let mut goals = match inst.kind {
            InstKind::If { condition, then, otherwise } => {
                let mut arms = [otherwise, then];
                self.branch(out, condition, |walk, out, truth| {
                    let arm = &mut arms[usize::from(truth)];
                    walk.sequence(out, std::mem::take(&mut arm.insts).into(), arm.exit.clone(), Goal::Break(arm.label))
                })?
            }
            InstKind::Block(body) => self.sequence(out, body.insts.into(), body.exit, breaks[0])?,
            InstKind::For { start, end, init, body } => {
                self.slots.insert(Goal::Continue(body.label), results.clone());
                assign(out, &results, &init);
                self.repeat(out, start, end, *body, &[])?
            }
            InstKind::Loop { init, mut body } => {
                let carried = self.declare(out, &types(init.iter().copied()), &[Goal::Continue(body.label)]);
                assign(out, &carried, &init);
                body.params.insert(0, out.function.new_var(Scalar::U32));
                let goals = self.repeat(out, 0u32.into(), u32::MAX.into(), *body, &results)?;
                let has_ended = self.is_going(out, Op::Ne);
                out.check(has_ended, FaultKind::Rounds, [u32::MAX.into(); 2]);
                goals
            }
            _ => return refuse(inst.site, "this has no derivative"),
        };
        self.arrive(out, &mut goals, breaks[0]);
        define(out, &inst.results, &results);
        Ok(goals)
    }

    /// A counted loop. Each round clears `results`, so that they are not carried from one to the next.
    fn repeat(
        &mut self,
        out: &mut Builder<'_>,
        start: Value,
        end: Value,
        body: Region,
        results: &[Slot],
    ) -> Result<Goals> {
        // A loop that will be written out has no break: its later rounds do nothing.
        let idles = rounds(start, end).is_some_and(|rounds| is_short(rounds, &body));
        let leaves = ends_early(&body);
        let (site, next, mut goals) = (out.site, Goal::Continue(body.label), Goals::new());
        let mut region = try_region(out, &[], |out, label, _| {
            define(out, &body.params[1..], &self.slots[&next]);
            results.iter().for_each(|(place, ty)| out.store(place.clone(), zero(*ty)));
            goals = if idles && leaves {
                self.unless_going(out, body.insts.into(), body.exit, next)?
            } else {
                out.store(self.going.clone(), 0u32.into());
                self.sequence(out, body.insts.into(), body.exit, next)?
            };
            out.site = site;
            self.arrive(out, &mut goals, next);
            if leaves && !idles {
                let is_leaving = self.is_going(out, Op::Ne);
                out.exit_if(is_leaving, Exit::leave(label));
            }
            Ok(Exit::Continue(label, Values::new()))
        })?;
        region.params.push(body.params[0]);
        out.inst(InstKind::For { start, end, init: Values::new(), body: region }, &[]);
        Ok(goals)
    }
}

fn stays(arm: &Region) -> bool {
    arm.exit.label() == Some(arm.label)
}

/// Whether anything leaves a loop from inside its body.
fn ends_early(body: &Region) -> bool {
    let (mut inside, mut leaves) = (FxHashSet::default(), false);
    body.for_each_region(&mut |region| {
        inside.insert(region.label);
        leaves |= matches!(region.exit, Exit::Break(label, _) if label == body.label)
            || region.exit.label().is_some_and(|label| !inside.contains(&label));
    });
    leaves
}
