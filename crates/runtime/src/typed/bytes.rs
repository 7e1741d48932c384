//! Values of any type at offsets in bytes.

use std::fmt;

use umbel_lang::{Bytes, Value, bytes};

use super::{Buffer, transfer};
use crate::{Device, Error, Result, Stream, error::require};

/// Bytes on a device that hold values of any type: the argument for a kernel's `&Bytes`. A clone shares the memory.
///
/// The host's transfers take any offset.
#[derive(Clone)]
pub struct ByteBuffer(Buffer<u32>);

impl Device {
    /// A byte buffer of zeros. Its length is `len` rounded up to a multiple of 4, and below 2³².
    pub fn byte_buffer(&self, len: usize) -> Result<ByteBuffer> {
        check_len(len.div_ceil(4))?;
        self.buffer(len.div_ceil(4)).map(ByteBuffer)
    }

    /// A byte buffer that starts with a copy of `values`.
    pub fn byte_buffer_from<T: Value>(&self, values: &[T]) -> Result<ByteBuffer> {
        let buffer = self.byte_buffer(size_of_val(values))?;
        buffer.write(0, values).map(|()| buffer)
    }
}

fn check_len(words: usize) -> Result<()> {
    match words <= u32::MAX as usize / 4 {
        true => Ok(()),
        false => Err(Error::unsupported("a byte buffer has fewer than 2^32 bytes, since offsets are u32".into())),
    }
}

impl ByteBuffer {
    /// The bytes of a buffer of `u32`, or of a slice of one. The two share their memory.
    pub fn from_words(words: Buffer<u32>) -> Result<Self> {
        check_len(words.len()).map(|()| Self(words))
    }

    /// The same memory as `u32`s, to fill, slice or copy.
    pub fn words(&self) -> &Buffer<u32> {
        &self.0
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        4 * self.0.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits for the stream that wrote it last and gives `count` values from `offset`, or that stream's fault.
    pub fn to_vec<T: Value>(&self, offset: usize, count: usize) -> Result<Vec<T>> {
        let fits = count.checked_mul(size_of::<T>()).is_some_and(|size| size <= self.len());
        require!(fits, "{count} values of {} bytes do not lie in {self:?}", size_of::<T>());
        let mut values = transfer::zeros(count)?;
        transfer::read_into(&mut values, |bytes| self.0.as_raw().read_at(offset, bytes))?;
        Ok(values)
    }

    /// Copies `values` to `offset`.
    pub fn write<T: Value>(&self, offset: usize, values: &[T]) -> Result<()> {
        self.write_on(self.0.device().default_stream(), offset, values)
    }

    /// Copies the elements of a buffer to `offset`.
    pub fn copy_from_buffer<T: Value>(&self, offset: usize, from: &Buffer<T>) -> Result<()> {
        self.copy_from_buffer_on(self.0.device().default_stream(), offset, from)
    }

    /// Sets the elements of a buffer to the values from `offset`.
    pub fn copy_to_buffer<T: Value>(&self, offset: usize, to: &Buffer<T>) -> Result<()> {
        self.copy_to_buffer_on(self.0.device().default_stream(), offset, to)
    }

    /// As [`write`](Self::write), on a chosen stream.
    pub fn write_on<T: Value>(&self, stream: &Stream, offset: usize, values: &[T]) -> Result<()> {
        self.0.as_raw().write_at(stream, offset, &bytes::of(values))
    }

    /// As [`copy_from_buffer`](Self::copy_from_buffer), on a chosen stream.
    pub fn copy_from_buffer_on<T: Value>(&self, stream: &Stream, offset: usize, from: &Buffer<T>) -> Result<()> {
        self.0.as_raw().copy_bytes(stream, offset, from.as_raw(), 0, size(from))
    }

    /// As [`copy_to_buffer`](Self::copy_to_buffer), on a chosen stream.
    pub fn copy_to_buffer_on<T: Value>(&self, stream: &Stream, offset: usize, to: &Buffer<T>) -> Result<()> {
        to.as_raw().copy_bytes(stream, 0, self.0.as_raw(), offset, size(to))
    }

    /// Inside a kernel, this buffer as the kernel sees it. The compiled kernel keeps it alive.
    #[track_caller]
    pub fn capture(&self) -> Bytes {
        Bytes::from_words(self.0.capture())
    }
}

fn size<T: Value>(buffer: &Buffer<T>) -> u64 {
    buffer.len() as u64 * size_of::<T>() as u64
}

impl fmt::Debug for ByteBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ByteBuffer({} bytes on {})", self.len(), self.0.device().info().id)
    }
}
