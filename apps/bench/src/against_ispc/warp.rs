//! Swirls an 8-bit RGBA texture about its centre, with bilinear filtering.

use umbel::prelude::*;

use super::{Case, Launch, addresses, alike, check_sample, random};

/// The turn in radians at a distance of one width.
const TWIST: f32 = 3.0;
const SMOOTH: Sampler = Sampler::new(Filter::Linear, Address::Clamp);

#[kernel(fast_math)]
fn swirl(input: &Image2d<Float4>, output: &mut Image2d<Float4>) {
    let at = dispatch_id().xy();
    let p = (at.cast::<f32>() + 0.5) / dispatch_size().xy().cast::<f32>() - 0.5;
    let angle = TWIST * p.length();
    let (sin, cos) = (angle.sin(), angle.cos());
    output.write(at, input.sample(SMOOTH, float2(cos * p.x - sin * p.y, sin * p.x + cos * p.y) + 0.5));
}

fn plain(pixels: &[[u8; 4]], n: i32, index: i32) -> [u8; 4] {
    let p = (IVec2::new(index % n, index / n).as_vec2() + 0.5) / n as f32 - 0.5;
    let at = (Vec2::from_angle(TWIST * p.length()).rotate(p) + 0.5) * n as f32 - 0.5;
    let (low, part) = (at.floor().as_ivec2(), at - at.floor());
    let pixel = |x, y| {
        let at = (low + IVec2::new(x, y)).clamp(IVec2::ZERO, IVec2::splat(n - 1));
        Vec4::from(pixels[(at.y * n + at.x) as usize].map(f32::from))
    };
    let row = |y| pixel(0, y).lerp(pixel(1, y), part.x);
    row(0).lerp(row(1), part.y).round().to_array().map(|level| level as u8)
}

pub fn prepare(device: &Device, n: usize) -> anyhow::Result<Case> {
    let (pixels, size) = (random(n * n, |rng| rng.u32(..).to_le_bytes()), [n as u32; 2]);
    let input = device.image_from(Format::Rgba8Unorm, size, &pixels)?;
    let output = device.image(Format::Rgba8Unorm, size)?;
    let (shader, out) = (device.compile(swirl)?, output.clone());
    let buffers = addresses([input.native_handle(), output.native_handle()])?;
    Ok(Case {
        umbel: Box::new(move || shader.dispatch(size, &input, &output)),
        ispc: vec![Launch { function: "swirl", items: n, extent: n, buffers }],
        check: Box::new(move || {
            check_sample(&out.to_vec()?, |index| plain(&pixels, n as i32, index as i32), alike)?;
            Ok(out.fill([0u8; 4])?)
        }),
    })
}
