//! Identities, value numbering, reuse of loads, and checks that are proved.

use crate::{count, keeps, lowers, rewrites};

/// `code` and `expected` compute `%r` from `%x`.
#[track_caller]
fn float(options: &str, code: &str, expected: &str) {
    let whole = |code| format!("unchecked {options} | %x = load $x  {code}  store $floats[0], %r");
    lowers(&whole(code), &whole(expected));
}

#[test]
fn constants_fold() {
    lowers("unchecked | %a = div -7i32, 2i32  %p = load primes + 8  store $signed[%p], %a", "store $signed[5], -3i32");
    lowers("%q = div 1, 0  store $out[0], %q", "check false, divide_by_zero, 0, 0");
}

#[test]
fn strict_floats_are_only_changed_exactly() {
    float("", "%r = div %x, 8.0", "%r = mul %x, 0.125");
    float("", "%a = neg %x  %b = mul %a, 1.0  %r = mul %b, 3.0", "%r = mul %x, -3.0");
    for code in [
        "%r = add %x, 0.0",
        "%r = mul %x, 0.0",
        "%r = sub %x, %x",
        "%r = div %x, 3.0",
        "%r = div %x, 1.7014118e38",
        "%a = add %x, 1e10  %r = add %a, -1e10",
        "%c = eq %x, %x  %r = select %c, 1.0, 2.0",
        "%c = lt %x, 1.0  %r = select %c, %x, 1.0",
        "%a: f16 = cast %x  %r: f32 = cast %a",
    ] {
        float("", code, code);
    }
}

#[test]
fn fast_math_reassociates_constants_and_avoids_division() {
    float("fast_math", "%a = mul %x, 6.0  %r = div %a, 3.0", "%r = mul %x, 2.0");
    float("fast_math", "%r = pow %x, 2.5", "%s = sqrt %x  %q = mul %x, %x  %r = mul %s, %q");
    let code = "%i = dispatch_id.x  %a = load $floats[%i]  %x = load $x  %b = div %a, %x  store $floats[%i], %b";
    assert_eq!((count("mul", code), count("mul", &format!("fast_math | {code}"))), (0, 1));
}

#[test]
fn fast_math_multiplies_the_steadiest_factors_first() {
    let head = "%x = load $x  %y = load $y  %i = dispatch_id.x  %a = load $floats[%i]";
    let code = format!("{head}  %b = mul %x, %a  %r = mul %y, %b  store $floats[%i], %r");
    keeps(&format!("unchecked | {code}"));
    let regrouped = format!("{head}  %b = mul %x, %y  %r = mul %a, %b  store $floats[%i], %r");
    lowers(&format!("unchecked fast_math | {code}"), &regrouped);
}

#[test]
fn a_sum_of_products_starts_from_its_other_term_unless_a_loop_carries_that() {
    let pass = |kernel: &mut umbel_ir::Kernel| {
        umbel_ir::passes::reassociate(&mut kernel.main, true);
        umbel_ir::passes::remove_dead_code(&mut kernel.main);
    };
    let (head, sum) = ("%x = load $x  %y = load $y", "%p = mul %x, %x  %q = mul %y, %y  %s = sub %p, %q");
    rewrites(
        pass,
        &format!("{head}  {sum}  %r = add %s, 2.0  store $floats[0], %r"),
        &format!("{head}  %s = mul_add %x, %x, 2.0  %m = neg %y  %r = mul_add %m, %y, %s  store $floats[0], %r"),
    );
    let total = format!(
        "%r = for %i in 0..99 (%t = 0.0) {{ %x: f32 = cast %i  %y = add %x, %t  {sum}  %u = add %s, %t  continue %u }}"
    );
    let code = format!("{total}  store $floats[0], %r");
    rewrites(pass, &code, &code);
}

#[test]
fn only_naturals_divide_by_shifting() {
    lowers(
        "unchecked | %n = load $n  %q = div %n, 8  %r = rem %n, 8  store $out[%q], %r",
        "%n = load $n  %q = shr %n, 3  %r = and %n, 7  store $out[%q], %r",
    );
    keeps("unchecked | %k = load $k  %q = div %k, 8i32  %r = rem %q, 8i32  store $signed[0], %r");
}

#[test]
fn casts_merge_only_when_nothing_is_lost() {
    keeps("unchecked | %x = load $x  %a: i32 = cast %x  %b: u32 = cast %a  store $out[0], %b");
    keeps("unchecked | %k = load $k  %a: i8 = cast %k  %b: u32 = cast %a  store $out[0], %b");
    keeps("unchecked | %k = load $k  %a: u32 = cast %k  %b: f32 = cast %a  store $floats[0], %b");
    lowers(
        "unchecked | %k = load $k  %a: u64 = cast %k  %b: i32 = cast %a  store $signed[0], %b",
        "%k = load $k  store $signed[0], %k",
    );
}

#[test]
fn a_value_is_reused_only_where_it_is_visible() {
    let code = "unchecked | %n = load $n  %c = lt %n, 9  if %c { %a = mul %n, %n  store $out[0], %a }
        %b = mul %n, %n  store $out[1], %b  %d = mul %n, %n  store $out[2], %d";
    assert_eq!(count("mul", code), 2);
}

#[test]
fn a_load_is_repeated_only_after_what_may_change_it() {
    let loads = |place: &str, between: &str| {
        let code = format!(
            "unchecked block_size 2 1 1 | %i = dispatch_id.x  %a = load {place}  {between}
             %b = load {place}  %s = add %a, %b  %t: i32 = cast %s  store $signed[0], %t"
        );
        count("load", &code)
    };
    assert_eq!(loads("$out[0]", "store $floats[%i], 1.0"), 1);
    assert_eq!(loads("$out[0]", "store $out[0], 1"), 1);
    assert_eq!(loads("$in[0]", "barrier"), 1);
    assert_eq!(loads("$pairs[0]", "store $pairs[%i] + 4, 1"), 1);
    for between in ["store $out[%i], 1", "store $twin[%i], 1", "%o = atomic.add $out[0], 1", "barrier"] {
        assert_eq!(loads("$out[0]", between), 2, "{between}");
    }
    assert_eq!(loads("$pairs[0] + 4", "store $pairs[0][%i * 4 < 2], 1"), 2);
    assert_eq!(loads("$out[0]", "%c = eq %i, 3  if %c { store $out[0], 1 }"), 2);
}

#[test]
fn a_loop_sees_its_own_earlier_stores() {
    keeps(
        "unchecked | %n = load $n  store $out[0], 1
         for %i in 0..%n { %a = load $out[0]  %b = add %i, %a  store $out[0], %b }",
    );
}

#[test]
fn checks_go_only_when_they_are_proved() {
    let checks = |code: &str| {
        count("check", &format!("%n = load $n  %k = load $k  %len = load $out.record  %last = sub %len, 1  {code}"))
    };
    for (expected, code) in [
        (0, "for %i in 0..%len { store $out[%i], 0 }"),
        (0, "for %i in 1..%len { %j = sub %i, 1  store $out[%j], 0 }"),
        (1, "for %i in 0..%len { %j = sub %i, 1  store $out[%j], 0 }"),
        (1, "for %i in 0..%len { %j = add %i, 1  store $out[%j], 0 }"),
        (1, "for %i in 0..%last { store $out[%i], 0 }"),
        (0, "for %i in 0..%len { %j = sub %last, %i  store $out[%j], 0 }"),
        (0, "%end: i32 = cast %len  for %i in 0i32..%end { %j: u32 = cast %i  store $out[%j], 0 }"),
        (1, "%end: i32 = cast %len  for %i in %k..%end { %j: u32 = cast %i  store $out[%j], 0 }"),
        (0, "%past = le %len, %n  if %past { return }  store $out[%n], 0"),
        (1, "%past = lt %len, %n  if %past { return }  store $out[%n], 0"),
        (1, "%i = min %n, %last  store $out[%i], 0"),
        (1, "store $out[0], 0  %i = min %n, %last  store $out[%i], 1"),
        (1, "%i = rem %n, %len  store $out[%i], 0"),
        (1, "store $out[5], 0  store $out[2], 0  %i = shr %n, 30  store $out[%i], 0"),
        (2, "store $out[2], 0  %i = and %n, 3  store $out[%i], 0"),
        (2, "%j = add %n, 1  store $out[%j], 0  store $out[%n], 0"),
        (1, "%i = dispatch_id.x  %j = add %i, 1  store $out[%j], 0  store $out[%i], 0"),
        (1, "%zero = eq %k, 0i32  if %zero { return }  %q = div 9i32, %k  store $signed[0], %q"),
    ] {
        assert_eq!(checks(code), expected, "{code}");
    }
    let thread = |size| format!("block_size {size} 1 1 | %t = thread_id.x  %p = load primes[%t * 4 < 3]");
    assert_eq!((count("check", &thread(3)), count("check", &thread(4))), (0, 1));
}
