//! Marching cubes, sampling and noise.

use std::collections::HashSet;

use fastrand::Rng;
use umbel::{check_gradient, geometry::*, prelude::*};

use crate::{assert_near, assert_refused, device, meshes::*};

fn field(device: &Device, shape: [usize; 3], mut value: impl FnMut(Vec3) -> f32) -> Array<f32, 3> {
    let [x, y, z] = shape;
    let at = |index: usize| Vec3::new((index / z / y) as f32, (index / z % y) as f32, (index % z) as f32);
    device.array_from(shape, &(0..x * y * z).map(|index| value(at(index))).collect::<Vec<_>>()).unwrap()
}

fn march(cubes: &mut MarchingCubes, field: &Array<f32, 3>, level: f32) -> Mesh {
    let (vertices, triangles) = cubes.run(field, level).unwrap();
    Mesh::new(vertices.to_vec().unwrap(), triangles.to_vec().unwrap())
}

/// The edges that have no twin going the other way. No edge comes twice, and every vertex has one.
fn loose_edges(mesh: &Mesh) -> usize {
    let edges: HashSet<_> = mesh.triangles.iter().flat_map(|t| [(t.x, t.y), (t.y, t.z), (t.z, t.x)]).collect();
    assert_eq!(edges.len(), 3 * mesh.triangles.len());
    assert_eq!(edges.iter().map(|edge| edge.0).collect::<HashSet<_>>().len(), mesh.vertices.len());
    assert!(mesh.vertices.iter().all(|vertex| vertex.is_finite()));
    edges.iter().filter(|&&(from, to)| !edges.contains(&(to, from))).count()
}

#[test]
fn marching_cubes_are_watertight() {
    let (device, rng) = (device(), &mut Rng::with_seed(3));
    let mut cubes = MarchingCubes::new(&device).unwrap();

    // Each of the 256 cases side by side, and then random ones with awkward values.
    let cases = field(&device, [2, 2, 512], |at| {
        let at = at.as_uvec3();
        f32::from((at.z / 2) >> (at.x + 2 * at.y + 4 * (at.z % 2)) & 1 == 1)
    });
    assert_eq!(loose_edges(&march(&mut cubes, &cases, 0.5)), 0);
    let odd = [0.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN];
    let random = field(&device, [13, 12, 11], |_| odd.get(rng.usize(..40)).copied().unwrap_or(rng.f32() - 0.5));
    assert_eq!(loose_edges(&march(&mut cubes, &random, 0.0)), 0);
    assert_eq!(loose_edges(&march(&mut cubes, &random.transpose(), 0.0)), 0);

    (cubes.origin, cubes.spacing) = (Vec3::new(-1.2, -1.1, 0.9), Vec3::new(0.1, 0.09, 0.08));
    let (origin, spacing) = (cubes.origin, cubes.spacing);
    let ball = field(&device, [25, 26, 29], |at| (origin + at * spacing).distance(2.0 * Vec3::Z));
    let sphere = march(&mut cubes, &ball, 1.0);
    assert_eq!((loose_edges(&sphere), sphere.vertices.len()), (0, sphere.triangles.len() / 2 + 2));
    println!("the sphere's volume is {} of the true one", volume(&sphere) / (4.0 / 3.0 * std::f64::consts::PI));
    assert_near(volume(&sphere) / (4.0 / 3.0 * std::f64::consts::PI), 1.0, 0.01);
    sphere.vertices.iter().for_each(|vertex| assert_near(vertex.distance(2.0 * Vec3::Z).into(), 1.0, 2e-3));

    let slab = field(&device, [3, 4, 5], |at| at.z);
    assert_near(volume(&march(&mut cubes, &slab, 2.5)), (15.0 * spacing.element_product()).into(), 1e-7);
    cubes.closed = false;
    let sheet = march(&mut cubes, &slab, 2.5);
    assert_eq!((sheet.triangles.len(), loose_edges(&sheet)), (12, 10));

    assert_eq!(march(&mut cubes, &slab, -1.0), Mesh::default());
    assert_eq!(march(&mut cubes, &device.array([3, 0, 2]).unwrap(), 1.0), Mesh::default());
    assert_refused(cubes.run(&slab, f32::NAN), "level");
    cubes.spacing.y = 0.0;
    assert_refused(cubes.run(&slab, 0.0), "spacing");
}

#[kernel]
fn sample(field: &Array3<f32>, points: &[Vec3], out: &mut [f32]) {
    let i = dispatch_id().x;
    out[i] = trilinear(field, points[i]);
}

#[test]
fn sampling_is_exact_on_a_trilinear_function() {
    let (device, rng) = (device(), &mut Rng::with_seed(4));
    let function = |at: Vec3| (1.0 + at.x) * (0.5 - 0.25 * at.y) * (0.3 + 0.1 * at.z) + at.y;
    let places: Vec<_> = (0..20).map(|_| point(rng, 2.5) + 1.5).collect();
    let (points, out) = (device.buffer_from(&places).unwrap(), device.buffer(20).unwrap());
    let sample = device.compile(sample).unwrap();
    for shape in [[3, 4, 5], [1, 2, 1]] {
        let (field, last) = (field(&device, shape, function), Vec3::from(shape.map(|extent| extent as f32 - 1.0)));
        sample.dispatch(20, &field, &points, &out).unwrap();
        for (place, found) in places.iter().zip(out.to_vec().unwrap()) {
            assert_near(found.into(), function(place.clamp(Vec3::ZERO, last)).into(), 1e-5);
        }
        let record = |tape: &mut Tape| sample.record(tape, 20, &field, &points, &out).map(|()| out.clone());
        for check in [check_gradient(&field, 0.1, record), check_gradient(&points, 4e-3, record)] {
            assert!(check.as_ref().unwrap().error < 2e-3, "{check:?}");
        }
    }
}

#[kernel]
fn probe(points: &[Vec3], out: &mut [[f32; 5]]) {
    let (i, step) = (dispatch_id().x, Vec3::splat(1e-3));
    let at = points[i];
    let slopes = jacobian(|at: Float3| curl_noise(at, 7u32), at);
    let change = gradient_noise(at + step, 7u32) - gradient_noise(at - step, 7u32);
    let divergence = slopes[0usize].x + slopes[1usize].y + slopes[2usize].z;
    out[i] = [gradient_noise(at, 7u32), gradient_noise(at, 8u32), change, slopes[0usize].x, divergence];
}

#[test]
fn noise_is_smooth_and_its_curl_has_no_divergence() {
    let (device, rng) = (device(), &mut Rng::with_seed(5));
    // Half of them lie on a side of a cell.
    let on_side = |at: Vec3, index: usize| if index.is_multiple_of(2) { at.with_y(at.y.round()) } else { at };
    let points: Vec<_> = (0..1000).map(|index| on_side(point(rng, 30.0), index)).collect();
    let out = device.buffer(1000).unwrap();
    device.compile(probe).unwrap().dispatch(1000, &device.buffer_from(&points).unwrap(), &out).unwrap();
    let out = out.to_vec().unwrap();
    let mean = |of: fn(&[f32; 5]) -> f32| f64::from(out.iter().map(of).sum::<f32>() / 1000.0);
    assert_near(mean(|row| row[0]), 0.0, 0.03);
    assert_near(mean(|row| row[0] * row[0]).sqrt(), 0.22, 0.04);
    assert_near(mean(|row| row[0] * row[1]), 0.0, 0.008);
    assert!(mean(|row| row[3].abs()) > 0.5);
    assert!(out.iter().all(|row| row[0].abs() <= 1.0 && row[2].abs() < 0.012 && row[4].abs() < 1e-4));
}
