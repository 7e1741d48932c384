use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, raw};

use crate::{device, refused};

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Padded {
    weight: f32,
    flag: bool,
    exact: f64,
}

#[test]
fn views_share_memory() {
    let buffer = device().buffer_from(&[0, 1, 2, 3, 4, 5]).unwrap();
    let view = buffer.slice(1..5).unwrap().slice(1..=2).unwrap();
    assert_eq!(view.to_vec().unwrap(), [2, 3]);
    view.write(&[20, 30]).unwrap();
    assert_eq!(buffer.to_vec().unwrap(), [0, 1, 20, 30, 4, 5]);
    assert!(buffer.slice(6..).unwrap().to_vec().unwrap().is_empty());
}

#[test]
fn overlapping_copies_move() {
    let buffer = device().buffer_from(&[1u8, 2, 3, 4, 5]).unwrap();
    buffer.slice(1..).unwrap().copy_from(&buffer.slice(..4).unwrap()).unwrap();
    assert_eq!(buffer.to_vec().unwrap(), [1, 1, 2, 3, 4]);
    buffer.slice(..3).unwrap().copy_from(&buffer.slice(2..).unwrap()).unwrap();
    assert_eq!(buffer.to_vec().unwrap(), [2, 3, 4, 3, 4]);
}

#[test]
fn a_fill_covers_its_view_and_no_more() {
    let (device, value) = (device(), Padded { weight: 1.5, flag: true, exact: -0.0 });
    let zero = Padded { weight: 0.0, flag: false, exact: 0.0 };
    for len in [0, 1, 4096, 4097, 30_001] {
        let buffer = device.buffer(len + 2).unwrap();
        buffer.slice(1..=len).unwrap().fill(value).unwrap();
        assert!(buffer.to_vec().unwrap() == [vec![zero], vec![value; len], vec![zero]].concat());
        buffer.fill(zero).unwrap();
        assert!(buffer.to_vec().unwrap() == vec![zero; len + 2]);
    }
}

#[test]
fn the_host_never_gets_an_invalid_bool() {
    let bytes = raw::Buffer::from_bytes(&device(), raw::ir::Scalar::Bool, &[0, 1, 2, 255]).unwrap();
    let bools = Buffer::<bool>::from_raw(bytes.clone()).unwrap().to_vec().unwrap();
    assert_eq!(bools.iter().map(|&flag| flag as u8).collect::<Vec<_>>(), [0, 1, 1, 1]);
    refused(Buffer::<u8>::from_raw(bytes), &["does not hold elements of `u8`"]);
}

#[test]
fn wrong_sizes_and_owners_lose_nothing() {
    let (device, other) = (device(), device());
    let buffer = device.buffer_from(&[1u32, 2, 3]).unwrap();
    refused(buffer.write(&[0; 4]), &["4 elements on the host and 3 on the device"]);
    refused(buffer.read(&mut [0; 2]), &["2 elements on the host and 3"]);
    refused(buffer.copy_from(&device.buffer(2).unwrap()), &["2 elements to a buffer of 3"]);
    refused(buffer.copy_from(&other.buffer(3).unwrap()), &["another device"]);
    refused(buffer.fill_on(other.default_stream(), 7), &["another device"]);
    refused(buffer.slice(2..4), &["2..4 does not lie in 3 elements"]);
    refused(buffer.slice(..=usize::MAX), &["does not lie in 3 elements"]);
    refused(buffer.reshape([2, 2]), &["[2, 2] has 4 elements, not 3"]);
    assert_eq!(buffer.to_vec().unwrap(), [1, 2, 3]);
}
