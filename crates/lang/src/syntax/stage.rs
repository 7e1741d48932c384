//! Telling device values from host ones, and the expressions that differ between them.

use umbel_ir::Op;

use crate::{
    DeviceValue, IntoDevice, IntoIndex, Lift, Primitive, Scalar, Vector2, Vector3, Vector4,
    tracer::{Handle, with},
    values::{address_of, leaves, load},
};

pub struct Probe<'a, T: ?Sized>(pub &'a T);
pub struct Pair<'a, A: ?Sized, B: ?Sized>(pub &'a A, pub &'a B);
pub struct Device;
pub struct Host;

/// Method lookup tries these traits in the order of their impls' autorefs.
pub mod probes {
    use super::*;
    pub use crate::syntax::enums::subjects::*;

    pub trait OnDevice<D> {
        fn __stage(&self) -> Device {
            Device
        }

        /// The value of a place that the host might have to move out of.
        #[track_caller]
        fn __load(&self) -> Option<D> {
            Some(self.__copy())
        }

        /// The value of a place that nothing can move out of.
        #[track_caller]
        fn __copy(&self) -> D;
    }

    impl<D: DeviceValue> OnDevice<D> for Probe<'_, D> {
        fn __copy(&self) -> D {
            load(self.0, Some(address_of(self.0)))
        }
    }

    pub trait OnHost<T: ?Sized> {
        fn __stage(&self) -> Host {
            Host
        }

        fn __load(&self) -> Option<T>
        where
            T: Sized,
        {
            None
        }

        fn __copy(&self) -> T
        where
            T: Copy;
    }

    impl<T: ?Sized> OnHost<T> for &Probe<'_, T> {
        fn __copy(&self) -> T
        where
            T: Copy,
        {
            *self.0
        }
    }

    /// What could be on the device counts as being there.
    pub trait Lifts {
        fn __lift(&self) -> Device {
            Device
        }
    }

    impl<L: Lift> Lifts for Probe<'_, L> {}
    impl<A: Lift, B: Lift> Lifts for Pair<'_, A, B> {}

    pub trait Stays {
        fn __lift(&self) -> Host {
            Host
        }
    }

    impl<T> Stays for &Probe<'_, T> {}
    impl<A, B> Stays for &Pair<'_, A, B> {}

    macro_rules! comparisons {
        ($($name:ident $op:ident $swap:literal $bound:ident $trait:ident $method:ident;)*) => {
            pub trait DeviceLeft<A: DeviceValue, B> {
                fn operands(&self) -> (&A, &B);
                $(
                    #[track_caller]
                    fn $name(&self) -> Scalar<bool> where A: $bound, B: IntoDevice<A> + Copy {
                        let (a, b) = self.operands();
                        compare(Op::$op, $swap, [operand(a, a), operand(&(*b).into_device(), b)])
                    }
                )*
            }

            pub trait DeviceRight<A, B: DeviceValue> {
                fn operands(&self) -> (&A, &B);
                $(
                    #[track_caller]
                    fn $name(&self) -> Scalar<bool> where B: $bound, A: IntoDevice<B> + Copy {
                        let (a, b) = self.operands();
                        compare(Op::$op, $swap, [operand(&(*a).into_device(), a), operand(b, b)])
                    }
                )*
            }

            pub trait HostBoth<A: ?Sized, B: ?Sized> {
                fn operands(&self) -> (&A, &B);
                $(
                    fn $name(&self) -> bool where A: $trait<B> {
                        let (a, b) = self.operands();
                        $trait::$method(a, b)
                    }
                )*
            }
        };
    }

    comparisons! {
        __eq Eq false DeviceValue PartialEq eq;
        __ne Ne false DeviceValue PartialEq ne;
        __lt Lt false Ordered PartialOrd lt;
        __le Le false Ordered PartialOrd le;
        __gt Lt true Ordered PartialOrd gt;
        __ge Le true Ordered PartialOrd ge;
    }

    impl<A: DeviceValue, B> DeviceLeft<A, B> for &&Pair<'_, A, B> {
        fn operands(&self) -> (&A, &B) {
            (self.0, self.1)
        }
    }

    impl<A, B: DeviceValue> DeviceRight<A, B> for &Pair<'_, A, B> {
        fn operands(&self) -> (&A, &B) {
            (self.0, self.1)
        }
    }

    impl<A: ?Sized, B: ?Sized> HostBoth<A, B> for Pair<'_, A, B> {
        fn operands(&self) -> (&A, &B) {
            (self.0, self.1)
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "only scalars have an order, and this is `{Self}`",
    note = "compare vectors with `.cmplt()` and its like, then `.all()` or `.any()`"
)]
pub trait Ordered {}

impl<T> Ordered for Scalar<T> {}

fn operand<D: DeviceValue, T>(value: &D, found: &T) -> (Vec<Handle>, usize) {
    (leaves(value), address_of(found))
}

/// Values of several scalars are equal if all of those are.
#[track_caller]
fn compare(op: Op, swap: bool, [(mut a, at_a), (mut b, at_b)]: [(Vec<Handle>, usize); 2]) -> Scalar<bool> {
    Scalar::new(with(|tracer| {
        tracer.read(&mut a, Some(at_a))?;
        tracer.read(&mut b, Some(at_b))?;
        let mut result = None;
        for (a, b) in a.into_iter().zip(b) {
            let next = tracer.op(op, &if swap { [b, a] } else { [a, b] })?;
            let join = if op == Op::Ne { Op::Or } else { Op::And };
            result = Some(result.map_or(Ok(next), |result| tracer.op(join, &[result, next]))?);
        }
        Ok(result.unwrap_or((op != Op::Ne).lift().0))
    }))
}

/// What `as` can convert to the element type `U`.
#[diagnostic::on_unimplemented(message = "`as` converts scalars and vectors, not `{Self}`")]
pub trait Cast<U> {
    type Output;

    #[track_caller]
    fn convert(self) -> Self::Output;
}

macro_rules! casts {
    ($($value:ident)*) => {$(
        impl<T: Primitive, U: Primitive> Cast<U> for $value<T> {
            type Output = $value<U>;

            fn convert(self) -> $value<U> {
                self.cast()
            }
        }
    )*};
}

casts!(Scalar Vector2 Vector3 Vector4);

/// `value as Float`.
#[track_caller]
pub fn cast<D: crate::Componentwise, L: Lift<Expr: Cast<D::Element, Output = D>>>(value: L) -> D {
    value.lift().convert()
}

impl Device {
    #[track_caller]
    pub fn read<D: DeviceValue>(self, value: D) -> D {
        load(&value, None)
    }

    /// A literal to the left of a device value, whose type `rustc` could not otherwise infer in time.
    pub fn literal<L: Lift>(self, literal: L) -> L::Expr {
        literal.lift()
    }

    /// `value as f32`. The closure is the host's cast, and serves only to name the type.
    #[track_caller]
    pub fn cast<D: Cast<U>, U>(self, value: D, _: impl FnOnce(u8) -> U) -> D::Output {
        value.convert()
    }
}

impl Host {
    pub fn read<T>(self, value: T) -> T {
        value
    }

    pub fn literal<T>(self, literal: T) -> T {
        literal
    }

    pub fn cast<T, U>(self, value: T, cast: impl FnOnce(T) -> U) -> U {
        cast(value)
    }
}

/// A value where the user wrote a device type.
pub fn lift<D>(value: impl IntoDevice<D>) -> D {
    value.into_device()
}

/// A literal, as whichever of its host and device types is expected.
#[diagnostic::on_unimplemented(message = "expected `{T}`, found `{Self}`")]
pub trait Coerce<T> {
    fn coerce(self) -> T;
}

impl<T> Coerce<T> for T {
    fn coerce(self) -> T {
        self
    }
}

impl<T: Primitive> Coerce<Scalar<T>> for T {
    fn coerce(self) -> Scalar<T> {
        self.lift()
    }
}

impl<T: Primitive, const N: usize> Coerce<[Scalar<T>; N]> for [T; N] {
    fn coerce(self) -> [Scalar<T>; N] {
        self.lift()
    }
}

pub fn coerce<T>(literal: impl Coerce<T>) -> T {
    literal.coerce()
}

/// One coordinate of `a[[row, column]]`, so that the two may differ in type.
#[track_caller]
pub fn coordinate(index: impl IntoIndex) -> Scalar<u32> {
    let index = index.into_index();
    Scalar::new(with(|tracer| tracer.unsigned(index, umbel_ir::Scalar::U32)))
}
