//! Draws a gradient in sRGB: `cargo run --release --example fill -- [OUT]`.

use umbel::prelude::*;

#[callable]
fn to_srgb(x: Float) -> Float {
    if x <= 0.0031308 { 12.92 * x } else { 1.055 * x.powf(1.0 / 2.4) - 0.055 }
}

#[kernel]
fn fill(image: &mut Image2d<Float4>) {
    let coord = dispatch_id().xy();
    let rg = coord.cast::<f32>() / dispatch_size().xy().cast::<f32>();
    image.write(coord, float4(to_srgb(rg.x), to_srgb(rg.y), 1.0, 1.0));
}

fn main() -> umbel::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("fill.png".into());
    let device = Device::best()?;
    let image = device.image(Format::Rgba8Unorm, [1024, 1024])?;
    device.compile(fill)?.dispatch(image.size(), &image)?;
    image.save(&path)?;
    println!("drew {} on {}", path.display(), device.info().id);
    Ok(())
}
