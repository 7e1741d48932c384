//! What the vectoriser makes of particular kernels: the report on them, and the short cuts that random programs miss.

use umbel_backend::Backend;

use crate::{open, parse, run};

fn report(target: &str, text: &str) -> Vec<String> {
    let compiler = umbel_cpu::Cpu.compilers(Some(target)).unwrap().remove(0);
    let lowered = umbel_lower::lower(&parse(text), compiler.target()).unwrap().kernel;
    let stages = compiler.stages(&lowered, Some("report")).unwrap();
    str::from_utf8(&stages[0].bytes).unwrap().lines().map(String::from).collect()
}

#[test]
fn the_report_names_each_cost_and_its_line() {
    let text = r#"kernel mixed position @0 "a.rs" 1 1  position @1 "a.rs" 7 1  position @2 "a.rs" 9 1
        param $from: buffer u32  param $to: mut buffer u64
        main {
            %i = dispatch_id.x  %n = dispatch_size.x  %j = load $from[%i] @1
            for %k in 0..%n {
                %at = xor %j, %k  %v = load $from[%at] @2  %w: u64 = cast %v  %q = rem %w, 7u64 @2
                store $to[%at], %q @2
            }
        }"#;
    let expected = [
        "kernel `mixed` for avx2, in warps of 16 threads of a row",
        "a.rs:7: 1 x bounds check of `from` for each warp",
        "a.rs:9: 1 x bounds check of `from` for each lane, in a loop",
        "a.rs:9: 1 x bounds check of `to` for each lane, in a loop",
        "a.rs:9: 1 x gather from `from`, in a loop",
        "a.rs:9: 1 x scalarised rem of u64, in a loop",
        "a.rs:9: 1 x scatter to `to`, in a loop",
    ];
    assert_eq!(report("avx2", text), expected);
}

/// Each defines `%r` from the thread's `%i`, the size `%n` and 400 words `$in`, with nothing gathered or scalarised.
const WHOLE: &[&str] = &[
    "%s: i32 = cast %i  %m: i32 = cast %n  %t = add %s, 5i32  %u = rem %t, %m  %j: u32 = cast %u  %r = load $in[%j]",
    "%r: u32 = loop (%j = %i, %sum = 0) {
        %ends = le 390, %j  if %ends { break %sum }
        %v = load $in[%j]  %more = add %sum, %v  %next = add %j, 77  continue %next, %more
    }",
    "%v = load $in[%i]  %b: u8 = cast %i  %f: f32 = cast %b  %q = div %f, 255.0  %r: u32 = bitcast %q",
];

/// The same, with gathers.
const GATHERED: &[&str] = &[
    // Lanes that have finished would run past the end.
    "%v = load $in[%i]  %start = rem %v, 400  %far = add %start, 40  %end = min %far, 400
     %r = for %j in %start..%end (%sum = 0) { %w = load $in[%j]  %more = add %sum, %w  continue %more }",
    // Only the lanes that the test leaves are not before the start.
    "%v = load $in[%i]  %start = rem %v, 400
     %r = for %k in 4294967270..4294967295 (%sum = 0) {
        %j = add %start, %k  %outside = le 400, %j  if %outside { continue %sum }
        %w = load $in[%j]  %more = add %sum, %w  continue %more
     }",
    "%v = load $in[%i]  %j = rem %v, 390  %k = add %j, 1  %l = add %j, 10
     %a = load $in[%j]  %b = load $in[%k]  %c = load $in[%l]  %d = sub %a, %b  %r = xor %d, %c",
];

#[test]
fn short_cuts_agree_with_the_reference() {
    let mut random = fastrand::Rng::with_seed(1);
    let contents = [std::iter::repeat_with(|| random.u8(..)).take(1600).collect(), vec![0; 1600]];
    let (cpu, reference) = (open("cpu", &[]).unwrap(), open("reference", &[]).unwrap());
    for code in WHOLE.iter().chain(GATHERED) {
        let head = "kernel cut param $in: buffer u32 param $out: mut buffer u32";
        let text = format!("{head} main {{ %i = dispatch_id.x %n = dispatch_size.x {code} store $out[%i], %r }}");
        let [found, expected] = [&cpu, &reference].map(|on| run(on, &parse(&text), [333, 1, 1], &contents).unwrap());
        assert!(found == expected, "{code}");
        let only_checks = report("avx2", &text)[1..].iter().all(|line| line.contains("check"));
        assert_eq!(only_checks, WHOLE.contains(code), "{code}");
    }
}

#[test]
fn threads_that_share_a_counter_each_get_their_own_place() {
    let kernel = parse(
        "kernel append param $count: mut buffer u32 param $list: mut buffer u8 main {
            %i = dispatch_id.x  %third = rem %i, 3  %keeps = ne %third, 0
            if %keeps { %at = atomic.add $count[0], %third  %mark: u8 = cast %third  store $list[%at], %mark }
        }",
    );
    let after = run(&open("cpu", &[]).unwrap(), &kernel, [300_000, 1, 1], &[vec![0; 4], vec![0; 300_000]]).unwrap();
    assert_eq!(after[0], 300_000u32.to_le_bytes());
    let places =
        std::iter::successors(Some(0), |&at| after[1].get(at).filter(|&&n| n != 0).map(|&n| at + usize::from(n)));
    assert_eq!((places.clone().count(), places.last()), (200_001, Some(300_000)));
}

#[test]
fn adds_to_neighbouring_elements_are_each_checked() {
    let kernel = parse(
        "kernel splat param $bins: mut buffer [u32; 2] main {
            %i = dispatch_id.x  %j = rem %i, 7  %k = add %j, 1  %l = add %j, 2
            %a = atomic.add $bins[%j], 1  %b = atomic.add $bins[%j] + 4, %i
            %c = atomic.add $bins[%k], 3  %d = atomic.add $bins[%k] + 4, %j  %e = atomic.add $bins[%l], %k
        }",
    );
    let add = |name, bins: usize| run(&open(name, &[]).unwrap(), &kernel, [1000, 1, 1], &[vec![0; 8 * bins]]);
    assert_eq!(add("cpu", 9).unwrap(), add("reference", 9).unwrap());
    assert!(add("cpu", 8).unwrap_err().to_string().contains("index 8"));
}
