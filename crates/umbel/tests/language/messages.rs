//! What the suite's `printing/` leaves out: the host's share of these macros, their cost, and the device's option.

use std::{panic::catch_unwind, sync::mpsc};

use umbel::{Config, Context, Printed, prelude::*};

use crate::twice::device;

#[test]
fn what_the_host_decides_panics_while_tracing() {
    #[callable]
    fn check(which: usize) {
        assert!(which != 0);
        assert_eq!(which.min(2), 2, "for {}", "one");
        if which == 2 {
            unreachable!("{{{which}}}");
        }
        None::<()>.unwrap_or_else(|| panic!("none of {which}"));
    }
    let messages = [
        "assertion failed: which != 0",
        "assertion `left == right` failed: for one\n  left: 1\n right: 2",
        "internal error: entered unreachable code: {2}",
        "none of 3",
    ];
    for (which, message) in messages.into_iter().enumerate() {
        let kernel = kernel_fn!(move |limit: UInt| {
            if dispatch_id().x < limit {
                check(which);
            }
        });
        assert_eq!(catch_unwind(|| drop(kernel())).unwrap_err().downcast_ref::<String>().unwrap(), message);
    }
}

#[test]
fn only_a_print_or_a_long_message_takes_a_journal() {
    let prints = |which: usize| {
        let kernel = kernel_fn!(|x: Float3| {
            assert!(x.x > 0.0, "{} {}", x.y, x.z);
            if which == 1 {
                assert!(x.x > 1.0, "{x}");
            } else if which == 2 {
                println!();
            }
        });
        kernel().into_recording().unwrap().kernel.prints()
    };
    assert_eq!([0, 1, 2].map(prints), [false, true, true]);
}

#[test]
fn every_way_out_may_be_a_panic() {
    #[kernel]
    fn doomed(values: &mut [u32]) {
        let i = dispatch_id().x;
        values[i] = loop {
            if values[i] == 0 {
                break UInt::ONE;
            }
            if values[i] == 1 { panic!("one") } else { panic!("more") }
        };
    }
    let device = device();
    let shader = device.compile(doomed).unwrap();
    let run = |value| {
        let values = device.buffer_from(&[value]).unwrap();
        shader.dispatch(1, &values).and_then(|()| values.to_vec()).map_err(|error| error.to_string())
    };
    assert_eq!(run(0), Ok(vec![1]));
    assert!(run(1).unwrap_err().contains("panicked: one") && run(2).unwrap_err().contains("panicked: more"));
}

#[test]
fn too_many_values_are_refused() {
    let error = device().compile(kernel_fn!(|x: Float| print!("{:?}", [x; 1025]))).unwrap_err();
    assert!(error.to_string().contains("at most 1024 device scalars"), "{error}");
}

#[test]
fn the_option_bounds_the_volume_and_a_sink_may_use_the_device() {
    let open = |size| Context::new().create_device("reference", &Config::new().with("print_size", size));
    for wrong in ["-1", "lots", "67108865"] {
        assert!(open(wrong).unwrap_err().to_string().contains("option `print_size` cannot be"));
    }
    let (device, (sender, printed)) = (open("60").unwrap(), mpsc::channel());
    let values = device.buffer_from(&[7u32]).unwrap();
    device.on_print(move |message| sender.send((message, values.to_vec().unwrap()[0])).unwrap());
    device.compile(kernel_fn!(|| print!("."))).unwrap().dispatch(5).unwrap();
    device.wait().unwrap();
    let printed: Vec<_> = printed.try_iter().collect();
    assert_eq!((printed.len(), &printed[2]), (3, &(Printed::Dropped(3), 7)));
    // The sink holds a buffer, which holds the device.
    device.on_print(drop);
}
