//! Rust's operators on scalars and vectors. A scalar operand applies to every component.

use std::{iter, ops::*};

use half::f16;
use umbel_ir::Op;

use super::{
    Bits, DeviceValue, Integer, Lift, Number, Primitive, Scalar, Signed, Vector2, Vector3, Vector4, build, leaves,
};
use crate::tracer::{Handle, with};

/// A scalar or a vector.
#[diagnostic::on_unimplemented(message = "this needs a device scalar or vector, not `{Self}`")]
pub trait Componentwise: DeviceValue + crate::sealed::BuiltIn {
    /// The host type of a component.
    type Element: Primitive;
}

/// What can stand to the right of an `L` in arithmetic: its own type, its element type, and their host forms.
#[diagnostic::on_unimplemented(
    message = "cannot combine a device `{L}` with `{Self}`",
    label = "the types differ",
    note = "nothing converts by itself: use `as` or `.cast()` on one side, and write a float literal with its point"
)]
pub trait Operand<L> {
    /// The type of the result.
    type Output: DeviceValue;

    #[doc(hidden)]
    fn operand(self) -> Vec<Handle>;
}

/// What can count the bits of a shift of an `L`: any integer, or a vector of them as long as `L`.
#[diagnostic::on_unimplemented(message = "cannot shift a device `{L}` by `{Self}`")]
pub trait ShiftCount<L> {
    #[doc(hidden)]
    fn count(self) -> Vec<Handle>;
}

/// Applies `op` to each component. An operand with one component serves them all.
#[track_caller]
pub(crate) fn apply<D: DeviceValue>(op: Op, operands: &mut [Vec<Handle>]) -> D {
    build(&componentwise(op, operands))
}

#[track_caller]
fn componentwise(op: Op, operands: &mut [Vec<Handle>]) -> Vec<Handle> {
    with(|tracer| {
        operands.iter_mut().try_for_each(|operand| tracer.read(operand, None))?;
        if let (Op::Shl | Op::Shr, [value, counts]) = (op, &mut *operands) {
            for count in counts {
                *count = tracer.convert(Op::Cast, *count, value[0].ty())?;
            }
        }
        let len = if operands.iter().any(Vec::is_empty) { 0 } else { operands.iter().map(Vec::len).max().unwrap_or(0) };
        let component =
            |index: usize| operands.iter().map(|operand| operand[index % operand.len()]).collect::<Vec<_>>();
        (0..len).map(|index| tracer.op(op, &component(index))).collect()
    })
}

macro_rules! scalar_operands {
    ($($(#[$attribute:meta])* $operand:ty;)*) => {$(
        $(#[$attribute])*
        impl<T: Primitive, L: Componentwise<Element = T>> Operand<L> for $operand {
            type Output = L;

            fn operand(self) -> Vec<Handle> {
                vec![self.lift().0]
            }
        }
    )*};
}

scalar_operands! {
    #[diagnostic::do_not_recommend] T;
    #[diagnostic::do_not_recommend] Scalar<T>;
    #[diagnostic::do_not_recommend] &Scalar<T>;
}

#[diagnostic::do_not_recommend]
impl<U: Integer, L> ShiftCount<L> for U {
    fn count(self) -> Vec<Handle> {
        vec![self.lift().0]
    }
}

impl<L> ShiftCount<L> for usize {
    fn count(self) -> Vec<Handle> {
        vec![(self as u64).lift().0]
    }
}

impl<U: Integer, L> ShiftCount<L> for Scalar<U> {
    fn count(self) -> Vec<Handle> {
        vec![self.0]
    }
}

macro_rules! vector_operands {
    ($($vector:ident)*) => {$(
        vector_operands!(@ $vector: $vector<T>, $vector<T>);
        vector_operands!(@ $vector: $vector<T>, &$vector<T>);
        vector_operands!(@ $vector: Scalar<T>, $vector<T>);

        impl<T: Integer, U: Integer> ShiftCount<$vector<T>> for $vector<U> {
            fn count(self) -> Vec<Handle> {
                leaves(&self)
            }
        }
    )*};
    (@ $vector:ident: $left:ty, $right:ty) => {
        #[diagnostic::do_not_recommend]
        impl<T: Primitive> Operand<$left> for $right {
            type Output = $vector<T>;

            fn operand(self) -> Vec<Handle> {
                leaves(&self.lift())
            }
        }
    };
}

vector_operands!(Vector2 Vector3 Vector4);

macro_rules! binary {
    ($value:ident: $($class:ident $op:ident $trait:ident $method:ident $assign:ident $assign_method:ident;)*) => {$(
        impl<T: $class, R: Operand<Self>> $trait<R> for $value<T> {
            type Output = R::Output;

            #[track_caller]
            fn $method(self, right: R) -> R::Output {
                apply(Op::$op, &mut [leaves(&self), right.operand()])
            }
        }

        impl<T: $class, R: Operand<$value<T>>> $trait<R> for &$value<T> {
            type Output = R::Output;

            #[track_caller]
            fn $method(self, right: R) -> R::Output {
                (*self).$method(right)
            }
        }

        impl<T: $class, R: Operand<Self, Output = Self>> $assign<R> for $value<T> {
            #[track_caller]
            fn $assign_method(&mut self, right: R) {
                *self = (*self).$method(right);
            }
        }
    )*};
}

macro_rules! shift {
    ($value:ident: $($trait:ident $method:ident $assign:ident $assign_method:ident;)*) => {$(
        impl<T: Integer, R: ShiftCount<Self>> $trait<R> for $value<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, count: R) -> Self {
                apply(Op::$trait, &mut [leaves(&self), count.count()])
            }
        }

        impl<T: Integer, R: ShiftCount<Self>> $assign<R> for $value<T> {
            #[track_caller]
            fn $assign_method(&mut self, count: R) {
                *self = (*self).$method(count);
            }
        }
    )*};
}

macro_rules! fold {
    ($value:ident: $($trait:ident $method:ident $step:ident $identity:ident;)*) => {$(
        impl<T: Number, R: Operand<Self, Output = Self>> iter::$trait<R> for $value<T> {
            #[track_caller]
            fn $method<I: Iterator<Item = R>>(terms: I) -> Self {
                let mut result = Self::$identity;
                for term in terms {
                    result = result.$step(term);
                }
                result
            }
        }
    )*};
}

macro_rules! operators {
    ($($value:ident)*) => {$(
        impl<T: Primitive> Componentwise for $value<T> {
            type Element = T;
        }

        binary! { $value:
            Number Add Add add AddAssign add_assign;
            Number Sub Sub sub SubAssign sub_assign;
            Number Mul Mul mul MulAssign mul_assign;
            Number Div Div div DivAssign div_assign;
            Number Rem Rem rem RemAssign rem_assign;
            Bits And BitAnd bitand BitAndAssign bitand_assign;
            Bits Or BitOr bitor BitOrAssign bitor_assign;
            Bits Xor BitXor bitxor BitXorAssign bitxor_assign;
        }
        shift!($value: Shl shl ShlAssign shl_assign; Shr shr ShrAssign shr_assign;);
        fold!($value: Sum sum add ZERO; Product product mul ONE;);

        impl<T: Signed> Neg for $value<T> {
            type Output = Self;

            #[track_caller]
            fn neg(self) -> Self {
                apply(Op::Neg, &mut [leaves(&self)])
            }
        }

        impl<T: Bits> Not for $value<T> {
            type Output = Self;

            #[track_caller]
            fn not(self) -> Self {
                apply(Op::Not, &mut [leaves(&self)])
            }
        }
    )*};
}

operators!(Scalar Vector2 Vector3 Vector4);

/// A host value to the left of a device one. Rust allows no blanket impl for these.
macro_rules! host_left {
    ($host:ty, $right:ty => $output:ty: $($trait:ident $method:ident)*) => {$(
        impl std::ops::$trait<$right> for $host {
            type Output = $output;

            #[track_caller]
            fn $method(self, right: $right) -> $output {
                std::ops::$trait::$method($crate::Lift::lift(self), right)
            }
        }
    )*};
}
pub(super) use host_left;

macro_rules! host_scalars {
    ($($host:ty),* => $operators:tt) => { $(host_scalars!(@ $host $operators);)* };
    (@ $host:ty { $($operators:tt)* }) => {
        host_left!($host, Scalar<$host> => Scalar<$host>: $($operators)*);
        host_left!($host, Vector2<$host> => Vector2<$host>: $($operators)*);
        host_left!($host, Vector3<$host> => Vector3<$host>: $($operators)*);
        host_left!($host, Vector4<$host> => Vector4<$host>: $($operators)*);
    };
}

host_scalars!(i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64 => { Add add Sub sub Mul mul Div div Rem rem });
host_scalars!(bool, i8, i16, i32, i64, u8, u16, u32, u64 => { BitAnd bitand BitOr bitor BitXor bitxor });

macro_rules! host_shifts {
    ($($host:ty),*) => {$(
        host_shifts!(@ $host, Shl shl);
        host_shifts!(@ $host, Shr shr);
    )*};
    (@ $host:ty, $trait:ident $method:ident) => {
        impl<U: Integer> $trait<Scalar<U>> for $host {
            type Output = Scalar<$host>;

            #[track_caller]
            fn $method(self, count: Scalar<U>) -> Scalar<$host> {
                self.lift().$method(count)
            }
        }
    };
}

host_shifts!(i8, i16, i32, i64, u8, u16, u32, u64);
