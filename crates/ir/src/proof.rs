//! Checks that the host can settle before a launch, from the dispatch's size and its arguments.
//!
//! `a[i]` with `i` a thread's id is in range for every thread exactly when the dispatch is no longer than `a`. So
//! [`prove`] turns each check whose operands are made of ids, arguments, counters and clamps into a comparison of
//! intervals, and [`Proof::holds`] works those out for one dispatch. An interval may be wider than the truth, never
//! narrower. When a comparison fails, the dispatch runs with all its checks, and any fault is found there.

use std::ptr;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    ArgumentLayout, Constant, Descriptor, Exit, Id, Inst, InstKind, Kernel, Op, ParamKind, Place, Region, Root, Scalar,
    Value, Var,
};

/// The most values looked at for one check, which keeps compiling linear.
const FUEL: u32 = 200;
/// The most steps kept for one kernel, which keeps a launch quick.
const MAX_STEPS: usize = 1024;

/// How one integer compares with another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Relation {
    Below,
    AtMost,
    Above,
    AtLeast,
    Differs,
}

impl Relation {
    fn mirrored(self) -> Self {
        match self {
            Self::Below => Self::Above,
            Self::AtMost => Self::AtLeast,
            Self::Above => Self::Below,
            Self::AtLeast => Self::AtMost,
            Self::Differs => Self::Differs,
        }
    }
}

/// An operation on two intervals of unbounded integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Operation {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Min,
    Max,
    Either,
    /// The first if it lies within the second, otherwise the second: a result that may have wrapped.
    Within,
    /// The part of the first that has this relation to something in the second.
    Given(Relation),
}

/// The least and the greatest value, or `None` in code that no thread reaches.
type Interval = Option<(i128, i128)>;

impl Operation {
    fn apply(self, a: Interval, b: Interval) -> Interval {
        let (Some((a0, a1)), Some((b0, b1))) = (a, b) else { return a.or(b).filter(|_| self == Self::Either) };
        let corners = |op: fn(i128, i128) -> i128| {
            let corners = [op(a0, b0), op(a0, b1), op(a1, b0), op(a1, b1)];
            corners.into_iter().fold((i128::MAX, i128::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
        };
        let (low, high) = match self {
            Self::Add => (a0 + b0, a1 + b1),
            Self::Sub => (a0 - b1, a1 - b0),
            Self::Mul => corners(i128::saturating_mul),
            Self::Div if b0 > 0 => corners(|a, b| a / b),
            Self::Rem if a0 >= 0 && b0 > 0 => (0, a1.min(b1 - 1)),
            Self::And if a0 >= 0 && b0 >= 0 => (0, a1.min(b1)),
            Self::And if a0 >= 0 || b0 >= 0 => (0, if a0 >= 0 { a1 } else { b1 }),
            Self::Div | Self::Rem | Self::And => (i128::MIN, i128::MAX),
            Self::Min => (a0.min(b0), a1.min(b1)),
            Self::Max => (a0.max(b0), a1.max(b1)),
            Self::Either => (a0.min(b0), a1.max(b1)),
            Self::Within if b0 <= a0 && a1 <= b1 => (a0, a1),
            Self::Within => (b0, b1),
            Self::Given(Relation::Below) => (a0, a1.min(b1 - 1)),
            Self::Given(Relation::AtMost) => (a0, a1.min(b1)),
            Self::Given(Relation::Above) => (a0.max(b0 + 1), a1),
            Self::Given(Relation::AtLeast) => (a0.max(b0), a1),
            Self::Given(Relation::Differs) if b0 == b1 => (a0 + i128::from(a0 == b0), a1 - i128::from(a1 == b0)),
            Self::Given(Relation::Differs) => (a0, a1),
        };
        (low <= high).then_some((low, high))
    }
}

/// One interval of a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Step {
    Fixed(i128, i128),
    /// The integer at this offset of the argument block, and its type's place in [`Scalar::ALL`].
    Argument(u32, u8),
    /// The dispatch's size on an axis.
    Size(u8),
    /// Of two earlier steps.
    Apply(Operation, u32, u32),
}

/// What must be true of a dispatch.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Proof {
    steps: Vec<Step>,
    /// Each holds for all values of its two steps.
    claims: Vec<(u32, Relation, u32)>,
}

impl Proof {
    /// Whether it is true of a dispatch of this size, with this argument block.
    pub fn holds(&self, size: [u32; 3], arguments: &[u8]) -> bool {
        let mut intervals = SmallVec::<[Interval; 64]>::with_capacity(self.steps.len());
        let point = |value| Some((value, value));
        for &step in &self.steps {
            intervals.push(match step {
                Step::Fixed(low, high) => Some((low, high)),
                Step::Argument(offset, ty) => {
                    point(Constant::read(Scalar::ALL[usize::from(ty)], &arguments[offset as usize..]).int())
                }
                Step::Size(axis) => point(size[usize::from(axis)].into()),
                Step::Apply(operation, a, b) => operation.apply(intervals[a as usize], intervals[b as usize]),
            });
        }
        self.claims.iter().all(|&(a, relation, b)| {
            let (Some((a0, a1)), Some((b0, b1))) = (intervals[a as usize], intervals[b as usize]) else { return true };
            match relation {
                Relation::Below => a1 < b0,
                Relation::AtMost => a1 <= b0,
                Relation::Above => a0 > b1,
                Relation::AtLeast => a0 >= b1,
                Relation::Differs => a1 < b0 || a0 > b1,
            }
        })
    }
}

/// A kernel's proof, and what follows wherever it holds.
#[derive(Default)]
pub struct Proved {
    /// What the host must find true.
    pub proof: Proof,
    settled: FxHashSet<*const Inst>,
}

impl Proved {
    /// Whether a check passes, or a load gives 0.
    pub fn settles(&self, inst: &Inst) -> bool {
        self.settled.contains(&ptr::from_ref(inst))
    }

    /// The kernel that this is the proof of, without what it settles; `None` if that leaves every check in place.
    pub fn apply(&self, kernel: &Kernel) -> Option<Kernel> {
        let mut gains = false;
        kernel.main.body.for_each_inst(&mut |inst| gains |= inst.results.is_empty() && self.settles(inst));
        let mut lighter = gains.then(|| kernel.clone())?;
        self.strip(&kernel.main.body, &mut lighter.main.body);
        Some(lighter)
    }

    fn strip(&self, original: &Region, copy: &mut Region) {
        let mut originals = original.insts.iter();
        copy.insts.retain_mut(|inst| {
            let Some(original) = originals.next() else { return true };
            original
                .kind
                .regions()
                .zip(inst.kind.regions_mut())
                .for_each(|(original, copy)| self.strip(original, copy));
            if self.settles(original) {
                inst.kind = InstKind::Op(Op::Add, [0u32.into(); 2].into_iter().collect());
            }
            !self.settles(original) || !inst.results.is_empty()
        });
    }
}

/// Finds what can be settled of a lowered kernel, on a device whose warps have at most `lanes`.
pub fn prove(kernel: &Kernel, lanes: u32) -> Proved {
    let mut prover = Prover {
        kernel,
        lanes,
        offsets: ArgumentLayout::of(&kernel.params).offsets,
        definitions: vec![None; kernel.main.var_count as usize],
        facts: Vec::new(),
        numbers: FxHashMap::default(),
        fuel: 0,
        proved: Proved::default(),
    };
    prover.region(&kernel.main.body);
    prover.proved
}

/// A step, and whether its ends are worth a claim. That is only a guess at whether the claim will hold: one that
/// hangs on data would fail every time, and take the rest of the proof with it.
#[derive(Clone, Copy)]
struct Range {
    step: u32,
    has_floor: bool,
    has_ceiling: bool,
}

impl Range {
    fn is_bounded(self) -> bool {
        self.has_floor && self.has_ceiling
    }
}

type Fact = (Value, Relation, Value);

struct Prover<'k> {
    kernel: &'k Kernel,
    lanes: u32,
    offsets: Vec<u32>,
    /// The instruction that has each variable as a result or as its counter.
    definitions: Vec<Option<&'k Inst>>,
    /// What the branches taken so far have shown.
    facts: Vec<Fact>,
    numbers: FxHashMap<Step, u32>,
    fuel: u32,
    proved: Proved,
}

impl<'k> Prover<'k> {
    fn region(&mut self, region: &'k Region) {
        let outer = self.facts.len();
        for inst in &region.insts {
            match &inst.kind {
                InstKind::Check { ok, .. } => self.check(inst, *ok),
                InstKind::Load(place) => self.load(inst, place),
                InstKind::If { condition, then, otherwise } => {
                    self.assuming(*condition, true, |prover| prover.region(then));
                    self.assuming(*condition, false, |prover| prover.region(otherwise));
                    if falls_through(then) != falls_through(otherwise) {
                        self.learn(*condition, falls_through(then), 0);
                    }
                }
                InstKind::For { body, .. } => {
                    self.definitions[body.params[0].index()] = Some(inst);
                    self.region(body);
                }
                kind => kind.regions().for_each(|inner| self.region(inner)),
            }
            inst.results.iter().for_each(|result| self.definitions[result.index()] = Some(inst));
        }
        self.facts.truncate(outer);
    }

    fn check(&mut self, inst: &Inst, ok: Value) {
        let outer = self.facts.len();
        let is_whole = self.learn(ok, true, 0);
        let wanted = self.facts.split_off(outer);
        let (steps, claims) = (self.proved.proof.steps.len(), self.proved.proof.claims.len());
        self.fuel = FUEL;
        let is_claimed = is_whole
            && wanted.into_iter().all(|(a, relation, b)| {
                let (a, b) = (self.range(a), self.range(b));
                if !self.proved.proof.claims.contains(&(a.step, relation, b.step)) {
                    self.proved.proof.claims.push((a.step, relation, b.step));
                }
                a.is_bounded() && b.is_bounded()
            });
        let proof = &mut self.proved.proof;
        if is_claimed && proof.steps.len() <= MAX_STEPS {
            self.proved.settled.insert(inst);
        } else {
            proof.claims.truncate(claims);
            proof.steps.drain(steps..).for_each(|step| _ = self.numbers.remove(&step));
        }
    }

    /// An array starts at the start of its range unless it is reversed, so that need not be added to every index.
    fn load(&mut self, inst: &Inst, place: &Place) {
        if let Root::Argument(param) = place.root
            && let ParamKind::Array { rank, .. } = self.kernel.params[param.index()].kind
            && *place == Place::fixed(place.root, Descriptor::first(rank))
        {
            let first = Step::Argument(self.offsets[param.index()] + place.offset, Scalar::U32 as u8);
            let claim = (self.step(first, true, true).step, Relation::AtMost, self.fixed(0, 0).step);
            self.proved.proof.claims.push(claim);
            self.proved.settled.insert(inst);
        }
    }

    fn assuming<T>(&mut self, condition: Value, truth: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.facts.len();
        self.learn(condition, truth, 0);
        let result = work(self);
        self.facts.truncate(outer);
        result
    }

    /// Adds the facts that follow from a condition, and says whether they imply it in turn.
    fn learn(&mut self, condition: Value, truth: bool, depth: u32) -> bool {
        let definition = condition.var().and_then(|var| self.definitions[var.index()]).filter(|_| depth < 6);
        let Some(Inst { kind: InstKind::Op(op, operands), .. }) = definition else { return false };
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let relations: &[Relation] = match (op, truth) {
            (Op::Not, _) => return self.learn(a, !truth, depth + 1),
            (Op::And, true) | (Op::Or, false) => {
                return self.learn(a, truth, depth + 1) & self.learn(b, truth, depth + 1);
            }
            _ if !a.ty().is_integer() => return false,
            (Op::Lt, true) => &[Relation::Below],
            (Op::Lt, false) => &[Relation::AtLeast],
            (Op::Le, true) => &[Relation::AtMost],
            (Op::Le, false) => &[Relation::Above],
            (Op::Ne, true) | (Op::Eq, false) => &[Relation::Differs],
            (Op::Eq, true) | (Op::Ne, false) => &[Relation::AtMost, Relation::AtLeast],
            _ => return false,
        };
        self.facts.extend(relations.iter().map(|&relation| (a, relation, b)));
        true
    }

    fn step(&mut self, step: Step, has_floor: bool, has_ceiling: bool) -> Range {
        let steps = &mut self.proved.proof.steps;
        let step = *self.numbers.entry(step).or_insert_with(|| {
            steps.push(step);
            steps.len() as u32 - 1
        });
        Range { step, has_floor, has_ceiling }
    }

    fn fixed(&mut self, low: i128, high: i128) -> Range {
        self.step(Step::Fixed(low, high), true, true)
    }

    /// Any value of a type.
    fn anything(&mut self, ty: Scalar) -> Range {
        let (low, high) = ty.range();
        self.step(Step::Fixed(low, high), low == 0, ty.bits() <= 8)
    }

    fn apply(&mut self, operation: Operation, a: Range, b: Range) -> Range {
        let both = (a.has_floor && b.has_floor, a.has_ceiling && b.has_ceiling);
        let either = (a.has_floor || b.has_floor, a.has_ceiling || b.has_ceiling);
        let all = |is_bounded| (is_bounded, is_bounded);
        let (has_floor, has_ceiling) = match operation {
            Operation::Min => (both.0, either.1),
            Operation::Max => (either.0, both.1),
            Operation::Given(Relation::Below | Relation::AtMost) => (a.has_floor, either.1),
            Operation::Given(Relation::Above | Relation::AtLeast) => (either.0, a.has_ceiling),
            Operation::Given(Relation::Differs) => (a.has_floor, a.has_ceiling),
            Operation::Either => both,
            Operation::And => all(a.is_bounded() || b.is_bounded()),
            Operation::Rem => all(a.has_floor && b.is_bounded()),
            Operation::Within if !a.is_bounded() => (b.has_floor, b.has_ceiling),
            Operation::Within => all(true),
            Operation::Add | Operation::Sub | Operation::Mul | Operation::Div => all(both.0 && both.1),
        };
        self.step(Step::Apply(operation, a.step, b.step), has_floor, has_ceiling)
    }

    /// Where an integer lies, given the facts.
    fn range(&mut self, value: Value) -> Range {
        let var = match value {
            Value::Const(constant) => return self.fixed(constant.int(), constant.int()),
            Value::Var(var) if self.fuel == 0 => return self.anything(var.ty),
            Value::Var(var) => var,
        };
        self.fuel -= 1;
        let mut range = self.defined_range(var).unwrap_or_else(|| self.anything(var.ty));
        for index in 0..self.facts.len() {
            let (relation, other) = match self.facts[index] {
                (a, relation, b) if a == value => (relation, b),
                (a, relation, b) if b == value => (relation.mirrored(), a),
                _ => continue,
            };
            // The other side is bounded without the facts, which would lead back here.
            let facts = std::mem::take(&mut self.facts);
            let other = self.range(other);
            self.facts = facts;
            range = self.apply(Operation::Given(relation), range, other);
        }
        range
    }

    fn defined_range(&mut self, var: Var) -> Option<Range> {
        let inst = self.definitions[var.index()]?;
        Some(match &inst.kind {
            &InstKind::Id(Id::Size(axis)) => self.step(Step::Size(axis), true, true),
            &InstKind::Id(Id::Dispatch(axis)) => {
                let (any, size) = (self.anything(var.ty), self.step(Step::Size(axis), true, true));
                self.apply(Operation::Given(Relation::Below), any, size)
            }
            &InstKind::Id(Id::Thread(axis)) => {
                self.fixed(0, i128::from(self.kernel.options.block_size?[usize::from(axis)]) - 1)
            }
            &InstKind::Id(Id::Block(axis)) => {
                let block = self.kernel.options.block_size?[usize::from(axis)].into();
                let (any, size) = (self.anything(var.ty), self.step(Step::Size(axis), true, true));
                let (thread, block) =
                    (self.apply(Operation::Given(Relation::Below), any, size), self.fixed(block, block));
                self.apply(Operation::Div, thread, block)
            }
            InstKind::Id(Id::Lane) => self.fixed(0, i128::from(self.lanes) - 1),
            InstKind::Load(place) if place.indices.is_empty() => {
                let Root::Argument(param) = place.root else { return None };
                self.step(Step::Argument(self.offsets[param.index()] + place.offset, var.ty as u8), true, true)
            }
            InstKind::For { start, end, body, .. } if body.params[0] == var => {
                let (any, start, end) = (self.anything(var.ty), self.range(*start), self.range(*end));
                let from_start = self.apply(Operation::Given(Relation::AtLeast), any, start);
                self.apply(Operation::Given(Relation::Below), from_start, end)
            }
            InstKind::If { condition, then, otherwise } if falls_through(then) && falls_through(otherwise) => {
                let index = inst.results.iter().position(|&result| result == var)?;
                self.choice(*condition, then.exit.values()[index], otherwise.exit.values()[index])
            }
            InstKind::Op(Op::Select, operands) => self.choice(operands[0], operands[1], operands[2]),
            InstKind::Op(op, operands) if operands[0].ty().is_integer() => self.operation(*op, operands, var.ty)?,
            _ => return None,
        })
    }

    fn choice(&mut self, condition: Value, then: Value, otherwise: Value) -> Range {
        let then = self.assuming(condition, true, |prover| prover.range(then));
        let otherwise = self.assuming(condition, false, |prover| prover.range(otherwise));
        self.apply(Operation::Either, then, otherwise)
    }

    fn operation(&mut self, op: Op, operands: &[Value], ty: Scalar) -> Option<Range> {
        let (a, any) = (self.range(operands[0]), self.anything(ty));
        let constant = operands.get(1).and_then(|operand| operand.constant());
        let exact = match (op, constant) {
            (Op::Cast | Op::Bitcast, _) => a,
            // Adding 2^32 - 1 to a `u32` is how 1 is taken from it.
            (Op::Add, Some(constant)) => {
                let sign = 1 << (ty.bits() - 1);
                let signed = i128::from(constant.bits() ^ sign) - i128::from(sign);
                let b = self.fixed(signed, signed);
                self.apply(Operation::Add, a, b)
            }
            (Op::Shl | Op::Shr, Some(count)) if op == Op::Shl || ty.is_unsigned() => {
                let count = count.bits() as u32 % ty.bits();
                let b = self.fixed(1 << count, 1 << count);
                let mut shifted = self.apply(if op == Op::Shl { Operation::Mul } else { Operation::Div }, a, b);
                if op == Op::Shr && ty.bits() - count <= 16 {
                    (shifted.has_floor, shifted.has_ceiling) = (true, true);
                }
                shifted
            }
            _ => {
                let operation = match op {
                    Op::Add => Operation::Add,
                    Op::Sub => Operation::Sub,
                    Op::Mul => Operation::Mul,
                    Op::Div => Operation::Div,
                    Op::Rem => Operation::Rem,
                    Op::And => Operation::And,
                    Op::Min => Operation::Min,
                    Op::Max => Operation::Max,
                    _ => return None,
                };
                let b = self.range(operands[1]);
                let range = self.apply(operation, a, b);
                if matches!(op, Op::Min | Op::Max) {
                    return Some(range);
                }
                range
            }
        };
        Some(self.apply(Operation::Within, exact, any))
    }
}

/// Whether an arm of a branch goes on to the instruction after it.
fn falls_through(arm: &Region) -> bool {
    matches!(arm.exit, Exit::Break(label, _) if label == arm.label)
}
