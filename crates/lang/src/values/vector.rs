//! Device vectors and their swizzles.

use umbel_ir::Layout;

use super::{DeviceValue, IntoDevice, Lift, Primitive, Scalar, load};
use crate::tracer::Handle;

macro_rules! vector {
    ($vector:ident $host:ident $len:literal $($field:ident)*) => {
        #[doc = concat!("A vector of ", $len, " on the device. `", stringify!($vector), "<f32>` is `Float", $len, "`.")]
        #[derive(Clone, Copy)]
        #[allow(missing_docs, reason = "the fields are the components")]
        pub struct $vector<T: Primitive> {
            $(pub $field: Scalar<T>,)*
        }

        impl<T: Primitive> $vector<T> {
            /// All zeros.
            pub const ZERO: Self = Self { $($field: Scalar::ZERO),* };
            /// All ones.
            pub const ONE: Self = Self { $($field: Scalar::ONE),* };

            /// The vector with these components.
            pub fn new($($field: impl IntoDevice<Scalar<T>>),*) -> Self {
                Self { $($field: $field.into_device()),* }
            }

            /// The vector with `value` for every component.
            pub fn splat(value: impl IntoDevice<Scalar<T>>) -> Self {
                let value = value.into_device();
                Self { $($field: value),* }
            }

            /// The components.
            #[track_caller]
            pub fn to_array(self) -> [Scalar<T>; $len] {
                load(&[$(self.$field),*], None)
            }
        }

        impl<T: Primitive> Default for $vector<T> {
            fn default() -> Self {
                Self::ZERO
            }
        }

        impl<T: Primitive, L: IntoDevice<Scalar<T>>> From<[L; $len]> for $vector<T> {
            fn from([$($field),*]: [L; $len]) -> Self {
                Self::new($($field),*)
            }
        }

        impl<T: Primitive> Lift for $vector<T> {
            type Expr = Self;
            type Host = T::$host;

            fn lift(self) -> Self {
                self
            }
        }

        impl<T: Primitive> DeviceValue for $vector<T> {
            const BUILT_IN: bool = true;

            fn variable_layout() -> Layout {
                Layout::array(T::SCALAR, $len)
            }

            fn visit_leaves(&self, visit: &mut dyn FnMut(&Handle)) {
                $(visit(&self.$field.0);)*
            }

            fn from_leaves(leaves: &mut &[Handle]) -> Self {
                Self { $($field: Scalar::from_leaves(leaves)),* }
            }
        }

        /// Swizzles: `v.zyx()` has those components in that order. In a kernel, one that repeats none can be assigned.
        impl<T: Primitive> $vector<T> {
            umbel_macros::swizzles!($($field)*);
        }
    };
}

vector!(Vector2 Vec2 2 x y);
vector!(Vector3 Vec3 3 x y z);
vector!(Vector4 Vec4 4 x y z w);

impl<T: Primitive> Vector2<T> {
    /// The vector with `z` added.
    #[track_caller]
    pub fn extend(self, z: impl IntoDevice<Scalar<T>>) -> Vector3<T> {
        load(&Vector3::new(self.x, self.y, z), None)
    }
}

impl<T: Primitive> Vector3<T> {
    /// The vector with `w` added.
    #[track_caller]
    pub fn extend(self, w: impl IntoDevice<Scalar<T>>) -> Vector4<T> {
        load(&Vector4::new(self.x, self.y, self.z, w), None)
    }
}

pub mod names {
    use super::{IntoDevice, Scalar, Vector2, Vector3, Vector4};

    macro_rules! name {
        ($host:ty, $vector:ident $name:ident $function:ident $($field:ident)*) => {
            #[doc = concat!("A device vector of `", stringify!($host), "`.")]
            pub type $name = $vector<$host>;

            #[doc = concat!("The [`", stringify!($name), "`] with these components.")]
            pub fn $function($($field: impl IntoDevice<Scalar<$host>>),*) -> $name {
                $vector::new($($field),*)
            }
        };
    }

    macro_rules! names {
        ($($host:ty, $name2:ident $name3:ident $name4:ident $new2:ident $new3:ident $new4:ident;)*) => {$(
            name!($host, Vector2 $name2 $new2 x y);
            name!($host, Vector3 $name3 $new3 x y z);
            name!($host, Vector4 $name4 $new4 x y z w);
        )*};
    }

    names! {
        bool, Bool2 Bool3 Bool4 bool2 bool3 bool4;
        i8, Byte2 Byte3 Byte4 byte2 byte3 byte4;
        i16, Short2 Short3 Short4 short2 short3 short4;
        i32, Int2 Int3 Int4 int2 int3 int4;
        i64, Long2 Long3 Long4 long2 long3 long4;
        u8, UByte2 UByte3 UByte4 ubyte2 ubyte3 ubyte4;
        u16, UShort2 UShort3 UShort4 ushort2 ushort3 ushort4;
        u32, UInt2 UInt3 UInt4 uint2 uint3 uint4;
        u64, ULong2 ULong3 ULong4 ulong2 ulong3 ulong4;
        half::f16, Half2 Half3 Half4 half2 half3 half4;
        f32, Float2 Float3 Float4 float2 float3 float4;
        f64, Double2 Double3 Double4 double2 double3 double4;
    }
}
