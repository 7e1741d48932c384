//! Checks. One that fails ends the whole call, since what a faulted dispatch wrote is unspecified.

use std::mem::offset_of;

use umbel_ir::{FaultKind, Site};

use super::{
    Emitter,
    entry::LAUNCH,
    lanes::Lanes,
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

        let (lanes, mut shapes) = (self.bits(failed), 0);
        for (index, value) in values.iter().enumerate() {
            let value = self.reg(value);
            shapes |=
                (value.ty.elem.size() | if value.ty.lanes > 1 { FaultRecord::PER_LANE } else { 0 }) << (8 * index);
            self.record(offset_of!(FaultRecord, values) + index * 8 * MAX_LANES as usize, value);
        }
        self.record(offset_of!(FaultRecord, lanes), lanes);
        self.record(offset_of!(FaultRecord, site), Reg::i32(site.0));
        self.record(offset_of!(FaultRecord, code), Reg::i32(fault.code()));
        self.record(offset_of!(FaultRecord, shapes), Reg::i32(shapes));
        self.w.jump(self.faulted);
        self.w.enter(passed);
    }

    /// Stores a field of the fault record.
    pub(super) fn record(&mut self, offset: usize, value: Reg) {
        let record = self.w.load_constant(Ty::PTR, LAUNCH, offset_of!(Launch, fault));
        let field = self.w.inst(Ty::PTR, format_args!("getelementptr i8, {record}, i64 {offset}"));
        self.w.store(value, field);
    }
}
