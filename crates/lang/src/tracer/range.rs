//! Ranges of integers as device loops.

use umbel_ir::{FaultKind, Label, Op, Scalar};

use super::{Handle, Outcome, Tracer};

/// The integers that a `for` loop visits.
#[derive(Clone, Copy)]
pub enum Range {
    /// `start..end`.
    Rising {
        start: Handle,
        end: Handle,
    },
    General(Progression),
}

/// `first + k * stride` in wrapping arithmetic, for `k` from 0 to `last`. A count would not fit a type's whole range.
#[derive(Clone, Copy)]
pub struct Progression {
    any: Handle,
    first: Handle,
    stride: Handle,
    /// Unsigned, and of at least 32 bits.
    last: Handle,
    /// Whether `last + 1` is known not to wrap.
    countable: bool,
}

impl Tracer {
    pub fn range(&mut self, start: Handle, end: Handle, inclusive: bool) -> Outcome<Range> {
        let mut bounds = [start, end];
        self.read(&mut bounds, None)?;
        let ([start, end], ty) = (bounds, start.ty());
        Ok(match end.constant() {
            _ if !inclusive => Range::Rising { start, end },
            Some(end) if end.int() < ty.range().1 => Range::Rising { start, end: Handle::int(ty, end.int() + 1) },
            _ => {
                let any = self.op(Op::Le, &[start, end])?;
                Range::General(self.span(any, start, end, ty.bits() < 32)?)
            }
        })
    }

    fn span(&mut self, any: Handle, first: Handle, greatest: Handle, countable: bool) -> Outcome<Progression> {
        let ty = first.ty();
        let distance = self.fold(Op::Sub, greatest, first)?;
        let distance = self.convert(Op::Cast, distance, ty.unsigned())?;
        let last = self.convert(Op::Cast, distance, if ty.bits() == 64 { Scalar::U64 } else { Scalar::U32 })?;
        Ok(Progression { any, first, stride: Handle::int(ty, 1), last, countable })
    }

    fn progression(&mut self, range: Range) -> Outcome<Progression> {
        match range {
            Range::General(progression) => Ok(progression),
            Range::Rising { start, end } => {
                let any = self.fold(Op::Lt, start, end)?;
                let greatest = self.fold(Op::Sub, end, Handle::int(end.ty(), 1))?;
                self.span(any, start, greatest, true)
            }
        }
    }

    /// Keeps constant ranges constant, so that their loops show their trip counts.
    fn fold(&mut self, op: Op, a: Handle, b: Handle) -> Outcome<Handle> {
        let folded = a.constant().zip(b.constant()).and_then(|(a, b)| op.eval(&[a, b], a.ty()));
        folded.map_or_else(|| self.op(op, &[a, b]), |constant| Ok(constant.into()))
    }

    fn nth(&mut self, of: Progression, k: Handle) -> Outcome<Handle> {
        let k = self.convert(Op::Cast, k, of.first.ty())?;
        let distance = self.fold(Op::Mul, k, of.stride)?;
        self.fold(Op::Add, of.first, distance)
    }

    pub fn reverse(&mut self, range: Range) -> Outcome<Range> {
        let of = self.progression(range)?;
        let first = self.nth(of, of.last)?;
        let stride = self.fold(Op::Sub, Handle::int(first.ty(), 0), of.stride)?;
        Ok(Range::General(Progression { first, stride, ..of }))
    }

    pub fn step_by(&mut self, range: Range, step: Handle) -> Outcome<Range> {
        let of = self.progression(range)?;
        let step = self.unsigned(step, of.last.ty())?;
        let known = step.constant().map(|step| step.bits());
        if known.is_none_or(|step| step == 0) {
            let zero = Handle::int(step.ty(), 0);
            let ok = self.op(Op::Ne, &[step, zero])?;
            self.check(ok, FaultKind::ZeroStep, [zero; 2])?;
        }
        let last = self.fold(Op::Div, of.last, step)?;
        let step = self.convert(Op::Cast, step, of.first.ty())?;
        let stride = self.fold(Op::Mul, of.stride, step)?;
        let countable = of.countable || known.is_some_and(|step| step > 1);
        Ok(Range::General(Progression { stride, last, countable, ..of }))
    }

    /// Makes the rest of a block a loop over `range`, and gives the loop's variable.
    pub fn iterate(&mut self, label: Label, range: Range) -> Outcome<Handle> {
        let of = match range {
            Range::Rising { start, end } => return self.make_for(label, start, end),
            Range::General(progression) => progression,
        };
        let (zero, one) = (Handle::int(of.last.ty(), 0), Handle::int(of.last.ty(), 1));
        if of.countable {
            let count = self.fold(Op::Add, of.last, one)?;
            let count = match of.any.constant() {
                Some(any) if any.is_true() => count,
                _ => self.op(Op::Select, &[of.any, count, zero])?,
            };
            let k = self.make_for(label, zero, count)?;
            return self.nth(of, k);
        }
        let mut more = self.variable(&Scalar::Bool.into(), &[of.any])?;
        let mut counter = self.variable(&zero.ty().into(), &[zero])?;
        self.restart(label)?;
        self.make_loop(label)?;
        self.leave_unless(more[0], label)?;
        let k = self.convert(Op::Cast, counter[0], zero.ty())?;
        let (not_last, next) = (self.op(Op::Ne, &[k, of.last])?, self.op(Op::Add, &[k, one])?);
        self.store(&mut more, &[not_last])?;
        self.store(&mut counter, &[next])?;
        self.nth(of, k)
    }
}
