//! For `fast_math`: regroups products and sums, so that less is done in each thread and each round, and less in a row.

use super::{Rewriter, cost::cost, rewrite};
use crate::{Function, Id, InstKind, Op, Region, Root, Scalar, Value, Values};

/// The most products that become one chain of fused operations.
const LONGEST_CHAIN: usize = 4;

/// Multiplies first the two of three factors that change least, or else are ready first. With `fuses`, a sum of
/// products and one more term starts from that term, so that each product is fused. Run it after hoisting.
pub fn reassociate(function: &mut Function, fuses: bool) {
    let mut notes = Notes(vec![Note::default(); function.var_count as usize]);
    notes.survey(&function.body, 0);
    function.body.for_each_operand(&mut |value| value.var().into_iter().for_each(|var| notes.0[var.index()].uses += 1));
    rewrite(function, |out, mut inst| {
        if let InstKind::Op(op, operands) = &mut inst.kind {
            let result = inst.results[0];
            let rate = notes.of(result.into()).rate;
            let regrouped = match (*op, &operands[..]) {
                // Half precision overflows too easily.
                _ if !matches!(result.ty, Scalar::F32 | Scalar::F64) => None,
                (Op::Mul, &[a, b]) => notes.product(out, a, b, rate).or_else(|| notes.product(out, b, a, rate)),
                (Op::Add, &[a, b]) if fuses => notes.sum(out, a, b, rate).or_else(|| notes.sum(out, b, a, rate)),
                _ => None,
            };
            if let Some(regrouped) = regrouped {
                (*op, *operands) = regrouped;
            }
            notes.0[result.index()].definition = (operands.len() == 2).then(|| (*op, [operands[0], operands[1]]));
        }
        out.push(inst);
    });
}

/// How often a value is computed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rate {
    /// Whether it looks to differ between threads.
    varies: bool,
    loops: u32,
}

#[derive(Clone, Copy, Default)]
struct Note {
    rate: Rate,
    /// The cost of the longest chain of operations that leads to it.
    depth: u32,
    uses: u32,
    is_carried: bool,
    definition: Option<(Op, [Value; 2])>,
}

/// By variable. Those that the pass adds have none, and are left alone.
struct Notes(Vec<Note>);

impl Notes {
    fn of(&self, value: Value) -> Note {
        let unknown = Note { rate: Rate { varies: true, loops: u32::MAX }, depth: u32::MAX / 2, ..Note::default() };
        value.var().map_or(Note::default(), |var| self.0.get(var.index()).copied().unwrap_or(unknown))
    }

    fn survey(&mut self, region: &Region, loops: u32) {
        for inst in &region.insts {
            let mut varies = match &inst.kind {
                InstKind::Op(..) | InstKind::Id(Id::Size(_) | Id::Block(_)) => false,
                InstKind::Load(place) => matches!(place.root, Root::Local(_)),
                _ => true,
            };
            let mut depth = 0;
            inst.kind.for_each_operand(&mut |&value| {
                (varies, depth) = (varies | self.of(value).rate.varies, depth.max(self.of(value).depth));
            });
            let note = Note { rate: Rate { varies, loops }, depth: depth + cost(&inst.kind), ..Note::default() };
            inst.results.iter().for_each(|result| self.0[result.index()] = note);

            let inner = loops + u32::from(matches!(inst.kind, InstKind::Loop { .. } | InstKind::For { .. }));
            for param in inst.kind.regions().flat_map(|region| &region.params) {
                self.0[param.index()] = Note { rate: Rate { varies: true, loops: inner }, is_carried: true, ..note };
            }
            if let InstKind::For { start, body, .. } = &inst.kind {
                self.0[body.params[0].index()].rate.varies = self.of(*start).rate.varies;
            }
            inst.kind.regions().for_each(|region| self.survey(region, inner));
        }
    }

    /// The operation that gives a value, if it is done at this rate and nothing else needs it.
    fn sole_use(&self, value: Value, rate: Rate) -> Option<(Op, [Value; 2])> {
        let note = self.of(value);
        note.definition.filter(|_| note.uses == 1 && note.rate == rate)
    }

    /// `pair * third`, where `pair` is a product.
    fn product(&self, out: &mut Rewriter<'_>, pair: Value, third: Value, rate: Rate) -> Option<(Op, Values)> {
        let (Op::Mul, [a, b]) = self.sole_use(pair, rate)? else { return None };
        let order = |value| (self.of(value).rate, self.of(value).depth);
        let (early, late) = if order(a) <= order(b) { (a, b) } else { (b, a) };
        // Simplifying has joined any two constants whose product is a normal number.
        if order(third) >= order(late) || early.constant().and(third.constant()).is_some() {
            return None;
        }
        Some((Op::Mul, Values::from_slice(&[late, out.op(Op::Mul, [early, third])])))
    }

    /// `products + term`. A loop's running total is still added last, since each round waits for it.
    fn sum(&self, out: &mut Rewriter<'_>, products: Value, term: Value, rate: Rate) -> Option<(Op, Values)> {
        let factors = |value| match self.of(value) {
            Note { definition: Some((Op::Mul, factors)), rate: own, .. } if own == rate => Some(factors),
            _ => None,
        };
        let ready = |value| (self.of(value).rate.loops, self.of(value).depth);
        if self.of(term).is_carried || ready(term) >= ready(products) || factors(term).is_some() {
            return None;
        }
        // Last first, and each with whether it is subtracted.
        let (mut chain, mut rest) = (Vec::new(), products);
        while chain.len() < LONGEST_CHAIN - 1
            && let Some((op @ (Op::Add | Op::Sub), [a, b])) = self.sole_use(rest, rate)
        {
            let (earlier, last) = if op == Op::Add && factors(b).is_none() { (b, a) } else { (a, b) };
            chain.push((factors(last)?, op == Op::Sub));
            rest = earlier;
        }
        chain.push((factors(rest)?, false));
        let (&last, earlier) = chain.split_first().filter(|(_, earlier)| !earlier.is_empty())?;
        let fused = |out: &mut Rewriter<'_>, ([a, b], negated): ([Value; 2], bool), total| {
            [if negated { out.op(Op::Neg, [a]) } else { a }, b, total]
        };
        let total = earlier.iter().rfold(term, |total, &product| {
            let operands = fused(out, product, total);
            out.op(Op::MulAdd, operands)
        });
        Some((Op::MulAdd, Values::from_slice(&fused(out, last, total))))
    }
}
