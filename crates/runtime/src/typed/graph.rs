//! New arguments for a graph.

use umbel_lang::{Texel, Value};

use super::{Array, Buffer, Image, sealed::AsArgument};
use crate::{Graph, Result};

/// A resource that another of its type can [stand in for](Graph::replace) in a graph.
pub trait Replaceable: AsArgument {}

impl<T: Value> Replaceable for Buffer<T> {}
impl<T: Value, const N: usize> Replaceable for Array<T, N> {}
impl<X: Texel, const N: usize> Replaceable for Image<X, N> {}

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
