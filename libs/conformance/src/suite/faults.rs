//! Faults: each names its kernel, line, thread and values, touches nothing else, and leaves the device usable.

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Error, Format};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("faults":
    a_read_past_the_end, a_write_past_a_view, a_negative_index, an_index_past_32_bits, an_empty_buffer, an_atomic,
    each_axis_of_an_array, a_local_array, shared_memory, a_table, an_image, division_by_zero, a_step_of_zero,
    a_search_that_finds_nothing, within_a_callable, before_a_barrier, one_thread_of_a_million, in_a_late_round_of_a_loop,
    idle_lanes_and_untaken_branches, later_commands_still_run,
);

/// The next wait must give a fault that says `words`, in `thread`, at a line of this file that has `code`. The wait
/// after that must give none.
#[track_caller]
fn expect_fault(device: &Device, words: &str, code: &str, thread: [u32; 3]) -> Tested {
    let Error::Fault(fault) = expect::error(device.wait(), words)? else { return expect::fail("no fault".into()) };
    let line = include_str!("faults.rs").lines().nth(fault.position.line as usize - 1).unwrap_or_default();
    if fault.position.file != file!() || !line.contains(code) || line.contains("expect_fault") {
        return expect::fail(format!("the fault should be at `{code}`: {fault}"));
    }
    expect::same(fault.thread, thread)?;
    Ok(device.wait()?)
}

#[kernel]
fn shift(input: &[u32], out: &mut [u32]) {
    let i = dispatch_id().x;
    let next = input[i + 1];
    out[i] = next;
}

fn a_read_past_the_end(device: &Device) -> Tested {
    let shader = device.compile(shift)?;
    for len in [1, 16, 100, 1024] {
        let (input, out) = (device.buffer_from(&vec![9; len])?, device.buffer(len)?);
        shader.dispatch(len, &input, &out)?;
        let words = format!("kernel `shift` read index {len} of `input`, which has {len} element");
        expect_fault(device, &words, "input[i + 1]", [len as u32 - 1, 0, 0])?;
        shader.dispatch(len - 1, &input, &out)?;
        expect::all(out.slice(..len - 1)?.to_vec()?, vec![9; len - 1])?;
    }
    Ok(())
}

fn a_write_past_a_view(device: &Device) -> Tested {
    let whole = device.buffer::<u32>(100)?;
    device.compile(shift)?.dispatch(38, &device.buffer_from(&[9; 99])?, &whole.slice(3..40)?)?;
    expect_fault(device, "wrote index 37 of `out`, which has 37 elements", "out[i] = next", [37, 0, 0])?;
    let after = whole.to_vec()?;
    expect::all([&after[..3], &after[40..]].concat(), [0; 63])
}

fn a_negative_index(device: &Device) -> Tested {
    #[kernel]
    fn before(out: &mut [u32]) {
        out[dispatch_id().x as i32 - 1] = UInt::ONE;
    }
    let whole = device.buffer::<u32>(50)?;
    device.compile(before)?.dispatch(40, &whole.slice(1..)?)?;
    expect_fault(device, "of `out`, which has 49 elements", "as i32 - 1]", [0; 3])?;
    expect::same(whole.to_vec()?[0], 0)
}

/// Its low bits are in range.
fn an_index_past_32_bits(device: &Device) -> Tested {
    #[kernel]
    fn far(out: &mut [u32], index: ULong) {
        out[index] = UInt::ONE;
    }
    device.compile(far)?.dispatch(1, &device.buffer(4)?, (1 << 32) + 1)?;
    expect_fault(device, "of `out`, which has 4 elements", "out[index]", [0; 3])
}

fn an_empty_buffer(device: &Device) -> Tested {
    device.compile(shift)?.dispatch(1, &device.buffer(5)?, &device.buffer(0)?)?;
    expect_fault(device, "wrote index 0 of `out`, which has 0 elements", "out[i] = next", [0; 3])
}

fn an_atomic(device: &Device) -> Tested {
    #[kernel]
    fn count(keys: &[u32], counts: &mut [u32]) {
        let key = keys[dispatch_id().x];
        counts[key].fetch_add(1);
    }
    let keys: Vec<_> = (0..9000).map(|i| if i == 7777 { 4_000_000_000 } else { i % 8 }).collect();
    device.compile(count)?.dispatch(9000, &device.buffer_from(&keys)?, &device.buffer(8)?)?;
    expect_fault(device, "index 4000000000 of `counts`, which has 8", "counts[key]", [7777, 0, 0])
}

/// The thread is named in the user's axes, however the device walks them.
fn each_axis_of_an_array(device: &Device) -> Tested {
    #[kernel]
    fn copy(a: &Array2<f32>, out: &mut Array2<f32>, culprit: UInt2, wrong: UInt2) {
        let at = dispatch_id().xy();
        let value = a[select(at.cmpeq(culprit).all(), wrong, at)];
        out[at] = value;
    }
    let (shader, a, out) = (device.compile(copy)?, device.array([4, 4])?, device.array([4, 4])?);
    for (wrong, words) in [([0, 5], "index 5 on axis 1 of `a`, which has 4"), ([4, 0], "index 4 on axis 0 of `a`")] {
        for view in [a.clone(), a.transpose()] {
            shader.dispatch([4, 4], &view, &out, UVec2::new(1, 3), wrong.into())?;
            expect_fault(device, words, "a[select(", [1, 3, 0])?;
        }
    }
    Ok(())
}

fn a_local_array(device: &Device) -> Tested {
    #[kernel]
    fn scatter(out: &mut [u32]) {
        let mut slots = [0u32; 5];
        slots[dispatch_id().x] = dispatch_id().x + 1;
        out[dispatch_id().x] = slots[2];
    }
    device.compile(scatter)?.dispatch(6, &device.buffer(6)?)?;
    expect_fault(device, "index 5 in an array of 5 elements", "slots[dispatch_id().x] =", [5, 0, 0])
}

fn shared_memory(device: &Device) -> Tested {
    #[kernel(block_size = 64)]
    fn neighbour(out: &mut [u32]) {
        let cells = shared::<u32>(64);
        out[thread_id().x] = cells[thread_id().x + 1];
    }
    device.compile(neighbour)?.dispatch(64, &device.buffer(64)?)?;
    expect_fault(device, "index 64 in an array of 64 elements", "cells[thread_id().x + 1]", [63, 0, 0])
}

fn a_table(device: &Device) -> Tested {
    #[kernel]
    fn look_up(out: &mut [f32]) {
        out[dispatch_id().x] = table(&[0.5f32, 1.5, 2.5])[dispatch_id().x];
    }
    device.compile(look_up)?.dispatch(4, &device.buffer(4)?)?;
    expect_fault(device, "index 3 in an array of 3 elements", "table(&[0.5", [3, 0, 0])
}

fn an_image(device: &Device) -> Tested {
    #[kernel]
    fn copy(source: &Image2d<Float4>, target: &mut Image2d<Float4>) {
        let texel = source.read(dispatch_id().xy());
        target.write(dispatch_id().xy(), texel);
    }
    let (shader, image) = (device.compile(copy)?, |size| device.image(Format::Rgba8Unorm, size));
    shader.dispatch([9, 1], &image([8, 3])?, &image([9, 3])?)?;
    expect_fault(device, "read x = 8 of `source`, whose width is 8", "source.read(", [8, 0, 0])?;
    shader.dispatch([1, 4], &image([8, 4])?, &image([8, 3])?)?;
    expect_fault(device, "wrote y = 3 of `target`, whose height is 3", "target.write(", [0, 3, 0])
}

fn division_by_zero(device: &Device) -> Tested {
    #[kernel]
    fn divide(out: &mut [i32], first: Int, second: UInt) {
        let i = dispatch_id().x;
        let quotient = 100 / (i as i32 - first);
        let remainder = i % second;
        out[i] = quotient + remainder as i32;
    }
    let (shader, out) = (device.compile(divide)?, device.buffer(50)?);
    shader.dispatch(50, &out, 21, 3)?;
    expect_fault(device, "divided an integer by zero", "let quotient", [21, 0, 0])?;
    shader.dispatch(1, &out, -1, 0)?;
    expect_fault(device, "divided an integer by zero", "let remainder", [0; 3])
}

fn a_step_of_zero(device: &Device) -> Tested {
    #[kernel]
    fn stride(out: &mut [u32]) {
        for k in (0..10u32).step_by(dispatch_id().x ^ 2) {
            out[dispatch_id().x] += k;
        }
    }
    device.compile(stride)?.dispatch(4, &device.buffer(4)?)?;
    expect_fault(device, "step of zero", "step_by(", [2, 0, 0])
}

fn a_search_that_finds_nothing(device: &Device) -> Tested {
    #[kernel]
    fn search(a: &[u32], out: &mut [u32]) {
        let mut i = dispatch_id().x;
        while a[i] != 5 {
            i += 1;
        }
        out[dispatch_id().x] = i;
    }
    let a: Vec<_> = (0..300).map(|i| if i == 18 { 5 } else { 0 }).collect();
    device.compile(search)?.dispatch(20, &device.buffer_from(&a)?, &device.buffer(20)?)?;
    expect_fault(device, "read index 300 of `a`", "while a[i] != 5", [19, 0, 0])
}

fn within_a_callable(device: &Device) -> Tested {
    #[callable]
    fn fetch(values: &[u32], at: UInt) -> UInt {
        values[at * 2]
    }
    #[kernel]
    fn caller(long: &[u32], short: &[u32], out: &mut [u32]) {
        let i = dispatch_id().x;
        out[i] = fetch(long, i) + fetch(short, i);
    }
    device.compile(caller)?.dispatch(6, &device.buffer(20)?, &device.buffer(10)?, &device.buffer(6)?)?;
    expect_fault(device, "kernel `caller` read index 10 of `short`", "values[at * 2]", [5, 0, 0])
}

/// The others do not wait for the thread that faulted.
fn before_a_barrier(device: &Device) -> Tested {
    #[kernel(block_size = 128)]
    fn mirror(input: &[u32], out: &mut [u32]) {
        let mut cells = shared::<u32>(128);
        for round in 0..3u32 {
            cells[thread_id().x] = input[dispatch_id().x + round];
            barrier();
            out[dispatch_id().x] += cells[127 - thread_id().x];
            barrier();
        }
    }
    device.compile(mirror)?.dispatch(256, &device.buffer(257)?, &device.buffer(256)?)?;
    expect_fault(device, "read index 257 of `input`", "+ round]", [255, 0, 0])
}

fn one_thread_of_a_million(device: &Device) -> Tested {
    #[kernel]
    fn needle(out: &mut [u32], culprit: UInt3) {
        if dispatch_id().cmpeq(culprit).all() {
            out[culprit.y] = UInt::ONE;
        }
    }
    device.compile(needle)?.dispatch([101, 103, 97], &device.buffer(1)?, UVec3::new(99, 45, 71))?;
    expect_fault(device, "wrote index 45 of `out`", "out[culprit.y]", [99, 45, 71])
}

fn in_a_late_round_of_a_loop(device: &Device) -> Tested {
    #[kernel]
    fn window(values: &[f32], out: &mut [f32], width: UInt) {
        let mut sum = 0.0;
        for k in 0..width {
            sum += values[dispatch_id().x + k];
        }
        out[dispatch_id().x] = sum;
    }
    device.compile(window)?.dispatch(64, &device.buffer(162)?, &device.buffer(64)?, 100)?;
    expect_fault(device, "read index 162 of `values`", "sum += values[", [63, 0, 0])
}

fn idle_lanes_and_untaken_branches(device: &Device) -> Tested {
    #[kernel]
    fn careful(none: &[u32], out: &mut [u32], zero: UInt, far: UInt) {
        let i = dispatch_id().x;
        // Only a thread past the dispatch's edge would divide by zero here.
        let mut sum = 1000 / (dispatch_size().x - i);
        for _ in 0..zero {
            sum += none[far] + 1 / zero;
        }
        for k in 0..3u32 {
            if i + k > far {
                sum += none[0] + i / zero;
                out[far] = sum;
            }
        }
        out[i] = sum;
    }
    let out = device.buffer(13)?;
    device.compile(careful)?.dispatch(13, &device.buffer(0)?, &out, 0, 3_000_000_000)?;
    expect::all(out.to_vec()?, (0..13).map(|i| 1000 / (13 - i)))
}

fn later_commands_still_run(device: &Device) -> Tested {
    let (shader, input, out) = (device.compile(shift)?, device.buffer_from(&[1, 2, 3, 4])?, device.buffer(3)?);
    shader.dispatch(4, &input, &device.buffer(4)?)?;
    shader.dispatch(3, &input, &out)?;
    expect_fault(device, "read index 4 of `input`", "input[i + 1]", [3, 0, 0])?;
    expect::all(out.to_vec()?, [2, 3, 4])
}
