//! Writes out short counted loops, so that their counters become constants.

use std::mem;

use super::{copy::Renamer, cost::cost, rewrite::take_body};
use crate::{Builder, Constant, Exit, Function, Inst, InstKind, Region, Root, Value, Values};

/// The most rounds, and the greatest cost of them all, for any loop.
const PLAIN: Budget = Budget { rounds: 16, cost: 384 };
/// The same for a loop that indexes a local, which may then be promoted.
const INDEXING: Budget = Budget { rounds: 32, cost: 2048 };
/// What one run of the pass may add to a function in all.
const MAX_GROWTH: u64 = 8192;

struct Budget {
    rounds: u64,
    cost: u64,
}

/// Unrolls the loops with constant bounds that fit a budget, inner ones first. Returns whether there was any.
pub fn unroll_loops(function: &mut Function) -> bool {
    let mut body = take_body(function);
    let mut unroller = Unroller { function, growth_left: MAX_GROWTH, unrolled: false };
    unroller.region(&mut body);
    let unrolled = unroller.unrolled;
    function.body = body;
    unrolled
}

#[derive(Clone, Copy, Default)]
struct Summary {
    cost: u64,
    indexes_local: bool,
    has_loop: bool,
}

struct Unroller<'a> {
    function: &'a mut Function,
    growth_left: u64,
    unrolled: bool,
}

impl Unroller<'_> {
    fn region(&mut self, region: &mut Region) -> Summary {
        let mut total = Summary::default();
        for inst in &mut region.insts {
            let mut inside = Summary::default();
            inst.kind.regions_mut().for_each(|inner| inside.add(self.region(inner)));
            if let Some(rounds) = self.rounds_to_unroll(inst, inside) {
                self.growth_left -= (rounds - 1) * inside.cost;
                inside.cost *= rounds;
                self.unroll(inst, rounds);
            }
            total.add(inside);
            total.add(Summary {
                cost: cost(&inst.kind).max(1).into(),
                indexes_local: inst
                    .kind
                    .place()
                    .is_some_and(|at| matches!(at.root, Root::Local(_)) && !at.indices.is_empty()),
                has_loop: matches!(inst.kind, InstKind::Loop { .. } | InstKind::For { .. }),
            });
        }
        total
    }

    fn rounds_to_unroll(&self, inst: &Inst, inside: Summary) -> Option<u64> {
        let InstKind::For { start: Value::Const(start), end: Value::Const(end), body, .. } = &inst.kind else {
            return None;
        };
        let rounds = u64::try_from(end.int() - start.int()).ok().filter(|&rounds| rounds > 0)?;
        let budget = if inside.indexes_local { INDEXING } else { PLAIN };
        if rounds > budget.rounds || rounds * inside.cost > budget.cost || (rounds - 1) * inside.cost > self.growth_left
        {
            return None;
        }
        // A loop that stops early, or spends its time in another, gains nothing from being longer.
        let mut breaks = false;
        body.for_each_region(&mut |region| {
            breaks |= matches!(region.exit, Exit::Break(label, _) if label == body.label)
        });
        (rounds == 1 || inside.indexes_local || !breaks && !inside.has_loop).then_some(rounds)
    }

    /// The loop becomes a block of one block for each round. A continue leaves the inner one, and a break the outer.
    #[inline(never)]
    fn unroll(&mut self, inst: &mut Inst, rounds: u64) {
        let InstKind::For { start: Value::Const(start), init, body, .. } = &mut inst.kind else { return };
        let types: Vec<_> = init.iter().map(|value| value.ty()).collect();
        let mut out = Builder::new(self.function);
        out.site = inst.site;
        let whole = out.region(&[], |out, whole, _| {
            let last = (0..rounds).fold(mem::take(init), |carried, round| {
                let counter = Constant::from_int(start.ty(), start.int() + i128::from(round));
                let arguments: Values = [counter.into()].into_iter().chain(carried).collect();
                let mut copy = body.clone();
                Renamer::new(out.function, None).bind(&mut copy, &arguments);
                let own = copy.label;
                copy.for_each_region_mut(&mut |region| match &mut region.exit {
                    Exit::Break(label, _) if *label == own => *label = whole,
                    Exit::Continue(label, values) if *label == own => region.exit = Exit::Break(own, mem::take(values)),
                    _ => {}
                });
                out.inst(InstKind::Block(copy), &types)
            });
            Exit::Break(whole, last)
        });
        inst.kind = InstKind::Block(whole);
        self.unrolled = true;
    }
}

impl Summary {
    fn add(&mut self, other: Self) {
        self.cost += other.cost;
        self.indexes_local |= other.indexes_local;
        self.has_loop |= other.has_loop;
    }
}
