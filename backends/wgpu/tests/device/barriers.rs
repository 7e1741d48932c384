//! Barriers that not every thread reaches.

use umbel_runtime::Error;

use crate::harness::{devices, reference, run};

fn kernel(body: &str) -> String {
    format!(
        "block_size 64 1 1 param $out: mut buffer u32 param $n: u32 shared s: [u32; 64]
        main {{ %i = dispatch_id.x %t = thread_id.x %n = load $n %mirror = sub 63, %t {body} }}"
    )
}

/// The dispatch ends partway through its third block.
fn agrees(body: &str, n: u32) {
    for (name, device) in devices(&["minimal"]) {
        let [expected, found] =
            [&reference(&device), &device].map(|on| run(on, &kernel(body), [150, 1, 1], 150, n).unwrap());
        assert!(expected.iter().any(|&word| word != 0));
        assert_eq!(found, expected, "on {name}");
    }
}

#[test]
fn threads_return_in_a_loop_that_the_block_shares() {
    agrees(
        "%sum = for %k in 0..%n (%sum = 0) {
            %mine = add %i, %k
            store s[%t * 4 < 64], %mine
            barrier
            %theirs = load s[%mirror * 4 < 64]
            barrier
            %next = add %sum, %theirs
            %done = eq %k, %t
            if %done { store $out[%i], %next return }
            continue %next
        }
        store $out[%i], %sum",
        40,
    );
}

#[test]
fn a_loop_that_only_returns_ends() {
    agrees(
        "loop (%k = 0) {
            %old = atomic.add s[0 * 4 < 64], 1
            barrier
            %count = load s[0 * 4 < 64]
            barrier
            %done = eq %k, %t
            if %done { store $out[%i], %count return }
            %next = add %k, 1
            continue %next
        }
        unreachable",
        0,
    );
}

#[test]
fn each_thread_loops_its_own_number_of_times() {
    agrees(
        "local seen: [u32; 2]
        %rounds = and %t, 7
        %sum = for %k in 0..%rounds (%sum = 0) {
            local fresh: [u32; 2]
            %side = and %k, 1
            %zero = load fresh[%side * 4 < 2]
            store fresh[%side * 4 < 2], 9
            %mine = add %i, %k
            store s[%t * 4 < 64], %mine
            barrier
            %theirs = load s[%mirror * 4 < 64]
            store seen[%side * 4 < 2], %theirs
            barrier
            %some = add %sum, %theirs
            %next = add %some, %zero
            %enough = lt %n, %next
            if %enough { break %next }
            continue %next
        }
        %last = load seen[1 * 4 < 2]
        %all = add %sum, %last
        store $out[%i], %all",
        300,
    );
}

#[test]
fn barriers_in_two_arms_meet() {
    let body = "%odd = and %t, 1 %is_odd = eq %odd, 1
        %theirs: u32 = if %is_odd {
            store s[%t * 4 < 64], %i barrier %x = load s[%mirror * 4 < 64] yield %x
        } else {
            store s[%t * 4 < 64], %n barrier %y = load s[%mirror * 4 < 64] yield %y
        }
        store $out[%i], %theirs";
    for (name, device) in devices(&[]) {
        let expected: Vec<_> = (0..64).map(|t| if t % 2 == 0 { 63 - t } else { 1000 }).collect();
        assert_eq!(run(&device, &kernel(body), [64, 1, 1], 64, 1000).unwrap(), expected, "on {name}");
    }
}

#[test]
fn a_fault_ends_a_loop_that_has_no_exit() {
    let body = "loop (%k = %t) { store $out[%k], 1 barrier %next = add %k, 64 continue %next } unreachable";
    for (_, device) in devices(&[]) {
        let Err(Error::Fault(fault)) = run(&device, &kernel(body), [64, 1, 1], 1000, 0) else { panic!("no fault") };
        assert!((1000..1064).contains(&fault.values[0]) && fault.values[1] == 1000, "{fault}");
    }
}
