//! The parts of a float, and the functions of shading languages that Rust's floats lack.

use umbel_ir as ir;

use super::{Number, Operand, Real, Scalar, Vector2, Vector3, Vector4, select};
use crate::detach;

/// The shape of a type of float.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// The bits of the significand, with the one that is not stored.
    digits: i32,
    /// The exponent of the greatest power of two, which is also the bias.
    greatest: i32,
}

impl Precision {
    pub fn of<T: Real>() -> Self {
        match T::SCALAR {
            ir::Scalar::F16 => Self { digits: 11, greatest: 15 },
            ir::Scalar::F32 => Self { digits: 24, greatest: 127 },
            _ => Self { digits: 53, greatest: 1023 },
        }
    }

    /// The step from 1 to the next float.
    pub fn epsilon(self) -> f64 {
        2f64.powi(1 - self.digits)
    }

    pub fn least_normal(self) -> f64 {
        2f64.powi(1 - self.greatest)
    }
}

macro_rules! floats {
    ($($value:ident)*) => {$(
        impl<T: Number> $value<T> {
            /// -1, 0 or 1, which shading languages call `sign`. Unlike `signum`, it gives 0 for a zero or a NaN.
            #[track_caller]
            pub fn sign_gl(self) -> Self {
                self.cmpgt(Self::ZERO).cast::<T>() - self.cmplt(Self::ZERO).cast::<T>()
            }
        }

        impl<T: Real> $value<T> {
            /// `self - divisor * (self / divisor).floor()`, which GLSL calls `mod`. It has the sign of the divisor.
            #[track_caller]
            pub fn mod_gl(self, divisor: impl Operand<Self, Output = Self>) -> Self {
                let divisor = Self::widen(divisor);
                self - divisor * (self / divisor).floor()
            }

            /// The fraction and the whole part, each with its sign. An infinity has no fraction.
            #[track_caller]
            pub fn modf(self) -> (Self, Self) {
                let fraction = select(self.is_infinite(), Self::ZERO, self.fract());
                // This gives a zero its sign and, unlike `copysign`, keeps its derivative.
                let is_flipped = fraction.is_sign_negative() ^ self.is_sign_negative();
                (select(is_flipped, -(Self::ZERO - fraction), fraction), self.trunc())
            }

            /// A significand whose magnitude is from 0.5 up to 1, and the power of two that makes it `self`. A zero,
            /// an infinity or a NaN stays as it is, with an exponent of 0.
            #[track_caller]
            pub fn frexp(self) -> (Self, $value<i32>) {
                let (precision, size) = (Precision::of::<T>(), detach(self).abs());
                let Precision { digits, greatest } = precision;
                let is_subnormal = size.cmplt(Scalar::<T>::constant(precision.least_normal()));
                let normal = select(is_subnormal, size * Scalar::<T>::constant(2f64.powi(digits)), size);
                let stored = (normal.to_bits() >> (digits - 1)).cast::<i32>();
                let exponent = stored - (greatest - 1) - is_subnormal.cast::<i32>() * digits;
                let exponent = select(size.is_finite() & size.cmpne(Self::ZERO), exponent, $value::<i32>::ZERO);
                (self.ldexp(-exponent), exponent)
            }

            /// `self` times two to a power, rounded once.
            #[track_caller]
            pub fn ldexp(self, exponent: impl Operand<$value<i32>, Output = $value<i32>>) -> Self {
                let (mut scaled, mut left) = (self, $value::<i32>::widen(exponent));
                if T::SCALAR == ir::Scalar::F16 {
                    return (self.cast::<f32>() * $value::<f32>::power_of_two(left.clamp(-64, 64))).cast();
                }
                let Precision { digits, greatest } = Precision::of::<T>();
                let least = 1 - greatest;
                // A step down stops short of the subnormals unless the last one would give zero anyway.
                for _ in 0..2 {
                    let step = left.cmpgt(greatest).cast::<i32>() * greatest
                        + left.cmplt(least).cast::<i32>() * (least + digits);
                    (scaled, left) = (scaled * Self::power_of_two(step), left - step);
                }
                scaled * Self::power_of_two(left.clamp(least, greatest))
            }

            /// `exponent` is that of a normal float.
            #[track_caller]
            fn power_of_two(exponent: $value<i32>) -> Self {
                let Precision { digits, greatest } = Precision::of::<T>();
                Self::from_bits((exponent + greatest).cast::<T::Unsigned>() << (digits - 1))
            }
        }
    )*};
}

floats!(Scalar Vector2 Vector3 Vector4);
