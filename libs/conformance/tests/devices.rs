//! The suite and the random programs on the devices that run on the host.

use std::{env, ops::Range, sync::Arc};

use umbel_conformance::{
    Outcome, Summary,
    random::{self, Features, Program},
};
use umbel_cpu::Cpu;
use umbel_reference::ReferenceBackend;
use umbel_runtime::{Config, Context, Device};

fn open(name: &str, options: &[(&str, &str)]) -> Device {
    let config =
        options.iter().fold(Config::new().with("cache_dir", "off"), |config, (key, value)| config.with(*key, *value));
    let context = Context::empty().with_backend(Arc::new(ReferenceBackend)).with_backend(Arc::new(Cpu));
    context.create_device(name, &config).unwrap()
}

/// `UMBEL_SEEDS=START..END` replaces the usual seeds.
fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var("UMBEL_SEEDS") else { return usual };
    let (start, end) = text.split_once("..").expect("UMBEL_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

fn print_unless_passed(name: &str, outcome: &Outcome) {
    if let Outcome::Failed(why) | Outcome::Skipped(why) = outcome {
        println!("{name}: {why}\n");
    }
}

#[track_caller]
fn expect_all_passed(summary: Summary) {
    assert!(summary.passed > 0 && summary.failed + summary.skipped == 0, "{summary}");
}

fn agrees(device: &Device, usual: Range<u64>) {
    let reference = open("reference", &[("warp_size", &device.info().warp_size.to_string())]);
    expect_all_passed(random::run(device, &reference, seeds(usual), 2, &mut print_unless_passed));
}

#[test]
fn random_programs_are_valid_and_repeatable() {
    for seed in seeds(0..500) {
        let program = Program::generate(seed, &Features::default());
        umbel_ir::verify(program.kernel()).unwrap_or_else(|error| panic!("{error}\n{program}"));
        assert_eq!(program.kernel(), Program::generate(seed, &Features::default()).kernel());
    }
}

#[test]
fn random_programs_survive_lowering() {
    agrees(&open("reference", &[("lowered", "true"), ("warp_size", "8")]), 0..500);
}

#[test]
fn random_programs_agree_on_cpu() {
    agrees(&open("cpu", &[]), 0..100);
}

/// `UMBEL_CASES=TEXT` runs only the cases whose names contain that.
fn conforms(device: &Device) {
    let filter = env::var("UMBEL_CASES").unwrap_or_default();
    expect_all_passed(umbel_conformance::run_suite(device, &filter, &mut print_unless_passed));
}

#[test]
fn suite_on_reference() {
    conforms(&open("reference", &[]));
}

#[test]
fn suite_on_lowered_reference() {
    conforms(&open("reference", &[("lowered", "true"), ("warp_size", "8")]));
}

#[test]
fn suite_on_cpu() {
    conforms(&open("cpu", &[]));
}
