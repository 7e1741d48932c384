//! The types that describe a kernel's parameters, so that a runtime can check each dispatch's arguments in `rustc`.

use std::marker::PhantomData;

/// A parameter `&R`, where `R` is one or more [`Resources`](crate::Resources).
pub struct Read<R>(PhantomData<R>);

/// A parameter `&mut R`, where `R` is one or more [`Resources`](crate::Resources).
pub struct Write<R>(PhantomData<R>);

/// A parameter that is the same for every thread. `T` is the host's [`Value`](crate::Value): `f32` for a `Float`.
pub struct Uniform<T>(PhantomData<T>);
