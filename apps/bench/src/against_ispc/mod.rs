//! Times six everyday kernels on `cpu` and in ISPC. Each file here has one in the language and in plain Rust, with its
//! ISPC beside it. Both sides use the same memory and every core, and each one's answer is checked.

mod blur;
mod hash;
mod lattice;
mod lorenz;
mod peer;
mod sparse;
mod warp;

use std::{fmt::Debug, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use umbel::{Device, NativeResource};

use self::peer::{Build, Launch};

/// One kernel with its inputs.
struct Case {
    umbel: Box<dyn Fn() -> umbel::Result<()>>,
    /// The same work for ISPC, on memory that `umbel` keeps alive.
    ispc: Vec<Launch>,
    /// Compares the outputs with plain Rust's, and then clears them.
    check: Box<dyn Fn() -> Result<()>>,
}

struct Everyday {
    name: &'static str,
    ispc: &'static str,
    /// The elements along each axis.
    extent: usize,
    prepare: fn(&Device, usize) -> Result<Case>,
}

const ALL: [Everyday; 6] = [
    Everyday { name: "lattice", ispc: include_str!("lattice.ispc"), extent: 100, prepare: lattice::prepare },
    Everyday { name: "sparse", ispc: include_str!("sparse.ispc"), extent: 1_000_003, prepare: sparse::prepare },
    Everyday { name: "blur", ispc: include_str!("blur.ispc"), extent: 2000, prepare: blur::prepare },
    Everyday { name: "hash", ispc: include_str!("hash.ispc"), extent: 2_000_003, prepare: hash::prepare },
    Everyday { name: "lorenz", ispc: include_str!("lorenz.ispc"), extent: 50_003, prepare: lorenz::prepare },
    Everyday { name: "warp", ispc: include_str!("warp.ispc"), extent: 2000, prepare: warp::prepare },
];

fn addresses<const N: usize>(resources: [Option<NativeResource>; N]) -> Result<Vec<u64>> {
    let address = |resource: Option<NativeResource>| resource.map(|resource| resource.handle + resource.offset);
    resources.into_iter().map(address).collect::<Option<_>>().context("the device's memory has no address")
}

fn random<T>(len: usize, mut draw: impl FnMut(&mut fastrand::Rng) -> T) -> Vec<T> {
    let mut generator = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| draw(&mut generator)).collect()
}

/// Checks the first and the last elements, and some thousands between.
fn check_sample<T: Debug>(found: &[T], wanted: impl Fn(usize) -> T, agree: impl Fn(&T, &T) -> bool) -> Result<()> {
    for at in (0..found.len()).step_by((found.len() / 5000) | 1).chain([found.len() - 1]) {
        let (found, wanted) = (&found[at], wanted(at));
        ensure!(agree(found, &wanted), "element {at} is {found:?}, not {wanted:?}");
    }
    Ok(())
}

/// Rounding may move a channel by one level.
fn alike(a: &[u8; 4], b: &[u8; 4]) -> bool {
    a.iter().zip(b).all(|(a, b)| a.abs_diff(*b) <= 1)
}

fn milliseconds(run: impl FnOnce() -> Result<()>) -> Result<f64> {
    let clock = Instant::now();
    run().map(|()| 1e3 * clock.elapsed().as_secs_f64())
}

/// Prints one row, and gives its ratio.
fn compare(device: &Device, kernel: &Everyday, compiler: &Path, rounds: u32) -> Result<f64> {
    let (name, case) = (kernel.name, (kernel.prepare)(device, kernel.extent)?);
    let builds = Build::for_each_target(compiler, kernel.ispc)?;
    let ours = || anyhow::Ok((case.umbel)().and_then(|()| device.wait())?);
    // SAFETY: the launches were written for this source, and the device is idle.
    let theirs = |build: &Build| case.ispc.iter().try_for_each(|launch| unsafe { build.run(launch) });
    let check = |side: &str| {
        (case.check)().with_context(|| format!("the answer of {side} to `{name}` is wrong"))?;
        anyhow::Ok(device.wait()?)
    };
    ours()?;
    check("Umbel")?;
    for build in &builds {
        theirs(build)?;
        check(build.target)?;
    }
    let (mut own, mut best) = (f64::INFINITY, (f64::INFINITY, ""));
    for _ in 0..rounds {
        own = own.min(milliseconds(ours)?);
        for build in &builds {
            let time = milliseconds(|| theirs(build))?;
            if time < best.0 {
                best = (time, build.target);
            }
        }
    }
    println!("{name:<16}{own:>10.2}{:>10.2}{:>8.2}  {}", best.0, best.0 / own, best.1);
    Ok(best.0 / own)
}

pub fn run(compiler: &Path, rounds: u32) -> Result<()> {
    let device = Device::new("cpu")?;
    println!("{}: the best of {rounds} interleaved rounds", device.info().name);
    println!("{:<16}{:>10}{:>10}{:>8}  ISPC's best target", "", "Umbel, ms", "ISPC, ms", "ratio");
    let ratios = ALL.iter().map(|kernel| compare(&device, kernel, compiler, rounds));
    let mean = ratios.product::<Result<f64>>()?.powf(1.0 / ALL.len() as f64);
    println!("{:<36}{mean:>8.2}", "geometric mean");
    Ok(())
}

#[cfg(test)]
mod tests {
    use umbel::Config;

    use super::*;

    #[test]
    fn each_kernel_agrees_with_plain_rust() {
        let device = umbel::Context::new().create_device("cpu", &Config::new().with("cache_dir", "off")).unwrap();
        for kernel in ALL {
            let case = (kernel.prepare)(&device, 37).unwrap();
            (case.umbel)().unwrap();
            (case.check)().unwrap_or_else(|error| panic!("{}: {error}", kernel.name));
            assert!((case.check)().is_err(), "{} accepts zeros", kernel.name);
        }
    }
}
