//! Rust's control flow and variables. Each function is compiled twice, as a callable and as plain Rust.

use umbel_lang::prelude::*;
use umbel_runtime::Device;

use super::{Cases, expect};
use crate::outcome::Tested;

macro_rules! twins {
    (helpers { $(fn $helper:ident $params:tt $(-> $result:ty)? { $($helper_body:tt)* })* }
     $(fn $name:ident($a:ident, $b:ident) { $($body:tt)* })*) => {
        mod traced {
            use umbel_lang::prelude::*;

            fn at(index: Int) -> Int {
                index
            }
            $(#[callable] fn $helper $params $(-> $result)? { $($helper_body)* })*
            $(#[callable] pub fn $name($a: Int, $b: Int) -> Int { $($body)* })*
        }

        #[allow(clippy::mut_range_bound, reason = "one case shows that it has no effect")]
        mod plain {
            use std::convert::identity as unroll;

            type Int = i32;

            fn at(index: Int) -> usize {
                index as usize
            }
            $(fn $helper $params $(-> $result)? { $($helper_body)* })*
            $(pub fn $name($a: Int, $b: Int) -> Int { $($body)* })*
        }

        pub fn add(cases: &mut Cases) {
            $(cases.add(concat!("control/", stringify!($name)), |device| agree(device, traced::$name, plain::$name));)*
        }
    };
}

/// Tries operands that differ between threads, a second operand that does not, and constants.
fn agree(device: &Device, traced: fn(Int, Int) -> Int, plain: fn(i32, i32) -> i32) -> Tested {
    let pairs: Vec<[i32; 2]> = (-4..13).flat_map(|a| (-3..10).map(move |b| [a, b])).collect();
    let kernel = kernel_fn!(|pairs: &[[i32; 2]], out: &mut [[i32; 3]], uniform: Int| {
        let i = dispatch_id().x;
        let [a, b] = pairs[i];
        out[i] = [traced(a, b), traced(a, uniform), traced(7.lift(), 3.lift())];
    });
    let out = device.buffer(pairs.len())?;
    device.compile(kernel)?.dispatch(pairs.len(), &device.buffer_from(&pairs)?, &out, 5)?;
    expect::all(out.to_vec()?, pairs.iter().map(|&[a, b]| [plain(a, b), plain(a, 5), plain(7, 3)]))
}

twins! {
    helpers {
        fn halve_down(mut x: Int) -> Int {
            while x > 1 {
                x /= 2;
            }
            x
        }
        fn bump(counter: &mut Int, by: Int) {
            if by < 0 {
                return;
            }
            *counter += by;
        }
        fn order(a: Int, b: Int) -> (Int, Int) {
            if a < b { (a, b) } else { (b, a) }
        }
        fn first_multiple(of: Int, from: Int) -> Int {
            for n in from..from + 6 {
                if of != 0 && n % of == 0 {
                    return n;
                }
            }
            from - 100
        }
    }

    fn if_as_a_value(a, b) {
        if a < b { a * 2 } else if a == b { a + 100 } else { b - a }
    }
    fn if_assigns(a, b) {
        let mut x = a;
        if a > 2 {
            x += 10;
            if b % 2 == 0 {
                x *= 3;
            }
        } else {
            x -= b;
        }
        x
    }
    fn guarded_division(a, b) {
        if b != 0 { a / b * 100 + a % b } else { a }
    }
    fn negations_among_extremes(a, b) {
        let (c, d) = (b * 3 - 20, a * 5 - b);
        b.min(a).max((-a).max(c)) + 100 * c.max(d).min((0 - d).min(a))
    }
    fn short_circuits(a, b) {
        let (mut left, mut right) = (a, b);
        let both = b != 0 && { left += 50; a / b > 1 };
        let either = b == 0 || { right += 70; a % b == 0 };
        left * 1000 + right * 4 + both as i32 * 2 + either as i32
    }
    fn match_on_integers(a, b) {
        match a {
            0 => b,
            1 | 2 => b * 2,
            3..=5 if b > 4 => b * 3,
            -3 => return b - 77,
            other => other - b,
        }
    }
    fn match_in_a_loop(a, b) {
        let mut sum = b;
        for i in 0..a {
            match (i + b) % 4 {
                0 => continue,
                3 if i > 5 => break,
                _ => sum += i,
            }
            sum *= 2;
        }
        sum
    }
    fn while_loop(a, b) {
        let (mut n, mut steps) = (a.abs() + 1, b);
        while n != 1 {
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        steps
    }
    fn loop_with_a_value(a, b) {
        let mut n = a;
        loop {
            n += 3;
            if n > b * 2 {
                break n * 10;
            }
            if n == 4 {
                break n - 50;
            }
        }
    }
    fn continue_in_a_counted_loop(a, b) {
        let mut sum = 0;
        for i in b..a {
            if i % 3 == 0 {
                continue;
            }
            sum += i * i;
        }
        sum
    }
    fn break_to_an_outer_label(a, b) {
        let mut sum = 0;
        'rows: for row in 0..a {
            for column in 0..b {
                if row + column == 9 {
                    break 'rows;
                }
                if column > row {
                    continue 'rows;
                }
                sum += row * 10 + column;
            }
            sum += 1000;
        }
        sum
    }
    fn labelled_block(a, b) {
        let found = 'search: {
            for i in 0..a {
                if i * i > b {
                    break 'search i;
                }
            }
            a - 20
        };
        found * 2
    }
    fn return_from_nested_loops(a, b) {
        for i in 1..a {
            let mut j = 0;
            while j < b {
                if i * j == 12 {
                    return i * 100 + j;
                }
                j += 1;
            }
        }
        a + b
    }
    fn inclusive_reversed_and_stepped_ranges(a, b) {
        let mut hash = 0;
        for i in b..=a {
            hash = (hash * 3 + i) % 10_007;
        }
        for i in (b..a).rev() {
            hash = (hash * 5 + i) % 10_007;
        }
        for i in (b..a).step_by(3) {
            hash = (hash * 7 + i) % 10_007;
        }
        for i in (b..=a).rev().step_by(2) {
            hash = (hash * 11 + i) % 10_007;
        }
        hash
    }
    fn ranges_that_reach_the_limits(a, b) {
        let mut rounds = b;
        for _ in i32::MAX - a.abs()..=i32::MAX {
            rounds += 1;
        }
        for _ in (i32::MIN..=i32::MIN + a.abs()).rev() {
            rounds += 100;
        }
        for _ in (i32::MAX - a.abs()..i32::MAX).step_by(5) {
            rounds += 10_000;
        }
        rounds
    }
    fn a_range_is_fixed_when_its_loop_starts(a, b) {
        let mut end = a;
        for i in 0..end {
            end += i + b;
        }
        end
    }
    fn unrolled_loops(a, b) {
        let mut sum = b;
        for i in unroll(0..4) {
            if a == i {
                continue;
            }
            if a == i + 6 {
                break;
            }
            sum = sum * 2 + i;
        }
        for weight in [3, 5, 7] {
            sum += weight * a;
        }
        sum
    }
    fn variables_swap_in_a_loop(a, b) {
        let (mut x, mut y) = (a, b);
        for _ in 0..a {
            (x, y) = (y, x + y);
        }
        if b > 2 {
            std::mem::swap(&mut x, &mut y);
        }
        x * 3 - y
    }
    fn a_copy_keeps_its_value(a, b) {
        let mut x = a;
        let before = x;
        if b > 0 {
            x += b;
        }
        before * 100 + x
    }
    fn a_by_value_parameter_is_a_copy(a, b) {
        let mut x = a * 5;
        x += b;
        halve_down(x) * 1000 + x
    }
    fn mutable_parameters(a, b) {
        let mut counter = a;
        for i in -1..b {
            bump(&mut counter, i);
        }
        counter
    }
    fn tuples(a, b) {
        let mut pair = order(a, b);
        if pair.0 < 0 {
            pair.1 += 40;
        }
        pair.0 * 100 + pair.1
    }
    fn a_callable_returns_only_from_itself(a, b) {
        let mut sum = 0;
        for i in 0..b {
            sum += first_multiple(a, i * 5);
        }
        sum + first_multiple(b, a)
    }
    fn arrays_at_device_indices(a, b) {
        let mut counts = [a, b, a + b, a - b, a * b];
        for i in 0..a {
            counts[at((i * b).rem_euclid(5))] += i;
        }
        let copy = counts;
        counts[1] = a;
        copy[1] * 100 + counts[at(b.rem_euclid(5))] + counts[4]
    }
    fn nested_arrays(a, b) {
        let mut grid = [[a; 3]; 2];
        grid[at(a & 1)][at(b.rem_euclid(3))] = b * 7;
        grid[0][1] * 100 + grid[at(b & 1)][at(a.rem_euclid(3))]
    }
    fn an_array_starts_afresh_in_each_round(a, b) {
        let mut sum = 0;
        for i in 0..a {
            let mut seen = [0; 4];
            seen[at((i + b) & 3)] += i + 1;
            sum += seen[at(i & 3)] + seen[0];
        }
        sum
    }
    fn host_tables(a, b) {
        const PRIMES: [i32; 6] = [2, 3, 5, 7, 11, 13];
        PRIMES[at(a.rem_euclid(6))] * PRIMES[at(b.rem_euclid(6))]
    }
    fn casts_with_as(a, b) {
        (a as f32 * 0.75) as i32 * 1000 + (b as u32 >> 28) as i32 + (a * 40) as i8 as i32
    }
}
