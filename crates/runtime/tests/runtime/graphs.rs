//! Recorded graphs, and through their drawings the scheduler.

use std::{collections::BTreeSet, ops::Range};

use umbel_lang::prelude::*;
use umbel_runtime::{Format, Graph, raw};

use crate::{device, refused};

#[kernel]
fn add(from: &[u32], to: &mut [u32], amount: UInt) {
    let i = dispatch_id().x;
    to[i] = from[i] + amount;
}

#[kernel]
fn scale(values: &mut Array2<u32>, amount: UInt) {
    values[dispatch_id().xy()] *= amount;
}

/// For each command, all that the drawing puts before it.
fn ancestors(graph: &Graph, count: usize) -> Vec<BTreeSet<usize>> {
    let (text, mut before) = (graph.to_dot().unwrap(), std::collections::HashMap::<&str, BTreeSet<usize>>::new());
    for (from, to) in text.lines().filter_map(|line| line.trim().strip_suffix(';')?.split_once(" -> ")) {
        let mut inherited = before.get(from).cloned().unwrap_or_default();
        inherited.extend(from.strip_prefix('n').map(|number| number.parse::<usize>().unwrap()));
        before.entry(to).or_default().append(&mut inherited);
    }
    (0..count).map(|number| before.get(&*format!("n{number}")).cloned().unwrap_or_default()).collect()
}

#[test]
fn commands_are_ordered_exactly_when_their_bytes_conflict() {
    let device = device();
    let (add, buffers) = (device.compile(add).unwrap(), [(); 2].map(|()| device.buffer(40).unwrap()));
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut view = || (rng.usize(..2), Some(rng.usize(..32)).map(|start| start..start + rng.usize(1..9)).unwrap());
        let commands: Vec<[(usize, Range<usize>); 2]> = (0..30).map(|_| [view(), view()]).collect();
        let slice = |(buffer, range): &(usize, Range<usize>)| buffers[*buffer].slice(range.clone());
        let record = || commands.iter().try_for_each(|[from, to]| add.dispatch(1, &slice(from)?, &slice(to)?, 0));
        let meet = |a: &(usize, Range<usize>), b: &(usize, Range<usize>)| {
            a.0 == b.0 && a.1.start < b.1.end && b.1.start < a.1.end
        };
        let mut wanted = Vec::<BTreeSet<usize>>::new();
        for [from, to] in &commands {
            let conflicts = |&earlier: &usize| {
                let [read, written] = &commands[earlier];
                meet(written, from) || meet(written, to) || meet(read, to)
            };
            let direct = (0..wanted.len()).filter(conflicts);
            wanted.push(direct.flat_map(|earlier| wanted[earlier].iter().copied().chain([earlier])).collect());
        }
        assert_eq!(ancestors(&device.record(record).unwrap(), commands.len()), wanted, "seed {seed}");
    }
}

#[test]
fn a_command_that_follows_very_many_starts_a_batch() {
    let device = device();
    let (buffer, other) = (device.buffer::<u32>(300).unwrap(), device.buffer(300).unwrap());
    let graph = device.record(|| {
        (0..300).try_for_each(|at| buffer.slice(at..=at)?.fill(at as u32))?;
        other.copy_from(&buffer)
    });
    let graph = graph.unwrap();
    assert!(graph.to_dot().unwrap().contains("batch300 -> n300;"));
    assert_eq!(ancestors(&graph, 301)[299..], [BTreeSet::new(), (0..300).collect()]);
    graph.run().unwrap();
    assert!(other.to_vec().unwrap().into_iter().eq(0..300));
}

#[test]
fn arguments_change_by_name_and_by_resource() {
    let device = device();
    let (add, scale) = (device.compile(add).unwrap(), device.compile(scale).unwrap());
    let (a, b) = (device.buffer_from(&[1, 2, 3, 4]).unwrap(), device.buffer(4).unwrap());
    let column = b.reshape([2, 2]).unwrap().slice(1, 1..).unwrap();
    let mut there =
        device.record(|| add.dispatch(4, &a, &b, 1).and_then(|()| scale.dispatch([2, 1], &column, 1))).unwrap();
    there.set("amount", 2u32).unwrap().set("scale.amount", 10u32).unwrap();
    let mut back = there.clone();
    back.replace(&a, &b).unwrap().replace(&b, &a).unwrap();
    device.record(|| there.run().and_then(|()| back.run())).unwrap().run().unwrap();
    assert_eq!((b.to_vec().unwrap(), a.to_vec().unwrap()), (vec![3, 40, 5, 60], vec![5, 420, 7, 620]));

    // Arguments that come to overlap get the code that allows it.
    there.replace(&a, &b).unwrap().run().unwrap();
    assert_eq!(b.to_vec().unwrap(), [5, 420, 7, 620]);
}

#[test]
fn wrong_arguments_are_refused_and_change_nothing() {
    let (device, foreign) = (device(), device());
    let [a, b, unused] = [(); 3].map(|()| device.buffer::<u32>(4).unwrap());
    let add = device.compile(add).unwrap();
    let mut graph = device.record(|| add.dispatch(4, &a, &b, 1)).unwrap();
    refused(graph.set("amont", 1u32), &["no kernel", "`amont`"]);
    refused(graph.set("from", 1u32), &["value parameter `from`"]);
    refused(graph.set("amount", 1.0f32), &["`add`", "u32", "f32"]);
    refused(graph.replace(&a, &device.buffer(5).unwrap()), &["cannot stand in"]);
    refused(graph.replace(&a, &foreign.buffer(4).unwrap()), &["another device"]);
    refused(graph.replace(&unused, &a), &["not recorded with"]);
    refused(graph.replace(&a.slice(..2).unwrap(), &unused.slice(..2).unwrap()), &["larger view"]);
    refused(graph.replace_raw(raw::Argument::Value(&[0]), raw::Argument::Value(&[0])), &["use `set`"]);
    refused(graph.run_on(foreign.default_stream()), &["another device"]);
    graph.run().unwrap();
    assert_eq!(b.to_vec().unwrap(), [1; 4]);
}

#[test]
fn a_kernel_without_checks_keeps_its_arguments() {
    #[kernel(unchecked)]
    unsafe fn poke(values: &mut [u32], at: UInt) {
        values[at] = 1;
    }
    let device = device();
    // SAFETY: the one dispatch is in bounds.
    let (poke, values) = (device.compile(|| unsafe { poke() }).unwrap(), device.buffer(1).unwrap());
    let mut graph = device.record(|| poke.dispatch(1, &values, 0)).unwrap();
    refused(graph.set("at", 9u32), &["no bounds checks"]);
    refused(graph.replace(&values, &device.buffer(1).unwrap()), &["no bounds checks"]);
}

#[test]
fn a_recording_holds_only_commands_of_its_stream_and_thread() {
    let device = device();
    let (buffer, other, event) = (device.buffer(1).unwrap(), device.create_stream().unwrap(), device.create_event());
    refused(device.record(|| buffer.to_vec().map(drop)), &["reading", "being recorded"]);
    refused(device.record(|| device.wait()), &["waiting", "being recorded"]);
    refused(device.record(|| device.default_stream().signal(&event, 1)), &["only dispatches and transfers"]);
    refused(device.record(|| buffer.fill_on(&other, 1)), &["another stream"]);
    refused(device.record(|| device.record(|| Ok(())).map(drop)), &["already"]);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| device.record(|| panic!()))).is_err());
    let empty = device.record(|| std::thread::scope(|scope| scope.spawn(|| buffer.fill(3)).join().unwrap())).unwrap();
    assert_eq!((empty.run(), buffer.to_vec()), (Ok(()), Ok(vec![3])));
    assert!(!empty.to_dot().unwrap().contains("label"));
}

#[test]
fn a_name_stays_text_in_a_drawing() {
    let device = device();
    let shader = raw::Shader::new(&device, r#"kernel "a\"]; \\N\n&" main { }"#.parse().unwrap()).unwrap();
    let graph = device.record(|| shader.dispatch(device.default_stream(), [4, 2, 1], &[])).unwrap();
    assert!(graph.to_dot().unwrap().contains(r#"n0 [label="a\"]; \\N &amp;\n4 x 2 threads"];"#));
}

#[test]
fn a_replaced_image_brings_its_levels_and_keeps_its_curve() {
    let device = device();
    let mipped = || device.image_with_levels::<Float, 2>(Format::R32Float, [2, 2], 2).unwrap();
    let (recorded, new) = (mipped(), mipped());
    new.write(&[1f32, 2.0, 3.0, 6.0]).unwrap();
    device.record(|| recorded.generate_mips()).unwrap().replace(&recorded, &new).unwrap().run().unwrap();
    assert_eq!([&recorded, &new].map(|image| image.level(1).unwrap().to_vec::<f32>().unwrap()), [[0.0], [3.0]]);

    let [from, to, other] =
        [0u8, 0, 128].map(|byte| device.image_from::<Float4>(Format::Rgba8Srgb, [1, 1], &[byte; 4]).unwrap());
    let mut graph = device.record(|| to.copy_region([0; 2], &from, [0; 2], [1; 2])).unwrap();
    graph.replace(&from, &other).unwrap().run().unwrap();
    assert_eq!(to.to_vec::<u8>().unwrap(), [128; 4]);
}
