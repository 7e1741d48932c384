//! Events, callbacks and completions.

use std::{
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    thread,
    time::Duration,
};

use umbel_runtime::{Error, Stream};

use crate::{device, refused};

/// Holds a stream up until the sender is dropped.
fn hold(stream: &Stream) -> mpsc::Sender<()> {
    let (sender, gate) = mpsc::channel();
    stream.callback(move || gate.recv().unwrap_or(())).unwrap();
    sender
}

#[test]
fn a_value_only_rises() {
    let (device, other) = (device(), device());
    let event = other.create_event();
    event.wait(0).unwrap();
    event.signal(5);
    event.signal(3);
    device.default_stream().signal(&event, 4).unwrap();
    device.default_stream().wait_for(&event, 5).unwrap();
    device.wait().unwrap();
    assert_eq!(event.value(), 5);
    device.default_stream().signal(&event, u64::MAX).unwrap();
    event.wait(u64::MAX).unwrap();
}

#[test]
fn the_host_does_not_wait_for_a_stream_that_it_conflicts_with() {
    let device = device();
    let [first, second] = [(); 2].map(|()| device.create_stream().unwrap());
    let (shared, copy) = (device.buffer(4).unwrap(), device.buffer(4).unwrap());
    let gate = hold(&first);
    shared.write_on(&first, &[1, 2, 3, 4]).unwrap();
    copy.copy_from_on(&second, &shared).unwrap();
    shared.fill_on(&first, 9).unwrap();
    let copied = second.completion();
    assert!(!copied.is_done());
    drop(gate);
    pollster::block_on(copied).unwrap();
    assert_eq!((copy.to_vec().unwrap(), shared.to_vec().unwrap()), (vec![1, 2, 3, 4], vec![9; 4]));
}

#[test]
fn streams_on_different_bytes_of_a_buffer_do_not_wait_for_each_other() {
    let device = device();
    let (held, buffer) = (device.create_stream().unwrap(), device.buffer(6).unwrap());
    let gate = hold(&held);
    buffer.slice(..2).unwrap().fill_on(&held, 1).unwrap();
    buffer.slice(4..).unwrap().fill_on(&held, 3).unwrap();
    buffer.slice(2..4).unwrap().fill(2).unwrap();
    assert_eq!(buffer.slice(2..4).unwrap().to_vec().unwrap(), [2, 2]);
    drop(gate);
    assert_eq!(buffer.to_vec().unwrap(), [1, 1, 2, 2, 3, 3]);
}

#[test]
fn a_read_waits_for_a_parked_write_and_for_no_other() {
    let device = device();
    let (event, grid, late) =
        (device.create_event(), device.array_from([2, 2], &[1, 2, 3, 4]).unwrap(), device.buffer(1).unwrap());
    device.default_stream().wait_for(&event, 1).unwrap();
    late.fill(7).unwrap();
    assert_eq!(grid.transpose().to_vec().unwrap(), [1, 3, 2, 4]);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(20));
            event.signal(1);
        });
        assert_eq!(late.to_vec().unwrap(), [7]);
    });
}

#[test]
fn a_host_far_ahead_of_a_callback_that_waits_for_it_goes_on() {
    let device = device();
    let (buffer, gate) = (device.buffer(1).unwrap(), hold(device.default_stream()));
    (1..=5000).for_each(|value| buffer.fill(value).unwrap());
    drop(gate);
    assert_eq!(buffer.to_vec().unwrap(), [5000]);
}

#[test]
fn waits_that_nothing_can_signal_fail() {
    let device = device();
    let [first, second] = [(); 2].map(|()| device.create_stream().unwrap());
    let line = format!("events.rs:{}", line!() + 1);
    first.wait_for(&device.create_event(), 3).unwrap();
    refused(first.wait(), &["reach 3 can never be signalled", &line]);

    // Each waits for the other. While there is a handle, the host could still let them go.
    let [a, b] = [(); 2].map(|()| device.create_event());
    first.wait_for(&a, 1).and_then(|()| first.signal(&b, 1)).unwrap();
    second.wait_for(&b, 1).and_then(|()| second.signal(&a, 1)).unwrap();
    drop(a);
    assert!(!first.completion().is_done());
    drop(b);
    refused(second.wait(), &["can never be signalled", "a stream that is itself waiting"]);
    first.wait().unwrap();
}

#[test]
fn cancelling_gives_up_a_wait() {
    let device = device();
    let (stream, event) = (device.default_stream(), device.create_event());
    stream.wait_for(&event, 1).and_then(|()| stream.signal(&event, 2)).unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| stream.wait());
        stream.cancel().unwrap();
        assert_eq!(waiter.join().unwrap(), Err(Error::Cancelled));
    });
    assert_eq!((stream.wait(), event.value()), (Ok(()), 2));
}

#[test]
fn a_callback_cannot_hang_or_kill_its_stream() {
    let device = device();
    let (stream, other) = (device.default_stream().clone(), device.create_stream().unwrap());
    let (grid, theirs) = (device.array_from([2, 2], &[1, 2, 3, 4]).unwrap(), device.buffer(1).unwrap());
    let (event, own, mine, gate) = (device.create_event(), stream.clone(), grid.clone(), hold(&other));
    theirs.fill_on(&other, 1).unwrap();
    let callback = move || {
        refused(own.wait(), &["host callback"]);
        refused(event.wait(1), &["host callback"]);
        refused(pollster::block_on(own.completion()), &["host callback"]);
        refused(theirs.to_vec(), &["another stream may still write"]);
        assert_eq!(mine.to_vec().unwrap(), [1, 2, 3, 4]);
        refused(mine.transpose().to_vec(), &["after it has queued work"]);
        mine.fill(5).unwrap();
    };
    stream.callback(callback).and_then(|()| stream.wait()).unwrap();
    drop(gate);
    stream.callback(|| panic!("out of {}", "luck")).unwrap();
    refused(stream.wait(), &["a host callback panicked: out of luck"]);
    assert_eq!(grid.to_vec().unwrap(), [5; 4]);
}

#[test]
fn a_completion_wakes_its_latest_waker() {
    struct Bell(mpsc::Sender<u32>, u32);

    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            self.0.send(self.1).unwrap();
        }
    }

    let (device, (sender, rung)) = (device(), mpsc::channel());
    let gate = hold(device.default_stream());
    let mut completion = pin!(device.default_stream().completion());
    let mut poll =
        |bell| completion.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::new(Bell(sender.clone(), bell)))));
    assert!(poll(1).is_pending() && poll(2).is_pending());
    drop(gate);
    assert_eq!((rung.recv(), poll(3)), (Ok(2), Poll::Ready(Ok(()))));
}

#[test]
fn threads_hand_a_buffer_round_through_an_event() {
    const ROUNDS: u64 = 200;
    let device = device();
    let (event, log) = (device.create_event(), device.buffer::<u32>(ROUNDS as usize + 1).unwrap());
    log.slice(..1).unwrap().fill(42).unwrap();
    thread::scope(|scope| {
        for first in 0..4 {
            let (stream, event, log) = (device.create_stream().unwrap(), &event, &log);
            scope.spawn(move || {
                for turn in (first..ROUNDS).step_by(4) {
                    let at = |turn: u64| log.slice(turn as usize..=turn as usize).unwrap();
                    stream.wait_for(event, turn).unwrap();
                    at(turn + 1).copy_from_on(&stream, &at(turn)).unwrap();
                    stream.signal(event, turn + 1).unwrap();
                }
                stream.wait().unwrap();
            });
        }
    });
    assert_eq!(log.to_vec().unwrap(), [42; ROUNDS as usize + 1]);
}
