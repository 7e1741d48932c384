//! The suite and the random programs on the devices that run on the host.
//!
//! `UMBEL_SEEDS=START..END` and `UMBEL_CASES=TEXT` replace each test's own choice of seeds and of cases.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ops::Range,
    sync::Arc,
};

use umbel_conformance::{
    Outcome, Summary,
    random::{self, Features, Program},
    run_suite,
};
use umbel_cpu::Cpu;
use umbel_ir::{InstKind, Root, Scalar};
use umbel_reference::ReferenceBackend;
use umbel_runtime::{Config, Context, Device, Error};

fn try_open(name: &str, option: &str, value: impl ToString) -> Result<Device, Error> {
    let context = Context::empty().with_backend(Arc::new(ReferenceBackend)).with_backend(Arc::new(Cpu));
    context.create_device(name, &Config::new().with("cache_dir", "off").with(option, value.to_string()))
}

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
    let reference = try_open("reference", "warp_size", device.info().warp_size).unwrap();
    expect_all_passed(random::run(device, &reference, seeds(usual), 2, &mut print_unless_passed));
}

fn conforms(device: &Device, usual: &[&str]) {
    let chosen = env::var("UMBEL_CASES").ok();
    for filter in chosen.as_deref().map_or(usual.to_vec(), |filter| vec![filter]) {
        expect_all_passed(run_suite(device, filter, &mut print_unless_passed));
    }
}

const EVERYTHING: &[&str] = &[""];
/// The cases whose code depends most on the number of lanes, and on the instruction set.
const LANE_CASES: &[&str] =
    &["control/", "threads/", "faults/", "warps/u32", "warps/bool", "buffers/neighbouring", "rays/in_any"];
const ISA_CASES: &[&str] = &["/varying", "buffers/", "grids/", "accuracy/pow", "rays/"];

/// The tests of one device, if this machine has it.
macro_rules! devices {
    ($($module:ident: $name:literal $option:literal = $value:literal, $cases:expr, $seeds:expr;)*) => {$(
        mod $module {
            use super::*;

            fn with_device(test: impl FnOnce(&Device)) {
                match try_open($name, $option, $value) {
                    Err(Error::Unavailable(why)) if why.contains("does not run") => println!("skipped: {why}"),
                    device => test(&device.unwrap()),
                }
            }

            #[test]
            fn suite() {
                with_device(|device| conforms(device, $cases));
            }

            #[test]
            fn random_programs() {
                with_device(|device| agrees(device, $seeds));
            }
        }
    )*};
}

devices! {
    lowered_reference: "reference" "lowered" = true, EVERYTHING, 0..250;
    cpu: "cpu" "isa" = "native", EVERYTHING, 1000..1060;
    cpu_4_lanes: "cpu" "lanes" = 4, LANE_CASES, 2000..2012;
    cpu_8_lanes: "cpu" "lanes" = 8, LANE_CASES, 3000..3012;
    cpu_16_lanes: "cpu" "lanes" = 16, LANE_CASES, 4000..4012;
    cpu_32_lanes: "cpu" "lanes" = 32, LANE_CASES, 5000..5012;
    cpu_avx2: "cpu" "isa" = "avx2", ISA_CASES, 6000..6012;
    cpu_sse2: "cpu" "isa" = "sse2", ISA_CASES, 7000..7012;
}

#[test]
fn reference_passes_the_suite() {
    conforms(&try_open("reference", "lowered", false).unwrap(), EVERYTHING);
}

#[test]
fn random_programs_are_valid_and_repeatable() {
    for seed in seeds(0..300) {
        let program = Program::generate(seed, &Features::default());
        umbel_ir::verify(program.kernel()).unwrap_or_else(|error| panic!("{error}\n{program}"));
        assert_eq!(program.kernel(), Program::generate(seed, &Features::default()).kernel());
    }
}

#[test]
fn random_programs_use_every_type_shared_memory_and_barriers() {
    let mut programs = BTreeMap::<String, u32>::new();
    for seed in 0..100 {
        let (program, mut used) = (Program::generate(seed, &Features::default()), BTreeSet::new());
        program.kernel().main.body.for_each_inst(&mut |inst| {
            let is_shared = inst.kind.place().is_some_and(|place| matches!(place.root, Root::Shared(_)));
            used.extend(match inst.kind {
                InstKind::Op(..) => Some(inst.results[0].ty.name()),
                InstKind::Barrier => Some("barrier"),
                InstKind::Warp(..) => Some("warp"),
                _ => is_shared.then_some("shared"),
            });
        });
        used.into_iter().for_each(|name| *programs.entry(name.into()).or_default() += 1);
    }
    for name in Scalar::ALL.map(Scalar::name).into_iter().chain(["barrier", "warp", "shared"]) {
        assert!(programs.get(name) >= Some(&5), "too few programs use `{name}`: {programs:?}");
    }
}

#[test]
fn rays_hit_to_the_bit_as_on_reference() {
    use umbel_lang::prelude::*;

    let hits = |device: Device| -> Result<Vec<Hit>, Error> {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut point = || Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0;
        let vertices: Vec<_> = (0..102).map(|_| point()).collect();
        let triangles: Vec<_> = (0..100).map(|k| UVec3::new(0, 1, 2) + k).collect();
        let scene = device.acceleration_structure();
        let mesh = scene.add_mesh(&device.buffer_from(&vertices)?, &device.buffer_from(&triangles)?)?;
        let transform = Mat4::from_scale_rotation_translation(point(), Quat::from_scaled_axis(point()), point());
        scene.build(&device.buffer_from(&[Instance::new(mesh), Instance { transform, ..Instance::new(mesh) }])?)?;
        // At the vertices, where several triangles are as near, and then side by side.
        let ray =
            |k: usize| Ray::new(Vec3::ONE, vertices[k.min(101)] - 1.0 + point() * if k < 102 { 0.0 } else { 0.03 });
        let (rays, hits) = (device.buffer_from(&(0..200).map(ray).collect::<Vec<_>>())?, device.buffer(200)?);
        let trace = kernel_fn!(
            |hits: &mut [Hit]| hits[dispatch_id().x] = scene.capture().closest_hit(rays[dispatch_id().x], 1)
        );
        device.compile(trace)?.dispatch(200, &hits)?;
        hits.to_vec()
    };
    let wanted = hits(try_open("reference", "lowered", false).unwrap()).unwrap();
    assert!(wanted.iter().filter(|hit| hit.found).count() > 100);
    assert_eq!(hits(try_open("reference", "lowered", true).unwrap()).unwrap(), wanted);
    for device in ["native", "avx2", "sse2"].into_iter().filter_map(|isa| try_open("cpu", "isa", isa).ok()) {
        assert_eq!(hits(device).unwrap(), wanted);
    }
}
