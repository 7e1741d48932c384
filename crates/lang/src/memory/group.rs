//! What a kernel takes by reference, and structs of it.

use super::{Array, Bindless, Bytes, Image, Permission, Resource, Slice, Soa, Texel};
use crate::{
    Accel, DeviceValue, Lift, Value,
    signature::{Read, Uniform},
    syntax::uniform,
    tracer::with,
};

/// What a kernel takes by reference: one resource, such as a [`Slice`] or a [`Soa`], or a struct that derives this.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}` by reference",
    note = "it takes `&[T]`, `&Array2<T>`, `&Image2d<Float4>`, a struct with `#[derive(Resources)]` and the like by reference, and values such as `Float` as they are"
)]
pub trait Resources: Sized {
    /// Adds its parameters to the kernel that is being traced.
    #[doc(hidden)]
    #[track_caller]
    fn declare(name: &str, permission: Permission) -> Self;
}

/// A field of a struct with `#[derive(Resources)]`: [`Resources`], or a device value such as `Float`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be in a group of resources",
    note = "give each field its type inside a kernel: `Slice<f32>`, `Image2d<Float4>`, `Float`, `Expr<Particle>`"
)]
#[doc(hidden)]
pub trait Member: Sized {
    /// The parameter whose argument a dispatch passes for it.
    type Signature;

    #[doc(hidden)]
    #[track_caller]
    fn member(name: &str, permission: Permission) -> Self;
}

#[diagnostic::do_not_recommend]
impl<D: DeviceValue + Lift<Host: Value>> Member for D {
    type Signature = Uniform<D::Host>;

    fn member(name: &str, _: Permission) -> Self {
        // A copy of the fields' values, since the struct that holds them is about to move.
        crate::values::load(&uniform::<D>(name), None)
    }
}

macro_rules! resources {
    ($([$($generics:tt)*] $resource:ty;)*) => {$(
        impl<$($generics)*> Resources for $resource {
            fn declare(name: &str, permission: Permission) -> Self {
                let kind = Self::kind();
                Self::new(with(|tracer| Ok(tracer.declare(name, kind, Self::ROLE, permission))))
            }
        }

        resources!(@member [$($generics)*] $resource);
    )*};
    (@member [$($generics:tt)*] $resource:ty) => {
        impl<$($generics)*> Member for $resource {
            type Signature = Read<Self>;

            fn member(name: &str, permission: Permission) -> Self {
                Self::declare(name, permission)
            }
        }
    };
}

resources! {
    [T: Value] Slice<T>;
    [T: Value, const N: usize] Array<T, N>;
    [X: Texel, const N: usize] Image<X, N>;
    [] Bytes;
    [] Bindless;
}
resources!(@member [T: Value] Soa<T>);
resources!(@member [] Accel);

/// No kernel writes one, even through `&mut`.
impl Resources for Accel {
    fn declare(name: &str, _: Permission) -> Self {
        Self::new(with(|tracer| Ok(tracer.declare(name, Self::kind(), Self::ROLE, Permission::Read))))
    }
}
