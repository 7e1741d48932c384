//! The cubic spline in three dimensions (Monaghan and Lattanzio, 1985). It reaches two smoothing lengths.

use std::f64::consts::PI;

use umbel_algorithms::Precision;
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use crate::complaints::require;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct Spline<T: Precision> {
    pub reach: T,
    per_length: T,
    /// Its value at the centre, which makes its integral 1.
    peak: T,
    /// The same over the square of the smoothing length.
    curvature: T,
}

impl<T: Precision> Spline<T> {
    pub fn new(smoothing_length: f64) -> Result<Self> {
        let h = smoothing_length;
        let [reach, per_length, peak, curvature] =
            [2.0 * h, 1.0 / h, 1.0 / (PI * h.powi(3)), 1.0 / (PI * h.powi(5))].map(T::from_f64);
        require(h > 0.0 && curvature.to_f64().is_normal(), || {
            format!("the smoothing length must be positive, with a fifth power that its type can hold, not {h}")
        })?;
        Ok(Self { reach, per_length, peak, curvature })
    }
}

impl<T: Precision> SplineExpr<T> {
    pub fn value(self, distance_squared: Scalar<T>) -> Scalar<T> {
        let (q, number) = (distance_squared.sqrt() * self.per_length, Scalar::<T>::constant);
        let cube = |x: Scalar<T>| x.max(Scalar::<T>::ZERO).powi(3);
        self.peak * (number(0.25) * cube(number(2.0) - q) - cube(number(1.0) - q))
    }

    /// The gradient at a point is this times the point's offset to the centre. It is never negative.
    pub fn steepness(self, distance_squared: Scalar<T>) -> Scalar<T> {
        let (q, number) = (distance_squared.sqrt() * self.per_length, Scalar::<T>::constant);
        let outer = number(0.75) * (number(2.0) - q).powi(2) / q.max(number(1.0));
        self.curvature * select(q.cmplt(number(1.0)), number(3.0) - number(2.25) * q, outer)
    }
}
