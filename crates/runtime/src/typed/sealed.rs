//! Supertraits that other crates cannot name, so that only this one implements the traits above them.

use umbel_lang::{
    Texel, Value,
    signature::{Read, Uniform, Write},
};

use super::{Array, Buffer, ByteBuffer, Image};
use crate::raw::Argument;

/// A parameter, or a tuple.
pub trait Sealed {}

impl<T> Sealed for Uniform<T> {}
impl<R> Sealed for Read<R> {}
impl<R> Sealed for Write<R> {}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        impl<$($first, $($rest),*)?> Sealed for ($($first, $($rest),*)?) {}
        $(tuples!($($rest)*);)?
    };
}

tuples!(A B C D E F G H I J K L M N O P);

/// What is one resource in the untyped layer.
pub trait AsArgument {
    fn as_argument(&self) -> Argument<'_>;
}

impl<T: Value> AsArgument for Buffer<T> {
    fn as_argument(&self) -> Argument<'_> {
        Argument::Buffer(self.as_raw())
    }
}

impl AsArgument for ByteBuffer {
    fn as_argument(&self) -> Argument<'_> {
        self.words().as_argument()
    }
}

impl<T: Value, const N: usize> AsArgument for Array<T, N> {
    fn as_argument(&self) -> Argument<'_> {
        Argument::Array(self.as_raw())
    }
}

impl<X: Texel, const N: usize> AsArgument for Image<X, N> {
    fn as_argument(&self) -> Argument<'_> {
        Argument::Image(self.as_raw())
    }
}
