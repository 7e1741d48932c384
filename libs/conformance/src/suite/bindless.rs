//! Bindless arrays: each thread's own slot, the order of changes, and agreement with ordinary use of the same memory.

use umbel_ir::Scalar;
use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Format, Image, Tape};

use super::{
    Cases, cases, expect,
    texture::{Choice, Probe, Texture, floats},
};
use crate::outcome::Tested;

cases!("bindless":
    a_hundred_thousand_slots, buffers_of_many_types, images_of_every_format, images_of_integers, volumes,
    changes_in_stream_order, random_commands, aliasing_in_one_dispatch, an_image_written_and_sampled,
    more_than_one_binding, in_a_graph, behind_events, faults, constant_on_a_tape, refused_on_a_tape,
);

const SOURCE: &str = include_str!("bindless.rs");

/// The sum of each slot's buffer, or `u32::MAX` for an empty one.
#[kernel]
fn total(slots: &Bindless, out: &mut [u32]) {
    let slot = dispatch_id().x;
    let mut sum = u32::MAX.lift();
    if slots.is_set(slot) {
        let values = slots.buffer::<u32>(slot);
        sum = UInt::ZERO;
        for k in 0..values.len() {
            sum += values[k];
        }
    }
    out[slot] = sum;
}

fn a_hundred_thousand_slots(device: &Device) -> Tested {
    let (slots, out) = (device.bindless_array(100_000)?, device.buffer(100_000)?);
    for first in (0..100_000).step_by(1000) {
        let values = device.buffer_from(&(first..first + 1001).collect::<Vec<u32>>())?;
        (0..1000).try_for_each(|k| slots.set(first as usize + k, &values.slice(k..k + k % 3)?))?;
    }
    device.compile(total)?.dispatch(100_000, &slots, &out)?;
    expect::all(out.to_vec()?, (0..100_000).map(|slot| (slot..slot + slot % 1000 % 3).sum()))
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Vertex {
    position: Vec3,
    bones: [u8; 3],
    is_seen: bool,
    hits: u32,
}

#[callable]
fn last<T: Value>(values: &[T]) -> Expr<T> {
    values[values.len() - 1]
}

fn buffers_of_many_types(device: &Device) -> Tested {
    let (slots, out) = (device.bindless_array(40)?, device.buffer::<f32>(10)?);
    let vertex = |k: u8| Vertex { position: Vec3::splat(k.into()), bones: [k, 2 * k, 3 * k], is_seen: false, hits: 0 };
    let mut meshes = Vec::new();
    for k in 0..10u8 {
        let slot = 4 * usize::from(k);
        meshes.push(device.buffer_from(&[vertex(0), vertex(k)])?);
        slots.set(slot, &meshes[usize::from(k)])?;
        slots.set(slot + 1, &device.buffer_from(&vec![k; 1 + usize::from(k)])?)?;
        slots.set(slot + 2, &device.buffer_from(&[9, 9, 9, -i16::from(k)])?.slice(1..)?)?;
        slots.set(slot + 3, &device.byte_buffer_from(&[0.0, 1000.0 * f32::from(k)])?)?;
    }
    // The array is captured, and so is a buffer that the kernel meets after a pool.
    let shader = device.compile(kernel_fn!(|| {
        let (k, slots) = (dispatch_id().x % 10, slots.capture());
        let mut mesh = slots.buffer::<Vertex>(4 * k);
        mesh[0].hits.fetch_add(k);
        if dispatch_id().x < 10 {
            mesh[1].is_seen = true.lift();
            let small =
                last(&slots.buffer::<u8>(4 * k + 1)) as f32 * 100.0 + last(&slots.buffer::<i16>(4 * k + 2)) as f32;
            out.capture()[k] =
                mesh[1].position.z + mesh[1].bones[k % 3] as f32 + small + slots.bytes(4 * k + 3).load::<f32>(4);
        }
    }))?;
    shader.dispatch(70)?;
    expect::all(out.to_vec()?, (0..10).map(|k| (k * (1101 + k % 3)) as f32))?;
    meshes.iter().zip(0..).try_for_each(|(mesh, k)| {
        expect::all(
            mesh.to_vec()?,
            [Vertex { hits: 7 * u32::from(k), ..vertex(0) }, Vertex { is_seen: true, ..vertex(k) }],
        )
    })
}

fn formats(texel: Scalar) -> impl Iterator<Item = Format> {
    Format::ALL.iter().copied().filter(move |format| format.texel() == texel)
}

/// Neighbouring threads use images of different formats and sizes.
fn images_of_every_format(device: &Device) -> Tested {
    let (rng, mut textures) = (&mut fastrand::Rng::with_seed(1), Vec::new());
    for format in formats(Scalar::F32) {
        let mipped = Texture::<Float4, 2>::random(device, format, [rng.u32(4..12) | 1, rng.u32(1..9) | 1], 3, rng)?;
        textures.push(Texture { image: mipped.image.level(1)?, levels: mipped.levels[1..2].into() });
        textures.extend([mipped, Texture::random(device, format, [rng.u32(1..9), rng.u32(1..9)], 1, rng)?]);
    }
    let slots = device.bindless_array(textures.len())?;
    textures.iter().enumerate().try_for_each(|(slot, texture)| slots.set(slot, &texture.image))?;
    let choices: Vec<_> = (0..1500).map(|_| Choice::random(rng)).collect();
    let probes = device.buffer_from(&choices.iter().map(Choice::probe).collect::<Vec<_>>())?;
    let (samples, pixels) = (device.buffer(1500)?, device.buffer(1500)?);
    let shader = device.compile(kernel_fn!(|slots: &Bindless,
                                             probes: &[Probe],
                                             samples: &mut [Vec4],
                                             pixels: &mut [Vec4]| {
        let i = dispatch_id().x;
        let (image, probe) = (slots.image::<Float4>(i % slots.len()), probes[i]);
        samples[i] = image.sample_level(probe.sampler, probe.at.xy(), probe.level);
        pixels[i] = image.read(uint2(i, i / 7) % image.size());
    }))?;
    shader.dispatch(1500, &slots, &probes, &samples, &pixels)?;
    let wanted = choices.iter().zip(textures.iter().cycle()).flat_map(|(choice, texture)| choice.of(texture));
    expect::near(floats(samples.to_vec()?), wanted, 4e-6)?;
    let pixel = |(i, texture): (u32, &Texture<_, 2>)| {
        let [width, height] = texture.image.size();
        texture.pixel(0, [i % width, i / 7 % height]).as_vec4()
    };
    expect::all(pixels.to_vec()?, (0..1500).zip(textures.iter().cycle()).map(pixel))
}

fn images_of_integers(device: &Device) -> Tested {
    let (rng, slots, mut wanted) = (&mut fastrand::Rng::with_seed(2), device.bindless_array(18)?, Vec::new());
    for (k, (unsigned, signed)) in formats(Scalar::U32).zip(formats(Scalar::I32)).enumerate() {
        let unsigned = Texture::<UInt4, 2>::random(device, unsigned, [7, 3], 2, rng)?;
        let signed = Texture::<Int4, 2>::random(device, signed, [3, 1], 1, rng)?;
        slots.set(2 * k, &unsigned.image)?;
        slots.set(2 * k + 1, &signed.image)?;
        wanted.extend(
            (0..3).flat_map(|x| [unsigned.pixel(1, [x, 0]).as_uvec4(), signed.pixel(0, [x, 0]).as_ivec4().as_uvec4()]),
        );
    }
    let out = device.buffer(wanted.len())?;
    let shader = device.compile(kernel_fn!(|slots: &Bindless, out: &mut [UVec4]| {
        let i = dispatch_id().x;
        let (slot, at) = (i / 3 * 2, uint2(i % 3, 0));
        out[2 * i] = slots.image::<UInt4>(slot).read_level(at, 1);
        out[2 * i + 1] = slots.image::<Int4>(slot + 1).read(at).cast::<u32>();
    }))?;
    shader.dispatch(wanted.len() / 2, &slots, &out)?;
    expect::all(out.to_vec()?, wanted)
}

fn volumes(device: &Device) -> Tested {
    let (rng, slots, mut textures) = (&mut fastrand::Rng::with_seed(3), device.bindless_array(3)?, Vec::new());
    for (format, size, levels) in
        [(Format::R8Unorm, [3, 5, 7], 3), (Format::Rg16Float, [4, 2, 3], 1), (Format::R32Float, [2, 2, 9], 4)]
    {
        textures.push(Texture::<Float, 3>::random(device, format, size, levels, rng)?);
        slots.set(textures.len() - 1, &textures[textures.len() - 1].image)?;
    }
    let choices: Vec<_> = (0..300).map(|_| Choice::random(rng)).collect();
    let (probes, out) =
        (device.buffer_from(&choices.iter().map(Choice::probe).collect::<Vec<_>>())?, device.buffer(300)?);
    let shader = device.compile(kernel_fn!(|slots: &Bindless, probes: &[Probe], out: &mut [f32]| {
        let (i, probe) = (dispatch_id().x, probes[dispatch_id().x]);
        out[i] = slots.image_3d::<Float>(i % 3).sample_level(probe.sampler, probe.at, probe.level);
    }))?;
    shader.dispatch(300, &slots, &probes, &out)?;
    expect::near(
        out.to_vec()?,
        choices.iter().zip(textures.iter().cycle()).map(|(choice, texture)| choice.of(texture)[0]),
        4e-6,
    )
}

/// Nothing waits until the end, and each buffer is dropped while dispatches that use it are queued.
fn changes_in_stream_order(device: &Device) -> Tested {
    let (slots, out, total) = (device.bindless_array(2)?, device.buffer(80)?, device.compile(total)?);
    for round in 0..20 {
        let values = device.buffer_from(&vec![1u32; 50 * round])?;
        slots.set(round % 2, &values)?;
        total.dispatch(2, &slots, &out.slice(4 * round..)?)?;
        values.fill(2)?;
        slots.remove(1 - round % 2)?;
        total.dispatch(2, &slots, &out.slice(4 * round + 2..)?)?;
    }
    drop(slots);
    let round = |round: u32| {
        let (new, old) = (50 * round, round.checked_sub(1).map_or(u32::MAX, |earlier| 100 * earlier));
        if round.is_multiple_of(2) { [new, old, 2 * new, u32::MAX] } else { [old, new, u32::MAX, 2 * new] }
    };
    expect::all(out.to_vec()?, (0..20).flat_map(round))
}

/// Steps the elements of one slot, and then those of a buffer that may be the same.
#[kernel]
fn step_both(slots: &mut Bindless, slot: UInt, direct: &mut [u32]) {
    let mut values = slots.buffer::<u32>(slot);
    for k in 0..values.len() {
        values[k] = 3 * values[k] + 1;
    }
    for k in 0..direct.len() {
        direct[k] += if values.is_empty() { 5 } else { values[0] };
    }
}

/// Views of a few buffers move between the slots of two arrays, and are used every way on two streams.
fn random_commands(device: &Device) -> Tested {
    let (total, step_both) = (device.compile(total)?, device.compile(step_both)?);
    let double = device.compile(kernel_fn!(|values: &mut [u32]| values[dispatch_id().x] *= 2))?;
    let streams = [device.default_stream().clone(), device.create_stream()?];
    let (mut rng, out) = (fastrand::Rng::with_seed(4), device.buffer(3)?);
    let buffers: Vec<Buffer<u32>> = (0..5).map(|_| device.buffer(12)).collect::<Result<_, _>>()?;
    let mut arrays = [device.bindless_array(3)?, device.bindless_array(3)?];
    let (mut model, mut held) = ([0u32; 60], [const { [const { None }; 3] }; 2]);
    for round in 0..700 {
        let mut view = |len: usize| {
            let (buffer, start) = (rng.usize(..5), rng.usize(..=12 - len));
            buffers[buffer].slice(start..start + len).map(|view| (view, 12 * buffer + start..12 * buffer + start + len))
        };
        let ((view, range), (other, other_range)) = (view(round % 7)?, view(round % 7)?);
        let (array, slot, stream) = (rng.usize(..2), rng.usize(..3), &streams[rng.usize(..2)]);
        match (rng.u32(..41), held[array][slot].clone()) {
            (0..8, _) => held[array][slot] = arrays[array].set(slot, &view).map(|()| Some(range))?,
            (8..10, _) => held[array][slot] = arrays[array].remove(slot).map(|()| None)?,
            (10..14, _) => view.fill_on(stream, round as u32).map(|()| model[range].fill(round as u32))?,
            (14..17, _) => view.copy_from_on(stream, &other).map(|()| model.copy_within(other_range, range.start))?,
            (17..20, _) => {
                double.dispatch_on(stream, view.len(), &view)?;
                model[range].iter_mut().for_each(|value| *value = value.wrapping_mul(2));
            }
            (20..30, Some(values)) => {
                step_both.dispatch_on(stream, 1, &arrays[array], slot as u32, &view)?;
                values.clone().for_each(|k| model[k] = model[k].wrapping_mul(3).wrapping_add(1));
                range.for_each(|k| {
                    model[k] = model[k].wrapping_add(values.clone().next().map_or(5, |first| model[first]))
                });
            }
            (30..35, _) => expect::all(view.to_vec()?, model[range].iter().copied())?,
            (40, _) => (arrays[array], held[array]) = (device.bindless_array(3)?, [const { None }; 3]),
            _ => {
                total.dispatch_on(stream, 3, &arrays[array], &out)?;
                let sum = |range: std::ops::Range<usize>| model[range].iter().fold(0u32, |sum, &x| sum.wrapping_add(x));
                expect::all(out.to_vec()?, held[array].clone().map(|range| range.map_or(u32::MAX, sum)))?;
            }
        }
    }
    drop(arrays);
    buffers.iter().zip(model.chunks(12)).try_for_each(|(buffer, wanted)| expect::all(buffer.to_vec()?, wanted.to_vec()))
}

/// Each thread sees its own writes, whichever way it made them.
fn aliasing_in_one_dispatch(device: &Device) -> Tested {
    let (values, first, second) = (device.buffer::<u32>(100)?, device.bindless_array(1)?, device.bindless_array(1)?);
    first.set(0, &values)?;
    second.set(0, &values.slice(50..)?)?;
    let shader = device.compile(kernel_fn!(|first: &mut Bindless,
                                             second: &Bindless,
                                             grid: &mut Array2<u32>,
                                             out: &mut [UVec2]| {
        let i = dispatch_id().x;
        grid[[1, i]] = i;
        let seen = second.buffer::<u32>(0)[i];
        first.buffer::<u32>(0)[50 + i] += 100;
        out[i] = uint2(seen + second.buffer::<u32>(0)[i], grid[[1, i]]);
    }))?;
    let out = device.buffer(50)?;
    shader.dispatch(50, &first, &second, &values.reshape([2, 50])?, &out)?;
    expect::all(out.to_vec()?, (0..50).map(|i| UVec2::new(2 * i + 100, i + 100)))?;
    expect::all(values.to_vec()?, [0; 50].into_iter().chain(100..150))
}

fn an_image_written_and_sampled(device: &Device) -> Tested {
    let (image, slots) = (device.image::<Float4>(Format::Rgba8Unorm, [5, 3])?, device.bindless_array(2)?);
    slots.set(0, &device.image::<Float>(Format::R8Unorm, [3, 1])?)?;
    slots.set(1, &image)?;
    let shader = device.compile(kernel_fn!(|slots: &Bindless, image: &mut Image2d<Float4>, out: &mut [Vec2]| {
        let (at, held) = (dispatch_id().xy(), slots.image::<Float4>(1));
        let before = held.read(at);
        image.write(at, before + 0.2);
        out[5 * at.y + at.x] = float2(before.x, held.read(at).x);
    }))?;
    let (out, other): (_, Image<Float4>) = (device.buffer(15)?, device.image(Format::Rgba8Unorm, [5, 3])?);
    image.fill([51u8; 4])?;
    shader.dispatch([5, 3], &slots, &image, &out)?;
    expect::all(out.to_vec()?, [Vec2::new(0.2, 0.4); 15])?;
    expect::all(image.to_vec::<u8>()?, [102; 60])?;
    image.fill([153u8; 4])?;
    shader.dispatch([5, 3], &slots, &other, &out)?;
    expect::all(out.to_vec()?, [Vec2::splat(0.6); 15])?;
    expect::all(other.to_vec::<u8>()?, [204; 60])
}

/// On a device whose bindings are small, the slots hold more than one of them does.
fn more_than_one_binding(device: &Device) -> Tested {
    let binding = device.info().limits.binding_size;
    let len = if binding <= 1 << 27 { binding as usize / 8 + 64 } else { 1 << 16 };
    let (slots, out, buffers) =
        (device.bindless_array(2)?, device.buffer(2)?, [device.buffer(len)?, device.buffer(len)?]);
    for (slot, buffer) in buffers.iter().enumerate() {
        buffer.slice(len - 1..)?.fill(10 + slot as u32)?;
        slots.set(slot, &buffer.slice(len - 2..)?)?;
    }
    device.compile(step_both)?.dispatch(1, &slots, 1, &buffers[0].slice(len - 1..)?)?;
    device.compile(total)?.dispatch(2, &slots, &out)?;
    expect::all(out.to_vec()?, [11, 35])?;
    expect::all(buffers[1].slice(len - 2..)?.to_vec()?, [1, 34])
}

/// A graph sees the slots of each run, and keeps in step what was put in one after it was recorded.
fn in_a_graph(device: &Device) -> Tested {
    let (values, slots, out) = (device.buffer_from(&[1u32, 2])?, device.bindless_array(1)?, device.buffer(1)?);
    let (total, step_both, spare) = (device.compile(total)?, device.compile(step_both)?, device.buffer(0)?);
    let reset = device.record(|| values.write(&[5, 6]))?;
    slots.set(0, &values)?;
    let step =
        device.record(|| step_both.dispatch(1, &slots, 0, &spare).and_then(|()| total.dispatch(1, &slots, &out)))?;
    step.run()?;
    expect::all(out.to_vec()?, [4 + 7])?;
    reset.run()?;
    step.run()?;
    expect::all(values.to_vec()?, [16, 19])?;
    slots.set(0, &device.buffer_from(&[10u32])?)?;
    step.run()?;
    expect::all(out.to_vec()?, [31])
}

fn behind_events(device: &Device) -> Tested {
    let (values, slots, out) = (device.buffer_from(&[1u32, 2])?, device.bindless_array(1)?, device.buffer(1)?);
    let (total, stream, event) = (device.compile(total)?, device.create_stream()?, device.create_event());
    slots.set(0, &values)?;
    stream.wait_for(&event, 1)?;
    expect::error(total.dispatch_on(&stream, 1, &slots, &out), "queue the signal first")?;
    expect::error(values.fill_on(&stream, 3), "queue the signal first")?;
    out.fill_on(&stream, 9)?;
    expect::error(slots.set(0, &out), "waits for a signal")?;
    values.fill(4)?;
    device.default_stream().signal(&event, 1)?;
    total.dispatch_on(&stream, 1, &slots, &out)?;
    expect::all(out.to_vec()?, [8])?;

    device.compile(step_both)?.dispatch(1, &slots, 0, &device.buffer(0)?)?;
    let (sender, seen) = std::sync::mpsc::channel();
    device.default_stream().callback(move || drop(sender.send(values.to_vec())))?;
    device.wait()?;
    seen.try_iter().next().map_or_else(
        || expect::fail("no callback ran".into()),
        |seen| expect::error(seen, "copy it to another first").map(drop),
    )
}

fn faults(device: &Device) -> Tested {
    let (slots, neighbours, out) = (device.bindless_array(6)?, device.buffer_from(&[1f32; 9])?, device.buffer(1)?);
    slots.set(0, &neighbours.slice(3..6)?)?;
    slots.set(1, &device.buffer::<u32>(4)?)?;
    slots.set(2, &device.image::<Float>(Format::R8Unorm, [4, 2])?)?;
    slots.set(3, &device.image::<UInt>(Format::R32Uint, [4, 2])?)?;
    slots.set(4, &device.image_3d::<Float>(Format::R8Unorm, [4, 2, 2])?)?;
    slots.set(5, &neighbours)?;
    slots.remove(5)?;
    let shader = device.compile(kernel_fn!(|slots: &mut Bindless,
                                             of_image: Bool,
                                             slot: UInt,
                                             index: UInt,
                                             out: &mut [f32]| {
        if of_image {
            let image = slots.image::<Float>(slot);
            out[0] = image.read([0.lift(), index]);
        } else {
            let mut values = slots.buffer::<f32>(slot);
            values[index] = 7.0.lift();
        }
    }))?;
    for (of_image, slot, index, words, code) in [
        (false, 6, 0, "used slot 6 of `slots`, which has 6 slots", "slots.buffer::<f32>"),
        (false, 5, 0, "used bindless slot 5, which is empty", "slots.buffer::<f32>"),
        (false, 1, 0, "slot 1 as another type than its buffer's", "slots.buffer::<f32>"),
        (false, 2, 0, "slot 2 as another type than its 2D `R8Unorm` image", "slots.buffer::<f32>"),
        (false, 0, 3, "used index 3 of a bindless buffer, which has 3 elements", "values[index]"),
        (false, 0, u32::MAX, "used index 4294967295 of a bindless buffer", "values[index]"),
        (true, 5, 0, "used bindless slot 5, which is empty", "slots.image::<Float>"),
        (true, 0, 0, "slot 0 as another type than its buffer's", "slots.image::<Float>"),
        (true, 3, 0, "than its 2D `R32Uint` image", "slots.image::<Float>"),
        (true, 4, 0, "than its 3D `R8Unorm` image", "slots.image::<Float>"),
        (true, 2, 2, "read y = 2 of an image whose height is 2", "image.read("),
    ] {
        shader.dispatch(1, &slots, of_image, slot, index, &out)?;
        expect::fault_at(device, words, SOURCE, code)?;
    }
    shader.dispatch(1, &slots, false, 0, 2, &out)?;
    expect::all(neighbours.to_vec()?, (0..9).map(|k| if k == 5 { 7.0 } else { 1.0 }))
}

#[kernel]
fn shade(slots: &Bindless, positions: &[Vec2], out: &mut [f32]) {
    let (i, sampler) = (dispatch_id().x, Sampler::new(Filter::Linear, Address::Clamp));
    out[i] = slots.image::<Float>(0).sample(sampler, positions[i]) * slots.buffer::<f32>(1)[i];
}

fn constant_on_a_tape(device: &Device) -> Tested {
    let (slots, positions, out) =
        (device.bindless_array(2)?, device.buffer_from(&[Vec2::splat(0.4); 2])?, device.buffer(2)?);
    slots.set(0, &device.image_from::<Float>(Format::R32Float, [2, 2], &[0f32, 1.0, 4.0, 5.0])?)?;
    slots.set(1, &device.buffer_from(&[1f32, -3.0])?)?;
    let mut tape = Tape::new(device);
    tape.watch(&positions)?;
    device.compile(shade)?.record(&mut tape, 2, &slots, &positions, &out)?;
    let found = tape.backward(&out)?.of(&positions)?.to_vec()?;
    expect::near(found.iter().flat_map(Vec2::to_array).collect(), [2.0, 8.0, -6.0, -24.0], 1e-6)
}

/// Whatever would lose a gradient is an error.
fn refused_on_a_tape(device: &Device) -> Tested {
    let (slots, scales, out) = (device.bindless_array(2)?, device.buffer::<f32>(1)?, device.buffer::<f32>(1)?);
    let scale = device.compile(kernel_fn!(|slots: &Bindless, out: &mut [f32]| out[0] *= slots.buffer::<f32>(0)[0]))?;
    let clear = device.compile(kernel_fn!(|slots: &mut Bindless| slots.buffer::<f32>(0)[0] = Float::ZERO))?;
    slots.set(0, &scales)?;
    let mut tape = Tape::new(device);
    tape.watch(&scales)?;
    expect::error(scale.record(&mut tape, 1, &slots, &out), "gradients do not pass through a bindless array")?;
    expect::error(clear.record(&mut Tape::new(device), 1, &slots), "cannot record writes through a bindless array")?;
    tape.copy(&scales, &out)?;
    clear.dispatch(1, &slots)?;
    expect::error(tape.copy(&scales, &out), "written outside the tape")?;

    let changes: [&dyn Fn() -> umbel_runtime::Result<()>; 3] =
        [&|| scales.fill(2.0), &|| clear.dispatch(1, &slots), &|| slots.remove(0)];
    for change in changes {
        let mut tape = Tape::new(device);
        tape.watch(&out)?;
        scale.record(&mut tape, 1, &slots, &out)?;
        expect::error(tape.watch(&scales), "already read this memory through a bindless array")?;
        change()?;
        expect::error(tape.backward(&out), "changed after the tape used it")?;
    }
    Ok(())
}
