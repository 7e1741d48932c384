//! The functions of `f64`.

mod constants;
#[path = "../functions/mod.rs"]
#[allow(clippy::duplicate_mod, reason = "one source serves both widths")]
pub mod functions;

use std::f64::consts;

use umbel_lang::{Double as Real, ULong as Word};

type Host = f64;
type HostWord = u64;

/// The log2 of the greatest angle for which `HALF_PI` is enough, and the same for `HALF_PI_SHORT`.
const FUSED_ANGLE_BITS: i32 = 30;
const UNFUSED_ANGLE_BITS: i32 = 20;

/// `ln(1 + x) - x`, for 1 + x from √½ to √2. A plain series would need over twenty terms, which cost more than a
/// division.
fn ln_tail(x: Real) -> Real {
    let (ratio, half_square) = (x / (x + 2.0), x * x * 0.5);
    let square = ratio * ratio;
    ratio.mul_add(square.mul_add(functions::float::polynomial(square, constants::LN_RATIO), half_square), -half_square)
}
