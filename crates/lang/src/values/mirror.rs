//! glam's vectors, matrices and quaternions as the host forms of the device's.

use glam::*;
use umbel_ir::{Field, Layout};

use super::{
    Lift, Matrix2, Matrix3, Matrix4, Operand, Quaternion, Scalar, Value, Vector2, Vector3, Vector4, build, leaves,
    operators::host_left,
};
use crate::{syntax::Unify, tracer::Handle};

/// Adds the padding of a type such as `Vec3A`.
fn padded<T>(layout: Layout) -> Layout {
    if layout.size() as usize == size_of::<T>() {
        return layout;
    }
    Layout::Struct {
        fields: [Field { offset: 0, layout }].into(),
        size: size_of::<T>() as u32,
        align: align_of::<T>() as u32,
    }
}

/// A host type that lies in memory as an array of `$part`, perhaps with padding after it.
macro_rules! mirror {
    ($host:ident $device:ty, $part:ty, $len:literal: $($field:ident)* => $new:ident) => {
        // SAFETY: glam stores the fields in this order with no gap, and the sizes show whether padding follows.
        unsafe impl Value for $host {
            const PLAIN: bool = <$part>::PLAIN && size_of::<Self>() == size_of::<[$part; $len]>();

            fn layout() -> Layout {
                padded::<Self>(<[$part; $len]>::layout())
            }

            #[inline]
            fn write(&self, bytes: &mut [u8]) {
                [$(self.$field),*].write(bytes);
            }

            #[inline]
            fn read(bytes: &[u8]) -> Self {
                let [$($field),*] = <[$part; $len]>::read(bytes);
                Self::$new($($field),*)
            }
        }

        impl Lift for $host {
            type Expr = $device;
            type Host = Self;

            fn lift(self) -> $device {
                build(&leaves(&[$(self.$field),*].lift()))
            }
        }

        impl From<$host> for $device {
            fn from(host: $host) -> Self {
                host.lift()
            }
        }

        mirror!(@ $host, $device => $device);
        mirror!(@ $device, $host => $device);
    };
    (@ $left:ty, $right:ty => $device:ty) => {
        impl Unify<$right> for $left {
            type Output = $device;

            fn first(self) -> $device {
                self.lift()
            }

            fn second(right: $right) -> $device {
                right.lift()
            }
        }
    };
}

macro_rules! vector {
    ($host:ident $vector:ident $element:ident $len:literal: $($field:ident)*) => {
        mirror!($host $vector<$element>, $element, $len: $($field)* => new);
        vector!(@ $host $vector<$element>, $vector<$element>);
        vector!(@ $host Scalar<$element>, $vector<$element>);
    };
    (@ $host:ident $left:ty, $output:ty) => {
        #[diagnostic::do_not_recommend]
        impl Operand<$left> for $host {
            type Output = $output;

            fn operand(self) -> Vec<Handle> {
                leaves(&self.lift())
            }
        }
    };
}

macro_rules! vectors {
    ($($element:ident $vec2:ident $vec3:ident $vec4:ident;)*) => {$(
        vector!($vec2 Vector2 $element 2: x y);
        vector!($vec3 Vector3 $element 3: x y z);
        vector!($vec4 Vector4 $element 4: x y z w);
    )*};
}

vectors! {
    bool BVec2 BVec3 BVec4;
    i8 I8Vec2 I8Vec3 I8Vec4;
    i16 I16Vec2 I16Vec3 I16Vec4;
    i32 IVec2 IVec3 IVec4;
    i64 I64Vec2 I64Vec3 I64Vec4;
    u8 U8Vec2 U8Vec3 U8Vec4;
    u16 U16Vec2 U16Vec3 U16Vec4;
    u32 UVec2 UVec3 UVec4;
    u64 U64Vec2 U64Vec3 U64Vec4;
    f32 Vec2 Vec3 Vec4;
    f64 DVec2 DVec3 DVec4;
}
vector!(Vec3A Vector3 f32 3: x y z);

macro_rules! arithmetic {
    ($($element:ident: $($host:ident)*;)*) => {$($(
        host_left!($host, <$host as Lift>::Expr => <$host as Lift>::Expr: Add add Sub sub Mul mul Div div);
        host_left!($host, Scalar<$element> => <$host as Lift>::Expr: Add add Sub sub Mul mul Div div);
    )*)*};
}

arithmetic! {
    i32: IVec2 IVec3 IVec4;
    u32: UVec2 UVec3 UVec4;
    f32: Vec2 Vec3 Vec3A Vec4;
    f64: DVec2 DVec3 DVec4;
}

macro_rules! matrices {
    ($($host:ident $matrix:ident $element:ident $column:ident $len:literal: $($axis:ident)*;)*) => {$(
        mirror!($host $matrix<$element>, $column, $len: $($axis)* => from_cols);
        host_left!($host, $matrix<$element> => $matrix<$element>: Add add Sub sub Mul mul);
        host_left!($host, Scalar<$element> => $matrix<$element>: Mul mul);
        host_left!($host, <$column as Lift>::Expr => <$column as Lift>::Expr: Mul mul);
    )*};
}

matrices! {
    Mat2 Matrix2 f32 Vec2 2: x_axis y_axis;
    Mat3 Matrix3 f32 Vec3 3: x_axis y_axis z_axis;
    Mat3A Matrix3 f32 Vec3A 3: x_axis y_axis z_axis;
    Mat4 Matrix4 f32 Vec4 4: x_axis y_axis z_axis w_axis;
    DMat2 Matrix2 f64 DVec2 2: x_axis y_axis;
    DMat3 Matrix3 f64 DVec3 3: x_axis y_axis z_axis;
    DMat4 Matrix4 f64 DVec4 4: x_axis y_axis z_axis w_axis;
}

macro_rules! quaternions {
    ($($host:ident $element:ident;)*) => {$(
        mirror!($host Quaternion<$element>, $element, 4: x y z w => from_xyzw);
        host_left!($host, Quaternion<$element> => Quaternion<$element>: Add add Sub sub Mul mul);
        host_left!($host, Scalar<$element> => Quaternion<$element>: Mul mul);
        host_left!($host, Vector3<$element> => Vector3<$element>: Mul mul);
    )*};
}

quaternions!(Quat f32; DQuat f64;);
