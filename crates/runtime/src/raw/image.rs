//! Pixels in a format.

use std::{fmt, sync::Arc};

use umbel_backend::ImageShape;
use umbel_ir::Format;

use super::{
    Buffer,
    buffer::checked_len,
    memory::{Memory, Span, Storage},
};
use crate::{Device, Result, Stream, error::require, limits};

/// An image of 2 or 3 axes with one or more mip levels, or a view of one level. A clone is a handle to the same memory.
///
/// Transfers are of its first level. As bytes that is its rows, top first, with no gap between them.
#[derive(Clone)]
pub struct Image {
    memory: Arc<Memory>,
    /// That of its first level.
    shape: ImageShape,
    levels: u32,
    /// The pixels in its levels, and those before them in its memory.
    len: u32,
    start: u64,
    /// The shape and the levels of all its memory.
    whole: (ImageShape, u32),
}

fn level_shape(shape: ImageShape, level: u32) -> ImageShape {
    ImageShape { extent: shape.extent.map(|extent| (extent >> level).max(extent.min(1))), ..shape }
}

/// The pixels in the first levels of an image.
fn pixels_in(shape: ImageShape, levels: u32) -> u128 {
    (0..levels).map(|level| level_shape(shape, level).extent.map(u128::from).iter().product::<u128>()).sum()
}

impl Image {
    /// Zeros. `size` is the width, the height and any depth.
    pub fn new(device: &Device, format: Format, size: &[u32]) -> Result<Self> {
        Self::with_levels(device, format, size, 1)
    }

    /// The number of mip levels from this size down to one pixel.
    pub fn most_levels(size: &[u32]) -> u32 {
        size.iter().max().filter(|_| !size.contains(&0)).map_or(1, |extent| extent.ilog2() + 1)
    }

    /// Zeros, in `levels` mip levels.
    pub fn with_levels(device: &Device, format: Format, size: &[u32], levels: u32) -> Result<Self> {
        require!(matches!(size.len(), 2 | 3), "an image has 2 or 3 axes, not {}", size.len());
        let limit = device.info().limits.image_extent;
        if size.iter().any(|&extent| extent > limit) {
            return Err(limits::exceeded(
                device.info(),
                format!("an image needs the size {size:?}"),
                "image_extent",
                limit,
            ));
        }
        let most = Self::most_levels(size);
        require!((1..=most).contains(&levels), "an image of size {size:?} has 1 to {most} mip levels, not {levels}");
        let extent = [0, 1, 2].map(|axis| size.get(axis).copied().unwrap_or(1));
        let shape = ImageShape { format, rank: size.len() as u8, extent };
        let pixels = checked_len(pixels_in(shape, levels), "an image")?;
        // No graphics API has an empty image, and levels are ranges of a buffer.
        let native = if pixels == 0 || levels > 1 { None } else { device.0.backend.create_image(shape)? };
        let memory = match native {
            Some(image) => Memory::over(device, Storage::Image(image)),
            None => Memory::allocate(device, u64::from(pixels) * u64::from(format.pixel_size()))?,
        };
        Ok(Self::all_of(memory, (shape, levels)))
    }

    pub(super) fn over(memory: Arc<Memory>, shape: ImageShape) -> Self {
        Self::all_of(memory, (shape, 1))
    }

    fn all_of(memory: Arc<Memory>, whole @ (shape, levels): (ImageShape, u32)) -> Self {
        Self { memory, shape, levels, len: pixels_in(shape, levels) as u32, start: 0, whole }
    }

    /// The number of mip levels.
    pub fn levels(&self) -> u32 {
        self.levels
    }

    /// A view of one mip level.
    pub fn level(&self, level: u32) -> Result<Self> {
        require!(level < self.levels, "there is no mip level {level} in an image that has {}", self.levels);
        let (shape, start) = (level_shape(self.shape, level), self.start + pixels_in(self.shape, level) as u64);
        Ok(Self { shape, levels: 1, len: pixels_in(shape, 1) as u32, start, ..self.clone() })
    }

    /// All the levels in its memory.
    pub(super) fn whole(&self) -> Self {
        Self::all_of(self.memory.clone(), self.whole)
    }

    /// The pixels before it in its memory.
    pub(super) fn start(&self) -> u64 {
        self.start
    }

    /// The same view of a memory that holds the pixels of its own from byte `offset`, a multiple of 16.
    pub(super) fn within(&self, memory: &Arc<Memory>, offset: u64) -> Self {
        let start = self.start + offset / u64::from(self.format().pixel_size());
        Self { memory: memory.clone(), start, ..self.clone() }
    }

    /// The same view of another image, from `offset` bytes into that.
    pub(super) fn moved_into(&self, other: &Self, offset: u64) -> Result<Self> {
        let start = other.start + offset / u64::from(self.format().pixel_size());
        let fits = match other.is_native() {
            true => (self.shape, self.levels, offset) == (other.shape, 1, 0),
            false => offset + self.span().size() <= other.span().size(),
        };
        require!(fits, "{self:?} cannot be a view of {other:?}");
        Ok(Self { memory: other.memory.clone(), start, whole: other.whole, ..self.clone() })
    }

    /// The same bytes with no sRGB curve. No device has native images with one.
    pub(super) fn without_curve(&self) -> Self {
        let is_curved = self.format() == Format::Rgba8Srgb && !self.is_native();
        let format = if is_curved { Format::Rgba8Unorm } else { self.format() };
        Self { shape: ImageShape { format, ..self.shape }, ..self.clone() }
    }

    pub(super) fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.memory.device
    }

    /// How it stores its pixels.
    pub fn format(&self) -> Format {
        self.shape.format
    }

    /// The width, the height and any depth of its first level.
    pub fn size(&self) -> &[u32] {
        &self.shape.extent[..self.shape.rank.into()]
    }

    /// The pixels in all its levels.
    pub(super) fn all_pixels(&self) -> u32 {
        self.len
    }

    /// The pixels in its first level.
    pub(crate) fn pixels(&self) -> u32 {
        self.shape.extent.iter().fold(1, |pixels, &extent| pixels.wrapping_mul(extent))
    }

    pub(super) fn is_native(&self) -> bool {
        matches!(self.memory.storage, Storage::Image(_))
    }

    /// All its levels.
    pub(super) fn span(&self) -> Span<'_> {
        self.span_of(self.len)
    }

    fn first_level(&self) -> Span<'_> {
        self.span_of(self.pixels())
    }

    fn span_of(&self, pixels: u32) -> Span<'_> {
        let offset = |pixel: u64| pixel * u64::from(self.format().pixel_size());
        Span { memory: &self.memory, bytes: offset(self.start)..offset(self.start + u64::from(pixels)) }
    }

    /// Waits for the stream that wrote it last, fills `bytes`, and reports any fault.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.first_level().read(bytes)
    }

    /// As [`read`](Self::read), into a new vector.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.first_level().to_bytes()
    }

    /// Queues a copy of `bytes` into all of it.
    pub fn write(&self, stream: &Stream, bytes: &[u8]) -> Result<()> {
        self.first_level().write(stream, bytes)
    }

    /// Queues filling it with zeros.
    pub fn clear(&self, stream: &Stream) -> Result<()> {
        self.first_level().clear(stream)
    }

    /// Queues setting every pixel to `pixel`, the stored bytes of one.
    pub fn fill(&self, stream: &Stream, pixel: &[u8]) -> Result<()> {
        let format = self.format();
        require!(
            pixel.len() == format.pixel_size() as usize,
            "{} bytes are not one pixel of `{format:?}`; the host passes what is stored, which is a `{}`",
            pixel.len(),
            format.layout()
        );
        if pixel.iter().all(|&byte| byte == 0) {
            return self.clear(stream);
        }
        let spare = Buffer::new(self.device(), format.layout(), self.pixels() as usize)?;
        spare.fill(stream, pixel)?;
        self.copy_from_buffer(stream, &spare)
    }

    /// Queues a copy from an image of the same size and format.
    pub fn copy_from(&self, stream: &Stream, from: &Self) -> Result<()> {
        require!(self.shape == from.shape, "cannot copy {from:?} to {self:?}: their sizes or formats differ");
        self.first_level().copy_from(stream, &from.first_level())
    }

    /// Queues a copy of the bytes of a buffer that has as many.
    pub fn copy_from_buffer(&self, stream: &Stream, from: &Buffer) -> Result<()> {
        self.first_level().copy_from(stream, &from.span())
    }

    /// Queues a copy of its bytes to a buffer that has as many.
    pub fn copy_to_buffer(&self, stream: &Stream, to: &Buffer) -> Result<()> {
        to.span().copy_from(stream, &self.first_level())
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({:?} of {:?} on {})", self.size(), self.format(), self.device().info().id)
    }
}
