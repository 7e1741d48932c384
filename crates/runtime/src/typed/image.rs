//! Pixels on a device.

use std::{fmt, sync::Arc};

use umbel_lang::{Captured, Texel, Value, bytes};

use super::{Buffer, transfer};
use crate::{Device, Format, Result, Stream, error::require, raw};

/// Pixels that are stored in a [`Format`] and that kernels see as `X`: the argument for a kernel's `&Image2d<X>`, or
/// with `N` = 3 for its `&Image3d<X>`. A clone shares the memory.
///
/// On the host an image is its stored bytes: the rows, top first, with no gap. Transfers take them as any type `P`,
/// such as `u8` or `[u8; 4]` for `Rgba8Unorm`, or `Vec4` for `Rgba32Float`. They are of its first mip level; the
/// others are [views](Self::level).
pub struct Image<X: Texel, const N: usize = 2> {
    raw: Arc<raw::Image>,
    captured: Captured<umbel_lang::Image<X, N>>,
}

impl Device {
    /// An image of zeros, `[width, height]` in size.
    pub fn image<X: Texel>(&self, format: Format, size: [u32; 2]) -> Result<Image<X>> {
        Image::from_raw(raw::Image::new(self, format, &size)?)
    }

    /// An image that holds a copy of `pixels`.
    pub fn image_from<X: Texel>(&self, format: Format, size: [u32; 2], pixels: &[impl Value]) -> Result<Image<X>> {
        let image = self.image(format, size)?;
        image.write(pixels)?;
        Ok(image)
    }

    /// An image of zeros, `[width, height, depth]` in size.
    pub fn image_3d<X: Texel>(&self, format: Format, size: [u32; 3]) -> Result<Image<X, 3>> {
        Image::from_raw(raw::Image::new(self, format, &size)?)
    }
}

impl Device {
    /// An image of zeros with 2 or 3 axes and `levels` mip levels.
    pub fn image_with_levels<X: Texel, const N: usize>(
        &self,
        format: Format,
        size: [u32; N],
        levels: u32,
    ) -> Result<Image<X, N>> {
        Image::from_raw(raw::Image::with_levels(self, format, &size, levels)?)
    }
}

impl<X: Texel, const N: usize> Image<X, N> {
    /// The number of mip levels. Each is half as large as the one before on every axis, rounded down but at least 1.
    pub fn levels(&self) -> u32 {
        self.raw.levels()
    }

    /// A view of one mip level, as an image that has only that.
    pub fn level(&self, level: u32) -> Result<Self> {
        Self::from_raw(self.raw.level(level)?)
    }

    /// A copy with every mip level down to one pixel, [generated](Self::generate_mips) from its first.
    pub fn with_mips(&self) -> Result<Self> {
        let copy =
            self.device().image_with_levels(self.format(), self.size(), raw::Image::most_levels(&self.size()))?;
        copy.copy_from(self)?;
        copy.generate_mips().map(|()| copy)
    }

    /// Sets each mip level after the first to the average of the one before, weighted by area. sRGB colours are averaged
    /// as linear ones. Formats of integers are refused.
    pub fn generate_mips(&self) -> Result<()> {
        self.generate_mips_on(self.device().default_stream())
    }

    /// As [`generate_mips`](Self::generate_mips), on a chosen stream.
    pub fn generate_mips_on(&self, stream: &Stream) -> Result<()> {
        self.raw.generate_mips(stream)
    }

    /// Copies the `size` pixels at `origin` in `from` to `at` in this image. The two may overlap. Between formats it
    /// converts as a kernel's read and write would.
    pub fn copy_region(&self, at: [u32; N], from: &Self, origin: [u32; N], size: [u32; N]) -> Result<()> {
        self.copy_region_on(self.device().default_stream(), at, from, origin, size)
    }

    /// As [`copy_region`](Self::copy_region), on a chosen stream.
    pub fn copy_region_on(
        &self,
        stream: &Stream,
        at: [u32; N],
        from: &Self,
        origin: [u32; N],
        size: [u32; N],
    ) -> Result<()> {
        self.raw.copy_region(stream, &at, &from.raw, &origin, &size)
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.raw.device()
    }

    /// How it stores its pixels.
    pub fn format(&self) -> Format {
        self.raw.format()
    }

    /// The width, the height and any depth. As the size of a dispatch it gives one thread to each pixel.
    pub fn size(&self) -> [u32; N] {
        std::array::from_fn(|axis| self.raw.size()[axis])
    }

    /// Waits for the stream that wrote it last and gives its stored pixels, or that stream's fault.
    pub fn to_vec<P: Value>(&self) -> Result<Vec<P>> {
        let size = self.raw.pixels() as usize * self.format().pixel_size() as usize;
        let mut pixels = transfer::zeros(size / size_of::<P>().max(1))?;
        self.read(&mut pixels)?;
        Ok(pixels)
    }

    /// As [`to_vec`](Self::to_vec), into a slice of as many bytes.
    pub fn read<P: Value>(&self, pixels: &mut [P]) -> Result<()> {
        transfer::read_into(pixels, |bytes| self.raw.read(bytes))
    }

    /// Sets its stored pixels from a slice of as many bytes.
    pub fn write<P: Value>(&self, pixels: &[P]) -> Result<()> {
        self.write_on(self.device().default_stream(), pixels)
    }

    /// Sets every stored pixel to `pixel`, which is as large as one.
    pub fn fill<P: Value>(&self, pixel: P) -> Result<()> {
        self.fill_on(self.device().default_stream(), pixel)
    }

    /// Sets its pixels to those of an image of the same size and format.
    pub fn copy_from(&self, from: &Self) -> Result<()> {
        self.copy_from_on(self.device().default_stream(), from)
    }

    /// Sets its stored pixels from a buffer of as many bytes.
    pub fn copy_from_buffer<P: Value>(&self, from: &Buffer<P>) -> Result<()> {
        self.copy_from_buffer_on(self.device().default_stream(), from)
    }

    /// Copies its stored pixels to a buffer of as many bytes.
    pub fn copy_to_buffer<P: Value>(&self, to: &Buffer<P>) -> Result<()> {
        self.copy_to_buffer_on(self.device().default_stream(), to)
    }

    /// As [`write`](Self::write), on a chosen stream.
    pub fn write_on<P: Value>(&self, stream: &Stream, pixels: &[P]) -> Result<()> {
        self.raw.write(stream, &bytes::of(pixels))
    }

    /// As [`fill`](Self::fill), on a chosen stream.
    pub fn fill_on<P: Value>(&self, stream: &Stream, pixel: P) -> Result<()> {
        self.raw.fill(stream, &bytes::of(&[pixel]))
    }

    /// As [`copy_from`](Self::copy_from), on a chosen stream.
    pub fn copy_from_on(&self, stream: &Stream, from: &Self) -> Result<()> {
        self.raw.copy_from(stream, &from.raw)
    }

    /// As [`copy_from_buffer`](Self::copy_from_buffer), on a chosen stream.
    pub fn copy_from_buffer_on<P: Value>(&self, stream: &Stream, from: &Buffer<P>) -> Result<()> {
        self.raw.copy_from_buffer(stream, from.as_raw())
    }

    /// As [`copy_to_buffer`](Self::copy_to_buffer), on a chosen stream.
    pub fn copy_to_buffer_on<P: Value>(&self, stream: &Stream, to: &Buffer<P>) -> Result<()> {
        self.raw.copy_to_buffer(stream, to.as_raw())
    }

    /// Inside a kernel, this image as the kernel sees it. The compiled kernel keeps it alive.
    #[track_caller]
    pub fn capture(&self) -> umbel_lang::Image<X, N> {
        self.captured.get()
    }

    /// Gives a type to an untyped image that has `N` axes and a format whose channels read as `X`'s.
    #[doc(hidden)]
    pub fn from_raw(raw: raw::Image) -> Result<Self> {
        let (format, wanted) = (raw.format(), X::SCALAR);
        require!(format.texel() == wanted, "the channels of `{format:?}` read as `{}`, not `{wanted}`", format.texel());
        require!(raw.size().len() == N, "{raw:?} does not have {N} axes");
        let raw = Arc::new(raw);
        Ok(Self { captured: Captured::new(raw.clone()), raw })
    }

    /// The same image without its type.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &raw::Image {
        &self.raw
    }
}

impl<X: Texel, const N: usize> Clone for Image<X, N> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), captured: self.captured.clone() }
    }
}

impl<X: Texel, const N: usize> fmt::Debug for Image<X, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
