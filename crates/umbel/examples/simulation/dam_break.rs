//! A column of water collapses in a tank: `cargo run --release --example dam_break`.

#[path = "../gui/show.rs"]
mod show;

use umbel::{
    DeviceKind,
    physics::{Fluid, FluidSettings},
    prelude::*,
    window::Camera,
};

const TANK: Vec3 = Vec3::new(1.6, 0.8, 0.6);
const COLUMN: Vec3 = Vec3::new(0.45, 0.6, 0.4);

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
        let device = show.device.clone();
        let spacing = COLUMN.y / show.detail(if device.info().kind > DeviceKind::Cpu { 36 } else { 24 }) as f32;
        let [x, y, z] = (COLUMN / spacing).round().as_uvec3().to_array();
        let lattice = (0..x * y * z).map(|i| (UVec3::new(i % x, i / x % y, i / x / y).as_vec3() + 0.5) * spacing);
        let positions = device.buffer_from(&lattice.collect::<Vec<_>>())?;
        let len = positions.len();
        let (velocities, colours) = (device.buffer(len)?, device.buffer(len)?);
        let masses = device.buffer_from(&vec![1000.0 * spacing.powi(3); len])?;

        let mut settings = FluidSettings::water(spacing.into(), 2.5);
        settings.walls = [DVec3::ZERO, TANK.as_dvec3().with_y(f64::INFINITY)];
        let (mut fluid, tint) = (Fluid::<f32>::new(&device, len, &settings)?, device.compile(tint)?);

        let corners: Vec<_> = (0..8).map(|i| UVec3::new(i & 1, i >> 1 & 1, i >> 2).as_vec3() * TANK).collect();
        let edges = (0..8)
            .flat_map(|i| [1, 2, 4].into_iter().filter(move |bit| i & bit == 0).flat_map(move |bit| [i, i | bit]));
        let (corners, edges) = (device.buffer_from(&corners)?, device.buffer_from(&edges.collect::<Vec<u32>>())?);

        let mut camera = Camera::new(Vec3::new(0.0, 1.15, 2.35), Vec3::new(0.76, 0.3, 0.3));
        while show.advance(|_| fluid.advance(&positions, &velocities, &masses, show::FRAME_TIME.into()))? {
            tint.dispatch(len, &velocities, fluid.densities(), &colours)?;
            show.draw(&mut camera, |drawing| {
                drawing.points(&positions, 0.62 * spacing, &colours)?;
                drawing.lines(&corners, &edges, 1.5, Vec3::splat(0.12))
            })?;
            show.save_particles(&positions)?;
        }
        Ok(())
    })
}
