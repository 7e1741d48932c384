use umbel_lang::prelude::*;
use umbel_runtime::{Device, Format, Limits, raw};

use crate::{device, probe::Probe, refused};

fn limited(lowers: bool, change: impl FnOnce(&mut Limits)) -> Device {
    let mut probe = Probe { lowers, ..Probe::default() };
    change(&mut probe.limits);
    probe.open()
}

#[test]
fn a_kernel_fits_at_each_limit_and_not_past_it() {
    type Setter = fn(&mut Limits, u32);
    let locals = "main { local a: [u32; 100] %i = dispatch_id.x store a[%i * 4 < 100], 1 %v = load a[7 * 4 < 100] store $x[0], %v }";
    let cases: [(&str, u32, Setter, &str); 7] = [
        ("block_threads", 64, |limits, n| limits.block_threads = n, "block_size 8 8 1 main {}"),
        ("block_size", 8, |limits, n| limits.block_size[2] = n, "block_size 1 1 8 main {}"),
        (
            "shared_size",
            44,
            |limits, n| limits.shared_size = n,
            "block_size 1 1 1 shared a: u8 shared b: [f32; 10] main {}",
        ),
        (
            "resources",
            2,
            |limits, n| limits.resources = n,
            "param $a: buffer u8 param $b: u8 param $c: buffer u8 main {}",
        ),
        ("argument_size", 16, |limits, n| limits.argument_size = n, "param $a: u8 param $b: f64 main {}"),
        ("local_size", 400, |limits, n| limits.local_size = n, &format!("param $x: mut buffer u32 {locals}")),
        // With an image nothing is compiled yet.
        (
            "local_size",
            400,
            |limits, n| limits.local_size = n,
            &format!("param $x: mut buffer u32 param $y: image 2 f32 {locals}"),
        ),
    ];
    for (name, needed, set, text) in cases {
        for lowers in [false, true] {
            let compile = |limit| {
                raw::Shader::new(
                    &limited(lowers, |limits| set(limits, limit)),
                    format!("kernel k {text}").parse().unwrap(),
                )
            };
            compile(needed).unwrap();
            let parts = [format!("kernel `k` needs {needed} "), format!("allows {} (its limit `{name}`)", needed - 1)];
            refused(compile(needed - 1), &[&parts[0], &parts[1], "at <text>:1:1"]);
        }
    }
}

#[test]
fn resources_past_a_limit_are_refused() {
    let small = limited(false, |limits| (limits.buffer_size, limits.image_extent) = (400, 16));
    small.buffer::<f32>(100).unwrap();
    refused(small.buffer::<f32>(101), &["404 bytes", "`buffer_size`"]);
    refused(small.image::<Float>(Format::R8Unorm, [1, 17]), &["[1, 17]", "`image_extent`"]);

    let device = device();
    refused(device.buffer::<u8>(1 << 32), &["4294967296 elements", "u32"]);
    refused(device.array::<u8, 2>([1 << 16, 1 << 16]), &["4294967296 elements"]);
    refused(device.array::<u8, 4>([usize::MAX, 0, 1, 1]), &["an axis"]);
    refused(device.array::<u8, 4>([u32::MAX as usize; 4]), &["an array"]);
    refused(device.image::<Float>(Format::R8Unorm, [1 << 16; 2]), &["an image", "4294967296"]);
    assert!(device.array::<u8, 4>([0, 1 << 31, 1 << 31, 1 << 31]).unwrap().transpose().to_vec().unwrap().is_empty());
}

#[test]
fn a_binding_past_the_limit_is_refused() {
    #[kernel]
    fn copy(from: &[u32], to: &mut [u32]) {
        to[0] = from[0];
    }
    let device = limited(false, |limits| limits.binding_size = 40);
    let (copy, buffer) = (device.compile(copy).unwrap(), device.buffer(100).unwrap());
    let part = |range| buffer.slice(range).unwrap();
    copy.dispatch(1, &part(0..10), &part(90..100)).unwrap();
    refused(copy.dispatch(1, &part(0..11), &part(90..100)), &["`from`", "44 bytes", "`binding_size`"]);
    refused(copy.dispatch(1, &part(0..10), &part(1..11)), &["together cover 44 bytes", "`binding_size`"]);
}
