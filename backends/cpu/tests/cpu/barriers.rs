//! Barriers that only some lanes of a warp reach.

use umbel_ir::FaultKind;
use umbel_runtime::{Error, Result};

use crate::{open, parse, run};

/// The odd threads pass a barrier and write 1. The even ones do `otherwise`.
fn odd_threads_wait(otherwise: &str) -> Result<Vec<Vec<u8>>> {
    let kernel = parse(&format!(
        "kernel split block_size 8 1 1 param $out: mut buffer u8 main {{
            %i = thread_id.x  %bit = and %i, 1  %odd = eq %bit, 1
            if %odd {{ barrier store $out[%i], 1u8 }} else {{ {otherwise} }}
        }}"
    ));
    run(&open("cpu", &[])?, &kernel, [8, 1, 1], &[vec![0; 8]])
}

#[test]
fn threads_with_nothing_left_to_do_count_as_returned() {
    assert_eq!(odd_threads_wait("").unwrap(), [[0, 1, 0, 1, 0, 1, 0, 1]]);
}

#[test]
fn a_write_or_a_barrier_after_missing_one_is_a_fault() {
    for otherwise in ["store $out[%i], 2u8", "barrier"] {
        let outcome = odd_threads_wait(otherwise);
        assert!(
            matches!(&outcome, Err(Error::Fault(fault)) if fault.kind == FaultKind::DivergentBarrier),
            "{outcome:?}"
        );
    }
}
