//! Enums, and registries of trait objects.

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device};

use super::{Cases, builtins::map, cases, expect};
use crate::outcome::Tested;

cases!("choices":
    plain_enums, enums_with_data, narrow_and_wide_fields, bytes_that_are_no_variant, a_tag_of_no_variant, trait_objects,
    many_objects,
);

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(i8)]
enum Phase {
    Ice = -1,
    Water,
    Steam = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
struct Cell {
    phase: Phase,
    heat: i16,
}

/// Defines a function both as a callable and as plain Rust.
macro_rules! twice {
    ($traced:ident $plain:ident |$($name:ident: $ty:ty),*| -> $result:ty $body:block) => {
        #[callable]
        fn $traced($($name: Expr<$ty>),*) -> Expr<$result> $body

        fn $plain($($name: $ty),*) -> $result $body
    };
}

twice!(warmed warmed_on_host |before: Cell, by: i16| -> Cell {
    let mut cell = before;
    for _ in 0..2 {
        match cell.phase {
            Phase::Ice if by > 0 => cell.phase = Phase::Water,
            Phase::Water | Phase::Ice => {
                cell.heat += by;
                if cell.heat > 9 {
                    cell.phase = Phase::Steam;
                }
            }
            Phase::Steam => break,
        }
    }
    let bonus = match (cell.phase, by) {
        (Phase::Steam, 0) => 100i16,
        (Phase::Ice, ..0) => 200,
        _ => 0,
    };
    if let Phase::Water = cell.phase {
        cell.heat += 1000;
    }
    cell.heat += bonus + cell.phase as i16 + matches!(cell.phase, Phase::Ice | Phase::Water) as i16;
    cell.heat += 2000 * (cell.phase != Phase::Ice) as i16;
    cell
});

fn plain_enums(device: &Device) -> Tested {
    #[kernel]
    fn warm(cells: &mut [Cell], last: Phase) {
        let i = dispatch_id().x;
        cells[i] = warmed(cells[i], (i / 3) as i16 - 2);
        if i == cells.len() - 1 {
            cells[i].phase = last;
        }
    }
    let cells: Vec<_> =
        (0..40).map(|i| Cell { phase: [Phase::Ice, Phase::Water, Phase::Steam][i % 3], heat: 3 }).collect();
    let buffer = device.buffer_from(&cells)?;
    device.compile(warm)?.dispatch(40, &buffer, Phase::Ice)?;
    let mut wanted: Vec<_> = cells.iter().zip(0..).map(|(&cell, i)| warmed_on_host(cell, i / 3 - 2)).collect();
    wanted[39].phase = Phase::Ice;
    expect::all(buffer.to_vec()?, wanted)
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(u32)]
enum Shape {
    Nothing,
    Ball { radius: f32, phase: Phase },
    Brick(Vec3),
    Heap(u32, bool),
}

#[callable]
impl ShapeExpr {
    fn volume(&self) -> Float {
        match self {
            Self::Nothing => 0.0,
            Self::Ball { phase: Phase::Steam, .. } | Self::Heap(0, _) => -1.0,
            Self::Ball { radius, .. } => 4.0 * radius * radius * radius,
            Self::Brick(size) if size.x < 0.0 => -2.0,
            Self::Brick(size) => size.element_product(),
            Self::Heap(count, ..) => count as f32,
        }
    }

    fn grow(&mut self) {
        match *self {
            ShapeExpr::Ball { radius, phase } => *self = ShapeExpr::Ball { phase, radius: radius + 1.0 },
            ShapeExpr::Brick(size) => *self = ShapeExpr::Heap(size.x as u32, size.y > 2.0),
            ShapeExpr::Heap(_, true) => *self = ShapeExpr::Nothing,
            _ => *self = Shape::Brick(Vec3::ONE),
        }
    }
}

fn enums_with_data(device: &Device) -> Tested {
    #[kernel]
    fn grow(shapes: &mut [Shape], volumes: &mut [f32]) {
        let i = dispatch_id().x;
        volumes[i] = shapes[i].volume();
        if let ShapeExpr::Heap(count, true) = shapes[i] {
            volumes[i] += (10 * count + shapes[i].tag()) as f32;
        }
        shapes[i].grow();
    }
    let ball = |radius, phase| Shape::Ball { radius, phase };
    let table = [
        (Shape::Nothing, 0.0, Shape::Brick(Vec3::ONE)),
        (ball(2.0, Phase::Ice), 32.0, ball(3.0, Phase::Ice)),
        (ball(2.0, Phase::Steam), -1.0, ball(3.0, Phase::Steam)),
        (Shape::Brick(Vec3::new(2.0, 3.0, 4.0)), 24.0, Shape::Heap(2, true)),
        (Shape::Brick(Vec3::NEG_X), -2.0, Shape::Heap(0, false)),
        (Shape::Heap(0, false), -1.0, Shape::Brick(Vec3::ONE)),
        (Shape::Heap(5, true), 58.0, Shape::Nothing),
    ]
    .repeat(9);
    let shapes = device.buffer_from(&table.iter().map(|row| row.0).collect::<Vec<_>>())?;
    let volumes = device.buffer(table.len())?;
    device.compile(grow)?.dispatch(table.len(), &shapes, &volumes)?;
    expect::all(volumes.to_vec()?, table.iter().map(|row| row.1))?;
    expect::all(shapes.to_vec()?, table.iter().map(|row| row.2))
}

fn narrow_and_wide_fields(device: &Device) -> Tested {
    #[derive(Clone, Copy, Debug, PartialEq, Value)]
    #[repr(u8)]
    enum Packet {
        Small(i8, [i16; 2], f16),
        Large(u8, i64),
    }
    let inputs = [Packet::Small(-3, [-300, 5], f16::NEG_ONE), Packet::Large(200, -5 << 40)];
    let swap = |packet| {
        #[callable]
        fn swap(packet: PacketExpr) -> PacketExpr {
            match packet {
                PacketExpr::Small(a, b, c) => PacketExpr::Large(a as u8, ((b[0] + b[1] + c as i16) as i64) << 33),
                PacketExpr::Large(a, b) => PacketExpr::Small(a as i8, [(b >> 40) as i16, -1], Half::constant(0.5)),
            }
        }
        swap(packet)
    };
    let wanted = [Packet::Large(253, -296 << 33), Packet::Small(-56, [-5, -1], f16::from_f32(0.5))];
    expect::all(map::<_, Packet>(device, &inputs, swap)?, wanted)
}

fn bytes_that_are_no_variant(device: &Device) -> Tested {
    expect::all(device.buffer::<Shape>(2)?.to_vec()?, [Shape::Nothing; 2])?;
    let raw = umbel_runtime::raw::Buffer::from_bytes(device, Phase::layout(), &[255, 1, 7, 128])?;
    expect::all(Buffer::from_raw(raw)?.to_vec()?, [Phase::Ice, Phase::Water, Phase::Steam, Phase::Water])
}

fn a_tag_of_no_variant(device: &Device) -> Tested {
    #[kernel]
    fn convert(tags: &[i8], phases: &mut [Phase]) {
        let i = dispatch_id().x;
        phases[i] = PhaseExpr::from_tag(tags[i]);
    }
    let (shader, phases, tags) = (device.compile(convert)?, device.buffer(4)?, device.buffer_from(&[7, -1, 0, -2])?);
    shader.dispatch(3, &tags, &phases)?;
    expect::all(phases.to_vec()?, [Phase::Steam, Phase::Ice, Phase::Water, Phase::Water])?;
    shader.dispatch(4, &tags, &phases)?;
    expect::error(device.wait(), "-2 is the tag of no variant of `Phase`").map(drop)
}

#[callable]
trait Filter {
    fn apply(&self, x: Float, calls: &mut UInt) -> Float;
}

struct Gain(f32);
struct Lookup(Buffer<f32>);
struct Halve;

#[callable]
impl Filter for Gain {
    fn apply(&self, x: Float, _: &mut UInt) -> Float {
        x * self.0
    }
}

#[callable]
impl Filter for Lookup {
    fn apply(&self, x: Float, calls: &mut UInt) -> Float {
        *calls += 1;
        self.0[x as u32]
    }
}

#[callable]
impl Filter for Halve {
    fn apply(&self, mut x: Float, calls: &mut UInt) -> Float {
        while x > 1.0 {
            (x, *calls) = (x * 0.5, *calls + 1);
        }
        x
    }
}

/// Only the threads that choose the lookup have an index in its range.
fn trait_objects(device: &Device) -> Tested {
    let mut filters = Registry::<dyn Filter>::new();
    let (double, triple) = (filters.add(Box::new(Gain(2.0))), filters.add(Box::new(Gain(3.0))));
    let lookup = filters.add(Box::new(Lookup(device.buffer_from(&[10.0, 20.0])?)));
    let halve = filters.add(Box::new(Halve));
    let line = line!() + 7;
    let shader = device.compile(kernel_fn!(|tags: &[u32], values: &[f32], out: &mut [Vec3]| {
        let (i, mut calls) = (dispatch_id().x, 0u32);
        let first = |x| {
            let mut ignored = 0u32;
            filters.call(tags[i].min(1), |filter| filter.apply(x, &mut ignored))
        };
        let value = filters.call(tags[i], |filter| filter.apply(values[i], &mut calls));
        out[i] = float3(value, calls as f32, gradient(first, values[i]));
    }))?;
    let (mut tags, values) = ([triple, halve, lookup, double].repeat(10), [5.0, 6.0, 1.0, 7.0].repeat(10));
    let (values, out) = (device.buffer_from(&values)?, device.buffer(40)?);
    shader.dispatch(40, &device.buffer_from(&tags)?, &values, &out)?;
    let wanted = [[15.0, 0.0, 3.0], [0.75, 3.0, 3.0], [20.0, 1.0, 3.0], [14.0, 0.0, 2.0]];
    expect::all(out.to_vec()?, wanted.map(Vec3::from).repeat(10))?;

    tags[33] = 4;
    shader.dispatch(40, &device.buffer_from(&tags)?, &values, &out)?;
    let error = expect::error(device.wait(), "no object has tag 4 in a registry of 4")?.to_string();
    expect::same((error.contains(&format!("{}:{line}:", file!())), error.contains("thread (33, 0, 0)")), (true, true))
}

/// A chain of branches would pass the limit on nesting.
fn many_objects(device: &Device) -> Tested {
    let squares: Registry<u32> = (0..300).map(|n| Box::new(n * n)).collect();
    let tags: Vec<_> = (0..300).collect();
    expect::all(map::<_, u32>(device, &tags, |tag| squares.call(tag, |&square| square))?, tags.iter().map(|n| n * n))
}
