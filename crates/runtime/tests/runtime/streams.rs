use std::thread;

use umbel_lang::prelude::*;
use umbel_runtime::Error;

use crate::{device, refused};

/// Takes its time between reading and writing, so that any overlap of two runs shows.
#[kernel]
fn slow_step(from: &[u32], to: &mut [u32], rounds: UInt) {
    let mut sum = 0u32;
    for _ in 0..rounds {
        sum += from[0];
    }
    to[0] = sum / rounds + 1;
}

#[kernel]
fn spin(zero: &[u32]) {
    while zero[0] == 0 {}
}

#[test]
fn streams_that_share_a_resource_keep_the_order_of_the_calls() {
    let (device, mut rng) = (device(), fastrand::Rng::with_seed(1));
    let step = device.compile(slow_step).unwrap();
    let streams = [(); 3].map(|()| device.create_stream().unwrap());
    let (buffers, mut model) = ([(); 4].map(|()| device.buffer(1).unwrap()), [0; 4]);
    for round in 0..600 {
        let (stream, from, to) = (&streams[rng.usize(..3)], rng.usize(..4), rng.usize(..4));
        match rng.u8(..8) {
            0 => assert_eq!(buffers[to].to_vec().unwrap(), [model[to]]),
            1 => model[to] = buffers[to].fill_on(stream, round).map(|()| round).unwrap(),
            2 => model[to] = buffers[to].copy_from_on(stream, &buffers[from]).map(|()| model[from]).unwrap(),
            _ => {
                step.dispatch_on(stream, 1, &buffers[from], &buffers[to], rng.u32(1..3000)).unwrap();
                model[to] = model[from] + 1;
            }
        }
    }
    assert_eq!(buffers.map(|buffer| buffer.to_vec().unwrap()[0]), model);
}

#[test]
fn threads_lose_no_update() {
    let device = device();
    let (step, counters) = (device.compile(slow_step).unwrap(), [(); 2].map(|()| device.buffer(1).unwrap()));
    thread::scope(|scope| {
        for index in 0..8 {
            let stream = if index < 2 { device.default_stream().clone() } else { device.create_stream().unwrap() };
            let (step, counters) = (&step, &counters);
            scope.spawn(move || {
                for round in 0..100 {
                    let counter = &counters[(index + round) % 2];
                    step.dispatch_on(&stream, 1, counter, counter, 100).unwrap();
                }
            });
        }
    });
    assert_eq!(counters.map(|counter| counter.to_vec().unwrap()[0]), [400, 400]);
}

#[test]
fn readers_do_not_wait_for_each_other_and_an_endless_one_is_cancelled() {
    let device = device();
    let (zero, out) = (device.buffer(1).unwrap(), device.buffer(1).unwrap());
    let (spin, step) = (device.compile(spin).unwrap(), device.compile(slow_step).unwrap());
    let endless = device.create_stream().unwrap();
    spin.dispatch_on(&endless, 1, &zero).unwrap();
    step.dispatch(1, &zero, &out, 1).unwrap();
    assert_eq!(out.to_vec().unwrap(), [1]);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| endless.wait());
        endless.cancel().unwrap();
        assert_eq!(waiter.join().unwrap(), Err(Error::Cancelled));
    });
    step.dispatch_on(&endless, 1, &out, &out, 1).unwrap();
    assert_eq!(out.to_vec().unwrap(), [2]);
}

#[test]
fn a_fault_follows_the_data_to_another_stream() {
    let device = device();
    let step = device.compile(slow_step).unwrap();
    let [a, b, c] = [(); 3].map(|()| device.buffer(1).unwrap());
    let first = device.create_stream().unwrap();
    step.dispatch_on(&first, 1, &a, &b, 0).unwrap();
    step.dispatch(1, &b, &c, 1).unwrap();
    refused(c.to_vec(), &["divided an integer by zero"]);

    // Once it is known it taints nothing more, but its own stream still tells.
    step.dispatch_on(&first, 1, &a, &b, 1).unwrap();
    step.dispatch(1, &b, &c, 1).unwrap();
    assert_eq!(c.to_vec().unwrap(), [2]);
    refused(first.wait(), &["divided an integer by zero"]);
    assert_eq!(first.wait(), Ok(()));
}

#[test]
fn queued_work_outlives_every_handle_but_its_result() {
    let out = {
        let device = device();
        let (from, out) = (device.buffer_from(&[4]).unwrap(), device.buffer(1).unwrap());
        device
            .compile(slow_step)
            .unwrap()
            .dispatch_on(&device.create_stream().unwrap(), 1, &from, &out, 50_000)
            .unwrap();
        out
    };
    assert_eq!(out.to_vec().unwrap(), [5]);
}
