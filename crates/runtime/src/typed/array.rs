//! Values on a grid on a device.

use std::{ops::RangeBounds, sync::Arc};

use umbel_lang::{Captured, Value};

use super::{Buffer, transfer};
use crate::{Device, Result, Stream, error::require, raw};

/// A grid of values with `N` axes, from 1 to 4: the argument for a kernel's `&Array2<T>` and the like.
///
/// Axes are in NumPy's order, so `a[[row, column]]` has its columns adjacent in memory, and on the host the elements
/// come with the last axis fastest. A clone or a view shares the memory; making one copies nothing.
pub struct Array<T: Value, const N: usize> {
    raw: Arc<raw::Array>,
    captured: Captured<umbel_lang::Array<T, N>>,
}

impl Device {
    /// An array of zeros.
    pub fn array<T: Value, const N: usize>(&self, shape: [usize; N]) -> Result<Array<T, N>> {
        raw::Array::new(self, T::layout(), &shape).map(Array::over)
    }

    /// An array that holds a copy of `values`, which come with the last axis fastest.
    pub fn array_from<T: Value, const N: usize>(&self, shape: [usize; N], values: &[T]) -> Result<Array<T, N>> {
        self.buffer_from(values)?.reshape(shape)
    }
}

impl<T: Value, const N: usize> Array<T, N> {
    pub(super) fn over(raw: raw::Array) -> Self {
        const { assert!(N >= 1 && N <= raw::MAX_RANK, "an array has 1 to 4 axes") };
        let raw = Arc::new(raw);
        Self { captured: Captured::new(raw.clone()), raw }
    }

    /// The extent of each axis. As the size of a dispatch it gives one thread to each element.
    pub fn shape(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.raw.shape()[axis])
    }

    /// A view with another shape. The elements must lie in order with no gaps, as they do in a new array.
    pub fn reshape<const M: usize>(&self, shape: [usize; M]) -> Result<Array<T, M>> {
        self.raw.reshape(&shape).map(Array::over)
    }

    /// A view of the elements as a buffer. They must lie in order with no gaps.
    pub fn flatten(&self) -> Result<Buffer<T>> {
        self.raw.flatten().cloned().map(Buffer::over)
    }

    /// A view of part of one axis.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.raw.slice(axis, range).map(Self::over)
    }

    /// A view of every `step`th coordinate of one axis, from 0.
    pub fn step_by(&self, axis: usize, step: usize) -> Result<Self> {
        self.raw.step_by(axis, step).map(Self::over)
    }

    /// A view with one axis backwards.
    pub fn reverse(&self, axis: usize) -> Result<Self> {
        self.raw.reverse(axis).map(Self::over)
    }

    /// A view whose axis `k` is this one's `axes[k]`.
    pub fn permute(&self, axes: [usize; N]) -> Result<Self> {
        self.raw.permute(&axes).map(Self::over)
    }

    /// A view with the axes in the opposite order.
    pub fn transpose(&self) -> Self {
        self.permute(std::array::from_fn(|axis| N - 1 - axis)).expect("the reversed axes are a permutation")
    }

    /// Gives a type to an untyped array that has `N` axes and elements of `T`'s layout.
    #[doc(hidden)]
    pub fn from_raw(raw: raw::Array) -> Result<Self> {
        let element = raw::Element::from(T::layout());
        require!(*raw.element() == element && raw.shape().len() == N, "{raw:?} is no {N}D array of `{element}`");
        Ok(Self::over(raw))
    }

    /// The same array without its type.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &raw::Array {
        &self.raw
    }
}

macro_rules! index_axis {
    ($($rank:literal => $lower:literal),*) => {$(
        impl<T: Value> Array<T, $rank> {
            /// A view with one axis fewer: the elements whose coordinate on `axis` is `index`.
            pub fn index_axis(&self, axis: usize, index: usize) -> Result<Array<T, $lower>> {
                self.raw.index_axis(axis, index).map(Array::over)
            }
        }
    )*};
}

index_axis!(2 => 1, 3 => 2, 4 => 3);
transfer::transfers!([T: Value, const N: usize] Array<T, N>, umbel_lang::Array<T, N>);
