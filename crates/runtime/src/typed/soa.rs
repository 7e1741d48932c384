//! A row of values that keeps each scalar of its element in an array of its own.

use std::{any::Any, fmt, marker::PhantomData, ops::RangeBounds, sync::Arc};

use umbel_lang::{Primitive, Soa, Value, bytes, syntax::columns};

use super::{Buffer, transfer};
use crate::{Device, Error, Result, Stream, error::require, raw};

/// A structure of arrays on a device, or a view of part of one: the argument for a kernel's `&Soa<T>`. The host and
/// kernels both see whole elements. A clone or a view shares the memory.
pub struct SoaBuffer<T: Value> {
    /// One for each type of scalar, with a row for each scalar of that type.
    arrays: Arc<[raw::Array]>,
    /// The same, as a kernel captures them.
    captured: Arc<[Arc<dyn Any + Send + Sync>]>,
    element: PhantomData<T>,
}

impl Device {
    /// A structure of arrays of `len` zeros.
    pub fn soa_buffer<T: Value>(&self, len: usize) -> Result<SoaBuffer<T>> {
        // Rows start on cache lines, and an odd number of those apart, so that they do not compete for the cache's sets.
        let stride = (len.div_ceil(16) | 1).saturating_mul(16);
        let array = |(ty, offsets): (_, Vec<u32>)| raw::Array::new(self, ty, &[offsets.len(), stride])?.slice(1, ..len);
        SoaBuffer::over(columns(&T::layout()).into_iter().map(array).collect::<Result<_>>()?)
    }

    /// A structure of arrays that holds a copy of `values`.
    pub fn soa_buffer_from<T: Value>(&self, values: &[T]) -> Result<SoaBuffer<T>> {
        let buffer = self.soa_buffer(values.len())?;
        buffer.write(values).map(|()| buffer)
    }
}

impl<T: Value> SoaBuffer<T> {
    fn over(arrays: Arc<[raw::Array]>) -> Result<Self> {
        require!(!arrays.is_empty(), "the elements of a structure of arrays must hold something");
        let captured = arrays.iter().map(|array| Arc::new(array.clone()) as _).collect();
        Ok(Self { arrays, captured, element: PhantomData })
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.arrays[0].device()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.arrays[0].shape()[1]
    }

    transfer::shorthands!();

    /// A view of some of the elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        Self::over(self.arrays.iter().map(|array| array.slice(1, range)).collect::<Result<_>>()?)
    }

    /// A view of one scalar of every element, by its offset there: `particles.column::<f32>(offset_of!(Particle, mass))`.
    pub fn column<S: Primitive>(&self, offset: usize) -> Result<Buffer<S>> {
        let found = self.columns()?.into_iter().find(|column| column.0 == offset);
        let (_, column) =
            found.ok_or_else(|| Error::Invalid(format!("no scalar of the element starts at byte {offset}")))?;
        Buffer::from_raw(column)
    }

    /// Each scalar's offset in the element, and its values.
    fn columns(&self) -> Result<Vec<(usize, raw::Buffer)>> {
        let mut found = Vec::new();
        for (array, (_, offsets)) in self.arrays.iter().zip(columns(&T::layout())) {
            for (row, offset) in offsets.into_iter().enumerate() {
                found.push((offset as usize, array.index_axis(0, row)?.flatten()?.clone()));
            }
        }
        Ok(found)
    }

    /// As [`to_vec`](Self::to_vec), into a slice of the same length.
    pub fn read(&self, values: &mut [T]) -> Result<()> {
        transfer::check_len(values.len(), self.len())?;
        transfer::read_into(values, |bytes| {
            self.columns()?.into_iter().try_for_each(|(offset, column)| {
                let (scalars, size) = (column.to_bytes()?, column.element().size() as usize);
                for (element, scalar) in bytes.chunks_mut(size_of::<T>()).zip(scalars.chunks(size)) {
                    element[offset..][..size].copy_from_slice(scalar);
                }
                Ok(())
            })
        })
    }

    /// As [`write`](Self::write), on a chosen stream.
    pub fn write_on(&self, stream: &Stream, values: &[T]) -> Result<()> {
        transfer::check_len(values.len(), self.len())?;
        let (bytes, mut scalars) = (bytes::of(values), Vec::new());
        self.columns()?.into_iter().try_for_each(|(offset, column)| {
            let size = column.element().size() as usize;
            scalars.clear();
            bytes.chunks(size_of::<T>()).for_each(|element| scalars.extend_from_slice(&element[offset..][..size]));
            column.write(stream, &scalars)
        })
    }

    /// As [`fill`](Self::fill), on a chosen stream.
    pub fn fill_on(&self, stream: &Stream, value: T) -> Result<()> {
        let bytes = bytes::of(std::slice::from_ref(&value));
        let fill = |(offset, column): (usize, raw::Buffer)| {
            column.fill(stream, &bytes[offset..][..column.element().size() as usize])
        };
        self.columns()?.into_iter().try_for_each(fill)
    }

    /// As [`copy_from`](Self::copy_from), on a chosen stream.
    pub fn copy_from_on(&self, stream: &Stream, from: &Self) -> Result<()> {
        self.columns()?
            .into_iter()
            .zip(from.columns()?)
            .try_for_each(|((_, to), (_, from))| to.copy_from(stream, &from))
    }

    /// Inside a kernel, this buffer as the kernel sees it. The compiled kernel keeps it alive.
    #[track_caller]
    pub fn capture(&self) -> Soa<T> {
        Soa::capture(&self.captured)
    }

    /// Its arguments in the untyped layer: a 2D array for each type of scalar, with a row for each scalar of that type.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &[raw::Array] {
        &self.arrays
    }
}

impl<T: Value> Clone for SoaBuffer<T> {
    fn clone(&self) -> Self {
        Self { arrays: self.arrays.clone(), captured: self.captured.clone(), element: PhantomData }
    }
}

impl<T: Value> fmt::Debug for SoaBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SoaBuffer({} of {} on {})", self.len(), raw::Element::from(T::layout()), self.device().info().id)
    }
}
