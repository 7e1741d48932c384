//! Seeded meshes, and answers about them by brute force.

use std::f64::consts::PI;

use fastrand::Rng;
use umbel::{geometry::Mesh, prelude::*};

pub fn point(rng: &mut Rng, reach: f32) -> Vec3 {
    (Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0) * reach
}

/// A closed, dented ring with `2 * side * side` triangles.
pub fn ring(rng: &mut Rng, side: u32) -> Mesh {
    let (mut mesh, at) = (Mesh::default(), |u: u32, v: u32| u % side * side + v % side);
    for (u, v) in (0..side * side).map(|index| (index / side, index % side)) {
        let [round, tube] = [u, v].map(|step| Vec2::from_angle(std::f32::consts::TAU * step as f32 / side as f32));
        let tube = tube * (0.35 + rng.f32() / side as f32);
        mesh.vertices.push((round * (0.7 + tube.x)).extend(tube.y));
        mesh.triangles.push(UVec3::new(at(u, v), at(u + 1, v), at(u + 1, v + 1)));
        mesh.triangles.push(UVec3::new(at(u, v), at(u + 1, v + 1), at(u, v + 1)));
    }
    mesh
}

/// Adds long slanted triangles, which a build cuts up, and some of no area.
pub fn with_slivers(rng: &mut Rng, mut mesh: Mesh) -> Mesh {
    for kind in 0..24 {
        let (a, b, first) = (point(rng, 1.5), point(rng, 1.5), mesh.vertices.len() as u32);
        let c = [b + point(rng, 0.05), a.midpoint(b) + point(rng, 1e-4), a.lerp(b, 0.25), a][kind % 4];
        mesh.vertices.extend(if kind == 23 { [a; 3] } else { [a, b, c] });
        mesh.triangles.push(UVec3::new(0, 1, 2) + first);
    }
    mesh
}

pub fn corners(mesh: &Mesh) -> impl Iterator<Item = [DVec3; 3]> {
    mesh.triangles.iter().map(|triangle| triangle.to_array().map(|corner| mesh.vertices[corner as usize].as_dvec3()))
}

pub fn distance([a, b, c]: [DVec3; 3], point: DVec3) -> f64 {
    let (normal, edges) = ((b - a).cross(c - a), [(a, b), (b, c), (c, a)]);
    if normal.length() > 1e-12 && edges.iter().all(|&(from, to)| (to - from).cross(point - from).dot(normal) >= 0.0) {
        return (point - a).dot(normal.normalize()).abs();
    }
    let to_edge = |(from, to): (DVec3, DVec3)| {
        let share = (point - from).dot(to - from) / from.distance_squared(to).max(1e-300);
        point.distance(from.lerp(to, share.clamp(0.0, 1.0)))
    };
    edges.map(to_edge).into_iter().fold(f64::INFINITY, f64::min)
}

pub fn winding_number(mesh: &Mesh, point: DVec3) -> f64 {
    let half_angle = |corners: [DVec3; 3]| {
        let [a, b, c] = corners.map(|corner| (corner - point).normalize());
        a.dot(b.cross(c)).atan2(1.0 + a.dot(b) + b.dot(c) + c.dot(a))
    };
    corners(mesh).map(half_angle).sum::<f64>() / (2.0 * PI)
}

/// By clipping the triangle to each side of the box.
pub fn meets_box(corners: [DVec3; 3], low: DVec3, high: DVec3) -> bool {
    let mut polygon = corners.to_vec();
    for (axis, sign, plane) in (0..3).flat_map(|axis| [(axis, 1.0, low[axis]), (axis, -1.0, high[axis])]) {
        let (depth, mut clipped) = (|point: DVec3| sign * (point[axis] - plane), Vec::new());
        for (&from, &to) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
            clipped.extend((depth(from) >= 0.0).then_some(from));
            if (depth(from) >= 0.0) != (depth(to) >= 0.0) {
                clipped.push(from.lerp(to, depth(from) / (depth(from) - depth(to))));
            }
        }
        polygon = clipped;
    }
    !polygon.is_empty()
}

pub fn volume(mesh: &Mesh) -> f64 {
    corners(mesh).map(|[a, b, c]| a.dot(b.cross(c)) / 6.0).sum()
}
