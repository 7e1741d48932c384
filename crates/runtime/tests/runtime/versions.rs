//! Files that the first release saved. They must never be saved again: every release has to open them as they are.

use std::sync::{Arc, Mutex};

use umbel_lang::{
    prelude::*,
    signature::{Read, Uniform, Write},
};
use umbel_runtime::{Format, Printed, SavedCallable, SavedKernel, raw::ir::Op};

use crate::{device, refused, saved::VERSION_1};

/// Saved from:
///
/// ```text
/// fn resources(slots: &Bindless, scene: &Accel, points: &Soa<Vec2>, bytes: &Bytes, sampler: Sampler, out: &mut [f32]) {
///     out[0] = slots.buffer::<Vec2>(0)[1].y;
///     out[1] = slots.image::<Float>(1).sample(sampler, Vec2::new(1.5, 0.5));
///     out[2] = slots.image::<Float>(1).read_level([0, 0], 1);
///     let ray = RayExpr::new(Vec3::new(0.25, 0.5, 3.0), Vec3::NEG_Z);
///     let hit = scene.closest_hit(ray, 0xff);
///     out[3] = hit.t + 10.0 * hit.uv.y + 100.0 * hit.id as f32;
///     let query = scene.query(ray, 0xff);
///     while query.proceed() {
///         query.commit();
///     }
///     out[4] = query.hit().t + scene.any_hit(ray, 0xff) as u32 as f32;
///     out[5] = points[1].x + bytes.load::<f32>(4);
///     out[6] = warp_sum(out[5]).exp2();
///     println!("{:.1} of {}", out[6], out.len());
///     assert!(out.len() == 7, "{} are too many", out.len());
/// }
/// ```
const RESOURCES_1: &[u8] = include_bytes!("../files/version-1-resources.umbel");

/// Saved from:
///
/// ```text
/// fn series(x: Float, terms: UInt) -> (Float, UInt) {
///     assert!(terms <= 3, "{terms} terms are too many");
///     let weights = table(&[1.0f32, 2.0, 4.0]);
///     let mut sum = 0.0;
///     for term in 0..terms {
///         sum += weights[term] * x * x;
///     }
///     (sum + with_jvp(|x: Float| x.floor(), |_, _, dx| 100.0 * dx, x), terms + 1)
/// }
/// ```
const CALLABLE_1: &[u8] = include_bytes!("../files/version-1-callable.umbel");

#[test]
fn version_1_opens_and_its_stale_code_gives_way_to_the_ir() {
    type Survey = (Read<Slice<Vec3>>, Read<Array2<i32>>, Read<Image2d<Float4>>, Write<Slice<f32>>, Uniform<Vec2>);
    let (device, saved) = (device(), SavedKernel::from_bytes(VERSION_1).unwrap());
    assert_eq!((saved.name(), saved.targets()), ("survey", vec![]));
    // SAFETY: Umbel wrote the file.
    let survey = unsafe { device.load_trusted::<Survey>(&saved) }.unwrap();
    let points = device.buffer_from(&[Vec3::new(3.0, 4.0, 12.0); 5]).unwrap();
    let grid = device.array_from([3, 2], &[1, 2, 3, -4, 5, 6]).unwrap().transpose();
    let image = device.image_from(Format::R32Float, [2, 1], &[0.5f32, 0.25]).unwrap();
    let out = device.buffer(8).unwrap();
    survey.dispatch(4, &points, &grid, &image, &out, Vec2::new(2.0, 8.0)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [5.0, 23.0, 21.0, 13.0, 8.0, 0.25, 80.0, 6.0]);
}

/// Its code holds the layouts of slots, samplers, mip levels, hits and structures of arrays.
#[test]
fn a_kernel_of_version_1_reads_every_kind_of_resource() {
    type Takes = (Read<Bindless>, Read<Accel>, Read<Soa<Vec2>>, Read<Bytes>, Uniform<Sampler>, Write<Slice<f32>>);
    let (device, printed) = (device(), Arc::new(Mutex::new(Vec::new())));
    let sink = printed.clone();
    device.on_print(move |message| sink.lock().unwrap().push(message));
    let shader = device.load::<Takes>(&SavedKernel::from_bytes(RESOURCES_1).unwrap()).unwrap();

    let (slots, pairs) = (device.bindless_array(2).unwrap(), [Vec2::new(1.0, 2.0), Vec2::new(3.0, 4.0)]);
    let image = device.image_from::<Float>(Format::R32Float, [2, 1], &[8.0f32, 16.0]).unwrap().with_mips().unwrap();
    slots.set(0, &device.buffer_from(&pairs).unwrap()).and_then(|()| slots.set(1, &image)).unwrap();
    let (scene, corners) = (device.acceleration_structure(), [Vec3::ZERO, Vec3::X, Vec3::Y]);
    let triangles = device.buffer_from(&[UVec3::new(0, 1, 2)]).unwrap();
    let mesh = scene.add_mesh(&device.buffer_from(&corners).unwrap(), &triangles).unwrap();
    scene.build(&device.buffer_from(&[Instance { id: 7, opaque: false, ..Instance::new(mesh) }]).unwrap()).unwrap();
    let (points, bytes) = (device.soa_buffer_from(&pairs).unwrap(), device.byte_buffer_from(&pairs).unwrap());

    let run = |filter, address, len| {
        let out = device.buffer(len).unwrap();
        shader.dispatch(1, &slots, &scene, &points, &bytes, Sampler::new(filter, address), &out).unwrap();
        out.to_vec()
    };
    assert_eq!(run(Filter::Linear, Address::Repeat, 7).unwrap(), [4.0, 12.0, 12.0, 708.0, 4.0, 5.0, 32.0]);
    assert!(matches!(&printed.lock().unwrap()[..], [Printed::Text { text, .. }] if text == "32.0 of 7\n"));
    assert_eq!(run(Filter::Nearest, Address::Clamp, 7).unwrap()[1], 16.0);
    assert_eq!(run(Filter::Trilinear, Address::Zero, 7).unwrap()[1], 0.0);
    refused(run(Filter::Nearest, Address::Mirror, 8), &["8 are too many"]);
}

#[test]
fn a_callable_of_version_1_runs_and_differentiates() {
    let (device, saved) = (device(), SavedCallable::from_bytes(CALLABLE_1).unwrap());
    assert_eq!((saved.name(), &*saved.signature()), ("series", "(f32, u32) -> {f32, u32}"));
    let series = saved.load::<(Float, UInt), (Float, UInt)>().unwrap();
    let kernel = kernel_fn!(|out: &mut [f32], x: Float, terms: UInt| {
        let (sum, next) = series.call((x, terms));
        out[0] = sum;
        out[1] = next as f32;
        out[2] = gradient(|x: Float| series.call((x, terms)).0, x);
    });
    let (shader, out) = (device.compile(kernel).unwrap(), device.buffer(3).unwrap());
    shader.dispatch(1, &out, 1.5, 3).unwrap();
    assert_eq!(out.to_vec().unwrap(), [7.0 * 2.25 + 1.0, 4.0, 7.0 * 3.0 + 100.0]);
    shader.dispatch(1, &out, 1.5, 4).unwrap();
    refused(device.wait(), &["4 terms are too many"]);
}

#[test]
fn the_operations_and_formats_of_version_1_keep_their_names() {
    let operations = "add sub mul div rem neg abs min max and or xor not shl shr count_ones leading_zeros trailing_zeros \
        reverse_bits eq ne lt le select cast bitcast mul_add sqrt floor ceil trunc round_even copysign round \
        fmod rsqrt cbrt hypot exp exp2 exp_m1 ln ln_1p log2 log10 pow sin cos tan asin acos atan atan2 sinh cosh \
        tanh asinh acosh atanh";
    for name in operations.split(' ') {
        assert!(Op::ALL.iter().any(|op| op.name() == name), "`{name}` is gone");
    }
    let formats = "R8Unorm Rg8Unorm Rgba8Unorm Rgba8Srgb R16Unorm Rg16Unorm Rgba16Unorm R16Float Rg16Float Rgba16Float \
        R32Float Rg32Float Rgba32Float R8Uint Rg8Uint Rgba8Uint R8Sint Rg8Sint Rgba8Sint R16Uint Rg16Uint \
        Rgba16Uint R16Sint Rg16Sint Rgba16Sint R32Uint Rg32Uint Rgba32Uint R32Sint Rg32Sint Rgba32Sint";
    for name in formats.split(' ') {
        let text = format!("umbel_ir 1\nparam $image: image 2 {} {name} main {{}}", texel_of(name));
        SavedKernel::from_bytes(&crate::saved::file(&[(b"KERN", text.as_bytes())])).unwrap();
    }
}

fn texel_of(format: &str) -> &'static str {
    match &format[format.len() - 4..] {
        "Uint" => "u32",
        "Sint" => "i32",
        _ => "f32",
    }
}
