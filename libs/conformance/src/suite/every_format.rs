//! Reading and writing images of every format, in two and three dimensions.

use umbel_ir::{Constant, Encoding, Format, Scalar};
use umbel_runtime::{Device, raw};

use super::{
    Cases, expect,
    table::{self, download, from_bytes, parse, to_bytes, upload},
};
use crate::outcome::Tested;

pub fn add(cases: &mut Cases) {
    for &format in Format::ALL {
        for size in [&[37, 9][..], &[11, 5, 6]] {
            // Short integers differ from the others only in their channels, which one shape covers.
            if size.len() == 3 && format.texel().is_integer() && format.stored().size() < 4 {
                continue;
            }
            let name = format!("formats/{format:?}/{}d", size.len());
            cases.add(format!("{name}/read"), move |device| read(device, format, size));
            cases.add(format!("{name}/write"), move |device| write(device, format, size));
        }
    }
}

/// Runs a thread for each pixel, whose coordinates are `AT`, and whose four values in the buffer are `%0` to `%3`.
fn for_each_pixel(device: &Device, image: &raw::Image, texels: &raw::Buffer, body: &str) -> Tested {
    let (ty, size) = (image.format().texel(), image.size());
    let access = if body.contains("image_write") { "mut" } else { "" };
    let kernel = parse(&format!(
        "param $image: {access} image {} {ty} param $texels: mut buffer {ty}
        main {{ %x = dispatch_id.x  %y = dispatch_id.y  %z = dispatch_id.z
            %i = mul %z, {}  %i = add %i, %y  %i = mul %i, {}  %i = add %i, %x
            %0 = mul %i, 4  %1 = add %0, 1  %2 = add %0, 2  %3 = add %0, 3 {} }}",
        size.len(),
        size[1],
        size[0],
        body.replace("AT", &["%x", "%y", "%z"][..size.len()].join(", ")),
    ))?;
    let (threads, arguments) =
        ([size[0], size[1], *size.get(2).unwrap_or(&1)], [raw::Argument::Image(image), raw::Argument::Buffer(texels)]);
    Ok(raw::Shader::new(device, kernel)?.dispatch(device.default_stream(), threads, &arguments)?)
}

fn has_curve(format: Format, channel: usize) -> bool {
    format.encoding() == Encoding::Srgb && channel < 3
}

fn read(device: &Device, format: Format, size: &[u32]) -> Tested {
    let (ty, channels, pixels) = (format.stored(), format.channels() as usize, size.iter().product::<u32>() as usize);
    // Every byte occurs in every channel.
    let spread = (0..pixels * channels).map(|at| (at / channels + at % channels * 77) as u64 * 0x0101_9e37 + 5);
    let spread = spread.map(|bits| Constant::from_bits(ty, bits));
    let stored: Vec<_> = table::edges(ty).into_iter().chain(spread).take(pixels * channels).collect();
    let (image, texels) =
        (raw::Image::new(device, format, size)?, raw::Buffer::new(device, format.texel(), 4 * pixels)?);
    image.write(device.default_stream(), &to_bytes(&stored))?;
    let body = "%r, %g, %b, %a = image_read $image[AT]
        store $texels[%0], %r  store $texels[%1], %g  store $texels[%2], %b  store $texels[%3], %a";
    for_each_pixel(device, &image, &texels, body)?;

    for (at, found) in download(format.texel(), &texels)?.into_iter().enumerate() {
        let channel = at % 4;
        let wanted = match (channel < channels).then(|| stored[at / 4 * channels + channel].float()) {
            None => f64::from(channel == 3),
            Some(value) if format.encoding() == Encoding::Plain => value,
            Some(level) => match level / ty.range().1 as f64 {
                dark @ ..=0.04045 if has_curve(format, channel) => dark / 12.92,
                bright if has_curve(format, channel) => ((bright + 0.055) / 1.055).powf(2.4),
                unit => unit,
            },
        };
        let wanted = if format.texel() == Scalar::F32 { (wanted as f32).into() } else { wanted };
        if found.float() != wanted && !(found.float().is_nan() && wanted.is_nan()) {
            return expect::fail(format!("channel {channel} of pixel {} should read as {wanted}, not {found}", at / 4));
        }
    }
    Ok(())
}

fn write(device: &Device, format: Format, size: &[u32]) -> Tested {
    let (ty, channels, pixels) = (format.texel(), format.channels() as usize, size.iter().product::<u32>() as usize);
    let mut rng = fastrand::Rng::with_seed(3);
    let random = std::iter::repeat_with(|| match ty {
        Scalar::F32 => Constant::from(rng.f32() * [1.2, 0.01][rng.usize(..2)] - 0.001),
        _ => Constant::from_int(ty, (rng.i32(..) >> rng.u32(..32)).into()),
    });
    let texels: Vec<_> =
        table::edges(ty).into_iter().flat_map(|edge| [edge; 4]).chain(random).take(4 * pixels).collect();
    let image = raw::Image::new(device, format, size)?;
    let body = "%r = load $texels[%0]  %g = load $texels[%1]  %b = load $texels[%2]  %a = load $texels[%3]
        image_write $image[AT], %r, %g, %b, %a";
    for_each_pixel(device, &image, &upload(device, &texels)?, body)?;

    for (at, found) in from_bytes(format.stored(), &image.to_bytes()?).into_iter().enumerate() {
        let (channel, texel) = (at % channels, texels[at / channels * 4 + at % channels]);
        let (value, levels) = (texel.float(), format.stored().range().1 as f32);
        let (least, greatest) = format.stored().range();
        let unit = if value.is_nan() { 0.0 } else { value.clamp(0.0, 1.0) };
        let (wanted, slack) = match format.encoding() {
            Encoding::Plain if format.stored() == Scalar::F16 => (table::nearest_f16(value).into(), 0.0),
            Encoding::Plain if ty.is_integer() => (value.clamp(least as f64, greatest as f64), 0.0),
            Encoding::Plain => (value, 0.0),
            // The curve is only as exact as `powf`, so a level near a tie may go either way.
            _ if has_curve(format, channel) && unit > 0.003_130_8 => {
                (255.0 * (1.055 * unit.powf(1.0 / 2.4) - 0.055), 0.501)
            }
            _ if has_curve(format, channel) => (255.0 * 12.92 * unit, 0.501),
            _ => ((unit as f32 * levels).round_ties_even().into(), 0.0),
        };
        let is_near = found.float() == wanted || (found.float() - wanted).abs() <= slack;
        if !(is_near || found.float().is_nan() && wanted.is_nan()) {
            return expect::fail(format!("{texel} in channel {channel} should be stored as {wanted}, not {found}"));
        }
    }
    Ok(())
}
