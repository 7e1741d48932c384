//! Shared memory, barriers and warp operations.

use std::mem;

use umbel_ir::{Id, Index, InstKind, Layout, Op, Place, Root, Scalar, SharedId, Value, Variable, WarpOp};

use super::{
    data::{self, Choose},
    generator::Generator,
};

/// An array with an element for each thread of the block.
const SLOTS: SharedId = SharedId(0);
/// An array of `u32` for atomics.
const COUNTERS: SharedId = SharedId(1);

/// What threads may do with shared memory until the next barrier.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    /// Nothing, in a function that may be called in any phase.
    #[default]
    Closed,
    /// Use their own slots, and add to the counters.
    Own,
    /// Read anything.
    Read,
}

impl Generator<'_> {
    pub fn declare_shared(&mut self) {
        if let Some(block) = self.block.filter(|_| self.rng.chance(85)) {
            let slots = Layout::array(data::layout(&mut self.rng, &self.types, 1), block.iter().product());
            let counters = Layout::array(Scalar::U32, self.rng.u32(1..6));
            self.kernel.shared = [slots, counters].map(|layout| Variable { layout }).into();
        }
    }

    /// Writes shared memory, and then reads it between two barriers.
    pub fn share(&mut self, budget: u32) {
        let context = self.frame.context;
        if !context.collective || context.phase != Phase::Own {
            return self.branch(budget);
        }
        (0..2).for_each(|_| self.part(Self::access_shared));
        self.emit(InstKind::Barrier, &[]);
        self.frame.context.phase = Phase::Read;
        // An exit that skipped the second barrier would let the next writes race with these reads.
        self.frame.context.first_target = self.frame.targets.len();
        (0..2).for_each(|_| self.part(Self::access_shared));
        self.statements(budget / 2);
        self.frame.context = context;
        self.emit(InstKind::Barrier, &[]);
    }

    pub fn access_shared(&mut self) {
        let phase = self.frame.context.phase;
        let Some([width, height, _]) = self.block.filter(|_| phase != Phase::Closed && !self.kernel.shared.is_empty())
        else {
            return self.access_local();
        };
        let variable = if self.rng.chance(25) { COUNTERS } else { SLOTS };
        let (mut place, layout) =
            (Place::fixed(Root::Shared(variable), 0), self.kernel.shared[variable.index()].layout.clone());
        let Layout::Array { element, len } = &layout else { unreachable!("shared variables are arrays") };
        let ids = [0, 1, 2].map(|axis| self.id(Id::Thread(axis)));
        let terms: Vec<_> = ids.into_iter().zip([1, width, width * height].map(i64::from)).collect();
        let own = self.affine(&terms, 0);

        if phase == Phase::Own && variable == SLOTS {
            place.indices.push(Index { value: own, stride: element.size(), len: *len });
            let spot = self.descend(place, element, Vec::new());
            return if self.rng.bool() { self.write(spot) } else { self.use_own(spot, true) };
        }
        self.know_below(own, self.block.map(|block| block.iter().product()));
        let mut spot = self.descend(place, &layout, Vec::new());
        if phase == Phase::Read {
            return self.read(spot);
        }
        let (guards, value) = (mem::take(&mut spot.guards), self.pick(Scalar::U32));
        self.guarded(&guards, None, |g| {
            g.combine(Op::Add, spot.place, value);
            None
        });
    }

    fn exchange(&mut self, op: WarpOp, value: Value) -> Value {
        self.emit(InstKind::Warp(op, value), &[if op == WarpOp::Ballot { Scalar::U64 } else { value.ty() }])[0]
    }

    pub fn warp(&mut self) {
        let ty = self.any_type();
        if self.block.is_none() || !self.features.warps.contains(&ty) {
            return self.compute();
        }
        let has_ballots = self.features.scalars.contains(&Scalar::U64);
        let value = if self.rng.chance(20) { self.uniformly(|g| g.pick(ty)) } else { self.pick(ty) };
        let result = match self.rng.u32(..8) {
            0 => self.exchange(WarpOp::First, value),
            1 if has_ballots => {
                let vote = self.condition();
                self.exchange(WarpOp::Ballot, vote)
            }
            2 | 3 if has_ballots => self.shuffle(value),
            _ if ty == Scalar::Bool => {
                let op = self.rng.one_of(&[Op::And, Op::Or, Op::Xor]);
                self.exchange(WarpOp::Reduce(op), value)
            }
            way => {
                let op = if ty.is_integer() && self.rng.chance(20) { Op::Mul } else { self.commuting(ty) };
                let value = if op == Op::Add && ty.is_float() { self.addend(ty) } else { value };
                let scans = way >= 6 && matches!(op, Op::Add | Op::Mul);
                let result = self.exchange(if scans { WarpOp::Prefix(op) } else { WarpOp::Reduce(op) }, value);
                if ty.is_float() { self.positive_zero(result) } else { result }
            }
        };
        self.know(result);
    }

    /// Keeps the result only where the lane that it came from took part.
    fn shuffle(&mut self, value: Value) -> Value {
        let (own, other) = (self.id(Id::Lane), self.rng.u32(1..9).into());
        let lane = match self.rng.one_of(&[Some(Op::Xor), Some(Op::Add), Some(Op::Sub), None, None]) {
            Some(op) => self.op(op, [own, other]),
            None => self.pick(Scalar::U32),
        };
        let shuffled = self.exchange(WarpOp::Shuffle(lane), value);
        let (present, warp_size) = (self.exchange(WarpOp::Ballot, true.into()), self.id(Id::WarpSize));
        let lane = self.op(Op::Rem, [lane, warp_size]);
        let lane = self.cast(lane, Scalar::U64);
        let bit = self.op(Op::Shl, [1u64.into(), lane]);
        let bit = self.op(Op::And, [present, bit]);
        let took_part = self.cast(bit, Scalar::Bool);
        self.op(Op::Select, [took_part, shuffled, value])
    }
}
