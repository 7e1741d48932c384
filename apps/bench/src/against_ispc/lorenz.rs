//! Follows the Lorenz system from many starts by the classical Runge-Kutta method, in `f64`: bound by registers.

use umbel::prelude::*;

use super::{Case, Launch, addresses, check_sample, random};

const STEPS: u32 = 400;
const DT: f64 = 0.002;

#[callable]
fn slope(p: Double3) -> Double3 {
    double3(10.0 * (p.y - p.x), p.x * (28.0 - p.z) - p.y, p.x * p.y - 8.0 / 3.0 * p.z)
}

#[kernel(fast_math)]
fn integrate(starts: &[DVec3], ends: &mut [DVec3]) {
    let i = dispatch_id().x;
    let mut p = starts[i];
    for _ in 0..STEPS {
        let k1 = slope(p);
        let k2 = slope(p + k1 * (DT / 2.0));
        let k3 = slope(p + k2 * (DT / 2.0));
        let k4 = slope(p + k3 * DT);
        p += (k1 + k2 * 2.0 + k3 * 2.0 + k4) * (DT / 6.0);
    }
    ends[i] = p;
}

fn plain(start: DVec3) -> DVec3 {
    let slope = |p: DVec3| DVec3::new(10.0 * (p.y - p.x), p.x * (28.0 - p.z) - p.y, p.x * p.y - 8.0 / 3.0 * p.z);
    (0..STEPS).fold(start, |p, _| {
        let k1 = slope(p);
        let k2 = slope(p + k1 * (DT / 2.0));
        let k3 = slope(p + k2 * (DT / 2.0));
        p + (k1 + k2 * 2.0 + k3 * 2.0 + slope(p + k3 * DT)) * (DT / 6.0)
    })
}

pub fn prepare(device: &Device, n: usize) -> anyhow::Result<Case> {
    let starts = random(n, |rng| DVec3::new(rng.f64(), rng.f64(), rng.f64()) * 20.0);
    let (input, ends) = (device.buffer_from(&starts)?, device.buffer(n)?);
    let (shader, out) = (device.compile(integrate)?, ends.clone());
    let buffers = addresses([input.native_handle(), ends.native_handle()])?;
    Ok(Case {
        umbel: Box::new(move || shader.dispatch(n, &input, &ends)),
        ispc: vec![Launch { function: "integrate", items: n, extent: n, buffers }],
        check: Box::new(move || {
            check_sample(&out.to_vec()?, |index| plain(starts[index]), |a, b| a.distance(*b) < 1e-8)?;
            Ok(out.fill(DVec3::ZERO)?)
        }),
    })
}
