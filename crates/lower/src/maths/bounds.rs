//! How far each function may be from the true result.

use umbel_ir::{Op, OpClass, Scalar};

/// The most that an operation on floats may differ from the correctly rounded result without `fast_math`, in units in
/// the last place. It is 0 for the core operations, `round` and `fmod`.
///
/// ```
/// use umbel_ir::{Op, Scalar};
///
/// assert_eq!(umbel_lower::ulp_bound(Op::Sqrt, Scalar::F32), 0);
/// assert!(umbel_lower::ulp_bound(Op::Pow, Scalar::F32) <= 4);
/// ```
pub fn ulp_bound(op: Op, ty: Scalar) -> u32 {
    match op {
        _ if op.class() == OpClass::Core => 0,
        Op::Round | Op::Fmod => 0,
        _ if ty == Scalar::F16 => 1,
        _ => 4,
    }
}
