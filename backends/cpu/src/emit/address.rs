//! Where places lie.

use std::mem::offset_of;

use smallvec::SmallVec;
use umbel_ir::{Descriptor, LocalId, Op, ParamId, Place, Root, Scalar, Value, Var};

use super::{
    Emitter,
    entry::{LAUNCH, SPILL},
    lanes::Lanes,
    reg::{Elem, Reg, Source, Ty},
};
use crate::abi::{Launch, Slot};

/// Whether two places differ in their offset alone.
pub(super) fn same_element(a: &Place, b: &Place) -> bool {
    // A local's lanes are interleaved, so its fields do not lie together.
    a.root == b.root && a.coords == b.coords && a.indices == b.indices && !matches!(a.root, Root::Local(_))
}

/// A place without its offset.
pub(super) struct Address {
    /// The root, moved by the indices that are the same in every lane.
    pub base: Reg,
    /// The other indices.
    pub terms: Vec<Term>,
}

pub(super) struct Term {
    index: Lanes,
    scale: u32,
    pub bound: Reg,
}

/// If `holds`, lane `i` is at `first + i * step`, which is in range whether or not the lane is active.
pub(super) struct Run {
    pub first: Reg,
    pub step: i64,
    pub holds: Reg,
    /// If the leading lanes are the active ones and take one element after another: a weaker condition, under which they
    /// are where `holds` says. The idle lanes may then be past the end.
    pub holds_if_active: Option<Reg>,
}

/// Each lane is at `base` plus its `offsets` times `scale`.
#[derive(Clone, Copy)]
pub(super) struct Scattered {
    pub base: Reg,
    pub offsets: Reg,
    pub scale: u32,
}

/// A value whose lanes are fetched one at a time.
#[derive(Clone, Copy)]
pub(super) enum Spread {
    Same(Reg),
    /// On the stack at this address.
    Stacked(Reg, Elem),
    /// The same for a short vector in each lane, every 16 bytes.
    Rows(Reg, Ty),
}

impl Emitter<'_> {
    /// The offset of a place from the start of `first`'s element, if it lies in that element, or within `reach` bytes
    /// in one that follows it by a constant.
    pub(super) fn offset_from(&self, first: &Place, place: &Place, reach: u32) -> Option<u32> {
        if same_element(first, place) {
            return Some(place.offset);
        }
        let Root::Resource(_) = first.root else { return None };
        if reach == 0 || first.root != place.root || first.indices != place.indices {
            return None;
        }
        let [(from, start), (to, end)] = [first, place].map(|place| self.as_sum(place.coords[0]));
        let (_, size) = self.plan.kernel.terms(place).next()?;
        let offset = end.wrapping_sub(start).checked_mul(size)?.checked_add(place.offset)?;
        (from == to && offset < reach).then_some(offset)
    }

    /// An index as the sum of some variables, in order, and a constant.
    fn as_sum(&self, index: Value) -> (SmallVec<[Var; 8]>, u32) {
        const DEEPEST: u32 = 4;
        let (mut vars, mut constant, mut pending) = (SmallVec::new(), 0u32, vec![(index, 0)]);
        while let Some((value, depth)) = pending.pop() {
            match (value, self.operation_of(value).filter(|_| depth < DEEPEST)) {
                (Value::Const(term), _) => constant = constant.wrapping_add(term.bits() as u32),
                (_, Some((Op::Add | Op::Cast, terms))) if matches!(terms[0].ty(), Scalar::U32 | Scalar::I32) => {
                    pending.extend(terms.iter().map(|&term| (term, depth + 1)));
                }
                (Value::Var(var), _) => vars.push(var),
            }
        }
        vars.sort_unstable();
        (vars, constant)
    }

    /// A field of a resource's [`Slot`].
    pub(super) fn slot_field(&mut self, param: ParamId, offset: usize, ty: Ty) -> Reg {
        let before = self.plan.kernel.params[..param.index()].iter().filter(|param| param.is_resource()).count();
        let slots = self.w.load_constant(Ty::PTR, LAUNCH, offset_of!(Launch, slots));
        self.w.load_constant(ty, slots, before * size_of::<Slot>() + offset)
    }

    pub(super) fn root(&mut self, root: Root) -> Reg {
        let (base, offset) = match root {
            Root::Resource(param) => return self.slot_field(param, offset_of!(Slot, address), Ty::PTR),
            Root::Table(table) => return Reg { ty: Ty::PTR, source: Source::Table(table.0) },
            Root::Local(local) => (self.position.frame, self.locals[local.index()]),
            Root::Shared(shared) => (self.scratch(), self.shared[shared.index()]),
            Root::Argument(param) => {
                let arguments = self.w.load_constant(Ty::PTR, LAUNCH, offset_of!(Launch, arguments));
                (arguments, self.arguments.offsets[param.index()].into())
            }
        };
        self.w.offset(base, Reg::i64(offset as i64))
    }

    pub(super) fn scratch(&mut self) -> Reg {
        self.w.load_constant(Ty::PTR, LAUNCH, offset_of!(Launch, scratch))
    }

    /// Lanes that are not active here are outside the local's scope, so theirs can be cleared too.
    pub(super) fn declare(&mut self, local: LocalId) {
        let size = i64::from(self.plan.main.locals[local.index()].layout.size()) * i64::from(self.lanes);
        let operands = [self.root(Root::Local(local)), Reg::int(Elem::I8.times(1), 0), Reg::i64(size), Reg::FALSE];
        let call = self.w.call("void", "llvm.memset.p0.i64", &operands);
        self.w.line(format_args!("call {call}"));
    }

    /// The address of a place that holds a `ty`, and its offset from there. Each scalar of a local is a whole vector.
    pub(super) fn address(&mut self, place: &Place, ty: Scalar) -> (Address, u32) {
        let spread = if matches!(place.root, Root::Local(_)) { self.lanes } else { 1 };
        let mut bounds: Vec<_> = place.indices.iter().map(|index| Reg::i32(index.len)).collect();
        if let Root::Resource(param) = place.root {
            let record = self.root(Root::Argument(param));
            bounds.insert(0, self.w.load_constant(Ty::I32, record, Descriptor::LEN as usize));
        }
        let mut address = Address { base: self.root(place.root), terms: Vec::new() };
        for ((value, scale), bound) in self.plan.kernel.terms(place).zip(bounds) {
            match self.value(value) {
                Lanes::Uniform(index) => address.base = self.w.index(address.base, index, scale * spread),
                index => address.terms.push(Term { index, scale: scale * spread, bound }),
            }
        }
        if spread > 1 {
            let lane = Lanes::exact_line(Reg::i32(0), 1);
            address.terms.push(Term { index: lane, scale: ty.size(), bound: Reg::i32(self.lanes) });
        }
        (address, place.offset * spread)
    }

    pub(super) fn run(&mut self, address: &Address) -> Option<Run> {
        let mut run = Run { first: address.base, step: 0, holds: Reg::TRUE, holds_if_active: None };
        if let ([only], Some(_)) = (&address.terms[..], self.leading_lanes()) {
            // An index that counts up cannot wrap without failing its check.
            run.holds_if_active = only.index.line().filter(|line| line.step == 1).map(|line| line.holds);
        }
        for term in &address.terms {
            let line = term.index.line()?;
            let in_range = self.below(line, term.bound);
            run.holds = self.w.binary("and", run.holds, in_range);
            run.first = self.w.index(run.first, line.base, term.scale);
            run.step = run.step.checked_add(i64::from(line.step) * i64::from(term.scale))?;
        }
        (run.step.unsigned_abs() < 1 << 32).then_some(run)
    }

    /// The offsets of idle lanes are garbage.
    pub(super) fn scattered(&mut self, address: &Address) -> Scattered {
        if let [only] = &address.terms[..] {
            return Scattered { base: address.base, offsets: self.vector(&only.index), scale: only.scale };
        }
        // A term whose bound is not constant indexes a resource, which may be past 4 GiB.
        let narrow = address.terms.iter().all(|term| term.bound.bits().is_some());
        let ty = if narrow { Elem::I32 } else { Elem::I64 }.times(self.lanes);
        let mut offsets = Reg::int(ty, 0);
        for term in &address.terms {
            let index = self.vector(&term.index);
            let index = self.w.convert("zext", index, ty.elem);
            let bytes = self.w.binary("mul", index, Reg::int(ty, term.scale.into()));
            offsets = self.w.binary("add", offsets, bytes);
        }
        Scattered { base: address.base, offsets, scale: 1 }
    }

    /// Stack for one vector, after the `used` bytes that the current access has taken.
    pub(super) fn stack(&mut self, ty: Ty, used: &mut u32) -> Reg {
        let address = self.w.offset(SPILL, Reg::i64((*used).into()));
        *used += ty.size().next_multiple_of(64);
        self.spill_size = self.spill_size.max(*used);
        address
    }

    /// Loading a lane from the stack is cheaper than extracting it from a register.
    pub(super) fn spread(&mut self, value: Reg, used: &mut u32) -> Spread {
        if value.ty.lanes == 1 || value.bits().is_some() {
            return Spread::Same(Reg { ty: value.ty.with_lanes(1), ..value });
        }
        let address = self.stack(value.ty, used);
        self.w.store(value, address);
        Spread::Stacked(address, value.ty.elem)
    }

    /// Spreads up to four vectors of words, so that each lane fetches its own as one.
    pub(super) fn spread_rows(&mut self, columns: &[Reg], used: &mut u32) -> Spread {
        if let [only] = columns {
            return self.spread(*only, used);
        }
        let (elem, register) = (columns[0].ty.elem, self.plan.isa.lanes().min(self.lanes));
        let rows = self.stack(elem.times(4 * self.lanes), used);
        for start in (0..self.lanes).step_by(register as usize) {
            let square = self.square(columns, start..start + register);
            for lane in 0..register {
                let row = square[lane as usize % 4];
                let row = self.w.shuffle(row, row, lane / 4 * 4..lane / 4 * 4 + 4);
                let to = self.field(rows, 16 * (start + lane));
                self.w.store(row, to);
            }
        }
        Spread::Rows(rows, elem.times(columns.len() as u32))
    }

    pub(super) fn pick(&mut self, spread: Spread, lane: Reg) -> Reg {
        match spread {
            Spread::Same(value) => value,
            Spread::Stacked(address, elem) => {
                let at = self.w.index(address, lane, elem.size());
                self.w.load(elem.times(1), at)
            }
            Spread::Rows(address, ty) => {
                let at = self.w.index(address, lane, 16);
                let row = self.w.load(ty.with_lanes(4), at);
                self.w.shuffle(row, row, 0..ty.lanes)
            }
        }
    }

    /// Runs `body` with the index and the address of each active lane in turn.
    pub(super) fn for_each_address(
        &mut self,
        address: &Address,
        mut used: u32,
        body: impl FnOnce(&mut Self, Reg, Reg),
    ) {
        let Scattered { base, offsets, scale } = self.scattered(address);
        let offsets = self.spread(offsets, &mut used);
        self.for_each_lane(|this, lane| {
            let offset = this.pick(offsets, lane);
            let address = this.w.index(base, offset, scale);
            body(this, lane, address);
        });
    }

    pub(super) fn field(&mut self, element: Reg, offset: u32) -> Reg {
        self.w.offset(element, Reg::i64(offset.into()))
    }
}
