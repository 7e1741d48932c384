//! Scalar types and their constants.

use half::f16;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is the Rust type of that name")]
pub enum Scalar {
    /// One byte in memory: stored as 0 or 1, and any other byte loads as true.
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

impl Scalar {
    /// Every type.
    pub const ALL: [Scalar; 12] = {
        use Scalar::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64]
    };

    /// The name in Rust and in the text form.
    pub const fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64"][self as usize]
    }

    /// The size in memory in bytes, which is also the alignment.
    pub const fn size(self) -> u32 {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The width in bits; 1 for `bool`.
    pub const fn bits(self) -> u32 {
        if matches!(self, Self::Bool) { 1 } else { self.size() * 8 }
    }

    /// Whether this is a float.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Whether this is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is an unsigned integer.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is an integer; `bool` is not.
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// The unsigned integer of the same size.
    pub const fn unsigned(self) -> Scalar {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::U64,
        }
    }

    /// The least and the greatest value of an integer type or `bool`.
    pub const fn range(self) -> (i128, i128) {
        let bits = self.bits();
        if self.is_signed() { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) }
    }
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// A scalar known on the host. Equality is of the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Constant {
    ty: Scalar,
    bits: u64,
}

impl Constant {
    /// The constant with the low bits of `bits`.
    pub const fn from_bits(ty: Scalar, bits: u64) -> Self {
        Self { ty, bits: bits & (u64::MAX >> (64 - ty.bits())) }
    }

    /// Zero, or false.
    pub const fn zero(ty: Scalar) -> Self {
        Self { ty, bits: 0 }
    }

    /// `value as ty`: wrapped for an integer, rounded for a float, and "is not zero" for `bool`.
    pub fn from_int(ty: Scalar, value: i128) -> Self {
        match ty {
            Scalar::Bool => (value != 0).into(),
            // Rounding twice is harmless here: whatever f64 rounds is infinite as f16.
            Scalar::F16 => Self::from_float(ty, value as f64),
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => (value as f64).into(),
            _ => Self::from_bits(ty, value as u64),
        }
    }

    /// `value as ty`: saturated for an integer, rounded for a float, and "is not zero" for `bool`.
    pub fn from_float(ty: Scalar, value: f64) -> Self {
        match ty {
            Scalar::Bool => (value != 0.0).into(),
            Scalar::F16 => f16::from_f32(round_to_odd(value)).into(),
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => value.into(),
            _ => Self::from_int(ty, (value as i128).clamp(ty.range().0, ty.range().1)),
        }
    }

    /// Reads a scalar from the start of `bytes`.
    pub fn read(ty: Scalar, bytes: &[u8]) -> Self {
        let mut word = [0; 8];
        word[..ty.size() as usize].copy_from_slice(&bytes[..ty.size() as usize]);
        if ty == Scalar::Bool { (word[0] != 0).into() } else { Self { ty, bits: u64::from_le_bytes(word) } }
    }

    /// Writes the scalar to the start of `bytes`.
    pub fn write(self, bytes: &mut [u8]) {
        let size = self.ty.size() as usize;
        bytes[..size].copy_from_slice(&self.bits.to_le_bytes()[..size]);
    }

    /// The type.
    pub const fn ty(self) -> Scalar {
        self.ty
    }

    /// The bits, extended with zeros.
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or `bool`.
    pub const fn int(self) -> i128 {
        let spare = 64 - self.ty.bits();
        if self.ty.is_signed() { (((self.bits << spare) as i64) >> spare) as i128 } else { self.bits as i128 }
    }

    /// The value as an `f64`, which is exact for every float.
    pub fn float(self) -> f64 {
        match self.ty {
            Scalar::F16 => f16::from_bits(self.bits as u16).to_f64(),
            Scalar::F32 => f32::from_bits(self.bits as u32).into(),
            Scalar::F64 => f64::from_bits(self.bits),
            _ => self.int() as f64,
        }
    }

    /// Whether any bit is set: the value of a `bool`.
    pub const fn is_true(self) -> bool {
        self.bits != 0
    }
}

/// Narrows so that a second rounding, to f16, gives what one rounding would have.
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if !near.is_finite() || f64::from(near) == value {
        return near;
    }
    let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

macro_rules! from_host {
    ($($host:ty => $ty:ident $(.$bits:ident)?),*) => {$(
        impl From<$host> for Constant {
            fn from(value: $host) -> Self {
                Self::from_bits(Scalar::$ty, value$(.$bits())? as u64)
            }
        }

        impl From<$host> for crate::Value {
            fn from(value: $host) -> Self {
                Self::Const(value.into())
            }
        }
    )*};
}

from_host!(bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
from_host!(f16 => F16.to_bits, f32 => F32.to_bits, f64 => F64.to_bits);
