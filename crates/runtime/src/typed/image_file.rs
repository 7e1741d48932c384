//! Images to and from PNG and JPEG files.

use std::{io::Cursor, path::Path};

use half::f16;
use image::{
    DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, ImageReader, ImageResult, codecs::jpeg::JpegEncoder,
    metadata::Orientation,
};
use umbel_ir::Scalar;
use umbel_lang::{Texel, Value};

use super::Image;
use crate::{Device, Error, Format, Result, error::require, limits};

/// A few bytes of header can ask for more memory than the machine has.
const MAX_PIXELS: u64 = 1 << 28;
const JPEG_QUALITY: u8 = 92;

impl Device {
    /// Loads a PNG or JPEG file of up to 2²⁸ pixels, whatever its name, turned upright as its EXIF data says.
    ///
    /// The image is `Rgba8Unorm`, or `Rgba16Unorm` for a 16-bit file, so kernels see the file's own numbers from 0 to
    /// 1. Grey is repeated in each colour and a missing alpha is 1. Colour profiles are ignored.
    pub fn load_image<X: Texel>(&self, path: impl AsRef<Path>) -> Result<Image<X>> {
        let picture = self.decode(path.as_ref())?;
        let is_deep = picture.color().bytes_per_pixel() > picture.color().channel_count();
        self.upload(picture, if is_deep { Format::Rgba16Unorm } else { Format::Rgba8Unorm })
    }

    /// As [`load_image`](Self::load_image), into any format but those of integers. Channels that it lacks are dropped.
    /// With `Rgba8Srgb` kernels see linear colours.
    pub fn load_image_as<X: Texel>(&self, path: impl AsRef<Path>, format: Format) -> Result<Image<X>> {
        check_format(format)?;
        self.upload(self.decode(path.as_ref())?, format)
    }

    fn decode(&self, path: &Path) -> Result<DynamicImage> {
        let failed = |cause: &dyn std::fmt::Display| Error::file(path, format!("cannot load the image: {cause}"));
        let mut reader = ImageReader::open(path).map_err(|error| failed(&error))?;
        reader.clear_format();
        let reader = reader.with_guessed_format().map_err(|error| failed(&error))?;
        if !reader.format().is_some_and(|format| format.reading_enabled()) {
            return Err(failed(&"it is not a PNG or JPEG file"));
        }
        let mut decoder = reader.into_decoder().map_err(|error| failed(&error))?;
        let ((width, height), limit) = (decoder.dimensions(), self.info().limits.image_extent);
        let size = format!("it has {width} x {height} pixels");
        if width.max(height) > limit {
            return Err(failed(&limits::exceeded(self.info(), size, "image_extent", limit)));
        }
        if u64::from(width) * u64::from(height) > MAX_PIXELS {
            return Err(failed(&format!("{size}, and the limit is {MAX_PIXELS} in all")));
        }
        // Damaged metadata is no reason to refuse good pixels.
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let mut picture = DynamicImage::from_decoder(decoder).map_err(|error| failed(&error))?;
        picture.apply_orientation(orientation);
        Ok(picture)
    }

    fn upload<X: Texel>(&self, picture: DynamicImage, format: Format) -> Result<Image<X>> {
        let (size, channels) = ([picture.width(), picture.height()], format.channels() as usize);
        match format.stored() {
            Scalar::U8 => self.image_from(format, size, &keep(&picture.into_rgba8(), channels, |value| value)),
            Scalar::U16 => self.image_from(format, size, &keep(&picture.into_rgba16(), channels, |value| value)),
            Scalar::F16 => self.image_from(format, size, &keep(&picture.into_rgba32f(), channels, f16::from_f32)),
            _ => self.image_from(format, size, &keep(&picture.into_rgba32f(), channels, |value| value)),
        }
    }
}

impl<X: Texel> Image<X> {
    /// Waits for the image and saves it as PNG or JPEG, by the path's extension. The file is replaced whole or not at
    /// all.
    ///
    /// The stored numbers are saved as they are, and floats from 0 to 1. PNG gets 16 bits unless the format has 8, and
    /// JPEG loses alpha. One channel is grey; two are red and green.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let failed = |cause: &dyn std::fmt::Display| Error::file(path, format!("cannot save the image: {cause}"));
        let Ok(kind @ (ImageFormat::Png | ImageFormat::Jpeg)) = ImageFormat::from_path(path) else {
            return Err(failed(&"the name must end in .png, .jpg or .jpeg"));
        };
        let bytes = encode(&self.download()?, kind).map_err(|error| failed(&error))?;
        crate::files::replace(path, &bytes).map_err(|error| failed(&error))
    }

    fn download(&self) -> Result<DynamicImage> {
        check_format(self.format())?;
        let deepen = |value: f32| (value * f32::from(u16::MAX)).round_ties_even() as u16;
        match self.format().stored() {
            Scalar::U8 => self.picture(|value: u8| value),
            Scalar::U16 => self.picture(|value: u16| value),
            Scalar::F16 => self.picture(|value: f16| deepen(value.into())),
            _ => self.picture(deepen),
        }
    }

    fn picture<T: Value, C: Channel>(&self, convert: impl Fn(T) -> C) -> Result<DynamicImage> {
        let values: Vec<C> = self.to_vec()?.into_iter().map(convert).collect();
        let values = match self.format().channels() {
            2 => values.chunks(2).flat_map(|pixel| [pixel[0], pixel[1], C::default()]).collect(),
            _ => values,
        };
        Ok(C::picture(self.size(), self.format().channels(), values).expect("there are values for every pixel"))
    }
}

/// What a file stores a channel as.
trait Channel: Copy + Default {
    fn picture(size: [u32; 2], channels: u32, values: Vec<Self>) -> Option<DynamicImage>;
}

macro_rules! channel {
    ($channel:ty: $grey:ident $rgb:ident $rgba:ident) => {
        impl Channel for $channel {
            fn picture([width, height]: [u32; 2], channels: u32, values: Vec<Self>) -> Option<DynamicImage> {
                match channels {
                    1 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::$grey),
                    2 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::$rgb),
                    _ => ImageBuffer::from_raw(width, height, values).map(DynamicImage::$rgba),
                }
            }
        }
    };
}

channel!(u8: ImageLuma8 ImageRgb8 ImageRgba8);
channel!(u16: ImageLuma16 ImageRgb16 ImageRgba16);

fn check_format(format: Format) -> Result<()> {
    require!(format.texel() == Scalar::F32, "image files hold values from 0 to 1, not the integers of `{format:?}`");
    Ok(())
}

/// The first `channels` of each pixel.
fn keep<T: Copy, U>(rgba: &[T], channels: usize, convert: impl Fn(T) -> U) -> Vec<U> {
    rgba.chunks_exact(4).flat_map(|pixel| &pixel[..channels]).map(|&value| convert(value)).collect()
}

fn encode(picture: &DynamicImage, kind: ImageFormat) -> ImageResult<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    match kind {
        ImageFormat::Jpeg => picture.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY))?,
        _ => picture.write_to(&mut bytes, kind)?,
    }
    Ok(bytes.into_inner())
}
