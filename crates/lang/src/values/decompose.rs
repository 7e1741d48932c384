//! The singular value, polar and symmetric eigen decompositions of 2 by 2 and 3 by 3 matrices.
//!
//! `jacobi` finds the factors. This file gives them their derivatives, as rules, since those of the iteration would be
//! wrong wherever it has nothing left to rotate.

use std::array;

use umbel_ir::Site;

use super::{
    IntoDevice, Matrix, Matrix2, Matrix3, Real, Scalar, Vector2, Vector3,
    floats::Precision,
    jacobi::{self, Factors},
    select,
};
use crate::{
    detach, jvp,
    tracer::{with, without_site},
    with_jvp,
};

type Square<T, const N: usize> = Matrix<T, N, N>;

/// The factors of one matrix, as constants to every derivative.
#[derive(Clone, Copy)]
struct Decomposition<T: Real, const N: usize> {
    factors: Factors<T, N>,
    /// Whether the values are eigenvalues, so that both rotations are the same and every change is symmetric.
    is_symmetric: bool,
    /// The user's call.
    site: Site,
}

fn half<T: Real>() -> Scalar<T> {
    Scalar::constant(0.5)
}

/// What the rotations make of a matrix: its values on the diagonal, or how a change in it bears on them.
fn between<T: Real, const N: usize>(u: Square<T, N>, matrix: Square<T, N>, v: Square<T, N>) -> Square<T, N> {
    u.transpose().times(matrix).times(v)
}

/// The greatest magnitude, which rounding errors are relative to.
fn scale<T: Real, const N: usize>(values: [Scalar<T>; N]) -> Scalar<T> {
    values[0].abs().max(values[N - 1].abs())
}

fn symmetric_part<T: Real, const N: usize>(matrix: Square<T, N>) -> Square<T, N> {
    let halved = matrix * half::<T>();
    halved + halved.transpose()
}

impl<T: Real, const N: usize> Decomposition<T, N> {
    #[track_caller]
    fn of(matrix: Square<T, N>, is_symmetric: bool) -> Self {
        let site = with(|tracer| Ok(tracer.site));
        Self { factors: jacobi::factor(detach(matrix), is_symmetric), is_symmetric, site }
    }

    /// The two rotations, as functions of the matrix.
    fn rotations(self, matrix: Square<T, N>) -> (Square<T, N>, Square<T, N>) {
        let rule = |matrix, (u, v): (Square<T, N>, Square<T, N>), change| {
            let (values, change) = (between(u, matrix, v).diagonal(), between(u, change, v));
            let (mut left, mut right) = (Square::<T, N>::ZERO, Square::<T, N>::ZERO);
            for (i, j) in jacobi::pairs(N) {
                let (above, below) = (change[j][i], change[i][j]);
                let together = (above + below) * half::<T>() / self.gap(values[j] - values[i]);
                let apart = match self.is_symmetric {
                    true => Scalar::ZERO,
                    false => (above - below) * half::<T>() / self.gap(values[j] + values[i]),
                };
                (left[j][i], right[j][i]) = (together + apart, together - apart);
                (left[i][j], right[i][j]) = (-left[j][i], -right[j][i]);
            }
            (u.times(left), v.times(right))
        };
        with_jvp(|_| (self.factors.0, self.factors.2), rule, matrix)
    }

    /// Faults unless the gap is more than rounding. No number would be right there.
    fn gap(self, gap: Scalar<T>) -> Scalar<T> {
        let noise = scale(self.factors.1) * Scalar::<T>::constant(16.0 * Precision::of::<T>().epsilon());
        let is_wide = !gap.abs().cmple(noise);
        let message = match self.is_symmetric {
            true => "eigenvectors have no derivative where two eigenvalues are equal; use `map_eigenvalues`",
            false => {
                "singular vectors have no derivative where two singular values have one magnitude; use `polar` or \
                 `map_singular_values`"
            }
        };
        without_site(|tracer| {
            tracer.site = self.site;
            tracer.require(is_wide.0, message, &[])
        });
        gap
    }

    /// The values, as functions of the matrix. Only their second derivatives need those of the rotations.
    fn values(self, matrix: Square<T, N>) -> [Scalar<T>; N] {
        let rule = |matrix, _, change| {
            let (u, v) = self.rotations(matrix);
            between(u, change, v).diagonal()
        };
        with_jvp(|_| self.factors.1, rule, matrix)
    }

    /// `u * f(values) * v.transpose()`. Its derivative has quotients of differences, which tend to slopes at a tie.
    fn map(self, matrix: Square<T, N>, f: impl Fn(Scalar<T>) -> Scalar<T>) -> Square<T, N> {
        let rule = |matrix, _, change| {
            let ((u, v), values) = (self.rotations(matrix), self.values(matrix));
            let (change, mapped) = (between(u, change, v), values.map(|value| jvp(&f, value, Scalar::<T>::ONE)));
            let near = scale(self.factors.1) * Scalar::<T>::constant(Precision::of::<T>().epsilon().sqrt());
            let mut result = Square::<T, N>::from_diagonal(array::from_fn::<_, N, _>(|i| mapped[i].1 * change[i][i]));
            for (i, j) in jacobi::pairs(N) {
                let (above, below, slope) = (change[j][i], change[i][j], (mapped[i].1 + mapped[j].1) * half::<T>());
                let (run, rise) = (values[i] - values[j], mapped[i].0 - mapped[j].0);
                let even = select(run.abs().cmple(near), slope, rise / run) * (above + below) * half::<T>();
                let (run, rise) = (values[i] + values[j], mapped[i].0 + mapped[j].0);
                let is_flat = run.abs().cmple(near) & rise.abs().cmple(near * slope.abs());
                let odd = match self.is_symmetric {
                    true => Scalar::ZERO,
                    false => select(is_flat, slope, rise / run) * (above - below) * half::<T>(),
                };
                (result[j][i], result[i][j]) = (even + odd, even - odd);
            }
            u.times(result).times(v.transpose())
        };
        let (u, values, v) = self.factors;
        with_jvp(|_| u.times(Square::<T, N>::from_diagonal(values.map(&f))).times(v.transpose()), rule, matrix)
    }

    /// The rule uses only the rotation and the stretch, which are smooth where singular values meet.
    fn polar(self, matrix: Square<T, N>) -> (Square<T, N>, Square<T, N>) {
        let rule = |_, (rotation, stretch): (Square<T, N>, Square<T, N>), change| {
            let (change, size) = (rotation.transpose().times(change), stretch.trace());
            // The spin solves `spin * stretch + stretch * spin = twist`.
            let twist = (change - change.transpose()) / size;
            let mut spin = twist;
            if N == 3 {
                let axes = [(1, 2), (2, 0), (0, 1)];
                let resistance = Square::<T, N>::IDENTITY - stretch / size;
                let axis = Matrix3::from(Matrix::<T, 3, 3>::from_fn(|row, column| resistance[column][row])).inverse()
                    * Vector3::<T>::from(axes.map(|(i, j)| twist[i][j]));
                for ((i, j), rate) in axes.into_iter().zip(axis.to_array()) {
                    (spin[i][j], spin[j][i]) = (rate, -rate);
                }
            }
            (rotation.times(spin), change - spin.times(stretch))
        };
        let (u, values, v) = self.factors;
        let stretch = symmetric_part(v.times(Square::<T, N>::from_diagonal(values)).times(v.transpose()));
        with_jvp(|_| (u.times(v.transpose()), stretch), rule, matrix)
    }
}

macro_rules! decompositions {
    ($($matrix:ident $vector:ident $len:literal;)*) => {$(
        impl<T: Real> $matrix<T> {
            /// The singular value decomposition `(u, sigma, v)`, for which `self` is `u * diagonal(sigma) * vᵀ`.
            ///
            /// `u` and `v` are rotations. `sigma` falls in magnitude, and only its last can be negative, which it is
            /// if the matrix inverts.
            #[track_caller]
            pub fn svd(self) -> (Self, $vector<T>, Self) {
                let matrix = Square::<T, $len>::from(self);
                let decomposition = Decomposition::of(matrix, false);
                let (u, v) = decomposition.rotations(matrix);
                (u.into(), decomposition.values(matrix).into(), v.into())
            }

            /// The nearest rotation and a symmetric stretch, for which `self` is `rotation * stretch`. If the matrix
            /// inverts, so does the stretch.
            #[track_caller]
            pub fn polar(self) -> (Self, Self) {
                let matrix = Square::<T, $len>::from(self);
                let (rotation, stretch) = Decomposition::of(matrix, false).polar(matrix);
                (rotation.into(), stretch.into())
            }

            /// The eigenvalues of the matrix's symmetric part, greatest first, and a rotation whose columns are their
            /// eigenvectors.
            #[track_caller]
            pub fn symmetric_eigen(self) -> ($vector<T>, Self) {
                let matrix = symmetric_part(Square::<T, $len>::from(self));
                let decomposition = Decomposition::of(matrix, true);
                (decomposition.values(matrix).into(), decomposition.rotations(matrix).0.into())
            }

            /// `u * diagonal(f(sigma)) * vᵀ` for the factors of [`svd`](Self::svd). Unlike theirs, its derivative
            /// holds where singular values are equal.
            #[track_caller]
            pub fn map_singular_values<Y: IntoDevice<Scalar<T>>>(self, f: impl Fn(Scalar<T>) -> Y) -> Self {
                let matrix = Square::<T, $len>::from(self);
                Decomposition::of(matrix, false).map(matrix, |value| f(value).into_device()).into()
            }

            /// The matrix's symmetric part with `f` applied to each eigenvalue: its logarithm or square root, say.
            /// Its derivative holds where eigenvalues are equal.
            #[track_caller]
            pub fn map_eigenvalues<Y: IntoDevice<Scalar<T>>>(self, f: impl Fn(Scalar<T>) -> Y) -> Self {
                let matrix = symmetric_part(Square::<T, $len>::from(self));
                Decomposition::of(matrix, true).map(matrix, |value| f(value).into_device()).into()
            }
        }
    )*};
}

decompositions!(Matrix2 Vector2 2; Matrix3 Vector3 3;);
