//! A row of values on a device.

use std::{ops::RangeBounds, sync::Arc};

use umbel_lang::{Captured, Slice, Value};

use super::{Array, transfer};
use crate::{Device, Result, Stream, error::require, raw};

/// A row of values on a device, or a view of part of one: the argument for a kernel's `&[T]` or `&mut [T]`.
///
/// A clone or a view shares the memory, which is freed when the last of them and the last queued use are gone.
pub struct Buffer<T: Value> {
    raw: Arc<raw::Buffer>,
    captured: Captured<Slice<T>>,
}

impl Device {
    /// A buffer of `len` zeros.
    pub fn buffer<T: Value>(&self, len: usize) -> Result<Buffer<T>> {
        raw::Buffer::new(self, T::layout(), len).map(Buffer::over)
    }

    /// A buffer that holds a copy of `values`.
    pub fn buffer_from<T: Value>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.buffer(values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }
}

impl<T: Value> Buffer<T> {
    pub(super) fn over(raw: raw::Buffer) -> Self {
        let raw = Arc::new(raw);
        Self { captured: Captured::new(raw.clone()), raw }
    }

    /// A view of some of the elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.raw.slice(range).map(Self::over)
    }

    /// A view of all the elements as a grid, with the last axis adjacent in memory.
    pub fn reshape<const N: usize>(&self, shape: [usize; N]) -> Result<Array<T, N>> {
        raw::Array::from_buffer(&self.raw, &shape).map(Array::over)
    }

    /// Gives a type to an untyped buffer whose elements have its layout.
    #[doc(hidden)]
    pub fn from_raw(raw: raw::Buffer) -> Result<Self> {
        let element = raw::Element::from(T::layout());
        require!(*raw.element() == element, "{raw:?} does not hold elements of `{element}`");
        Ok(Self::over(raw))
    }

    /// The same buffer without its type.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &raw::Buffer {
        &self.raw
    }
}

transfer::transfers!([T: Value] Buffer<T>, Slice<T>);
