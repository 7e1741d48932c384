//! New arguments for a graph.

use umbel_lang::{Texel, Value};

use super::{Array, Buffer, Image};
use crate::{Graph, Result, raw::Argument};

/// A resource that another of its type can [stand in for](Graph::replace) in a graph.
pub trait Replaceable {
    #[doc(hidden)]
    fn as_argument(&self) -> Argument<'_>;
}

impl<T: Value> Replaceable for Buffer<T> {
    fn as_argument(&self) -> Argument<'_> {
        Argument::Buffer(self.as_raw())
    }
}

impl<T: Value, const N: usize> Replaceable for Array<T, N> {
    fn as_argument(&self) -> Argument<'_> {
        Argument::Array(self.as_raw())
    }
}

impl<X: Texel, const N: usize> Replaceable for Image<X, N> {
    fn as_argument(&self) -> Argument<'_> {
        Argument::Image(self.as_raw())
    }
}

impl Graph {
    /// Has later runs use `new` wherever the graph was recorded with `recorded` or a view of it. The two have one size,
    /// and arrays the same strides.
    ///
    /// `recorded` always names a resource of the recording, so two calls can swap a pair, and replacing one with
    /// itself undoes an earlier call.
    pub fn replace<R: Replaceable>(&mut self, recorded: &R, new: &R) -> Result<&mut Self> {
        self.replace_raw(recorded.as_argument(), new.as_argument())
    }

    /// Has later runs pass `value` for every parameter that is called `name`, or with `"kernel.name"` for that kernel's
    /// alone. Each must be of the value's type.
    pub fn set<T: Value>(&mut self, name: &str, value: T) -> Result<&mut Self> {
        self.set_raw(name, T::layout(), &umbel_lang::bytes::of(&[value]))
    }
}
