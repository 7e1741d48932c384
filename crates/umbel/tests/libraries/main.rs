//! The libraries against plain Rust, on the device that `UMBEL_DEVICE` names, by default `cpu`.

mod algorithms;
mod canvas;
mod checks;
mod constraints;
mod export;
mod grid;
mod handles;
mod random;
mod sph;
#[cfg(target_os = "linux")]
mod window;

use checks::*;
