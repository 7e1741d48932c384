use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    thread,
};

use umbel_lang::prelude::*;
use umbel_runtime::{
    Error, Format,
    raw::{self, Argument, ir},
};

use crate::{device, probe::Probe, refused};

#[kernel]
fn add(a: &[u32], b: &[u32], sum: &mut [u32]) {
    let i = dispatch_id().x;
    sum[i] = a[i] + b[i];
}
const ADD_LINE: u32 = line!() - 2;

#[test]
fn a_fault_names_the_line_and_is_reported_once() {
    let device = device();
    let (short, long) = (device.buffer(4).unwrap(), device.buffer(5).unwrap());
    let add = device.compile(add).unwrap();
    add.dispatch(5, &long, &short, &long).unwrap();
    let error = long.to_vec().unwrap_err();
    let Error::Fault(fault) = &error else { panic!("{error}") };
    let place = format!("{}:{ADD_LINE}:{}", file!(), fault.position.column);
    let expected = format!("kernel `add` read index 4 of `b`, which has 4 elements\n  at {place}, in thread (4, 0, 0)");
    assert_eq!(format!("{error:?}"), expected);
    assert_eq!(device.wait(), Ok(()));
}

#[test]
fn kernels_compiled_together_keep_their_order_and_their_captures() {
    let device = device();
    let (ones, out) = (device.buffer_from(&[1u32; 3]).unwrap(), device.buffer(3).unwrap());
    let raise = kernel_fn!(|out: &mut [u32], by: UInt| out[dispatch_id().x] += by * ones[0]);
    let (add, raise) = device.compile_all((add, raise)).unwrap();
    add.dispatch(3, &ones, &ones, &out).unwrap();
    raise.dispatch(2, &out, 5).unwrap();
    assert_eq!(out.to_vec().unwrap(), [7, 7, 2]);

    let parse = |text: &str| text.parse::<ir::Kernel>().unwrap();
    let kernels = ["kernel fine main {}", "kernel first unchecked main {}", "kernel second unchecked main {}"];
    refused(raw::Shader::new_all(&device, kernels.map(parse).into()), &["`first`"]);
}

#[test]
fn a_fault_is_in_the_users_axes_after_lowering() {
    #[kernel]
    fn touch(grid: &mut Array2<u32>) {
        let at = dispatch_id().xy();
        grid[at] = 1 / (at.x * 10 + at.y - 14);
    }
    let device = Probe { lowers: true, ..Probe::default() }.open();
    let grid = device.array([2, 5]).unwrap();
    device.compile(touch).unwrap().dispatch(grid.shape(), &grid).unwrap();
    refused(device.wait(), &["divided an integer by zero", "thread (1, 4, 0)"]);
}

#[test]
fn each_way_of_overlapping_gets_one_variant() {
    for groups_by_buffer in [false, true] {
        let probe = Probe { groups_by_buffer, ..Probe::default() };
        let device = probe.open();
        let (add, whole) = (device.compile(add).unwrap(), device.buffer(8).unwrap());
        let other = device.buffer(2).unwrap();
        let [low, middle, high, far] = [0, 1, 2, 6].map(|start| whole.slice(start..start + 2).unwrap());
        for _ in 0..2 {
            add.dispatch(2, &low, &low, &other).unwrap();
            add.dispatch(2, &low, &other, &far).unwrap();
            add.dispatch(2, &other, &low, &middle).unwrap();
            add.dispatch(2, &low, &high, &middle).unwrap();
        }
        let groups = |kernel: &ir::Kernel| [0, 1, 2].map(|param| kernel.alias_group(ir::ParamId(param)).0);
        let mut expected = vec![[0, 1, 2], [0, 1, 0], [0, 1, 1], [0, 0, 0]];
        expected.retain(|&groups| groups_by_buffer || groups != [0, 1, 0]);
        assert_eq!(probe.compiled().iter().map(groups).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn captured_resources_outlive_their_handles() {
    let device = device();
    let table = device.buffer_from(&[10u32, 20]).unwrap();
    let image = device.image_from::<UInt>(Format::R32Uint, [2, 1], &[1u32, 2]).unwrap();
    let mut grid = device.array::<u32, 2>([1, 2]).unwrap();
    let kernel = kernel_fn!(|scale: UInt| {
        let i = dispatch_id().x;
        grid[[0, i]] = scale * table[i] + image.capture().read(uint2(i, 0));
    });
    let shader = device.compile(kernel).unwrap();
    drop((table, image));
    shader.dispatch(2, 3).unwrap();
    assert_eq!(grid.to_vec().unwrap(), [31, 62]);
}

#[test]
fn wrong_arguments_are_named() {
    let (device, other) = (device(), device());
    let (add, mine) = (device.compile(add).unwrap(), device.buffer_from(&[1]).unwrap());
    refused(add.dispatch(1, &mine, &other.buffer(1).unwrap(), &mine), &["`b` of kernel `add`", "another device"]);
    refused(add.dispatch_on(other.default_stream(), 1, &mine, &mine, &mine), &["stream of another device"]);
    refused(add.dispatch(-1, &mine, &mine, &mine), &["not -1"]);
    refused(add.dispatch(1u64 << 32, &mine, &mine, &mine), &["not 4294967296"]);
    refused(add.dispatch([u32::MAX; 3], &mine, &mine, &mine), &["2^63"]);

    let untyped = |arguments: &[Argument<'_>]| add.as_raw().dispatch(device.default_stream(), [1; 3], arguments);
    let (good, floats) = (Argument::Buffer(mine.as_raw()), device.buffer::<f32>(1).unwrap());
    refused(untyped(&[good, good]), &["takes 3 arguments, but was given 2"]);
    refused(untyped(&[good, Argument::Buffer(floats.as_raw()), good]), &["`b`", "buffer of `u32`", "buffer of `f32`"]);
    refused(untyped(&[good, good, Argument::Value(&[0; 4])]), &["`sum`", "a value of 4 bytes"]);

    add.dispatch([7, 0], &mine, &mine, &mine).unwrap();
    add.dispatch(1, &mine, &mine, &mine).unwrap();
    assert_eq!(mine.to_vec().unwrap(), [2]);
}

#[test]
fn an_invalid_kernel_is_refused_with_its_position() {
    let text =
        r#"kernel bad position @0 "a.py" 1 1 position @1 "a.py" 7 3 param $x: buffer u32 main { store $x[0], 1 @1 }"#;
    refused(raw::Shader::new(&device(), text.parse().unwrap()), &["kernel `bad`", "at a.py:7:3"]);
}

#[test]
fn the_deepest_kernel_compiles_from_a_small_stack() {
    let depth = ir::MAX_NESTING as usize - 1;
    let nest = format!("{} store $x[0], 1 {}", "if %go {".repeat(depth), "}".repeat(depth));
    let kernel: ir::Kernel =
        format!("kernel deep param $x: mut buffer u32 param $go: bool main {{ %go = load $go {nest} }}")
            .parse()
            .unwrap();
    let device = Probe { lowers: true, ..Probe::default() }.open();
    let compile = || raw::Shader::new(&device, kernel).unwrap();
    let shader =
        thread::scope(|scope| thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, compile).unwrap().join());
    let x = device.buffer::<u32>(1).unwrap();
    shader
        .unwrap()
        .dispatch(device.default_stream(), [1; 3], &[Argument::Buffer(x.as_raw()), Argument::Value(&[1])])
        .unwrap();
    assert_eq!(x.to_vec().unwrap(), [1]);
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_dispatch_allocates_nothing() {
    let device = Probe { idles: true, ..Probe::default() }.open();
    let (table, buffer) = (device.buffer::<f32>(4).unwrap(), device.buffer(4).unwrap());
    let (grid, image) = (buffer.reshape([2, 2]).unwrap(), device.image(Format::R8Unorm, [1, 1]).unwrap());
    let kernel =
        kernel_fn!(|out: &mut [f32], _grid: &Array2<f32>, _image: &Image2d<Float>, _flag: Bool, _m: Float4x4| {
            out[0] = table[0];
        });
    let shader = device.compile(kernel).unwrap();
    let dispatch = || shader.dispatch(4, &buffer, &grid, &image, true, Mat4::IDENTITY).unwrap();
    dispatch();
    let before = ALLOCATIONS.get();
    for _ in 0..3 {
        dispatch();
        dispatch();
        device.wait().unwrap();
    }
    assert!(before > 0 && ALLOCATIONS.get() == before);
}

#[test]
fn sixteen_arguments_arrive_in_order() {
    #[rustfmt::skip]
    let kernel = kernel_fn!(|out: &mut [u32], a: UByte, b: Double, c: Bool, d: UInt, e: UInt, f: UInt, g: UInt, h: UInt,
                             i: UInt, j: UInt, k: UInt, l: UInt, m: UInt, n: Short, o: Float3| {
        let values = [a.cast(), b.cast(), c.cast(), d, e, f, g, h, i, j, k, l, m, n.cast(), o.z.cast()];
        for (index, value) in values.into_iter().enumerate() {
            out[index as u32] = value;
        }
    });
    let device = device();
    let (shader, out) = (device.compile(kernel).unwrap(), device.buffer(15).unwrap());
    shader.dispatch(1, &out, 3, 2.0, true, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, Vec3::Z * 15.0).unwrap();
    assert_eq!(out.to_vec().unwrap(), [3, 2, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
}
