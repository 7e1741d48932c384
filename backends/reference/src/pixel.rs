//! Converts between stored pixels and the values that kernels see.

use umbel_ir::{Constant, Encoding, Format};

const ALPHA: usize = 3;

fn has_curve(format: Format, channel: usize) -> bool {
    format.encoding() == Encoding::Srgb && channel != ALPHA
}

fn greatest_level(format: Format) -> f32 {
    format.stored().range().1 as f32
}

/// Reads the pixel at the start of `bytes`.
pub fn read(format: Format, bytes: &[u8]) -> [Constant; 4] {
    std::array::from_fn(|channel| {
        if channel >= format.channels() as usize {
            return Constant::from_int(format.texel(), (channel == ALPHA).into());
        }
        let stored = Constant::read(format.stored(), &bytes[channel * format.stored().size() as usize..]);
        match format.encoding() {
            Encoding::Plain if stored.ty() == format.texel() => stored,
            Encoding::Plain => Constant::from_float(format.texel(), stored.float()),
            _ if has_curve(format, channel) => (to_linear(stored.float() / 255.0) as f32).into(),
            _ => (stored.float() as f32 / greatest_level(format)).into(),
        }
    })
}

/// Writes the pixel at the start of `bytes`.
pub fn write(format: Format, texel: [Constant; 4], bytes: &mut [u8]) {
    for (channel, value) in texel.into_iter().enumerate().take(format.channels() as usize) {
        let stored = match format.encoding() {
            Encoding::Plain if value.ty() == format.stored() => value,
            Encoding::Plain => Constant::from_float(format.stored(), value.float()),
            _ => {
                // A NaN stays one until the cast makes it 0.
                let unit = value.float().clamp(0.0, 1.0);
                let unit = if has_curve(format, channel) { to_srgb(unit) } else { unit };
                Constant::from_float(format.stored(), (unit as f32 * greatest_level(format)).round_ties_even().into())
            }
        };
        stored.write(&mut bytes[channel * format.stored().size() as usize..]);
    }
}

fn to_linear(srgb: f64) -> f64 {
    if srgb <= 0.04045 { srgb / 12.92 } else { ((srgb + 0.055) / 1.055).powf(2.4) }
}

fn to_srgb(linear: f64) -> f64 {
    if linear <= 0.003_130_8 { linear * 12.92 } else { 1.055 * linear.powf(2.4f64.recip()) - 0.055 }
}
