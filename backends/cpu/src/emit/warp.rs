//! Exchanges among the active lanes.

use umbel_ir::{Constant, Id, InstKind, Op, Scalar, Value, WarpOp};

use super::{Emitter, lanes::Lanes, reg::Reg};
use crate::report::Cost;

impl Emitter<'_> {
    pub(super) fn warp(&mut self, op: WarpOp, value: Value) -> Lanes {
        let (ty, lanes) = (value.ty(), self.lanes);
        let vector = self.vector(&self.value(value));
        match op {
            WarpOp::Reduce(op) => Lanes::Uniform(self.reduce(op, vector, ty)),
            WarpOp::Prefix(op) => {
                let (values, identity) = self.only_active(op, vector, ty);
                let up = |by: u32| (0..lanes).map(move |lane| lane.checked_sub(by).unwrap_or(lanes));
                // A float sum starts from +0, as a plain loop's would.
                let start = if op == Op::Add { Reg::int(values.ty, 0) } else { identity };
                let mut sums = self.w.shuffle(values, start, up(1));
                for round in 0..lanes.ilog2() {
                    let earlier = self.w.shuffle(sums, identity, up(1 << round));
                    sums = self.compute(op, &[earlier, sums], ty, ty);
                }
                Lanes::Vector(sums)
            }
            WarpOp::Ballot => {
                let mask = self.active();
                let votes = self.w.binary("and", mask, vector);
                Lanes::Uniform(self.bits(votes))
            }
            WarpOp::First => {
                let first = self.first_lane();
                Lanes::Uniform(self.lane(vector, first, ty))
            }
            WarpOp::Shuffle(source) => {
                if let Some(picks) = self.constant_picks(source) {
                    return Lanes::Vector(self.w.shuffle(vector, Reg::poison(vector.ty), picks));
                }
                let source = self.reg(&self.value(source));
                let source = self.w.binary("and", source, Reg::int(source.ty, (lanes - 1).into()));
                if source.ty.lanes == 1 {
                    return Lanes::Uniform(self.lane(vector, source, ty));
                }
                self.note(Cost::Shuffle);
                Lanes::Vector((0..lanes).fold(Reg::poison(vector.ty), |result, lane| {
                    let from = self.w.extract(source, Reg::i32(lane));
                    let value = self.w.extract(vector, from);
                    self.w.insert(result, value, lane)
                }))
            }
        }
    }

    /// Each lane's source, if they differ and follow from the lane's id alone.
    fn constant_picks(&self, source: Value) -> Option<Vec<u32>> {
        const DEEPEST: u32 = 6;
        let pick = |lane| Some(self.evaluate(source, lane, DEEPEST)?.bits() as u32 % self.lanes);
        (0..self.lanes).map(pick).collect::<Option<_>>().filter(|_| self.plan.divergence.varies(source))
    }

    fn evaluate(&self, value: Value, lane: u32, depth: u32) -> Option<Constant> {
        value.constant().or_else(|| match self.definition(value)? {
            InstKind::Id(Id::Lane) => Some(Constant::from_int(Scalar::U32, lane.into())),
            InstKind::Op(op, operands) if depth > 0 => {
                let operands = operands.iter().map(|&operand| self.evaluate(operand, lane, depth - 1));
                op.eval(&operands.collect::<Option<Vec<_>>>()?, value.ty())
            }
            _ => None,
        })
    }

    /// Combines the active lanes.
    pub(super) fn reduce(&mut self, op: Op, vector: Reg, ty: Scalar) -> Reg {
        let (values, _) = self.only_active(op, vector, ty);
        self.reduce_all(op, values, ty)
    }

    pub(super) fn reduce_all(&mut self, op: Op, mut rest: Reg, ty: Scalar) -> Reg {
        while rest.ty.lanes > 2 {
            let half = rest.ty.lanes / 2;
            let (low, high) = (self.w.shuffle(rest, rest, 0..half), self.w.shuffle(rest, rest, half..2 * half));
            rest = self.compute(op, &[low, high], ty, ty);
        }
        let pair = [0, 1].map(|lane| self.lane(rest, Reg::i32(lane), ty));
        self.compute(op, &pair, ty, ty)
    }

    /// The index of the lowest active lane.
    pub(super) fn first_lane(&mut self) -> Reg {
        let bits = self.active_bits();
        self.w.intrinsic("cttz", "", &[bits, Reg::TRUE])
    }

    fn lane(&mut self, vector: Reg, lane: Reg, ty: Scalar) -> Reg {
        let value = self.w.extract(vector, lane);
        if ty == Scalar::Bool { self.flags(value) } else { value }
    }

    /// The vector with `op`'s identity in the idle lanes, and that identity.
    fn only_active(&mut self, op: Op, vector: Reg, ty: Scalar) -> (Reg, Reg) {
        let identity = match op {
            Op::Mul => Constant::from_int(ty, 1).bits() as i64,
            Op::And => -1,
            Op::Add if ty.is_float() => Constant::from_float(ty, -0.0).bits() as i64,
            Op::Min | Op::Max if ty.is_float() => Constant::from_float(ty, f64::NAN).bits() as i64,
            Op::Min => ty.range().1 as i64,
            Op::Max => ty.range().0 as i64,
            _ => 0,
        };
        let (identity, mask) = (Reg::int(vector.ty, identity), self.active());
        (self.blend(mask, vector, identity), identity)
    }
}
