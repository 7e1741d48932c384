//! The device scalar.

use std::marker::PhantomData;

use umbel_ir::{Constant, Layout};

use super::{DeviceValue, Lift, Number, Primitive};
use crate::tracer::Handle;

/// One number or `bool` on the device. It usually goes by a short name: `Scalar<f32>` is `Float`.
#[derive(Clone, Copy)]
pub struct Scalar<T>(pub(crate) Handle, PhantomData<T>);

pub mod names {
    macro_rules! names {
        ($($name:ident $host:ty;)*) => {$(
            #[doc = concat!("A device `", stringify!($host), "`.")]
            pub type $name = super::Scalar<$host>;
        )*};
    }

    names! {
        Bool bool; Byte i8; Short i16; Int i32; Long i64; UByte u8; UShort u16; UInt u32; ULong u64;
        Half half::f16; Float f32; Double f64;
    }
}

impl<T: Primitive> Scalar<T> {
    /// Zero, or false.
    pub const ZERO: Self = Self::new(Handle::from_bits(T::SCALAR, 0));
    /// One, or true.
    pub const ONE: Self = Self::new(Handle::from_bits(T::SCALAR, T::ONE_BITS));

    pub(crate) const fn new(handle: Handle) -> Self {
        Self(handle, PhantomData)
    }
}

impl<T: Number> Scalar<T> {
    /// The constant `value as T`, for generic code and for `Half`, which have no literals.
    pub fn constant(value: f64) -> Self {
        Self::new(Constant::from_float(T::SCALAR, value).into())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Primitive> Lift for T {
    type Expr = Scalar<T>;
    type Host = T;

    fn lift(self) -> Scalar<T> {
        Scalar::new(self.to_constant().into())
    }
}

impl<T: Primitive> Lift for Scalar<T> {
    type Expr = Self;
    type Host = T;

    fn lift(self) -> Self {
        self
    }
}

impl<T: Primitive> DeviceValue for Scalar<T> {
    const BUILT_IN: bool = true;

    fn variable_layout() -> Layout {
        T::SCALAR.into()
    }

    fn visit_leaves(&self, visit: &mut dyn FnMut(&Handle)) {
        visit(&self.0);
    }

    fn from_leaves(leaves: &mut &[Handle]) -> Self {
        let leaf = *leaves.split_off_first().expect("a handle for each scalar");
        assert_eq!(leaf.ty(), T::SCALAR, "a value's layout does not match its device form");
        Self::new(leaf)
    }
}

impl<T: Primitive> From<T> for Scalar<T> {
    fn from(value: T) -> Self {
        value.lift()
    }
}

impl<T: Primitive> Default for Scalar<T> {
    fn default() -> Self {
        Self::ZERO
    }
}
