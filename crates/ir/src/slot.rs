//! A slot of a bindless array, as the runtime writes it and kernels read it.

use crate::{Encoding, Format, Layout, Scalar};

/// The four `u32`s that say where a resource lies in the [pool](crate::Role::Pool) of its element. Zeros are an empty
/// slot.
///
/// | Word | Buffer | Image |
/// | --- | --- | --- |
/// | `TAG` | a hash of the element | the fields below |
/// | `FIRST` | its first element in the pool | the first word of its memory in the pool of [texels](Self::texels) |
/// | `LEN` | its elements | the pixels in its memory before its first level |
/// | `SIZE` | 0 | the width less 1, and from bit 16 the height less 1 |
pub struct Slot;

#[allow(missing_docs, reason = "the table covers the words")]
impl Slot {
    pub const TAG: usize = 0;
    pub const FIRST: usize = 1;
    pub const LEN: usize = 2;
    pub const SIZE: usize = 3;
}

/// The fields of an image's tag, as their lowest bit and their width.
impl Slot {
    /// What [`image_tag`](Self::image_tag) gives.
    pub const KIND: (u32, u32) = (0, 4);
    /// The logarithm of the number of channels.
    pub const CHANNELS: (u32, u32) = (4, 2);
    /// The logarithm of the bytes in a channel.
    pub const CHANNEL_SIZE: (u32, u32) = (6, 2);
    /// Whether bytes are sRGB, or 16 bits are a float.
    pub const SPECIAL: (u32, u32) = (8, 1);
    /// The number of mip levels.
    pub const LEVELS: (u32, u32) = (9, 5);
    /// The depth less 1.
    pub const DEPTH: (u32, u32) = (16, 16);
}

impl Slot {
    /// The greatest extent of an image in a slot.
    pub const MAX_EXTENT: u32 = 1 << 16;

    /// The layout of a slot.
    pub fn layout() -> Layout {
        Layout::array(Scalar::U32, 4)
    }

    /// The element of the pool that holds the stored bytes of images. It is no plain `u32`, so that writes to buffers of
    /// those leave it alone.
    pub fn texels() -> Layout {
        Layout::array(Scalar::U32, 1)
    }

    /// The tag of a buffer. Saved kernels hold it, so it must not change between builds.
    pub fn buffer_tag(element: &Layout) -> u32 {
        // FNV-1a.
        let hash = element
            .to_string()
            .bytes()
            .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        hash & !3 | 1
    }

    /// The [kind](Self::KIND) of an image with 2 or 3 axes whose channels read as `texel`.
    pub fn image_tag(texel: Scalar, rank: u8) -> u32 {
        u32::from(rank) | u32::from(texel == Scalar::U32) << 2 | u32::from(texel == Scalar::I32) << 3
    }

    /// The slot for an image, each of whose extents is from 1 to [`MAX_EXTENT`](Self::MAX_EXTENT).
    pub fn image(format: Format, size: &[u32], levels: u32, first: u32, skipped: u32) -> [u32; 4] {
        let tag = Self::format_tag(format, size.len() as u8)
            | levels << Self::LEVELS.0
            | size.get(2).map_or(0, |depth| depth - 1) << Self::DEPTH.0;
        [tag, first, skipped, (size[0] - 1) | (size[1] - 1) << 16]
    }

    fn format_tag(format: Format, rank: u8) -> u32 {
        let is_special = format.encoding() == Encoding::Srgb || format.stored() == Scalar::F16;
        Self::image_tag(format.texel(), rank)
            | format.channels().ilog2() << Self::CHANNELS.0
            | format.stored().size().ilog2() << Self::CHANNEL_SIZE.0
            | u32::from(is_special) << Self::SPECIAL.0
    }

    /// The format and the number of axes, if the tag is an image's.
    pub fn format(tag: u32) -> Option<(Format, u8)> {
        let mut known = Format::ALL.iter().flat_map(|&format| [(format, 2), (format, 3)]);
        known.find(|&(format, rank)| Self::format_tag(format, rank) == tag % (1 << Self::LEVELS.0))
    }
}
