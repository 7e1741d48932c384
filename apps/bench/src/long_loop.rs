//! What reverse mode costs through a loop whose length is known only at run time.

use anyhow::{Result, ensure};
use umbel::prelude::*;

use crate::libraries::{ROUNDS, seconds};

const THREADS: usize = 256;

/// The angle of a damped pendulum after three seconds, from its angle and speed at the start.
#[callable]
fn swing(start: Float2, steps: UInt) -> Float {
    let (mut angle, mut speed) = (start.x, start.y);
    let dt = 3.0 / steps.cast::<f32>();
    for _ in 0..steps {
        speed -= dt * (9.8 * angle.sin() + 0.2 * speed * speed.abs());
        angle += dt * speed;
    }
    angle
}

#[kernel]
fn value(starts: &[Vec2], steps: UInt, out: &mut [f32]) {
    let i = dispatch_id().x;
    out[i] = swing(starts[i], steps);
}

#[kernel]
fn by_reverse_mode(starts: &[Vec2], steps: UInt, out: &mut [f32]) {
    let i = dispatch_id().x;
    out[i] = gradient(|start| swing(start, steps), starts[i]).x;
}

#[kernel]
fn by_forward_mode(starts: &[Vec2], steps: UInt, out: &mut [f32]) {
    let i = dispatch_id().x;
    out[i] = jvp(|start| swing(start, steps), starts[i], float2(1.0, 0.0)).1;
}

/// Takes turns with the function and its gradient, and prints the best time of each.
pub fn run(device: &Device, steps: u32) -> Result<()> {
    let starts: Vec<_> = (0..THREADS).map(|i| Vec2::new(0.1 + i as f32 / THREADS as f32, 0.5)).collect();
    let (starts, out) = (device.buffer_from(&starts)?, device.buffer(THREADS)?);
    let (value, reverse) = (device.compile(value)?, device.compile(by_reverse_mode)?);
    let (mut plain, mut derived) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..ROUNDS {
        plain = plain.min(seconds(device, || value.dispatch(THREADS, &starts, steps, &out))?);
        derived = derived.min(seconds(device, || reverse.dispatch(THREADS, &starts, steps, &out))?);
    }
    let slopes = out.to_vec()?;
    device.compile(by_forward_mode)?.dispatch(THREADS, &starts, steps, &out)?;
    let agree = slopes.iter().zip(out.to_vec()?).all(|(reverse, forward)| (reverse - forward).abs() < 1e-3);
    ensure!(agree, "the two modes disagree");
    let (plain, derived) = (plain * 1e3, derived * 1e3);
    println!("{steps} steps: the value {plain:.1} ms, the gradient {derived:.1} ms, ratio {:.1}", derived / plain);
    Ok(())
}
