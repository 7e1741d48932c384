//! The host's own memory as buffers, and kernels that were saved.

use umbel_lang::{
    glam::Vec3A,
    prelude::*,
    signature::{Read, Write},
};
use umbel_runtime::{Device, SavedKernel};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("external": slices_and_vectors, a_loan_ends_for_every_clone, values_with_padding, loans_and_callbacks, a_saved_kernel);

#[kernel]
fn sum(from: &[u32], to: &mut [u32]) {
    to[dispatch_id().x] += from[dispatch_id().x];
}

fn slices_and_vectors(device: &Device) -> Tested {
    let (add, from, mut to) = (device.compile(sum)?, (0..5000).collect::<Vec<u32>>(), vec![7; 5002]);
    let stream = device.create_stream()?;
    device.with_slice(&from, |from| {
        device.with_slice_mut(&mut to[1..5001], |to| add.dispatch_on(&stream, 5000, from, to))
    })?;
    expect::all(to.clone(), [7].into_iter().chain(7..5007).chain([7]))?;

    let owned = device.wrap_vec(from)?;
    add.dispatch(5000, &owned, &owned)?;
    expect::all(owned.into_vec()?, (0..10_000).step_by(2))?;
    expect::same(device.with_slice_mut::<u32, _>(&mut [], |empty| empty.to_vec())?, vec![])?;
    let past_the_end = device.with_slice_mut(&mut to[..3], |to| add.dispatch(4, to, to));
    expect::error(past_the_end, "which has 3 elements")?;
    expect::same(to[3], 9)
}

fn a_loan_ends_for_every_clone(device: &Device) -> Tested {
    let (mut values, other) = ([1u32, 2, 3], device.buffer(2)?);
    let escaped = device.with_slice_mut(&mut values, |buffer| buffer.slice(1..))?;
    for outcome in [escaped.fill(9), escaped.to_vec().map(drop), other.copy_from(&escaped)] {
        expect::error(outcome, "back to its owner")?;
    }
    let add = device.compile(sum)?;
    expect::error(add.dispatch(2, &escaped, &other), "back to its owner")?;
    expect::error(device.with_slice(&values, |buffer| buffer.fill(9)), "read-only")?;
    expect::error(device.with_slice(&values, |buffer| add.dispatch(2, &other, buffer)), "read-only")?;
    expect::same(values, [1, 2, 3])
}

fn values_with_padding(device: &Device) -> Tested {
    let mut flags = [true, false, false];
    device.with_slice_mut(&mut flags, |flags| flags.slice(2..)?.copy_from(&flags.slice(..1)?))?;
    expect::same(flags, [true, false, true])?;
    let points = device.wrap_vec(vec![Vec3A::X; 2])?;
    points.slice(1..)?.fill(Vec3A::Z)?;
    expect::all(points.into_vec()?, [Vec3A::X, Vec3A::Z])
}

fn loans_and_callbacks(device: &Device) -> Tested {
    let (add, stream, (sender, answers)) = (device.compile(sum)?, device.create_stream()?, std::sync::mpsc::channel());
    let (from, to, inner) = (device.wrap_vec(vec![3; 100_000])?, device.buffer(100_000)?, device.clone());
    let (later, target) = (stream.clone(), to.clone());
    stream.callback(move || {
        let queued = add.dispatch_on(&later, 100_000, &from, &target);
        let _ = sender.send((queued, inner.with_slice(&[1u32], |_| Ok(())), from.into_vec()));
    })?;
    stream.wait()?;
    let Ok((queued, lent, returned)) = answers.recv() else { return expect::fail("the callback never ran".into()) };
    queued?;
    expect::error(lent, "callback")?;
    expect::error(returned, "callback")?;
    expect::all(to.to_vec()?, [3].repeat(100_000))
}

fn a_saved_kernel(device: &Device) -> Tested {
    let saved = SavedKernel::from_bytes(&SavedKernel::new(sum)?.to_bytes()?)?;
    let (from, to) = (device.buffer_from(&[1, 2])?, device.buffer_from(&[10, 20])?);
    device.load::<(Read<Slice<u32>>, Write<Slice<u32>>)>(&saved)?.dispatch(2, &from, &to)?;
    expect::all(to.to_vec()?, [11, 22])
}
