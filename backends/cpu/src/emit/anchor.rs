//! Indices that a loop moves by the same amount in every lane, as when each thread walks its own run of a buffer.
//!
//! Where the lanes start, the *anchor*, is taken apart once before the loop. In each round the least and the greatest of
//! them settle the bounds check, and no load waits for a vector of indices.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use umbel_ir::{InstKind, Op, Place, Region, Root, Scalar, Value, Var};

use super::{
    Emitter,
    lanes::Lanes,
    reg::{Elem, Reg, Ty},
    writer::Slot,
};

pub(super) struct Anchor {
    /// Of the lanes that entered the loop, as `i64`.
    least: Reg,
    greatest: Reg,
    /// For each size of element, each lane's offset in bytes. An idle lane has that of an active one.
    offsets: Vec<(u32, Slot)>,
}

/// An anchor plus an `i32`.
#[derive(Clone)]
pub(super) struct Moved {
    anchor: Rc<Anchor>,
    by: Reg,
}

/// If an operation only adds something uniform to a 32-bit integer, that integer and that amount.
fn as_move(op: Op, operands: &[Value], result: Scalar, varies: impl Fn(Value) -> bool) -> Option<(Var, Value)> {
    let is_word = |ty| matches!(ty, Scalar::I32 | Scalar::U32);
    let (from, by) = match (op, operands) {
        (Op::Add, &[a, b]) if !varies(b) => (a, b),
        (Op::Add, &[a, b]) if !varies(a) => (b, a),
        (Op::Cast, &[a]) => (a, 0u32.into()),
        _ => return None,
    };
    Some((from.var().filter(|from| is_word(from.ty) && is_word(result))?, by))
}

impl Emitter<'_> {
    /// Prepares the anchors of a loop's loads. They hold only until it ends, so this returns them.
    pub(super) fn drop_anchors(&mut self, body: &Region) -> Vec<Var> {
        let mut wanted = Vec::new();
        self.find_anchors(body, &mut FxHashMap::default(), &mut wanted);
        wanted.sort_unstable();
        wanted.dedup();
        let anchor = |loads: &[(Var, u32)]| {
            let (var, sizes) = (loads[0].0, loads.iter().map(|&(_, size)| size));
            let anchor = Rc::new(self.anchor(var, sizes));
            self.moved.insert(var, Moved { anchor, by: Reg::i32(0) });
            var
        };
        wanted.chunk_by(|a, b| a.0 == b.0).map(anchor).collect()
    }

    /// Notes each vector from before the loop that is moved and then loaded at, with the size of the element.
    fn find_anchors(&self, region: &Region, origins: &mut FxHashMap<Var, Var>, wanted: &mut Vec<(Var, u32)>) {
        for inst in &region.insts {
            match &inst.kind {
                InstKind::Op(op, operands) => {
                    let result = inst.results[0];
                    let varies = |value| self.plan.divergence.varies(value);
                    let Some((from, _)) = as_move(*op, operands, result.ty, varies) else { continue };
                    let is_earlier = matches!(self.values[from.index()], Some(Lanes::Vector(_)));
                    if let Some(origin) = origins.get(&from).copied().or(is_earlier.then_some(from)) {
                        origins.insert(result, origin);
                    }
                }
                InstKind::Load(place) => {
                    let origin = |(index, size)| Some((*origins.get(&index)?, size));
                    wanted.extend(self.sole_index(place).and_then(origin));
                }
                InstKind::Loop { .. } => {}
                kind => kind.regions().for_each(|inner| self.find_anchors(inner, origins, wanted)),
            }
        }
    }

    /// The index of an element of a resource, and its size, if nothing else about the place varies.
    fn sole_index(&self, place: &Place) -> Option<(Var, u32)> {
        let is_plain = place.indices.iter().all(|index| !self.plan.divergence.varies(index.value));
        let (index, size) = self.plan.kernel.terms(place).next()?;
        Some((index.var().filter(|_| is_plain && matches!(place.root, Root::Resource(_)))?, size))
    }

    fn anchor(&mut self, var: Var, sizes: impl Iterator<Item = u32>) -> Anchor {
        let starts = self.vector(&self.value(var.into()));
        let greatest = self.reduce(Op::Max, starts, Scalar::U32);
        let (mask, stand_in) = (self.active(), self.w.splat(greatest, self.lanes));
        let starts = self.blend(mask, starts, stand_in);
        let least = self.reduce_all(Op::Min, starts, Scalar::U32);
        let [starts, least, greatest] = [starts, least, greatest].map(|reg| self.w.convert("zext", reg, Elem::I64));
        let offsets = |size: u32| {
            let bytes = self.w.binary("mul", starts, Reg::int(starts.ty, size.into()));
            (size, self.w.slot_with(bytes))
        };
        Anchor { least, greatest, offsets: sizes.map(offsets).collect() }
    }

    /// Notes the result of an operation if it moves an anchor.
    pub(super) fn follow_anchor(&mut self, op: Op, operands: &[Value], result: Var) {
        if let Some((from, by)) = as_move(op, operands, result.ty, |value| self.plan.divergence.varies(value))
            && let Some(moved) = self.moved.get(&from).cloned()
            && let Some(by) = self.value(by).uniform()
        {
            let by = self.w.binary("add", moved.by, by);
            self.moved.insert(result, Moved { by, ..moved });
        }
    }

    /// A condition that implies that every lane which entered the loop is, as a `u32`, below the bound.
    pub(super) fn stays_below(&mut self, moved: &Moved, bound: Reg) -> Reg {
        let (by, bound) = (self.w.convert("sext", moved.by, Elem::I64), self.w.convert("zext", bound, Elem::I64));
        let [low, high] = [moved.anchor.least, moved.anchor.greatest].map(|end| self.w.binary("add", end, by));
        let (natural, below) = (self.w.compare("icmp sge", low, Reg::i64(0)), self.w.compare("icmp slt", high, bound));
        self.w.binary("and", natural, below)
    }

    /// The moved anchor that a place is at, with its lanes' offsets and the size of an element.
    pub(super) fn anchored(&self, place: &Place) -> Option<(Moved, Slot, u32)> {
        let (index, size) = self.sole_index(place)?;
        let moved = self.moved.get(&index)?;
        let &(_, offsets) = moved.anchor.offsets.iter().find(|&&(own, _)| own == size)?;
        Some((moved.clone(), offsets, size))
    }

    /// Each lane's element.
    pub(super) fn anchored_elements(&mut self, base: Reg, (moved, offsets, size): &(Moved, Slot, u32)) -> Vec<Reg> {
        let by = self.w.convert("sext", moved.by, Elem::I64);
        let bytes = self.w.binary("mul", by, Reg::int(Ty::I64, (*size).into()));
        let (base, lanes) = (self.w.offset(base, bytes), self.lanes);
        let element = |lane| {
            let offset = self.w.get_lane(*offsets, lane);
            self.w.offset(base, offset)
        };
        (0..lanes).map(element).collect()
    }
}
