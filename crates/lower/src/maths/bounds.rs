//! How far each function may be from the true result.

use umbel_ir::{Op, OpClass, Scalar};

/// The most that an operation on floats may differ from the true result without `fast_math`, in units in
/// the last place. It is 0 for those that round correctly: the core operations, `round` and `fmod`.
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
        _ if ty == Scalar::F64 => ulp_bound(op, Scalar::F32) + 1,
        Op::Log2 | Op::Log10 | Op::Tan | Op::Asin | Op::Asinh | Op::Acosh | Op::Atanh => 3,
        _ => 2,
    }
}
