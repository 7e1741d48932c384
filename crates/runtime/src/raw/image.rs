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

/// An image of 2 or 3 axes. As bytes it is its rows, top first, with no gap between them. A clone is a handle to the
/// same memory.
#[derive(Clone)]
pub struct Image {
    memory: Arc<Memory>,
    shape: ImageShape,
}

impl Image {
    /// Zeros. `size` is the width, the height and any depth.
    pub fn new(device: &Device, format: Format, size: &[u32]) -> Result<Self> {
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
        let pixels = checked_len(size.iter().map(|&extent| u128::from(extent)).product(), "an image")?;
        let extent = [0, 1, 2].map(|axis| size.get(axis).copied().unwrap_or(1));
        let shape = ImageShape { format, rank: size.len() as u8, extent };
        // No graphics API has an empty image.
        let native = if pixels == 0 { None } else { device.0.backend.create_image(shape)? };
        let memory = match native {
            Some(image) => Memory::over(device, Storage::Image(image)),
            None => Memory::allocate(device, u64::from(pixels) * u64::from(format.pixel_size()))?,
        };
        Ok(Self::over(memory, shape))
    }

    pub(super) fn over(memory: Arc<Memory>, shape: ImageShape) -> Self {
        Self { memory, shape }
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.memory.device
    }

    /// How it stores its pixels.
    pub fn format(&self) -> Format {
        self.shape.format
    }

    /// The width, the height and any depth.
    pub fn size(&self) -> &[u32] {
        &self.shape.extent[..self.shape.rank.into()]
    }

    pub(crate) fn pixels(&self) -> u32 {
        self.shape.extent.iter().fold(1, |pixels, &extent| pixels.wrapping_mul(extent))
    }

    pub(super) fn is_native(&self) -> bool {
        matches!(self.memory.storage, Storage::Image(_))
    }

    pub(super) fn span(&self) -> Span<'_> {
        Span { memory: &self.memory, bytes: 0..u64::from(self.pixels()) * u64::from(self.format().pixel_size()) }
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

    /// Queues filling it with zeros.
    pub fn clear(&self, stream: &Stream) -> Result<()> {
        self.span().clear(stream)
    }

    /// Queues setting every pixel to `pixel`, the stored bytes of one.
    pub fn fill(&self, stream: &Stream, pixel: &[u8]) -> Result<()> {
        let format = self.format();
        require!(
            pixel.len() == format.pixel_size() as usize,
            "{} bytes are not one pixel of `{format:?}`",
            pixel.len()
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
        self.span().copy_from(stream, &from.span())
    }

    /// Queues a copy of the bytes of a buffer that has as many.
    pub fn copy_from_buffer(&self, stream: &Stream, from: &Buffer) -> Result<()> {
        self.span().copy_from(stream, &from.span())
    }

    /// Queues a copy of its bytes to a buffer that has as many.
    pub fn copy_to_buffer(&self, stream: &Stream, to: &Buffer) -> Result<()> {
        to.span().copy_from(stream, &self.span())
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({:?} of {:?} on {})", self.size(), self.format(), self.device().info().id)
    }
}
