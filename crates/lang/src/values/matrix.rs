//! Square device matrices, stored as columns like glam's.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use umbel_ir::{Layout, Op};

use super::{
    DeviceValue, IntoDevice, Lift, Operand, Real, Scalar, Vector2, Vector3, Vector4, apply, build, leaves, load,
    operators::host_left,
};
use crate::tracer::Handle;

/// What a matrix `M` can multiply: a scalar, a vector or a matrix of its size, or the host form of one.
#[diagnostic::on_unimplemented(message = "cannot multiply a device `{M}` by `{Self}`")]
pub trait MatrixOperand<M> {
    /// The type of the product.
    type Output;

    #[doc(hidden)]
    #[track_caller]
    fn multiplied_by(self, matrix: M) -> Self::Output;
}

macro_rules! matrix {
    ($matrix:ident $vector:ident $host:ident $len:literal: x_axis x, $($axis:ident $field:ident),*) => {
        #[doc = concat!("A device matrix of ", $len, " columns. `", stringify!($matrix), "<f32>` is `Float", $len, "x", $len, "`.")]
        #[derive(Clone, Copy, Debug)]
        #[allow(missing_docs, reason = "the fields are the columns")]
        pub struct $matrix<T: Real> {
            pub x_axis: $vector<T>,
            $(pub $axis: $vector<T>,)*
        }

        impl<T: Real> $matrix<T> {
            /// All zeros.
            pub const ZERO: Self = Self { x_axis: $vector::ZERO, $($axis: $vector::ZERO),* };
            /// Ones on the diagonal.
            pub const IDENTITY: Self = Self::diagonal($vector::ONE);

            const fn diagonal(diagonal: $vector<T>) -> Self {
                Self {
                    x_axis: $vector { x: diagonal.x, ..$vector::ZERO },
                    $($axis: $vector { $field: diagonal.$field, ..$vector::ZERO },)*
                }
            }

            /// The matrix with these columns.
            pub fn from_cols(x_axis: impl IntoDevice<$vector<T>>, $($axis: impl IntoDevice<$vector<T>>),*) -> Self {
                Self { x_axis: x_axis.into_device(), $($axis: $axis.into_device()),* }
            }

            /// The matrix with this diagonal, and zeros elsewhere.
            pub fn from_diagonal(diagonal: impl IntoDevice<$vector<T>>) -> Self {
                Self::diagonal(diagonal.into_device())
            }

            /// The matrix whose entry at row `i` and column `j` is `column[i] * row[j]`.
            #[track_caller]
            pub fn from_outer_product(column: impl IntoDevice<$vector<T>>, row: impl IntoDevice<$vector<T>>) -> Self {
                let (column, row) = (column.into_device(), row.into_device());
                Self { x_axis: column * row.x, $($axis: column * row.$field),* }
            }

            /// The matrix with rows for columns.
            #[track_caller]
            pub fn transpose(self) -> Self {
                let entries = leaves(&load(&self, None));
                build(&std::array::from_fn::<_, { $len * $len }, _>(|at| entries[at % $len * $len + at / $len]))
            }

            /// The sum of the diagonal.
            #[track_caller]
            pub fn trace(self) -> Scalar<T> {
                self.x_axis.x $(+ self.$axis.$field)*
            }
        }

        impl<T: Real> Lift for $matrix<T> {
            type Expr = Self;
            type Host = T::$host;

            fn lift(self) -> Self {
                self
            }
        }

        impl<T: Real> DeviceValue for $matrix<T> {
            const BUILT_IN: bool = true;

            fn variable_layout() -> Layout {
                Layout::array($vector::<T>::variable_layout(), $len)
            }

            fn visit_leaves(&self, visit: &mut dyn FnMut(&Handle)) {
                self.x_axis.visit_leaves(visit);
                $(self.$axis.visit_leaves(visit);)*
            }

            fn from_leaves(leaves: &mut &[Handle]) -> Self {
                Self { x_axis: $vector::from_leaves(leaves), $($axis: $vector::from_leaves(leaves)),* }
            }
        }

        impl<T: Real> MatrixOperand<$matrix<T>> for Scalar<T> {
            type Output = $matrix<T>;

            fn multiplied_by(self, matrix: $matrix<T>) -> $matrix<T> {
                apply(Op::Mul, &mut [leaves(&matrix), leaves(&self)])
            }
        }

        impl<T: Real> MatrixOperand<$matrix<T>> for $vector<T> {
            type Output = Self;

            fn multiplied_by(self, matrix: $matrix<T>) -> Self {
                matrix.x_axis * self.x $(+ matrix.$axis * self.$field)*
            }
        }

        impl<T: Real> MatrixOperand<Self> for $matrix<T> {
            type Output = Self;

            fn multiplied_by(self, matrix: Self) -> Self {
                Self { x_axis: self.x_axis.multiplied_by(matrix), $($axis: self.$axis.multiplied_by(matrix)),* }
            }
        }

        impl<T: Real, R: Lift<Expr: MatrixOperand<Self>>> Mul<R> for $matrix<T> {
            type Output = <R::Expr as MatrixOperand<Self>>::Output;

            #[track_caller]
            fn mul(self, right: R) -> Self::Output {
                right.lift().multiplied_by(self)
            }
        }

        impl<T: Real, R: Lift<Expr: MatrixOperand<Self, Output = Self>>> MulAssign<R> for $matrix<T> {
            #[track_caller]
            fn mul_assign(&mut self, right: R) {
                *self = *self * right;
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Real> Operand<Scalar<T>> for $matrix<T> {
            type Output = Self;

            fn operand(self) -> Vec<Handle> {
                leaves(&self)
            }
        }

        impl<T: Real> Neg for $matrix<T> {
            type Output = Self;

            #[track_caller]
            fn neg(self) -> Self {
                apply(Op::Neg, &mut [leaves(&self)])
            }
        }

        entrywise!($matrix, Self: Add add AddAssign add_assign);
        entrywise!($matrix, Self: Sub sub SubAssign sub_assign);
        entrywise!($matrix, Scalar<T>: Div div DivAssign div_assign);
        host_left!(f32, $matrix<f32> => $matrix<f32>: Mul mul);
        host_left!(f64, $matrix<f64> => $matrix<f64>: Mul mul);
    };
}

macro_rules! entrywise {
    ($matrix:ident, $right:ty: $trait:ident $method:ident $assign:ident $assign_method:ident) => {
        impl<T: Real, R: IntoDevice<$right>> $trait<R> for $matrix<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, right: R) -> Self {
                apply(Op::$trait, &mut [leaves(&self), leaves(&right.into_device())])
            }
        }

        impl<T: Real, R: IntoDevice<$right>> $assign<R> for $matrix<T> {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                *self = (*self).$method(right);
            }
        }
    };
}

matrix!(Matrix2 Vector2 Mat2 2: x_axis x, y_axis y);
matrix!(Matrix3 Vector3 Mat3 3: x_axis x, y_axis y, z_axis z);
matrix!(Matrix4 Vector4 Mat4 4: x_axis x, y_axis y, z_axis z, w_axis w);

impl<T: Real> Matrix2<T> {
    /// The determinant.
    #[track_caller]
    pub fn determinant(self) -> Scalar<T> {
        self.x_axis.perp_dot(self.y_axis)
    }

    /// The inverse. That of a singular matrix is not finite.
    #[track_caller]
    pub fn inverse(self) -> Self {
        let Self { x_axis: a, y_axis: b } = self;
        Self::from_cols(Vector2::new(b.y, -a.y), Vector2::new(-b.x, a.x)) * self.determinant().recip()
    }
}

impl<T: Real> Matrix3<T> {
    /// The determinant.
    #[track_caller]
    pub fn determinant(self) -> Scalar<T> {
        self.z_axis.dot(self.x_axis.cross(self.y_axis))
    }

    /// The inverse. That of a singular matrix is not finite.
    #[track_caller]
    pub fn inverse(self) -> Self {
        let Self { x_axis: a, y_axis: b, z_axis: c } = self;
        Self::from_cols(b.cross(c), c.cross(a), a.cross(b)).transpose() * self.determinant().recip()
    }
}

impl<T: Real> Matrix4<T> {
    /// The twelve 2 by 2 minors of the first two and the last two columns, which Laplace's expansion pairs up.
    #[track_caller]
    fn minors(self) -> [Vector3<T>; 4] {
        let Self { x_axis: a, y_axis: b, z_axis: c, w_axis: d } = self;
        [a.xyz().cross(b.xyz()), c.xyz().cross(d.xyz()), a.xyz() * b.w - b.xyz() * a.w, c.xyz() * d.w - d.xyz() * c.w]
    }

    /// The determinant.
    #[track_caller]
    pub fn determinant(self) -> Scalar<T> {
        let [left, right, left_w, right_w] = self.minors();
        left.dot(right_w) + right.dot(left_w)
    }

    /// The inverse. That of a singular matrix is not finite.
    #[track_caller]
    pub fn inverse(self) -> Self {
        let Self { x_axis: a, y_axis: b, z_axis: c, w_axis: d } = self;
        let [left, right, left_w, right_w] = self.minors();
        let cofactors = Self::from_cols(
            (b.xyz().cross(right_w) + right * b.w).extend(-b.xyz().dot(right)),
            (right_w.cross(a.xyz()) - right * a.w).extend(a.xyz().dot(right)),
            (d.xyz().cross(left_w) + left * d.w).extend(-d.xyz().dot(left)),
            (left_w.cross(c.xyz()) - left * c.w).extend(c.xyz().dot(left)),
        );
        cofactors.transpose() * (left.dot(right_w) + right.dot(left_w)).recip()
    }

    /// Applies an affine transform to a point.
    #[track_caller]
    pub fn transform_point3(self, point: impl IntoDevice<Vector3<T>>) -> Vector3<T> {
        self.transform_vector3(point) + self.w_axis.xyz()
    }

    /// Applies an affine transform to a direction, which no translation moves.
    #[track_caller]
    pub fn transform_vector3(self, vector: impl IntoDevice<Vector3<T>>) -> Vector3<T> {
        vector.into_device().multiplied_by(Matrix3::from_cols(self.x_axis.xyz(), self.y_axis.xyz(), self.z_axis.xyz()))
    }
}

pub mod names {
    macro_rules! names {
        ($($host:ty: $($name:ident $matrix:ident)*;)*) => {$($(
            #[doc = concat!("A device matrix of `", stringify!($host), "`.")]
            pub type $name = super::$matrix<$host>;
        )*)*};
    }

    names! {
        half::f16: Half2x2 Matrix2 Half3x3 Matrix3 Half4x4 Matrix4;
        f32: Float2x2 Matrix2 Float3x3 Matrix3 Float4x4 Matrix4;
        f64: Double2x2 Matrix2 Double3x3 Matrix3 Double4x4 Matrix4;
    }
}
