//! Typed device values, and the host types that they mirror.

mod any_matrix;
mod bits;
pub mod bytes;
mod decompose;
mod device;
pub mod elimination;
mod floats;
pub(crate) mod formatting;
mod geometry;
mod host;
mod jacobi;
mod maths;
mod matrix;
mod mirror;
mod operators;
pub mod packing;
mod quaternion;
mod scalar;
mod vector;

pub use any_matrix::{Columns, Mat, Matrix};
pub use device::{DeviceValue, Expr, IntoDevice, Lift};
pub(crate) use device::{address_of, load};
pub use device::{build, leaves};
pub use host::{Atomic, Bits, Integer, Number, Primitive, Real, Signed, Value};
pub use maths::{Mask, select};
pub use matrix::{Matrix2, Matrix3, Matrix4, MatrixOperand};
pub(crate) use operators::apply;
pub use operators::{Componentwise, Operand, ShiftCount};
pub use quaternion::Quaternion;
pub use scalar::Scalar;
pub use vector::{Vector2, Vector3, Vector4};

/// The short names of the device types, and the functions that build vectors.
pub mod names {
    pub use super::{any_matrix::names::*, matrix::names::*, quaternion::names::*, scalar::names::*, vector::names::*};
}
