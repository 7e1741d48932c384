//! The runtime, on the reference device and on a probe round it.

mod arrays;
mod buffers;
mod cache;
mod context;
mod dispatch;
mod extension;
#[cfg(feature = "image-files")]
mod image_files;
mod images;
mod limits;
mod probe;
mod streams;

use std::fmt::Debug;

use umbel_runtime::{Device, Result};

fn device() -> Device {
    probe::Probe::default().open()
}

/// Asserts that the result is an error whose text has each of `parts`.
#[track_caller]
fn refused<T: Debug>(result: Result<T>, parts: &[&str]) {
    let text = result.expect_err("this should be refused").to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "`{text}` lacks one of {parts:?}");
}
