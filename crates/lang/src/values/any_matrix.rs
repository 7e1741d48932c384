//! Matrices of any small size, and of any type of number.

use std::{
    array,
    ops::{Add, AddAssign, Div, DivAssign, Index, IndexMut, Mul, MulAssign, Neg, Sub, SubAssign},
};

use umbel_ir::{Layout, Op};

use super::{
    DeviceValue, Integer, IntoDevice, Lift, Matrix2, Matrix3, Matrix4, MatrixOperand, Number, Operand, Real, Scalar,
    Value, Vector2, Vector3, Vector4, apply, build, elimination, leaves, load, matrix::entrywise,
};
use crate::tracer::Handle;

/// A device matrix of `ROWS` rows and `COLUMNS` columns, indexed as `m[column][row]`. Its host form is [`Mat`].
///
/// It multiplies scalars, matrices, and columns that are arrays or vectors. Every operation is written out for each
/// entry, so it suits sizes up to about 16.
#[derive(Clone, Copy)]
pub struct Matrix<T: Number, const ROWS: usize, const COLUMNS: usize> {
    /// The entries, one column after another.
    pub columns: [[Scalar<T>; ROWS]; COLUMNS],
}

/// The host form of a [`Matrix`], for buffers and arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
pub struct Mat<T, const ROWS: usize, const COLUMNS: usize> {
    /// The entries, one column after another.
    pub columns: [[T; ROWS]; COLUMNS],
}

pub mod names {
    macro_rules! names {
        ($($host:ty: $($name:ident $rows:literal $columns:literal)*;)*) => {$($(
            #[doc = concat!("A device matrix of `", stringify!($host), "` with ", $rows, " rows and ", $columns, " columns.")]
            pub type $name = super::Matrix<$host, $rows, $columns>;
        )*)*};
    }

    names! {
        half::f16: Half2x3 2 3 Half2x4 2 4 Half3x2 3 2 Half3x4 3 4 Half4x2 4 2 Half4x3 4 3;
        f32: Float2x3 2 3 Float2x4 2 4 Float3x2 3 2 Float3x4 3 4 Float4x2 4 2 Float4x3 4 3;
        f64: Double2x3 2 3 Double2x4 2 4 Double3x2 3 2 Double3x4 3 4 Double4x2 4 2 Double4x3 4 3;
    }
}

impl<T: Number, const R: usize, const C: usize> Matrix<T, R, C> {
    /// All zeros.
    pub const ZERO: Self = Self { columns: [[Scalar::ZERO; R]; C] };

    /// The matrix with these columns, which are arrays or vectors.
    pub fn from_cols<L: Lift<Expr: Into<[Scalar<T>; R]>>>(columns: [L; C]) -> Self {
        Self { columns: columns.map(|column| column.lift().into()) }
    }

    /// The matrix with these rows, which are arrays or vectors.
    #[track_caller]
    pub fn from_rows<L: Lift<Expr: Into<[Scalar<T>; C]>>>(rows: [L; R]) -> Self {
        Matrix::<T, C, R>::from_cols(rows).transpose()
    }

    /// The matrix whose entries are `entry(row, column)`. The host counts those.
    #[track_caller]
    pub fn from_fn<L: IntoDevice<Scalar<T>>>(mut entry: impl FnMut(usize, usize) -> L) -> Self {
        let columns = array::from_fn(|column| array::from_fn(|row| entry(row, column).into_device()));
        load(&Self { columns }, None)
    }

    /// The matrix whose entry at row `i` and column `j` is `column[i] * row[j]`.
    #[track_caller]
    pub fn from_outer_product(
        column: impl Lift<Expr: Into<[Scalar<T>; R]>>,
        row: impl Lift<Expr: Into<[Scalar<T>; C]>>,
    ) -> Self {
        Matrix::<T, R, 1>::from_cols([column]).times(Matrix::<T, 1, C>::from_rows([row]))
    }

    /// The matrix with rows for columns.
    #[track_caller]
    pub fn transpose(self) -> Matrix<T, C, R> {
        Matrix::from_fn(|row, column| self.columns[row][column])
    }

    /// Rust's `as` on each entry.
    #[track_caller]
    pub fn cast<U: Number>(self) -> Matrix<U, R, C> {
        build(&super::maths::convert(Op::Cast, leaves(&self), U::SCALAR))
    }

    /// The product of each entry with the other's.
    #[track_caller]
    pub fn mul_entries(self, other: impl IntoDevice<Self>) -> Self {
        apply(Op::Mul, &mut [leaves(&self), leaves(&other.into_device())])
    }

    /// The sum of the entries.
    #[track_caller]
    pub fn element_sum(self) -> Scalar<T> {
        sum(self.columns.as_flattened())
    }

    #[track_caller]
    pub(super) fn times<const K: usize>(self, right: Matrix<T, C, K>) -> Matrix<T, R, K> {
        let (rows, mut product) = (self.transpose().columns, Matrix::ZERO);
        for (column, factors) in product.columns.iter_mut().zip(load(&right.columns, None)) {
            for (entry, row) in column.iter_mut().zip(rows) {
                *entry = sum(&apply::<[Scalar<T>; C]>(Op::Mul, &mut [leaves(&row), leaves(&factors)]));
            }
        }
        product
    }
}

/// From the first term to the last.
#[track_caller]
fn sum<T: Number>(terms: &[Scalar<T>]) -> Scalar<T> {
    let Some((first, rest)) = terms.split_first() else { return Scalar::ZERO };
    let mut sum = load(first, None);
    for &term in rest {
        sum += term;
    }
    sum
}

impl<T: Number, const N: usize> Matrix<T, N, N> {
    /// Ones on the diagonal.
    pub const IDENTITY: Self = {
        let (mut identity, mut at) = (Self::ZERO, 0);
        while at < N {
            identity.columns[at][at] = Scalar::ONE;
            at += 1;
        }
        identity
    };

    /// The matrix with this diagonal, and zeros elsewhere.
    #[track_caller]
    pub fn from_diagonal(diagonal: impl Lift<Expr: Into<[Scalar<T>; N]>>) -> Self {
        let diagonal: [Scalar<T>; N] = diagonal.lift().into();
        Self::from_fn(|row, column| if row == column { diagonal[row] } else { Scalar::ZERO })
    }

    /// The diagonal.
    #[track_caller]
    pub fn diagonal(self) -> [Scalar<T>; N] {
        load(&array::from_fn(|at| self.columns[at][at]), None)
    }

    /// The sum of the diagonal.
    #[track_caller]
    pub fn trace(self) -> Scalar<T> {
        sum(&self.diagonal())
    }
}

impl<T: Real, const N: usize> Matrix<T, N, N> {
    /// The determinant, by elimination.
    #[track_caller]
    pub fn determinant(self) -> Scalar<T> {
        elimination::determinant(load(&self.columns, None).as_flattened())
    }

    /// The `x` for which `self * x` is `right`, by elimination with row exchanges. `right` is a column or a matrix. If
    /// `self` is singular, `x` is not finite.
    #[track_caller]
    pub fn solve<X: Columns<T, N>>(self, right: impl Lift<Expr = X>) -> X {
        let right = leaves(&load(&right.lift(), None)).into_iter().map(Scalar::new).collect();
        let x = elimination::solve(load(&self.columns, None).as_flattened(), right);
        build(&x.iter().map(|entry| entry.0).collect::<Vec<_>>())
    }

    /// The inverse. That of a singular matrix is not finite.
    #[track_caller]
    pub fn inverse(self) -> Self {
        self.solve(Self::IDENTITY)
    }
}

/// One or more columns of `N` entries: an array, a vector or a matrix.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a column or a matrix with {N} rows of `{T}`")]
pub trait Columns<T, const N: usize>: DeviceValue + crate::sealed::BuiltIn {}

impl<T: Number, const N: usize> Columns<T, N> for [Scalar<T>; N] {}
impl<T: Number, const R: usize, const C: usize> Columns<T, R> for Matrix<T, R, C> {}

impl<T: Number, const R: usize, const C: usize> Lift for Matrix<T, R, C> {
    type Expr = Self;
    type Host = Mat<T, R, C>;

    fn lift(self) -> Self {
        self
    }
}

impl<T: Number, const R: usize, const C: usize> DeviceValue for Matrix<T, R, C> {
    const BUILT_IN: bool = true;

    fn variable_layout() -> Layout {
        <[[Scalar<T>; R]; C]>::variable_layout()
    }

    fn visit_leaves(&self, visit: &mut dyn FnMut(&Handle)) {
        self.columns.visit_leaves(visit);
    }

    fn from_leaves(leaves: &mut &[Handle]) -> Self {
        Self { columns: DeviceValue::from_leaves(leaves) }
    }
}

impl<T: Number, const R: usize, const C: usize> Lift for Mat<T, R, C> {
    type Expr = Matrix<T, R, C>;
    type Host = Self;

    fn lift(self) -> Self::Expr {
        Matrix { columns: self.columns.lift() }
    }
}

// SAFETY: it lies in memory as its one field does.
unsafe impl<T: Number, const R: usize, const C: usize> Value for Mat<T, R, C> {
    const PLAIN: bool = T::PLAIN;

    fn layout() -> Layout {
        <[[T; R]; C]>::layout()
    }

    fn write(&self, bytes: &mut [u8]) {
        self.columns.write(bytes);
    }

    fn read(bytes: &[u8]) -> Self {
        Self { columns: Value::read(bytes) }
    }
}

impl<T: Number, const R: usize, const C: usize> Index<usize> for Matrix<T, R, C> {
    type Output = [Scalar<T>; R];

    #[track_caller]
    fn index(&self, column: usize) -> &Self::Output {
        &self.columns[column]
    }
}

impl<T: Number, const R: usize, const C: usize> IndexMut<usize> for Matrix<T, R, C> {
    #[track_caller]
    fn index_mut(&mut self, column: usize) -> &mut Self::Output {
        &mut self.columns[column]
    }
}

impl<T: Number, I: Integer, const R: usize, const C: usize> Index<Scalar<I>> for Matrix<T, R, C> {
    type Output = [Scalar<T>; R];

    #[track_caller]
    fn index(&self, column: Scalar<I>) -> &Self::Output {
        &self.columns.as_slice()[column]
    }
}

impl<T: Number, I: Integer, const R: usize, const C: usize> IndexMut<Scalar<I>> for Matrix<T, R, C> {
    #[track_caller]
    fn index_mut(&mut self, column: Scalar<I>) -> &mut Self::Output {
        &mut self.columns.as_mut_slice()[column]
    }
}

impl<T: Number, const R: usize, const C: usize> MatrixOperand<Matrix<T, R, C>> for Scalar<T> {
    type Output = Matrix<T, R, C>;

    fn multiplied_by(self, matrix: Matrix<T, R, C>) -> Self::Output {
        apply(Op::Mul, &mut [leaves(&matrix), leaves(&self)])
    }
}

impl<T: Number, const R: usize, const C: usize> MatrixOperand<Matrix<T, R, C>> for [Scalar<T>; C] {
    type Output = [Scalar<T>; R];

    fn multiplied_by(self, matrix: Matrix<T, R, C>) -> Self::Output {
        matrix.times(Matrix { columns: [self] }).columns[0]
    }
}

impl<T: Number, const R: usize, const C: usize, const K: usize> MatrixOperand<Matrix<T, R, C>> for Matrix<T, C, K> {
    type Output = Matrix<T, R, K>;

    fn multiplied_by(self, matrix: Matrix<T, R, C>) -> Self::Output {
        matrix.times(self)
    }
}

entrywise!([T: Number, const R: usize, const C: usize] Matrix<T, R, C>);

macro_rules! scaled_by_host {
    ($($host:ty)*) => {$(
        impl<const R: usize, const C: usize> Mul<Matrix<$host, R, C>> for $host {
            type Output = Matrix<$host, R, C>;

            #[track_caller]
            fn mul(self, matrix: Matrix<$host, R, C>) -> Self::Output {
                self.lift().multiplied_by(matrix)
            }
        }
    )*};
}

scaled_by_host!(i32 u32 f32 f64);

/// What joins these matrices to the vectors and the square matrices of one size.
macro_rules! bridges {
    ($($vector:ident $square:ident $len:literal;)*) => {$(
        impl<T: Number> Columns<T, $len> for $vector<T> {}
        impl<T: Real> Columns<T, $len> for $square<T> {}

        impl<T: Number> From<$vector<T>> for [Scalar<T>; $len] {
            fn from(vector: $vector<T>) -> Self {
                build(&leaves(&vector))
            }
        }

        impl<T: Real> From<$square<T>> for Matrix<T, $len, $len> {
            #[track_caller]
            fn from(square: $square<T>) -> Self {
                build(&leaves(&load(&square, None)))
            }
        }

        impl<T: Real> From<Matrix<T, $len, $len>> for $square<T> {
            #[track_caller]
            fn from(matrix: Matrix<T, $len, $len>) -> Self {
                build(&leaves(&load(&matrix, None)))
            }
        }

        impl<T: Real, const R: usize> MatrixOperand<Matrix<T, R, $len>> for $square<T> {
            type Output = Matrix<T, R, $len>;

            fn multiplied_by(self, matrix: Matrix<T, R, $len>) -> Self::Output {
                matrix.times(Matrix::<T, $len, $len>::from(self))
            }
        }

        impl<T: Real, const C: usize> MatrixOperand<$square<T>> for Matrix<T, $len, C> {
            type Output = Self;

            fn multiplied_by(self, square: $square<T>) -> Self {
                Matrix::<T, $len, $len>::from(square).times(self)
            }
        }

        bridges!(@ $vector $len: Vector2 2 Vector3 3 Vector4 4);
    )*};
    (@ $vector:ident $len:literal: $($product:ident $rows:literal)*) => {$(
        impl<T: Number> MatrixOperand<Matrix<T, $rows, $len>> for $vector<T> {
            type Output = $product<T>;

            fn multiplied_by(self, matrix: Matrix<T, $rows, $len>) -> $product<T> {
                build(&leaves(&self.to_array().multiplied_by(matrix)))
            }
        }
    )*};
}

bridges!(Vector2 Matrix2 2; Vector3 Matrix3 3; Vector4 Matrix4 4;);
