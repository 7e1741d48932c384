//! Branches, loops and exits.

use umbel::prelude::*;

use crate::twice::device;

const GLASS: u32 = 2;

#[derive(Clone, Copy)]
pub enum Mode {
    Scale(f32),
    Clamp { low: f32, high: f32 },
    Keep,
}

mod plain_types {
    pub(super) use super::Mode;
    pub const GLASS: u32 = super::GLASS;
}

twice! {
    shared {}

    fn if_as_an_expression(i, x) {
        let a = if 0.5 < x { 1.0 } else { x };
        let b = if x >= 0.25 { 2.0 } else if i == 3 { 0.0 } else { -1.0 };
        let (c, n) = if i % 2 == 0 { (x, 1) } else { (4.0, i) };
        a * b + c - n as f32 + (0.5 * b).abs()
    }

    fn host_conditions_pick_code(i, x) {
        let fast = std::env::args().count() > 0;
        let name = if fast { "a" } else { "bb" };
        let mut r = if fast { x } else { 0.0 };
        if name.len() == 2 { r += 100.0; }
        if fast && i > 5 { r += 1.0; }
        if !fast || i > 9 { r += 2.0; }
        if fast { return r; }
        unreachable!()
    }

    fn short_circuits_guard_faults(i, x) {
        let mut r = x;
        if i != 0 && 12 / i > 2 || i == 20 { r += 0.5; }
        if i == 0 || 100 % i == 0 { r += 8.0; }
        let mut calls = 0;
        let both = i > 7 && { calls += 1; x > 0.0 };
        r + calls as f32 + both as u32 as f32 * 16.0
    }

    fn match_on_integers(i, x) {
        let a = match i % 9 {
            0 => 1.0,
            1 | GLASS => x,
            3..=4 if i > 10 => { if i == 12 { return -5.0; } 7.0 }
            n @ 5..7 => n as f32,
            n if n as f32 > x + 7.0 => 11.0,
            _ => -2.0,
        };
        let b = match (i % 3, x > 0.0) { (0, true) => 100.0, (_, false) => 200.0, (k, _) => k as f32 };
        let c = match i as i32 - 4 { -4 => 0.5, ..0 => 0.25, _ => 0.125 };
        a + b + c
    }

    fn match_on_host_data(i, x) {
        let mut r = x;
        for mode in [Mode::Scale(1.5), Mode::Keep, Mode::Clamp { low: -1.0, high: 2.0 }] {
            r = match mode {
                Mode::Scale(by) => r * by,
                Mode::Clamp { low, high } => { if i == 1 { break; } r.clamp(low, high) }
                Mode::Keep => continue,
            };
            r += 0.25;
        }
        let bias = Some(x);
        if let Some(mut bias) = bias { if i > 4 { bias *= 2.0; } r += bias; }
        let Some(last) = [1.0f32, 3.0].last().copied() else { return r };
        r + last
    }

    fn while_on_the_device(i, x) {
        let (mut n, mut steps) = (i + 1, 0);
        while n != 1 {
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            if n % 5 == 0 { continue; }
            steps += 1;
            if steps > 40 { break; }
        }
        steps as f32 + x
    }

    fn while_on_the_host(i, x) {
        let (mut k, mut r) = (0usize, x);
        while k < 3 { r = r * 2.0 + k as f32; k += 1; }
        let mut stack = vec![1.0f32, 2.0];
        while let Some(top) = stack.pop() { if i > 3 { r += top; } }
        r
    }

    fn labels_and_values(i, x) {
        let mut a = 0;
        let found = 'outer: loop {
            a += 1;
            if a % 2 == 0 { continue; }
            for b in 0..a {
                if b == 1 { continue; }
                if b > 5 { continue 'outer; }
                if a * b > i { break 'outer a * 100 + b; }
            }
        };
        let s = 'block: { if i < 3 { break 'block 5.0; } if i < 6 { break 'block x * x; } x };
        let y = if i % 5 != 4 { x } else { return 9.0 };
        y + s + found as f32
    }

    fn a_loop_that_only_returns(i, x) {
        let mut n = 0;
        loop {
            n += 3;
            if n > i { if x > 0.0 { return n as f32; } else { return x; } }
        }
    }

    fn exits_from_unrolled_loops(i, x) {
        let mut r = x;
        'all: for a in unroll(0..3u32) {
            for w in [0.5, 1.5, 2.5] {
                if i % 4 == a { continue 'all; }
                if r > 6.0 { break 'all; }
                if r < w - 2.0 { continue; }
                r += w;
                if a == 1 { break; }
            }
            r *= 1.25;
        }
        r
    }

    fn ranges(i, x) {
        let mut h = 1u32;
        for k in 2..i { h = h.wrapping_mul(31).wrapping_add(k); }
        for k in 5..=i { h = h.wrapping_mul(33) ^ k; }
        for k in (3..i).rev() { h = h.wrapping_mul(35) ^ k; }
        for k in (0..=i).rev().step_by(3) { h = h.wrapping_mul(37) ^ k; }
        for k in (1..i).step_by(4).rev() { h = h.wrapping_mul(39) ^ k; }
        for k in (-7..i as i32 - 20).step_by(2).step_by(3) { h = h.wrapping_mul(41) ^ k as u32; }
        for k in i.. { if k * k > 200 { break; } h += 1; }
        for k in 0..3 { h ^= (2 * k + 1) as u32; }
        (h % 100_003) as f32 + x
    }

    fn ranges_at_the_ends_of_their_types(i, x) {
        let mut h = 0u32;
        for k in u32::MAX - i..=u32::MAX { h = h.wrapping_mul(3) ^ k; }
        for k in (0..=u32::MAX).rev() { if k < u32::MAX - i { break; } h = h.wrapping_add(k); }
        for k in (i32::MIN..=i32::MAX).step_by(1 << 29) { h = h.wrapping_mul(5) ^ k as u32; }
        for k in i8::MIN + i as i8..=i8::MAX { h = h.wrapping_mul(7) ^ k as u32; }
        for k in (0..=u8::MAX).rev().step_by(300) { h += k as u32; }
        for k in (u64::MAX - i as u64..=u64::MAX).rev().step_by(5) { h = h.wrapping_mul(9) ^ k as u32; }
        (h % 100_003) as f32 + x
    }

    fn a_range_reads_its_bounds_once(i, x) {
        let (mut n, mut r) = (i % 5, x);
        for mut k in 0..n { n += 1; k *= 2; r += k as f32; }
        r + n as f32
    }

    fn closures(i, x) {
        let mut total = x;
        let mut add = |d: Float| { if d > 0.5 { total += d; } };
        if i % 2 == 0 { add(x); }
        add(x * x);
        let limit = |v: Float| -> Float { if v > 2.0 { return 2.0; } v };
        let weights: Float = [1.0f32, 2.0, 4.0].iter().map(|&w| limit(x * w)).sum();
        total + weights
    }
}

#[test]
fn a_device_step_of_zero_is_a_fault() {
    #[kernel]
    fn count(out: &mut [u32], step: UInt) {
        for k in (0..10).step_by(step) {
            out[0] += k;
        }
    }
    let device = device();
    let (out, count) = (device.buffer::<u32>(1).unwrap(), device.compile(count).unwrap());
    count.dispatch(1, &out, 4).unwrap();
    assert_eq!(out.to_vec().unwrap(), [12]);
    let error = count.dispatch(1, &out, 0).and_then(|()| device.wait()).unwrap_err().to_string();
    assert!(error.contains("step") && error.contains(file!()), "{error}");
}
