//! The two float types that geometry and physics come in.

use std::fmt::Debug;

use umbel_lang::{Atomic, prelude::*};

/// `f32` or `f64`, with what generic code needs to know of its vectors and matrices.
pub trait Precision:
    Real<Vec3: Lift<Expr = Vector3<Self>> + Debug, Mat3: Lift<Expr = Matrix3<Self>> + Debug> + Atomic + Debug
{
    /// The nearest value.
    fn from_f64(value: f64) -> Self;

    /// The same value.
    fn to_f64(self) -> f64;

    /// The nearest vector.
    fn from_dvec3(vector: DVec3) -> Self::Vec3;

    /// The same vector.
    fn to_dvec3(vector: Self::Vec3) -> DVec3;

    /// The nearest matrix.
    fn from_dmat3(matrix: DMat3) -> Self::Mat3;
}

impl Precision for f32 {
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    fn to_f64(self) -> f64 {
        self.into()
    }

    fn from_dvec3(vector: DVec3) -> Vec3 {
        vector.as_vec3()
    }

    fn to_dvec3(vector: Vec3) -> DVec3 {
        vector.as_dvec3()
    }

    fn from_dmat3(matrix: DMat3) -> Mat3 {
        matrix.as_mat3()
    }
}

impl Precision for f64 {
    fn from_f64(value: f64) -> Self {
        value
    }

    fn to_f64(self) -> f64 {
        self
    }

    fn from_dvec3(vector: DVec3) -> DVec3 {
        vector
    }

    fn to_dvec3(vector: DVec3) -> DVec3 {
        vector
    }

    fn from_dmat3(matrix: DMat3) -> DMat3 {
        matrix
    }
}
