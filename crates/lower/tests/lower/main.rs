//! Tests of the passes, their driver and the maths library.

mod control;
mod loops;
mod lowering;
mod maths;
mod values;

use umbel_ir::{Kernel, Target};

/// The memory that the tests' code may name.
const MEMORY: &str = "
    param $n: u32
    param $k: i32
    param $x: f32
    param $y: f32
    param $in: buffer u32
    param $out: mut buffer u32
    param $signed: mut buffer i32
    param $floats: mut buffer f32
    param $pairs: mut buffer [u32; 2]
    param $twin: mut buffer u32 aliases $out
    param $grid: mut array 2 u32 unit_axis 1
    param $photo: mut image 2 f32 Rg8Unorm
    table primes: [u32; 3] = [2, 3, 5]";

/// `code` is the entry's body, or options, a `|` and then that.
#[track_caller]
fn kernel(code: &str) -> Kernel {
    let (options, body) = code.split_once('|').unwrap_or(("", code));
    format!("{options} {MEMORY} main {{ {body} }}").parse().unwrap_or_else(|error| panic!("{error}: {code}"))
}

fn entry(kernel: &Kernel) -> String {
    let text = format!("{kernel:#}");
    text[text.find("main {").unwrap()..].to_owned()
}

#[track_caller]
fn lowered(code: &str) -> Kernel {
    let (traced, target) = (kernel(code), Target::default());
    umbel_ir::verify(&traced).unwrap();
    let lowered = umbel_lower::lower(&traced, &target).unwrap().kernel;
    umbel_ir::verify_lowered(&lowered, &target).unwrap_or_else(|error| panic!("{error}:\n{lowered:#}"));
    lowered
}

#[track_caller]
fn assert_same(found: &Kernel, expected: &str) {
    let (found, expected) = (entry(found), entry(&kernel(expected)));
    assert!(found == expected, "expected\n{expected}\nfound\n{found}");
}

/// The whole driver turns `code` into `expected`.
#[track_caller]
fn lowers(code: &str, expected: &str) {
    assert_same(&lowered(code), expected);
}

/// The driver finds nothing to do.
#[track_caller]
fn keeps(code: &str) {
    lowers(code, code);
}

/// One pass turns `code` into `expected`.
#[track_caller]
fn rewrites<T>(pass: impl FnOnce(&mut Kernel) -> T, code: &str, expected: &str) {
    let mut kernel = kernel(code);
    umbel_ir::verify_partly_lowered(&kernel).unwrap();
    pass(&mut kernel);
    umbel_ir::verify_partly_lowered(&kernel).unwrap_or_else(|error| panic!("{error}:\n{kernel:#}"));
    assert_same(&kernel, expected);
}

/// How many times `word` is in the lowered code.
#[track_caller]
fn count(word: &str, code: &str) -> usize {
    entry(&lowered(code)).split_whitespace().filter(|&found| found == word).count()
}
