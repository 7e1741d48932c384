//! Films as pictures and files.

use std::{
    fs::File,
    io::{Cursor, Write},
    path::Path,
};

use exr::prelude::{AnyChannel, AnyChannels, Encoding, FlatSamples, LayerAttributes, WritableImage};
use image::{ExtendedColorType, ImageEncoder, codecs::png::PngEncoder};
use tempfile::NamedTempFile;
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use crate::{Film, Layer, invalid, require, scene::luminance, within};

/// Leaves colours as they are up to a knee, and above it bends them towards white as Khronos's neutral curve does.
fn tone_map(colour: Vec3) -> Vec3 {
    const KNEE: f32 = 0.76;
    let peak = colour.max_element();
    if peak <= KNEE {
        return colour;
    }
    let bent = 1.0 - (1.0 - KNEE).powi(2) / (peak + 1.0 - 2.0 * KNEE);
    Vec3::splat(bent).lerp(colour * (bent / peak), (0.15 * (peak - bent) + 1.0).recip())
}

fn to_srgb(colour: Vec3) -> Vec3 {
    colour.map(|value| if value <= 0.003_130_8 { 12.92 * value } else { 1.055 * value.powf(1.0 / 2.4) - 0.055 })
}

fn to_bytes(colour: Vec3) -> [u8; 4] {
    colour.extend(1.0).to_array().map(|value| (value * 255.0 + 0.5) as u8)
}

fn is_exr(path: &Path) -> Result<bool> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    require!(
        extension == "png" || extension == "exr",
        "cannot save {}: the name must end in .png or .exr",
        path.display()
    );
    Ok(extension == "exr")
}

/// A new file beside the one at `path`, or beside what that links to.
fn draft(path: &Path) -> Result<(NamedTempFile, std::path::PathBuf)> {
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let failed = within(format!("cannot save {}", path.display()));
    if target.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(failed("it is not a file".to_string()));
    }
    // `File::create_new` gives the usual permissions, where `tempfile` would make it private.
    let file = tempfile::Builder::new().make_in(target.parent().unwrap_or(&target), |path| File::create_new(path));
    file.map(|file| (file, target)).map_err(|error| failed(error.to_string()))
}

pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let (mut file, target) = draft(path)?;
    let written = file.write_all(bytes).and_then(|()| file.as_file().sync_all());
    written
        .and_then(|()| Ok(file.persist(target).map(drop)?))
        .map_err(within(format_args!("cannot save {}", path.display())))
}

impl Film {
    /// The radiance for a screen, as sRGB with an alpha of 255. It is first multiplied by 2 to the power of `exposure`.
    pub fn tone_mapped(&self, exposure: f32) -> Vec<[u8; 4]> {
        let (pixels, gain) = (self.pixels(Layer::Radiance).unwrap_or_default(), exposure.exp2());
        pixels.into_iter().map(|pixel| to_bytes(to_srgb(tone_map((pixel * gain).min(Vec3::splat(1e30)))))).collect()
    }

    /// An exposure in whole stops. It is 0 unless that would leave the picture mostly white or all but black, as lights
    /// in physical units can.
    pub fn suggested_exposure(&self) -> f32 {
        let pixels = self.pixels(Layer::Radiance).unwrap_or_default();
        let mut lit: Vec<_> = pixels.into_iter().map(luminance).filter(|&value| value > 0.0).collect();
        if lit.is_empty() {
            return 0.0;
        }
        let len = lit.len();
        let mut percentile = |share: usize| *lit.select_nth_unstable_by(len * share / 100, f32::total_cmp).1;
        match (percentile(50), percentile(99)) {
            (middle, _) if middle > 2.0 => (0.3 / middle).log2().round(),
            (_, bright) if bright < 0.02 => (0.7 / bright).log2().round().min(100.0),
            _ => 0.0,
        }
    }

    /// Finds out, before the work is done, whether [`save`](Self::save) could write to a path.
    pub fn check_path(path: impl AsRef<Path>) -> Result<()> {
        is_exr(path.as_ref()).and_then(|_| draft(path.as_ref())).map(drop)
    }

    /// Saves it by the path's extension. Each file is replaced whole or not at all.
    ///
    /// An EXR file has linear 32-bit floats whatever the exposure, and any layers as further channels. A PNG file is
    /// [tone-mapped](Self::tone_mapped), and any layers go beside it as `NAME.albedo.png` and so on.
    pub fn save(&self, path: impl AsRef<Path>, exposure: f32) -> Result<()> {
        let path = path.as_ref();
        if is_exr(path)? {
            return replace(path, &self.exr()?);
        }
        self.save_png(path, &self.tone_mapped(exposure))?;
        if self.settings().layers {
            let depths = self.pixels(Layer::Depth)?;
            let nearest = depths.iter().fold(f32::INFINITY, |nearest, depth| nearest.min(depth.x));
            let layers: [(_, _, &dyn Fn(Vec3) -> Vec3); 3] = [
                ("albedo.png", self.pixels(Layer::Albedo)?, &to_srgb),
                ("normal.png", self.pixels(Layer::Normal)?, &|normal| normal * 0.5 + 0.5),
                ("depth.png", depths, &|depth| nearest / depth),
            ];
            for (extension, pixels, show) in layers {
                let pixels: Vec<_> = pixels.into_iter().map(show).map(to_bytes).collect();
                self.save_png(&path.with_extension(extension), &pixels)?;
            }
        }
        Ok(())
    }

    fn save_png(&self, path: &Path, pixels: &[[u8; 4]]) -> Result<()> {
        let ([width, height], mut bytes) = (self.settings().size, Vec::new());
        let colours: Vec<u8> = pixels.iter().flat_map(|pixel| &pixel[..3]).copied().collect();
        PngEncoder::new(&mut bytes).write_image(&colours, width, height, ExtendedColorType::Rgb8).map_err(invalid)?;
        replace(path, &bytes)
    }

    fn exr(&self) -> Result<Vec<u8>> {
        let layers: &[(Layer, &[&str])] = &[
            (Layer::Radiance, &["R", "G", "B"]),
            (Layer::Albedo, &["albedo.R", "albedo.G", "albedo.B"]),
            (Layer::Normal, &["normal.X", "normal.Y", "normal.Z"]),
            (Layer::Depth, &["depth.Z"]),
        ];
        let mut channels = Vec::new();
        for &(layer, names) in if self.settings().layers { layers } else { &layers[..1] } {
            let pixels = self.pixels(layer)?;
            let values = |index: usize| FlatSamples::F32(pixels.iter().map(|pixel| pixel[index]).collect());
            channels.extend(names.iter().enumerate().map(|(index, &name)| AnyChannel::new(name, values(index))));
        }
        let ([width, height], channels) = (self.settings().size, AnyChannels::sort(channels.into()));
        let size = (width as usize, height as usize);
        let layer = exr::image::Layer::new(size, LayerAttributes::default(), Encoding::SMALL_LOSSLESS, channels);
        let mut bytes = Cursor::new(Vec::new());
        exr::image::Image::from_layer(layer).write().non_parallel().to_buffered(&mut bytes).map_err(invalid)?;
        Ok(bytes.into_inner())
    }
}
