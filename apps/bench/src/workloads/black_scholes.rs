//! Prices European options: bound by `exp`, `ln` and division.

use umbel::prelude::*;

use crate::job::Job;

const RATE: f32 = 0.02;
const VOLATILITY: f32 = 0.3;

/// The normal distribution's cumulative function, by formula 26.2.17 of Abramowitz and Stegun.
#[callable]
fn cdf(d: Float) -> Float {
    let k = 1.0 / (1.0 + 0.2316419 * d.abs());
    let series = k * (0.31938153 + k * (-0.35656378 + k * (1.7814779 + k * (-1.821256 + k * 1.3302745))));
    let tail = 0.3989423 * (-0.5 * d * d).exp() * series;
    if d > 0.0 { 1.0 - tail } else { tail }
}

#[kernel(fast_math)]
fn price(spot: &[f32], strike: &[f32], years: &[f32], call: &mut [f32], put: &mut [f32]) {
    let i = dispatch_id().x;
    let (spot, strike, years) = (spot[i], strike[i], years[i]);
    let spread = VOLATILITY * years.sqrt();
    let d1 = ((spot / strike).ln() + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread;
    let discounted = strike * (-RATE * years).exp();
    let value = spot * cdf(d1) - discounted * cdf(d1 - spread);
    call[i] = value;
    put[i] = value - spot + discounted;
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let n: usize = job.param("n")?;
    let (spot, strike, years) = (job.input("spot")?, job.input("strike")?, job.input("years")?);
    let (call, put) = (job.device.buffer(n)?, job.device.buffer(n)?);
    job.time(|| job.device.compile(price), |price| price.dispatch(n, &spot, &strike, &years, &call, &put))?;
    job.output("call", &[n], call.to_vec()?)?;
    job.output("put", &[n], put.to_vec()?)
}
