use std::sync::Arc;

use umbel_runtime::{Config, Context, DeviceKind, Error};

use crate::{probe::Probe, refused};

fn context() -> Context {
    let probes = [
        Probe { name: "slow", kind: DeviceKind::SoftwareGpu, ..Probe::default() },
        Probe { name: "broken", kind: DeviceKind::DiscreteGpu, fails_to_open: true, ..Probe::default() },
        Probe { name: "fast", kind: DeviceKind::Cpu, ..Probe::default() },
    ];
    probes.into_iter().fold(Context::empty(), |context, probe| context.with_backend(Arc::new(probe)))
}

#[test]
fn the_best_device_is_the_first_by_kind_that_opens() {
    if std::env::var_os("UMBEL_DEVICE").is_some() {
        return eprintln!("skipped: UMBEL_DEVICE is set");
    }
    assert_eq!(context().best_device(&Config::new()).unwrap().info().id, "fast");
    refused(context().best_device(&Config::new().with("speed", 11)), &["no option `speed`"]);
    let broken = Context::empty().with_backend(Arc::new(Probe { fails_to_open: true, ..Probe::default() }));
    refused(broken.best_device(&Config::new()), &["no device is available", "probe: its driver is missing"]);
}

#[test]
fn wrong_names_and_options_are_named() {
    let open = |name, config| context().create_device(name, &config);
    refused(open("fsat", Config::new()), &["`fsat`", r#"["slow", "broken", "fast"]"#]);
    refused(open("fast:3", Config::new()), &[":3`"]);
    refused(open("fast", Config::new().with("cache_size", "big")), &["`cache_size` cannot be `big`"]);
    assert_eq!(open("broken", Config::new()), Err(Error::Unavailable("its driver is missing".into())));
}
