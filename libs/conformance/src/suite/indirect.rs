//! Dispatches whose size a kernel wrote.

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Tape};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("indirect": a_shrinking_queue, three_axes, blocks_and_barriers, bad_sizes, on_a_tape);

/// Each round keeps the numbers that have not yet reached 1, and the host never learns how many those are.
fn a_shrinking_queue(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(|queue: &[u32], next: &mut [u32], count: &mut [u32]| {
        let number = queue[dispatch_id().x];
        if number > 1 {
            let at = count[0].fetch_add(1);
            next[at] = number / 2;
        }
    }))?;
    let queues = [device.buffer_from(&(1..=5000).collect::<Vec<_>>())?, device.buffer(5000)?];
    let counts = device.buffer::<u32>(16)?;
    counts.slice(..1)?.fill(5000)?;
    for round in 0..15 {
        let (size, count) = (counts.slice(round..=round)?, counts.slice(round + 1..)?);
        shader.sized_by(&size)?.dispatch(6000, &queues[round % 2], &queues[1 - round % 2], &count)?;
    }
    expect::all(counts.to_vec()?, (0..16).map(|round| 5001u32.saturating_sub(1 << round)))
}

#[callable]
fn code_of_size() -> UInt {
    dispatch_size().dot(uint3(10_000, 100, 1))
}

/// The kernel walks memory along its last axis, so a back end sees the axes in another order.
fn three_axes(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(|grid: &mut Array3<u32>| grid[dispatch_id()] = code_of_size()))?;
    let grid = device.array([4, 5, 40])?;
    let wanted = |[x, y, z]: [u32; 3]| {
        (0..800).map(move |k| if k / 200 < x && k / 40 % 5 < y && k % 40 < z { 10_000 * x + 100 * y + z } else { 0 })
    };
    for size in [[3, 2, 35], [4, 5, 40], [4, 0, 7]] {
        grid.fill(0)?;
        shader.sized_by(&device.buffer_from(&[UVec3::from(size)])?)?.dispatch([4, 5, 40], &grid)?;
        expect::all(grid.to_vec()?, wanted(size))?;
    }
    shader.sized_by(&device.buffer_from(&[UVec2::new(1, 4)])?)?.dispatch([4, 5, 9], &grid)?;
    expect::all(grid.to_vec()?, wanted([1, 4, 9]))
}

fn blocks_and_barriers(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(block_size = 64, |sums: &mut [u32]| {
        let sum = shared::<u32>(1);
        sum[0].fetch_add(dispatch_id().x);
        barrier();
        if thread_id().x == 0 {
            sums[block_id().x] = sum[0];
        }
    }))?;
    let sums = device.buffer_from(&[7; 4])?;
    shader.sized_by(&device.buffer_from(&[150u32])?)?.dispatch(1000, &sums)?;
    expect::all(sums.to_vec()?, [(0..64).sum(), (64..128).sum(), (128..150).sum(), 7])
}

#[kernel]
fn square(values: &mut [f32]) {
    values[dispatch_id().x] *= values[dispatch_id().x];
}

fn bad_sizes(device: &Device) -> Tested {
    let (square, values, size) = (device.compile(square)?, device.buffer_from(&[3.0; 10])?, device.buffer::<u32>(1)?);
    let indirect = square.sized_by(&size)?;
    for wild in [11, u32::MAX] {
        size.fill(wild)?;
        indirect.dispatch(10, &values)?;
        let words = format!("was given the size {wild} by a buffer, but the dispatch's limit is 10");
        expect::fault_at(device, &words, include_str!("indirect.rs"), "fn square")?;
    }
    expect::all(values.to_vec()?, [3.0; 10])?;
    expect::error(square.sized_by(&values.slice(..1)?), "not `f32`")?;
    expect::error(square.sized_by(&device.buffer::<u32>(0)?), "one element")?;
    expect::error(indirect.sized_by(&size), "already takes its size").map(drop)
}

/// The way back uses the size that the dispatch had, not what the buffer holds by then.
fn on_a_tape(device: &Device) -> Tested {
    let (values, size) = (device.buffer_from(&[3.0; 4])?, device.buffer_from(&[3u32])?);
    let (square, mut tape) = (device.compile(square)?.sized_by(&size)?, Tape::new(device));
    let shrink = device.compile(kernel_fn!(|size: &mut [u32]| size[0] -= 2))?;
    tape.watch(&values)?;
    square.record(&mut tape, 4, &values)?;
    shrink.record(&mut tape, 1, &size)?;
    square.record(&mut tape, 4, &values)?;
    expect::all(tape.backward(&values)?.of(&values)?.to_vec()?, [108.0, 6.0, 6.0, 1.0])
}
