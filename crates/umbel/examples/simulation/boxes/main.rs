//! A tower of twenty boxes stands while a heavy one is thrown through the wall beside it:
//! `cargo run --release --example boxes`. The key T throws that one again, at the tower.

#[path = "../../gui/show.rs"]
mod show;
mod world;

use umbel::{
    prelude::*,
    window::{Camera, KeyCode},
};
use world::{Crate, World};

/// The corners of the two triangles of each face. A corner's bits say on which side of each axis it lies.
const TRIANGLES: [u32; 36] =
    [0, 2, 6, 0, 6, 4, 1, 3, 7, 1, 7, 5, 0, 1, 5, 0, 5, 4, 2, 3, 7, 2, 7, 6, 0, 1, 3, 0, 3, 2, 4, 5, 7, 4, 7, 6];

#[kernel]
fn place_corners(crates: &[Crate], vertices: &mut [Vec3]) {
    let i = dispatch_id().x;
    let (shape, sides) = (crates[i / 8], (UInt3::splat(i) >> uint3(0u32, 1u32, 2u32) & 1).cast::<f32>() * 2.0 - 1.0);
    // Drawn a little small, so that the joins show.
    vertices[i] = shape.centre + shape.rotation * (sides * (shape.half - 0.006));
}

fn main() -> std::process::ExitCode {
    show::run("Boxes", |mut show| {
        let (device, mut rng) = (show.device.clone(), fastrand::Rng::with_seed(1));
        let mut boxes = Vec::new();
        for level in 0..20 {
            let share = level as f32 / 19.0;
            let colour = Vec3::new(0.75, 0.06, 0.08).lerp(Vec3::new(0.95, 0.62, 0.05), share);
            let centre = Vec3::new(3.6 + 0.02 * rng.f32(), 0.15 + 0.3 * level as f32, -0.5);
            boxes.push((Crate::new(centre, Vec3::new(0.32, 0.15, 0.32), 1.6 * share), colour));
        }
        let rows = show.detail(11);
        for (row, column) in (0..rows).flat_map(|row| (0..rows - row).map(move |column| (row, column))) {
            let (share, half) = (row as f32 / rows as f32, Vec3::new(2.86, 2.2, 2.2) / rows as f32);
            let colour = Vec3::new(0.02, 0.16, 0.45).lerp(Vec3::new(0.1, 0.7, 0.62), share) * (0.8 + 0.4 * rng.f32());
            let centre = Vec3::new(2.12 * column as f32 + 1.06 * row as f32, 2.0 * row as f32 + 1.0, 0.0) * half;
            boxes.push((Crate::new(centre - Vec3::X * 4.2, half, 0.0), colour));
        }
        let missile = Crate { density: 4000.0, ..Crate::new(Vec3::new(-3.2, 0.8, 9.0), Vec3::splat(0.42), 0.5) };
        boxes.push((missile, Vec3::splat(0.06)));

        let mut world = World::new(&device, &boxes.iter().map(|(shape, _)| *shape).collect::<Vec<_>>())?;
        let throw = |world: &World, velocity: Vec3| {
            let (shape, body) = (world.crates.slice(boxes.len()..)?, world.bodies.slice(boxes.len()..)?);
            shape.fill(missile)?;
            body.fill(umbel::physics::Body {
                velocity,
                angular_velocity: Vec3::new(-3.0, 1.0, 0.5),
                ..body.to_vec()?[0]
            })
        };
        throw(&world, Vec3::new(1.7, 5.2, -9.0))?;

        let colours: Vec<_> = boxes.iter().flat_map(|&(_, colour)| [colour; 8]).collect();
        let of_box = |i: u32| TRIANGLES.chunks(3).map(move |corners| 8 * i + UVec3::from_slice(corners));
        let indices: Vec<_> = (0..boxes.len() as u32).flat_map(of_box).collect();
        let (colours, indices) = (device.buffer_from(&colours)?, device.buffer_from(&indices)?);
        let (vertices, place_corners) = (device.buffer(colours.len())?, device.compile(place_corners)?);

        let mut camera = Camera::new(Vec3::new(7.5, 5.2, 11.0), Vec3::new(0.2, 2.4, -0.6));
        while show.advance(|_| world.advance(show::FRAME_TIME))? {
            if show.input.was_pressed(KeyCode::KeyT) {
                throw(&world, Vec3::new(6.8, 6.0, -9.5))?;
            }
            place_corners.dispatch(vertices.len(), &world.crates.slice(1..)?, &vertices)?;
            show.draw(&mut camera, |drawing| drawing.mesh(&vertices, &indices, None, &colours))?;
        }
        Ok(())
    })
}
