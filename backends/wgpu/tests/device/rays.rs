//! The option `rays`.

use umbel_conformance::{Outcome, run_suite};
use umbel_runtime::Error;

use crate::harness::{API, context, open, uncached};

#[test]
fn hardware_rays_pass_the_suite() {
    let Some(usual) = open(&uncached()) else { return };
    assert!(usual.info().properties.contains(&("rays".into(), "software".into())));
    let wrong = context().create_device(API, &uncached().with("rays", "fast")).unwrap_err();
    assert!(wrong.to_string().contains("`software` or `hardware`"), "{wrong}");

    let device = match context().create_device(API, &uncached().with("rays", "hardware")) {
        Err(error @ Error::Unsupported { .. }) if std::env::var_os("UMBEL_TEST_WGPU").is_none() => {
            return println!("skipped: {error}");
        }
        opened => opened.unwrap(),
    };
    assert!(device.info().properties.contains(&("rays".into(), "hardware".into())));
    let summary = run_suite(&device, "rays/", &mut |case, outcome| assert_eq!(*outcome, Outcome::Passed, "{case}"));
    assert!(summary.passed > 0);
}
