//! The host types that can cross to a device.

use half::f16;
use umbel_ir::{self as ir, Constant, Layout};

use super::{Lift, Scalar};

/// A host type that buffers can hold and kernels can take. [`Expr<T>`](crate::Expr) is its form inside a kernel.
///
/// Scalars, glam's vectors, matrices and quaternions, and arrays have it. Derive it for a `#[repr(C)]` struct of these,
/// or for an enum with an integer `repr`.
///
/// # Safety
///
/// Only the derive may implement it for another type. It makes sure that the layout has the type's size and lists its
/// scalars where they lie in memory, and that a type is `PLAIN` only if it has no padding and any bytes are a value of it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored on a device",
    label = "not a `Value`",
    note = "use a number with a fixed width, `bool`, a glam vector or matrix, an array, or a struct with `#[derive(Value)]`",
    note = "an element has its host type, in a kernel too: `&[f32]` and `&[Vec3]`, not `&[Float]` or `&[Float3]`"
)]
pub unsafe trait Value: Lift<Host = Self> + Copy + Send + Sync + 'static {
    /// Whether its memory can be copied to and from a device as it is.
    #[doc(hidden)]
    const PLAIN: bool;

    /// How it lies in memory.
    #[doc(hidden)]
    fn layout() -> Layout;

    /// Writes it to the start of `bytes`, leaving padding alone. Panics if they are too few.
    fn write(&self, bytes: &mut [u8]);

    /// Reads it from the start of `bytes`. Any byte but 0 is `true`. Panics if they are too few.
    fn read(bytes: &[u8]) -> Self;
}

pub trait Sealed: Sized {
    const ONE_BITS: u64;
    fn to_constant(self) -> Constant;
}

/// One of the twelve scalar types: `bool`, the integers of 8 to 64 bits, `f16`, `f32` and `f64`.
#[diagnostic::on_unimplemented(
    message = "a device has no scalar type `{Self}`",
    note = "it has `bool`, `i8` to `i64`, `u8` to `u64`, `f16`, `f32` and `f64`; a device integer is an index as it is"
)]
pub trait Primitive: Value + Lift<Expr = Scalar<Self>> + Sealed {
    /// The type in the IR.
    #[doc(hidden)]
    const SCALAR: ir::Scalar;
    /// The unsigned integer of the same size.
    type Unsigned: Integer;
    /// The host's vector of two.
    type Vec2: Value;
    /// The host's vector of three.
    type Vec3: Value;
    /// The host's vector of four.
    type Vec4: Value;
}

/// An integer or a float.
#[diagnostic::on_unimplemented(
    message = "this needs a number, not `{Self}`",
    note = "convert it with `as` or `.cast()`"
)]
pub trait Number: Primitive {}

/// An integer or `bool`.
#[diagnostic::on_unimplemented(message = "this needs an integer or `bool`, not `{Self}`")]
pub trait Bits: Primitive {}

/// An integer.
#[diagnostic::on_unimplemented(
    message = "this needs an integer, not `{Self}`",
    note = "convert it with `as` or `.cast()`"
)]
pub trait Integer: Number + Bits {}

/// A signed integer or a float.
#[diagnostic::on_unimplemented(message = "this needs a signed number, not `{Self}`")]
pub trait Signed: Number {}

/// A number of 32 or 64 bits.
#[diagnostic::on_unimplemented(message = "there are no atomics on `{Self}`", note = "use a number of 32 or 64 bits")]
pub trait Atomic: Number {}

/// A float.
#[diagnostic::on_unimplemented(
    message = "this needs a float, not `{Self}`",
    note = "convert it with `as` or `.cast()`"
)]
pub trait Real: Signed {
    /// The host's matrix of two columns.
    type Mat2: Value;
    /// The host's matrix of three columns.
    type Mat3: Value;
    /// The host's matrix of four columns.
    type Mat4: Value;
    /// The host's quaternion.
    type Quat: Value;
}

macro_rules! primitives {
    ($($host:ident $ty:ident $unsigned:ident $one:literal [$vec2:ty, $vec3:ty, $vec4:ty] $($class:ident)*;)*) => {$(
        impl Sealed for $host {
            const ONE_BITS: u64 = $one;

            fn to_constant(self) -> Constant {
                self.into()
            }
        }

        impl Primitive for $host {
            const SCALAR: ir::Scalar = ir::Scalar::$ty;
            type Unsigned = $unsigned;
            type Vec2 = $vec2;
            type Vec3 = $vec3;
            type Vec4 = $vec4;
        }

        $(impl $class for $host {})*
    )*};
}

primitives! {
    bool Bool u8 1 [glam::BVec2, glam::BVec3, glam::BVec4] Bits;
    i8 I8 u8 1 [glam::I8Vec2, glam::I8Vec3, glam::I8Vec4] Number Bits Integer Signed;
    i16 I16 u16 1 [glam::I16Vec2, glam::I16Vec3, glam::I16Vec4] Number Bits Integer Signed;
    i32 I32 u32 1 [glam::IVec2, glam::IVec3, glam::IVec4] Number Bits Integer Signed Atomic;
    i64 I64 u64 1 [glam::I64Vec2, glam::I64Vec3, glam::I64Vec4] Number Bits Integer Signed Atomic;
    u8 U8 u8 1 [glam::U8Vec2, glam::U8Vec3, glam::U8Vec4] Number Bits Integer;
    u16 U16 u16 1 [glam::U16Vec2, glam::U16Vec3, glam::U16Vec4] Number Bits Integer;
    u32 U32 u32 1 [glam::UVec2, glam::UVec3, glam::UVec4] Number Bits Integer Atomic;
    u64 U64 u64 1 [glam::U64Vec2, glam::U64Vec3, glam::U64Vec4] Number Bits Integer Atomic;
    f16 F16 u16 0x3c00 [[f16; 2], [f16; 3], [f16; 4]] Number Signed;
    f32 F32 u32 0x3f80_0000 [glam::Vec2, glam::Vec3, glam::Vec4] Number Signed Atomic;
    f64 F64 u64 0x3ff0_0000_0000_0000 [glam::DVec2, glam::DVec3, glam::DVec4] Number Signed Atomic;
}

impl Real for f16 {
    type Mat2 = [[f16; 2]; 2];
    type Mat3 = [[f16; 3]; 3];
    type Mat4 = [[f16; 4]; 4];
    type Quat = [f16; 4];
}

impl Real for f32 {
    type Mat2 = glam::Mat2;
    type Mat3 = glam::Mat3;
    type Mat4 = glam::Mat4;
    type Quat = glam::Quat;
}

impl Real for f64 {
    type Mat2 = glam::DMat2;
    type Mat3 = glam::DMat3;
    type Mat4 = glam::DMat4;
    type Quat = glam::DQuat;
}

macro_rules! numbers {
    ($($host:ident)*) => {$(
        // SAFETY: the layout is the scalar itself, and any bytes are a number.
        unsafe impl Value for $host {
            const PLAIN: bool = true;

            fn layout() -> Layout {
                Self::SCALAR.into()
            }

            #[inline]
            fn write(&self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(*bytes.first_chunk().expect("too few bytes for a value"))
            }
        }
    )*};
}

numbers!(i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64);

// SAFETY: the layout is the scalar itself, and it is not plain.
unsafe impl Value for bool {
    const PLAIN: bool = false;

    fn layout() -> Layout {
        Self::SCALAR.into()
    }

    #[inline]
    fn write(&self, bytes: &mut [u8]) {
        bytes[0] = u8::from(*self);
    }

    #[inline]
    fn read(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

// SAFETY: an array has no gaps between its elements.
unsafe impl<T: Value, const N: usize> Value for [T; N] {
    const PLAIN: bool = T::PLAIN;

    fn layout() -> Layout {
        Layout::array(T::layout(), N.try_into().unwrap_or(u32::MAX))
    }

    fn write(&self, bytes: &mut [u8]) {
        self.iter().enumerate().for_each(|(index, element)| element.write(&mut bytes[index * size_of::<T>()..]));
    }

    fn read(bytes: &[u8]) -> Self {
        std::array::from_fn(|index| T::read(&bytes[index * size_of::<T>()..]))
    }
}
