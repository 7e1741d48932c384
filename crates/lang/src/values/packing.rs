//! Several small numbers in one word. The first component takes the lowest bits.

use half::f16;

use super::{IntoDevice, Scalar, Vector2, Vector4};

#[track_caller]
fn join4(parts: Vector4<u32>) -> Scalar<u32> {
    let bytes = parts & 0xff;
    bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24
}

#[track_caller]
fn join2(parts: Vector2<u32>) -> Scalar<u32> {
    parts.x & 0xffff | parts.y << 16
}

/// Each part in the highest bits of a word, so that a shift back extends its sign or does not.
#[track_caller]
fn raise4(word: Scalar<u32>) -> Vector4<u32> {
    Vector4::new(word << 24, word << 16, word << 8, word)
}

#[track_caller]
fn raise2(word: Scalar<u32>) -> Vector2<u32> {
    Vector2::new(word << 16, word)
}

macro_rules! normalised {
    ($($vector:ident $join:ident $raise:ident $bits:literal: $unorm:ident $from_unorm:ident $snorm:ident $from_snorm:ident;)*) => {$(
        #[doc = concat!("Each component from 0 to 1 in ", $bits, " bits. It clamps, takes NaN for 0 and rounds ties to even.")]
        #[track_caller]
        pub fn $unorm(value: impl IntoDevice<$vector<f32>>) -> Scalar<u32> {
            $join((value.into_device().saturate() * ((1 << $bits) - 1) as f32).round_ties_even().cast())
        }

        #[doc = concat!("Undoes [`", stringify!($unorm), "`].")]
        #[track_caller]
        pub fn $from_unorm(word: impl IntoDevice<Scalar<u32>>) -> $vector<f32> {
            ($raise(word.into_device()) >> (32 - $bits)).cast::<f32>() / ((1 << $bits) - 1) as f32
        }

        #[doc = concat!("Each component from -1 to 1 in ", $bits, " bits. It clamps, takes NaN for 0 and rounds ties to even.")]
        #[track_caller]
        pub fn $snorm(value: impl IntoDevice<$vector<f32>>) -> Scalar<u32> {
            let scaled = value.into_device().clamp(-1.0, 1.0) * ((1 << ($bits - 1)) - 1) as f32;
            $join(scaled.round_ties_even().cast::<i32>().cast())
        }

        #[doc = concat!("Undoes [`", stringify!($snorm), "`]. The least integer is -1 too.")]
        #[track_caller]
        pub fn $from_snorm(word: impl IntoDevice<Scalar<u32>>) -> $vector<f32> {
            let parts = $raise(word.into_device()).cast::<i32>() >> (32 - $bits);
            (parts.cast::<f32>() / ((1 << ($bits - 1)) - 1) as f32).max(-1.0)
        }
    )*};
}

normalised! {
    Vector4 join4 raise4 8: pack_unorm4x8 unpack_unorm4x8 pack_snorm4x8 unpack_snorm4x8;
    Vector2 join2 raise2 16: pack_unorm2x16 unpack_unorm2x16 pack_snorm2x16 unpack_snorm2x16;
}

/// Each component as an `f16`.
#[track_caller]
pub fn pack_half2x16(value: impl IntoDevice<Vector2<f32>>) -> Scalar<u32> {
    join2(value.into_device().cast::<f16>().to_bits().cast())
}

/// Undoes [`pack_half2x16`].
#[track_caller]
pub fn unpack_half2x16(word: impl IntoDevice<Scalar<u32>>) -> Vector2<f32> {
    Vector2::<f16>::from_bits((raise2(word.into_device()) >> 16).cast::<u16>()).cast()
}

/// The lowest 8 bits of each component.
#[track_caller]
pub fn pack_uint4x8(value: impl IntoDevice<Vector4<u32>>) -> Scalar<u32> {
    join4(value.into_device())
}

/// The four bytes.
#[track_caller]
pub fn unpack_uint4x8(word: impl IntoDevice<Scalar<u32>>) -> Vector4<u32> {
    raise4(word.into_device()) >> 24
}

/// The lowest 8 bits of each component.
#[track_caller]
pub fn pack_int4x8(value: impl IntoDevice<Vector4<i32>>) -> Scalar<u32> {
    join4(value.into_device().cast())
}

/// The four bytes, with their signs extended.
#[track_caller]
pub fn unpack_int4x8(word: impl IntoDevice<Scalar<u32>>) -> Vector4<i32> {
    raise4(word.into_device()).cast::<i32>() >> 24
}

/// The `f64` with these low and high words.
#[track_caller]
pub fn pack_double2x32(words: impl IntoDevice<Vector2<u32>>) -> Scalar<f64> {
    let words = words.into_device().cast::<u64>();
    Scalar::<f64>::from_bits(words.x | words.y << 32)
}

/// The low and high words of an `f64`.
#[track_caller]
pub fn unpack_double2x32(value: impl IntoDevice<Scalar<f64>>) -> Vector2<u32> {
    let bits = value.into_device().to_bits();
    Vector2::<u64>::new(bits, bits >> 32).cast()
}
