//! Mistakes that only tracing can find. Each must name the line that ends with `// here`.

use std::{cell::Cell, panic};

use umbel_lang::{Traced, prelude::*};

#[track_caller]
fn refused<S>(expected: &str, kernel: impl FnOnce() -> Traced<S>) {
    let error = kernel().into_recording().expect_err("the kernel was accepted");
    assert!(error.message.contains(expected) && error.position.file == file!(), "{error}");
    let line = include_str!("mistakes.rs").lines().nth(error.position.line as usize - 1).unwrap();
    assert!(line.ends_with("// here"), "{error}");
}

#[test]
fn a_value_escapes_its_branch_or_kernel() {
    let kept = Cell::new(Float::ZERO);
    let leaks = kernel_fn!(|out: &mut [f32]| {
        if out[0] > 0.0 {
            kept.set(out[1]);
        }
        out[2] = kept.get(); // here
    });
    refused("escaped the device branch", leaks);
    let uses = kernel_fn!(|out: &mut [f32]| {
        out[0] = kept.get(); // here
    });
    refused("another kernel", uses);
}

#[test]
fn recursion() {
    #[callable]
    fn factorial(n: UInt) -> UInt {
        if n == 0 {
            return 1;
        }
        n * factorial(n - 1) // here
    }
    refused("`factorial` is recursive", kernel_fn!(|out: &mut [u32]| out[0] = factorial(out[0])));
}

struct Counter(usize);

#[callable]
impl Counter {
    fn count(&mut self) {
        self.0 += 1; // here
    }
}

impl Counter {
    fn count_unseen(&mut self) {
        self.0 += 1;
    }
}

#[test]
fn the_host_changes_under_a_device_condition() {
    #[kernel]
    fn in_branch(x: Float) {
        let mut k = 0usize;
        if x > 0.0 {
            k = k.max(1); // here
        }
    }
    #[kernel]
    fn in_loop(out: &mut [f32]) {
        let mut list = vec![1.0, 2.0];
        for k in 0..2 {
            out[k] = list.pop().unwrap(); // here
        }
    }
    #[kernel]
    fn after_a_break(x: Float) {
        let mut terms = vec![x];
        for _ in unroll(0..2) {
            if x > 0.0 {
                break;
            }
            terms[0] *= 2.0; // here
        }
    }
    #[kernel]
    fn in_callable(x: Float) {
        let mut counter = Counter(0);
        counter.count();
        while x > 0.0 {
            counter.count();
        }
    }
    #[kernel]
    fn in_plain_method(x: Float) {
        let mut counter = Counter(0);
        if x > 0.0 {
            counter.count_unseen(); // here
        }
    }
    #[kernel]
    fn in_plain_function(x: Float) {
        let mut names = ("a", "b");
        if x > 0.0 {
            std::mem::swap(&mut names.0, &mut names.1); // here
        }
    }
    #[kernel]
    fn in_condition(x: Float) {
        let mut limits = [1.0, 2.0].into_iter();
        while x < limits.next().unwrap() {} // here
    }
    let expected = "host variable is changed";
    for kernel in [in_branch, after_a_break, in_callable, in_plain_method, in_plain_function, in_condition] {
        refused(expected, kernel);
    }
    refused(expected, in_loop);
    let mut captured = 0;
    let kernel = kernel_fn!(|x: Float| if x > 0.0 {
        captured += 1; // here
    });
    refused(expected, kernel);
}

#[test]
fn a_host_value_leaves_under_a_device_condition() {
    #[callable]
    fn root(x: Float) -> Option<Float> {
        if x < 0.0 {
            return None; // here
        }
        Some(x.sqrt())
    }
    refused("cannot leave under a device condition", kernel_fn!(|x: Float| root(x).map(drop).unwrap()));
}

#[test]
fn plain_code_overwrites_a_variable_or_element() {
    #[kernel]
    fn variable(out: &mut [f32]) {
        let mut pair = [out[0], out[1]];
        if out[2] > 0.0 {
            pair.reverse();
        }
        out[0] = pair[0]; // here
    }
    #[kernel]
    fn in_loop(out: &mut [f32]) {
        let mut pair = [out[0], out[1]];
        for k in 0..4 {
            out[k] = pair[0];
            pair.swap(0, 1); // here
        }
    }
    #[kernel]
    fn in_macro(out: &mut [f32]) {
        macro_rules! double {
            ($x:ident) => {
                $x = $x + $x
            };
        }
        let mut x = out[0];
        if x > 0.0 {
            double!(x);
        }
        out[0] = x; // here
    }
    #[callable]
    fn order(pair: &mut [Float; 2]) {
        if pair[0] > pair[1] {
            pair.swap(0, 1); // here
        }
    }
    #[kernel]
    fn parameter(out: &mut [f32]) {
        let mut pair = [out[0], out[1]];
        order(&mut pair);
    }
    fn add_one(out: &mut Slice<f32>) {
        out[0] += 1.0; // here
    }
    #[kernel]
    fn element(out: &mut [f32]) {
        add_one(out);
    }
    for kernel in [variable, in_loop, in_macro, parameter, element] {
        refused("code that is not traced", kernel);
    }
}

#[test]
fn plain_code_copies_a_variable_or_element() {
    #[kernel]
    fn collected(out: &mut [f32]) {
        let mut pair = [out[0], out[1]];
        let old = pair.to_vec();
        for _ in 0..4 {
            pair[0] = old[0] + 1.0; // here
        }
    }
    #[kernel]
    fn consumed(out: &mut [f32]) {
        let mut pair = [out[0], out[1]];
        let old = pair.first().copied();
        pair[0] = 1.0;
        out[0] = old.unwrap().sqrt(); // here
    }
    fn peek(from: &Slice<f32>) -> Option<Float> {
        Some(from[0])
    }
    #[kernel]
    fn element(out: &mut [f32]) {
        let old = peek(out);
        out[0] = 1.0;
        out[1] = old.unwrap(); // here
    }
    for kernel in [collected, consumed, element] {
        refused("this is a copy", kernel);
    }
}

#[test]
fn what_cannot_be_written() {
    #[kernel]
    fn read_only(counts: &[u32]) {
        counts[0].fetch_add(1); // here
    }
    #[kernel]
    fn a_copy(counts: &mut [u32]) {
        let count = counts[0];
        count.fetch_add(1); // here
    }
    #[kernel]
    fn a_table() {
        table(&[1, 2])[0] = 3; // here
    }
    refused("`counts` is written, so it must be `&mut`", read_only);
    refused("an atomic needs an element", a_copy);
    refused("a table", a_table);
}

#[test]
fn limits() {
    #[kernel]
    fn endless() {
        let searching = true;
        while searching {} // here
    }
    #[kernel]
    #[allow(clippy::infinite_iter, reason = "that is the mistake")]
    fn huge(x: Float) {
        let _ = std::iter::repeat(x).fold(x, |a, b| a + b); // here
    }
    #[kernel]
    fn vast() {
        shared::<f32>(usize::MAX); // here
    }
    #[kernel(block_size = [8, 0])]
    fn flat() {} // here
    refused("has unrolled this loop", endless);
    refused("grew past", huge);
    refused("larger than", vast);
    refused("has no threads", flat);
}

#[test]
fn a_macro_hides_an_exit() {
    macro_rules! give_up {
        () => {
            if std::hint::black_box(true) {
                return;
            }
        };
    }
    #[kernel]
    fn hidden(out: &mut [u32]) {
        if out[0] == 1 {
            out[1] = 2; // here
            give_up!();
        }
    }
    refused("left a traced block unseen", hidden);
}

#[test]
fn the_tracer_survives_panics_and_nesting() {
    #[kernel]
    fn panics(out: &mut [u32]) {
        if out[0] == 1 {
            out[1] += None::<u32>.expect("a host panic");
        }
    }
    #[kernel]
    fn outer(out: &mut [u32]) {
        let first = out[0];
        assert!(panic::catch_unwind(panics).is_err());
        out[1] = first;
    }
    assert!(panic::catch_unwind(panics).is_err());
    assert_eq!(outer().into_recording().unwrap().kernel.main.body.insts.len(), 2);
    assert!(panic::catch_unwind(dispatch_id).is_err());
}
