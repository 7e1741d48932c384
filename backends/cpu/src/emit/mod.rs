//! The vectoriser: writes LLVM IR in which each lane of a vector is one thread.
//!
//! Values that are the same in every lane stay scalar, and branches on them stay branches (`control`). Integers that
//! step evenly from lane to lane are followed as scalars (`lanes`), so that accesses through them are whole vectors
//! (`load`, `store`). Arithmetic runs in all lanes; only effects and joins look at the mask of active lanes. Code runs
//! only while some lane is active, unless it is harmless without.

mod address;
mod arithmetic;
mod atomic;
mod barrier;
mod check;
mod control;
mod entry;
mod lanes;
mod load;
mod mask;
mod reg;
mod store;
mod trace;
mod warp;
mod writer;

use umbel_ir::{ArgumentLayout, Inst, InstKind, Root, Value, Var};

use self::{
    control::Open,
    entry::Position,
    lanes::Lanes,
    reg::Reg,
    writer::{Block, Slot, Writer},
};
use crate::{abi::Header, plan::Plan};

/// The module's text, and how to call it.
pub(crate) fn module(plan: &Plan<'_>) -> (String, Header) {
    Emitter::new(plan).module()
}

struct Emitter<'p> {
    plan: &'p Plan<'p>,
    w: Writer,
    lanes: u32,
    arguments: ArgumentLayout,
    values: Vec<Option<Lanes>>,
    /// The lanes that are active.
    mask: Lanes,
    /// The joins around the current instruction, innermost last.
    open: Vec<Open>,
    position: Position,
    /// Where each shared variable lies in the scratch memory, and last where they end.
    shared: Vec<u64>,
    /// Where each local lies in the warp's frame.
    locals: Vec<u64>,
    /// The bytes of the warp's frame that are spoken for.
    frame_size: u64,
    /// The bytes of stack that lanes are spread out in.
    spill_size: u32,
    /// Where the warp goes on after each barrier.
    resumes: Vec<Block>,
    /// The lanes that came to the last barrier.
    attendance: Option<Slot>,
    /// The threads of a row's next warp, until a store has taken charge of that.
    next_width: Option<Slot>,
    next_warp: Block,
    faulted: Block,
    stopped: Block,
}

impl<'p> Emitter<'p> {
    fn value(&self, value: Value) -> Lanes {
        match value {
            Value::Const(constant) => Lanes::Uniform(Reg::constant(constant, 1)),
            Value::Var(var) => self.values[var.index()].clone().expect("verified IR defines a value before its use"),
        }
    }

    fn define(&mut self, var: Var, lanes: Lanes) {
        self.values[var.index()] = Some(lanes);
    }

    fn insts(&mut self, insts: &'p [Inst]) {
        // Writes to one element wait here while more may follow, to be made together.
        let mut writes: Vec<&Inst> = Vec::new();
        for (index, inst) in insts.iter().enumerate() {
            let pure = matches!(inst.kind, InstKind::Op(..) | InstKind::Id(_));
            if !pure && !self.joins_writes(&writes, inst) {
                self.write(&std::mem::take(&mut writes));
            }
            match &inst.kind {
                InstKind::Op(op, operands) => {
                    let lanes = self.operation(*op, operands, inst.results[0].ty);
                    self.define(inst.results[0], lanes);
                }
                InstKind::Id(id) => {
                    let lanes = self.id(*id);
                    self.define(inst.results[0], lanes);
                }
                InstKind::Declare(local) => self.declare(*local),
                InstKind::Load(place) => self.load(place, &insts[index..]),
                InstKind::Atomic { .. } if self.plan.used[inst.results[0].index()] => self.write(&[inst]),
                InstKind::Store(..) | InstKind::Atomic { .. } => writes.push(inst),
                InstKind::Check { ok, fault, values } => {
                    self.check(&self.value(*ok), *fault, values.map(|value| self.value(value)), inst.site);
                }
                InstKind::Trace { accel, mode, ray } => self.trace(*accel, *mode, ray, &inst.results),
                InstKind::Barrier => self.barrier(inst.site),
                InstKind::Warp(op, value) => {
                    let lanes = self.warp(*op, *value);
                    self.define(inst.results[0], lanes);
                }
                InstKind::If { condition, then, otherwise } => self.branch(*condition, then, otherwise, &inst.results),
                InstKind::Block(body) => self.block(body, &inst.results),
                InstKind::Loop { init, body } => self.repeat(init, body, &inst.results),
                InstKind::For { .. }
                | InstKind::Call(..)
                | InstKind::Print(..)
                | InstKind::ImageRead { .. }
                | InstKind::ImageWrite { .. } => {
                    unreachable!("lowering and planning leave none of these")
                }
            }
        }
        self.write(&writes);
    }

    /// Whether `inst` writes another field of the same element, in the same way.
    fn joins_writes(&self, writes: &[&Inst], inst: &Inst) -> bool {
        const MOST: usize = 32;
        let fits = |earlier: &&Inst| match (&earlier.kind, &inst.kind) {
            (InstKind::Store(a, _), InstKind::Store(b, _)) => address::same_element(a, b) && a.offset != b.offset,
            (InstKind::Atomic { place: a, .. }, InstKind::Atomic { place: b, .. }) => {
                address::same_element(a, b) && a.offset != b.offset
            }
            _ => false,
        };
        writes.len() < MOST && writes.iter().all(fits) && inst.results.iter().all(|var| !self.plan.used[var.index()])
    }

    fn write(&mut self, writes: &[&Inst]) {
        let Some((first, place)) = writes.first().and_then(|first| Some((first, first.kind.place()?))) else { return };
        if !matches!(place.root, Root::Local(_)) {
            self.expect_attendance(first.site);
        }
        match first.kind {
            InstKind::Store(..) => self.store(place, writes),
            _ => self.atomics(place, writes),
        }
    }
}
