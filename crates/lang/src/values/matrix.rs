//! Square device matrices, stored as columns like glam's.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use umbel_ir::{Layout, Op};

use super::{
    DeviceValue, IntoDevice, Lift, Operand, Real, Scalar, Vector2, Vector3, Vector4, apply, build, leaves, load,
    operators::host_left,
};
use crate::tracer::Handle;

/// What a matrix or quaternion `M` can multiply: a scalar, a vector or another that fits, or the host form of one.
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
        #[derive(Clone, Copy)]
        #[allow(missing_docs, reason = "the fields are the columns")]
        pub struct $matrix<T: Real> {
            pub x_axis: $vector<T>,
            $(pub $axis: $vector<T>,)*
        }

        impl<T: Real> $matrix<T> {
            /// All zeros.
            pub const ZERO: Self = Self { x_axis: $vector::ZERO, $($axis: $vector::ZERO),* };
            /// Ones on the diagonal.
            pub const IDENTITY: Self = Self::with_diagonal($vector::ONE);

            const fn with_diagonal(diagonal: $vector<T>) -> Self {
                Self {
                    x_axis: $vector { x: diagonal.x, ..$vector::ZERO },
                    $($axis: $vector { $field: diagonal.$field, ..$vector::ZERO },)*
                }
            }

            /// The matrix with these columns.
            pub fn from_cols(x_axis: impl IntoDevice<$vector<T>>, $($axis: impl IntoDevice<$vector<T>>),*) -> Self {
                Self { x_axis: x_axis.into_device(), $($axis: $axis.into_device()),* }
            }

            /// The matrix with these rows.
            #[track_caller]
            pub fn from_rows(x: impl IntoDevice<$vector<T>>, $($field: impl IntoDevice<$vector<T>>),*) -> Self {
                Self::from_cols(x, $($field),*).transpose()
            }

            /// The matrix with this diagonal, and zeros elsewhere.
            pub fn from_diagonal(diagonal: impl IntoDevice<$vector<T>>) -> Self {
                Self::with_diagonal(diagonal.into_device())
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

            /// Rust's `as` on each entry.
            #[track_caller]
            pub fn cast<U: Real>(self) -> $matrix<U> {
                $matrix { x_axis: self.x_axis.cast(), $($axis: self.$axis.cast()),* }
            }

            /// The product of each entry with the other's.
            #[track_caller]
            pub fn mul_entries(self, other: impl IntoDevice<Self>) -> Self {
                apply(Op::Mul, &mut [leaves(&self), leaves(&other.into_device())])
            }

            /// The sum of the entries.
            #[track_caller]
            pub fn element_sum(self) -> Scalar<T> {
                (self.x_axis $(+ self.$axis)*).element_sum()
            }

            /// The diagonal.
            #[track_caller]
            pub fn diagonal(self) -> $vector<T> {
                load(&$vector { x: self.x_axis.x, $($field: self.$axis.$field),* }, None)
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

        entrywise!([T: Real] $matrix<T>);
        host_left!(f32, $matrix<f32> => $matrix<f32>: Mul mul);
        host_left!(f64, $matrix<f64> => $matrix<f64>: Mul mul);
    };
}

/// The operators of a type whose product is a [`MatrixOperand`]'s, and whose other arithmetic works on each entry.
macro_rules! entrywise {
    ([$($generics:tt)*] $value:ty) => {
        impl<X: Lift<Expr: MatrixOperand<Self>>, $($generics)*> Mul<X> for $value {
            type Output = <X::Expr as MatrixOperand<Self>>::Output;

            #[track_caller]
            fn mul(self, right: X) -> Self::Output {
                right.lift().multiplied_by(self)
            }
        }

        impl<X: Lift<Expr: MatrixOperand<Self, Output = Self>>, $($generics)*> MulAssign<X> for $value {
            #[track_caller]
            fn mul_assign(&mut self, right: X) {
                *self = *self * right;
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Operand<Scalar<T>> for $value {
            type Output = Self;

            fn operand(self) -> Vec<Handle> {
                leaves(&self)
            }
        }

        impl<$($generics)*> Neg for $value {
            type Output = Self;

            #[track_caller]
            fn neg(self) -> Self {
                apply(Op::Neg, &mut [leaves(&self)])
            }
        }

        entrywise!([$($generics)*] $value, Self: Add add AddAssign add_assign);
        entrywise!([$($generics)*] $value, Self: Sub sub SubAssign sub_assign);
        entrywise!([$($generics)*] $value, Scalar<T>: Div div DivAssign div_assign);
    };
    ([$($generics:tt)*] $value:ty, $right:ty: $trait:ident $method:ident $assign:ident $assign_method:ident) => {
        impl<X: IntoDevice<$right>, $($generics)*> $trait<X> for $value {
            type Output = Self;

            #[track_caller]
            fn $method(self, right: X) -> Self {
                apply(Op::$trait, &mut [leaves(&self), leaves(&right.into_device())])
            }
        }

        impl<X: IntoDevice<$right>, $($generics)*> $assign<X> for $value {
            #[track_caller]
            fn $assign_method(&mut self, right: X) {
                *self = (*self).$method(right);
            }
        }
    };
}
pub(super) use entrywise;

matrix!(Matrix2 Vector2 Mat2 2: x_axis x, y_axis y);
matrix!(Matrix3 Vector3 Mat3 3: x_axis x, y_axis y, z_axis z);
matrix!(Matrix4 Vector4 Mat4 4: x_axis x, y_axis y, z_axis z, w_axis w);

impl<T: Real> Matrix2<T> {
    /// The rotation by `angle` radians, anticlockwise.
    #[track_caller]
    pub fn from_angle(angle: impl IntoDevice<Scalar<T>>) -> Self {
        let (sin, cos) = angle.into_device().sin_cos();
        Self::from_cols(Vector2::new(cos, sin), Vector2::new(-sin, cos))
    }

    /// The upper left corner.
    #[track_caller]
    pub fn from_mat3(matrix: impl IntoDevice<Matrix3<T>>) -> Self {
        let matrix = matrix.into_device();
        Self::from_cols(matrix.x_axis.xy(), matrix.y_axis.xy())
    }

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
    /// The upper left corner.
    #[track_caller]
    pub fn from_mat4(matrix: impl IntoDevice<Matrix4<T>>) -> Self {
        let matrix = matrix.into_device();
        Self::from_cols(matrix.x_axis.xyz(), matrix.y_axis.xyz(), matrix.z_axis.xyz())
    }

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
    /// The identity, with this as its upper left corner.
    #[track_caller]
    pub fn from_mat3(matrix: impl IntoDevice<Matrix3<T>>) -> Self {
        let (Matrix3 { x_axis: a, y_axis: b, z_axis: c }, zero) = (matrix.into_device(), Scalar::<T>::ZERO);
        Self::from_cols(a.extend(zero), b.extend(zero), c.extend(zero), Self::IDENTITY.w_axis)
    }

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
        vector.into_device().multiplied_by(Matrix3::<T>::from_mat4(self))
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
