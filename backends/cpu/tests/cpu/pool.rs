//! Dispatches that are shared among threads.

use umbel_ir::Scalar;
use umbel_runtime::{Error, raw};

use crate::{open, parse, run};

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

#[test]
fn private_sums_add_up_to_the_whole() {
    let kernel = parse(
        "kernel count param $bins: mut buffer {u32, u32, f32} main {
            %i = dispatch_id.x  %bin = rem %i, 5
            %a = atomic.add $bins[%bin], 2
            %b = atomic.add $bins[%bin] + 8, 0.5
        }",
    );
    let bin = |count: u32, sum: f32| [count, 77, sum.to_bits()];
    let before: Vec<u8> = [bin(1, 1.0); 5].as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
    for threads in ["1", "2", "7"] {
        let device = open("cpu", &[("threads", threads)]).unwrap();
        // The second round gets the first one's memory back.
        for _ in 0..2 {
            let after = run(&device, &kernel, [2_000_000, 1, 1], std::slice::from_ref(&before)).unwrap();
            assert_eq!(words(&after[0]), [bin(800_001, 200_001.0); 5].as_flattened());
        }
    }
}

#[test]
fn adds_to_neighbouring_fields_leave_the_rest_alone() {
    for count in 2..=4 {
        let adds: String =
            (1..=count).map(|field| format!("%a{field} = atomic.add $bins[%bin] + {}, %i ", 4 * field)).collect();
        let head = "kernel rows param $bins: mut buffer [u32; 6] main { %i = dispatch_id.x %bin = rem %i, 2";
        let kernel = parse(&format!("{head} {adds} }}"));
        let after = run(&open("cpu", &[]).unwrap(), &kernel, [101, 1, 1], &[vec![0; 48]]).unwrap();
        let row = |sum| (0..6).map(move |field| if (1..=count).contains(&field) { sum } else { 0 });
        assert!(words(&after[0]).into_iter().eq(row(2550).chain(row(2500))));
    }
}

#[test]
fn a_large_output_is_whole_at_any_alignment() {
    const LEN: u32 = 7_000_003;
    let device = open("cpu", &[]).unwrap();
    let kernel = parse("kernel ids param $out: mut buffer u32 main { %i = dispatch_id.x store $out[%i], %i }");
    let shader = raw::Shader::new(&device, kernel).unwrap();
    let buffer = raw::Buffer::new(&device, Scalar::U32, LEN as usize + 4).unwrap();
    for skip in [0, 1, 4] {
        let view = buffer.slice(skip..skip + LEN as usize).unwrap();
        shader.dispatch(device.default_stream(), [LEN, 1, 1], &[raw::Argument::Buffer(&view)]).unwrap();
        assert!(words(&view.to_bytes().unwrap()).into_iter().eq(0..LEN));
    }
}

#[test]
fn an_endless_loop_is_cancelled_and_the_device_goes_on() {
    let device = open("cpu", &[]).unwrap();
    let (stream, out) = (device.default_stream(), raw::Buffer::new(&device, Scalar::U32, 1).unwrap());
    for head in ["loop", "for %i in 0..4294967295"] {
        let text = format!(
            "kernel long param $out: mut buffer u32 main {{ {head} {{ %old = atomic.exchange $out[0], 1 continue }} }}"
        );
        let long = raw::Shader::new(&device, parse(&text)).unwrap();
        long.dispatch(stream, [1000, 1, 1], &[raw::Argument::Buffer(&out)]).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(20));
        stream.cancel().unwrap();
        assert!(matches!(stream.wait(), Err(Error::Cancelled)));
    }

    let kernel = parse("kernel one param $out: mut buffer u8 main { store $out[0], 1u8 }");
    assert_eq!(run(&device, &kernel, [1, 1, 1], &[vec![0]]).unwrap(), [[1]]);
}

#[test]
fn a_fault_ends_the_other_threads_loops() {
    let kernel = parse(
        "kernel stuck param $out: mut buffer u8 main {
            %i = dispatch_id.x  %first = eq %i, 0
            if %first { store $out[1], 1u8 }
            loop { continue }
        }",
    );
    let outcome = run(&open("cpu", &[("threads", "4")]).unwrap(), &kernel, [100_000, 1, 1], &[vec![0]]);
    assert!(matches!(outcome, Err(Error::Fault(_))), "{outcome:?}");
}
