//! Dispatches, blocks, shared memory, barriers and warps.

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Error};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("threads":
    every_thread_runs_once, a_dispatch_of_none, twenty_million_in_blocks_of_64, a_long_second_or_third_axis,
    blocks_keep_their_shape, shared_memory_starts_as_zeros, a_reduction_in_shared_memory, a_tiled_transpose,
    half_a_block_returns_before_a_barrier, threads_leave_a_loop_of_barriers, a_barrier_orders_buffers_too,
    barriers_in_a_callable, divergent_barriers_never_hang, the_largest_block, lanes_and_warp_sums,
    ballots_in_a_divergent_loop, one_value_shuffled_in_a_partial_warp,
);

#[kernel]
fn visit(visits: &mut [u32], expected: UInt3) {
    let (id, size) = (dispatch_id(), dispatch_size());
    visits[id.x + size.x * (id.y + size.y * id.z)].fetch_add(if size.cmpeq(expected).all() { 1u32 } else { 100 });
}

fn visit_all(device: &Device, sizes: &[[u32; 3]]) -> Tested {
    let shader = device.compile(visit)?;
    for &size in sizes {
        let threads = size.iter().product::<u32>() as usize;
        let visits = device.buffer(threads + 1)?;
        shader.dispatch(size, &visits, size.into())?;
        expect::all(visits.to_vec()?, (0..=threads).map(|i| u32::from(i < threads)))?;
    }
    Ok(())
}

fn every_thread_runs_once(device: &Device) -> Tested {
    let rows = [1, 2, 15, 16, 17, 63, 64, 65, 257, 4099, 100_003].map(|len| [len, 1, 1]);
    visit_all(
        device,
        &[&rows[..], &[[1, 77, 1], [1, 1, 77], [3, 500, 1], [129, 33, 1], [5, 7, 9], [67, 35, 13]]].concat(),
    )
}

fn a_dispatch_of_none(device: &Device) -> Tested {
    visit_all(device, &[[0, 1, 1], [5, 0, 1], [5, 5, 0]])
}

/// Past the 65,535 blocks that platforms allow on these axes.
fn a_long_second_or_third_axis(device: &Device) -> Tested {
    visit_all(device, &[[1, 600_000, 1], [2, 1, 70_000]])
}

fn twenty_million_in_blocks_of_64(device: &Device) -> Tested {
    const THREADS: usize = 20_000_000;
    #[kernel(block_size = 64)]
    fn count(visits: &mut [u32]) {
        visits[block_id().x * 64 + thread_id().x] += 1;
    }
    let visits = device.buffer(THREADS)?;
    device.compile(count)?.dispatch(THREADS, &visits)?;
    let (visits, ones) = (visits.to_vec()?, [1; 10_000]);
    expect::same(visits.chunks(ones.len()).position(|chunk| chunk != ones), None)
}

fn blocks_keep_their_shape(device: &Device) -> Tested {
    #[kernel(block_size = [5, 3, 2])]
    fn locate(out: &mut Array3<[UVec3; 2]>) {
        out[dispatch_id()] = [block_id(), thread_id()];
    }
    let (out, shape) = (device.array([12, 7, 5])?, UVec3::new(5, 3, 2));
    device.compile(locate)?.dispatch(out.shape(), &out)?;
    let ids = (0..420).map(|i| UVec3::new(i / 35, i / 5 % 7, i % 5));
    expect::all(out.to_vec()?, ids.map(|id| [id / shape, id % shape]))
}

fn shared_memory_starts_as_zeros(device: &Device) -> Tested {
    #[kernel(block_size = 32)]
    fn peek(out: &mut [u32]) {
        let (mut cells, thread) = (shared::<u32>(100), thread_id().x);
        out[dispatch_id().x] = cells[thread] | cells[99 - thread] | cells[thread + 32];
        barrier();
        for k in 0..4u32 {
            cells[(thread + 32 * k) % 100].fetch_or(block_id().x + 1);
        }
        barrier();
        out[dispatch_id().x] += cells[thread] * 1000;
    }
    let (shader, out) = (device.compile(peek)?, device.buffer(32_000)?);
    for _ in 0..2 {
        shader.dispatch(32_000, &out)?;
        expect::all(out.to_vec()?, (0..32_000).map(|i| (i / 32 + 1) * 1000))?;
    }
    Ok(())
}

/// The last block is ragged: the threads past the edge hold no barrier up, and leave their cells zero.
fn a_reduction_in_shared_memory(device: &Device) -> Tested {
    #[kernel(block_size = 128)]
    fn sum(values: &[u32], sums: &mut [u32]) {
        let (mut cells, thread) = (shared::<u32>(128), thread_id().x);
        cells[thread] = values[dispatch_id().x];
        let mut reach = 64u32;
        while reach > 0 {
            barrier();
            if thread < reach {
                let other = cells[thread + reach];
                cells[thread] += other;
            }
            reach /= 2;
        }
        if thread == 0 {
            sums[block_id().x] = cells[0];
        }
    }
    let (values, sums) = ((0..5000).map(|i| i * i % 1009).collect::<Vec<u32>>(), device.buffer(40)?);
    device.compile(sum)?.dispatch(5000, &device.buffer_from(&values)?, &sums)?;
    expect::all(sums.to_vec()?, values.chunks(128).map(|block| block.iter().sum()))
}

fn a_tiled_transpose(device: &Device) -> Tested {
    #[kernel(block_size = [8, 8])]
    fn transpose(from: &Array2<Vec2>, to: &mut Array2<Vec2>) {
        let (mut tile, thread, corner) = (shared::<[Vec2; 9]>(8), thread_id().xy(), block_id().xy() * 8);
        if (corner + thread).cmplt(from.shape()).all() {
            tile[thread.x][thread.y] = from[corner + thread];
        }
        barrier();
        if (corner.yx() + thread).cmplt(to.shape()).all() {
            to[corner.yx() + thread] = tile[thread.y][thread.x];
        }
    }
    let (value, to) = (|i: usize| Vec2::new(i as f32, 0.5), device.array([29, 19])?);
    let from = device.array_from([19, 29], &(0..19 * 29).map(value).collect::<Vec<_>>())?;
    device.compile(transpose)?.dispatch([24, 32], &from, &to)?;
    expect::all(to.to_vec()?, (0..19 * 29).map(|i| value(i % 19 * 29 + i / 19)))
}

fn half_a_block_returns_before_a_barrier(device: &Device) -> Tested {
    #[kernel(block_size = 128)]
    fn mirror(out: &mut [u32], bit: UInt) {
        let (mut cells, thread) = (shared::<u32>(128), thread_id().x);
        cells[thread] = dispatch_id().x + 1;
        if thread & bit != 0 {
            return;
        }
        barrier();
        out[dispatch_id().x] = cells[127 - thread];
    }
    let shader = device.compile(mirror)?;
    for bit in [1, 64] {
        let out = device.buffer(384)?;
        shader.dispatch(384, &out, bit)?;
        expect::all(out.to_vec()?, (0..384).map(|i| if i & bit == 0 { (i ^ 127) + 1 } else { 0 }))?;
    }
    Ok(())
}

fn threads_leave_a_loop_of_barriers(device: &Device) -> Tested {
    #[kernel(block_size = 96)]
    fn count_down(out: &mut [u32], rounds: UInt) {
        let present = shared::<u32>(8);
        for round in 0..rounds {
            if thread_id().x % 7 == round {
                return;
            }
            present[round].fetch_add(1);
            barrier();
            out[dispatch_id().x] += present[round];
        }
    }
    let out = device.buffer(192)?;
    device.compile(count_down)?.dispatch(192, &out, 5)?;
    let present = |round| (0..96).filter(|thread| thread % 7 > round).count() as u32;
    expect::all(out.to_vec()?, (0..192).map(|i| (0..(i % 96 % 7).min(5)).map(present).sum()))
}

fn a_barrier_orders_buffers_too(device: &Device) -> Tested {
    #[kernel(block_size = 128)]
    fn rotate(values: &mut [u32]) {
        let (i, next) = (dispatch_id().x, block_id().x * 128 + (thread_id().x + 37) % 128);
        for _ in 0..3 {
            let taken = values[next];
            barrier();
            values[i] = taken;
            barrier();
        }
    }
    let values = device.buffer_from(&(0..1280).collect::<Vec<u32>>())?;
    device.compile(rotate)?.dispatch(1280, &values)?;
    expect::all(values.to_vec()?, (0..1280).map(|i| i / 128 * 128 + (i + 111) % 128))
}

/// Only the odd blocks come to the second call, and a local array lives across both.
fn barriers_in_a_callable(device: &Device) -> Tested {
    #[callable]
    fn from_opposite(cells: &mut [u32], value: UInt) -> UInt {
        cells[thread_id().x] = value;
        barrier();
        let taken = cells[69 - thread_id().x];
        barrier();
        taken
    }
    #[kernel(block_size = 70)]
    fn exchange(out: &mut [u32]) {
        let (mut cells, mut kept, i) = (shared::<u32>(70), local::<u32>(40), dispatch_id().x);
        kept[i % 40] = i;
        let mut value = from_opposite(&mut cells, i);
        if block_id().x % 2 == 1 {
            value = from_opposite(&mut cells, value * 2);
        }
        out[i] = value * 1000 + kept[i % 40];
    }
    let out = device.buffer(280)?;
    device.compile(exchange)?.dispatch(280, &out)?;
    let wanted = |i: u32| (if i / 70 % 2 == 1 { 2 * i } else { i / 70 * 70 + 69 - i % 70 }) * 1000 + i;
    expect::all(out.to_vec()?, (0..280).map(wanted))
}

/// It may be refused, fault, or act as if the two barriers were one.
fn divergent_barriers_never_hang(device: &Device) -> Tested {
    #[kernel(block_size = 128)]
    fn split(out: &mut [u32], bit: UInt) {
        let (mut cells, thread) = (shared::<u32>(128), thread_id().x);
        if thread & bit == 0 {
            cells[thread] = thread + 1000;
            barrier();
            out[thread] = cells[127 - thread];
        } else {
            cells[thread] = thread + 2000;
            barrier();
            out[thread] = cells[127 - thread] * 2;
        }
    }
    for bit in [1, 64] {
        let out = device.buffer(128)?;
        match device.compile(split).and_then(|shader| shader.dispatch(128, &out, bit)).and_then(|()| out.to_vec()) {
            Ok(found) => expect::all(found, (0..128).map(|i| if i & bit == 0 { 2127 - i } else { (1127 - i) * 2 }))?,
            Err(error @ (Error::Fault(_) | Error::Compile { .. } | Error::Unsupported { .. })) => {
                expect::error::<()>(Err(error), "barrier")?;
            }
            Err(other) => return Err(other.into()),
        }
    }
    Ok(())
}

fn the_largest_block(device: &Device) -> Tested {
    let limits = &device.info().limits;
    let width = limits.block_threads.min(limits.block_size[0]);
    let kernel = kernel_fn!(block_size = width, |out: &mut [u32]| {
        let mut cells = shared::<u32>(width as usize);
        cells[thread_id().x] = dispatch_id().x;
        barrier();
        out[dispatch_id().x] = cells[width - 1 - thread_id().x];
    });
    let out = device.buffer(2 * width as usize)?;
    device.compile(kernel)?.dispatch(2 * width, &out)?;
    expect::all(out.to_vec()?, (0..2 * width).map(|i| i / width * width + width - 1 - i % width))
}

/// A warp is consecutive threads of a block, with x fastest, even where a row is no multiple of it.
fn lanes_and_warp_sums(device: &Device) -> Tested {
    #[kernel(block_size = [12, 7])]
    fn sums(out: &mut [UVec4]) {
        let i = thread_id().y * 12 + thread_id().x;
        out[block_id().x * 84 + i] = uint4(lane_id(), warp_size(), warp_sum(i), warp_prefix_sum(i));
    }
    let (out, width) = (device.buffer(168)?, device.info().warp_size);
    device.compile(sums)?.dispatch([24, 7], &out)?;
    let wanted = |i: u32| {
        let first = i - i % width;
        UVec4::new(i % width, width, (first..84.min(first + width)).sum(), (first..i).sum())
    };
    expect::all(out.to_vec()?, (0..168).map(|i| wanted(i % 84)))
}

fn ballots_in_a_divergent_loop(device: &Device) -> Tested {
    #[kernel(block_size = 64)]
    fn votes(out: &mut [u32]) {
        let i = dispatch_id().x;
        for _ in 0..i % 4 {
            out[i] = out[i] * 100 + warp_ballot(i % 3 != 0).count_ones();
        }
        out[i] = out[i] * 100 + warp_sum(1u32);
    }
    let (out, width) = (device.buffer(128)?, device.info().warp_size);
    device.compile(votes)?.dispatch(128, &out)?;
    let ayes = |i: u32, round| (i - i % width..).take(width as usize).filter(|j| j % 4 > round && j % 3 != 0).count();
    let wanted = |i: u32| (0..i % 4).fold(0, |code, round| code * 100 + ayes(i, round) as u32) * 100 + width;
    expect::all(out.to_vec()?, (0..128).map(wanted))
}

/// Lane 0 asks for a lane that takes no part, which must not spoil what lane 1 gets.
fn one_value_shuffled_in_a_partial_warp(device: &Device) -> Tested {
    #[kernel(block_size = 64)]
    fn pass_on(out: &mut [u32], value: UInt) {
        let passed = warp_shuffle(value, lane_id() + warp_size() - 1);
        out[dispatch_id().x] = select(lane_id() == 0, value, passed);
    }
    let out = device.buffer(66)?;
    device.compile(pass_on)?.dispatch(66, &out, 7)?;
    expect::all(out.to_vec()?, [7; 66])
}
