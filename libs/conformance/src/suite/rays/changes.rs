//! Refits, updates and builds among other commands.

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device};

use super::scene::*;
use crate::{
    outcome::Tested,
    suite::{Cases, cases, expect},
};

cases!("rays": refits_and_updates, later_builds, in_stream_order, in_a_graph);

fn refits_and_updates(device: &Device) -> Tested {
    let (trace, rng) = (tracer(device)?, &mut fastrand::Rng::with_seed(6));
    let mut world = random_world(rng);
    // The build sees a hidden instance, and triangles of no area, which must all come back.
    world.1[0].transform = Mat4::from_scale(Vec3::ZERO);
    world.0[0].vertices[..30].fill(Vec3::ZERO);
    let (vertices, triangles) = (device.buffer_from(&world.0[0].vertices)?, device.buffer_from(&world.0[0].triangles)?);
    let (scene, instances) = (device.acceleration_structure(), device.buffer_from(&world.1)?);
    scene.add_mesh(&vertices, &triangles)?;
    world.0[1..].iter().try_for_each(|mesh| mesh.add_to(&scene).map(drop))?;
    scene.build(&instances)?;

    world.1 = random_world(rng).1;
    world.1.swap(2, 7);
    instances.write(&world.1)?;
    scene.update_instances()?;
    expect_world(rng, |rays| trace(&scene, rays, 0x0e), &world, 0x0e)?;

    world.0[0] = Mesh::random(rng, 150);
    world.0[0].vertices.iter_mut().for_each(|vertex| *vertex *= 1.5);
    world.0[0].triangles.reverse();
    vertices.write(&world.0[0].vertices)?;
    triangles.write(&world.0[0].triangles)?;
    scene.refit(&[0])?;
    expect_world(rng, |rays| trace(&scene, rays, 0xff), &world, 0xff)?;

    instances.fill(placed(0, Mat4::from_scale(Vec3::new(1.0, 0.0, 1.0))))?;
    scene.update_instances()?;
    let rays = random_rays(rng, &world, 0xff, 10).0;
    expect::all(trace(&scene, &rays, 0xff)?, rays.iter().copied().map(miss))
}

/// A build takes over the geometries that have not changed, and no others.
fn later_builds(device: &Device) -> Tested {
    let (trace, rng) = (tracer(device)?, &mut fastrand::Rng::with_seed(7));
    let mut world = random_world(rng);
    let (vertices, triangles) = (device.buffer_from(&world.0[1].vertices)?, device.buffer_from(&world.0[1].triangles)?);
    let scene = build(device, &world.0[..1], &[])?;
    scene.add_mesh(&vertices, &triangles)?;
    Mesh::cube(1).add_to(&scene)?;
    scene.build(&device.buffer_from(&world.1[..2])?)?;

    world.0[1] = Mesh::random(rng, 37);
    vertices.write(&world.0[1].vertices)?;
    scene.set_mesh(2, &device.buffer_from(&world.0[2].vertices)?, &device.buffer_from(&world.0[2].triangles)?)?;
    scene.build(&device.buffer_from(&world.1)?)?;
    expect_world(rng, |rays| trace(&scene, rays, 0xff), &world, 0xff)
}

#[kernel]
fn lift(vertices: &mut [Vec3], by: Float) {
    vertices[dispatch_id().x].z += by;
}

#[kernel]
fn note_depth(scene: &Accel, log: &mut [f32], count: &mut [u32]) {
    log[count[0].fetch_add(1)] = scene.closest_hit(DOWN, 1).t;
}

fn sheet(device: &Device) -> Tested<(Buffer<Vec3>, Buffer<UVec3>)> {
    let sheet = Mesh::sheets([0.0]);
    Ok((device.buffer_from(&sheet.vertices)?, device.buffer_from(&sheet.triangles)?))
}

/// Each dispatch sees the structure as it was when it was queued, on whichever stream, and even once that is dropped.
fn in_stream_order(device: &Device) -> Tested {
    let (lift, note, other) = (device.compile(lift)?, device.compile(note_depth)?, device.create_stream()?);
    let raise = device.compile(kernel_fn!(|instances: &mut [Instance]| instances[0].transform.w_axis.z += 2.0))?;
    let ((vertices, triangles), instances) = (sheet(device)?, device.buffer_from(&[Instance::new(0)])?);
    let (scene, log, count) = (device.acceleration_structure(), device.buffer(7)?, device.buffer(1)?);
    scene.add_mesh(&vertices, &triangles)?;
    lift.dispatch(3, &vertices, 1.0)?;
    scene.build_on(&other, &instances)?;
    note.dispatch(1, &scene, &log, &count)?;
    lift.dispatch(3, &vertices, 1.0)?;
    note.dispatch(1, &scene, &log, &count)?;
    scene.refit_on(&other, &[0])?;
    note.dispatch(1, &scene, &log, &count)?;
    raise.dispatch_on(&other, 1, &instances)?;
    lift.dispatch(3, &vertices, 1.0)?;
    note.dispatch(1, &scene, &log, &count)?;
    scene.update_instances()?;
    note.dispatch_on(&other, 1, &scene, &log, &count)?;
    scene.build(&instances)?;
    note.dispatch(1, &scene, &log, &count)?;
    scene.set_boxes(0, &device.buffer(0)?)?;
    note.dispatch(1, &scene, &log, &count)?;
    scene.build(&instances)?;
    drop((scene, vertices, triangles, instances));
    expect::near(log.to_vec()?, [9.0, 9.0, 8.0, 8.0, 6.0, 5.0, 5.0], 1e-6)
}

fn in_a_graph(device: &Device) -> Tested {
    let (lift, note) = (device.compile(lift)?, device.compile(note_depth)?);
    let ((vertices, triangles), instances) = (sheet(device)?, device.buffer_from(&[Instance::new(0)])?);
    let (scene, log, count) = (device.acceleration_structure(), device.buffer(5)?, device.buffer(1)?);
    scene.add_mesh(&vertices, &triangles)?;
    scene.build(&instances)?;
    let looking = device.record(|| note.dispatch(1, &scene, &log, &count))?;
    looking.run()?;
    expect::error(device.record(|| scene.build(&instances)), "a graph cannot record a build")?;
    let moving = device.record(|| {
        lift.dispatch(3, &vertices, 1.0)?;
        scene.refit(&[0])?;
        looking.run()
    })?;
    (0..3).try_for_each(|_| moving.run())?;

    scene.build(&device.buffer_from(&[placed(0, Mat4::from_translation(Vec3::Z * 2.0))])?)?;
    expect::error(moving.run(), "has been built again; record it again")?;
    looking.run()?;
    expect::near(log.to_vec()?, [10.0, 9.0, 8.0, 7.0, 5.0], 1e-6)
}
