//! Writes the text of one LLVM function.
//!
//! Values that meet at a join go through stack slots, which LLVM turns into phi nodes. A pure instruction whose operands
//! are fixed for the whole call goes to the prologue, once.

use std::{
    collections::BTreeSet,
    fmt::{self, Display, Write},
};

use rustc_hash::FxHashMap;

use super::reg::{Elem, Reg, Source, Ty};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Block(u32);

impl Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "label %b{}", self.0)
    }
}

/// A variable on the stack.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub ty: Ty,
    id: u32,
}

/// Which way a branch usually goes.
#[derive(Clone, Copy)]
pub(super) enum Odds {
    Even,
    Likely,
}

#[derive(Default)]
pub(super) struct Writer {
    pub prologue: String,
    /// The lines of the body, in runs that no barrier divides.
    pub segments: Vec<String>,
    /// The type of each `%v`.
    pub temps: Vec<Ty>,
    /// The type of each `%s`.
    pub slots: Vec<Ty>,
    pub declarations: BTreeSet<String>,
    hoisted: FxHashMap<String, Reg>,
    blocks: u32,
}

impl Writer {
    pub fn line(&mut self, text: impl Display) {
        if let Some(segment) = self.segments.last_mut() {
            let _ = writeln!(segment, "  {text}");
        }
    }

    /// An instruction with a result, in its place.
    pub fn inst(&mut self, ty: Ty, text: impl Display) -> Reg {
        self.temps.push(ty);
        let reg = Reg { ty, source: Source::Temp(self.temps.len() as u32 - 1) };
        self.line(format_args!("{} = {text}", reg.name()));
        reg
    }

    /// An instruction that can run anywhere after its operands.
    pub fn pure(&mut self, ty: Ty, operands: &[Reg], text: impl Display) -> Reg {
        if operands.iter().any(|operand| matches!(operand.source, Source::Temp(_))) {
            return self.inst(ty, text);
        }
        let next = Reg { ty, source: Source::Fixed(self.hoisted.len() as u32) };
        *self.hoisted.entry(text.to_string()).or_insert_with_key(|text| {
            let _ = writeln!(self.prologue, "  {} = {text}", next.name());
            next
        })
    }

    pub fn new_block(&mut self) -> Block {
        self.blocks += 1;
        Block(self.blocks)
    }

    pub fn enter(&mut self, block: Block) {
        self.line(format_args!("b{}:", block.0));
    }

    pub fn jump(&mut self, block: Block) {
        self.line(format_args!("br {block}"));
    }

    /// Goes on in a new block if `condition` holds, and otherwise in `other`.
    pub fn proceed_if(&mut self, condition: Reg, other: Block, odds: Odds) {
        let next = self.new_block();
        self.branch(condition, next, other, odds);
        self.enter(next);
    }

    pub fn branch(&mut self, condition: Reg, then: Block, otherwise: Block, odds: Odds) {
        let weights = if matches!(odds, Odds::Likely) { ", !prof !0" } else { "" };
        self.line(format_args!("br {condition}, {then}, {otherwise}{weights}"));
    }

    pub fn slot(&mut self, ty: Ty) -> Slot {
        self.slots.push(ty);
        Slot { ty, id: self.slots.len() as u32 - 1 }
    }

    pub fn slot_with(&mut self, value: Reg) -> Slot {
        let slot = self.slot(value.ty);
        self.set(slot, value);
        slot
    }

    pub fn get(&mut self, slot: Slot) -> Reg {
        self.inst(slot.ty, format_args!("load {}, ptr %s{}, align {}", slot.ty, slot.id, slot.ty.align()))
    }

    /// One lane of a vector, which therefore stays in memory.
    pub fn get_lane(&mut self, slot: Slot, lane: u32) -> Reg {
        let ty = slot.ty.with_lanes(1);
        let address = self.inst(Ty::PTR, format_args!("getelementptr {ty}, ptr %s{}, i64 {lane}", slot.id));
        self.load(ty, address)
    }

    pub fn set(&mut self, slot: Slot, value: Reg) {
        self.line(format_args!("store {value}, ptr %s{}, align {}", slot.id, slot.ty.align()));
    }

    pub fn load(&mut self, ty: Ty, address: Reg) -> Reg {
        self.inst(ty, format_args!("load {ty}, {address}, align 1"))
    }

    /// Loads from memory that is always there and never changes.
    pub fn load_constant(&mut self, ty: Ty, base: Reg, offset: usize) -> Reg {
        let address = self.offset(base, Reg::i64(offset as i64));
        self.pure(ty, &[address], format_args!("load {ty}, {address}, align 1, !invariant.load !1"))
    }

    pub fn store(&mut self, value: Reg, address: Reg) {
        self.line(format_args!("store {value}, {address}, align 1"));
    }

    /// Moves a pointer by a number of bytes, an `i64`.
    pub fn offset(&mut self, base: Reg, bytes: Reg) -> Reg {
        if bytes.bits() == Some(0) {
            return base;
        }
        let ty = base.ty.with_lanes(bytes.ty.lanes);
        self.pure(ty, &[base, bytes], format_args!("getelementptr i8, {base}, {bytes}"))
    }

    /// Moves a pointer by an unsigned index times `scale` bytes.
    pub fn index(&mut self, base: Reg, index: Reg, scale: u32) -> Reg {
        let index = self.convert("zext", index, Elem::I64);
        let ty = base.ty.with_lanes(index.ty.lanes);
        self.pure(ty, &[base, index], format_args!("getelementptr [{scale} x i8], {base}, {index}"))
    }

    pub fn binary(&mut self, op: &str, a: Reg, b: Reg) -> Reg {
        let ones = Reg::int(a.ty, -1).bits();
        match (op, a.bits(), b.bits()) {
            ("add" | "sub" | "or" | "xor" | "shl" | "lshr", _, Some(0)) | ("mul", _, Some(1)) => a,
            ("and", Some(0), _) => a,
            ("add" | "or", Some(0), _) | ("and", _, Some(0)) => b,
            ("and", _, bits) if bits == ones => a,
            ("and", bits, _) if bits == ones => b,
            _ => self.pure(a.ty, &[a, b], format_args!("{op} {a}, {}", b.name())),
        }
    }

    pub fn not(&mut self, value: Reg) -> Reg {
        self.binary("xor", value, Reg::int(value.ty, -1))
    }

    /// `predicate` is such as `icmp ult`.
    pub fn compare(&mut self, predicate: &str, a: Reg, b: Reg) -> Reg {
        self.pure(a.ty.with_elem(Elem::I1), &[a, b], format_args!("{predicate} {a}, {}", b.name()))
    }

    pub fn select(&mut self, condition: Reg, a: Reg, b: Reg) -> Reg {
        self.pure(a.ty, &[condition, a, b], format_args!("select {condition}, {a}, {b}"))
    }

    /// Converts each lane, unless it has that type already.
    pub fn convert(&mut self, op: &str, value: Reg, elem: Elem) -> Reg {
        let ty = value.ty.with_elem(elem);
        if ty == value.ty { value } else { self.pure(ty, &[value], format_args!("{op} {value} to {ty}")) }
    }

    pub fn bitcast(&mut self, value: Reg, ty: Ty) -> Reg {
        if ty == value.ty { value } else { self.pure(ty, &[value], format_args!("bitcast {value} to {ty}")) }
    }

    pub fn freeze(&mut self, value: Reg) -> Reg {
        self.pure(value.ty, &[value], format_args!("freeze {value}"))
    }

    pub fn extract(&mut self, vector: Reg, lane: Reg) -> Reg {
        self.pure(vector.ty.with_lanes(1), &[vector, lane], format_args!("extractelement {vector}, {lane}"))
    }

    pub fn insert(&mut self, vector: Reg, value: Reg, lane: u32) -> Reg {
        self.pure(vector.ty, &[vector, value], format_args!("insertelement {vector}, {value}, i32 {lane}"))
    }

    /// Picks lanes from `a` and `b` laid end to end.
    pub fn shuffle(&mut self, a: Reg, b: Reg, picks: impl IntoIterator<Item = u32>) -> Reg {
        let picks: Vec<_> = picks.into_iter().map(|pick| format!("i32 {pick}")).collect();
        let (lanes, picks) = (picks.len() as u32, picks.join(", "));
        self.pure(a.ty.with_lanes(lanes), &[a, b], format_args!("shufflevector {a}, {b}, <{lanes} x i32> <{picks}>"))
    }

    /// Lays a power of two of vectors end to end.
    pub fn concatenate(&mut self, vectors: &[Reg]) -> Reg {
        if let [only] = vectors {
            return *only;
        }
        let (low, high) = vectors.split_at(vectors.len() / 2);
        let (low, high) = (self.concatenate(low), self.concatenate(high));
        self.shuffle(low, high, 0..2 * low.ty.lanes)
    }

    pub fn splat(&mut self, value: Reg, lanes: u32) -> Reg {
        let ty = value.ty.with_lanes(lanes);
        if matches!(value.source, Source::Bits(_)) {
            return Reg { ty, ..value };
        }
        let first = self.insert(Reg::poison(ty), value, 0);
        self.pure(ty, &[first], format_args!("shufflevector {first}, {ty} poison, <{lanes} x i32> zeroinitializer"))
    }

    /// Calls the pure intrinsic `llvm.NAME` at the type of its first operand.
    pub fn intrinsic(&mut self, name: &str, flags: &str, operands: &[Reg]) -> Reg {
        let ty = operands[0].ty;
        let call = self.call(&ty.to_string(), &format!("llvm.{name}.{}", ty.suffix()), operands);
        self.pure(ty, operands, format_args!("call {flags} {call}"))
    }

    /// Declares a function, and returns what follows `call`.
    pub fn call(&mut self, result: &str, name: &str, operands: &[Reg]) -> String {
        let list = |text: fn(&Reg) -> String| operands.iter().map(text).collect::<Vec<_>>().join(", ");
        self.declarations.insert(format!("declare {result} @{name}({})\n", list(|reg| reg.ty.to_string())));
        format!("{result} @{name}({})", list(Reg::to_string))
    }
}
