//! The order of commands, and the lives of what they use.

use std::thread;

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Error};

use super::{Cases, cases, expect};
use crate::{Outcome, outcome::Tested};

cases!("streams":
    commands_run_in_order, arguments_are_copied_when_queued, streams_that_share_a_buffer, eight_host_threads,
    everything_is_dropped_while_queued, memory_stays_flat, an_endless_loop_is_cancelled, a_fault_stays_on_its_stream,
);

/// Every element depends on one that another thread wrote in the dispatch before.
#[kernel]
fn stir(from: &[u32], to: &mut [u32], addend: UInt) {
    let i = dispatch_id().x;
    to[i] = from[from.len() - 1 - i] * 3 + addend;
}

fn stirred(values: &[u32], addend: u32) -> Vec<u32> {
    values.iter().rev().map(|value| value.wrapping_mul(3).wrapping_add(addend)).collect()
}

fn commands_run_in_order(device: &Device) -> Tested {
    const LEN: usize = 9000;
    let (shader, mut rng) = (device.compile(stir)?, fastrand::Rng::with_seed(7));
    let (buffers, mut wanted) =
        ([device.buffer(LEN)?, device.buffer(LEN)?, device.buffer(LEN)?], vec![vec![0; LEN]; 3]);
    for step in 0..150 {
        let (from, start) = (rng.usize(..3), rng.usize(..LEN - 100));
        let to = (from + rng.usize(1..3)) % 3;
        let (part, numbers) = (buffers[to].slice(start..start + 100)?, (step..step + 100).collect::<Vec<_>>());
        match rng.u32(..6) {
            0 => part.fill(step).map(|()| wanted[to][start..][..100].fill(step))?,
            1 => part.write(&numbers).map(|()| wanted[to][start..][..100].copy_from_slice(&numbers))?,
            2 => buffers[to].copy_from(&buffers[from]).map(|()| wanted[to] = wanted[from].clone())?,
            _ => {
                shader.dispatch(LEN, &buffers[from], &buffers[to], step)?;
                wanted[to] = stirred(&wanted[from], step);
            }
        }
    }
    buffers.iter().zip(wanted).try_for_each(|(buffer, wanted)| expect::all(buffer.to_vec()?, wanted))
}

fn arguments_are_copied_when_queued(device: &Device) -> Tested {
    #[kernel]
    fn note(out: &mut [u32], at: UInt, value: UInt) {
        out[at] = value;
    }
    let (shader, out) = (device.compile(note)?, device.buffer(3000)?);
    (0..3000).try_for_each(|at| shader.dispatch(1, &out, at, at * 7))?;
    expect::all(out.to_vec()?, (0..3000).map(|at| at * 7))
}

fn streams_that_share_a_buffer(device: &Device) -> Tested {
    let (shader, streams) = (device.compile(stir)?, [device.create_stream()?, device.create_stream()?]);
    let mut wanted: Vec<u32> = (0..50_000).collect();
    let buffers = [device.buffer_from(&wanted)?, device.buffer(wanted.len())?];
    for step in 0..12 {
        shader.dispatch_on(
            &streams[step % 2],
            wanted.len(),
            &buffers[step % 2],
            &buffers[1 - step % 2],
            step as u32,
        )?;
        wanted = stirred(&wanted, step as u32);
    }
    expect::all(buffers[0].to_vec()?, wanted)
}

/// Half of them have streams of their own.
fn eight_host_threads(device: &Device) -> Tested {
    let (shader, numbers) = (device.compile(stir)?, (0..5000).collect::<Vec<u32>>());
    let input = device.buffer_from(&numbers)?;
    let work = |number: u32| -> Tested {
        let own = device.create_stream()?;
        let stream = if number < 4 { &own } else { device.default_stream() };
        for round in 0..20 {
            let out = device.buffer(numbers.len())?;
            shader.dispatch_on(stream, numbers.len(), &input, &out, number * 100 + round)?;
            expect::all(out.to_vec()?, stirred(&numbers, number * 100 + round))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|number| scope.spawn(move || Outcome::of(|| work(number)))).collect();
        let mut outcomes = threads.into_iter().filter_map(|thread| thread.join().ok());
        outcomes.find(|outcome| *outcome != Outcome::Passed).map_or(Ok(()), Err)
    })
}

fn everything_is_dropped_while_queued(device: &Device) -> Tested {
    let mut wanted: Vec<u32> = (0..200_000).collect();
    let (shader, stream, mut values) = (device.compile(stir)?, device.create_stream()?, device.buffer_from(&wanted)?);
    for step in 0..8 {
        let next = device.buffer(wanted.len())?;
        shader.dispatch_on(&stream, wanted.len(), &values, &next, step)?;
        values = next;
    }
    drop((shader, stream));
    // It would get the memory of the dropped buffers, if that were free too early.
    device.buffer(wanted.len())?.fill(u32::MAX)?;
    (0..8).for_each(|step| wanted = stirred(&wanted, step));
    expect::all(values.to_vec()?, wanted)
}

/// A leak would take 1.3 GB.
fn memory_stays_flat(device: &Device) -> Tested {
    const ROUNDS: u32 = 20_000;
    #[kernel]
    fn touch_each_page(scratch: &mut [u32], rounds: &mut [u32]) {
        scratch[dispatch_id().x * 1024] = rounds[0].fetch_add(1);
    }
    let (shader, rounds) = (device.compile(touch_each_page)?, device.buffer(1)?);
    let resident = || memory_stats::memory_stats().map_or(0, |usage| usage.physical_mem);
    let before = resident();
    (0..ROUNDS).try_for_each(|_| shader.dispatch(16, &device.buffer(16 * 1024)?, &rounds))?;
    let growth = resident().saturating_sub(before);
    expect::all(rounds.to_vec()?, [16 * ROUNDS])?;
    if growth < 1 << 30 { Ok(()) } else { expect::fail(format!("the process grew by {growth} bytes")) }
}

fn an_endless_loop_is_cancelled(device: &Device) -> Tested {
    #[kernel]
    fn spin(values: &mut [u32]) {
        let mut state = values[dispatch_id().x];
        while state % 2 == 0 {
            state += 2;
        }
        values[dispatch_id().x] = state + 10;
    }
    let (shader, stream) = (device.compile(spin)?, device.create_stream()?);
    // A device that cannot cancel says so here, before there is anything that it could not stop.
    stream.cancel()?;
    let values = device.buffer(1000)?;
    shader.dispatch_on(&stream, 1000, &values)?;
    stream.cancel()?;
    expect::same(stream.wait(), Err(Error::Cancelled))?;
    values.fill_on(&stream, 1)?;
    shader.dispatch_on(&stream, 1000, &values)?;
    expect::all(values.to_vec()?, [11; 1000])
}

fn a_fault_stays_on_its_stream(device: &Device) -> Tested {
    let (shader, streams) = (device.compile(stir)?, [device.create_stream()?, device.create_stream()?]);
    let (bad, good) = ([device.buffer(4)?, device.buffer(4)?], [device.buffer(4)?, device.buffer(4)?]);
    shader.dispatch_on(&streams[0], 5, &bad[0], &bad[1], 1)?;
    shader.dispatch_on(&streams[1], 4, &good[0], &good[1], 1)?;
    streams[1].wait()?;
    expect::all(good[1].to_vec()?, [1; 4])?;
    expect::error(streams[0].wait(), "which has 4 elements")?;
    Ok(streams[0].wait()?)
}
