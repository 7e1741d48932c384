//! The runtime, on the reference device and on a probe round it.

mod arrays;
mod bindless;
mod buffers;
mod cache;
mod context;
mod dispatch;
mod events;
mod extension;
mod graphs;
#[cfg(feature = "image-files")]
mod image_files;
mod images;
mod limits;
mod probe;
mod profiles;
mod sanitizer;
mod saved;
mod saved_callable;
mod streams;
mod tapes;
mod validation;
mod versions;

use std::fmt::Debug;

use umbel_runtime::{Config, Device, Result};

fn device() -> Device {
    probe::Probe::default().open()
}

fn device_with(options: &[(&str, &str)]) -> Device {
    let config = Config::new().with("cache_dir", "off");
    probe::Probe::default().open_with(&options.iter().fold(config, |config, (key, value)| config.with(*key, value)))
}

/// Asserts that the result is an error whose text has each of `parts`.
#[track_caller]
fn refused<T: Debug>(result: Result<T>, parts: &[&str]) {
    let text = result.expect_err("this should be refused").to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "`{text}` lacks one of {parts:?}");
}
