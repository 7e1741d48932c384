//! The methods that work on each component, and packing.

use umbel_lang::{half::f16, prelude::*};

use crate::{Table, methods};

macro_rules! componentwise {
    ($($module:ident $value:ident;)*) => {
        $(mod $module {
            use super::*;

            type V<T> = $value<T>;

            fn number<T: Number>(table: &mut Table) {
                methods! { table, "", V<T>:
                    clamp(x: V<T>, min: V<T>, max: V<T>) signum(x: V<T>) sign_gl(x: V<T>) rem_euclid(x: V<T>, y: V<T>)
                }
            }

            pub fn integer<T: Integer>(table: &mut Table) {
                number::<T>(table);
                methods! { table, "", V<T>:
                    rotate_left(x: V<T>, count: V<u32>) rotate_right(x: V<T>, count: V<u32>) abs_diff(x: V<T>, y: V<T>)
                    div_ceil(x: V<T>, y: V<T>) div_euclid(x: V<T>, y: V<T>) saturating_add(x: V<T>, y: V<T>)
                    saturating_sub(x: V<T>, y: V<T>) overflowing_add(x: V<T>, y: V<T>) overflowing_sub(x: V<T>, y: V<T>)
                    widening_mul(x: V<T>, y: V<T>) find_lsb(x: V<T>) find_msb(x: V<T>)
                    extract_bits(x: V<T>, offset: V<u32>, count: V<u32>)
                    insert_bits(x: V<T>, bits: V<T>, offset: V<u32>, count: V<u32>)
                }
            }

            pub fn real<T: Real>(table: &mut Table) {
                number::<T>(table);
                methods! { table, "", V<T>:
                    recip(x: V<T>) sin_cos(x: V<T>) fract(x: V<T>) fract_gl(x: V<T>) saturate(x: V<T>)
                    lerp(x: V<T>, end: V<T>, t: V<T>) step(x: V<T>, edge: V<T>) smoothstep(x: V<T>, start: V<T>, end: V<T>)
                    to_radians(x: V<T>) to_degrees(x: V<T>) is_nan(x: V<T>) is_finite(x: V<T>) is_infinite(x: V<T>)
                    is_sign_negative(x: V<T>) mod_gl(x: V<T>, y: V<T>) modf(x: V<T>) frexp(x: V<T>)
                    ldexp(x: V<T>, exponent: V<i32>)
                }
            }
        })*

        fn add_methods(table: &mut Table) {
            $(
                $module::integer::<i32>(table);
                $module::real::<f32>(table);
                componentwise!(@ table $module integer: u32 i64 u64 i16 u16 i8 u8);
                componentwise!(@ table $module real: f64 f16);
            )*
        }
    };
    (@ $table:ident $module:ident $class:ident: $($ty:ty)*) => { $($module::$class::<$ty>($table);)* };
}

componentwise!(scalar Scalar; two Vector2; three Vector3; four Vector4;);

pub fn add(table: &mut Table) {
    add_methods(table);
    macro_rules! packing {
        ($($pack:ident $unpack:ident $parts:ty, $whole:ty;)*) => {$(
            table.add(stringify!($pack), |parts: $parts| $pack(parts));
            table.add(stringify!($unpack), |whole: $whole| $unpack(whole));
        )*};
    }
    packing! {
        pack_unorm4x8 unpack_unorm4x8 Float4, UInt;
        pack_snorm4x8 unpack_snorm4x8 Float4, UInt;
        pack_unorm2x16 unpack_unorm2x16 Float2, UInt;
        pack_snorm2x16 unpack_snorm2x16 Float2, UInt;
        pack_half2x16 unpack_half2x16 Float2, UInt;
        pack_uint4x8 unpack_uint4x8 UInt4, UInt;
        pack_int4x8 unpack_int4x8 Int4, UInt;
        pack_double2x32 unpack_double2x32 UInt2, Double;
    }
}
