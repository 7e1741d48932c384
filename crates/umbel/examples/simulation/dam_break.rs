//! A column of water collapses in a tank: `cargo run --release --example dam_break`.

#[path = "../gui/show.rs"]
mod show;
mod tank;

use tank::{TANK, Water};
use umbel::{prelude::*, window::Camera};

/// Deep blue where the water is calm, and white where it is fast or thin.
#[kernel]
fn tint(velocities: &[Vec3], densities: &[f32], colours: &mut [Vec3]) {
    let i = dispatch_id().x;
    let (rush, spray) = (velocities[i].length().smoothstep(0.2, 3.2), 1.0 - densities[i].smoothstep(450.0, 800.0));
    let water = float3(0.01, 0.13, 0.55).lerp(Vec3::new(0.12, 0.62, 0.95), rush);
    colours[i] = water.lerp(Vec3::new(0.9, 0.96, 1.0), spray.max(0.5 * rush.powi(4)));
}

fn main() -> std::process::ExitCode {
    show::run("Dam break", |mut show| {
        let (device, mut water) = (show.device.clone(), Water::new(&show)?);
        let (colours, tint) = (device.buffer(water.positions.len())?, device.compile(tint)?);

        let corners: Vec<_> = (0..8).map(|i| UVec3::new(i & 1, i >> 1 & 1, i >> 2).as_vec3() * TANK).collect();
        let edges = (0..8)
            .flat_map(|i| [1, 2, 4].into_iter().filter(move |bit| i & bit == 0).map(move |bit| UVec2::new(i, i | bit)));
        let (corners, edges) = (device.buffer_from(&corners)?, device.buffer_from(&edges.collect::<Vec<_>>())?);

        let mut camera = Camera::new(Vec3::new(0.0, 1.15, 2.35), Vec3::new(0.76, 0.3, 0.3));
        while show.advance(|_| water.advance())? {
            tint.dispatch(colours.len(), &water.velocities, water.fluid.densities(), &colours)?;
            show.draw(&mut camera, |drawing| {
                drawing.points(&water.positions, 0.62 * water.spacing, &colours)?;
                drawing.lines(&corners, &edges, 1.5, Vec3::splat(0.12))
            })?;
            show.save_particles(&water.positions)?;
        }
        Ok(())
    })
}
