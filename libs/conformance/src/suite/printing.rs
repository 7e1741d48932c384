//! `print!`, `assert!` and `panic!` in kernels.

use std::sync::mpsc;

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Error, Printed, Tape, raw};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("printing":
    formats_are_rusts, in_stream_order, in_graphs_and_behind_events, bounded_in_volume, assertions, panics_in_arms, through_saved_text,
    once_under_derivatives,
);

/// What the device prints from now on.
fn listen(device: &Device) -> impl Fn() -> Vec<Printed> + use<> {
    let (sender, receiver) = mpsc::channel();
    device.on_print(move |printed| drop(sender.send(printed)));
    move || receiver.try_iter().collect()
}

fn texts(printed: Vec<Printed>) -> Vec<String> {
    let text = |printed| match printed {
        Printed::Text { text, .. } => text,
        other => format!("{other:?}"),
    };
    printed.into_iter().map(text).collect()
}

#[derive(Clone, Copy, Debug, Value)]
#[repr(u8)]
enum Charge {
    None,
    Fixed(i16),
    Fading { from: f32 },
}

#[derive(Clone, Copy, Debug, Value)]
#[repr(C)]
struct Sample {
    x: f32,
    n: i32,
    byte: i8,
    flag: bool,
    half: f16,
    v: Vec3,
    turn: Quat,
    m: Mat2,
    charge: Charge,
}

/// Text that would be code, a format or an escape if anything took it for more than text.
const HOSTILE: &str = "\"}{0} {(} %s%n \\ */ é\0\n#line";

macro_rules! formats {
    ($s:ident: $(($($arguments:tt)*))*) => {
        #[kernel]
        fn show(samples: &[Sample]) {
            let $s = samples[dispatch_id().x];
            $(print!($($arguments)*);)*
        }

        fn shown($s: &Sample) -> Vec<String> {
            vec![$(format!($($arguments)*)),*]
        }
    };
}

formats! { s:
    ("{} {:?} {:.2} {:+09.1} {:e} {:.3E} {:<8}| {:*^9} {:}>7}", s.x, s.x, s.x, s.x, s.x, s.x, s.x, s.n, s.byte)
    ("{0} {0:#x} {0:X} {0:#012b} {1:o} {1:x} {0:>+6} {0:<04} {2} {2:>6} {3:5.1}", s.n, s.byte, s.flag, s.half)
    ("{{{sum}}} {:width$.*} {HOSTILE} {HOSTILE:?} {}", 1, s.x, s.n + 1, sum = s.v.x + s.v.y, width = 7)
    ("{} {:.1} {:?} {} {:?}", s.v, s.m, (s.n, [s.x, s.x]), s.turn, s.charge)
    ("{:?}\n{:#?}", s, s)
    ("<{}> {}^2 {}<{}}} {:?}>", s.n, s.x, s.byte, s.flag, s.n)
}

fn formats_are_rusts(device: &Device) -> Tested {
    let rows = [
        (0.1, -42, Charge::None),
        (-1e20, 1 << 30, Charge::Fixed(-7)),
        (f32::NAN, 0, Charge::Fading { from: 2.5 }),
        (3.0, 255, Charge::Fixed(1)),
    ];
    let samples = rows.map(|(x, n, charge)| Sample {
        x,
        n,
        byte: n as i8,
        flag: n > 0,
        half: f16::from_f32(x),
        v: Vec3::new(x, 1.5, -0.0),
        turn: Quat::IDENTITY,
        m: Mat2::from_angle(1.0),
        charge,
    });
    let printed = listen(device);
    device.compile(show)?.dispatch(4, &device.buffer_from(&samples)?)?;
    device.wait()?;
    expect::all(texts(printed()), samples.iter().flat_map(shown))
}

#[kernel]
fn count(rounds: UInt, label: ULong) {
    let at = dispatch_id();
    for round in 0..rounds {
        if (at.x + round) % 2 == 0 {
            println!("{label:x} {at} {round}");
        }
    }
}

fn in_stream_order(device: &Device) -> Tested {
    #[kernel]
    fn complain(values: &mut [u32]) {
        let mut total = values[0];
        total += 1;
        eprint!("total {total}");
        values[0] = total;
    }
    let line = line!() - 3;
    let (count, complain, printed) = (device.compile(count)?, device.compile(complain)?, listen(device));
    let (values, other) = (device.buffer(1)?, device.create_stream()?);
    count.dispatch_on(&other, 1, 1, 7)?;
    let mut wanted = Vec::new();
    for turn in 1..4 {
        count.dispatch([70, 2], 3, turn << 40)?;
        complain.dispatch(1, &values)?;
        for (x, y) in (0..2).flat_map(|y| (0..70).map(move |x| (x, y))) {
            let rounds = (0..3).filter(|round| (x + round) % 2 == 0);
            wanted.extend(rounds.map(|round| format!("{:x} [{x}, {y}, 0] {round}\n", turn << 40)));
        }
        wanted.push(format!("total {turn}"));
    }
    expect::all(values.to_vec()?, [3])?;
    let found = printed();
    let Some(Printed::Text { is_error, kernel, position, thread, .. }) = found.last().cloned() else {
        return expect::fail("a read delivered nothing".into());
    };
    expect::same(
        (is_error, &*kernel, &*position.file, position.line, thread),
        (true, "complain", file!(), line, [0; 3]),
    )?;
    expect::all(texts(found), wanted)?;
    device.wait()?;
    other.wait()?;
    expect::all(texts(printed()), ["7 [0, 0, 0] 0\n".to_owned()])
}

fn in_graphs_and_behind_events(device: &Device) -> Tested {
    let (count, printed, stream) = (device.compile(count)?, listen(device), device.create_stream()?);
    let (graph, values, gate) =
        (device.record(|| count.dispatch(3, 1, 1))?, device.buffer::<u32>(1)?, device.create_event());
    values.fill_on(&stream, 5)?;
    graph.run_on(&stream)?;
    stream.wait_for(&gate, 1)?;
    count.dispatch_on(&stream, 1, 1, 2)?;
    graph.run_on(&stream)?;
    // This read must not wait for what is behind the gate.
    expect::all(values.to_vec()?, [5])?;
    gate.signal(1);
    stream.wait()?;
    let lines = [(1, 0), (1, 2), (2, 0), (1, 0), (1, 2)];
    expect::all(texts(printed()), lines.map(|(label, x)| format!("{label} [{x}, 0, 0] 0\n")))
}

fn bounded_in_volume(device: &Device) -> Tested {
    let (shader, printed) = (device.compile(count)?, listen(device));
    shader.dispatch(1000, 60, 0)?;
    device.wait()?;
    // A record has seven words of its own, and here six of values.
    let (mut found, kept) = (printed(), (1 << 20) / (4 * 13));
    expect::same((found.pop(), found.len()), (Some(Printed::Dropped(30_000 - kept as u32)), kept))?;
    shader.dispatch(1, 1, 5)?;
    device.wait()?;
    expect::all(texts(printed()), ["5 [0, 0, 0] 0\n".to_owned()])
}

/// The next wait must give a panic with this message, in `thread`, at a line of this file that has `code`.
#[track_caller]
fn expect_panic(device: &Device, message: &str, code: &str, thread: u32) -> Tested {
    let words = format!("panicked: {message}\n  at {}:", file!());
    let Error::Fault(fault) = expect::error(device.wait(), &words)? else { return expect::fail("no fault".into()) };
    let line = include_str!("printing.rs").lines().nth(fault.position.line as usize - 1).unwrap_or_default();
    expect::same((line.contains(code), fault.thread), (true, [thread, 0, 0]))?;
    Ok(device.wait()?)
}

#[kernel]
fn insist(values: &[i32], names: &[u32]) {
    let i = dispatch_id().x;
    let value = values[i];
    assert!(value != 1);
    assert!(value != -2, "{value} is {:.1} {{", value as f32 / 4.0);
    assert_eq!(value.max(2) % 7, 2, "name {}", names[value - 3]);
    assert_ne!(int2(value, 0), IVec2::X * 9);
    assert!(value != 16, "{i} of {}", dispatch_size());
}

fn assertions(device: &Device) -> Tested {
    let (shader, names) = (device.compile(insist)?, device.buffer_from(&[77])?);
    shader.dispatch(100, &device.buffer(100)?, &names)?;
    device.wait()?;
    for (value, message, code) in [
        (1, "assertion failed: value != 1", "value != 1"),
        (-2, "-2 is -0.5 {", "value != -2"),
        (3, "assertion `left == right` failed: name 77\n  left: 3\n right: 2", "assert_eq!"),
        (9, "assertion `left != right` failed\n  left: IVec2(9, 0)\n right: IVec2(9, 0)", "assert_ne!"),
    ] {
        let values: Vec<_> = (0..100).map(|i| if i == 61 { value } else { 0 }).collect();
        shader.dispatch(100, &device.buffer_from(&values)?, &names)?;
        expect_panic(device, message, code, 61)?;
    }
    // Of many threads that fail, the values are those of the one that is named.
    shader.dispatch(50_000, &device.buffer_from(&[16; 50_000])?, &names)?;
    let Error::Fault(fault) = expect::error(device.wait(), "of [50000, 1, 1]")? else {
        return expect::fail("no fault".into());
    };
    expect::same(fault.to_string().contains(&format!("panicked: {} of", fault.thread[0])), true)
}

fn panics_in_arms(device: &Device) -> Tested {
    #[callable]
    fn search(wanted: UInt) -> UInt {
        for root in 0..10u32 {
            if root * root == wanted {
                return root;
            }
        }
        panic!("{wanted} is no square")
    }
    #[kernel]
    fn choose(values: &mut [u32]) {
        let i = dispatch_id().x;
        println!("thread {i}");
        values[i] = match values[i] {
            0 => 50,
            n @ 1..100 => search(n),
            100 => todo!(),
            n if n % 2 == 0 => unimplemented!("even"),
            _ => unreachable!("odd"),
        };
    }
    let (shader, values, printed) = (device.compile(choose)?, device.buffer_from(&[0, 81, 4])?, listen(device));
    shader.dispatch(3, &values)?;
    expect::all(values.to_vec()?, [50, 9, 2])?;
    for (value, message, code) in [
        (5, "5 is no square", "panic!"),
        (100, "not yet implemented", "todo!"),
        (102, "not implemented: even", "unimplemented!"),
        (103, "internal error: entered unreachable code: odd", "unreachable!"),
    ] {
        shader.dispatch(3, &device.buffer_from(&[1, 1, value])?)?;
        expect_panic(device, message, code, 2)?;
        expect::same(texts(printed()).pop().as_deref(), Some("thread 2\n"))?;
    }
    Ok(())
}

fn through_saved_text(device: &Device) -> Tested {
    #[kernel]
    fn last_words() {
        let i = dispatch_id().x;
        print!("{HOSTILE} {i:02}");
        assert!(i > 0, "{HOSTILE} {}", dispatch_size());
    }
    let (text, printed) = (last_words().into_recording().map(|recording| recording.kernel.to_string()), listen(device));
    let Ok(Ok(kernel)) = text.as_ref().map(|text| text.parse()) else { return expect::fail(format!("{text:?}")) };
    raw::Shader::new(device, kernel)?.dispatch(device.default_stream(), [1; 3], &[])?;
    expect_panic(device, &format!("{HOSTILE} [1, 1, 1]"), "i > 0", 0)?;
    expect::all(texts(printed()), [format!("{HOSTILE} 00")])
}

/// Reverse mode runs loops again, and a tape runs a second kernel.
fn once_under_derivatives(device: &Device) -> Tested {
    #[callable]
    fn power(x: Float, rounds: UInt) -> Float {
        let mut y = x;
        for _ in 0..rounds {
            assert!(y > 0.0, "{y} {x} {rounds}");
            y *= x;
            print!("{y}");
        }
        y
    }
    #[kernel]
    fn slopes(x: &[f32], out: &mut [f32], rounds: UInt) {
        let f = |x| power(x, rounds);
        out[0] = gradient(f, x[0]) + jvp(f, x[0], 1.0).1 + f(x[0]);
    }
    let (x, out, printed, mut tape) =
        (device.buffer_from(&[2.0])?, device.buffer(1)?, listen(device), Tape::new(device));
    tape.watch(&x)?;
    device.compile(slopes)?.record(&mut tape, 1, &x, &out, 2)?;
    expect::all(tape.backward(&out)?.of(&x)?.to_vec()?, [36.0])?;
    expect::all(out.to_vec()?, [32.0])?;
    expect::same(texts(printed()).concat(), "484848".into())
}
