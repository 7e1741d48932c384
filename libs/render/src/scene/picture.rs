//! The pixels of textures and environments.

use std::fmt;

use serde::{Deserialize, Serialize};
use umbel_lang::prelude::*;
use umbel_runtime::{Device, Format, Image, Result};

use super::Limit;
use crate::{require, stored::many};

/// Pixels on the host, in rows from the top.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Picture {
    /// The width and the height.
    pub size: [u32; 2],
    /// Red, green, blue and alpha for each pixel.
    pub pixels: Pixels,
}

/// The channels of a [`Picture`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Pixels {
    /// From 0 to 255. Where they stand for a colour, they have the curve of sRGB.
    Bytes(#[serde(with = "many")] Vec<u8>),
    /// Linear values.
    Floats(#[serde(with = "many")] Vec<f32>),
}

pub(crate) fn srgb_to_linear(value: f32) -> f32 {
    if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }
}

impl Picture {
    /// A picture with these fields.
    pub fn new(size: [u32; 2], pixels: Pixels) -> Self {
        Self { size, pixels }
    }

    pub(crate) fn len(&self) -> usize {
        self.size[0] as usize * self.size[1] as usize
    }

    /// The linear colour of a pixel.
    pub(crate) fn colour(&self, x: u32, y: u32) -> Vec3 {
        let at = 4 * (y as usize * self.size[0] as usize + x as usize);
        match &self.pixels {
            Pixels::Bytes(bytes) => Vec3::from([0, 1, 2].map(|k| srgb_to_linear(f32::from(bytes[at + k]) / 255.0))),
            Pixels::Floats(floats) => Vec3::from_slice(&floats[at..]),
        }
    }

    pub(crate) fn upload(&self, device: &Device, is_colour: bool) -> Result<Image<Float4>> {
        match &self.pixels {
            Pixels::Bytes(bytes) if is_colour => device.image_from(Format::Rgba8Srgb, self.size, bytes),
            Pixels::Bytes(bytes) => device.image_from(Format::Rgba8Unorm, self.size, bytes),
            Pixels::Floats(floats) => device.image_from(Format::Rgba32Float, self.size, floats),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let [width, height] = self.size;
        Limit::SIDE.check(width.max(height))?;
        require!(self.len() > 0, "it has no pixels");
        let channels = match &self.pixels {
            Pixels::Bytes(bytes) => bytes.len(),
            Pixels::Floats(floats) => {
                let is_light = |value: &f32| (0.0..f32::INFINITY).contains(value);
                require!(floats.iter().all(is_light), "its pixels must be finite and 0 or more");
                floats.len()
            }
        };
        require!(
            channels == 4 * self.len(),
            "it has {channels} values, not four for each of {width} x {height} pixels"
        );
        Ok(())
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Picture").field("size", &self.size).finish_non_exhaustive()
    }
}

impl fmt::Debug for Pixels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "Bytes({} channels)", bytes.len()),
            Self::Floats(floats) => write!(f, "Floats({} channels)", floats.len()),
        }
    }
}
