//! What a back end does by itself. Everything else is lowered for it.

use crate::{Op, Scalar, TraceMode};

/// What a device wants of the IR that it compiles. The default asks for every lowering that any device could run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    /// Takes traced IR, with no pass run on it.
    pub interprets: bool,
    /// Library operations that it implements within the documented bounds.
    pub native: Vec<(Op, Scalar)>,
    /// Further library operations that it implements well enough for `fast_math`.
    pub native_fast: Vec<(Op, Scalar)>,
    /// Whether [`Op::MulAdd`] is one quick instruction that rounds once, for the maths library to build on.
    pub fuses_mul_add: bool,
    /// The lanes in a warp, if that is the same for every kernel.
    pub warp_size: Option<u32>,
    /// Cannot bind one buffer twice if either binding writes, so such arguments alias even where their ranges are apart.
    pub groups_by_buffer: bool,
    /// What its instructions lack.
    pub gaps: Vec<Gap>,
    /// The traces that it does by itself.
    pub traces: Vec<TraceMode>,
    /// Whether it does those as graphics APIs do: only for a finite ray whose range starts at 0 or later, and with no id.
    pub has_ray_units: bool,
}

/// Something that the IR promises and a device's instructions do not. They are lowered in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Gap {
    /// Native images round their channels in their own way.
    ExactTexels,
    /// There is no arithmetic on 8 or 16 bits.
    NarrowTypes,
    /// There are no warps.
    Warps,
    /// Warps combine only 32-bit numbers, and may not ignore a NaN.
    WideWarps,
    /// Division and the square root of `f32` are estimates, as is `rsqrt`, which it must have.
    RoundedDivision,
    /// `trunc` and `round_even` of `f64` cannot be trusted.
    DoubleRounding,
    /// Bits are counted and reversed only in 32-bit integers.
    WideBitCounts,
    /// A cast to an integer clamps to the greatest float that fits, and gives anything for NaN.
    SaturatingCasts,
    /// Comparisons, `min` and `max` may assume that no float is NaN.
    Nans,
}

impl Gap {
    /// Every gap. A plugin can name only these.
    pub const ALL: &[Gap] = &[
        Self::ExactTexels,
        Self::NarrowTypes,
        Self::Warps,
        Self::WideWarps,
        Self::RoundedDivision,
        Self::DoubleRounding,
        Self::WideBitCounts,
        Self::SaturatingCasts,
        Self::Nans,
    ];
}
