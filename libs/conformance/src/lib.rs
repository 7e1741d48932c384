//! Tests for any device: a suite of named cases, and [`random`] programs to compare with the reference. It depends on
//! the runtime and the language, and names no back end. Start reading at [`run_suite`] and [`random::run`].

mod outcome;
pub mod random;

pub use outcome::{Outcome, Summary};

use umbel_runtime::Device;

/// Runs the cases whose names contain `filter`, and tells `report` of each.
pub fn run_suite(device: &Device, filter: &str, report: &mut dyn FnMut(&str, &Outcome)) -> Summary {
    let mut summary = Summary::default();
    if "dispatch/nothing".contains(filter) {
        let outcome = Outcome::of(|| {
            let kernel = "main {}".parse().unwrap();
            umbel_runtime::raw::Shader::new(device, kernel)?.dispatch(device.default_stream(), [1; 3], &[])?;
            Ok(device.wait()?)
        });
        summary.count(&outcome);
        report("dispatch/nothing", &outcome);
    }
    summary
}
