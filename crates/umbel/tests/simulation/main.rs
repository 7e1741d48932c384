//! The geometry and sparse libraries against plain Rust in `f64`, on the device that `UMBEL_DEVICE` names, by default `cpu`.

#[allow(dead_code, reason = "the libraries' tests use the rest")]
#[path = "../libraries/checks.rs"]
mod checks;
mod fields;
mod files;
mod matrices;
mod meshes;
mod queries;
mod solvers;

use checks::*;

#[track_caller]
fn assert_near(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "{found} is not within {tolerance} of {wanted}");
}
