//! Hoisting and unrolling.

use crate::{count, keeps, lowers};

#[test]
fn an_operation_leaves_every_loop_that_it_can() {
    lowers(
        "unchecked | %n = load $n
         for %i in 0..%n { for %j in 0..%n { %a = mul %n, %n  %b = add %i, %a  %c = add %j, %b  store $out[%c], 0 } }",
        "%n = load $n  %a = mul %n, %n
         for %i in 0..%n { %b = add %i, %a  for %j in 0..%n { %c = add %j, %b  store $out[%c], 0 } }",
    );
}

#[test]
fn a_hoisted_check_runs_only_if_the_loop_does() {
    lowers(
        "%n = load $n  %s = for %i in 0..%n (%sum = 0) { %a = load $in[7]  %t = xor %sum, %a  continue %t }
         %z = eq %s, 0  check %z, index, 0, 0",
        "%n = load $n  %len = load $in.record  %ok = lt 7, %len
         %runs = lt 0, %n  if %runs { check %ok, read $in 0, 7, %len }
         %a: u32 = if %ok { %b = load $in[7]  yield %b } else { yield 0 }
         %s = for %i in 0..%n (%sum = 0) { %t = xor %sum, %a  continue %t }
         %z = eq %s, 0  check %z, index, 0, 0",
    );
}

#[test]
fn a_check_after_an_exit_stays() {
    lowers(
        "unchecked | %n = load $n  for %i in 0..9 { %c = eq %i, %n  if %c { break }  %q = div 9, %n  store $out[%i], %q }",
        "%n = load $n  %ok = ne %n, 0  %zero = eq %n, 0  %d = select %zero, 1, %n  %q = div 9, %d
         for %i in 0..9 { %c = eq %n, %i  if %c { break }  check %ok, divide_by_zero, 0, 0  store $out[%i], %q }",
    );
}

#[test]
fn a_load_stays_in_a_loop_that_may_change_it() {
    keeps("unchecked | %n = load $n  for %i in 0..%n { %a = load $out[0]  store $twin[%i], %a }");
    keeps(
        "unchecked block_size 2 1 1 | %n = load $n  for %i in 0..%n { barrier  %a = load $signed[0]  %b: u32 = cast %a  store $out[%i], %b }",
    );
}

#[test]
fn a_short_loop_unrolls_and_frees_its_array() {
    lowers(
        "unchecked | %n = load $n  local w: [u32; 6]
         for %i in 0..6 { %v = add %n, %i  store w[%i * 4 < 6], %v }
         %r = for %j in 0..6 (%sum = 0) {
             %stop = eq %j, 3  if %stop { break %sum }
             %skip = eq %j, 1  if %skip { continue %sum }
             %u = load w[%j * 4 < 6]  %t = xor %sum, %u  continue %t
         }
         store $out[0], %r",
        "%n = load $n  %v = add %n, 2  %r = xor %n, %v  store $out[0], %r",
    );
}

#[test]
fn a_bound_that_unrolling_makes_constant_is_used() {
    let code = "local w: [u32; 5]  for %i in 0..4 { for %j in 0..%i { store w[%j * 4 < 5], %i } }  %a = load w  store $out[%a], 0";
    lowers(&format!("unchecked | {code}"), "store $out[3], 0");
    assert_eq!(count("for", "for %i in 0..100 { store $out[%i], 0 }"), 1);
}
