//! Decodes PNG, JPEG, Radiance HDR and OpenEXR files on the host.

use std::{
    fmt,
    io::{BufRead, Cursor, Seek},
};

use image::{
    ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader,
    codecs::{hdr::HdrDecoder, jpeg::JpegDecoder},
    metadata::Orientation,
};

use super::exr_file::ExrFile;
use crate::{Error, Result, error::require};

/// A few bytes of header can ask for more memory than the machine has.
const MAX_PIXELS: u64 = 1 << 28;

trait Source: BufRead + Seek {}

impl<R: BufRead + Seek> Source for R {}

enum Decoder<'a> {
    Exr(Box<ExrFile<Box<dyn Source + 'a>>>),
    Other(Box<dyn ImageDecoder + 'a>),
}

/// A PNG, JPEG, HDR or EXR file whose header has been read, for pixels that are wanted on the host or lie inside another
/// file. They come as red, green, blue and alpha, in rows from the top as stored: EXIF data does not turn them.
pub struct ImageFile<'a>(Decoder<'a>);

impl fmt::Debug for ImageFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageFile").finish_non_exhaustive()
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}

impl<'a> ImageFile<'a> {
    /// Tells the kind of file by its first bytes. For bytes in memory, pass a `Cursor`.
    pub fn open(file: impl BufRead + Seek + 'a) -> Result<Self> {
        Self::open_boxed(Box::new(file))
    }

    fn open_boxed(mut file: Box<dyn Source + 'a>) -> Result<Self> {
        let start = file.fill_buf().map_err(failed)?;
        let decoder: Box<dyn ImageDecoder> = match image::guess_format(start) {
            // Radiance files name their writer after the `#?`, but `image` knows only `RADIANCE` and not the common `RGBE`.
            _ if start.starts_with(b"#?") => Box::new(HdrDecoder::new_nonstrict(file).map_err(failed)?),
            Ok(ImageFormat::OpenExr) => return Ok(Self(Decoder::Exr(ExrFile::open(file).map_err(failed)?.into()))),
            Ok(ImageFormat::Jpeg) => {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes).map_err(failed)?;
                require!(!is_cut_short(&bytes), "the JPEG file is cut short");
                Box::new(JpegDecoder::new(Cursor::new(bytes)).map_err(failed)?)
            }
            Ok(kind @ ImageFormat::Png) => {
                Box::new(ImageReader::with_format(file, kind).into_decoder().map_err(failed)?)
            }
            _ => return Err(failed("it is not a PNG, JPEG, HDR or EXR file")),
        };
        Ok(Self(Decoder::Other(decoder)))
    }

    /// The width and the height. No memory has been taken for the pixels yet, and more than 2²⁸ are refused.
    pub fn size(&self) -> [u32; 2] {
        match &self.0 {
            Decoder::Exr(file) => file.size(),
            Decoder::Other(decoder) => decoder.dimensions().into(),
        }
    }

    /// Whether it holds linear floats, as HDR and EXR do.
    pub fn has_floats(&self) -> bool {
        match &self.0 {
            Decoder::Exr(_) => true,
            Decoder::Other(decoder) => matches!(decoder.color_type(), ColorType::Rgb32F | ColorType::Rgba32F),
        }
    }

    /// The file's own numbers, from 0 to 255.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        Ok(self.decode()?.into_rgba8().into_raw())
    }

    /// The file's own numbers, with integers from 0 to 1.
    pub fn into_floats(self) -> Result<Vec<f32>> {
        Ok(self.decode()?.into_rgba32f().into_raw())
    }

    pub(super) fn orientation(&mut self) -> Orientation {
        // Damaged metadata is no reason to refuse good pixels.
        let Decoder::Other(decoder) = &mut self.0 else { return Orientation::NoTransforms };
        decoder.orientation().unwrap_or(Orientation::NoTransforms)
    }

    pub(super) fn decode(self) -> Result<DynamicImage> {
        let [width, height] = self.size();
        require!(
            u64::from(width) * u64::from(height) <= MAX_PIXELS,
            "it has {width} x {height} pixels, and the limit is {MAX_PIXELS} in all"
        );
        match self.0 {
            Decoder::Exr(file) => file.read().map(DynamicImage::ImageRgba32F).map_err(failed),
            Decoder::Other(decoder) => DynamicImage::from_decoder(decoder).map_err(failed),
        }
    }
}

/// Whether a JPEG file has no end marker after its headers. The decoder would fill what is missing with grey.
fn is_cut_short(jpeg: &[u8]) -> bool {
    // The segments before the first scan are skipped, since a thumbnail there has an end marker of its own.
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|marker| marker == [0xff, 0xd9])
}
