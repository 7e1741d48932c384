//! LLVM's types and operands.

use std::fmt::{self, Display};

use umbel_ir::{Constant, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Elem {
    I1,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
    Ptr,
}

impl Elem {
    pub fn of(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool => Self::I1,
            Scalar::F16 => Self::F16,
            Scalar::F32 => Self::F32,
            Scalar::F64 => Self::F64,
            integer => Self::integer(integer.bits()),
        }
    }

    /// The narrowest integer of at least a byte that has these bits.
    pub fn integer(bits: u32) -> Self {
        match bits {
            ..=8 => Self::I8,
            9..=16 => Self::I16,
            17..=32 => Self::I32,
            _ => Self::I64,
        }
    }

    /// The type in memory.
    pub fn stored(scalar: Scalar) -> Self {
        if scalar == Scalar::Bool { Self::I8 } else { Self::of(scalar) }
    }

    pub fn bits(self) -> u32 {
        [1, 8, 16, 32, 64, 16, 32, 64, 64][self as usize]
    }

    pub fn size(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn times(self, lanes: u32) -> Ty {
        Ty { elem: self, lanes }
    }
}

/// A vector, or with one lane a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ty {
    pub elem: Elem,
    pub lanes: u32,
}

impl Ty {
    pub const I32: Ty = Ty { elem: Elem::I32, lanes: 1 };
    pub const I64: Ty = Ty { elem: Elem::I64, lanes: 1 };
    pub const PTR: Ty = Ty { elem: Elem::Ptr, lanes: 1 };

    pub fn with_elem(self, elem: Elem) -> Ty {
        Ty { elem, ..self }
    }

    pub fn with_lanes(self, lanes: u32) -> Ty {
        Ty { lanes, ..self }
    }

    pub fn size(self) -> u32 {
        (self.elem.bits() * self.lanes).div_ceil(8)
    }

    pub fn align(self) -> u32 {
        self.size().next_power_of_two().min(64)
    }

    /// The type as it stands in an intrinsic's name.
    pub fn suffix(self) -> String {
        let elem = ["i1", "i8", "i16", "i32", "i64", "f16", "f32", "f64", "p0"][self.elem as usize];
        if self.lanes == 1 { elem.into() } else { format!("v{}{elem}", self.lanes) }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elem = ["i1", "i8", "i16", "i32", "i64", "half", "float", "double", "ptr"][self.elem as usize];
        if self.lanes == 1 { f.write_str(elem) } else { write!(f, "<{} x {elem}>", self.lanes) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// Defined in the body.
    Temp(u32),
    /// Defined in the prologue.
    Fixed(u32),
    /// A parameter, or a value of the prologue that has a name.
    Named(&'static str),
    Table(u32),
    /// These bits in every lane.
    Bits(u64),
    /// The lane's index times this.
    Ramp(i32),
    Poison,
}

/// An operand. It displays with its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reg {
    pub ty: Ty,
    pub source: Source,
}

impl Reg {
    pub const TRUE: Reg = Reg { ty: Ty { elem: Elem::I1, lanes: 1 }, source: Source::Bits(1) };
    pub const FALSE: Reg = Reg { source: Source::Bits(0), ..Reg::TRUE };

    /// These low bits in every lane.
    pub fn int(ty: Ty, value: i64) -> Reg {
        Reg { ty, source: Source::Bits(value as u64 & (u64::MAX >> (64 - ty.elem.bits()))) }
    }

    pub fn i32(value: u32) -> Reg {
        Reg::int(Ty::I32, value.into())
    }

    pub fn i64(value: i64) -> Reg {
        Reg::int(Ty::I64, value)
    }

    pub fn constant(constant: Constant, lanes: u32) -> Reg {
        Reg::int(Elem::of(constant.ty()).times(lanes), constant.bits() as i64)
    }

    pub fn ramp(lanes: u32, step: i32) -> Reg {
        Reg { ty: Elem::I32.times(lanes), source: Source::Ramp(step) }
    }

    pub fn poison(ty: Ty) -> Reg {
        Reg { ty, source: Source::Poison }
    }

    pub const fn named(ty: Ty, name: &'static str) -> Reg {
        Reg { ty, source: Source::Named(name) }
    }

    /// The bits of a constant.
    pub fn bits(self) -> Option<u64> {
        if let Source::Bits(bits) = self.source { Some(bits) } else { None }
    }

    /// Displays without the type.
    pub fn name(self) -> impl Display {
        fmt::from_fn(move |f| match self.source {
            Source::Temp(id) => write!(f, "%v{id}"),
            Source::Fixed(id) => write!(f, "%f{id}"),
            Source::Named(name) => write!(f, "%{name}"),
            Source::Table(id) => write!(f, "@table{id}"),
            Source::Poison => f.write_str("poison"),
            Source::Bits(0) => f.write_str("zeroinitializer"),
            Source::Bits(_) if self.ty.lanes > 1 => write!(f, "splat ({})", Reg { ty: self.ty.with_lanes(1), ..self }),
            Source::Bits(bits) => match self.ty.elem {
                Elem::F16 | Elem::F32 | Elem::F64 => {
                    write!(f, "bitcast (i{} {bits} to {})", self.ty.elem.bits(), self.ty)
                }
                _ => write!(f, "{bits}"),
            },
            Source::Ramp(step) => {
                let lanes = (0..self.ty.lanes as i32).map(|lane| format!("i32 {}", lane.wrapping_mul(step)));
                write!(f, "<{}>", lanes.collect::<Vec<_>>().join(", "))
            }
        })
    }
}

impl Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name())
    }
}
