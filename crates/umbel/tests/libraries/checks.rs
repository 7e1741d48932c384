//! The device that tests run on, and their assertions.

use std::{env, fmt::Debug};

use umbel::{Config, Context, Device};

pub fn device() -> Device {
    let name = env::var("UMBEL_DEVICE").unwrap_or_else(|_| "cpu".into());
    // Many of the objects share kernels.
    let cache = env::var("UMBEL_CACHE_DIR").unwrap_or_else(|_| env!("CARGO_TARGET_TMPDIR").into());
    Context::new().create_device(&name, &Config::new().with("cache_dir", cache)).unwrap()
}

/// Whether to test with `f64`, which some GPUs lack.
pub fn has_f64(device: &Device) -> bool {
    !device.info().properties.contains(&("f64".into(), "no".into()))
}

/// Whether to take long inputs. Software that imitates a GPU gets them only with `UMBEL_LONG_TESTS`.
pub fn is_quick(device: &Device) -> bool {
    let is_real = device.info().kind >= umbel::DeviceKind::Cpu && !device.info().name.contains("stand-in");
    is_real || env::var_os("UMBEL_LONG_TESTS").is_some()
}

/// Whether to skip a test of thousands of steps.
pub fn is_too_slow(device: &Device) -> bool {
    if !is_quick(device) {
        println!("skipped on so slow a device: set UMBEL_LONG_TESTS to run it");
    }
    !is_quick(device)
}

#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(found: &[T], wanted: &[T]) {
    assert_eq!(found.len(), wanted.len());
    if let Some(at) = found.iter().zip(wanted).position(|(found, wanted)| found != wanted) {
        panic!("element {at} of {} is {:?}, not {:?}", found.len(), found[at], wanted[at]);
    }
}

#[track_caller]
pub fn assert_refused<T>(result: umbel::Result<T>, words: &str) {
    let message = result.err().expect("it should be refused").to_string();
    assert!(message.contains(words), "`{message}` does not say `{words}`");
}
