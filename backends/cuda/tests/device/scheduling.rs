//! What the driver is asked for chains and for graphs, as the stand-in counts it.

use cudarc::driver::sys;
use umbel::{
    Config, Device,
    raw::{Argument, Buffer, Shader, ir::Scalar},
};

use crate::harness::{open, shader, to_words, under_stand_in, words};

const ADD: &str = "kernel add param $to: mut buffer u32 param $amount: u32
    main { %x = dispatch_id.x %a = load $to[%x] %b = load $amount %sum = add %a, %b store $to[%x], %sum }";

/// Since the last call: launches, the streams that they were on, waits for events, instantiations of graphs, changes of
/// their nodes, and their launches.
fn counts() -> [usize; 6] {
    let mut counts = [0; 6];
    // SAFETY: this is the stand-in's signature, and it writes six numbers.
    unsafe {
        sys::culib().get::<unsafe extern "C" fn(*mut usize)>("stand_in_take_counts").unwrap()(counts.as_mut_ptr())
    };
    counts
}

fn add(shader: &Shader, to: &Buffer) -> umbel::Result<()> {
    let arguments = [Argument::Buffer(to), Argument::Value(&[1, 0, 0, 0])];
    shader.dispatch(shader.device().default_stream(), [1, 1, 1], &arguments)
}

fn counters(device: &Device, count: usize) -> Vec<Buffer> {
    let counters = (0..count).map(|_| words(device, [0])).collect();
    device.wait().unwrap();
    counts();
    counters
}

#[test]
fn chains_spread_over_streams_and_graphs_are_built_once() {
    under_stand_in(&[], || {
        let device = open("cuda", &Config::new()).unwrap();
        let shader = shader(&device, ADD);
        let chains =
            |counters: &[Buffer]| (0..10).try_for_each(|_| counters.iter().try_for_each(|to| add(&shader, to)));
        // The only waits join the other streams at the end.
        for (width, streams) in [(1, 1), (16, 8)] {
            let counters = counters(&device, width);
            chains(&counters).and_then(|()| device.wait()).unwrap();
            assert_eq!(counts(), [10 * width, streams, streams - 1, 0, 0, 0]);
        }

        let counters = counters(&device, 3);
        let mut graph = device.record(|| chains(&counters[..2])).unwrap();
        graph.run().and_then(|()| graph.run()).unwrap();
        assert_eq!(counts(), [0, 0, 0, 1, 0, 2]);
        graph.replace_raw(Argument::Buffer(&counters[1]), Argument::Buffer(&counters[2])).unwrap().run().unwrap();
        graph.set_raw("amount", Scalar::U32, &[100, 0, 0, 0]).unwrap().run().unwrap();
        assert_eq!(counts(), [0, 0, 0, 0, 30, 2]);
        assert_eq!(
            counters.iter().flat_map(|counter| to_words(counter).unwrap()).collect::<Vec<_>>(),
            [1030, 20, 1010]
        );

        // Whoever has the driver's stream finds all later work on it.
        device.default_stream().native_handle().unwrap();
        chains(&counters).unwrap();
        assert_eq!(counts()[..3], [30, 1, 0]);
    });
}
