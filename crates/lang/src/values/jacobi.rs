//! Jacobi's rotations, for singular values and symmetric eigenvalues. Every thread does the same work, with no branch.

use std::array;

use umbel_ir as ir;

use super::{DeviceValue, Matrix, Real, Scalar, floats::Precision, select};
use crate::callable;

/// A rotation, the values and another rotation: the matrix is `u * diagonal(values) * v.transpose()`.
pub type Factors<T, const N: usize> = (Matrix<T, N, N>, [Scalar<T>; N], Matrix<T, N, N>);

/// Each two of `len` axes, the lower first.
pub fn pairs(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).flat_map(move |i| (i + 1..len).map(move |j| (i, j)))
}

/// A rotation in the plane of two axes.
#[derive(Clone, Copy)]
struct Turn<T: Real> {
    axes: (usize, usize),
    cos: Scalar<T>,
    sin: Scalar<T>,
}

/// Beside entries of about 1, anything less is nothing. Its square still has all its digits.
fn negligible<T: Real>() -> Scalar<T> {
    let precision = Precision::of::<T>();
    Scalar::constant((precision.least_normal() / precision.epsilon()).sqrt())
}

impl<T: Real> Turn<T> {
    /// The lesser of the turns that make the symmetric matrix `[first, off; off, second]` diagonal.
    fn diagonalising(axes: (usize, usize), first: Scalar<T>, second: Scalar<T>, off: Scalar<T>) -> Self {
        let (difference, twice) = (second - first, off + off);
        let radius = (difference * difference + twice * twice).sqrt();
        let tan = twice / (difference + radius.copysign(difference));
        // At a tie, rounding alone would call for a wide turn in every sweep, and each would add its own error.
        let noise = first.abs().min(second.abs()) * Scalar::<T>::constant(Precision::of::<T>().epsilon());
        let tan = select(off.abs().cmpgt(noise.max(negligible::<T>())), tan, Scalar::<T>::ZERO);
        let cos = (Scalar::<T>::ONE + tan * tan).sqrt().recip();
        Self { axes, cos, sin: tan * cos }
    }

    /// The turn that takes `(kept, cleared)` to its length and zero.
    fn clearing(axes: (usize, usize), kept: Scalar<T>, cleared: Scalar<T>) -> Self {
        let length = (kept * kept + cleared * cleared).sqrt();
        let none = (Scalar::<T>::ONE, Scalar::<T>::ZERO);
        let (cos, sin) = select(length.cmpgt(negligible::<T>()), (kept / length, -cleared / length), none);
        Self { axes, cos, sin }
    }

    fn columns<const N: usize>(self, matrix: &mut Matrix<T, N, N>) {
        let (Self { axes: (i, j), cos, sin }, before) = (self, *matrix);
        matrix[i] = array::from_fn(|row| before[i][row] * cos - before[j][row] * sin);
        matrix[j] = array::from_fn(|row| before[i][row] * sin + before[j][row] * cos);
    }

    fn rows<const N: usize>(self, matrix: &mut Matrix<T, N, N>) {
        *matrix = matrix.transpose();
        self.columns(matrix);
        *matrix = matrix.transpose();
    }
}

fn dot<T: Real, const N: usize>(a: [Scalar<T>; N], b: [Scalar<T>; N]) -> Scalar<T> {
    Matrix { columns: [a] }.mul_entries(Matrix { columns: [b] }).element_sum()
}

#[callable]
fn repeat<D: DeviceValue>(rounds: u32, start: D, step: impl Fn(D) -> D) -> D {
    let mut state = start;
    for _ in 0..rounds {
        state = step(state);
    }
    state
}

/// Sweeps converge quadratically. For two axes one is exact, and a second mends its rounding.
fn sweeps<T: Real>(len: usize) -> u32 {
    match (len, T::SCALAR) {
        (2, _) => 2,
        (_, ir::Scalar::F64) => 6,
        _ => 5,
    }
}

/// Orders the keys from the greatest, and the columns with them. One of each two changes sign, so a rotation stays one.
fn sort<T: Real, const N: usize>(keys: &mut [Scalar<T>; N], matrices: &mut [&mut Matrix<T, N, N>]) {
    for (i, j) in pairs(N) {
        let exchange = keys[i].cmplt(keys[j]);
        (keys[i], keys[j]) = select(exchange, (keys[j], keys[i]), (keys[i], keys[j]));
        for Matrix { columns } in matrices.iter_mut() {
            let exchanged = (columns[j], columns[i].map(|entry| -entry));
            (columns[i], columns[j]) = select(exchange, exchanged, (columns[i], columns[j]));
        }
    }
}

fn eigen<T: Real, const N: usize>(matrix: Matrix<T, N, N>) -> Factors<T, N> {
    let start = (matrix, Matrix::<T, N, N>::IDENTITY);
    let (diagonal, mut vectors) = repeat(sweeps::<T>(N), start, |(mut matrix, mut vectors)| {
        for (i, j) in pairs(N) {
            let (first, second, off) = (matrix[i][i], matrix[j][j], matrix[i][j]);
            let turn = Turn::diagonalising((i, j), first, second, off);
            turn.columns(&mut vectors);
            turn.columns(&mut matrix);
            for k in 0..N {
                (matrix[k][i], matrix[k][j]) = (matrix[i][k], matrix[j][k]);
            }
            let shift = off * turn.sin / turn.cos;
            (matrix[i][i], matrix[j][j]) = (first - shift, second + shift);
            (matrix[i][j], matrix[j][i]) = (Scalar::ZERO, Scalar::ZERO);
        }
        (matrix, vectors)
    });
    let mut values = diagonal.diagonal();
    sort(&mut values, &mut [&mut vectors]);
    (vectors, values, vectors)
}

/// Turns the columns themselves until they are at right angles, which loses none of the digits that squaring the matrix
/// would. More turns then make them diagonal, and give a rotation even where columns are zero.
fn svd<T: Real, const N: usize>(matrix: Matrix<T, N, N>) -> Factors<T, N> {
    let start = (matrix, Matrix::<T, N, N>::IDENTITY);
    let (mut scaled, mut v) = repeat(sweeps::<T>(N), start, |(mut scaled, mut v)| {
        for (i, j) in pairs(N) {
            let (a, b) = (scaled[i], scaled[j]);
            let turn = Turn::diagonalising((i, j), dot(a, a), dot(b, b), dot(a, b));
            turn.columns(&mut scaled);
            turn.columns(&mut v);
        }
        (scaled, v)
    });
    sort(&mut scaled.columns.map(|column| dot(column, column)), &mut [&mut scaled, &mut v]);
    let mut u = Matrix::<T, N, N>::IDENTITY;
    for (i, j) in pairs(N) {
        let turn = Turn::clearing((i, j), scaled[i][i], scaled[i][j]);
        turn.rows(&mut scaled);
        turn.columns(&mut u);
    }
    // Rounding may have undone the order of two that are equal.
    let mut values = scaled.diagonal();
    for at in 1..N {
        let bound = values[at - 1].abs();
        (values[at - 1], values[at]) = (bound, values[at].clamp(-bound, bound));
    }
    (u, values, v)
}

/// The factors of any matrix, or with `is_symmetric` of a symmetric one. If an entry is not finite, all are NaN.
pub fn factor<T: Real, const N: usize>(matrix: Matrix<T, N, N>, is_symmetric: bool) -> Factors<T, N> {
    if T::SCALAR == ir::Scalar::F16 {
        let (u, values, v) = factor(matrix.cast::<f32>(), is_symmetric);
        return (u.cast(), values.map(Scalar::cast), v.cast());
    }
    let least = Scalar::<T>::constant(Precision::of::<T>().least_normal());
    let size = matrix.columns.as_flattened().iter().fold(least, |size, entry| size.max(entry.abs()));
    let scaled = matrix / size;
    let (u, values, v) = if is_symmetric { eigen(scaled) } else { svd(scaled) };
    let nan = Scalar::<T>::constant(f64::NAN);
    let nans = Matrix::<T, N, N> { columns: [[nan; N]; N] };
    select(scaled.element_sum().is_nan(), (nans, [nan; N], nans), (u, values.map(|value| value * size), v))
}
