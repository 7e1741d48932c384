//! Reduce, scan, sort, compaction and histogram.

use std::{cmp::Ordering, fmt::Debug, iter::repeat_with};

use fastrand::Rng;
use umbel::{
    algorithms::{Compact, Histogram, Operator, Reduce, Scan, Sort, SortByKey},
    lang::bytes,
    prelude::*,
};

use crate::{assert_refused, assert_same, device, has_f64, is_quick};

/// Lengths round the sizes of warps and tiles, random ones, and on a quick device `large`.
fn lengths(device: &Device, rng: &mut Rng, large: usize) -> Vec<usize> {
    let mut lengths = vec![0, 1, 31, 513, rng.usize(2..512), 4096, rng.usize(4097..9000), 7];
    if is_quick(device) {
        lengths.extend([16_384, 16_385, rng.usize(20_000..50_000), large]);
    }
    lengths
}

fn scans_and_reduces<T: Value + PartialEq + Debug>(
    operator: Operator<T>,
    (identity, combine): (T, fn(T, T) -> T),
    draw: fn(&mut Rng) -> T,
    large: usize,
) {
    let (device, mut rng) = (device(), Rng::with_seed(1));
    let stream = device.create_stream().unwrap();
    let mut scan = Scan::new(&device, operator.clone()).unwrap().on(&stream);
    let mut reduce = Reduce::new(&device, operator).unwrap();
    for len in lengths(&device, &mut rng, large) {
        let values: Vec<T> = repeat_with(|| draw(&mut rng)).take(len).collect();
        let mut running = vec![identity];
        values.iter().for_each(|&value| running.push(combine(running[running.len() - 1], value)));
        let (input, output) = (device.buffer_from(&values).unwrap(), device.buffer(len).unwrap());
        assert_eq!(reduce.run(&input).unwrap(), running[len], "of {len} elements");
        scan.exclusive(&input, &output).unwrap();
        assert_same(&output.to_vec().unwrap(), &running[..len]);
        scan.inclusive(&input, &output).unwrap();
        assert_same(&output.to_vec().unwrap(), &running[1..]);
        scan.inclusive(&input, &input).unwrap();
        assert_same(&input.to_vec().unwrap(), &running[1..]);
    }
}

#[test]
fn sums() {
    scans_and_reduces(Operator::sum(), (0, u32::wrapping_add), |rng| rng.u32(..), 600_003);
    scans_and_reduces(Operator::sum(), (0, i64::wrapping_add), |rng| rng.i64(..), 530_000);
}

#[test]
fn extremes() {
    let draw = |rng: &mut Rng| if rng.u8(..) < 9 { f32::NAN } else { rng.f32() - 0.5 };
    scans_and_reduces(Operator::min(), (f32::INFINITY, f32::min), draw, 530_000);
    let device = device();
    let (none, some) = (device.buffer(0).unwrap(), device.buffer_from(&[-7i64, i64::MIN + 1, -3]).unwrap());
    let mut greatest = Reduce::new(&device, Operator::max()).unwrap();
    assert_eq!([greatest.run(&none).unwrap(), greatest.run(&some).unwrap()], [i64::MIN, -3]);
    let mut product = Reduce::new(&device, Operator::product()).unwrap();
    assert_eq!(product.run(&some.slice(..1).unwrap()).unwrap(), -7);
}

/// The map `x * scale + shift`. Composing such maps is associative, but their order matters.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Affine {
    scale: u32,
    shift: u16,
}

#[test]
fn an_operator_that_does_not_commute() {
    let latest = Operator::new(0u32, |a: UInt, b: UInt| select(b.cmpeq(0u32), a, b));
    let rarely = |rng: &mut Rng| if rng.u16(..) < 3 { rng.u32(..) } else { 0 };
    scans_and_reduces(latest, (0, |a, b| if b == 0 { a } else { b }), rarely, 530_000);

    let identity = Affine { scale: 1, shift: 0 };
    let operator = Operator::new(identity, |a: AffineExpr, b: AffineExpr| AffineExpr {
        scale: a.scale * b.scale,
        shift: a.shift * b.scale.cast::<u16>() + b.shift,
    });
    let combine = |a: Affine, b: Affine| Affine {
        scale: a.scale.wrapping_mul(b.scale),
        shift: a.shift.wrapping_mul(b.scale as u16).wrapping_add(b.shift),
    };
    scans_and_reduces(
        operator,
        (identity, combine),
        |rng| Affine { scale: rng.u32(..) | 1, shift: rng.u16(..) },
        100_001,
    );
}

/// Keys of any bits, and keys from a few values, so that stability shows.
fn draw_keys<K: Value>(rng: &mut Rng, len: usize) -> Vec<K> {
    let distinct = if len.is_multiple_of(2) { len } else { len.min(40) };
    let pool = bytes::to_vec::<K>(&repeat_with(|| rng.u8(..)).take(distinct * size_of::<K>()).collect::<Vec<_>>());
    repeat_with(|| pool[rng.usize(..distinct)]).take(len).collect()
}

fn sorts_stably<K: Number>(
    adjust: fn(SortByKey<K, UVec3>) -> SortByKey<K, UVec3>,
    specials: &[K],
    compare: fn(&K, &K) -> Ordering,
) {
    let (device, mut rng) = (device(), Rng::with_seed(2));
    let mut sort = adjust(SortByKey::new(&device).unwrap());
    for len in [0, 1, 300, 4099, if is_quick(&device) { 40_002 } else { 2 }] {
        let mut keys = draw_keys::<K>(&mut rng, len);
        keys.iter_mut().zip(specials).for_each(|(key, special)| *key = *special);
        let mut values: Vec<_> = (0..len as u32).map(|index| UVec3::new(index, !index, 7)).collect();
        let (moved_keys, moved_values) = (device.buffer_from(&keys).unwrap(), device.buffer_from(&values).unwrap());
        sort.run(&moved_keys, &moved_values).unwrap();
        values.sort_by(|a, b| compare(&keys[a.x as usize], &keys[b.x as usize]));
        keys.sort_by(compare);
        assert_same(&moved_values.to_vec().unwrap(), &values);
        assert_same(&bytes::of(&moved_keys.to_vec().unwrap()), &bytes::of(&keys));
    }
}

#[test]
fn sorts_signed_keys_with_values() {
    sorts_stably(|sort| sort, &[i32::MAX, 0, -1, i32::MIN], i32::cmp);
    sorts_stably(|sort| sort, &[i8::MAX, 0, -1, i8::MIN], i8::cmp);
}

#[test]
fn sorts_float_keys_with_values() {
    sorts_stably(|sort| sort, &[f32::NAN, 0.0, -0.0, f32::INFINITY, -f32::NAN, f32::MIN, 1e-42], f32::total_cmp);
    if has_f64(&device()) {
        sorts_stably(|sort| sort, &[f64::NAN, 0.0, -0.0, f64::NEG_INFINITY, 1e-320], f64::total_cmp);
    }
}

#[test]
fn sorts_by_some_bits() {
    sorts_stably(|sort| sort.with_bits(35), &[u64::MAX], |a, b| (a << 29).cmp(&(b << 29)));
}

#[test]
fn sorts_keys_alone() {
    let (device, mut rng) = (device(), Rng::with_seed(3));
    let mut sort = Sort::<u32>::new(&device).unwrap();
    for len in lengths(&device, &mut rng, 100_002) {
        let mut keys = draw_keys::<u32>(&mut rng, len + 2);
        let buffer = device.buffer_from(&keys).unwrap();
        sort.run(&buffer.slice(1..=len).unwrap()).unwrap();
        keys[1..=len].sort_unstable();
        assert_same(&buffer.to_vec().unwrap(), &keys);
    }
}

/// On a CPU some parts are then too long for the cache, and some digits are the same in all keys.
#[test]
fn sorts_skewed_keys() {
    let (device, mut rng) = (device(), Rng::with_seed(7));
    let len = if is_quick(&device) { 90_000 } else { 900 };
    let keys: Vec<u32> = repeat_with(|| [rng.u32(..), rng.u32(..1000), 5000][rng.usize(..3)]).take(len).collect();
    let mut order: Vec<_> = (0..len as u32).map(UVec3::splat).collect();
    let values = device.buffer_from(&order).unwrap();
    SortByKey::new(&device).unwrap().run(&device.buffer_from(&keys).unwrap(), &values).unwrap();
    order.sort_by_key(|index| keys[index.x as usize]);
    assert_same(&values.to_vec().unwrap(), &order);
}

#[test]
fn compacts() {
    let (device, mut rng) = (device(), Rng::with_seed(4));
    let limit = device.buffer::<f32>(1).unwrap();
    let mut compact =
        Compact::<Vec2>::new(&device, |point, index| point.x.cmplt(limit[0]) & index.cmpne(5u32)).unwrap();
    for (round, len) in lengths(&device, &mut rng, 100_001).into_iter().enumerate() {
        let points: Vec<_> = repeat_with(|| Vec2::new(rng.f32(), rng.f32())).take(len).collect();
        let bound = [0.3, 2.0, 0.0, 0.9][round % 4];
        limit.fill(bound).unwrap();
        let passed = points.iter().enumerate().filter(|&(index, point)| point.x < bound && index != 5);
        let mut wanted: Vec<_> = passed.map(|(_, point)| *point).collect();
        let (input, output) = (device.buffer_from(&points).unwrap(), device.buffer(len).unwrap());
        assert_eq!(compact.run(&input, &output).unwrap(), wanted.len());
        wanted.resize(len, Vec2::ZERO);
        assert_same(&output.to_vec().unwrap(), &wanted);
    }
    limit.fill(1.0).unwrap();
    let input = device.buffer(4).unwrap();
    assert_refused(compact.run(&input, &device.buffer(3).unwrap()), "4 elements passed, but the output holds 3");
    assert_refused(compact.run(&input, &input), "overlap");
}

#[test]
fn counts_by_bin() {
    let (device, mut rng) = (device(), Rng::with_seed(5));
    let mut histogram = Histogram::<u32>::new(&device, |value, _| value >> 20u32).unwrap();
    for (len, bins) in lengths(&device, &mut rng, 100_001).into_iter().zip([3, 4096, 0, 3000].into_iter().cycle()) {
        let (values, mut wanted) = (draw_keys::<u32>(&mut rng, len), vec![0; bins]);
        values
            .iter()
            .for_each(|value| wanted.get_mut((value >> 20) as usize).into_iter().for_each(|count| *count += 1));
        let counts = device.buffer_from(&vec![9; bins]).unwrap();
        histogram.run(&device.buffer_from(&values).unwrap(), &counts).unwrap();
        assert_same(&counts.to_vec().unwrap(), &wanted);
    }
    let values = device.buffer_from(&[-1.5, -1.0, -0.1, 0.0, 2.5, 3.0, 3.1, f32::NAN, f32::INFINITY]).unwrap();
    let counts = device.buffer(4).unwrap();
    Histogram::even(&device, -1.0, 3.0).unwrap().run(&values, &counts).unwrap();
    assert_eq!(counts.to_vec().unwrap(), [2, 1, 0, 2]);
    assert_refused(Histogram::even(&device, 1.0, f32::NAN), "finite and rising");
}

#[test]
fn refuses_buffers_that_do_not_fit() {
    let device = device();
    let buffer = device.buffer::<u32>(10).unwrap();
    let part = |range| buffer.slice(range).unwrap();
    let mut scan = Scan::new(&device, Operator::sum()).unwrap();
    assert_refused(scan.exclusive(&part(0..3), &part(5..9)), "3 elements into 4");
    assert_refused(scan.exclusive(&part(0..5), &part(4..9)), "overlap");
    assert_refused(Reduce::new(&device, Operator::sum()).unwrap().queue(&buffer, &part(0..2)), "one result");
    let mut sort = SortByKey::new(&device).unwrap();
    assert_refused(sort.run(&part(0..3), &part(5..9)), "4 values by 3 keys");
    assert_refused(sort.run(&buffer, &buffer), "overlap");
}
