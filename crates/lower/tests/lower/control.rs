//! Branches, blocks and dead code.

use crate::{count, keeps, lowers};

#[test]
fn settled_branches_and_plain_blocks_go() {
    lowers(
        "unchecked | %i = dispatch_id.x  %size = dispatch_size.x  %c = lt %i, %size
         %r: u32 = block 'b { if %c { break 'b 1 }  store $out[0], 0  yield 2 }  store $out[%r], 3",
        "store $out[1], 3",
    );
}

#[test]
fn a_short_circuit_becomes_and() {
    lowers(
        "unchecked | %n = load $n  %a = lt %n, 9
         %c: bool = if %a { %x = load $x  %b = lt %x, 1.0  yield %b } else { yield false }  if %c { store $out[0], 1 }",
        "%n = load $n  %a = lt %n, 9  %x = load $x  %b = lt %x, 1.0  %c = and %a, %b  if %c { store $out[0], 1 }",
    );
}

#[test]
fn what_can_fault_or_costs_much_stays_in_its_arm() {
    let diamond = |arm: &str| {
        format!(
            "unchecked | %n = load $n  %c = ne %n, 0  %r: u32 = if %c {{ {arm} yield %a }} else {{ yield 0 }} store $out[0], %r"
        )
    };
    keeps(&diamond("%a = div 9, %n"));
    keeps(&diamond("%a = load $in[%n]"));
    keeps(&diamond("%f: f32 = cast %n  %g = sqrt %f  %h = sqrt %g  %i = div %f, %h  %a: u32 = cast %i"));
}

#[test]
fn early_returns_become_selects() {
    lowers(
        "unchecked | %x = load $x
         %r: f32 = block 'f {
             %low = lt %x, 0.0  if %low { break 'f 0.0 }
             %high = lt 1.0, %x  if %high { break 'f 1.0 }
             %square = mul %x, %x  yield %square
         }
         store $floats[0], %r",
        "%x = load $x  %low = lt %x, 0.0  %high = lt 1.0, %x  %square = mul %x, %x
         %a = select %high, 1.0, %square  %r = select %low, 0.0, %a  store $floats[0], %r",
    );
}

#[test]
fn the_arm_that_stays_follows_the_one_that_leaves() {
    lowers(
        "unchecked | loop { %a = load $out[0]  %c = lt %a, 9  if %c { %b = add %a, 1  store $out[0], %b } else { break } }",
        "loop { %a = load $out[0]  %c = lt %a, 9  if %c {} else { break }  %b = add %a, 1  store $out[0], %b }",
    );
}

#[test]
fn dead_and_unchanged_carried_values_go() {
    lowers(
        "unchecked | %n = load $n
         %a, %b, %c = for %i in 0..%n (%dead = 0, %same = 7, %sum = 0) {
             %d = add %dead, 1  %s = add %sum, %same  continue %d, %same, %s
         }
         store $out[%b], %c",
        "%n = load $n  %c = for %i in 0..%n (%sum = 0) { %s = add %sum, 7  continue %s }  store $out[7], %c",
    );
}

#[test]
fn dead_code_goes_but_faults_effects_and_endless_loops_stay() {
    lowers("%n = load $n  local a: [u32; 9]  for %i in 0..9 { store a[%i * 4 < 9], %n }", "");
    keeps("unchecked | %old = atomic.add $out[0], 1");
    keeps("%n = load $n  %c = eq %n, 3  loop { if %c { break } }");
    assert_eq!(count("check", "%n = load $n  %unused = load $in[%n]"), 1);
    keeps("unchecked | %n = load $n  for %i in 0..%n { %c = eq %i, 3  if %c { return } }  store $out[0], 1");
}
