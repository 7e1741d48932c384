//! Stretches 64-bit keys by rounds of SplitMix64's mixer: products and shifts that are wider than a lane.

use umbel::prelude::*;

use super::{Case, Launch, addresses, check_sample, random};

const ROUNDS: u32 = 12;
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const FIRST: u64 = 0xbf58_476d_1ce4_e5b9;
const SECOND: u64 = 0x94d0_49bb_1331_11eb;

#[kernel]
fn stretch(keys: &[u64], hashes: &mut [u64]) {
    let i = dispatch_id().x;
    let mut hash = keys[i];
    for _ in 0..ROUNDS {
        hash += STEP;
        hash = (hash ^ (hash >> 30)) * FIRST;
        hash = (hash ^ (hash >> 27)) * SECOND;
        hash ^= hash >> 31;
    }
    hashes[i] = hash;
}

fn plain(key: u64) -> u64 {
    (0..ROUNDS).fold(key, |hash, _| {
        let hash = hash.wrapping_add(STEP);
        let hash = (hash ^ (hash >> 30)).wrapping_mul(FIRST);
        let hash = (hash ^ (hash >> 27)).wrapping_mul(SECOND);
        hash ^ (hash >> 31)
    })
}

pub fn prepare(device: &Device, n: usize) -> anyhow::Result<Case> {
    let keys = random(n, |rng| rng.u64(..));
    let (input, hashes) = (device.buffer_from(&keys)?, device.buffer(n)?);
    let (shader, out) = (device.compile(stretch)?, hashes.clone());
    let buffers = addresses([input.native_handle(), hashes.native_handle()])?;
    Ok(Case {
        umbel: Box::new(move || shader.dispatch(n, &input, &hashes)),
        ispc: vec![Launch { function: "stretch", items: n, extent: n, buffers }],
        check: Box::new(move || {
            check_sample(&out.to_vec()?, |index| plain(keys[index]), u64::eq)?;
            Ok(out.fill(0)?)
        }),
    })
}
