//! What is known at one point of the code: which expressions have been computed, each integer's range, and how
//! integers are ordered. What a region learns is forgotten when it ends.

use rustc_hash::FxHashMap;

use super::range::Range;
use crate::{Id, Op, Root, Scalar, Value, Var};

/// The most rules that one proof may try, and the most upper bounds that it reads for one value. They keep the pass
/// linear.
const PROOF_STEPS: u32 = 24;
const BOUNDS_READ: usize = 4;
/// How far an assumption is followed into the definitions of its operands.
const ASSUMPTION_DEPTH: u32 = 5;

/// An operation and its operands, padded with `false`.
pub type Definition = (Op, [Value; 3]);

/// Something that has one value wherever it is computed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Expression {
    Op(Op, [Value; 3], Scalar),
    Id(Id),
    /// The contents of a place since the write numbered `version`.
    Load {
        root: Root,
        coord: Option<Value>,
        index: Option<(Value, u32)>,
        offset: u32,
        version: u32,
    },
}

#[derive(Clone, Copy)]
struct Known {
    definition: Option<Definition>,
    range: Range,
    /// The newest of its upper bounds.
    bound: Option<u32>,
    /// How many variables were defined before it.
    age: u32,
}

/// That some variable plus `gap` is at most `upper`, with no wrapping.
#[derive(Clone, Copy)]
struct Bound {
    gap: i128,
    upper: Value,
    older: Option<u32>,
}

enum Undo {
    Number(Expression),
    Range(Var, Range),
    Bound(Var),
}

/// A point to go back to.
#[derive(Clone, Copy)]
pub struct Mark {
    undo: usize,
    age: u32,
}

pub struct Facts {
    /// By variable.
    known: Vec<Known>,
    bounds: Vec<Bound>,
    numbers: FxHashMap<Expression, Value>,
    undo: Vec<Undo>,
    age: u32,
}

impl Facts {
    pub fn new(var_count: u32) -> Self {
        let known = Vec::with_capacity(var_count as usize);
        Self { known, bounds: vec![], numbers: FxHashMap::default(), undo: vec![], age: 0 }
    }

    pub fn mark(&self) -> Mark {
        Mark { undo: self.undo.len(), age: self.age }
    }

    pub fn forget_since(&mut self, mark: Mark) {
        for undo in self.undo.drain(mark.undo..).rev() {
            match undo {
                Undo::Number(expression) => drop(self.numbers.remove(&expression)),
                Undo::Range(var, range) => self.known[var.index()].range = range,
                Undo::Bound(var) => self.known[var.index()].bound = self.bounds.pop().and_then(|bound| bound.older),
            }
        }
    }

    pub fn is_older_than(&self, value: Value, mark: Mark) -> bool {
        value.var().is_none_or(|var| self.known[var.index()].age < mark.age)
    }

    pub fn define(&mut self, var: Var, definition: Option<Definition>, range: Range) {
        let known = Known { definition, range, bound: None, age: self.age };
        if self.known.len() <= var.index() {
            self.known.resize(var.index() + 1, known);
        }
        self.known[var.index()] = known;
        self.age += 1;
    }

    pub fn number(&mut self, expression: Expression, value: Value) {
        self.numbers.insert(expression, value);
        self.undo.push(Undo::Number(expression));
    }

    pub fn find(&self, expression: &Expression) -> Option<Value> {
        self.numbers.get(expression).map(|&value| self.settle(value))
    }

    pub fn definition(&self, value: Value) -> Option<Definition> {
        self.known[value.var()?.index()].definition
    }

    pub fn range(&self, value: Value) -> Range {
        match value {
            Value::Var(var) => self.known[var.index()].range,
            Value::Const(constant) => Range::of_constant(constant),
        }
    }

    /// The value, as a constant if it can be only one here.
    pub fn settle(&self, value: Value) -> Value {
        value.var().and_then(|var| self.known[var.index()].range.only(var.ty)).map_or(value, Value::from)
    }

    /// Learns that a `bool` has this value from here on.
    pub fn assume(&mut self, condition: Value, truth: bool) {
        self.assume_within(condition, truth, ASSUMPTION_DEPTH);
    }

    fn assume_within(&mut self, condition: Value, truth: bool, depth: u32) {
        self.narrow(condition, truth.into(), truth.into());
        let Some((op, [a, b, _])) = self.definition(condition).filter(|_| depth > 0) else { return };
        match (op, truth) {
            (Op::Not, _) => self.assume_within(a, !truth, depth - 1),
            (Op::And, true) | (Op::Or, false) => {
                [a, b].into_iter().for_each(|x| self.assume_within(x, truth, depth - 1))
            }
            _ if !a.ty().is_integer() => {}
            (Op::Lt, true) | (Op::Le, true) => self.assume_at_most(a, (op == Op::Lt).into(), b),
            (Op::Lt, false) | (Op::Le, false) => self.assume_at_most(b, (op == Op::Le).into(), a),
            (Op::Eq, true) | (Op::Ne, false) => {
                self.assume_at_most(a, 0, b);
                self.assume_at_most(b, 0, a);
            }
            (Op::Eq, false) | (Op::Ne, true) => {
                if let Some((low, high)) = [(a, b), (b, a)].into_iter().find(|&(x, y)| self.is_at_most(x, 0, y)) {
                    self.assume_at_most(low, 1, high);
                }
            }
            _ => {}
        }
    }

    /// Learns that `low + gap <= high`, with no wrapping.
    pub fn assume_at_most(&mut self, mut low: Value, mut gap: i128, high: Value) {
        self.narrow(high, self.range(low).least + gap, i128::MAX);
        for _ in 0..ASSUMPTION_DEPTH {
            let Value::Var(var) = low else { return };
            self.narrow(low, i128::MIN, self.range(high).greatest - gap);
            if high.var().is_some() {
                let older = self.known[var.index()].bound.replace(self.bounds.len() as u32);
                self.bounds.push(Bound { gap, upper: high, older });
                self.undo.push(Undo::Bound(var));
            }
            let Some((base, offset)) = self.as_offset(low) else { return };
            (low, gap) = (base, gap + offset);
        }
    }

    /// Limits that leave nothing are ignored: the code cannot be reached, and an empty range would mislead.
    fn narrow(&mut self, value: Value, least: i128, greatest: i128) {
        let Value::Var(var) = value else { return };
        let range = &mut self.known[var.index()].range;
        let narrowed = Range { least: range.least.max(least), greatest: range.greatest.min(greatest) };
        if narrowed != *range && narrowed.least <= narrowed.greatest {
            self.undo.push(Undo::Range(var, std::mem::replace(range, narrowed)));
        }
    }

    /// An integer as another plus a constant, with no wrapping.
    fn as_offset(&self, value: Value) -> Option<(Value, i128)> {
        let (base, amount) = match self.definition(value)? {
            (Op::Add, [base, Value::Const(amount), _]) => (base, amount.int()),
            (Op::Cast, [base, ..]) if base.ty().is_integer() => (base, 0),
            _ => return None,
        };
        let forwards = self.range(base).plus(amount).wrap_offset(value.ty());
        // If no bit is lost, the operation can be undone, and the result's range can settle whether it wrapped.
        let backwards = || {
            let undone = self.range(value).plus(-amount).wrap_offset(base.ty());
            undone.filter(|_| base.ty().bits() == value.ty().bits()).map(|offset| -offset)
        };
        Some((base, amount + forwards.or_else(backwards)?))
    }

    /// Whether it can be shown that `low + gap <= high`, with no wrapping.
    pub fn is_at_most(&self, low: Value, gap: i128, high: Value) -> bool {
        Proof { facts: self, steps: PROOF_STEPS }.at_most(low, gap, high)
    }

    pub fn is_natural(&self, value: Value) -> bool {
        self.range(value).least >= 0
    }
}

struct Proof<'a> {
    facts: &'a Facts,
    steps: u32,
}

impl Proof<'_> {
    fn at_most(&mut self, low: Value, gap: i128, high: Value) -> bool {
        let facts = self.facts;
        let (below, above) = (facts.range(low), facts.range(high));
        if below.greatest + gap <= above.least || low == high && gap <= 0 {
            return true;
        }
        if below.least + gap > above.greatest || low == high || self.steps == 0 {
            return false;
        }
        self.steps -= 1;

        let newest = low.var().and_then(|var| facts.known[var.index()].bound);
        let at = |index: Option<u32>| index.map(|index| facts.bounds[index as usize]);
        let bounds = || std::iter::successors(at(newest), |bound| at(bound.older)).take(BOUNDS_READ);
        bounds().any(|bound| bound.upper == high && gap <= bound.gap)
            || self.by_low_definition(low, gap, high)
            || self.by_high_definition(low, gap, high)
            || bounds().any(|bound| self.at_most(bound.upper, gap - bound.gap, high))
    }

    fn by_low_definition(&mut self, low: Value, gap: i128, high: Value) -> bool {
        let facts = self.facts;
        if let Some((base, offset)) = facts.as_offset(low) {
            return self.at_most(base, gap + offset, high);
        }
        let Some((op, [a, b, c])) = facts.definition(low) else { return false };
        match op {
            Op::Min => self.at_most(a, gap, high) || self.at_most(b, gap, high),
            Op::Max => self.at_most(a, gap, high) && self.at_most(b, gap, high),
            Op::Select => self.at_most(b, gap, high) && self.at_most(c, gap, high),
            Op::Rem => facts.is_natural(b) && self.at_most(b, gap - 1, high),
            Op::And => [a, b].into_iter().any(|side| facts.is_natural(side) && self.at_most(side, gap, high)),
            Op::Shr => facts.is_natural(a) && self.at_most(a, gap, high),
            Op::Div => facts.is_natural(a) && facts.is_natural(b) && self.at_most(a, gap, high),
            Op::Sub => {
                facts.is_natural(b) && self.at_most(b, 0, a) && self.at_most(a, gap - facts.range(b).least, high)
            }
            _ => false,
        }
    }

    fn by_high_definition(&mut self, low: Value, gap: i128, high: Value) -> bool {
        if let Some((base, offset)) = self.facts.as_offset(high) {
            return self.at_most(low, gap - offset, base);
        }
        match self.facts.definition(high) {
            Some((Op::Min, [a, b, _])) => self.at_most(low, gap, a) && self.at_most(low, gap, b),
            Some((Op::Max, [a, b, _])) => self.at_most(low, gap, a) || self.at_most(low, gap, b),
            _ => false,
        }
    }
}
