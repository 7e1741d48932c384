//! Masks: a `bool` in each lane.
//!
//! Without mask registers a lane is 32 equal bits, as the processor's comparisons leave it. A vector of `i1` that lived
//! from one block to the next would be packed into bytes and unpacked again.

use std::rc::Rc;

use umbel_ir::{Op, Scalar};

use super::{
    Emitter,
    lanes::Lanes,
    reg::{Elem, Reg, Ty},
    writer::Odds,
};
use crate::isa::Isa;

impl Emitter<'_> {
    pub(super) fn mask_ty(&self) -> Ty {
        if self.plan.isa == Isa::Avx512 { Elem::I1 } else { Elem::I32 }.times(self.lanes)
    }

    /// The type of a value in registers.
    pub(super) fn ty(&self, scalar: Scalar, varying: bool) -> Ty {
        match scalar {
            Scalar::Bool if varying => self.mask_ty(),
            _ => Elem::of(scalar).times(if varying { self.lanes } else { 1 }),
        }
    }

    /// A `bool` from LLVM's `i1`.
    pub(super) fn widen(&mut self, flags: Reg) -> Reg {
        if flags.ty.lanes == 1 { flags } else { self.w.convert("sext", flags, self.mask_ty().elem) }
    }

    /// A `bool` as LLVM's `i1`.
    pub(super) fn flags(&mut self, mask: Reg) -> Reg {
        if mask.ty.elem == Elem::I1 {
            return mask;
        }
        // Not `pure`: the flags must stay in the block that uses them.
        self.w.inst(mask.ty.with_elem(Elem::I1), format_args!("icmp slt {mask}, zeroinitializer"))
    }

    pub(super) fn active(&mut self) -> Reg {
        self.vector(&self.mask.clone())
    }

    /// How many lanes are active, if those are sure to be the first ones. It is at least 1.
    pub(super) fn leading_lanes(&self) -> Option<Reg> {
        let (Lanes::Test(_, now), Some((Lanes::Test(_, start), count))) = (&self.mask, &self.row) else { return None };
        Rc::ptr_eq(now, start).then_some(*count)
    }

    /// An `i64` with a bit for each active lane.
    pub(super) fn active_bits(&mut self) -> Reg {
        let Some(count) = self.leading_lanes() else {
            let mask = self.active();
            return self.bits(mask);
        };
        let count = self.w.convert("zext", count, Elem::I64);
        let idle = self.w.binary("sub", Reg::i64(64), count);
        self.w.binary("lshr", Reg::i64(-1), idle)
    }

    /// `a` in the lanes of the mask, and `b` in the others.
    pub(super) fn blend(&mut self, mask: Reg, a: Reg, b: Reg) -> Reg {
        let flags = self.flags(mask);
        self.w.select(flags, a, b)
    }

    /// An `i64` with a bit for each lane.
    pub(super) fn bits(&mut self, mask: Reg) -> Reg {
        let (flags, lanes) = (self.flags(mask), mask.ty.lanes);
        let packed = self.w.inst(Elem::integer(lanes).times(1), format_args!("bitcast {flags} to i{lanes}"));
        if lanes == 64 { packed } else { self.w.inst(Ty::I64, format_args!("zext i{lanes} {} to i64", packed.name())) }
    }

    /// Folds the registers of a mask into one, which is quicker than taking the bits of each.
    fn fold(&mut self, op: &str, mut mask: Reg) -> Reg {
        while mask.ty.lanes > self.plan.isa.lanes() {
            let half = mask.ty.lanes / 2;
            let (low, high) = (self.w.shuffle(mask, mask, 0..half), self.w.shuffle(mask, mask, half..2 * half));
            mask = self.w.binary(op, low, high);
        }
        mask
    }

    pub(super) fn any(&mut self, mask: Reg) -> Reg {
        let folded = self.fold("or", mask);
        let bits = self.bits(folded);
        self.w.compare("icmp ne", bits, Reg::i64(0))
    }

    /// A condition that implies that every lane is active.
    pub(super) fn all_active(&mut self) -> Reg {
        if let Some(test) = self.test(&self.mask.clone()) {
            return test.all;
        }
        let mask = self.active();
        let folded = self.fold("and", mask);
        let bits = self.bits(folded);
        self.w.compare("icmp eq", bits, Reg::i64((1 << folded.ty.lanes) - 1))
    }

    /// The active lanes in which `condition` is `wanted`.
    pub(super) fn restrict(&mut self, condition: &Lanes, wanted: bool) -> Lanes {
        let condition = match wanted {
            true => condition.clone(),
            false => self.apply(Op::Not, std::slice::from_ref(condition), Scalar::Bool, Scalar::Bool),
        };
        self.apply(Op::And, &[self.mask.clone(), condition], Scalar::Bool, Scalar::Bool)
    }

    /// Runs `body` for each active lane in turn, with the lane's index as an `i64`.
    pub(super) fn for_each_lane(&mut self, body: impl FnOnce(&mut Self, Reg)) {
        let bits = self.active_bits();
        let (left, head) = (self.w.slot_with(bits), self.w.new_block());
        self.w.jump(head);
        self.w.enter(head);
        let bits = self.w.get(left);
        let lane = self.w.intrinsic("cttz", "", &[bits, Reg::TRUE]);
        body(self, lane);
        let lower = self.w.binary("add", bits, Reg::i64(-1));
        let bits = self.w.binary("and", bits, lower);
        self.w.set(left, bits);
        let done = self.w.compare("icmp eq", bits, Reg::i64(0));
        self.w.proceed_if(done, head, Odds::Even);
    }
}
