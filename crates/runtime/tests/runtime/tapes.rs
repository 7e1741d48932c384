//! Tapes with the features that they were not made for. The suite has their gradients.

use std::sync::mpsc;

use umbel_lang::prelude::*;
use umbel_runtime::{Printed, Tape};

use crate::{device, refused};

#[test]
fn a_dispatch_that_runs_again_prints_once() {
    /// It reads what it writes in a loop, so its log is too small at first.
    #[kernel]
    fn square(values: &mut [f32], rounds: UInt) {
        print!("{}", values[0]);
        for _ in 0..rounds {
            values[0] *= values[0];
        }
    }
    let (device, (sender, printed)) = (device(), mpsc::channel());
    device.on_print(move |printed| {
        let Printed::Text { text, .. } = printed else { panic!("{printed:?}") };
        sender.send(text).unwrap();
    });
    let square = device.compile(square).unwrap();
    for mut tape in [Tape::new(&device), Tape::with_budget(&device, 1 << 10)] {
        let values = device.buffer_from(&[2.0]).unwrap();
        tape.watch(&values).unwrap();
        (0..2).for_each(|_| square.record(&mut tape, 1, &values, 1).unwrap());
        assert_eq!(tape.backward(&values).unwrap().of(&values).unwrap().to_vec().unwrap(), [32.0]);
        assert_eq!(printed.try_iter().collect::<Vec<_>>(), ["2", "4"]);
    }
}

#[test]
fn a_barrier_in_an_indirect_dispatch_is_refused() {
    #[kernel(block_size = 2)]
    fn swap(values: &mut [f32]) {
        let (i, mut both) = (dispatch_id().x, shared::<f32>(2));
        both[i] = values[i];
        barrier();
        values[i] = both[1 - i];
    }
    let device = device();
    let (values, size, mut tape) =
        (device.buffer(2).unwrap(), device.buffer_from(&[2u32]).unwrap(), Tape::new(&device));
    tape.watch(&values).unwrap();
    let swap = device.compile(swap).unwrap();
    swap.record(&mut tape, 2, &values).unwrap();
    refused(swap.sized_by(&size).unwrap().record(&mut tape, 2, &values), &["barrier", file!()]);
}
