//! Mesh queries against a search of every triangle.

use fastrand::Rng;
use umbel::{
    check_gradient,
    geometry::{Mesh, Surface, SurfaceTree},
    prelude::*,
};

use crate::{assert_near, assert_refused, device, meshes::*};

const RADIUS: f32 = 0.2;

#[derive(Clone, Copy, Debug, Value)]
#[repr(C)]
struct Answer {
    face: u32,
    uv: Vec2,
    point: Vec3,
    signed: f32,
    limited: f32,
    winding: f32,
    /// The number of the triangles in each loop, and the sum of their squares.
    in_box: UVec2,
    in_sphere: UVec2,
}

#[kernel]
fn ask(surface: &Surface, points: &[Vec3], answers: &mut [Answer]) {
    let i = dispatch_id().x;
    let (point, closest) = (points[i], surface.closest_point(points[i], f32::INFINITY));
    let mut in_box = UInt2::ZERO;
    for face in surface.overlapping_box(point - RADIUS, point + 0.5 * RADIUS) {
        in_box += uint2(1u32, face * face);
    }
    let mut in_sphere = UInt2::ZERO;
    for face in surface.overlapping_sphere(point, RADIUS) {
        in_sphere += uint2(1u32, face * face);
    }
    answers[i] = AnswerExpr {
        face: closest.triangle,
        uv: closest.uv,
        point: closest.point,
        signed: surface.signed_distance(point, f32::INFINITY),
        limited: surface.closest_point(point, RADIUS).distance,
        winding: surface.winding_number(point),
        in_box,
        in_sphere,
    };
}

fn check(mesh: &Mesh, point: Vec3, answer: Answer) {
    let (all, at): (Vec<_>, _) = (corners(mesh).collect(), point.as_dvec3());
    let least = all.iter().map(|&corners| distance(corners, at)).fold(f64::INFINITY, f64::min);
    let ([a, b, c], uv) = (all[answer.face as usize], answer.uv.as_dvec2());
    assert!(uv.min_element() >= 0.0 && uv.element_sum() <= 1.0 + 1e-6, "{answer:?}");
    assert_near((a + uv.x * (b - a) + uv.y * (c - a)).distance(answer.point.as_dvec3()), 0.0, 1e-6);
    assert_near(answer.point.as_dvec3().distance(at), least, 2e-6);
    assert_near(answer.signed.abs().into(), least, 2e-6);
    assert_near(answer.limited.into(), least.min(RADIUS.into()), 2e-6);

    let winding = winding_number(mesh, at);
    if least > 1e-4 {
        assert_near(answer.winding.into(), winding, 0.04);
        assert!((winding - 0.5).abs() < 0.04 || (answer.signed < 0.0) == (winding > 0.5), "{answer:?}");
    }

    let tally = |meets: &dyn Fn([DVec3; 3]) -> bool| -> UVec2 {
        (0u32..).zip(&all).filter(|&(_, &corners)| meets(corners)).map(|(face, _)| UVec2::new(1, face * face)).sum()
    };
    let (low, high) = ((point - RADIUS).as_dvec3(), (point + 0.5 * RADIUS).as_dvec3());
    assert_eq!(answer.in_box, tally(&|corners| meets_box(corners, low, high)));
    assert_eq!(answer.in_sphere, tally(&|corners| distance(corners, at) <= RADIUS.into()));
}

#[test]
fn queries_match_brute_force() {
    let (device, rng) = (device(), &mut Rng::with_seed(1));
    let ask = device.compile(ask).unwrap();
    let answers = |tree: &SurfaceTree, points: &[Vec3]| {
        let answers = device.buffer(points.len()).unwrap();
        ask.dispatch(points.len(), tree, &device.buffer_from(points).unwrap(), &answers).unwrap();
        answers.to_vec().unwrap()
    };

    let (closed, mut open, fine) = (ring(rng, 8), ring(rng, 12), ring(rng, 18));
    open.triangles.retain(|_| rng.f32() > 0.15);
    let single = Mesh::new(vec![Vec3::X, Vec3::Y, Vec3::Z], vec![UVec3::new(0, 1, 2)]);
    for mut mesh in [closed, open, with_slivers(rng, fine), single] {
        // The mesh is not the structure's first.
        let (vertices, triangles) =
            (device.buffer_from(&mesh.vertices).unwrap(), device.buffer_from(&mesh.triangles).unwrap());
        let scene = device.acceleration_structure();
        scene.add_mesh(&vertices, &triangles.slice(..1).unwrap()).unwrap();
        let geometry = scene.add_mesh(&vertices, &triangles).unwrap();
        scene.build(&device.buffer_from(&[Instance::new(geometry)]).unwrap()).unwrap();
        let tree = SurfaceTree::of(&scene, geometry).unwrap();
        for round in 0..3 {
            let mut points: Vec<_> = (0..60).map(|_| point(rng, 1.2) * Vec3::new(1.0, 1.0, 0.5)).collect();
            for [a, b, c] in corners(&mesh).collect::<Vec<_>>().into_iter().rev().take(12) {
                points.extend([a.lerp(b, 0.6).lerp(c, 0.3).as_vec3(), a.midpoint(b).as_vec3() + point(rng, 0.03)]);
            }
            points.iter().zip(answers(&tree, &points)).for_each(|(&point, answer)| check(&mesh, point, answer));

            mesh.vertices.iter_mut().for_each(|vertex| *vertex = Quat::from_rotation_x(vertex.x) * *vertex + 0.1);
            vertices.write(&mesh.vertices).unwrap();
            if round == 0 { tree.refit() } else { scene.refit(&[geometry]) }.unwrap();
        }
        for answer in answers(&tree, &[Vec3::NAN, Vec3::INFINITY]) {
            assert_eq!((answer.face, answer.signed, answer.in_sphere), (u32::MAX, f32::INFINITY, UVec2::ZERO));
        }
        assert_refused(device.record(|| SurfaceTree::of(&scene, geometry).map(drop)), "make it first");
        scene.build(&device.buffer_from(&[Instance::new(geometry); 9]).unwrap()).unwrap();
        assert_refused(tree.refit(), "make the tree again");
    }

    let empty = SurfaceTree::new(&device.buffer(0).unwrap(), &device.buffer(0).unwrap()).unwrap();
    empty.refit().unwrap();
    let answer = answers(&empty, &[Vec3::ZERO])[0];
    assert_eq!((answer.face, answer.signed, answer.limited, answer.winding), (u32::MAX, f32::INFINITY, RADIUS, 0.0));
    assert_eq!((answer.in_box, answer.in_sphere), (UVec2::ZERO, UVec2::ZERO));

    let triangle = device.buffer_from(&[UVec3::new(0, 1, 3)]).unwrap();
    assert_refused(SurfaceTree::new(&device.buffer(3).unwrap(), &triangle), "triangle 0 names vertex 3");
    assert_refused(SurfaceTree::of(empty.structure(), 1), "no geometry 1");
    assert_refused(SurfaceTree::of(&device.acceleration_structure(), 0), "not built");
}

#[test]
fn the_slivers_of_these_tests_are_in_several_leaves() {
    let (device, rng) = (device(), &mut Rng::with_seed(1));
    let fine = ring(rng, 18);
    let mesh = with_slivers(rng, fine);
    let tree =
        SurfaceTree::new(&device.buffer_from(&mesh.vertices).unwrap(), &device.buffer_from(&mesh.triangles).unwrap());
    let tree = tree.unwrap().structure().as_raw().mesh_tree(0).unwrap();
    let quads = tree.quads.to_vec().unwrap();
    let leaves = quads[16 * tree.levels.last().unwrap().end as usize..].chunks(10);
    assert!(leaves.flat_map(|leaf| leaf[9]).filter(|&number| number != u32::MAX).count() > mesh.triangles.len() + 10);
}

#[test]
fn derivatives_reach_the_point_and_the_vertices() {
    let (device, rng) = (device(), &mut Rng::with_seed(2));
    let mesh = ring(rng, 4);
    let vertices = device.buffer_from(&mesh.vertices).unwrap();
    let tree = SurfaceTree::new(&vertices, &device.buffer_from(&mesh.triangles).unwrap()).unwrap();
    let points: Vec<_> = (0..16).map(|_| point(rng, 0.9) * Vec3::new(1.0, 1.0, 0.4)).collect();
    let (points, out) = (device.buffer_from(&points).unwrap(), device.buffer::<f32>(16).unwrap());
    let measure = kernel_fn!(|surface: &Surface, points: &[Vec3], out: &mut [f32]| {
        let i = dispatch_id().x;
        let closest = surface.closest_point(points[i], 10.0);
        out[i] = surface.signed_distance(points[i], 10.0) + closest.point.dot(Vec3::new(0.3, -0.2, 0.1));
    });
    let measure = device.compile(measure).unwrap();
    for input in [&points, &vertices] {
        let check = check_gradient(input, 1e-3, |tape| {
            tree.refit()?;
            measure.record(tape, 16, &tree, &points, &out).map(|()| out.clone())
        });
        assert!(check.as_ref().unwrap().error < 5e-3, "{check:?}");
    }

    let mut tape = Tape::new(&device);
    tape.watch(&points).and_then(|()| measure.record(&mut tape, 16, &tree, &points, &out)).unwrap();
    tree.refit().unwrap();
    assert_refused(tape.backward(&out), "was written outside the tape");

    // Inside a kernel, the slope of the distance is the way out; and a ray meets the same tree.
    let errors = kernel_fn!(|points: &[Vec3], out: &mut [f32]| {
        let (i, surface) = (dispatch_id().x, tree.capture());
        let slope = gradient(|point: Float3| surface.signed_distance(point, 10.0), points[i]);
        let (distance, closest) = (surface.signed_distance(points[i], 10.0), surface.closest_point(points[i], 10.0));
        let [a, b, c] = surface.corners(closest.triangle);
        let hit = tree
            .structure()
            .capture()
            .closest_hit(RayExpr::new((a + b + c) / 3.0 + 1e-3 * closest.normal, -closest.normal), 0xff);
        out[i] = closest.point.distance(points[i] - distance * slope)
            + (hit.t - 1e-3).abs()
            + (!hit.front_face) as u32 as f32;
    });
    device.compile(errors).unwrap().dispatch(16, &points, &out).unwrap();
    out.to_vec().unwrap().into_iter().for_each(|error| assert_near(error.into(), 0.0, 1e-5));
}
