//! Byte buffers, structures of arrays, and groups of resources.

use std::mem::offset_of;

use umbel_lang::prelude::*;
use umbel_runtime::{Device, Format, Tape};

use super::{Cases, cases, expect};
use crate::outcome::Tested;

cases!("layouts":
    bytes_of_any_type, bytes_of_64_bits, byte_transfers, byte_faults, structures_of_arrays, columns_on_a_tape, groups,
);

const SOURCE: &str = include_str!("layouts.rs");

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Body {
    position: Vec3,
    is_awake: bool,
    group: i16,
    contacts: [Contact; 3],
    mass: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Contact {
    other: u32,
    depth: Vec2,
}

fn body(k: u32) -> Body {
    let contacts = [0, 1, 2].map(|at| Contact { other: 10 * k + at, depth: Vec2::new(k as f32, at as f32) });
    Body {
        position: Vec3::new(k as f32, 1.0, 2.0),
        is_awake: !k.is_multiple_of(3),
        group: -(k as i16),
        contacts,
        mass: 0.5 * k as f32,
    }
}

/// A count, then bodies, then three bytes for each, and then a short for each. Threads share the words of the last two.
fn bytes_of_any_type(device: &Device) -> Tested {
    const SIZE: u32 = size_of::<Body>() as u32;
    let (bytes, colours, shorts) =
        (device.byte_buffer(4 + 35 * (SIZE as usize + 5) + 1)?, 4 + 35 * SIZE, 110 + 35 * SIZE);
    bytes.write(4, &(0..35).map(body).collect::<Vec<_>>())?;
    bytes.write(colours as usize, &(0..105).collect::<Vec<u8>>())?;
    let shader = device.compile(kernel_fn!(|bytes: &mut Bytes| {
        let i = dispatch_id().x;
        let mut body = bytes.load::<Body>(4 + SIZE * i);
        let colour = bytes.load::<[u8; 3]>(colours + 3 * i);
        bytes.store::<[u8; 3]>(colours + 3 * i, [colour[2], colour[1] + 100, colour[0]]);
        bytes.store::<f16>(shorts + 2 * i, body.group.cast::<f16>());
        body.is_awake = !body.is_awake;
        body.group *= 2;
        body.contacts[1].depth.y = bytes.load::<f16>(shorts + 2 * i).cast::<f32>();
        bytes.store::<Body>(4 + SIZE * i, body);
        bytes.words()[0].fetch_add(bytes.len());
    }))?;
    shader.dispatch(35, &bytes)?;
    let changed = |k: u32| {
        let mut body = Body { is_awake: k.is_multiple_of(3), group: -2 * k as i16, ..body(k) };
        body.contacts[1].depth.y = -(k as f32);
        body
    };
    expect::all(bytes.to_vec(0, 1)?, [35 * bytes.len() as u32])?;
    expect::all(bytes.to_vec(4, 35)?, (0..35).map(changed))?;
    expect::all(bytes.to_vec(colours as usize, 35)?, (0..35u8).map(|k| [3 * k + 2, 3 * k + 101, 3 * k]))?;
    expect::all(bytes.to_vec(shorts as usize, 35)?, (0..35).map(|k| f16::from_f32(-k as f32)))
}

fn bytes_of_64_bits(device: &Device) -> Tested {
    let bytes = device.byte_buffer(20)?;
    bytes.write(4, &[0x1234_5678_ffff_ffff_i64])?;
    device
        .compile(kernel_fn!(|| bytes.capture().store::<i64>(12, -(bytes.capture().load::<i64>(4) + 1))))?
        .dispatch(1)?;
    expect::all(bytes.to_vec(12, 1)?, [-0x1234_5679_0000_0000_i64])
}

fn byte_transfers(device: &Device) -> Tested {
    let (bytes, shorts) = (device.byte_buffer_from(&[9u8; 11])?, device.buffer_from(&[0x0201u16, 0x0403])?);
    bytes.copy_from_buffer(3, &shorts)?;
    bytes.copy_to_buffer(6, &shorts)?;
    expect::all(bytes.to_vec::<u8>(0, bytes.len())?, [9, 9, 9, 1, 2, 3, 4, 9, 9, 9, 9, 0])?;
    expect::all(shorts.to_vec()?, [0x0904, 0x0909])?;
    expect::error(bytes.write(9, &[0u32]), "4 bytes from offset 9 do not lie in a buffer of 12")?;
    expect::error(bytes.to_vec::<u8>(usize::MAX, 2), "do not lie")?;
    expect::error(bytes.to_vec::<u32>(0, usize::MAX), "do not lie")?;
    expect::error(device.byte_buffer(usize::MAX), "2^32 bytes").map(drop)
}

fn byte_faults(device: &Device) -> Tested {
    let (bytes, shader) = (
        device.byte_buffer(16)?,
        device.compile(kernel_fn!(|bytes: &mut Bytes, offset: UInt| {
            bytes.store::<Vec2>(offset, Vec2::ONE);
        }))?,
    );
    for (offset, words) in [
        (12, "a value at offset 12 that does not fit in a byte buffer of 16 bytes"),
        (u32::MAX - 3, "offset 4294967292 that does not fit"),
        (2, "used offset 2 of a byte buffer for a type that needs a multiple of 4"),
    ] {
        shader.dispatch(1, &bytes, offset)?;
        expect::fault_at(device, words, SOURCE, "bytes.store::<Vec2>")?;
    }
    shader.dispatch(1, &bytes, 8)?;
    expect::all(bytes.to_vec(0, 4)?, [0f32, 0.0, 1.0, 1.0])
}

#[kernel]
fn settle(bodies: &mut Soa<Body>, contact: UInt, copies: &mut [Body]) {
    let i = dispatch_id().x;
    if bodies[i].is_awake {
        bodies[i].position.y -= bodies[i].mass;
        bodies[i].contacts[(i + 1) % 3].depth[i % 2] = bodies.len() as f32;
        bodies[i].contacts[contact].other.fetch_add(1000);
    } else {
        bodies[i] = copies[i];
    }
    copies[i] = bodies[i];
}

fn structures_of_arrays(device: &Device) -> Tested {
    let mut model: Vec<_> = (0..50).map(body).collect();
    let (bodies, copies) = (device.soa_buffer_from(&model)?, device.buffer_from(&[body(77); 37])?);
    let settle = device.compile(settle)?;
    settle.dispatch(37, &bodies.slice(5..42)?, 2, &copies)?;
    for (i, changed) in model[5..42].iter_mut().enumerate() {
        changed.position.y -= changed.mass;
        changed.contacts[(i + 1) % 3].depth[i % 2] = 37.0;
        changed.contacts[2].other += 1000;
        if !changed.is_awake {
            *changed = body(77);
        }
    }
    expect::all(copies.to_vec()?, model[5..42].to_vec())?;
    bodies.slice(1..30)?.copy_from(&bodies.slice(..29)?)?;
    model.copy_within(..29, 1);
    bodies.slice(48..)?.fill(body(8))?;
    model[48..].fill(body(8));
    expect::all(bodies.column::<i16>(offset_of!(Body, group))?.to_vec()?, model.iter().map(|body| body.group))?;
    expect::all(bodies.to_vec()?, model)?;
    expect::error(bodies.column::<f32>(1), "no scalar of the element starts at byte 1")?;
    expect::all(device.soa_buffer::<Body>(0)?.to_vec()?, [])?;

    settle.dispatch(1, &bodies.slice(49..)?, 3, &copies)?;
    expect::fault_at(device, "used index 3 in an array of 3", SOURCE, "contacts[contact]")?;
    settle.dispatch(2, &bodies.slice(49..)?, 0, &copies)?;
    expect::fault_at(device, "read index 1 on axis 1 of `bodies`", SOURCE, "bodies[i].is_awake")
}

fn columns_on_a_tape(device: &Device) -> Tested {
    let (bodies, out) = (device.soa_buffer_from(&(0..9).map(body).collect::<Vec<_>>())?, device.buffer::<f32>(9)?);
    let shader = device.compile(kernel_fn!(|out: &mut [f32]| {
        let body = bodies.capture()[dispatch_id().x];
        out[dispatch_id().x] = body.mass * body.position.x * body.group as f32;
    }))?;
    let (mut tape, masses) = (Tape::new(device), bodies.column::<f32>(offset_of!(Body, mass))?);
    tape.watch(&masses)?;
    shader.record(&mut tape, 9, &out)?;
    expect::all(tape.backward(&out)?.of(&masses)?.to_vec()?, (0..9).map(|k| (-k * k) as f32))
}

#[derive(Resources)]
struct Palette<T: Value> {
    colours: Slice<T>,
    offsets: [Float; 2],
}

#[derive(Resources)]
struct Scene {
    palette: Palette<f32>,
    mask: Image2d<Float>,
    bodies: Soa<Body>,
    extras: Bindless,
    scale: Float,
    out: Array1<f32>,
}

#[callable]
impl Scene {
    fn shade(&self, i: UInt) -> Float {
        let extra = self.extras.buffer::<f32>(0)[0] + self.palette.offsets[i % 2];
        self.palette.colours[i] * self.mask.read([i, 0.lift()]) * self.scale + self.bodies[i].mass + extra
    }
}

fn groups(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(|before: Float, scene: &mut Scene, after: Float| {
        let i = dispatch_id().x;
        scene.out[i] = before * scene.shade(i) + after;
    }))?;
    let written = shader.as_raw().kernel().params.iter().filter(|param| param.writable);
    expect::all(written.map(|param| &*param.name).collect(), ["scene.out"])?;

    let (colours, out, extras) = (device.buffer_from(&[1.0, 2.0, 3.0])?, device.array([3])?, device.bindless_array(1)?);
    extras.set(0, &device.buffer_from(&[100f32])?)?;
    let scene = SceneArguments {
        palette: PaletteArguments { colours: &colours, offsets: [10.0, 20.0] },
        mask: &device.image_from(Format::R32Float, [3, 1], &[1f32, 0.0, -1.0])?,
        bodies: &device.soa_buffer_from(&[0, 2, 4].map(body))?,
        extras: &extras,
        scale: 4.0,
        out: &out,
    };
    shader.dispatch(3, 2.0, scene, 0.5)?;
    expect::all(out.to_vec()?, [228.5, 242.5, 200.5])?;
    let mut tape = Tape::new(device);
    tape.watch(&colours)?;
    shader.record(&mut tape, 3, 2.0, scene, 0.5)?;
    expect::all(tape.backward(&out)?.of(&colours)?.to_vec()?, [8.0, 0.0, -8.0])?;
    shader.dispatch(
        1,
        2.0,
        SceneArguments { palette: PaletteArguments { colours: &colours.slice(..0)?, ..scene.palette }, ..scene },
        0.5,
    )?;
    expect::fault_at(device, "read index 0 of `scene.palette.colours`", SOURCE, "self.palette.colours[i]")
}
