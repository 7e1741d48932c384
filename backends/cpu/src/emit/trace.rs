//! Traces: the warp lays its rays out on the stack, and calls the precompiled traversal.

use std::mem::offset_of;

use umbel_bvh::MAX_RAYS;
use umbel_ir::{Descriptor, ParamId, Root, TraceMode, Value, Var};

use super::{
    Emitter,
    entry::LAUNCH,
    lanes::Lanes,
    reg::{Elem, Reg, Ty},
};
use crate::{abi::Launch, isa::Isa};

impl Emitter<'_> {
    pub(super) fn trace(&mut self, accel: ParamId, mode: TraceMode, ray: &[Value], results: &[Var]) {
        const ROW: u32 = 4 * MAX_RAYS as u32;
        let mut used = 0;
        let mut rows = |count: usize| self.stack(Elem::I8.times(ROW * count as u32), &mut used);
        let (inputs, outputs) = (rows(ray.len()), rows(TraceMode::Next.results().len()));
        for (&operand, row) in ray.iter().zip(0..) {
            // What an idle lane holds may be poison.
            let lanes = self.vector(&self.value(operand));
            let (lanes, address) = (self.w.freeze(lanes), self.field(inputs, row * ROW));
            self.w.store(lanes, address);
        }

        let (record, mask) = (self.root(Root::Argument(accel)), self.active());
        let operands = [
            self.root(Root::Resource(accel)),
            self.w.load_constant(Ty::I32, record, Descriptor::LEN as usize),
            Reg::i32(mode as u32),
            self.bits(mask),
            inputs,
            outputs,
            self.w.load_constant(Ty::PTR, LAUNCH, offset_of!(Launch, stop)),
        ];
        let name = match self.plan.isa {
            Isa::Avx512 => "trace_avx512",
            Isa::Avx2 => "trace_avx2",
            Isa::Sse2 | Isa::Neon => "trace_baseline",
        };
        let call = self.w.call("void", name, &operands);
        self.w.line(format_args!("call {call}"));

        for (&result, row) in results.iter().zip(0..) {
            let address = self.field(outputs, row * ROW);
            let lanes = self.w.load(self.ty(result.ty, true), address);
            self.define(result, Lanes::Vector(lanes));
        }
    }
}
