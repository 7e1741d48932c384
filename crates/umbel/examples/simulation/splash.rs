//! The dam break's surface, meshed and path-traced:
//! `cargo run --release --example splash -- --frames 60 --every 10 --output frames`.

#[path = "../gui/show.rs"]
mod show;
mod tank;

use tank::{TANK, Water};
use umbel::{
    algorithms::HashGrid,
    geometry::{self, MarchingCubes},
    prelude::*,
    render::{Camera, Environment, Material, Mesh, Projection, Renderer, Scene, Settings},
};

/// How far a particle adds to the field, in spacings.
const REACH: f32 = 2.2;

#[derive(clap::Args)]
struct Quality {
    /// The paths for each pixel.
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..))]
    samples: u32,
}

/// A rectangle from a corner along two sides.
fn panel(corner: Vec3, across: Vec3, up: Vec3) -> Mesh {
    Mesh::new(
        vec![corner, corner + across, corner + across + up, corner + up],
        [[0, 1, 2], [0, 2, 3]].map(UVec3::from).into(),
    )
}

/// A tiled corner of a room, whose floor and walls lie just outside the tank's.
fn room() -> Scene {
    const TILE: f32 = 0.1;
    let mut scene = Scene::default();
    // A sun would make caustics, which take thousands of samples.
    scene.environment = Environment::Constant(Vec3::splat(1.3));
    let origin = Vec3::new(TANK.x, 0.0, 0.0) + Vec3::new(1e-3, -1e-3, -1e-3);
    for (shade, colour) in [Vec3::new(0.75, 0.72, 0.66), Vec3::new(0.42, 0.44, 0.46)].into_iter().enumerate() {
        let mut tiles = Mesh::default();
        for (across, up, counts) in
            [(Vec3::NEG_X, Vec3::Z, [50, 30]), (Vec3::Y, Vec3::NEG_X, [20, 50]), (Vec3::Z, Vec3::Y, [30, 20])]
        {
            let places = (0..counts[0]).flat_map(|i| (0..counts[1]).map(move |j| (i, j)));
            for (i, j) in places.filter(|(i, j)| (i + j) % 2 == shade) {
                let tile = panel(origin + (across * i as f32 + up * j as f32) * TILE, across * TILE, up * TILE);
                let first = tiles.vertices.len() as u32;
                tiles.triangles.extend(tile.triangles.iter().map(|triangle| first + triangle));
                tiles.vertices.extend(tile.vertices);
            }
        }
        scene.add(tiles, Material::matte(colour), Mat4::IDENTITY);
    }
    scene.cameras.push(Camera::new(
        Vec3::new(-0.1, 1.15, 2.3),
        Vec3::new(0.85, 0.36, 0.3),
        Projection::Perspective(0.6),
    ));
    scene
}

fn main() -> std::process::ExitCode {
    show::run_with("Splash", |mut show, quality: Quality| {
        let (device, mut water) = (show.device.clone(), Water::new(&show)?);
        let radius = REACH * water.spacing;
        let mut grid = HashGrid::<f32>::new(&device, water.positions.len(), radius)?;

        // The samples reach the tank's walls, along which the mesh is closed.
        let (mut cubes, space) = (MarchingCubes::new(&device)?, TANK.with_y(1.5));
        let cells = (space / (0.5 * water.spacing)).ceil();
        cubes.spacing = space / cells;
        let (field, spacing) = (device.array((cells + 1.0).to_array().map(|count| count as usize))?, cubes.spacing);
        let splat = device.compile(kernel_fn!(|field: &mut Array3<f32>| {
            let mut sum = 0.0;
            for particle in grid.neighbours(dispatch_id().cast::<f32>() * spacing) {
                sum += (1.0 - particle.distance_squared / (radius * radius)).powi(3);
            }
            field[dispatch_id()] = -sum;
        }))?;

        let mut material = Material::glass(1.33, 0.0);
        material.absorption = Vec3::new(7.0, 1.6, 0.7);
        while show.advance(|_| water.advance())? {
            grid.build(&water.positions)?;
            splat.dispatch(field.shape(), &field)?;
            let (vertices, triangles) = cubes.run(&field, -0.8)?;
            let surface = geometry::Mesh::new(vertices.to_vec()?, triangles.to_vec()?);
            show.save_mesh(&surface)?;

            let (mut scene, size) = (room(), show.size().map(|extent| extent.max(1)));
            scene.add(Mesh::new(surface.vertices, surface.triangles).smoothed(), material.clone(), Mat4::IDENTITY);
            let film = Renderer::new(&device, &scene, &Settings::new(size))?.render(0..quality.samples)?;
            show.present(&device.image_from(Format::Rgba8Srgb, size, &film.tone_mapped(0.0))?)?;
        }
        Ok(())
    })
}
