//! Fields of bits, and integer arithmetic that keeps what would be lost.

use super::{Integer, Operand, Scalar, Vector2, Vector3, Vector4, select};

macro_rules! bits {
    ($($value:ident)*) => {$(
        impl<T: Integer> $value<T> {
            /// A field's offset and count, cut to the width.
            #[track_caller]
            fn field(offset: $value<u32>, count: $value<u32>) -> ($value<u32>, $value<u32>) {
                let offset = offset.min(T::SCALAR.bits());
                (offset, count.min(T::SCALAR.bits() - offset))
            }

            /// `count` bits from `offset` up, with their sign extended in a signed type. A field stops at the width.
            #[track_caller]
            pub fn extract_bits(
                self,
                offset: impl Operand<$value<u32>, Output = $value<u32>>,
                count: impl Operand<$value<u32>, Output = $value<u32>>,
            ) -> Self {
                let (offset, count) = Self::field($value::<u32>::widen(offset), $value::<u32>::widen(count));
                let spare = T::SCALAR.bits() - count;
                select(count.cmpeq(0), Self::ZERO, self << (spare - offset) >> spare)
            }

            /// The value with `count` bits from `offset` up replaced by the lowest of `bits`. A field stops at the width.
            #[track_caller]
            pub fn insert_bits(
                self,
                bits: impl Operand<Self, Output = Self>,
                offset: impl Operand<$value<u32>, Output = $value<u32>>,
                count: impl Operand<$value<u32>, Output = $value<u32>>,
            ) -> Self {
                let (offset, count) = Self::field($value::<u32>::widen(offset), $value::<u32>::widen(count));
                let mask = (!$value::<T::Unsigned>::ZERO >> (T::SCALAR.bits() - count) << offset).cast::<T>();
                select(count.cmpeq(0), self, self & !mask | Self::widen(bits) << offset & mask)
            }

            /// The position of the lowest bit that is set, or -1.
            #[track_caller]
            pub fn find_lsb(self) -> $value<i32> {
                select(self.cmpeq(Self::ZERO), -$value::<i32>::ONE, self.trailing_zeros().cast::<i32>())
            }

            /// The position of the highest bit that is set, or of a negative number the highest that is clear; or -1.
            #[track_caller]
            pub fn find_msb(self) -> $value<i32> {
                let top = T::SCALAR.bits() - 1;
                let bits = if T::SCALAR.is_signed() { self ^ self >> top } else { self };
                (top - bits.leading_zeros()).cast()
            }

            /// The sum, and whether it wrapped.
            #[track_caller]
            pub fn overflowing_add(self, other: impl Operand<Self, Output = Self>) -> (Self, $value<bool>) {
                let other = Self::widen(other);
                let sum = self + other;
                (sum, sum.cmplt(self) ^ other.cmplt(Self::ZERO))
            }

            /// The difference, and whether it wrapped.
            #[track_caller]
            pub fn overflowing_sub(self, other: impl Operand<Self, Output = Self>) -> (Self, $value<bool>) {
                let other = Self::widen(other);
                let difference = self - other;
                (difference, difference.cmpgt(self) ^ other.cmplt(Self::ZERO))
            }

            /// The low and the high half of the whole product.
            #[track_caller]
            pub fn widening_mul(self, other: impl Operand<Self, Output = Self>) -> ($value<T::Unsigned>, Self) {
                let (other, width) = (Self::widen(other), T::SCALAR.bits());
                let low = (self * other).cast::<T::Unsigned>();
                if width < 32 {
                    return (low, ((self.cast::<u32>() * other.cast::<u32>()) >> width).cast());
                }
                let (a, b) = (self.cast::<u64>(), other.cast::<u64>());
                if width == 32 {
                    return (low, ((a * b) >> width).cast());
                }
                let half = u64::from(u32::MAX);
                let first = (a >> 32) * (b & half) + (((a & half) * (b & half)) >> 32);
                let second = (a & half) * (b >> 32) + (first & half);
                let high = ((a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)).cast::<T>();
                // A negative factor was taken for one that is 2^64 greater.
                let excess = select(self.cmplt(Self::ZERO), other, Self::ZERO)
                    + select(other.cmplt(Self::ZERO), self, Self::ZERO);
                (low, high - excess)
            }
        }
    )*};
}

bits!(Scalar Vector2 Vector3 Vector4);
