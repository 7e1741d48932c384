//! Fits a small network of sines to a photograph with Adam, and writes the two side by side:
//! `cargo run --release --example fit_image -- IN OUT [--steps N]`.

use std::{path::PathBuf, time::Instant};

use clap::Parser;
use umbel::prelude::*;

/// The neurons in each of the three hidden layers.
const WIDTH: u32 = 32;
/// The inputs and outputs of each layer. Its weights lie row by row, each row followed by its bias.
const LAYERS: [(u32, u32); 4] = [(2, WIDTH), (WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH, 3)];
const BATCH: u32 = 4096;
/// The side of each picture that is written.
const SIDE: u32 = 384;

/// The colour at a point of the unit square.
#[callable]
fn network(weights: &[f32], at: Float2) -> Float3 {
    let mut values = local::<f32>(2);
    values[0] = 2.0 * at.x - 1.0;
    values[1] = 2.0 * at.y - 1.0;
    let mut start: u32 = 0;
    for (inputs, outputs) in LAYERS {
        let mut next = local::<f32>(outputs as usize);
        for neuron in 0..outputs {
            let row = start + neuron * (inputs + 1);
            let mut sum = weights[row + inputs];
            for input in 0..inputs {
                sum += weights[row + input] * values[input];
            }
            next[neuron] = if outputs == WIDTH { sum.sin() } else { sum };
        }
        values = next;
        start += outputs * (inputs + 1);
    }
    float3(values[0], values[1], values[2])
}

#[callable]
fn photo_at(photo: &Image2d<Float4>, at: Float2) -> Float3 {
    photo.read((at * photo.size().cast::<f32>()).cast::<u32>().min(photo.size() - 1)).xyz()
}

#[kernel(fast_math)]
fn measure(weights: &[f32], photo: &Image2d<Float4>, step: UInt, loss: &mut [f32]) {
    // Multiples of two irrational numbers, as fractions of 2³², cover the square evenly.
    let sample = step * BATCH + dispatch_id().x;
    let at = uint2(sample * 3_242_174_889u32, sample * 2_447_445_414u32).cast::<f32>() / 4_294_967_296.0;
    loss[0].fetch_add(network(weights, at).distance_squared(photo_at(photo, at)) / (3 * BATCH) as f32);
}

#[kernel(fast_math)]
fn compare(weights: &[f32], photo: &Image2d<Float4>, picture: &mut Image2d<Float4>) {
    let pixel = dispatch_id().xy();
    let at = ((pixel % SIDE).cast::<f32>() + 0.5) / SIDE as f32;
    let colour = if pixel.x < SIDE { photo_at(photo, at) } else { network(weights, at) };
    picture.write(pixel, float4(colour.x, colour.y, colour.z, 1.0));
}

/// The first layer sets the frequencies. The others keep the spread of their inputs, and the last starts quiet.
fn first_weights() -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    let scales = [14.0, (6.0 / WIDTH as f32).sqrt(), (6.0 / WIDTH as f32).sqrt(), 0.02];
    let layers = LAYERS.into_iter().zip(scales);
    let scales = layers.flat_map(|((inputs, outputs), scale)| (0..outputs * (inputs + 1)).map(move |_| scale));
    scales.map(|scale| scale * (2.0 * random.f32() - 1.0)).collect()
}

#[derive(Parser)]
struct Options {
    /// A PNG or JPEG file.
    from: PathBuf,
    /// Where to write the photograph beside the network's picture.
    to: PathBuf,
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    steps: u32,
}

fn main() -> umbel::Result<()> {
    let Options { from, to, steps } = Options::parse();
    let device = Device::best()?;
    let (photo, weights, loss) = (device.load_image(from)?, device.buffer_from(&first_weights())?, device.buffer(1)?);
    let (measure, mut adam, start) = (device.compile(measure)?, Optimiser::adam(&weights, 0.0)?, Instant::now());
    for step in 0..=steps {
        let mut tape = Tape::new(&device);
        tape.watch(&weights)?;
        tape.fill(&loss, 0.0)?;
        measure.record(&mut tape, BATCH, &weights, &photo, step, &loss)?;
        adam.set_rate(0.02 * f64::from(steps - step) / f64::from(steps))?;
        adam.step(&tape.backward(&loss)?.of(&weights)?)?;
        if step % 250 == 0 {
            println!("step {step:4}: {:.1} dB after {:.1?}", -10.0 * loss.to_vec()?[0].log10(), start.elapsed());
        }
    }
    let picture = device.image(Format::Rgba8Unorm, [2 * SIDE, SIDE])?;
    device.compile(compare)?.dispatch(picture.size(), &weights, &photo, &picture)?;
    picture.save(to)
}
