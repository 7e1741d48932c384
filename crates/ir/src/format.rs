//! How an image stores its pixels.

use crate::{Layout, Scalar};

/// How a stored channel becomes the value that a kernel sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// An unsigned integer divided by its greatest value. A write clamps to 0..=1 (NaN gives 0), multiplies in `f32`
    /// and rounds ties to even.
    Unorm,
    /// As `Unorm`, with the sRGB curve on all channels but alpha. Kernels see linear values.
    Srgb,
    /// The stored number, cast. An integer that does not fit is clamped.
    Plain,
}

macro_rules! formats {
    ($($format:ident $channels:literal $stored:ident $encoding:ident $doc:literal;)*) => {
        /// How an image stores its pixels.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $(#[doc = $doc] $format,)*
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Format] = &[$(Format::$format),*];

            /// The number of channels.
            pub const fn channels(self) -> u32 {
                match self { $(Format::$format => $channels,)* }
            }

            /// The type of a channel in memory.
            #[doc(hidden)]
            pub const fn stored(self) -> Scalar {
                match self { $(Format::$format => Scalar::$stored,)* }
            }

            /// How a channel is decoded.
            #[doc(hidden)]
            pub const fn encoding(self) -> Encoding {
                match self { $(Format::$format => Encoding::$encoding,)* }
            }
        }
    };
}

formats! {
    R8Unorm 1 U8 Unorm "One byte, seen as 0 to 1.";
    Rg8Unorm 2 U8 Unorm "Two bytes, seen as 0 to 1.";
    Rgba8Unorm 4 U8 Unorm "Four bytes, seen as 0 to 1.";
    Rgba8Srgb 4 U8 Srgb "Four bytes of sRGB colour and alpha, seen as linear values from 0 to 1.";
    R16Unorm 1 U16 Unorm "One `u16`, seen as 0 to 1.";
    Rg16Unorm 2 U16 Unorm "Two `u16`, seen as 0 to 1.";
    Rgba16Unorm 4 U16 Unorm "Four `u16`, seen as 0 to 1.";
    R16Float 1 F16 Plain "One `f16`.";
    Rg16Float 2 F16 Plain "Two `f16`.";
    Rgba16Float 4 F16 Plain "Four `f16`.";
    R32Float 1 F32 Plain "One `f32`.";
    Rg32Float 2 F32 Plain "Two `f32`.";
    Rgba32Float 4 F32 Plain "Four `f32`.";
    R8Uint 1 U8 Plain "One `u8`.";
    Rg8Uint 2 U8 Plain "Two `u8`.";
    Rgba8Uint 4 U8 Plain "Four `u8`.";
    R8Sint 1 I8 Plain "One `i8`.";
    Rg8Sint 2 I8 Plain "Two `i8`.";
    Rgba8Sint 4 I8 Plain "Four `i8`.";
    R16Uint 1 U16 Plain "One `u16`.";
    Rg16Uint 2 U16 Plain "Two `u16`.";
    Rgba16Uint 4 U16 Plain "Four `u16`.";
    R16Sint 1 I16 Plain "One `i16`.";
    Rg16Sint 2 I16 Plain "Two `i16`.";
    Rgba16Sint 4 I16 Plain "Four `i16`.";
    R32Uint 1 U32 Plain "One `u32`.";
    Rg32Uint 2 U32 Plain "Two `u32`.";
    Rgba32Uint 4 U32 Plain "Four `u32`.";
    R32Sint 1 I32 Plain "One `i32`.";
    Rg32Sint 2 I32 Plain "Two `i32`.";
    Rgba32Sint 4 I32 Plain "Four `i32`.";
}

impl Format {
    /// The bytes in a pixel.
    pub const fn pixel_size(self) -> u32 {
        self.channels() * self.stored().size()
    }

    /// What a channel reads as in a kernel.
    #[doc(hidden)]
    pub const fn texel(self) -> Scalar {
        match self.stored() {
            Scalar::I8 | Scalar::I16 | Scalar::I32 => Scalar::I32,
            Scalar::U8 | Scalar::U16 | Scalar::U32 if matches!(self.encoding(), Encoding::Plain) => Scalar::U32,
            _ => Scalar::F32,
        }
    }

    /// A pixel in memory.
    #[doc(hidden)]
    pub fn layout(self) -> Layout {
        Layout::array(self.stored(), self.channels())
    }
}

/// What a colour channel of an sRGB image reads as.
pub fn srgb_to_linear(byte: u8) -> f32 {
    let encoded = f64::from(byte) / 255.0;
    (if encoded <= 0.04045 { encoded / 12.92 } else { ((encoded + 0.055) / 1.055).powf(2.4) }) as f32
}
