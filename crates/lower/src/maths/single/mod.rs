//! The functions of `f32`.

mod constants;
pub mod fast;
#[path = "../functions/mod.rs"]
pub mod functions;

use std::f32::consts;

use umbel_lang::{Float as Real, UInt as Word};

type Host = f32;
type HostWord = u32;

/// The log2 of the greatest angle for which `HALF_PI` is enough, and the same for `HALF_PI_SHORT`.
const FUSED_ANGLE_BITS: i32 = 16;
const UNFUSED_ANGLE_BITS: i32 = 12;

/// `ln(1 + x) - x`, for 1 + x from √½ to √2.
fn ln_tail(x: Real) -> Real {
    x * x * functions::float::polynomial(x, constants::LN)
}
