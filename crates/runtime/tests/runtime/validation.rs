//! The switch, and the checks of commands.

use std::sync::Arc;

use umbel_runtime::{Config, Context};

use crate::{device_with, probe::Probe, refused};

#[test]
fn options_are_checked() {
    assert!(device_with(&[("validate", "ON")]).validates() && !device_with(&[("validate", "0")]).validates());
    let context = Context::empty().with_backend(Arc::new(Probe::default()));
    for (option, value) in
        [("validate", "maybe"), ("reorder", "2"), ("signal_timeout", "-1"), ("signal_timeout", "NaN")]
    {
        refused(context.create_device("probe", &Config::new().with(option, value)), &[option, value]);
    }
}

#[test]
fn overlapping_copies_are_reported() {
    let device = device_with(&[("validate", "true")]);
    let buffer = device.buffer_from(&[1, 2, 3, 4]).unwrap();
    refused(buffer.slice(1..).unwrap().copy_from(&buffer.slice(..3).unwrap()), &["0..12", "overlaps", "4..16"]);
    let grid = buffer.reshape([2, 2]).unwrap();
    refused(grid.copy_from(&grid.transpose()), &["overlaps"]);
    assert_eq!(buffer.to_vec().unwrap(), [1, 2, 3, 4]);

    // Columns interleave, but share nothing.
    grid.index_axis(1, 0).unwrap().copy_from(&grid.index_axis(1, 1).unwrap()).unwrap();
    assert_eq!(buffer.to_vec().unwrap(), [2, 2, 4, 4]);
}

#[test]
fn every_way_of_waiting_for_a_missing_signal_ends() {
    let device = device_with(&[("validate", "true"), ("signal_timeout", "0.02")]);
    let (stream, event, buffer) = (device.default_stream(), device.create_event(), device.buffer(1).unwrap());
    event.signal(1);
    let words = ["reach 2 was never signalled", "is at 1", "validation.rs:"];
    refused(event.wait(2), &words);
    stream.wait_for(&event, 2).unwrap();
    refused(stream.wait(), &words);
    stream.wait_for(&event, 2).and_then(|()| buffer.fill(1)).unwrap();
    refused(buffer.to_vec(), &words);
    stream.wait_for(&event, 2).and_then(|()| stream.signal(&event, 2)).unwrap();
    refused(pollster::block_on(stream.completion()), &["itself waiting"]);

    // A signal that is queued may take any time.
    stream.callback(|| std::thread::sleep(std::time::Duration::from_millis(60))).unwrap();
    stream.signal(&event, 3).and_then(|()| event.wait(3)).unwrap();
}
