//! What a back end does by itself. Everything else is lowered for it.

use crate::{Op, Scalar};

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
}
