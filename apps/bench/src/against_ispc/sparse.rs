//! A sparse matrix in compressed rows times a vector: ragged loops and gathers.

use umbel::prelude::*;

use super::{Case, Launch, addresses, check_sample, random};

/// How far from the diagonal an entry may lie.
const BAND: u32 = 2000;

#[kernel(fast_math)]
fn multiply(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], y: &mut [f32]) {
    let row = dispatch_id().x;
    let mut sum = 0.0;
    for entry in starts[row]..starts[row + 1] {
        sum += values[entry] * x[columns[entry]];
    }
    y[row] = sum;
}

pub fn prepare(device: &Device, n: usize) -> anyhow::Result<Case> {
    let (mut starts, mut columns, mut rng) = (vec![0], Vec::new(), fastrand::Rng::with_seed(1));
    for row in 0..n as u32 {
        let (first, near) = (columns.len(), row.saturating_sub(BAND)..(row + BAND).min(n as u32));
        columns.extend((0..rng.u32(4..=24)).map(|_| rng.u32(near.clone())));
        columns[first..].sort_unstable();
        starts.push(columns.len() as u32);
    }
    let (values, x) = (random(columns.len(), fastrand::Rng::f32), random(n, fastrand::Rng::f32));
    let (a, b) = (device.buffer_from(&starts)?, device.buffer_from(&columns)?);
    let (c, d, y) = (device.buffer_from(&values)?, device.buffer_from(&x)?, device.buffer(n)?);
    let (shader, out) = (device.compile(multiply)?, y.clone());
    let buffers =
        addresses([a.native_handle(), b.native_handle(), c.native_handle(), d.native_handle(), y.native_handle()])?;
    Ok(Case {
        umbel: Box::new(move || shader.dispatch(n, &a, &b, &c, &d, &y)),
        ispc: vec![Launch { function: "multiply", items: n, extent: n, buffers }],
        check: Box::new(move || {
            let term = |entry: u32| values[entry as usize] * x[columns[entry as usize] as usize];
            let plain = |row: usize| (starts[row]..starts[row + 1]).map(term).sum();
            check_sample(&out.to_vec()?, plain, |a: &f32, b| (a - b).abs() < 1e-5)?;
            Ok(out.fill(0.0)?)
        }),
    })
}
