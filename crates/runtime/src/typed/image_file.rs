//! Images to and from PNG, JPEG, Radiance HDR and OpenEXR files.

use std::{
    io::{BufReader, Cursor},
    path::Path,
};

use half::f16;
use image::{DynamicImage, ImageBuffer, ImageFormat, ImageResult, codecs::jpeg::JpegEncoder};
use umbel_ir::Scalar;
use umbel_lang::{Texel, Value};

use super::{Image, ImageFile};
use crate::{Device, Error, Format, Result, error::require, limits};

const JPEG_QUALITY: u8 = 92;

impl Device {
    /// Loads a PNG, JPEG, HDR or EXR file of up to 2²⁸ pixels, whatever its name, turned upright as its EXIF data says.
    ///
    /// The image is `Rgba8Unorm`, or `Rgba16Unorm` for a 16-bit file, so kernels see the file's own numbers from
    /// 0 to 1. For HDR and EXR it is `Rgba32Float`. Grey is repeated in each colour and a missing alpha is 1. Colour
    /// profiles are ignored.
    pub fn load_image<X: Texel>(&self, path: impl AsRef<Path>) -> Result<Image<X>> {
        let picture = self.decode(path.as_ref())?;
        let format = match picture.color().bytes_per_pixel() / picture.color().channel_count() {
            1 => Format::Rgba8Unorm,
            2 => Format::Rgba16Unorm,
            _ => Format::Rgba32Float,
        };
        self.upload(picture, format)
    }

    /// As [`load_image`](Self::load_image), into any format but those of integers. Channels that it lacks are dropped.
    /// With `Rgba8Srgb` kernels see linear colours.
    pub fn load_image_as<X: Texel>(&self, path: impl AsRef<Path>, format: Format) -> Result<Image<X>> {
        check_format(format)?;
        self.upload(self.decode(path.as_ref())?, format)
    }

    fn decode(&self, path: &Path) -> Result<DynamicImage> {
        let failed = |cause: &dyn std::fmt::Display| Error::file(path, format!("cannot load the image: {cause}"));
        let file = BufReader::new(std::fs::File::open(path).map_err(|error| failed(&error))?);
        let mut file = ImageFile::open(file).map_err(|error| failed(&error))?;
        let ([width, height], limit) = (file.size(), self.info().limits.image_extent);
        if width.max(height) > limit {
            let size = format!("it has {width} x {height} pixels");
            return Err(failed(&limits::exceeded(self.info(), size, "image_extent", limit)));
        }
        let orientation = file.orientation();
        let mut picture = file.decode().map_err(|error| failed(&error))?;
        picture.apply_orientation(orientation);
        Ok(picture)
    }

    fn upload<X: Texel>(&self, picture: DynamicImage, format: Format) -> Result<Image<X>> {
        let is_linear = picture.color().bytes_per_pixel() == 4 * picture.color().channel_count();
        if is_linear && format == Format::Rgba8Srgb {
            let linear = self.upload(picture, Format::Rgba32Float)?;
            let size = linear.size();
            let curved = self.image(format, size)?;
            return curved.copy_region([0; 2], &linear, [0; 2], size).map(|()| curved);
        }
        let (size, channels) = ([picture.width(), picture.height()], format.channels() as usize);
        match format.stored() {
            // A cast makes NaN 0, as a kernel's write does. The `image` crate would make it white.
            Scalar::U8 if is_linear => {
                let level = |value: f32| (value * f32::from(u8::MAX)).round_ties_even() as u8;
                self.image_from(format, size, &keep(&picture.into_rgba32f(), channels, level))
            }
            Scalar::U16 if is_linear => self.image_from(format, size, &keep(&picture.into_rgba32f(), channels, deepen)),
            Scalar::U8 => self.image_from(format, size, &keep(&picture.into_rgba8(), channels, |value| value)),
            Scalar::U16 => self.image_from(format, size, &keep(&picture.into_rgba16(), channels, |value| value)),
            Scalar::F16 => self.image_from(format, size, &keep(&picture.into_rgba32f(), channels, f16::from_f32)),
            _ => self.image_from(format, size, &keep(&picture.into_rgba32f(), channels, |value| value)),
        }
    }
}

impl<X: Texel> Image<X> {
    /// Waits for the image and saves its first mip level as PNG, JPEG, HDR or EXR, by the path's extension. The file
    /// is replaced whole or not at all.
    ///
    /// The stored numbers are saved as they are to PNG and JPEG, and floats from 0 to 1. PNG gets 16 bits unless the
    /// format has 8. HDR and EXR get what a kernel would read, EXR as 32-bit floats. JPEG and HDR lose alpha. One channel
    /// is grey; two are red and green.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let failed = |cause: &dyn std::fmt::Display| Error::file(path, format!("cannot save the image: {cause}"));
        let (picture, kind) = match ImageFormat::from_path(path) {
            Ok(kind @ (ImageFormat::Png | ImageFormat::Jpeg)) => (self.download()?, kind),
            Ok(kind @ (ImageFormat::Hdr | ImageFormat::OpenExr)) => {
                (self.download_floats(kind == ImageFormat::Hdr)?, kind)
            }
            _ => return Err(failed(&"the name must end in .png, .jpg, .jpeg, .hdr or .exr")),
        };
        if self.size().contains(&0) {
            return Err(failed(&"it has no pixels"));
        }
        let bytes = encode(&picture, kind).map_err(|error| failed(&error))?;
        crate::files::replace(path, &bytes).map_err(|error| failed(&error))
    }

    fn download(&self) -> Result<DynamicImage> {
        check_format(self.format())?;
        match self.format().stored() {
            Scalar::U8 => self.picture(|value: u8| value),
            Scalar::U16 => self.picture(|value: u16| value),
            Scalar::F16 => self.picture(|value: f16| deepen(value.into())),
            _ => self.picture(deepen),
        }
    }

    /// Linear values, for the kinds of file that hold light.
    fn download_floats(&self, is_radiance: bool) -> Result<DynamicImage> {
        let format = self.format();
        check_format(format)?;
        let decode = |(at, byte): (usize, u8)| match format == Format::Rgba8Srgb && at % 4 < 3 {
            true => umbel_ir::srgb_to_linear(byte),
            false => f32::from(byte) / 255.0,
        };
        let values: Vec<f32> = match format.stored() {
            Scalar::U8 => self.to_vec()?.into_iter().enumerate().map(decode).collect(),
            Scalar::U16 => self.to_vec::<u16>()?.into_iter().map(|level| f32::from(level) / 65535.0).collect(),
            Scalar::F16 => self.to_vec::<f16>()?.into_iter().map(f32::from).collect(),
            _ => self.to_vec()?,
        };
        let rgba = |pixel: &[f32]| match *pixel {
            [grey] => [grey, grey, grey, 1.0],
            [red, green] => [red, green, 0.0, 1.0],
            _ => [pixel[0], pixel[1], pixel[2], pixel[3]],
        };
        let ([width, height], pixels) = (self.size(), values.chunks(format.channels() as usize).map(rgba));
        let picture = if is_radiance {
            // Its shared exponent has no sign, no NaN and no infinity.
            let held = |value: f32| if value > 0.0 { value.min(1e38) } else { 0.0 };
            let values = pixels.flat_map(|[red, green, blue, _]| [red, green, blue].map(held)).collect();
            ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgb32F)
        } else {
            ImageBuffer::from_raw(width, height, pixels.flatten().collect()).map(DynamicImage::ImageRgba32F)
        };
        Ok(picture.expect("there are values for every pixel"))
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

fn deepen(value: f32) -> u16 {
    (value * f32::from(u16::MAX)).round_ties_even() as u16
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
