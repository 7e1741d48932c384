//! Atomics: one lane at a time, and with no lock on memory that only this worker touches.

use std::mem::offset_of;

use umbel_ir::{AtomicOp, Inst, InstKind, Op, Place, Root, Scalar, WarpOp};

use super::{
    Emitter,
    address::{Address, Spread},
    lanes::Lanes,
    reg::{Elem, Reg, Ty},
    writer::Odds,
};
use crate::abi::{Slot, Usage};

/// One atomic, with its operands ready for a loop over the lanes.
struct Update {
    op: AtomicOp,
    ty: Scalar,
    offset: u32,
    whole: Reg,
    value: Spread,
    expected: Option<Spread>,
    /// Where the old values go on the stack, if they are used.
    old: Option<Reg>,
}

impl Emitter<'_> {
    /// Emits atomics on distinct fields of one element, of which `place` is the first.
    pub(super) fn atomics(&mut self, place: &Place, atomics: &[&Inst]) {
        let (address, _) = self.address(place, atomics[0].results[0].ty);
        let mut used = 0;
        let combined = address.terms.is_empty()
            && atomics.iter().all(|inst| {
                matches!(inst.kind, InstKind::Atomic { op: AtomicOp::Apply(_), .. })
                    && !self.plan.used[inst.results[0].index()]
            });
        let updates: Vec<_> = atomics.iter().filter_map(|inst| self.prepare(inst, combined, &mut used)).collect();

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

        for (inst, update) in atomics.iter().zip(&updates) {
            if let Some(old) = update.old {
                let vector = self.w.load(self.ty(update.ty, true), old);
                let vector = self.w.freeze(vector);
                self.define(inst.results[0], Lanes::Vector(vector));
            }
        }
    }

    /// If `combined`, the lanes' values are reduced to one.
    fn prepare(&mut self, inst: &Inst, combined: bool, used: &mut u32) -> Option<Update> {
        let InstKind::Atomic { op, ref place, value } = inst.kind else { return None };
        let lanes = match op {
            AtomicOp::Apply(op) if combined => self.warp(WarpOp::Reduce(op), value),
            _ => self.value(value),
        };
        let (ty, whole) = (value.ty(), self.reg(&lanes));
        let value = self.spread(whole, used);
        let expected = if let AtomicOp::CompareExchange(old) = op { Some(self.reg(&self.value(old))) } else { None };
        let expected = expected.map(|expected| self.spread(expected, used));
        let old = self.plan.used[inst.results[0].index()].then(|| self.stack(self.ty(ty, true), used));
        Some(Update { op, ty, offset: place.offset, whole, value, expected, old })
    }

    fn update_all(&mut self, address: &Address, used: u32, updates: &[Update], combined: bool, private: bool) {
        let each = |this: &mut Self, lane, element| {
            for update in updates {
                let (at, value) = (this.field(element, update.offset), this.pick(update.value, lane));
                let expected = update.expected.map(|expected| this.pick(expected, lane));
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

    /// Makes private adds to neighbouring words as one vector for each lane, if they are such.
    fn add_rows(&mut self, address: &Address, mut used: u32, updates: &[Update]) -> bool {
        let (first, count) = (&updates[0], updates.len() as u32);
        let follows =
            |(index, update): (u32, &Update)| update.ty == first.ty && update.offset == first.offset + 4 * index;
        if first.ty.size() != 4 || !(2..=4).contains(&count) || !(0..).zip(updates).all(follows) {
            return false;
        }
        let (elem, register) = (Elem::of(first.ty), self.plan.isa.lanes().min(self.lanes));
        let rows = self.stack(elem.times(4 * self.lanes), &mut used);
        let columns: Vec<_> = updates.iter().map(|update| self.vector(&Lanes::of(update.whole))).collect();
        for start in (0..self.lanes).step_by(register as usize) {
            let square = self.square(&columns, start..start + register);
            for lane in 0..register {
                let row = square[lane as usize % 4];
                let row = self.w.shuffle(row, row, lane / 4 * 4..lane / 4 * 4 + 4);
                let to = self.field(rows, 16 * (start + lane));
                self.w.store(row, to);
            }
        }
        self.for_each_address(address, used, |this, lane, element| {
            let (from, at) = (this.w.index(rows, lane, 16), this.field(element, first.offset));
            let (addend, old) = (this.w.load(elem.times(4), from), this.w.load(elem.times(count), at));
            let addend = this.w.shuffle(addend, addend, 0..count);
            let sum = this.compute(Op::Add, &[old, addend], first.ty, first.ty);
            this.w.store(sum, at);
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
            AtomicOp::Apply(op @ (Op::Min | Op::Max)) if ty.is_float() => return self.retry(op, ty, at, value),
            AtomicOp::Apply(op) if ty.is_float() => format!("f{}", op.name()),
            AtomicOp::Apply(op @ (Op::Min | Op::Max)) if ty.is_unsigned() => format!("u{}", op.name()),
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

    /// LLVM's own float minimum would call the C library.
    fn retry(&mut self, op: Op, ty: Scalar, at: Reg, value: Reg) -> Reg {
        let first =
            self.w.inst(value.ty, format_args!("load atomic {}, {at} monotonic, align {}", value.ty, ty.size()));
        let (guess, again) = (self.w.slot_with(first), self.w.new_block());
        self.w.jump(again);
        self.w.enter(again);
        let old = self.w.get(guess);
        let new = self.compute(op, &[old, value], ty, ty);
        let seen = self.compare_exchange(at, old, new);
        self.w.set(guess, seen);
        let (seen_bits, old_bits) = (self.as_bits(seen), self.as_bits(old));
        let stored = self.w.compare("icmp eq", seen_bits, old_bits);
        self.w.proceed_if(stored, again, Odds::Likely);
        old
    }
}
