//! The methods that work on each component of a scalar or vector. Each means what Rust's of that name does.

use std::f64::consts::PI;

use umbel_ir::Op;

use super::{
    DeviceValue, Integer, IntoDevice, Lift, Number, Operand, Primitive, Real, Scalar, Vector2, Vector3, Vector4, apply,
    build, leaves,
};
use crate::tracer::{Handle, with};

/// What can choose between two `D`s: one `bool` or `Bool`, or for vectors a vector of them.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot select between values of `{D}`")]
pub trait Mask<D> {
    #[doc(hidden)]
    fn mask(self) -> Vec<Handle>;
}

macro_rules! masks {
    ($(<$parameter:ident: $bound:ident> $mask:ty => $value:ty;)*) => {$(
        impl<$parameter: $bound> Mask<$value> for $mask {
            fn mask(self) -> Vec<Handle> {
                leaves(&self.lift())
            }
        }
    )*};
}

masks! {
    <D: DeviceValue> bool => D;
    <D: DeviceValue> Scalar<bool> => D;
    <T: Primitive> Vector2<bool> => Vector2<T>;
    <T: Primitive> Vector3<bool> => Vector3<T>;
    <T: Primitive> Vector4<bool> => Vector4<T>;
}

/// `then` where `mask` is true, otherwise `otherwise`. Unlike `if`, it computes both.
#[track_caller]
pub fn select<D: DeviceValue>(mask: impl Mask<D>, then: impl Lift<Expr = D>, otherwise: impl IntoDevice<D>) -> D {
    apply(Op::Select, &mut [mask.mask(), leaves(&then.lift()), leaves(&otherwise.into_device())])
}

#[track_caller]
pub(super) fn convert(op: Op, leaves: Vec<Handle>, ty: umbel_ir::Scalar) -> Vec<Handle> {
    with(|tracer| leaves.into_iter().map(|leaf| tracer.convert(op, leaf, ty)).collect())
}

/// Methods that are one operation each.
macro_rules! primitive_methods {
    ($($name:ident($($argument:ident),*) $op:ident $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(self, $($argument: impl Operand<Self, Output = Self>),*) -> Self {
            apply(Op::$op, &mut [leaves(&self), $($argument.operand()),*])
        }
    )*};
}

macro_rules! comparisons {
    ($value:ident: $($name:ident $op:ident $swap:literal $symbol:literal;)*) => {$(
        #[doc = concat!("`", $symbol, "` on each component.")]
        #[track_caller]
        pub fn $name(self, other: impl Operand<Self, Output = Self>) -> $value<bool> {
            let mut operands = [leaves(&self), other.operand()];
            operands.rotate_left($swap);
            apply(Op::$op, &mut operands)
        }
    )*};
}

macro_rules! bit_counts {
    ($value:ident: $($name:ident $op:ident $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(self) -> $value<u32> {
            apply::<Self>(Op::$op, &mut [leaves(&self)]).cast()
        }
    )*};
}

macro_rules! maths {
    ($($value:ident)*) => {$(
        impl<T: Primitive> $value<T> {
            /// Rust's `as`. To `bool` it is "is not zero".
            #[track_caller]
            pub fn cast<U: Primitive>(self) -> $value<U> {
                build(&convert(Op::Cast, leaves(&self), U::SCALAR))
            }

            comparisons! { $value:
                cmpeq Eq 0 "=="; cmpne Ne 0 "!="; cmplt Lt 0 "<"; cmple Le 0 "<="; cmpgt Lt 1 ">"; cmpge Le 1 ">=";
            }

            /// An operand as a value of this type, so that it can be used more than once.
            pub(super) fn widen(operand: impl Operand<Self, Output = Self>) -> Self {
                let len = size_of::<Self>() / size_of::<Handle>();
                build(&operand.operand().into_iter().cycle().take(len).collect::<Vec<_>>())
            }
        }

        impl<T: Number> $value<T> {
            primitive_methods! {
                abs() Abs "The magnitude. That of the least signed integer wraps to itself.";
                min(other) Min "The lesser, ignoring a NaN.";
                max(other) Max "The greater, ignoring a NaN.";
            }

            /// The same bits as another type of the same size.
            #[track_caller]
            pub fn bitcast<U: Number<Unsigned = T::Unsigned>>(self) -> $value<U> {
                build(&convert(Op::Bitcast, leaves(&self), U::SCALAR))
            }

            /// The nearest value from `min` to `max`. A NaN stays NaN.
            #[track_caller]
            pub fn clamp(self, min: impl Operand<Self, Output = Self>, max: impl Operand<Self, Output = Self>) -> Self {
                if T::SCALAR.is_integer() {
                    return self.max(min).min(max);
                }
                let (min, max) = (Self::widen(min), Self::widen(max));
                let raised = select(self.cmplt(min), min, self);
                select(raised.cmpgt(max), max, raised)
            }

            /// -1, 0 or 1 for an integer. For a float, 1 with its sign, or NaN.
            #[track_caller]
            pub fn signum(self) -> Self {
                if T::SCALAR.is_integer() {
                    return self.cmpgt(Self::ZERO).cast::<T>() - self.cmplt(Self::ZERO).cast::<T>();
                }
                select(self.cmpne(self), self, apply::<Self>(Op::CopySign, &mut [leaves(&Self::ONE), leaves(&self)]))
            }

            /// The remainder that is never negative.
            #[track_caller]
            pub fn rem_euclid(self, divisor: impl Operand<Self, Output = Self>) -> Self {
                let divisor = Self::widen(divisor);
                let remainder = self % divisor;
                select(remainder.cmplt(Self::ZERO), remainder + divisor.abs(), remainder)
            }
        }

        impl<T: Integer> $value<T> {
            primitive_methods! {
                wrapping_add(other) Add "The same as `+`, which wraps.";
                wrapping_sub(other) Sub "The same as `-`, which wraps.";
                wrapping_mul(other) Mul "The same as `*`, which wraps.";
                wrapping_neg() Neg "Zero minus the value.";
                reverse_bits() ReverseBits "The bits in the opposite order.";
            }
            bit_counts! { $value:
                count_ones CountOnes "The number of bits that are set.";
                leading_zeros LeadingZeros "The number of zeros above the highest bit that is set.";
                trailing_zeros TrailingZeros "The number of zeros below the lowest bit that is set.";
            }

            /// Shifts left, and brings the bits that leave back in at the right.
            #[track_caller]
            pub fn rotate_left(self, count: impl Operand<$value<u32>, Output = $value<u32>>) -> Self {
                let (bits, count) = (self.cast::<T::Unsigned>(), $value::<u32>::widen(count));
                (bits << count | bits >> count.wrapping_neg()).cast()
            }

            /// Shifts right, and brings the bits that leave back in at the left.
            #[track_caller]
            pub fn rotate_right(self, count: impl Operand<$value<u32>, Output = $value<u32>>) -> Self {
                self.rotate_left($value::<u32>::widen(count).wrapping_neg())
            }

            /// The distance between the two, which always fits.
            #[track_caller]
            pub fn abs_diff(self, other: impl Operand<Self, Output = Self>) -> $value<T::Unsigned> {
                let other = Self::widen(other);
                (self.max(other) - self.min(other)).cast()
            }

            /// The quotient, rounded up.
            #[track_caller]
            pub fn div_ceil(self, divisor: impl Operand<Self, Output = Self>) -> Self {
                let divisor = Self::widen(divisor);
                let up = (self % divisor).cmpne(Self::ZERO) & (self ^ divisor).cmpge(Self::ZERO);
                self / divisor + up.cast::<T>()
            }

            /// The quotient that goes with [`rem_euclid`](Self::rem_euclid).
            #[track_caller]
            pub fn div_euclid(self, divisor: impl Operand<Self, Output = Self>) -> Self {
                let divisor = Self::widen(divisor);
                self / divisor - select((self % divisor).cmplt(Self::ZERO), divisor.signum(), Self::ZERO)
            }

            /// The sum, or the type's bound where that would wrap.
            #[track_caller]
            pub fn saturating_add(self, other: impl Operand<Self, Output = Self>) -> Self {
                let (other, (least, greatest)) = (Self::widen(other), Self::bounds());
                self.clamp(least - other.min(Self::ZERO), greatest - other.max(Self::ZERO)) + other
            }

            /// The difference, or the type's bound where that would wrap.
            #[track_caller]
            pub fn saturating_sub(self, other: impl Operand<Self, Output = Self>) -> Self {
                let (other, (least, greatest)) = (Self::widen(other), Self::bounds());
                self.clamp(least + other.max(Self::ZERO), greatest + other.min(Self::ZERO)) - other
            }

            fn bounds() -> (Self, Self) {
                let bound = |value| Self::widen(Scalar::<T>::new(Handle::int(T::SCALAR, value)));
                (bound(T::SCALAR.range().0), bound(T::SCALAR.range().1))
            }
        }

        impl<T: Real> $value<T> {
            primitive_methods! {
                mul_add(factor, addend) MulAdd "`self * factor + addend`, rounded once.";
                sqrt() Sqrt "The square root.";
                rsqrt() Rsqrt "One over the square root.";
                cbrt() Cbrt "The cube root.";
                hypot(other) Hypot "The length of the vector of the two, with no overflow on the way.";
                floor() Floor "Rounds down.";
                ceil() Ceil "Rounds up.";
                trunc() Trunc "Rounds towards zero.";
                round() Round "Rounds to the nearest integer, and ties away from zero.";
                round_ties_even() RoundEven "Rounds to the nearest integer, and ties to the even one.";
                copysign(sign) CopySign "The magnitude with the sign of `sign`.";
                exp() Exp "e to this power.";
                exp2() Exp2 "2 to this power.";
                exp_m1() ExpM1 "`exp() - 1`, accurate near zero.";
                ln() Ln "The natural logarithm.";
                ln_1p() Ln1p "`ln(1 + self)`, accurate near zero.";
                log2() Log2 "The logarithm to base 2.";
                log10() Log10 "The logarithm to base 10.";
                powf(exponent) Pow "Raises it to a power.";
                sin() Sin "The sine of an angle in radians.";
                cos() Cos "The cosine of an angle in radians.";
                tan() Tan "The tangent of an angle in radians.";
                asin() Asin "The inverse sine.";
                acos() Acos "The inverse cosine.";
                atan() Atan "The inverse tangent.";
                atan2(x) Atan2 "The angle of the point (`x`, `self`), from -π to π.";
                sinh() Sinh "The hyperbolic sine.";
                cosh() Cosh "The hyperbolic cosine.";
                tanh() Tanh "The hyperbolic tangent.";
                asinh() Asinh "The inverse hyperbolic sine.";
                acosh() Acosh "The inverse hyperbolic cosine.";
                atanh() Atanh "The inverse hyperbolic tangent.";
            }

            /// The bits.
            #[track_caller]
            pub fn to_bits(self) -> $value<T::Unsigned> {
                build(&convert(Op::Bitcast, leaves(&self), T::Unsigned::SCALAR))
            }

            /// The float with these bits.
            #[track_caller]
            pub fn from_bits(bits: impl IntoDevice<$value<T::Unsigned>>) -> Self {
                build(&convert(Op::Bitcast, leaves(&bits.into_device()), T::SCALAR))
            }

            /// Raises it to a power that the host knows, by squaring.
            #[track_caller]
            pub fn powi(self, exponent: i32) -> Self {
                let Some(top) = exponent.unsigned_abs().checked_ilog2() else { return Self::ONE };
                let (mut square, mut power) = (self.cast::<T>(), None::<Self>);
                for bit in 0..=top {
                    if bit > 0 {
                        square *= square;
                    }
                    if exponent.unsigned_abs() >> bit & 1 == 1 {
                        power = Some(if let Some(power) = power { power * square } else { square });
                    }
                }
                let power = power.unwrap_or(Self::ONE);
                if exponent < 0 { power.recip() } else { power }
            }

            /// One over it.
            #[track_caller]
            pub fn recip(self) -> Self {
                Self::ONE / self
            }

            /// The sine and the cosine.
            #[track_caller]
            pub fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }

            /// `self - self.trunc()`, as in Rust: negative for a negative value.
            #[track_caller]
            pub fn fract(self) -> Self {
                self - self.trunc()
            }

            /// `self - self.floor()`, which shading languages call `fract`.
            #[track_caller]
            pub fn fract_gl(self) -> Self {
                self - self.floor()
            }

            /// `self + (end - self) * t`.
            #[track_caller]
            pub fn lerp(self, end: impl Operand<Self, Output = Self>, t: impl Operand<Self, Output = Self>) -> Self {
                self + (Self::widen(end) - self) * t
            }

            /// The nearest value from 0 to 1. A NaN gives 0.
            #[track_caller]
            pub fn saturate(self) -> Self {
                self.max(Self::ZERO).min(Self::ONE)
            }

            /// 0 below `edge`, otherwise 1.
            #[track_caller]
            pub fn step(self, edge: impl Operand<Self, Output = Self>) -> Self {
                select(self.cmplt(edge), Self::ZERO, Self::ONE)
            }

            /// 0 up to `start`, 1 from `end`, and a cubic between.
            #[track_caller]
            pub fn smoothstep(self, start: impl Operand<Self, Output = Self>, end: impl Operand<Self, Output = Self>) -> Self {
                let start = Self::widen(start);
                let t = ((self - start) / (Self::widen(end) - start)).saturate();
                t * t * (Self::widen(Scalar::<T>::constant(3.0)) - (t + t))
            }

            /// Converts from degrees.
            #[track_caller]
            pub fn to_radians(self) -> Self {
                self * Scalar::<T>::constant(PI / 180.0)
            }

            /// Converts from radians.
            #[track_caller]
            pub fn to_degrees(self) -> Self {
                self * Scalar::<T>::constant(180.0 / PI)
            }

            /// Whether it is NaN.
            #[track_caller]
            pub fn is_nan(self) -> $value<bool> {
                self.cmpne(self)
            }

            /// Whether it is neither infinite nor NaN.
            #[track_caller]
            pub fn is_finite(self) -> $value<bool> {
                self.abs().cmplt(Scalar::<T>::constant(f64::INFINITY))
            }

            /// Whether it is infinite.
            #[track_caller]
            pub fn is_infinite(self) -> $value<bool> {
                self.abs().cmpeq(Scalar::<T>::constant(f64::INFINITY))
            }

            /// Whether its sign bit is set, as that of -0.0 is.
            #[track_caller]
            pub fn is_sign_negative(self) -> $value<bool> {
                (self.to_bits() >> (T::SCALAR.bits() - 1)).cast()
            }
        }
    )*};
}

maths!(Scalar Vector2 Vector3 Vector4);
