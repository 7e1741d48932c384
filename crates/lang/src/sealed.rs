//! Keeps other crates from implementing the traits that list the language's own types.

use crate::{Matrix, Matrix2, Matrix3, Matrix4, Number, Primitive, Real, Scalar, Vector2, Vector3, Vector4};

pub trait BuiltIn {}

impl<T> BuiltIn for Scalar<T> {}
impl<T, const N: usize> BuiltIn for [Scalar<T>; N] {}
impl<T: Primitive> BuiltIn for Vector2<T> {}
impl<T: Primitive> BuiltIn for Vector3<T> {}
impl<T: Primitive> BuiltIn for Vector4<T> {}
impl<T: Real> BuiltIn for Matrix2<T> {}
impl<T: Real> BuiltIn for Matrix3<T> {}
impl<T: Real> BuiltIn for Matrix4<T> {}
impl<T: Number, const R: usize, const C: usize> BuiltIn for Matrix<T, R, C> {}
