//! Rotations as quaternions, with the names and meanings of glam's.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use umbel_ir::{Layout, Op};

use super::{
    DeviceValue, IntoDevice, Lift, Matrix3, MatrixOperand, Operand, Real, Scalar, Vector3, Vector4, apply, build,
    floats::Precision, leaves, load, matrix::entrywise, operators::host_left, select,
};
use crate::tracer::Handle;

/// A quaternion on the device. `Quaternion<f32>` is `FloatQuat`, and its host form is glam's `Quat`.
///
/// `a * b` rotates by `b` and then by `a`, and `q * v` rotates a vector. What treats one as a rotation expects length 1.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the fields are the components")]
pub struct Quaternion<T: Real> {
    pub x: Scalar<T>,
    pub y: Scalar<T>,
    pub z: Scalar<T>,
    pub w: Scalar<T>,
}

pub mod names {
    /// A device quaternion of `f16`.
    pub type HalfQuat = super::Quaternion<half::f16>;
    /// A device quaternion of `f32`.
    pub type FloatQuat = super::Quaternion<f32>;
    /// A device quaternion of `f64`.
    pub type DoubleQuat = super::Quaternion<f64>;
}

fn number<T: Real>(value: f64) -> Scalar<T> {
    Scalar::constant(value)
}

/// Whether a square is so small that a series may stop after its second power. A series has the right derivatives at
/// zero, where a length has none.
#[track_caller]
fn is_small<T: Real>(square: Scalar<T>) -> Scalar<bool> {
    square.cmplt(number::<T>(Precision::of::<T>().epsilon().cbrt()))
}

impl<T: Real> Quaternion<T> {
    /// No rotation.
    pub const IDENTITY: Self = Self { x: Scalar::ZERO, y: Scalar::ZERO, z: Scalar::ZERO, w: Scalar::ONE };

    /// The quaternion with these components, of which `w` is the real one.
    pub fn from_xyzw(
        x: impl IntoDevice<Scalar<T>>,
        y: impl IntoDevice<Scalar<T>>,
        z: impl IntoDevice<Scalar<T>>,
        w: impl IntoDevice<Scalar<T>>,
    ) -> Self {
        Self::from_vec4(Vector4::<T>::new(x, y, z, w))
    }

    /// The quaternion with a vector's components.
    pub fn from_vec4(components: impl IntoDevice<Vector4<T>>) -> Self {
        build(&leaves(&components.into_device()))
    }

    /// The components as a vector.
    #[track_caller]
    pub fn to_vec4(self) -> Vector4<T> {
        build(&leaves(&load(&self, None)))
    }

    /// The imaginary part.
    #[track_caller]
    pub fn xyz(self) -> Vector3<T> {
        self.to_vec4().xyz()
    }

    /// The rotation by `angle` radians about a unit `axis`.
    #[track_caller]
    pub fn from_axis_angle(axis: impl IntoDevice<Vector3<T>>, angle: impl IntoDevice<Scalar<T>>) -> Self {
        let (sin, cos) = (angle.into_device() * number::<T>(0.5)).sin_cos();
        Self::from_vec4((axis.into_device() * sin).extend(cos))
    }

    /// The rotation about a vector by its length, in radians.
    #[track_caller]
    pub fn from_scaled_axis(vector: impl IntoDevice<Vector3<T>>) -> Self {
        let (vector, n) = (vector.into_device(), number::<T>);
        let (square, angle) = (vector.length_squared(), vector.length());
        let (sin, cos) = (angle * n(0.5)).sin_cos();
        let series = (
            n(0.5) + square * (n(-1.0 / 48.0) + square * n(1.0 / 3840.0)),
            n(1.0) + square * (n(-1.0 / 8.0) + square * n(1.0 / 384.0)),
        );
        let (scale, w) = select(is_small(square), series, (sin / angle, cos));
        Self::from_vec4((vector * scale).extend(w))
    }

    /// The rotation by `angle` radians about x.
    #[track_caller]
    pub fn from_rotation_x(angle: impl IntoDevice<Scalar<T>>) -> Self {
        Self::from_axis_angle(Matrix3::<T>::IDENTITY.x_axis, angle)
    }

    /// The rotation by `angle` radians about y.
    #[track_caller]
    pub fn from_rotation_y(angle: impl IntoDevice<Scalar<T>>) -> Self {
        Self::from_axis_angle(Matrix3::<T>::IDENTITY.y_axis, angle)
    }

    /// The rotation by `angle` radians about z.
    #[track_caller]
    pub fn from_rotation_z(angle: impl IntoDevice<Scalar<T>>) -> Self {
        Self::from_axis_angle(Matrix3::<T>::IDENTITY.z_axis, angle)
    }

    /// The least rotation that takes one unit vector to another; between opposite ones, some half turn.
    #[track_caller]
    pub fn from_rotation_arc(from: impl IntoDevice<Vector3<T>>, to: impl IntoDevice<Vector3<T>>) -> Self {
        let (from, zero) = (from.into_device(), Scalar::<T>::ZERO);
        // Unlike `1 + from.dot(to)`, the sum keeps its digits when the two are nearly opposite.
        let middle = from + to.into_device();
        let w = middle.length_squared() * number::<T>(0.5);
        let across = select(
            from.x.abs().cmpgt(from.z.abs()),
            Vector3::<T>::new(-from.y, from.x, zero),
            Vector3::<T>::new(zero, -from.z, from.y),
        );
        let is_opposite = w.cmplt(number::<T>(Precision::of::<T>().epsilon()));
        Self::from_vec4(select(is_opposite, across.extend(zero), from.cross(middle).extend(w))).normalize()
    }

    /// The rotation that a matrix makes.
    #[track_caller]
    pub fn from_mat3(rotation: impl IntoDevice<Matrix3<T>>) -> Self {
        let (Matrix3 { x_axis: a, y_axis: b, z_axis: c }, one) = (rotation.into_device(), Scalar::<T>::ONE);
        // Each of these is the quaternion times four times one of its components. The longest loses the fewest digits.
        let multiples = [
            Vector4::<T>::new(one + a.x - b.y - c.z, a.y + b.x, a.z + c.x, b.z - c.y),
            Vector4::<T>::new(a.y + b.x, one - a.x + b.y - c.z, b.z + c.y, c.x - a.z),
            Vector4::<T>::new(a.z + c.x, b.z + c.y, one - a.x - b.y + c.z, a.y - b.x),
            Vector4::<T>::new(b.z - c.y, c.x - a.z, a.y - b.x, one + a.x + b.y + c.z),
        ];
        let mut best = (multiples[0], multiples[0].x);
        for (axis, multiple) in multiples.into_iter().enumerate().skip(1) {
            best = select(multiple[axis].cmpgt(best.1), (multiple, multiple[axis]), best);
        }
        Self::from_vec4(best.0).normalize()
    }

    /// The unit axis, and the angle from 0 to 2π. With no rotation the axis is x.
    #[track_caller]
    pub fn to_axis_angle(self) -> (Vector3<T>, Scalar<T>) {
        let sin = self.xyz().length();
        let turn = (self.xyz() / sin, sin.atan2(self.w) * number::<T>(2.0));
        select(sin.cmpeq(Scalar::<T>::ZERO), (Matrix3::<T>::IDENTITY.x_axis, Scalar::<T>::ZERO), turn)
    }

    /// The axis times the angle.
    #[track_caller]
    pub fn to_scaled_axis(self) -> Vector3<T> {
        let ((axis, angle), n) = (self.to_axis_angle(), number::<T>);
        let square = self.xyz().length_squared() / (self.w * self.w);
        let series = self.xyz() * ((n(2.0) + square * (n(-2.0 / 3.0) + square * n(0.4))) / self.w);
        select(is_small(square) & self.w.cmpgt(Scalar::<T>::ZERO), series, axis * angle)
    }

    /// The imaginary part negated.
    #[track_caller]
    pub fn conjugate(self) -> Self {
        Self::from_vec4((-self.xyz()).extend(self.w))
    }

    /// The opposite rotation.
    #[track_caller]
    pub fn inverse(self) -> Self {
        self.conjugate()
    }

    /// The dot product of the components.
    #[track_caller]
    pub fn dot(self, other: impl IntoDevice<Self>) -> Scalar<T> {
        self.to_vec4().dot(other.into_device().to_vec4())
    }

    /// The square of the length.
    #[track_caller]
    pub fn length_squared(self) -> Scalar<T> {
        self.dot(self)
    }

    /// The length.
    #[track_caller]
    pub fn length(self) -> Scalar<T> {
        self.length_squared().sqrt()
    }

    /// The same with length 1.
    #[track_caller]
    pub fn normalize(self) -> Self {
        Self::from_vec4(self.to_vec4().normalize())
    }

    /// Of the two quaternions for the rotation `other`, the one that is nearer.
    #[track_caller]
    fn nearer(self, other: Self) -> Self {
        select(self.dot(other).cmplt(Scalar::<T>::ZERO), -other, other)
    }

    /// The angle of the least rotation from one to the other.
    #[track_caller]
    pub fn angle_between(self, other: impl IntoDevice<Self>) -> Scalar<T> {
        let other = self.nearer(other.into_device());
        (self - other).length().atan2((self + other).length()) * number::<T>(4.0)
    }

    /// A blend along the shorter arc, at an uneven rate.
    #[track_caller]
    pub fn lerp(self, end: impl IntoDevice<Self>, t: impl IntoDevice<Scalar<T>>) -> Self {
        Self::from_vec4(self.to_vec4().lerp(self.nearer(end.into_device()).to_vec4(), t.into_device())).normalize()
    }

    /// A blend along the shorter arc, at an even rate.
    #[track_caller]
    pub fn slerp(self, end: impl IntoDevice<Self>, t: impl IntoDevice<Scalar<T>>) -> Self {
        let turn = self.conjugate().multiplies(self.nearer(end.into_device()));
        self.multiplies(Self::from_scaled_axis(turn.to_scaled_axis() * t.into_device()))
    }

    #[track_caller]
    fn multiplies(self, right: Self) -> Self {
        let (a, b) = (self.xyz(), right.xyz());
        Self::from_vec4((b * self.w + a * right.w + a.cross(b)).extend(self.w * right.w - a.dot(b)))
    }
}

impl<T: Real> Matrix3<T> {
    /// The matrix of a rotation.
    #[track_caller]
    pub fn from_quat(rotation: impl IntoDevice<Quaternion<T>>) -> Self {
        let (q, one) = (rotation.into_device(), Scalar::<T>::ONE);
        let twice = q.xyz() + q.xyz();
        let (x, y, z, w) = (twice * q.x, twice * q.y, twice * q.z, twice * q.w);
        Self::from_cols(
            Vector3::<T>::new(one - (y.y + z.z), x.y + w.z, x.z - w.y),
            Vector3::<T>::new(x.y - w.z, one - (x.x + z.z), y.z + w.x),
            Vector3::<T>::new(x.z + w.y, y.z - w.x, one - (x.x + y.y)),
        )
    }
}

impl<T: Real> Default for Quaternion<T> {
    fn default() -> Self {
        Self::IDENTITY
    }
}

impl<T: Real> Lift for Quaternion<T> {
    type Expr = Self;
    type Host = T::Quat;

    fn lift(self) -> Self {
        self
    }
}

impl<T: Real> DeviceValue for Quaternion<T> {
    const BUILT_IN: bool = true;

    fn variable_layout() -> Layout {
        Vector4::<T>::variable_layout()
    }

    fn visit_leaves(&self, visit: &mut dyn FnMut(&Handle)) {
        [&self.x, &self.y, &self.z, &self.w].into_iter().for_each(|component| visit(&component.0));
    }

    fn from_leaves(leaves: &mut &[Handle]) -> Self {
        let Vector4 { x, y, z, w } = Vector4::from_leaves(leaves);
        Self { x, y, z, w }
    }
}

impl<T: Real> MatrixOperand<Quaternion<T>> for Scalar<T> {
    type Output = Quaternion<T>;

    fn multiplied_by(self, left: Quaternion<T>) -> Quaternion<T> {
        apply(Op::Mul, &mut [leaves(&left), leaves(&self)])
    }
}

impl<T: Real> MatrixOperand<Quaternion<T>> for Vector3<T> {
    type Output = Self;

    fn multiplied_by(self, rotation: Quaternion<T>) -> Self {
        let across = rotation.xyz().cross(self + self);
        self + across * rotation.w + rotation.xyz().cross(across)
    }
}

impl<T: Real> MatrixOperand<Self> for Quaternion<T> {
    type Output = Self;

    fn multiplied_by(self, left: Self) -> Self {
        left.multiplies(self)
    }
}

entrywise!([T: Real] Quaternion<T>);
host_left!(f32, Quaternion<f32> => Quaternion<f32>: Mul mul);
host_left!(f64, Quaternion<f64> => Quaternion<f64>: Mul mul);
