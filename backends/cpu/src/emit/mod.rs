//! The vectoriser: writes LLVM IR in which each lane of a vector is one thread.
//!
//! Values that are the same in every lane stay scalar, and branches on them stay branches (`control`). Integers that
//! step evenly from lane to lane are followed as scalars (`lanes`), so that accesses through them are whole vectors
//! (`load`, `store`). Arithmetic runs in all lanes; only effects and joins look at the mask of active lanes. Code runs
//! only while some lane is active, unless it is harmless without.

mod address;
mod anchor;
mod arithmetic;
mod atomic;
mod barrier;
mod check;
mod control;
mod entry;
mod kept;
mod lanes;
mod load;
mod mask;
mod parts;
mod reg;
mod span;
mod store;
mod trace;
mod warp;
mod writer;

use rustc_hash::FxHashMap;
use umbel_ir::{ArgumentLayout, Inst, InstKind, Op, Root, Site, Value, Var};

use self::{
    anchor::Moved,
    control::Open,
    entry::Position,
    lanes::Lanes,
    reg::{Reg, Source},
    span::Span,
    writer::{Block, Slot, Writer},
};
use crate::{
    abi::{Header, Usage},
    plan::{Plan, own_weight},
    report::{Cost, Finding},
};

pub(crate) struct Module {
    /// One for each [part](parts). The first has the entry.
    pub texts: Vec<String>,
    /// How to call it.
    pub header: Header,
    pub findings: Vec<Finding>,
}

pub(crate) fn module(plan: &Plan<'_>) -> Module {
    Emitter::new(plan).module()
}

struct Emitter<'p> {
    plan: &'p Plan<'p>,
    w: Writer,
    lanes: u32,
    arguments: ArgumentLayout,
    values: Vec<Option<Lanes>>,
    /// By variable: the instruction that gives it, unless it is a parameter.
    definitions: Vec<Option<&'p InstKind>>,
    /// The variables that are an anchor plus something uniform.
    moved: FxHashMap<Var, Moved>,
    /// What some scalar conditions mean.
    spans: FxHashMap<Source, Span>,
    /// That of the current instruction.
    site: Site,
    findings: Vec<Finding>,
    /// The lanes that are active.
    mask: Lanes,
    /// If a warp is part of a row: its mask at the start, and how many threads it has.
    row: Option<(Lanes, Reg)>,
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
    /// Whether any warp of the block waits at a barrier.
    waiting: Slot,
    /// The weight of the current part so far.
    part_weight: usize,
    /// Whether this is inside a loop that stays in one part.
    is_whole: bool,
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

    fn definition(&self, value: Value) -> Option<&'p InstKind> {
        self.definitions[value.var()?.index()]
    }

    /// The operation that gave a value, and its operands.
    fn operation_of(&self, value: Value) -> Option<(Op, &'p [Value])> {
        if let InstKind::Op(op, operands) = self.definition(value)? { Some((*op, operands)) } else { None }
    }

    fn note(&mut self, cost: Cost) {
        self.findings.push(Finding { cost, site: self.site, loops: control::loops(&self.open) });
    }

    fn insts(&mut self, insts: &'p [Inst]) {
        // Writes that lie together wait here while more may follow, each with its offset from the first one's element.
        let mut writes: Vec<(u32, &Inst)> = Vec::new();
        for (index, inst) in insts.iter().enumerate() {
            let joined = self.joins_writes(&writes, inst);
            if joined.is_none() && !self.may_pass(&writes, inst) {
                self.write(&std::mem::take(&mut writes));
            }
            let own = (joined.or(inst.kind.place().map(|place| place.offset)).unwrap_or(0), inst);
            self.cut_if_full();
            self.part_weight += own_weight(&inst.kind);
            self.site = inst.site;
            match &inst.kind {
                InstKind::Op(op, operands) => {
                    self.follow_anchor(*op, operands, inst.results[0]);
                    let lanes = self.operation(*op, operands, inst.results[0].ty);
                    self.define(inst.results[0], lanes);
                }
                InstKind::Id(id) => {
                    let lanes = self.id(*id);
                    self.define(inst.results[0], lanes);
                }
                InstKind::Declare(local) => self.declare(*local),
                InstKind::Load(place) => self.load(place, &insts[index..]),
                InstKind::Atomic { .. } if self.plan.used[inst.results[0].index()] => self.write(&[own]),
                InstKind::Store(..) | InstKind::Atomic { .. } => writes.push(own),
                InstKind::Check { ok, fault, values } => {
                    if !self.check_row(*ok, *fault, *values) {
                        self.check(&self.value(*ok), *fault, values.map(|value| self.value(value)), inst.site);
                    }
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

    /// Whether the writes only add to sums that no thread sees.
    fn are_sums(&self, writes: &[(u32, &Inst)]) -> bool {
        let root = writes.first().and_then(|(_, first)| first.kind.place()).map(|place| place.root);
        matches!(root, Some(Root::Resource(param)) if matches!(self.plan.usage[param.index()], Usage::Sums { .. }))
    }

    /// Whether `inst` may come before the writes that are waiting.
    fn may_pass(&self, writes: &[(u32, &Inst)], inst: &Inst) -> bool {
        match &inst.kind {
            InstKind::Op(..) | InstKind::Id(_) => true,
            InstKind::Load(place) => matches!(place.root, Root::Argument(_)),
            InstKind::Check { .. } => self.are_sums(writes),
            _ => false,
        }
    }

    /// The offset of `inst`, if it writes another field of the same element in the same way, or adds to sums nearby.
    fn joins_writes(&self, writes: &[(u32, &Inst)], inst: &Inst) -> Option<u32> {
        const MOST: usize = 32;
        let (first, place) = match (&writes.first()?.1.kind, &inst.kind) {
            (InstKind::Store(a, _), InstKind::Store(b, _)) => (a, b),
            (InstKind::Atomic { place: a, .. }, InstKind::Atomic { place: b, .. }) => (a, b),
            _ => return None,
        };
        let offset = self.offset_from(first, place, if self.are_sums(writes) { 64 } else { 0 })?;
        let is_new = writes.len() < MOST && writes.iter().all(|&(earlier, _)| earlier != offset);
        (is_new && inst.results.iter().all(|var| !self.plan.used[var.index()])).then_some(offset)
    }

    fn write(&mut self, writes: &[(u32, &Inst)]) {
        let Some((first, place)) = writes.first().and_then(|(_, first)| Some((first, first.kind.place()?))) else {
            return;
        };
        self.site = first.site;
        if !matches!(place.root, Root::Local(_)) {
            self.expect_attendance(first.site);
        }
        match first.kind {
            InstKind::Store(..) => self.store(place, writes),
            _ => self.atomics(place, writes),
        }
    }
}
