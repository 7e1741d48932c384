//! Typed device values, and the host types that they mirror.

pub mod bytes;
mod device;
mod geometry;
mod host;
mod maths;
mod matrix;
mod mirror;
mod operators;
mod scalar;
mod vector;

pub use device::{DeviceValue, Expr, IntoDevice, Lift};
pub(crate) use device::{address_of, build, leaves, load};
pub use host::{Atomic, Bits, Integer, Number, Primitive, Real, Signed, Value};
pub use maths::{Mask, select};
pub use matrix::{Matrix2, Matrix3, Matrix4, MatrixOperand};
pub(crate) use operators::apply;
pub use operators::{Componentwise, Operand, ShiftCount};
pub use scalar::Scalar;
pub use vector::{Vector2, Vector3, Vector4};

/// The short names of the device types, and the functions that build vectors.
pub mod names {
    pub use super::{matrix::names::*, scalar::names::*, vector::names::*};
}
