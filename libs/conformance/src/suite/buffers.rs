//! Buffers: their layouts, views, transfers and overlaps.

use std::fmt::Debug;

use umbel_lang::{Value, prelude::*};
use umbel_runtime::Device;

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("buffers":
    start_as_zeros, empty, matrices, mixed_struct, nested_structs, neighbouring_bools, neighbouring_bytes,
    neighbouring_halves, views_at_any_offset, transfers_of_views, one_buffer_as_two_arguments, overlapping_views,
    disjoint_views, a_guarded_read_at_the_end, gather_and_scatter, atomics_on_elements_and_fields, compaction,
    a_compare_exchange_loop, a_race_leaves_one_of_the_values, locals_up_to_the_limit,
);

/// Memory that an earlier buffer used must not show through.
fn start_as_zeros(device: &Device) -> Tested {
    for len in [1, 1000, 300_000].repeat(2) {
        let buffer = device.buffer::<u32>(len)?;
        expect::all(buffer.to_vec()?, vec![0; len])?;
        buffer.fill(0xdead_beef)?;
        device.wait()?;
    }
    Ok(())
}

fn empty(device: &Device) -> Tested {
    #[kernel]
    fn total(values: &[u32], out: &mut [u32]) {
        out[0] = values.len() + 7;
        for i in 0..values.len() {
            out[0] += values[i];
        }
    }
    let (shader, none, out) = (device.compile(total)?, device.buffer_from(&[])?, device.buffer(1)?);
    none.fill(1)?;
    expect::all(none.to_vec()?, [])?;
    for values in [none, device.buffer_from(&[1, 2])?.slice(2..)?] {
        shader.dispatch(1, &values, &out)?;
        expect::all(out.to_vec()?, [7])?;
    }
    Ok(())
}

/// The values survive the way to the device and back, and a kernel's copy of them in reverse.
fn round_trip<T: Value + PartialEq + Debug>(device: &Device, values: &[T]) -> Tested {
    let reverse = kernel_fn!(|from: &[T], to: &mut [T]| to[from.len() - 1 - dispatch_id().x] = from[dispatch_id().x]);
    let (from, to) = (device.buffer_from(values)?, device.buffer(values.len())?);
    device.compile(reverse)?.dispatch(values.len(), &from, &to)?;
    expect::all(from.to_vec()?, values.iter().copied())?;
    expect::all(to.to_vec()?, values.iter().copied().rev())
}

fn matrices(device: &Device) -> Tested {
    #[kernel]
    fn entry(matrices: &[Mat3], out: &mut [f32]) {
        let i = dispatch_id().x;
        out[i] = matrices[i / 9][i / 3 % 3][i % 3];
    }
    let numbers: Vec<f32> = (0..45 * 9).map(|i| i as f32).collect();
    let values: Vec<_> = numbers.chunks(9).map(Mat3::from_cols_slice).collect();
    round_trip(device, &values)?;
    let out = device.buffer(numbers.len())?;
    device.compile(entry)?.dispatch(numbers.len(), &device.buffer_from(&values)?, &out)?;
    expect::all(out.to_vec()?, numbers)
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Mixed {
    mass: f32,
    position: Vec3,
    fixed: bool,
    time: f64,
}

fn mixed_struct(device: &Device) -> Tested {
    #[kernel]
    fn update(values: &mut [Mixed]) {
        let i = dispatch_id().x;
        values[i].time += (values[i].mass + values[i].position.z) as f64;
        values[i].fixed = !values[i].fixed;
    }
    let make = |i: u8| {
        let x = f32::from(i);
        Mixed { mass: x, position: Vec3::new(1.0, 2.0, x * 2.0), fixed: i.is_multiple_of(3), time: f64::from(i) + 0.1 }
    };
    let values: Vec<_> = (0..50).map(make).collect();
    round_trip(device, &values)?;
    let buffer = device.buffer_from(&values)?;
    device.compile(update)?.dispatch(50, &buffer)?;
    let updated = |old: Mixed| Mixed { time: old.time + f64::from(old.mass * 3.0), fixed: !old.fixed, ..old };
    expect::all(buffer.to_vec()?, values.into_iter().map(updated))
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Inner {
    tag: u8,
    pair: [i16; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Outer {
    flag: bool,
    inner: [Inner; 3],
    count: u32,
}

fn nested_structs(device: &Device) -> Tested {
    #[kernel]
    fn update(values: &mut [Outer]) {
        let i = dispatch_id().x;
        values[i].inner[i % 3].pair[i % 2] -= values[i].inner[(i + 1) % 3].tag as i16;
    }
    let make = |i: u8| {
        let inner = [1, 2, 3].map(|k| Inner { tag: i + k, pair: [k.into(), -i16::from(i)] });
        Outer { flag: i > 9, inner, count: i.into() }
    };
    let mut values: Vec<_> = (0..41).map(make).collect();
    round_trip(device, &values)?;
    let buffer = device.buffer_from(&values)?;
    device.compile(update)?.dispatch(41, &buffer)?;
    for (i, value) in values.iter_mut().enumerate() {
        value.inner[i % 3].pair[i % 2] -= i16::from(value.inner[(i + 1) % 3].tag);
    }
    expect::all(buffer.to_vec()?, values)
}

/// Two of every three threads write, all through a view that starts and ends within a word.
fn neighbours<T: Value + PartialEq + Debug>(device: &Device, old: T, new: T) -> Tested {
    const LEN: usize = 20_002;
    let write = kernel_fn!(|out: &mut [T]| {
        if dispatch_id().x % 3 != 1 {
            out[dispatch_id().x] = new.lift();
        }
    });
    let buffer = device.buffer_from(&[old].repeat(LEN + 2))?;
    device.compile(write)?.dispatch(LEN, &buffer.slice(1..=LEN)?)?;
    let wanted = (0..LEN).map(|i| if i % 3 != 1 { new } else { old });
    expect::all(buffer.to_vec()?, [old].into_iter().chain(wanted).chain([old]))
}

fn neighbouring_bools(device: &Device) -> Tested {
    round_trip(device, &[true, false, false, true, true])?;
    neighbours(device, true, false)
}

fn neighbouring_bytes(device: &Device) -> Tested {
    neighbours(device, 0xa5u8, 0x5a)?;
    neighbours(device, [1u8, 2, 3], [4, 5, 6])
}

fn neighbouring_halves(device: &Device) -> Tested {
    neighbours(device, -2i16, 0x1234)
}

#[kernel]
fn add_index(values: &mut [u32]) {
    values[dispatch_id().x] += 1000 * values.len() + dispatch_id().x;
}

fn views_at_any_offset(device: &Device) -> Tested {
    let shader = device.compile(add_index)?;
    for (start, len) in [(0, 1), (1, 16), (3, 61), (17, 64), (63, 33), (65, 35)] {
        let buffer = device.buffer_from(&[5; 100])?;
        shader.dispatch(len, &buffer.slice(start..)?.slice(..len)?)?;
        let added = |i: usize| if (start..start + len).contains(&i) { 1000 * len + i - start } else { 0 };
        expect::all(buffer.to_vec()?, (0..100).map(|i| 5 + added(i) as u32))?;
    }
    Ok(())
}

/// Bytes, so that no range is aligned.
fn transfers_of_views(device: &Device) -> Tested {
    let mut wanted: Vec<u8> = (0..99).collect();
    let (buffer, other) = (device.buffer_from(&wanted)?, device.buffer_from(&[200u8; 10])?);
    buffer.slice(3..10)?.fill(7)?;
    wanted[3..10].fill(7);
    buffer.slice(13..18)?.fill(0)?;
    wanted[13..18].fill(0);
    buffer.slice(21..24)?.write(&[9, 8, 7])?;
    wanted[21..24].copy_from_slice(&[9, 8, 7]);
    buffer.slice(50..71)?.copy_from(&buffer.slice(9..30)?)?;
    wanted.copy_within(9..30, 50);
    buffer.slice(94..)?.copy_from(&other.slice(2..7)?)?;
    wanted[94..].fill(200);
    expect::all(buffer.slice(5..22)?.to_vec()?, wanted[5..22].to_vec())?;
    expect::all(buffer.to_vec()?, wanted)
}

#[kernel]
fn interleave(a: &mut [u32], b: &mut [u32], c: &[u32], shift: UInt) {
    let i = dispatch_id().x;
    let before = c[i + shift];
    a[i + shift] = before + 1;
    b[i] *= 10;
    a[i + shift] += c[i + shift] + before;
}

/// The same shader must also work on separate buffers, before and after.
fn one_buffer_as_two_arguments(device: &Device) -> Tested {
    let (shader, numbers) = (device.compile(interleave)?, (0..100).collect::<Vec<u32>>());
    for is_one in [false, true, false] {
        let a = device.buffer_from(&numbers)?;
        let another = || if is_one { Ok(a.clone()) } else { device.buffer_from(&numbers) };
        shader.dispatch(100, &a, &another()?, &another()?, 0)?;
        expect::all(a.to_vec()?, (0..100).map(|x| if is_one { (x + 1) * 20 + x } else { 3 * x + 1 }))?;
    }
    Ok(())
}

fn overlapping_views(device: &Device) -> Tested {
    let a = device.buffer_from(&(0..103).collect::<Vec<u32>>())?;
    device.compile(interleave)?.dispatch(100, &a, &a.slice(3..)?, &a, 3)?;
    expect::all(a.to_vec()?, (0..103).map(|x| if x < 3 { x } else { (x + 1) * 20 + x }))
}

fn disjoint_views(device: &Device) -> Tested {
    let all = device.buffer_from(&(0..99).collect::<Vec<u32>>())?;
    device.compile(interleave)?.dispatch(33, &all.slice(..33)?, &all.slice(33..66)?, &all.slice(66..)?, 0)?;
    expect::all(all.to_vec()?, (0..99).map(|x| [3 * (x + 66) + 1, 10 * x, x][x as usize / 33]))
}

fn a_guarded_read_at_the_end(device: &Device) -> Tested {
    #[kernel]
    fn positive(a: &[f32], out: &mut [bool]) {
        let i = dispatch_id().x;
        out[i] = i < a.len() && a[i] > 0.0;
    }
    let (shader, out) = (device.compile(positive)?, device.buffer(70)?);
    for len in [0, 1, 16, 37] {
        shader.dispatch(70, &device.buffer_from(&vec![1.0; len])?, &out)?;
        expect::all(out.to_vec()?, (0..70).map(|i| i < len))?;
    }
    Ok(())
}

fn gather_and_scatter(device: &Device) -> Tested {
    #[kernel]
    fn permute(order: &[i32], values: &[Vec2], gathered: &mut [Vec2], scattered: &mut [Vec2]) {
        let i = dispatch_id().x;
        gathered[i] = values[order[i]];
        scattered[order[i]] = values[i];
    }
    let mut order: Vec<i32> = (0..5000).collect();
    fastrand::Rng::with_seed(6).shuffle(&mut order);
    let values: Vec<_> = (0..5000).map(|i| Vec2::new(i as f32, -i as f32)).collect();
    let (gathered, scattered) = (device.buffer(5000)?, device.buffer(5000)?);
    let shader = device.compile(permute)?;
    shader.dispatch(5000, &device.buffer_from(&order)?, &device.buffer_from(&values)?, &gathered, &scattered)?;
    expect::all(gathered.to_vec()?, order.iter().map(|&at| values[at as usize]))?;
    let scattered = scattered.to_vec()?;
    expect::all(order.iter().map(|&at| scattered[at as usize]).collect(), values)
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Bin {
    count: u32,
    least: i32,
    sum: Vec2,
}

/// The second dispatch adds to what the first left.
fn atomics_on_elements_and_fields(device: &Device) -> Tested {
    const THREADS: u32 = 100_000;
    #[kernel]
    fn histogram(bins: &mut [Bin], counts: &mut [u32]) {
        let i = dispatch_id().x;
        let at = i * i % 7;
        bins[at].count.fetch_add(1);
        bins[at].least.fetch_min(-(i as i32));
        bins[at].sum.y.fetch_add(0.5);
        counts[at].fetch_sub(2);
    }
    let (shader, bins, counts) = (device.compile(histogram)?, device.buffer(7)?, device.buffer(7)?);
    let mut wanted = [Bin { count: 0, least: 0, sum: Vec2::ZERO }; 7];
    for _ in 0..2 {
        shader.dispatch(THREADS, &bins, &counts)?;
        for i in 0..THREADS {
            let bin = &mut wanted[(i.wrapping_mul(i) % 7) as usize];
            *bin = Bin { count: bin.count + 1, least: bin.least.min(-(i as i32)), sum: bin.sum + Vec2::Y / 2.0 };
        }
    }
    expect::all(bins.to_vec()?, wanted)?;
    expect::all(counts.to_vec()?, wanted.map(|bin| (2 * bin.count).wrapping_neg()))
}

fn compaction(device: &Device) -> Tested {
    #[kernel]
    fn keep_some(count: &mut [u32], kept: &mut [u32]) {
        let i = dispatch_id().x;
        if i % 5 < 2 {
            kept[count[0].fetch_add(1)] = i;
        }
    }
    let (count, kept) = (device.buffer(1)?, device.buffer(20_000)?);
    device.compile(keep_some)?.dispatch(50_000, &count, &kept)?;
    let mut kept = kept.to_vec()?;
    kept.sort_unstable();
    expect::all(count.to_vec()?, [20_000])?;
    expect::all(kept, (0..50_000).filter(|i| i % 5 < 2))
}

fn a_compare_exchange_loop(device: &Device) -> Tested {
    #[kernel]
    fn multiply(product: &mut [u32]) {
        let mut seen = product[0].fetch_or(0);
        loop {
            let old = product[0].compare_exchange(seen, seen * (2 * dispatch_id().x + 1));
            if old == seen {
                break;
            }
            seen = old;
        }
    }
    let product = device.buffer_from(&[1])?;
    device.compile(multiply)?.dispatch(1000, &product)?;
    expect::all(product.to_vec()?, [(0..1000).fold(1u32, |product, i| product.wrapping_mul(2 * i + 1))])
}

fn a_race_leaves_one_of_the_values(device: &Device) -> Tested {
    #[kernel]
    fn race(out: &mut [u32]) {
        out[1] = (dispatch_id().x % 200 + 1) * 0x0101_0101;
    }
    let out = device.buffer(3)?;
    device.compile(race)?.dispatch(50_000, &out)?;
    let out = out.to_vec()?;
    expect::same((out[0], out[1].to_le_bytes().map(|byte| (1..=200).contains(&byte)), out[2]), (0, [true; 4], 0))
}

fn locals_up_to_the_limit(device: &Device) -> Tested {
    let limit = device.info().limits.local_size / 4;
    for len in [limit / 8, limit / 2, limit] {
        let kernel = kernel_fn!(|out: &mut [u32], step: UInt| {
            let (i, mut values) = (dispatch_id().x, local::<u32>(len as usize));
            for k in 0..step {
                values[len - 1 - (i + k * step) % len] += k + i;
            }
            out[i] = values[len - 1 - (i + 2 * step) % len] + values[0];
        });
        let out = device.buffer(70)?;
        device.compile(kernel)?.dispatch(70, &out, 3)?;
        expect::all(out.to_vec()?, 2..72)?;
    }
    Ok(())
}
