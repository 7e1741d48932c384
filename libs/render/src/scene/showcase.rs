//! The scene that is rendered when none is given.

use std::f32::consts::{PI, TAU};

use umbel_lang::prelude::*;

use super::{Camera, Environment, Material, Mesh, Object, Projection, Scene};

/// A surface over the unit square, whose front is where `u` turns anticlockwise to `v`.
fn surface([across, down]: [u32; 2], point: impl Fn(f32, f32) -> Vec3) -> Mesh {
    const STEP: f32 = 1e-3;
    let mut mesh = Mesh::default();
    for (x, y) in (0..=down).flat_map(|y| (0..=across).map(move |x| (x, y))) {
        let (u, v) = (x as f32 / across as f32, y as f32 / down as f32);
        let inner = v.clamp(STEP, 1.0 - STEP);
        let along = point(u + STEP, inner) - point(u - STEP, inner);
        mesh.vertices.push(point(u, v));
        mesh.normals.push(along.cross(point(u, v + STEP) - point(u, v - STEP)).normalize_or_zero());
        if x < across && y < down {
            let (corner, next) = (y * (across + 1) + x, (y + 1) * (across + 1) + x);
            mesh.triangles.extend([[corner, corner + 1, next + 1], [corner, next + 1, next]].map(UVec3::from));
        }
    }
    mesh
}

fn globe(u: f32, v: f32) -> Vec3 {
    let (sine, cosine) = (v * PI).sin_cos();
    Vec3::new(sine * (u * TAU).cos(), cosine, sine * (u * TAU).sin())
}

/// A tube round a closed curve that never points at `z`.
fn tube(segments: u32, radius: f32, curve: impl Fn(f32) -> Vec3) -> Mesh {
    surface([segments, 20], |u, v| {
        let along = (curve(u + 2e-3) - curve(u - 2e-3)).normalize();
        let side = along.cross(Vec3::Z).normalize();
        curve(u) + (side * (v * TAU).cos() - along.cross(side) * (v * TAU).sin()) * radius
    })
}

/// Large soft boxes, which make highlights with shape and little noise.
fn studio(direction: Vec3) -> Vec3 {
    let softbox = |towards: Vec3, half: Vec2| {
        let seen = Camera::new(Vec3::ZERO, towards, Projection::Perspective(1.0)).axes().transpose() * direction;
        let outside = (seen.truncate().abs() / -seen.z - half).max_element();
        if seen.z < 0.0 { (0.5 - outside / 0.05).clamp(0.0, 1.0) } else { 0.0 }
    };
    Vec3::new(0.05, 0.06, 0.09).lerp(Vec3::new(0.42, 0.46, 0.55), direction.y.max(0.0))
        + Vec3::new(4.6, 4.1, 3.4) * softbox(Vec3::new(-0.9, 0.95, 0.5), Vec2::new(0.55, 0.36))
        + Vec3::new(1.5, 2.0, 2.8) * softbox(Vec3::new(1.0, 0.55, 0.0), Vec2::new(0.22, 0.42))
        + Vec3::new(0.9, 0.85, 0.8) * softbox(Vec3::new(0.35, 0.35, 1.0), Vec2::new(0.7, 0.2))
}

impl Scene {
    /// A still life of gold, glass, lacquer and velvet in a studio.
    pub fn showcase() -> Self {
        let mut scene = Self { environment: Environment::paint(128, studio), ..Self::default() };
        let stand = |x: f32, y: f32, z: f32, scale: f32| {
            Mat4::from_translation(Vec3::new(x, y, z)) * Mat4::from_scale(Vec3::splat(scale))
        };

        let radius = |v: f32| 60.0 * v.powi(3);
        let mut floor = surface([24, 24], |u, v| globe(u, 0.5).with_y(0.0) * radius(v));
        let pool =
            |position: &Vec3| Vec3::splat(0.1 + 0.9 / (1.0 + position.length_squared() / 14.0).powi(2)).extend(1.0);
        (floor.colours, floor.normals) = (floor.vertices.iter().map(pool).collect(), Vec::new());
        let slate = Material { specular: 0.5, ..Material::plastic(Vec3::new(0.2, 0.3, 0.38), 0.25) };
        scene.add(floor, slate, Mat4::IDENTITY);

        let knot = tube(280, 0.19, |t| {
            let (turn, twist) = (Vec2::from_angle(2.0 * TAU * t + PI / 2.0), Vec2::from_angle(3.0 * TAU * t));
            (turn * (0.72 + 0.34 * twist.x)).extend(0.34 * twist.y)
        });
        let foot = knot.vertices.iter().fold(0.0, |lowest, position| position.y.min(lowest));
        let place = stand(0.0, -foot, -0.5, 1.0) * Mat4::from_rotation_y(-0.25);
        scene.add(knot, Material::metal(Vec3::new(1.0, 0.72, 0.3), 0.24), place);

        let cushion = surface([120, 32], |u, v| {
            let (ball, lobes) = (globe(u, v), (u * TAU * 5.0).sin().powi(2));
            let dimple = 1.0 - 0.4 * (-6.0 * (v * PI).sin().powi(2)).exp();
            ball * Vec3::new(1.0, 0.85 * dimple, 1.0) * (0.88 + 0.12 * (lobes + 0.03).sqrt())
        });
        let velvet = Material::matte(Vec3::new(0.12, 0.01, 0.2));
        let velvet = Material { sheen: Vec3::new(0.8, 0.4, 0.9), sheen_roughness: 0.45, ..velvet };
        scene.add(cushion, velvet, stand(2.1, 0.41, -0.55, 0.64));

        let lacquer =
            Material { clearcoat: 1.0, specular: 0.0, ..Material::plastic(Vec3::new(0.62, 0.02, 0.015), 0.5) };
        let ball = scene.add(surface([72, 36], globe), lacquer, stand(-1.95, 0.6, -0.25, 0.6)).mesh;
        for (material, x, z, radius) in [
            (Material { absorption: Vec3::new(0.55, 0.1, 0.16), ..Material::glass(1.5, 0.0) }, 1.15, 1.05, 0.46),
            (Material::metal(Vec3::splat(0.92), 0.03), -1.0, 1.25, 0.29),
            (Material::plastic(Vec3::new(0.85, 0.82, 0.74), 0.15), -0.1, 1.65, 0.17),
            (Material::metal(Vec3::new(0.95, 0.5, 0.35), 0.4), 2.05, 1.2, 0.18),
        ] {
            scene.objects.push(Object::new(ball, scene.materials.len(), stand(x, radius, z, radius)));
            scene.materials.push(material);
        }

        let camera = Camera::new(Vec3::new(0.1, 3.0, 8.4), Vec3::new(0.05, 0.75, 0.0), Projection::Perspective(0.41));
        scene.cameras.push(Camera { aspect: Some(16.0 / 9.0), ..camera });
        scene
    }
}
