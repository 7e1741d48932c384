//! Commands that overlap, events, callbacks, graphs and the profiler.

use std::{sync::mpsc, time::Instant};

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Format, Result};

use super::{Cases, cases, expect};
use crate::{Outcome, commands, outcome::Tested};

cases!("scheduling":
    random_lists, many_chains, faults_side_by_side, a_consumer_before_its_producer, callbacks_and_completions,
    graphs_with_new_arguments, graphs_of_images_and_bytes, a_profile,
);

#[kernel]
fn step(from: &[u32], to: &mut [u32], rounds: UInt) {
    let i = dispatch_id().x;
    let mut value = from[from.len() - 1 - i];
    for round in 0..rounds {
        value = value * 3 + round + 1;
    }
    to[i] = value;
}

fn stepped(values: &[u32], rounds: u32) -> Vec<u32> {
    let step = |value: u32, round: u32| value.wrapping_mul(3).wrapping_add(round + 1);
    values.iter().rev().map(|&value| (0..rounds).fold(value, step)).collect()
}

fn random_lists(device: &Device) -> Tested {
    let mut first = Ok(());
    commands::run(device, 0..40, &mut |name, outcome| match outcome {
        Outcome::Failed(why) if first.is_ok() => first = expect::fail(format!("{name}: {why}")),
        Outcome::Skipped(_) => first = Err(outcome.clone()),
        _ => {}
    });
    first
}

/// More commands than a batch holds, directly and as a graph, and more chains than a device has queues.
fn many_chains(device: &Device) -> Tested {
    const CHAINS: u32 = 40;
    const STEPS: usize = 106;
    let shader = device.compile(step)?;
    let pair = |chain| Ok([device.buffer_from(&[chain, 7])?, device.buffer(2)?]);
    let pairs: Vec<[Buffer<u32>; 2]> = (0..CHAINS).map(pair).collect::<Result<_>>()?;
    let link = |pair: &[Buffer<u32>; 2], turn: usize| shader.dispatch(2, &pair[turn % 2], &pair[1 - turn % 2], 2);
    (0..STEPS).try_for_each(|turn| pairs.iter().try_for_each(|pair| link(pair, turn)))?;
    device.record(|| pairs.iter().try_for_each(|pair| (0..STEPS).try_for_each(|turn| link(pair, turn))))?.run()?;
    for (chain, pair) in (0..).zip(&pairs) {
        expect::all(pair[0].to_vec()?, (0..2 * STEPS).fold(vec![chain, 7], |values, _| stepped(&values, 2)))?;
    }
    Ok(())
}

/// Whichever of many independent dispatches faults, directly or in a graph, that is reported, and only once.
fn faults_side_by_side(device: &Device) -> Tested {
    let (shader, from) = (device.compile(step)?, device.buffer(5)?);
    let outputs: Vec<Buffer<u32>> = (0..36).map(|_| device.buffer(5)).collect::<Result<_>>()?;
    for bad in [0, 9, 35] {
        let layer =
            || (0..).zip(&outputs).try_for_each(|(at, to)| shader.dispatch(5 + u32::from(at == bad), &from, to, 1));
        layer()?;
        expect::error(device.wait(), "which has 5 elements")?;
        device.wait()?;
        device.record(layer)?.run()?;
        expect::error(device.wait(), "which has 5 elements")?;
    }
    Ok(())
}

fn a_consumer_before_its_producer(device: &Device) -> Tested {
    let (shader, numbers) = (device.compile(step)?, (0..3000).collect::<Vec<u32>>());
    let (input, middle, output) = (device.buffer_from(&numbers)?, device.buffer(3000)?, device.buffer(3000)?);
    let (producer, consumer, event) = (device.create_stream()?, device.create_stream()?, device.create_event());
    consumer.wait_for(&event, 2)?;
    shader.dispatch_on(&consumer, 3000, &middle, &output, 2)?;
    consumer.signal(&event, 3)?;
    producer.wait_for(&event, 1)?;
    shader.dispatch_on(&producer, 3000, &input, &middle, 50)?;
    producer.signal(&event, 2)?;
    expect::same((event.value(), consumer.completion().is_done()), (0, false))?;
    event.signal(1);
    event.wait(3)?;
    expect::all(output.to_vec()?, stepped(&stepped(&numbers, 50), 2))
}

fn callbacks_and_completions(device: &Device) -> Tested {
    let (shader, stream, mut wanted) = (device.compile(step)?, device.create_stream()?, vec![vec![1, 2, 3]]);
    let (pair, (sender, seen)) = ([device.buffer_from(&wanted[0])?, device.buffer(3)?], mpsc::channel());
    for turn in 0..6 {
        shader.dispatch_on(&stream, 3, &pair[turn % 2], &pair[1 - turn % 2], 100)?;
        wanted.push(stepped(&wanted[turn], 100));
        let (sender, written) = (sender.clone(), pair[1 - turn % 2].clone());
        stream.callback(move || drop(sender.send(written.to_vec())))?;
    }
    pollster::block_on(stream.completion())?;
    expect::same(&seen.try_iter().collect::<Result<Vec<_>>>()?[..], &wanted[1..])?;
    shader.dispatch_on(&stream, 4, &pair[0], &pair[1], 1)?;
    expect::error(pollster::block_on(stream.completion()), "which has 3 elements")?;
    Ok(stream.wait()?)
}

/// Each run keeps its own arguments, though none has been waited for and the graph is gone.
fn graphs_with_new_arguments(device: &Device) -> Tested {
    let (shader, numbers) = (device.compile(step)?, (0..1000).collect::<Vec<u32>>());
    let (inputs, outputs) = (device.buffer_from(&numbers)?, device.buffer(1000)?);
    let [input, middle, output] = [device.buffer(100)?, device.buffer(100)?, device.buffer(100)?];
    let mut graph = device.record(|| {
        shader.dispatch(100, &input, &middle, 1)?;
        output.slice(..10)?.write(&[9; 10])?;
        output.slice(10..20)?.fill(0)?;
        output.slice(20..)?.copy_from(&middle.slice(20..)?)
    })?;
    expect::all(middle.to_vec()?, [0; 100])?;
    outputs.fill(1)?;
    let (streams, mut wanted) = ([device.default_stream().clone(), device.create_stream()?], Vec::new());
    for batch in 0..10 {
        let part = batch * 100..batch * 100 + 100;
        graph.replace(&input, &inputs.slice(part.clone())?)?.replace(&output, &outputs.slice(part.clone())?)?;
        graph.set("rounds", batch as u32)?.run_on(&streams[batch / 4 % 2])?;
        wanted.extend([[9; 10], [0; 10]].concat().iter().chain(&stepped(&numbers[part], batch as u32)[20..]));
    }
    drop((graph, shader, middle));
    expect::all(outputs.to_vec()?, wanted)
}

/// Transfers that a graphics API has to take apart, side by side.
fn graphs_of_images_and_bytes(device: &Device) -> Tested {
    let image = || device.image::<Float4>(Format::Rgba8Unorm, [3, 2]);
    let ([recorded, first, second], bytes) = ([image()?, image()?, image()?], device.buffer::<u8>(75)?);
    let mut wanted: Vec<u8> = (1..=75).collect();
    bytes.write(&wanted)?;
    let mut graph = device.record(|| {
        recorded.copy_from_buffer(&bytes.slice(1..25)?)?;
        bytes.slice(25..27)?.fill(200)?;
        recorded.copy_to_buffer(&bytes.slice(27..51)?)?;
        bytes.slice(51..74)?.copy_from(&bytes.slice(2..25)?)?;
        bytes.slice(1..25)?.copy_from(&bytes.slice(26..50)?)
    })?;
    for image in [&first, &second] {
        graph.replace(&recorded, image)?.run()?;
        expect::all(image.to_vec::<[u8; 4]>()?.concat(), wanted[1..25].to_vec())?;
        wanted[25..27].fill(200);
        [(1..25, 27), (2..25, 51), (26..50, 1)].into_iter().for_each(|(from, to)| wanted.copy_within(from, to));
    }
    expect::all(recorded.to_vec::<[u8; 4]>()?.concat(), [0; 24])?;
    expect::all(bytes.to_vec()?, wanted)
}

fn a_profile(device: &Device) -> Tested {
    let (shader, pair) = (device.compile(step)?, [device.buffer(256)?, device.buffer(256)?]);
    let graph = device.record(|| shader.dispatch(256, &pair[0], &pair[1], 1000))?;
    graph.run()?;
    let (start, profiler) = (Instant::now(), device.start_profile()?);
    graph.run()?;
    pair[0].copy_from(&pair[1])?;
    // More than a back end is asked to time at once, on a stream that is gone before the profile is.
    let stream = device.create_stream()?;
    (0..2100).try_for_each(|_| shader.dispatch_on(&stream, 1, &pair[0], &pair[1], 1))?;
    drop(stream);
    let (mut rows, elapsed) = (profiler.finish()?.kernels(), start.elapsed());
    rows.sort_by_key(|row| row.calls);
    expect::same(rows.iter().map(|row| (&row.name[..], row.calls)).collect(), vec![("(copy)", 1), ("step", 2101)])?;
    // These dispatches depend on each other, so their times cannot add up to more than has passed.
    let row = &rows[1];
    if row.shortest < row.longest && row.longest <= row.total && row.total <= elapsed {
        return Ok(());
    }
    expect::fail(format!("{row:?} cannot be right for {elapsed:?}"))
}
