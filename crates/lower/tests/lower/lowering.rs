//! The passes that make the promises of lowered IR true.

use umbel_ir::{Kernel, Target, passes};

use crate::{assert_same, count, kernel, lowered, lowers, rewrites};

#[test]
fn an_interpreter_gets_the_kernel_as_it_is() {
    let (traced, mut target) = (kernel("%a = add 1, 2  store $out[%a], %a"), Target::default());
    target.interprets = true;
    assert_eq!(umbel_lower::lower(&traced, &target).unwrap().kernel, traced);
}

#[test]
fn each_call_gets_its_own_copy() {
    let mut kernel: Kernel = "param $n: u32
        fn twice(%a: u32) -> u32 { local t: u32  store t, %a  %b = add %a, %a  return %b }
        fn outer(%a: u32) -> u32 { %b = call twice(%a)  return %b }
        main { %n = load $n  %a = call outer(%n)  %b = call twice(7) }"
        .parse()
        .unwrap();
    passes::inline(&mut kernel);
    assert!(kernel.functions.is_empty());
    assert_same(
        &kernel,
        "%n = load $n
         %a: u32 = block { %i: u32 = block { local t: u32  store t, %n  %s = add %n, %n  yield %s }  yield %i }
         %b: u32 = block { local u: u32  store u, 7  %t = add 7, 7  yield %t }",
    );
}

#[test]
fn each_axis_index_and_divisor_is_checked() {
    rewrites(
        passes::insert_checks,
        "%n = load $n  store $grid[1, %n], 0  %p = load primes[%n * 4 < 3]  %q = load primes[2 * 4 < 3]  %r = rem 1, %n",
        "%n = load $n
         %rows = load $grid.record + 4  %a = lt 1, %rows  check %a, write $grid 0, 1, %rows
         %columns = load $grid.record + 8  %b = lt %n, %columns  check %b, write $grid 1, %n, %columns
         store $grid[1, %n], 0
         %c = lt %n, 3  check %c, index, %n, 3  %p = load primes[%n * 4 < 3]
         %q = load primes + 8
         %d = ne %n, 0  check %d, divide_by_zero, 0, 0  %r = rem 1, %n",
    );
}

#[test]
fn a_check_in_one_arm_does_not_cover_what_follows() {
    assert_eq!(
        count("check", "%n = load $n  %c = eq %n, 7  if %c { store $out[%n], 1 } else { store $out[%n], 2 }"),
        2
    );
    assert_eq!(count("check", "%n = load $n  %c = lt %n, 7  if %c { store $out[%n], 1 }  store $out[%n], 2"), 2);
}

#[test]
fn an_unchecked_kernel_still_checks_divisors() {
    lowers(
        "unchecked | %n = load $n  %q = div 9, %n  store $out[%q], 1",
        "%n = load $n  %ok = ne %n, 0  check %ok, divide_by_zero, 0, 0  %q = div 9, %n  store $out[%q], 1",
    );
}

#[test]
fn the_fields_of_an_element_stay_together() {
    lowers(
        "%n = load $n  %a = load $pairs[%n]  %b = load $pairs[%n] + 4  store $pairs[%n], %b  store $pairs[%n] + 4, %a",
        "%n = load $n  %len = load $pairs.record  %ok = lt %n, %len  check %ok, read $pairs 0, %n, %len
         %a = load $pairs[%n]  %b = load $pairs[%n] + 4  store $pairs[%n], %b  store $pairs[%n] + 4, %a",
    );
}

#[test]
fn the_unit_axis_is_added_last() {
    rewrites(
        passes::flatten_arrays,
        "store $grid[2, 3], 0",
        "%first = load $grid.record + 20  %stride = load $grid.record + 12
         %step = mul 2, %stride  %row = add %first, %step  %at = add %row, 3  store $grid[%at], 0",
    );
}

#[test]
fn a_packed_image_is_plain_memory() {
    lowers(
        "unchecked | %n = load $n  %r, %g, %b, %a = image_read $photo[%n, 1]  %s = add %b, %a
         store $floats[0], %g  store $floats[1], %s",
        "%n = load $n  %width = load $photo.record + 4  %at = add %n, %width  %byte = load $photo[%at] + 1
         %level: f32 = cast %byte  %g = div %level, 255.0  store $floats[0], %g  store $floats[1], 1.0",
    );
}

#[test]
fn shifts_and_signed_divisions_are_guarded() {
    rewrites(
        |kernel| passes::guard_integers(&mut kernel.main),
        "%k = load $k  %a = shl %k, %k  %b = shr %k, 33i32  %c = div %a, %b  %d = div %a, 3i32",
        "%k = load $k  %m = and %k, 31i32  %a = shl %k, %m  %b = shr %k, 1i32
         %p = eq %a, -2147483648i32  %q = eq %b, -1i32  %o = and %p, %q  %s = select %o, 1i32, %b  %c = div %a, %s
         %d = div %a, 3i32",
    );
}

#[test]
fn a_shift_that_leaves_its_branch_keeps_its_mask() {
    lowers(
        "unchecked | %n = load $n  %c = lt %n, 32  %r: u32 = if %c { %s = shl 1, %n  yield %s } else { yield 0 }
         store $out[0], %r",
        "%n = load $n  %c = lt %n, 32  %m = and %n, 31  %s = shl 1, %m  %r = select %c, %s, 0  store $out[0], %r",
    );
    assert_eq!(count("and", "%n = load $n  %c = lt %n, 32  if %c { %s = shl 1, %n  store $out[0], %s }"), 0);
}

#[test]
fn locals_become_results_and_carried_values() {
    rewrites(
        |kernel| passes::promote_locals(&mut kernel.main),
        "local a: [u32; 2]  store a + 4, 5
         loop {
             local fresh: u32  %f = load fresh  store fresh, 9  %old = load a  %c = lt %old, %f
             if %c { store a, 1  break }
             store a, 2
         }
         %a = load a  %b = load a + 4  store $out[%a], %b",
        "%a: u32 = loop (%old = 0) {
             %c = lt %old, 0
             %unused: u32 = if %c { break 1 } else { yield %old }
             continue 2
         }
         store $out[%a], 5",
    );
}

#[test]
fn only_the_indexed_part_of_a_local_stays_in_memory() {
    lowers(
        "unchecked | %n = load $n  local s: {u32, [u32; 9]}  store s, 3  store s + 8, 4
         %a = load s  %b = load s[%n * 4 < 9] + 4  store $out[%a], %b",
        "%n = load $n  local s: {u32, [u32; 9]}  store s + 8, 4  %b = load s[%n * 4 < 9] + 4  store $out[3], %b",
    );
}

#[test]
fn a_short_array_is_indexed_by_selects() {
    lowers(
        "unchecked | %n = load $n  local v: [u32; 2]  store v + 4, 7  %a = load v[%n * 4 < 2]  store $out[0], %a",
        "%n = load $n  %second = eq %n, 1  %a = select %second, 7, 0  store $out[0], %a",
    );
}

#[test]
fn the_axis_that_walks_memory_comes_first() {
    let axes = |options: &str, code: &str| {
        let ids = "%x = dispatch_id.x  %y = dispatch_id.y  %z = dispatch_id.z  %n = load $n";
        let lowered = umbel_lower::lower(&kernel(&format!("{options} | {ids} {code}")), &Target::default()).unwrap();
        (lowered.axes, lowered.kernel.options.block_size)
    };
    assert_eq!(axes("block_size 4 16 1", "store $grid[%x, %y], 0"), ([1, 0, 2], Some([16, 4, 1])));
    assert_eq!(axes("block_size 4 16 1", "%l = lane  store $grid[%x, %y], %l"), ([0, 1, 2], Some([4, 16, 1])));
    for (code, expected) in [
        ("store $grid[%y, %x], 0", [0, 1, 2]),
        ("store $grid[%x, 0], 0", [0, 1, 2]),
        ("store $grid[%x, %z], 0", [2, 1, 0]),
        ("%row = mul %x, %n  %at = add %row, %y  store $out[%at], 0", [1, 0, 2]),
        ("%a = load $grid[%x, %y]  store $grid[%y, %x], %a", [0, 1, 2]),
        ("image_write $photo[%x, %y], 0.0, 0.0, 0.0, 0.0", [0, 1, 2]),
    ] {
        assert_eq!(axes("", code).0, expected, "{code}");
    }
    lowers(
        "unchecked | %y = dispatch_id.y  %w = dispatch_size.x  store $out[%y], %w",
        "%y = dispatch_id.x  %w = dispatch_size.y  store $out[%y], %w",
    );
}

#[test]
fn many_exits_do_not_each_carry_many_locals() {
    let operands = |count: usize| {
        let locals: String = (0..count).map(|i| format!("local v{i}: u32 ")).collect();
        let steps: String = (0..count)
            .map(|i| format!("%a{i} = load $in[{i}]  store v{i}, %a{i}  %c{i} = eq %a{i}, 7  if %c{i} {{ break 'b }} "))
            .collect();
        let uses: String = (0..count).map(|i| format!("%b{i} = load v{i}  store $out[{i}], %b{i} ")).collect();
        let mut operands = 0;
        lowered(&format!("{locals} block 'b {{ {steps} }} {uses}")).main.body.for_each_operand(&mut |_| operands += 1);
        operands
    };
    assert!(operands(3000) < 11 * operands(300));
}

#[test]
fn too_many_maths_calls_are_refused() {
    let double =
        |i: u32| format!("fn f{}(%a: f32) -> f32 {{ %b = call f{i}(%a)  %c = call f{i}(%b)  return %c }} ", i + 1);
    let text = format!(
        "param $data: mut buffer f32  fn f0(%a: f32) -> f32 {{ %b = sin %a  return %b }} {}
         main {{ %a = load $data[0]  %b = call f16(%a)  store $data[0], %b }}",
        (0..16).map(double).collect::<String>()
    );
    let error = umbel_lower::lower(&text.parse().unwrap(), &Target::default()).unwrap_err();
    assert!(error.message.contains("more than 50000 calls of maths functions"), "{error}");
}
