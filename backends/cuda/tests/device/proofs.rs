//! The entry without checks runs only for dispatches that would have passed them.

use std::fmt::Write;

use fastrand::Rng;
use umbel::{
    Error,
    raw::{
        Argument, Buffer,
        ir::{Layout, Scalar},
    },
};

use crate::harness::{on_device, reference, run, seeds, shader, to_words, words};

/// A kernel that counts into `out` at an index made of ids, arguments and a counter, perhaps under a condition.
fn indexer(rng: &mut Rng) -> String {
    let mut values: Vec<String> = ["%x", "%y", "%i", "%p", "%q", "%width"].map(String::from).into();
    let pick = |rng: &mut Rng, values: &[String]| match rng.u32(..4) {
        0 => ["1", "2", "3", "7", "4294967295"][rng.usize(..5)].to_owned(),
        1 => values[values.len() - 1].clone(),
        _ => values[rng.usize(..values.len())].clone(),
    };
    let (mut body, mut depth) = (String::new(), 0);
    for n in 0..rng.u32(1..5) {
        let (a, b, c) = (values[rng.usize(..values.len())].clone(), pick(rng, &values), pick(rng, &values));
        let compare = ["lt", "le", "ne", "eq"][rng.usize(..4)];
        let op = ["add", "sub", "mul", "min", "max", "and", "shr", "shl", "div", "rem"][rng.usize(..10)];
        let narrow = ["i32", "i8", "u8", "i64"][rng.usize(..4)];
        let instruction = match rng.u32(..7) {
            0 => format!("%c{n} = {compare} {a}, {b} %v{n} = select %c{n}, {a}, {c}"),
            1 => format!("%c{n} = {compare} {a}, {b} if %c{n} {{ continue }} %v{n} = sub {a}, {c}"),
            2 => {
                depth += 1;
                format!("%c{n} = {compare} {b}, {a} if %c{n} {{ %v{n} = {op} {a}, {c}")
            }
            3 => format!(
                "%a{n}: {narrow} = cast {a} %b{n}: {narrow} = cast {b} %w{n} = {op} %a{n}, %b{n} %v{n}: u32 = cast %w{n}"
            ),
            _ => format!("%v{n} = {op} {a}, {b}"),
        };
        writeln!(body, "{instruction}").unwrap();
        values.push(format!("%v{n}"));
    }
    format!(
        "kernel indexer param $out: mut buffer u32 param $p: u32 param $q: u32 main {{
            %x = dispatch_id.x %y = dispatch_id.y %width = dispatch_size.x %p = load $p %q = load $q %end = min %q, 4
            for %i in 1..%end {{ {body} %old = atomic.add $out[{}], 1 {} }}
        }}",
        values[values.len() - 1],
        "}".repeat(depth)
    )
}

#[test]
fn a_dispatch_faults_exactly_when_the_reference_does() {
    on_device(|device| {
        let (mut faults, mut passes) = (0, 0);
        for seed in seeds(40) {
            let mut rng = Rng::with_seed(seed);
            let text = indexer(&mut rng);
            let shaders = [device, &reference()].map(|device| shader(device, &text));
            for _ in 0..12 {
                let size = [rng.u32(1..9), rng.u32(1..4), 1];
                let values = [(); 2].map(|()| [0, 1, 2, 3, 5, 200, 1 << 31, u32::MAX][rng.usize(..8)]);
                // The two lengths on either side of the first fault are where a proof could be off by one.
                let needed = run(&shaders[1], size, 300, &values)
                    .map_or(9, |out| out.iter().rposition(|&count| count > 0).map_or(1, |last| last + 1));
                for len in [needed - 1, needed, 300] {
                    match shaders.each_ref().map(|shader| run(shader, size, len, &values)) {
                        [Err(Error::Fault(_)), Err(Error::Fault(_))] => faults += 1,
                        [Ok(ours), Ok(expected)] if ours == expected => passes += 1,
                        both => panic!("{both:?} for {size:?}, {len} and {values:?}, seed {seed}:\n{text}"),
                    }
                }
            }
        }
        assert!(faults > 100 && passes > 100, "{faults} faults and {passes} passes");
    });
}

#[test]
fn a_dispatch_past_the_grid_or_on_unused_axes_runs_every_thread() {
    on_device(|device| {
        let text = "kernel tall block_size 1 1 1 param $out: mut buffer u32
            main { %y = dispatch_id.y %block = block_id.y %old = atomic.add $out[%y], %block }";
        let shader = shader(device, text);
        for [x, y, z] in [[1, 70_000, 1], [3, 5, 1], [1, 2, 66_000], [1, 5, 1]] {
            let expected: Vec<_> = (0..y).map(|y| x * y * z).collect();
            assert_eq!(run(&shader, [x, y, z], y as usize, &[]).unwrap(), expected);
        }
    });
}

#[test]
fn elements_move_whole_in_a_view() {
    on_device(|device| {
        let moves: String =
            (0..4).map(|n| format!("%v{n} = load $in[%x] + {0} store $out[%x] + {0}, %v{n} ", 4 * n)).collect();
        let text = format!(
            "kernel quads param $in: buffer [u32; 4] param $out: mut buffer [u32; 4] main {{ %x = dispatch_id.x {moves} }}"
        );
        let (shader, quad) = (shader(device, &text), Layout::array(Scalar::U32, 4));
        let (input, out) = (words(device, 0..40), Buffer::new(device, quad.clone(), 8).unwrap());
        let input = Buffer::from_bytes(device, quad, &input.to_bytes().unwrap()).unwrap();
        for start in 0..2 {
            let view = input.slice(start..).unwrap();
            shader
                .dispatch(device.default_stream(), [8, 1, 1], &[Argument::Buffer(&view), Argument::Buffer(&out)])
                .unwrap();
            assert_eq!(to_words(&out).unwrap(), (4 * start as u32..).take(32).collect::<Vec<_>>());
        }
    });
}
