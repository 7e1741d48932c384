use std::sync::Arc;

use umbel_lang::prelude::*;
use umbel_runtime::{Format, raw::Argument, raw::extension};

use crate::{device, probe::Probe, refused};

#[kernel]
fn bump(slots: &mut Bindless, out: &mut [Vec3]) {
    let i = dispatch_id().x;
    let mut buffer = slots.buffer::<Vec3>(i);
    let last = buffer.len() - 1;
    buffer[last].y += 1.0;
    out[i] = buffer[last];
}

#[test]
fn a_pool_takes_as_many_bindings_as_it_needs() {
    for lowers in [false, true] {
        let mut probe = Probe { lowers, ..Probe::default() };
        probe.limits.binding_size = 400;
        let device = probe.open();
        let (slots, out, bump) =
            (device.bindless_array(9).unwrap(), device.buffer(9).unwrap(), device.compile(bump).unwrap());
        let mut buffers = Vec::new();
        for slot in 0..9 {
            buffers.push(device.buffer_from(&vec![Vec3::splat(slot as f32); 3 + 2 * slot]).unwrap());
            slots.set(slot, &buffers[slot]).unwrap();
            bump.dispatch(slot + 1, &slots, &out).unwrap();
        }
        let wanted: Vec<_> = (0..9).map(|slot| Vec3::new(slot as f32, 9.0, slot as f32)).collect();
        assert_eq!(out.to_vec().unwrap(), wanted);
        assert!(buffers.iter().map(|buffer| buffer.to_vec().unwrap().pop().unwrap()).eq(wanted));
        assert!(probe.compiled().last().unwrap().params.len() > 5);
        let large = device.buffer::<Vec3>(34).unwrap();
        refused(slots.set(0, &large.slice(..1).unwrap()), &["all 408 bytes", "`binding_size`"]);
    }
}

#[test]
fn the_room_of_emptied_slots_is_used_again() {
    let mut probe = Probe::default();
    probe.limits.binding_size = 1200;
    let device = probe.open();
    let (slots, out, bump) =
        (device.bindless_array(3).unwrap(), device.buffer(3).unwrap(), device.compile(bump).unwrap());
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        slots.set(rng.usize(..3), &device.buffer::<Vec3>(rng.usize(1..=12)).unwrap()).unwrap();
    }
    bump.dispatch(3, &slots, &out).unwrap();
    assert_eq!(out.to_vec().unwrap(), [Vec3::Y; 3]);
    assert_eq!(probe.compiled().len(), 1, "a second page would need another kernel");
}

#[test]
fn an_array_does_not_keep_its_device() {
    let device = device();
    let backend = Arc::downgrade(extension::backend_device(&device));
    {
        let (slots, values) = (device.bindless_array(2).unwrap(), device.buffer::<Vec3>(1).unwrap());
        slots.set(0, &values).unwrap();
        device.compile(bump).unwrap().dispatch(1, &slots, &device.buffer(1).unwrap()).unwrap();
        slots.set(1, &device.image::<Float>(Format::R8Unorm, [1, 1]).unwrap()).unwrap();
    }
    drop(device);
    assert!(backend.upgrade().is_none());
}

#[test]
fn mistakes_are_named() {
    let (device, other) = (device(), device());
    let (slots, out, bump) =
        (device.bindless_array(2).unwrap(), device.buffer(1).unwrap(), device.compile(bump).unwrap());
    refused(slots.set(2, &out), &["no slot 2", "of 2"]);
    refused(slots.remove(usize::MAX), &["no slot"]);
    refused(slots.set(0, &other.buffer::<u8>(1).unwrap()), &["another device"]);
    refused(slots.set(0, &device.image::<Float>(Format::R8Unorm, [0, 4]).unwrap()), &["1 to 65536 pixels"]);
    refused(device.bindless_array(usize::MAX), &["at most 4194304 slots"]);
    refused(bump.dispatch(1, &other.bindless_array(1).unwrap(), &out), &["`slots`", "another device"]);

    let (forged, stream) = (device.buffer::<UVec4>(1).unwrap(), device.default_stream());
    let dispatch = |arguments: &[Argument<'_>]| bump.as_raw().dispatch(stream, [1; 3], arguments);
    let (array, out) = (Argument::Bindless(slots.as_raw()), Argument::Buffer(out.as_raw()));
    refused(dispatch(&[Argument::Buffer(forged.as_raw()), out]), &["`slots`", "must be a bindless array"]);
    refused(dispatch(&[array, array]), &["`out`", "but is a bindless array"]);
    refused(dispatch(&[array]), &["takes 2 arguments"]);

    refused(
        device.compile(kernel_fn!(|slots: &Bindless| slots.buffer::<u32>(0)[0] = UInt::ONE)),
        &["`slots` is written, so it must be `&mut`", file!()],
    );
    refused(
        device.compile(kernel_fn!(|slots: &mut Bindless| slots.image::<Float>(0).write([0, 0], 1.0))),
        &["can only be read", file!()],
    );
}

#[test]
fn the_text_form_keeps_roles_and_faults() {
    let device = device();
    let shader = device.compile(bump).unwrap().sized_by(&device.buffer::<UVec2>(1).unwrap()).unwrap();
    let kernel = shader.as_raw().kernel();
    let again: umbel_runtime::raw::ir::Kernel = format!("{kernel:#}").parse().unwrap();
    assert_eq!(again.params, kernel.params);
    assert_eq!(format!("{again:#}"), format!("{kernel:#}"));
}

#[test]
fn the_hosts_memory_is_refused() {
    let device = device();
    let (slots, mut values) = (device.bindless_array(1).unwrap(), [1u32; 4]);
    refused(device.with_slice(&values, |buffer| slots.set(0, buffer)), &["borrowed memory"]);
    refused(device.with_slice_mut(&mut values, |buffer| slots.set(0, buffer)), &["borrowed memory"]);
    refused(slots.set(0, &device.wrap_vec(vec![1u32; 4]).unwrap().slice(1..).unwrap()), &["borrowed memory"]);
}

#[test]
fn asking_for_a_native_handle_brings_in_what_kernels_wrote() {
    let device = device();
    let (slots, values) = (device.bindless_array(1).unwrap(), device.buffer::<Vec3>(1).unwrap());
    slots.set(0, &values).unwrap();
    device.compile(bump).unwrap().dispatch(1, &slots, &device.buffer(1).unwrap()).unwrap();
    let profiler = device.start_profile().unwrap();
    values.native_handle();
    assert_eq!(profiler.finish().unwrap().kernels().len(), 1, "there should be one copy");
}

#[test]
fn a_race_names_no_index_of_the_pool() {
    let device = crate::device_with(&[("validate", "true")]);
    let slots = device.bindless_array(1).unwrap();
    slots.set(0, &device.buffer::<u32>(1).unwrap()).unwrap();
    let race = device.compile(kernel_fn!(|slots: &mut Bindless| slots.buffer::<u32>(0)[0] = dispatch_id().x));
    race.unwrap().dispatch(2, &slots).unwrap();
    refused(device.wait(), &["data race: it wrote an element of a bindless buffer"]);
}
