//! Compares a tape's gradient with central differences.

use umbel_ir::{Constant, Scalar};

use super::Tape;
use crate::{
    Result,
    error::require,
    raw::{Argument, Array},
};

/// The most floats of an input that are moved.
const SAMPLES: usize = 64;

/// Where a gradient and central differences disagree the most.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct GradientCheck {
    /// How far apart they are there, over the greatest magnitude of either anywhere. Infinite if either is not finite.
    pub error: f64,
    /// The input's element, counted with the last axis fastest.
    pub element: usize,
    /// The float's offset in that element, in bytes.
    pub offset: u32,
    /// What the tape gave.
    pub derivative: f64,
    /// What the central difference gave.
    pub difference: f64,
}

/// The offset and type of each float in an element.
fn floats(array: &Array) -> Vec<(usize, Scalar)> {
    let mut floats = vec![];
    array
        .element()
        .layout()
        .for_each_scalar(&mut |offset, ty| floats.extend(ty.is_float().then_some((offset as usize, ty))));
    floats
}

fn sum(array: &Array) -> Result<f64> {
    let (floats, bytes) = (floats(array), array.to_bytes()?);
    let elements = bytes.chunks(array.element().size().max(1) as usize);
    Ok(elements.flat_map(|element| floats.iter().map(|&(at, ty)| Constant::read(ty, &element[at..]).float())).sum())
}

/// Checks the gradient by `input` of the sum of what `record` gives, moving up to 64 of its floats by `step` each way.
/// `record` runs many times, and must reset whatever else it changes. `input` is left as it was.
pub fn check_gradient(
    input: &Array,
    step: f64,
    mut record: impl FnMut(&mut Tape) -> Result<Array>,
) -> Result<GradientCheck> {
    let (stream, original) = (input.device().default_stream(), input.to_bytes()?);
    let outcome = compare(input, &original, step, &mut record);
    input.write(stream, &original).and(outcome)
}

fn compare(
    input: &Array,
    original: &[u8],
    step: f64,
    record: &mut dyn FnMut(&mut Tape) -> Result<Array>,
) -> Result<GradientCheck> {
    let (device, floats, mut bytes) = (input.device(), floats(input), original.to_vec());
    let mut tape = Tape::new(device);
    tape.watch(Argument::Array(input))?;
    let output = record(&mut tape)?;
    let gradient = tape.backward(&[(Argument::Array(&output), None)])?.of(Argument::Array(input))?.to_bytes()?;

    let (count, mut samples) = (input.len() * floats.len(), vec![]);
    for sample in 0..count.min(SAMPLES) {
        // One from each stretch of the input, at a place in it that moves on, so that every field has its turn.
        let stretch = |sample: usize| sample * count / count.min(SAMPLES);
        let position = stretch(sample) + sample % (stretch(sample + 1) - stretch(sample));
        let (element, (offset, ty)) = (position / floats.len(), floats[position % floats.len()]);
        let at = element * input.element().size() as usize + offset;
        let value = Constant::read(ty, &original[at..]);
        let [low, high] = [-step, step].map(|step| Constant::from_float(ty, value.float() + step));
        require!(low.float() < high.float(), "a step of {step:e} does not move the {ty} {:e}", value.float());
        let mut output_at = |moved: Constant| {
            moved.write(&mut bytes[at..]);
            input.write(device.default_stream(), &bytes)?;
            sum(&record(&mut Tape::new(device))?)
        };
        let difference = (output_at(high)? - output_at(low)?) / (high.float() - low.float());
        value.write(&mut bytes[at..]);
        let derivative = Constant::read(ty, &gradient[at..]).float();
        samples.push(GradientCheck {
            error: (derivative - difference).abs(),
            element,
            offset: offset as u32,
            derivative,
            difference,
        });
    }
    let magnitudes = samples.iter().flat_map(|sample| [sample.derivative.abs(), sample.difference.abs()]);
    let scale = magnitudes.fold(f64::MIN_POSITIVE, f64::max);
    for sample in &mut samples {
        sample.error = if sample.error.is_finite() { sample.error / scale } else { f64::INFINITY };
    }
    Ok(samples.into_iter().max_by(|a, b| a.error.total_cmp(&b.error)).unwrap_or_default())
}
