//! A separable blur of nine taps on 8-bit RGBA pixels, clamped at the edges.

use std::array;

use umbel::prelude::*;

use super::{Case, Launch, addresses, alike, check_sample, random};

const RADIUS: i32 = 4;
const WEIGHTS: [f32; 9] = [0.02, 0.06, 0.12, 0.19, 0.22, 0.19, 0.12, 0.06, 0.02];

#[kernel(fast_math)]
fn blur(input: &Image2d<Float4>, output: &mut Image2d<Float4>, direction: Int2) {
    let at = dispatch_id().xy();
    let last = dispatch_size().xy().cast::<i32>() - 1;
    let mut sum = float4(0.0, 0.0, 0.0, 0.0);
    for tap in -RADIUS..=RADIUS {
        let source = (at.cast::<i32>() + direction * tap).clamp(int2(0, 0), last);
        sum += input.read(source.cast::<u32>()) * WEIGHTS[tap + RADIUS];
    }
    output.write(at, sum);
}

fn plain(pixels: &[[u8; 4]], n: i32, index: i32, direction: IVec2) -> [u8; 4] {
    array::from_fn(|channel| {
        let term = |(tap, weight): (i32, f32)| {
            let source = (IVec2::new(index % n, index / n) + direction * tap).clamp(IVec2::ZERO, IVec2::splat(n - 1));
            weight * f32::from(pixels[(source.y * n + source.x) as usize][channel])
        };
        (-RADIUS..).zip(WEIGHTS).map(term).sum::<f32>().round() as u8
    })
}

pub fn prepare(device: &Device, n: usize) -> anyhow::Result<Case> {
    let (pixels, size) = (random(n * n, |rng| rng.u32(..).to_le_bytes()), [n as u32; 2]);
    let input = device.image_from(Format::Rgba8Unorm, size, &pixels)?;
    let (between, output) = (device.image(Format::Rgba8Unorm, size)?, device.image(Format::Rgba8Unorm, size)?);
    let (shader, outs) = (device.compile(blur)?, [between.clone(), output.clone()]);
    let launch = |function, buffers| Launch { function, items: n, extent: n, buffers };
    Ok(Case {
        ispc: vec![
            launch("across", addresses([input.native_handle(), between.native_handle()])?),
            launch("down", addresses([between.native_handle(), output.native_handle()])?),
        ],
        umbel: Box::new(move || {
            shader.dispatch(size, &input, &between, IVec2::X)?;
            shader.dispatch(size, &between, &output, IVec2::Y)
        }),
        check: Box::new(move || {
            let between = outs[0].to_vec()?;
            check_sample(&between, |index| plain(&pixels, n as i32, index as i32, IVec2::X), alike)?;
            check_sample(&outs[1].to_vec()?, |index| plain(&between, n as i32, index as i32, IVec2::Y), alike)?;
            Ok(outs.iter().try_for_each(|image| image.fill([0u8; 4]))?)
        }),
    })
}
