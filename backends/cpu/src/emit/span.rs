//! Conditions that a scalar lies between two ends. Clamps and checks pile them up on one index, and since their ends
//! are mostly fixed for the call, all of them together cost one comparison.

use umbel_ir::Scalar;

use super::{
    Emitter,
    reg::{Elem, Reg, Source},
};

/// That `value`, as a `ty`, is at least `low` and at most `high`. Those are `i64`.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub value: Reg,
    pub ty: Scalar,
    pub low: Reg,
    pub high: Reg,
}

fn constant(reg: Reg) -> Option<i64> {
    reg.bits().map(|bits| bits as i64)
}

impl Span {
    fn is_fixed(&self) -> bool {
        [self.low, self.high].iter().all(|end| !matches!(end.source, Source::Temp(_)))
    }

    /// Whether it means the same for a `u32`.
    fn is_natural(&self) -> bool {
        self.ty == Scalar::U32 || constant(self.low).is_some_and(|low| low >= 0)
    }
}

impl Emitter<'_> {
    /// A 32-bit integer as an `i64`, plus an amount.
    pub(super) fn widened(&mut self, value: Reg, ty: Scalar, amount: i64) -> Reg {
        if let Some(bits) = value.bits() {
            return Reg::i64(if ty.is_signed() { i64::from(bits as i32) } else { bits as i64 } + amount);
        }
        let wide = self.w.convert(if ty.is_signed() { "sext" } else { "zext" }, value, Elem::I64);
        self.w.binary("add", wide, Reg::i64(amount))
    }

    /// The condition. The span's upper end is no greater than its type's.
    pub(super) fn within(&mut self, span: Span) -> Reg {
        let Span { value, ty, low, high } = span;
        let value = self.widened(value, if span.is_natural() { Scalar::U32 } else { ty }, 0);
        let condition = if constant(low) == Some(ty.range().0 as i64) || constant(low) == Some(0) {
            self.w.compare("icmp sle", value, high)
        } else {
            let (above, below) = (self.w.compare("icmp sge", value, low), self.w.compare("icmp sle", value, high));
            self.w.binary("and", above, below)
        };
        self.spans.insert(condition.source, span);
        condition
    }

    /// The conjunction of two scalar conditions.
    pub(super) fn both(&mut self, a: Reg, b: Reg) -> Reg {
        let span = |condition: Reg| self.spans.get(&condition.source).copied().filter(Span::is_fixed);
        match span(a).zip(span(b)) {
            Some((a, b)) if a.value == b.value && (a.ty == b.ty || a.is_natural() && b.is_natural()) => {
                let (low, high) = (self.tighter(a.low, b.low, true), self.tighter(a.high, b.high, false));
                self.within(Span { low, high, ty: if a.ty == b.ty { a.ty } else { Scalar::U32 }, ..a })
            }
            _ => self.w.binary("and", a, b),
        }
    }

    fn tighter(&mut self, a: Reg, b: Reg, is_low: bool) -> Reg {
        match constant(a).zip(constant(b)) {
            Some((a, b)) => Reg::i64(if is_low { a.max(b) } else { a.min(b) }),
            None => self.w.intrinsic(if is_low { "smax" } else { "smin" }, "", &[a, b]),
        }
    }
}
