//! Checks. One that fails ends the whole call, since what a faulted dispatch wrote is unspecified.

use std::mem::offset_of;

use umbel_ir::{FaultKind, Op, Scalar, Site, Value};

use super::{
    Emitter,
    entry::LAUNCH,
    lanes::{Lanes, Line},
    reg::{Reg, Ty},
    writer::Odds,
};
use crate::{
    abi::{FaultRecord, Launch, MAX_LANES},
    report::Cost,
};

impl Emitter<'_> {
    pub(super) fn check(&mut self, ok: &Lanes, fault: FaultKind, values: [Lanes; 2], site: Site) {
        let passed = self.w.new_block();
        let pass_if = |this: &mut Self, condition| {
            let doubt = this.w.new_block();
            this.w.branch(condition, passed, doubt, Odds::Likely);
            this.w.enter(doubt);
        };
        self.note(Cost::Check { fault, in_each_lane: matches!(ok, Lanes::Vector(_)) });
        if let Some(test) = self.test(ok) {
            pass_if(self, test.all);
        }
        let failed = self.restrict(ok, false);
        let failed = self.vector(&failed);
        if ok.uniform().is_none() {
            let any = self.any(failed);
            let none = self.w.not(any);
            pass_if(self, none);
        }

        let (lanes, values) = (self.bits(failed), values.map(|value| self.reg(&value)));
        self.fault(lanes, fault, values, site);
        self.w.enter(passed);
    }

    /// Checks an index that counts up along the leading lanes with one comparison, if this is such a check.
    pub(super) fn check_row(&mut self, ok: Value, fault: FaultKind, values: [Value; 2]) -> bool {
        let is_bound = values[0].ty() == Scalar::U32 && self.operation_of(ok) == Some((Op::Lt, &values));
        let Some(count) = self.leading_lanes().filter(|_| is_bound) else { return false };
        let [Lanes::Line(Line { base, step: 1, .. }, None), Lanes::Uniform(bound)] = values.map(|at| self.value(at))
        else {
            return false;
        };
        self.note(Cost::Check { fault, in_each_lane: false });
        let [first, count, limit] = [base, count, bound].map(|value| self.widened(value, Scalar::U32, 0));
        let end = self.w.binary("add", first, count);
        let (fits, passed, failed) = (self.w.compare("icmp ule", end, limit), self.w.new_block(), self.w.new_block());
        self.w.branch(fits, passed, failed, Odds::Likely);
        self.w.enter(failed);
        let index = self.w.intrinsic("umax", "", &[base, bound]);
        let lane = self.w.binary("sub", index, base);
        let lane = self.widened(lane, Scalar::U32, 0);
        let lanes = self.w.binary("shl", Reg::i64(1), lane);
        self.fault(lanes, fault, [index, bound], self.site);
        self.w.enter(passed);
        true
    }

    fn fault(&mut self, lanes: Reg, fault: FaultKind, values: [Reg; 2], site: Site) {
        let mut shapes = 0;
        for (index, value) in values.into_iter().enumerate() {
            shapes |=
                (value.ty.elem.size() | if value.ty.lanes > 1 { FaultRecord::PER_LANE } else { 0 }) << (8 * index);
            self.record(offset_of!(FaultRecord, values) + index * 8 * MAX_LANES as usize, value);
        }
        self.record(offset_of!(FaultRecord, lanes), lanes);
        self.record(offset_of!(FaultRecord, site), Reg::i32(site.0));
        self.record(offset_of!(FaultRecord, code), Reg::i32(fault.code()));
        self.record(offset_of!(FaultRecord, shapes), Reg::i32(shapes));
        self.w.jump(self.faulted);
    }

    /// Stores a field of the fault record.
    pub(super) fn record(&mut self, offset: usize, value: Reg) {
        let record = self.w.load_constant(Ty::PTR, LAUNCH, offset_of!(Launch, fault));
        let field = self.w.inst(Ty::PTR, format_args!("getelementptr i8, {record}, i64 {offset}"));
        self.w.store(value, field);
    }
}
