//! Host values as device bytes.

use std::borrow::Cow;

use umbel_lang::{bytes, glam::*, prelude::*};

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Padded<T: Value> {
    flag: bool,
    value: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Dense(f32, [u16; 2], Vec3);

fn round_trip<T: Value + PartialEq + std::fmt::Debug>(value: T, plain: bool) {
    assert_eq!((T::layout().size() as usize, T::PLAIN), (size_of::<T>(), plain), "{value:?}");
    let values = [value, bytes::zeroed(), value];
    let all = bytes::of(&values);
    assert_eq!(matches!(all, Cow::Borrowed(_)), plain);
    assert_eq!(bytes::to_vec::<T>(&all), values);
    // The path for plain values and the one for any value agree.
    assert_eq!(T::read(&all), value);
}

#[test]
fn values_survive_the_trip() {
    round_trip(true, false);
    round_trip(f16::from_f32(1.5), true);
    round_trip(BVec3::new(true, false, true), false);
    round_trip(I16Vec3::new(-1, 2, 3), true);
    round_trip(Vec3A::new(1.0, 2.0, 3.0), false);
    round_trip(Mat2::from_angle(1.0), true);
    round_trip(Mat3A::from_rotation_x(1.0), false);
    round_trip(DMat4::from_rotation_y(1.0), true);
    round_trip([Dense(1.0, [2, 3], Vec3::Y); 2], true);
    round_trip(Padded { flag: true, value: Vec4::W }, false);
}

#[test]
fn padding_is_zero_and_any_byte_is_a_bool() {
    assert_eq!(*bytes::of(&[Padded { flag: true, value: 0x0302u16 }]), [1, 0, 2, 3]);
    assert_eq!(bytes::to_vec::<Padded<u16>>(&[0x80, 9, 2, 3]), [Padded { flag: true, value: 0x0302 }]);
    assert!(bytes::of_mut(&mut [true]).is_none());
}
