//! What [`InstKind::Trace`](crate::InstKind::Trace) takes and gives.

use crate::Scalar::{self, F32, U32};

/// What a trace looks for.
///
/// A *candidate* is a triangle that the ray meets at a `t` from `t_min` to `t_max`, or a box that it is inside at such
/// a `t`; a box counts at the least of those. Candidates are ordered by `t`, then by instance, then by primitive. A
/// trace keeps no state: to go on past a candidate, trace again from its successor in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TraceMode {
    /// The first triangle. It ignores the operands from [`Trace::FROM_T`] on.
    Closest,
    /// Whether there is a triangle. Only [`Trace::FOUND`] is specified. It ignores the same operands.
    Any,
    /// The first candidate that is not before the one that the operands from [`Trace::FROM_T`] on describe.
    Next,
    /// The same, or else any later triangle of an opaque instance.
    NextOrOpaque,
}

impl TraceMode {
    /// Every mode.
    pub const ALL: [Self; 4] = [Self::Closest, Self::Any, Self::Next, Self::NextOrOpaque];

    /// The name in the text form.
    pub const fn name(self) -> &'static str {
        ["closest", "any", "next", "next_or_opaque"][self as usize]
    }

    /// Whether it finds boxes, starts from a given candidate, and gives the ray in the instance's space.
    pub const fn is_query(self) -> bool {
        matches!(self, Self::Next | Self::NextOrOpaque)
    }

    /// The types of the results. All are zero if nothing is found.
    pub fn results(self) -> &'static [Scalar] {
        let all = &[F32, F32, F32, U32, U32, U32, U32, F32, F32, F32, F32, F32, F32];
        &all[..if self.is_query() { all.len() } else { Trace::OBJECT_ORIGIN }]
    }
}

/// The positions of a trace's operands and results. A vector takes three.
pub struct Trace;

#[allow(missing_docs, reason = "they are the fields of a ray, and the place in the order to start from")]
impl Trace {
    pub const OPERANDS: [Scalar; 12] = [F32, F32, F32, F32, F32, F32, F32, F32, U32, F32, U32, U32];
    pub const ORIGIN: usize = 0;
    pub const T_MIN: usize = 3;
    pub const DIRECTION: usize = 4;
    pub const T_MAX: usize = 7;
    pub const MASK: usize = 8;
    pub const FROM_T: usize = 9;
    pub const FROM_INSTANCE: usize = 10;
    pub const FROM_PRIMITIVE: usize = 11;
}

#[allow(missing_docs, reason = "they are the fields of a hit")]
impl Trace {
    pub const T: usize = 0;
    pub const U: usize = 1;
    pub const V: usize = 2;
    pub const INSTANCE: usize = 3;
    pub const ID: usize = 4;
    pub const PRIMITIVE: usize = 5;
    pub const FLAGS: usize = 6;
    pub const OBJECT_ORIGIN: usize = 7;
    pub const OBJECT_DIRECTION: usize = 10;
}

/// The bits of the result [`FLAGS`](Self::FLAGS).
impl Trace {
    /// There is a candidate.
    pub const FOUND: u32 = 1;
    /// It is a triangle whose corners go anticlockwise as the ray sees them, in the instance's space.
    pub const FRONT_FACE: u32 = 2;
    /// It is a box. Only a query sets it.
    pub const BOX: u32 = 1 << 8;
    /// Its instance is opaque. Only a query specifies it.
    pub const OPAQUE: u32 = 1 << 9;
}
