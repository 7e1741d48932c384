//! Finds the picture among the channels of an OpenEXR file. `image` reads only those that are named R, G and B.

use std::{
    collections::BTreeMap,
    io::{Read, Seek},
};

use exr::{
    block::reader::Reader,
    error::{Error, Result},
    meta::header::Header,
    prelude::{ReadChannels, ReadLayers, ReadSpecificChannel, Text, Vec2},
};
use image::{Rgba, Rgba32FImage};

/// A file whose headers have been read.
pub(super) struct ExrFile<R> {
    reader: Reader<R>,
    layer: Layer,
}

/// The channels of one part whose names agree up to their last dot, if they are a picture.
struct Layer {
    part: usize,
    /// With the dot, unless it is empty.
    prefix: Vec<u8>,
    /// Red or grey, green, blue and alpha.
    channels: [Option<Text>; 4],
    is_grey: bool,
}

fn prefix(name: &Text) -> &[u8] {
    &name.bytes()[..name.bytes().iter().rposition(|&byte| byte == b'.').map_or(0, |dot| dot + 1)]
}

impl Layer {
    fn new(part: usize, prefix: &[u8], names: &[&Text]) -> Option<Self> {
        let mut channels = [["r", "red"], ["g", "green"], ["b", "blue"], ["a", "alpha"]].map(|spellings| {
            let is_spelt = |own: &[u8]| spellings.iter().any(|word| own.eq_ignore_ascii_case(word.as_bytes()));
            names.iter().copied().find(|name| is_spelt(&name.bytes()[prefix.len()..])).cloned()
        });
        let others: Vec<_> = names.iter().copied().filter(|&name| channels[3].as_ref() != Some(name)).collect();
        if let ([grey], _) | ([], [grey]) = (&others[..], names) {
            let alpha = channels[3].take().filter(|alpha| alpha != *grey);
            channels = [Some((*grey).clone()), None, None, alpha];
        }
        channels[0].is_some().then(|| Self { part, prefix: prefix.into(), channels, is_grey: others.len() < 2 })
    }

    /// The finished render, which has no prefix or Blender's, or else the only layer.
    fn choose(headers: &[Header]) -> Option<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (part, header) in headers.iter().enumerate().filter(|(_, header)| !header.deep) {
            for channel in &header.channels.list {
                groups.entry((part, prefix(&channel.name))).or_default().push(&channel.name);
            }
        }
        // `exr` reads the first part that has the channel.
        let is_read = |layer: &Self| {
            let has_it =
                |header: &Header| header.channels.list.iter().any(|it| layer.channels[0].as_ref() == Some(&it.name));
            headers.iter().position(has_it) == Some(layer.part)
        };
        let layers = groups.iter().filter_map(|(&(part, prefix), names)| Self::new(part, prefix, names));
        let is_main = |layer: &Self| layer.prefix.is_empty() || layer.prefix.ends_with(b"Combined.");
        layers
            .filter(|layer| (groups.len() == 1 || is_main(layer)) && is_read(layer))
            .min_by_key(|layer| (layer.is_grey, !layer.prefix.is_empty()))
    }
}

impl<R: Read + Seek> ExrFile<R> {
    pub fn open(file: R) -> Result<Self> {
        let reader = exr::block::read(file, false)?;
        let Some(layer) = Layer::choose(reader.headers()) else {
            let channels = reader.headers().iter().flat_map(|header| &header.channels.list);
            let names: Vec<_> = channels.map(|channel| channel.name.to_string()).collect();
            let why = format!("the channels {names:?}; save one flat layer, of R, G and B or of one channel");
            return Err(Error::NotSupported(why.into()));
        };
        Ok(Self { reader, layer })
    }

    /// That of its display window.
    pub fn size(&self) -> [u32; 2] {
        let size = self.reader.headers()[self.layer.part].shared_attributes.display_window.size;
        [size.0, size.1].map(|extent| extent.try_into().unwrap_or(u32::MAX))
    }

    /// Pixels that the file has no data for are zero.
    pub fn read(self) -> Result<Rgba32FImage> {
        let ([width, height], header) = (self.size(), &self.reader.headers()[self.layer.part]);
        let (data, display) = (header.own_attributes.layer_position, header.shared_attributes.display_window.position);
        let shift =
            |at: usize, data: i32, display: i32| u32::try_from(at as i64 + i64::from(data) - i64::from(display));
        let Layer { channels, is_grey, .. } = self.layer;
        // The names must differ, and none in a file has a zero.
        let [red, green, blue, alpha] =
            [0, 1, 2, 3].map(|at| channels[at].clone().unwrap_or_else(|| Text::from_slice_unchecked(&[0, at as u8])));
        let clear = Rgba([0.0, 0.0, 0.0, if channels[3].is_some() { 0.0 } else { 1.0 }]);
        let set = move |picture: &mut Rgba32FImage, at: Vec2<usize>, (r, g, b, a): (f32, f32, f32, f32)| {
            if let (Ok(x), Ok(y)) = (shift(at.0, data.0, display.0), shift(at.1, data.1, display.1))
                && let Some(pixel) = picture.get_pixel_mut_checked(x, y)
            {
                *pixel = Rgba(if is_grey { [r, r, r, a] } else { [r, g, b, a] });
            }
        };
        let image = exr::prelude::read()
            .no_deep_data()
            .largest_resolution_level()
            .specific_channels()
            .required(red)
            .optional(green, 0.0)
            .optional(blue, 0.0)
            .optional(alpha, 1.0)
            .collect_pixels(move |_, _| Rgba32FImage::from_pixel(width, height, clear), set)
            .first_valid_layer()
            .all_attributes()
            .from_chunks(self.reader)?;
        Ok(image.layer_data.channel_data.pixels)
    }
}
