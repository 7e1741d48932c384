//! Renders a cloud by marching through a 3D image: `cargo run --release --example volume -- [OUT]`.
//!
//! One kernel builds the density from repeating noise. The other samples it finely along each ray, and in ever coarser
//! mip levels towards the sun, so that a few steps give soft shadows.

use umbel::prelude::*;

const GRID: u32 = 128;
const STEPS: u32 = 160;
/// How much light a density of 1 stops over the width of the volume.
const EXTINCTION: f32 = 45.0;
const SUN: Vec3 = Vec3::new(-0.6, 0.7, -0.39);
/// Outside the volume there is nothing.
const INSIDE: Sampler = Sampler::new(Filter::Trilinear, Address::Zero);

/// The centre and the radius of each billow.
const BILLOWS: [Vec4; 5] = [
    Vec4::new(0.5, 0.45, 0.5, 0.25),
    Vec4::new(0.27, 0.36, 0.5, 0.17),
    Vec4::new(0.73, 0.37, 0.46, 0.18),
    Vec4::new(0.56, 0.66, 0.54, 0.17),
    Vec4::new(0.44, 0.33, 0.28, 0.14),
];

#[kernel]
fn condense(noise: &Image3d<Float>, density: &mut Image3d<Float>) {
    let at = (dispatch_id().cast::<f32>() + 0.5) / GRID as f32;
    let mut depth = -1.0;
    for billow in BILLOWS {
        depth = depth.max(billow.w - at.distance(billow.truncate()));
    }
    for octave in unroll(0..4) {
        let scale = 2.1f32.powi(octave);
        let sample = noise.sample(Sampler::new(Filter::Linear, Address::Repeat), at * (0.3 * scale));
        depth += (sample - 0.5) * (0.13 / scale);
    }
    density.write(dispatch_id(), depth.smoothstep(-0.01, 0.04) * at.y.smoothstep(0.16, 0.26));
}

/// The share of the sun's light that reaches a point.
#[callable]
fn sunlight(density: &Image3d<Float>, at: Float3) -> Float {
    let mut thickness = 0.0;
    for level in 0..5 {
        let step = (level as f32).exp2() * 0.014;
        thickness += density.sample_level(INSIDE, at + SUN.lift() * (1.5 * step), level as f32 * 0.8) * step;
    }
    (-0.45 * EXTINCTION * thickness).exp()
}

#[kernel]
fn render(density: &Image3d<Float>, picture: &mut Image2d<Float4>) {
    let size = dispatch_size().xy().cast::<f32>();
    let screen = (dispatch_id().xy().cast::<f32>() + 0.5 - size * 0.5) / size.y;
    let (eye, direction) = (float3(0.5, 0.5, -1.1), float3(screen.x, -screen.y - 0.02, 1.9).normalize());
    let (low, high) = (-eye / direction, (1.0 - eye) / direction);
    let (near, far) = (low.min(high).max_element(), low.max(high).min_element());

    let mut light = Float3::ZERO;
    let mut clearness = 1.0;
    if near < far {
        let step = (far - near) / STEPS as f32;
        for k in 0..STEPS {
            let at = eye + direction * (near + (k as f32 + 0.5) * step);
            let here = density.sample(INSIDE, at);
            if here > 0.0 {
                let stopped = clearness * (1.0 - (-EXTINCTION * here * step).exp());
                light += (float3(0.84, 0.76, 0.63) * sunlight(density, at) + float3(0.2, 0.26, 0.4) * (0.3 + at.y))
                    * stopped;
                clearness -= stopped;
                if clearness < 0.004 {
                    break;
                }
            }
        }
    }
    let sky = float3(0.06, 0.2, 0.55).lerp(float3(0.45, 0.6, 0.8), screen.y + 0.5);
    picture.write(dispatch_id().xy(), (light + sky * clearness).extend(1.0));
}

fn main() -> umbel::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("volume.png".into());
    let device = Device::best()?;
    let noise = device.image_3d(Format::R8Unorm, [32; 3])?;
    let mut rng = fastrand::Rng::with_seed(7);
    noise.write(&(0..32 * 32 * 32).map(|_| rng.u8(..)).collect::<Vec<_>>())?;

    let density = device.image_with_levels(Format::R16Float, [GRID; 3], 5)?;
    device.compile(condense)?.dispatch(density.size(), &noise, &density)?;
    density.generate_mips()?;
    let picture = device.image(Format::Rgba8Srgb, [800, 600])?;
    device.compile(render)?.dispatch(picture.size(), &density, &picture)?;
    picture.save(&path)?;
    println!("drew {} on {}", path.display(), device.info().id);
    Ok(())
}
