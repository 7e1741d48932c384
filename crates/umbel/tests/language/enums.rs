//! What the suite's `choices/` leaves out: enums of the host in traced code, and enums in every kind of memory.

use std::cmp::Ordering;

use umbel::prelude::*;

use crate::twice::{compare, device};

/// It is not `Copy`, so a `match` must not move it.
enum Blend {
    Add,
    Scale,
    Offset(Box<f32>),
}

#[callable]
impl Blend {
    fn apply(&self, x: Float) -> Float {
        let x = match self {
            Self::Add => x + 1.0,
            Self::Scale if x > 0.0 => x * 3.0,
            _ => 0.5,
        };
        if let Self::Offset(by) = self { x + **by } else { x }
    }
}

#[test]
fn a_host_enum_picks_code() {
    #[callable]
    fn traced(_: UInt, x: Float) -> Float {
        let blends = [Blend::Add, Blend::Scale, Blend::Offset(Box::new(2.0))];
        let mut sum = 0.0;
        for (index, blend) in blends.iter().enumerate() {
            let weight = match index.cmp(&1) {
                Ordering::Less => 1.0f32,
                Ordering::Equal | Ordering::Greater => 10.0,
            };
            sum += blend.apply(x) * weight * if matches!(*blend, Blend::Scale) { 2.0f32 } else { 1.0 };
        }
        // With a reference the arms may have types that only coerce to one.
        let last: Box<dyn Fn(Float) -> Float> = match &blends[0] {
            Blend::Add => Box::new(|x: Float| -x),
            _ => Box::new(|x: Float| x),
        };
        last(sum)
    }
    compare(traced, |_, x| -(x + 1.0 + if x > 0.0 { x * 3.0 } else { 0.5 } * 10.0 * 2.0 + 25.0));
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(u64)]
enum State {
    Idle,
    Busy = 1 << 40,
    Done,
}

#[test]
fn enums_lie_in_variables_tables_and_shared_memory() {
    #[kernel(block_size = 4)]
    fn advance(states: &mut [State]) {
        let (i, mut tile) = (dispatch_id().x, shared::<State>(4));
        let mut state = [State::Done, State::Idle, State::Busy, State::Idle][i];
        for _ in 0..i.min(2) {
            state = match state {
                State::Idle => State::Busy,
                other => select(other == State::Busy, StateExpr::Done, StateExpr::Idle),
            };
        }
        tile[3 - i] = state;
        barrier();
        states[i] = tile[i];
    }
    let device = device();
    let states = device.buffer(4).unwrap();
    device.compile(advance).unwrap().dispatch(4, &states).unwrap();
    assert_eq!(states.to_vec().unwrap(), [State::Done, State::Idle, State::Busy, State::Done]);
}

#[test]
fn an_empty_registry_is_refused() {
    let nothing = Registry::<f32>::new();
    let kernel = kernel_fn!(|out: &mut [f32]| out[0] = nothing.call(dispatch_id().x, |&value| value));
    assert!(device().compile(kernel).unwrap_err().to_string().contains("this registry is empty"));
}
