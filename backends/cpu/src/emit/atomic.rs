//! Atomics: one lane at a time, and with no lock on memory that only this worker touches.

use std::mem::offset_of;

use umbel_ir::{AtomicOp, Inst, InstKind, Op, Place, Root, Scalar, WarpOp};

use super::{
    Emitter,
    address::Address,
    lanes::Lanes,
    reg::{Elem, Reg, Ty},
    writer::Odds,
};
use crate::{
    abi::{Slot, Usage},
    report::Cost,
};

/// One atomic, with its operands.
struct Update {
    op: AtomicOp,
    ty: Scalar,
    offset: u32,
    value: Reg,
    expected: Option<Reg>,
    /// Where the old values go on the stack, if they are used.
    old: Option<Reg>,
}

impl Emitter<'_> {
    /// Emits atomics at distinct offsets from the element of `place`.
    pub(super) fn atomics(&mut self, place: &Place, atomics: &[(u32, &Inst)]) {
        let (address, _) = self.address(place, atomics[0].1.results[0].ty);
        let mut used = 0;
        // Lanes that add to one counter can each work out what they would have seen.
        let combined = address.terms.is_empty()
            && atomics.iter().all(|(_, inst)| match inst.kind {
                InstKind::Atomic { op: AtomicOp::Apply(op), value, .. } => {
                    !self.plan.used[inst.results[0].index()] || op == Op::Add && value.ty().is_integer()
                }
                _ => false,
            });
        if !combined {
            self.note(Cost::Atomic(place.root));
        }
        let updates: Vec<_> = atomics.iter().filter_map(|&atomic| self.prepare(atomic, combined, &mut used)).collect();

        let apply = |this: &mut Self, private| this.update_all(&address, used, &updates, combined, private);
        match place.root {
            Root::Resource(param) if matches!(self.plan.usage[param.index()], Usage::Sums { .. }) => {
                let private = self.slot_field(param, offset_of!(Slot, private), Ty::I32);
                let private = self.w.compare("icmp ne", private, Reg::i32(0));
                let (contended, done) = (self.w.new_block(), self.w.new_block());
                self.w.proceed_if(private, contended, Odds::Even);
                if combined || !self.add_rows(&address, used, &updates) {
                    apply(self, true);
                }
                self.w.jump(done);
                self.w.enter(contended);
                apply(self, false);
                self.w.jump(done);
                self.w.enter(done);
            }
            root => apply(self, matches!(root, Root::Shared(_))),
        }

        for ((_, inst), update) in atomics.iter().zip(&updates) {
            let (Some(old), &InstKind::Atomic { value, .. }) = (update.old, &inst.kind) else { continue };
            let old = self.w.load(self.ty(update.ty, !combined), old);
            let mut old = Lanes::of(self.w.freeze(old));
            if combined {
                let earlier = self.warp(WarpOp::Prefix(Op::Add), value);
                old = self.apply(Op::Add, &[old, earlier], update.ty, update.ty);
            }
            self.define(inst.results[0], old);
        }
    }

    /// If `combined`, the lanes' values are reduced to one.
    fn prepare(&mut self, (offset, inst): (u32, &Inst), combined: bool, used: &mut u32) -> Option<Update> {
        let InstKind::Atomic { op, value, .. } = inst.kind else { return None };
        let lanes = match op {
            AtomicOp::Apply(op) if combined => self.warp(WarpOp::Reduce(op), value),
            _ => self.value(value),
        };
        let (ty, value) = (value.ty(), self.reg(&lanes));
        let expected = if let AtomicOp::CompareExchange(old) = op { Some(self.reg(&self.value(old))) } else { None };
        let old = self.plan.used[inst.results[0].index()].then(|| self.stack(self.ty(ty, true), used));
        Some(Update { op, ty, offset, value, expected, old })
    }

    fn update_all(&mut self, address: &Address, mut used: u32, updates: &[Update], combined: bool, private: bool) {
        let spread = |update: &Update| {
            (self.spread(update.value, &mut used), update.expected.map(|expected| self.spread(expected, &mut used)))
        };
        let operands: Vec<_> = updates.iter().map(spread).collect();
        let each = |this: &mut Self, lane, element| {
            for (update, (value, expected)) in updates.iter().zip(operands) {
                let (at, value) = (this.field(element, update.offset), this.pick(value, lane));
                let expected = expected.map(|expected| this.pick(expected, lane));
                let old = match private {
                    true => this.update_private(update, at, value, expected),
                    false => this.update_contended(update, at, value, expected),
                };
                if let Some(stacked) = update.old {
                    let to = this.w.index(stacked, lane, update.ty.size());
                    this.w.store(old, to);
                }
            }
        };
        if combined { each(self, Reg::i64(0), address.base) } else { self.for_each_address(address, used, each) }
    }

    /// Makes private adds to neighbouring words as vectors of four for each lane, if they are such.
    fn add_rows(&mut self, address: &Address, mut used: u32, updates: &[Update]) -> bool {
        let (first, count) = (&updates[0], updates.len() as u32);
        let follows =
            |(index, update): (u32, &Update)| update.ty == first.ty && update.offset == first.offset + 4 * index;
        if first.ty.size() != 4 || count < 2 || !(0..).zip(updates).all(follows) {
            return false;
        }
        let stack = |updates: &[Update]| {
            let columns: Vec<_> = updates.iter().map(|update| self.vector(&Lanes::of(update.value))).collect();
            (updates[0].offset, self.spread_rows(&columns, &mut used))
        };
        let stacked: Vec<_> = updates.chunks(4).map(stack).collect();
        self.for_each_address(address, used, |this, lane, element| {
            for (offset, rows) in stacked {
                let (addend, at) = (this.pick(rows, lane), this.field(element, offset));
                let old = this.w.load(addend.ty, at);
                let sum = this.compute(Op::Add, &[old, addend], first.ty, first.ty);
                this.w.store(sum, at);
            }
        });
        true
    }

    fn as_bits(&mut self, value: Reg) -> Reg {
        self.w.bitcast(value, Elem::integer(value.ty.elem.bits()).times(1))
    }

    fn update_private(&mut self, update: &Update, at: Reg, value: Reg, expected: Option<Reg>) -> Reg {
        let old = self.w.load(value.ty, at);
        let new = match (update.op, expected) {
            (AtomicOp::Apply(op), _) => self.compute(op, &[old, value], update.ty, update.ty),
            (_, None) => value,
            (_, Some(expected)) => {
                let (seen, expected) = (self.as_bits(old), self.as_bits(expected));
                let same = self.w.compare("icmp eq", seen, expected);
                self.w.select(same, value, old)
            }
        };
        self.w.store(new, at);
        old
    }

    fn update_contended(&mut self, update: &Update, at: Reg, value: Reg, expected: Option<Reg>) -> Reg {
        let (ty, size) = (update.ty, update.ty.size());
        if let Some(expected) = expected {
            return self.compare_exchange(at, expected, value);
        }
        let name = match update.op {
            AtomicOp::Apply(op @ (Op::Min | Op::Max)) => return self.retry(op, ty, at, value),
            AtomicOp::Apply(op) if ty.is_float() => format!("f{}", op.name()),
            AtomicOp::Apply(op) => op.name().into(),
            _ => "xchg".into(),
        };
        self.w.inst(value.ty, format_args!("atomicrmw {name} {at}, {value} monotonic, align {size}"))
    }

    /// Returns the old value.
    fn compare_exchange(&mut self, at: Reg, expected: Reg, value: Reg) -> Reg {
        let (old, new, size) = (self.as_bits(expected), self.as_bits(value), value.ty.size());
        let pair = self.w.inst(old.ty, format_args!("cmpxchg {at}, {old}, {new} monotonic monotonic, align {size}"));
        let seen = self.w.inst(old.ty, format_args!("extractvalue {{{}, i1}} {}, 0", old.ty, pair.name()));
        self.w.bitcast(seen, value.ty)
    }

    /// Most candidates for an extreme change nothing, and so need not take the cache line from other cores.
    fn retry(&mut self, op: Op, ty: Scalar, at: Reg, value: Reg) -> Reg {
        let first =
            self.w.inst(value.ty, format_args!("load atomic {}, {at} monotonic, align {}", value.ty, ty.size()));
        let (guess, again, done) = (self.w.slot_with(first), self.w.new_block(), self.w.new_block());
        self.w.jump(again);
        self.w.enter(again);
        let old = self.w.get(guess);
        let new = self.compute(op, &[old, value], ty, ty);
        let (old_bits, new_bits) = (self.as_bits(old), self.as_bits(new));
        let changes = self.w.compare("icmp ne", old_bits, new_bits);
        self.w.proceed_if(changes, done, Odds::Even);
        let seen = self.compare_exchange(at, old_bits, new_bits);
        let next = self.w.bitcast(seen, value.ty);
        self.w.set(guess, next);
        let stored = self.w.compare("icmp eq", seen, old_bits);
        self.w.branch(stored, done, again, Odds::Likely);
        self.w.enter(done);
        old
    }
}
