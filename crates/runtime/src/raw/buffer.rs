//! A row of elements.

use std::{
    fmt,
    ops::{Bound, Range, RangeBounds},
    sync::Arc,
};

use super::{
    Element,
    memory::{Memory, Span},
};
use crate::{Device, Error, Result, Stream, error::require};

/// How much of a fill comes from the host. The device doubles it from there.
const FILL_SEED_SIZE: usize = 1 << 16;

/// A row of elements on a device, or a view of part of one. A clone is a handle to the same memory.
#[derive(Clone)]
pub struct Buffer {
    memory: Arc<Memory>,
    element: Element,
    /// In elements from the start of the memory.
    start: u32,
    len: u32,
    whole_len: u32,
}

/// A length as kernels see it.
pub(super) fn checked_len(len: u128, what: &str) -> Result<u32> {
    let message = || format!("{what} cannot have {len} elements: lengths are u32, so the limit is {}", u32::MAX);
    len.try_into().map_err(|_| Error::unsupported(message()))
}

/// The part of `0..len` that `range` names.
pub(super) fn resolve(range: impl RangeBounds<usize>, len: u32) -> Result<Range<u32>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len as usize,
    };
    require!(start <= end && end <= len as usize, "the range {start}..{end} does not lie in {len} elements");
    Ok(start as u32..end as u32)
}

impl Buffer {
    /// `len` elements of zeros.
    pub fn new(device: &Device, element: impl Into<Element>, len: usize) -> Result<Self> {
        let (element, len) = (element.into(), checked_len(len as u128, "a buffer")?);
        Ok(Self::over(Memory::allocate(device, u64::from(len) * u64::from(element.size()))?, element, len))
    }

    /// As many elements as `bytes` holds, written on the default stream.
    pub fn from_bytes(device: &Device, element: impl Into<Element>, bytes: &[u8]) -> Result<Self> {
        let element = element.into();
        let size = element.size() as usize;
        require!(bytes.len().is_multiple_of(size), "{} bytes are no whole number of `{element}`", bytes.len());
        let buffer = Self::new(device, element, bytes.len() / size.max(1))?;
        buffer.write(device.default_stream(), bytes)?;
        Ok(buffer)
    }

    pub(super) fn over(memory: Arc<Memory>, element: Element, len: u32) -> Self {
        Self { memory, element, start: 0, len, whole_len: len }
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.memory.device
    }

    /// The type of its elements.
    pub fn element(&self) -> &Element {
        &self.element
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A view of some of the elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = resolve(range, self.len)?;
        Ok(Self { start: self.start + range.start, len: range.end - range.start, ..self.clone() })
    }

    /// Whether the two share any bytes.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.span().overlaps(&other.span())
    }

    /// All the elements in its memory.
    pub(super) fn whole(&self) -> Self {
        Self::over(self.memory.clone(), self.element.clone(), self.whole_len)
    }

    /// The same view of a buffer that is like the [whole](Self::whole) of this one.
    pub(super) fn within(&self, whole: &Self) -> Result<Self> {
        require!(
            self.element == whole.element,
            "one memory is viewed as `{}` and as `{}`",
            self.element,
            whole.element
        );
        whole.slice(self.start as usize..(self.start + self.len) as usize)
    }

    pub(crate) fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// Some of its bytes.
    fn bytes(&self, offset: usize, size: u64) -> Result<Span<'_>> {
        let (mut span, offset) = (self.span(), offset as u64);
        let fits = offset.checked_add(size).is_some_and(|end| end <= span.size());
        require!(fits, "{size} bytes from offset {offset} do not lie in a buffer of {} bytes", span.size());
        span.bytes = span.bytes.start + offset..span.bytes.start + offset + size;
        Ok(span)
    }

    /// As [`read`](Self::read), from any offset in bytes.
    pub fn read_at(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.bytes(offset, bytes.len() as u64)?.read(bytes)
    }

    /// As [`write`](Self::write), at any offset in bytes.
    pub fn write_at(&self, stream: &Stream, offset: usize, bytes: &[u8]) -> Result<()> {
        self.bytes(offset, bytes.len() as u64)?.write(stream, bytes)
    }

    /// Queues a copy of `size` bytes between offsets in bytes, whatever the elements are. The two may overlap.
    pub fn copy_bytes(&self, stream: &Stream, offset: usize, from: &Self, from_offset: usize, size: u64) -> Result<()> {
        self.bytes(offset, size)?.copy_from(stream, &from.bytes(from_offset, size)?)
    }

    pub(super) fn span(&self) -> Span<'_> {
        let offset = |index: u32| u64::from(index) * u64::from(self.element.size());
        Span { memory: &self.memory, bytes: offset(self.start)..offset(self.start + self.len) }
    }

    /// Waits for the stream that wrote it last, fills `bytes`, and reports any fault.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.span().read(bytes)
    }

    /// As [`read`](Self::read), into a new vector.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.span().to_bytes()
    }

    /// Queues a copy of `bytes` into all of it.
    pub fn write(&self, stream: &Stream, bytes: &[u8]) -> Result<()> {
        self.span().write(stream, bytes)
    }

    /// Queues a copy from a buffer of the same type and length. The two may overlap.
    pub fn copy_from(&self, stream: &Stream, from: &Self) -> Result<()> {
        require!(self.element == from.element, "cannot copy elements of `{}` to `{}`", from.element, self.element);
        require!(self.len == from.len, "cannot copy {} elements to a buffer of {}", from.len, self.len);
        self.span().copy_from(stream, &from.span())
    }

    /// Queues setting every element to `value`, the bytes of one.
    pub fn fill(&self, stream: &Stream, value: &[u8]) -> Result<()> {
        require!(value.len() == self.element.size() as usize, "{} bytes are not one `{}`", value.len(), self.element);
        if value.iter().all(|&byte| byte == 0) {
            return self.span().clear(stream);
        }
        let mut filled = self.len().min(FILL_SEED_SIZE.div_ceil(value.len()));
        self.slice(..filled)?.write(stream, &value.repeat(filled))?;
        while filled < self.len() {
            let count = filled.min(self.len() - filled);
            self.slice(filled..filled + count)?.copy_from(stream, &self.slice(..count)?)?;
            filled += count;
        }
        Ok(())
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} of {} on {})", self.len, self.element, self.device().info().id)
    }
}
