//! What only this device does. The conformance suite has the rest.

use std::{cell::Cell, sync::Arc};

use umbel_backend::{Backend, Config, Error};
use umbel_ir::{Constant, FaultKind, Kernel, Op, ParamId, Scalar, Site};

use crate::{
    ReferenceBackend,
    arithmetic::Registers,
    machine::{self, Stop},
    memory::{HostBuffer, Span},
    program::{Program, Register},
};

/// Runs eight threads, in warps of four, on a buffer of eight words. `%i` is the thread, and `%odd` its low bit.
fn run_with(lowered: bool, cancelled: &dyn Fn() -> bool, declarations: &str, body: &str) -> Result<Vec<u32>, Stop> {
    let kernel: Kernel = format!(
        "block_size 8 1 1 param $out: mut buffer u32 {declarations}
        main {{ %i = dispatch_id.x %bit = and %i, 1 %odd = eq %bit, 1 {body} }}"
    )
    .parse()
    .unwrap();
    umbel_ir::verify(&kernel).unwrap();
    let span = Span { buffer: Arc::new(HostBuffer::new(32).unwrap()), range: 0..32 };
    let program = Program::new(&kernel, 4, lowered).unwrap();
    machine::run(&program, [8, 1, 1], &8u32.to_le_bytes(), std::slice::from_ref(&span), cancelled)?;
    Ok(bytemuck::pod_collect_to_vec(&span.buffer.read()))
}

fn run(declarations: &str, body: &str) -> Result<Vec<u32>, Stop> {
    run_with(false, &|| false, declarations, body)
}

#[test]
fn a_continue_may_swap_its_parameters() {
    let body = "%x, %y = for %n in 0..%i (%a = 1, %b = 2) { continue %b, %a } store $out[%i], %x";
    assert_eq!(run("", body).unwrap(), [1, 2, 1, 2, 1, 2, 1, 2]);
    let body = "%x: u32 = loop (%n = %i, %a = 1, %b = 2) {
        %done = eq %n, 0 if %done { break %a } %m = sub %n, 1 continue %m, %b, %a } store $out[%i], %x";
    assert_eq!(run("", body).unwrap(), [1, 2, 1, 2, 1, 2, 1, 2]);
}

#[test]
fn lanes_meet_again_where_the_structure_says() {
    let count = "fn count { %i = dispatch_id.x %n = warp.reduce.add 1
        %old = load $out[%i] %shifted = mul %old, 10 %new = add %shifted, %n store $out[%i], %new }";
    assert_eq!(run(count, "if %odd { call count() } call count()").unwrap(), [4, 24, 4, 24, 4, 24, 4, 24]);
    let body = "for %n in 0..2 { call count() if %odd { continue } call count() }";
    assert_eq!(run(count, body).unwrap()[..2], [4242, 44]);
    let body = "%lane = lane for %n in 0..4 { %last = eq %n, %lane if %last { call count() break } } call count()";
    assert_eq!(run(count, body).unwrap(), [14; 8]);
}

#[test]
fn a_barrier_waits_for_threads_that_will_end() {
    let body = "if %odd { barrier %v = load s store $out[%i], %v } else { %old = atomic.add s, 1 }";
    assert_eq!(run("shared s: u32", body).unwrap(), [0, 4, 0, 4, 0, 4, 0, 4]);
}

#[test]
fn barriers_at_two_calls_differ() {
    let stop = run("fn wait { barrier }", "if %odd { call wait() } else { call wait() }").unwrap_err();
    assert!(matches!(stop, Stop::Fault { kind: FaultKind::DivergentBarrier, .. }), "{stop:?}");
}

#[test]
fn lowered_code_must_check_for_itself() {
    let past_the_end = "%j = add %i, 1 store $out[%j], 1";
    let kind = FaultKind::Bounds { param: ParamId(0), axis: 0, write: true };
    assert_eq!(run("", past_the_end), Err(Stop::Fault { kind, site: Site(0), thread: [7, 0, 0], values: [8, 8] }));
    for body in [past_the_end, "%x = div 1, %i", "%x = shl 1, 32", "%x = rem -128i8, -1i8"] {
        assert!(matches!(run_with(true, &|| false, "", body), Err(Stop::Error(Error::Internal(_)))), "{body}");
    }
    assert!(matches!(
        run_with(true, &|| false, "", "check %odd, index, 1, 2"),
        Err(Stop::Fault { values: [1, 2], .. })
    ));
}

#[test]
fn an_endless_loop_is_cancelled() {
    let rounds = Cell::new(0);
    let stop = run_with(false, &|| rounds.replace(rounds.get() + 1) > 100, "", "loop {}");
    assert_eq!(stop, Err(Stop::Error(Error::Cancelled)));
}

#[test]
fn shortcuts_agree_with_the_table() {
    let program = Program { registers: 4, ..Program::default() };
    let mut registers = Registers::new(&program, 1).unwrap();
    let samples = [0, 1, 0x80, 0x3fc0_0001, 0x7f80_0000, 0x8000_0000, 0xc123_4567, 1 << 63, u64::MAX];
    let mut compared = 0;
    for (&op, ty) in Op::ALL.iter().flat_map(|op| Scalar::ALL.map(|ty| (op, ty))) {
        let types = [if op == Op::Select { Scalar::Bool } else { ty }, ty, ty];
        let Some(gives) = [ty, Scalar::Bool].into_iter().find(|&ty| op.accepts(&types[..op.arity()], ty)) else {
            continue;
        };
        let operands = [0, 1, 2].map(|index| Register { index, ty: types[index as usize] });
        let result = Register { index: 3, ty: gives };
        for bits in samples.into_iter().flat_map(|x| samples.map(|y| [x, y, !y])) {
            let values = [0, 1, 2].map(|at| Constant::from_bits(types[at], bits[at]));
            (0..3).for_each(|at| registers.set(operands[at], 0, values[at]));
            if registers.shortcut(op, result, operands, &[0]) {
                let wanted = op.eval(&values, gives).unwrap();
                let both_nan = wanted.float().is_nan() && registers.get(result, 0).float().is_nan();
                assert!(both_nan || registers.bits(result, 0) == wanted.bits(), "{op:?} {values:?}");
                compared += 1;
            }
        }
    }
    assert!(compared > 5000);
}

#[test]
fn bad_options_are_named() {
    for (key, value) in [("warp_size", "3"), ("warp_size", "128"), ("lowered", "yes"), ("lanes", "4")] {
        let config = Config([(key.into(), value.into())].into());
        let error = ReferenceBackend.create_device(None, &config).err().unwrap();
        assert!(matches!(&error, Error::Config(message) if message.contains(key)), "{error}");
    }
}
