//! Smooths a PNG or JPEG and keeps its edges, with a bilateral filter: `cargo run --release --example filter -- IN OUT`.

use std::{env, process::exit, time::Instant};

use umbel::prelude::*;

/// How far the blur reaches, in pixels.
const RADIUS: i32 = 6;

/// Averages the pixels around each one, weighted by how near they are and by how like it they look.
#[kernel]
fn bilateral(input: &Image2d<Float4>, output: &mut Image2d<Float4>, distance_sigma: Float, colour_sigma: Float) {
    let at = dispatch_id().xy();
    let last = dispatch_size().xy().cast::<i32>() - 1;
    let centre = input.read(at);
    let mut sum = float3(0.0, 0.0, 0.0);
    let mut total = 0.0;
    for dy in -RADIUS..=RADIUS {
        for dx in -RADIUS..=RADIUS {
            let offset = int2(dx, dy);
            let pixel = input.read((at.cast::<i32>() + offset).clamp(int2(0, 0), last).cast::<u32>());
            let distance = offset.cast::<f32>() / distance_sigma;
            let difference = (pixel - centre) / colour_sigma;
            // A clear pixel's colour is invisible, so it must not leak into its neighbours.
            let weight = pixel.w * (-0.5 * (distance.dot(distance) + difference.dot(difference))).exp();
            sum += pixel.xyz() * weight;
            total += weight;
        }
    }
    let colour = if total > 0.0 { sum / total } else { centre.xyz() };
    output.write(at, float4(colour.x, colour.y, colour.z, centre.w));
}

fn main() -> umbel::Result<()> {
    let [_, from, to] = &env::args_os().collect::<Vec<_>>()[..] else {
        eprintln!("usage: filter IN OUT, where each is a PNG or JPEG file");
        exit(2);
    };
    let device = Device::best()?;
    let input = device.load_image(from)?;
    let output = device.image(input.format(), input.size())?;

    let start = Instant::now();
    device.compile(bilateral)?.dispatch(input.size(), &input, &output, 3.0, 0.12)?;
    device.wait()?;
    let ([width, height], time) = (input.size(), start.elapsed());

    output.save(to)?;
    println!("filtered {width} x {height} pixels on {} in {time:.0?}, compiling included", device.info().id);
    Ok(())
}
