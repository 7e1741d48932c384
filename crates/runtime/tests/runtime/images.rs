use umbel_lang::prelude::*;
use umbel_runtime::Format;

use crate::{device, refused};

#[kernel]
fn convert(from: &Image2d<Float4>, to: &mut Image2d<Float4>) {
    let at = dispatch_id().xy();
    to.write(at, from.read(at));
}

#[test]
fn one_shader_takes_any_format() {
    let device = device();
    let convert = device.compile(convert).unwrap();
    let bytes = device.image_from(Format::Rgba8Unorm, [2, 1], &[0u8, 51, 102, 255, 255, 0, 0, 0]).unwrap();
    let floats = device.image(Format::Rgba32Float, [2, 1]).unwrap();
    let reds = device.image(Format::R16Unorm, [2, 1]).unwrap();
    convert.dispatch(bytes.size(), &bytes, &floats).unwrap();
    convert.dispatch(bytes.size(), &floats, &reds).unwrap();
    assert_eq!(floats.to_vec::<Vec4>().unwrap(), [Vec4::new(0.0, 0.2, 0.4, 1.0), Vec4::X]);
    assert_eq!(reds.to_vec::<u16>().unwrap(), [0, 65535]);
    convert.dispatch([2, 2], &bytes, &floats).unwrap();
    refused(device.wait(), &["read y = 1 of `from`, whose height is 1"]);
}

#[test]
fn fills_and_copies() {
    let device = device();
    let [a, b] = [(); 2].map(|()| device.image::<UInt>(Format::R32Uint, [3, 2]).unwrap());
    let buffer = device.buffer::<u32>(6).unwrap();
    a.fill(7u32).unwrap();
    b.copy_from(&a).unwrap();
    b.copy_to_buffer(&buffer).unwrap();
    buffer.slice(..1).unwrap().fill(1).unwrap();
    a.copy_from_buffer(&buffer).unwrap();
    assert_eq!(a.to_vec::<u32>().unwrap(), [1, 7, 7, 7, 7, 7]);

    refused(a.write(&[0u32; 5]), &["20 bytes", "24 bytes"]);
    refused(a.fill(1u8), &["not one pixel of `R32Uint`", "`[u32; 1]`"]);
    refused(a.copy_from(&device.image(Format::R32Uint, [2, 3]).unwrap()), &["sizes or formats differ"]);
    refused(device.image::<Float>(Format::R32Uint, [1, 1]), &["read as `u32`, not `f32`"]);
    assert!(device.image::<Float>(Format::R8Unorm, [0, 5]).unwrap().to_vec::<u8>().unwrap().is_empty());
}
