//! Closest hits and any hits.

use umbel_lang::{prelude::*, signature::*};
use umbel_runtime::{Device, SavedKernel};

use super::scene::*;
use crate::{
    outcome::Tested,
    suite::{Cases, cases, expect},
};

cases!("rays":
    out_of_a_cube, watertight, degenerate_meshes, random_instances, camera_rays, ranges_and_wild_rays, a_deep_tree, in_any_kernel,
    a_saved_kernel,
);

/// From the centre through the corners, the middles of the edges and those of the faces.
fn out_of_a_cube(device: &Device) -> Tested {
    let directions = (0..27).filter(|&k| k != 13).map(|k| IVec3::new(k % 3, k / 3 % 3, k / 9).as_vec3() - 1.0);
    let trace = tracer(device)?;
    let turned =
        Mat4::from_scale_rotation_translation(Vec3::new(0.3, 7.0, -1.1), Quat::from_rotation_y(0.7), Vec3::splat(3.3));
    for (cuts, transform) in [(1, Mat4::IDENTITY), (4, Mat4::IDENTITY), (1, turned), (6, turned)] {
        let scene = build(
            device,
            &[Mesh::cube(cuts)],
            &[placed(0, transform), placed(0, Mat4::from_scale(Vec3::splat(99.0)))],
        )?;
        let ray = |direction| Ray::new(transform.w_axis.truncate(), transform.transform_vector3(direction));
        let hits = trace(&scene, &directions.clone().map(ray).collect::<Vec<_>>(), 0xff)?;
        expect::near(hits.iter().map(|hit| hit.t).collect(), [1.0; 26], 1e-5)?;
        expect::all(
            hits.iter().map(|hit| (hit.found, hit.instance, hit.front_face)).collect(),
            [(true, 0, false); 26],
        )?;
    }

    let (scene, out) = (build(device, &[Mesh::cube(1)], &[Instance::new(0)])?, device.buffer::<f32>(3)?);
    let constant = device.compile(kernel_fn!(|out: &mut [f32]| {
        for (direction, k) in [Vec3::NEG_ONE, Vec3::new(0.0, 1.0, -1.0), Vec3::X].into_iter().zip(0u32..) {
            out[k] = scene.capture().closest_hit(Ray::new(Vec3::ZERO, direction), 1).t;
        }
    }))?;
    constant.dispatch(1, &out)?;
    expect::near(out.to_vec()?, [1.0; 3], 1e-6)
}

/// Rays from inside a closed, lumpy mesh at its very vertices and edges, near the origin and far from it.
fn watertight(device: &Device) -> Tested {
    let fast = device.compile(kernel_fn!(fast_math, |scene: &Accel, rays: &[Ray], found: &mut [bool]| {
        found[dispatch_id().x] = scene.any_hit(rays[dispatch_id().x], 0xff);
    }))?;
    let (trace, mut rng) = (tracer(device)?, fastrand::Rng::with_seed(1));
    for (centre, size) in [
        (Vec3::ZERO, Vec3::ONE),
        (Vec3::new(3000.0, -70.0, 0.1), Vec3::new(1.0, 30.0, 0.5)),
        (Vec3::ZERO, Vec3::splat(1e-9)),
    ] {
        let mut mesh = Mesh::cube(4);
        for vertex in &mut mesh.vertices {
            *vertex = centre + size * vertex.normalize() * (1.0 + 0.2 * vertex.dot(Vec3::new(5.0, 7.0, 3.0)).sin());
        }
        let aim = |k: usize| {
            let (origin, corner) = (centre + 0.3 * size * point(&mut rng), mesh.vertices[k]);
            let along = if k.is_multiple_of(2) { 0.0 } else { rng.f32() };
            Ray::new(origin, corner.lerp(mesh.vertices[k / 3 * 3 + (k + 1) % 3], along) - origin)
        };
        let rays: Vec<_> = (0..mesh.vertices.len()).map(aim).collect();
        let (scene, found) = (build(device, &[mesh], &[Instance::new(0)])?, device.buffer(rays.len())?);
        expect::all(trace(&scene, &rays, 0xff)?.iter().map(|hit| hit.found).collect(), vec![true; rays.len()])?;
        fast.dispatch(rays.len(), &scene, &device.buffer_from(&rays)?, &found)?;
        expect::all(found.to_vec()?, vec![true; rays.len()])?;
    }
    Ok(())
}

fn degenerate_meshes(device: &Device) -> Tested {
    let trace = tracer(device)?;
    let slanted = Ray::new(Vec3::new(0.3, 0.7, 1.1), Vec3::new(-0.3, -0.7, -1.1));
    let rays = [DOWN, slanted, Ray::new(Vec3::NEG_X * 2.0, Vec3::X)];
    let flat =
        Mesh::soup([[Vec3::ZERO; 3], [Vec3::NEG_X, Vec3::X, Vec3::X], [Vec3::NEG_ONE, Vec3::ONE, Vec3::ONE * 3.0]]);
    for (meshes, instances) in [
        (vec![], vec![]),
        (vec![Mesh::cube(1)], vec![]),
        (vec![Mesh::default()], vec![Instance::new(0)]),
        (vec![flat, Mesh::default()], vec![Instance::new(0), Instance::new(1)]),
        (
            vec![Mesh::cube(1)],
            vec![placed(0, Mat4::from_scale(Vec3::new(1.0, 1.0, 0.0))), placed(0, Mat4::from_scale(Vec3::ZERO))],
        ),
    ] {
        expect::all(trace(&build(device, &meshes, &instances)?, &rays, 0xff)?, rays.map(miss))?;
    }

    let scene = build(device, &[Mesh::sheets(vec![0.0; 10_000])], &[Instance::new(0); 2])?;
    let hits = trace(&scene, &rays[..2], 0xff)?;
    expect::near(hits.iter().map(|hit| hit.t).collect(), [10.0, 1.0], 1e-6)?;
    let ties = hits.iter().filter(|_| !is_in_hardware(device));
    expect::all(ties.clone().map(|hit| (hit.instance, hit.primitive)).collect(), ties.map(|_| (0, 0)))
}

/// The hardware breaks ties in its own way, leaves out the ends of a range, and takes a narrower span of sizes.
fn is_in_hardware(device: &Device) -> bool {
    device.info().properties.iter().any(|(name, value)| name == "rays" && value == "hardware")
}

fn random_instances(device: &Device) -> Tested {
    let (trace, rng) = (tracer(device)?, &mut fastrand::Rng::with_seed(2));
    let world = random_world(rng);
    let scene = build(device, &world.0, &world.1)?;
    for mask in [0xff, 0b1000_0110] {
        expect_world(rng, |rays| trace(&scene, rays, mask), &world, mask)?;
    }
    let rays = random_rays(rng, &world, 0xff, 20).0;
    expect::all(trace(&scene, &rays, 0xff00)?, rays.iter().copied().map(miss))
}

/// Neighbours go the same way, which a device may make use of.
fn camera_rays(device: &Device) -> Tested {
    let (trace, rng) = (tracer(device)?, &mut fastrand::Rng::with_seed(8));
    let (meshes, instances) = random_world(rng);
    for instances in [&instances[..], &instances[1..2]] {
        let (centre, mut cases) = (instances[0].transform.w_axis.truncate(), Vec::new());
        for _ in 0..6 {
            let (origin, target) = (centre + 3.0 * point(rng), centre + 0.3 * point(rng));
            let rays = (0..40).map(|_| Ray::new(origin, target - origin + 0.06 * point(rng)));
            cases.extend(
                rays.filter_map(|ray| {
                    Some((ray, *every_hit(&meshes, instances, ray, 1)?.first().unwrap_or(&miss(ray))))
                }),
            );
        }
        let (rays, wanted): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        expect::same(wanted.iter().filter(|hit| hit.found).count() > 30, true)?;
        expect_hits(trace(&build(device, &meshes, instances)?, &rays, 1)?, wanted)?;
    }
    Ok(())
}

fn ranges_and_wild_rays(device: &Device) -> Tested {
    let (trace, inf, nan) = (tracer(device)?, f32::INFINITY, f32::NAN);
    for count in [1, 2] {
        let scene = build(device, &[Mesh::sheets([2.0, 6.0, 12.0])], &[Instance::new(0); 2][..count])?;
        let ranges = [
            (0.0, inf),
            (4.1, inf),
            (0.0, 3.9),
            (8.1, inf),
            (-inf, inf),
            (5.0, 3.0),
            (nan, inf),
            (0.0, nan),
            (inf, inf),
            (4.0, 4.0),
        ];
        let hits = trace(&scene, &ranges.map(|(t_min, t_max)| Ray { t_min, t_max, ..DOWN }), 1)?;
        let wanted = [Some(4.0), Some(8.0), None, None, Some(-2.0), None, None, None, None, Some(4.0)];
        let len = wanted.len() - usize::from(is_in_hardware(device));
        expect::all(hits[..len].iter().map(|hit| hit.found.then_some(hit.t)).collect(), wanted[..len].to_vec())?;

        let mut rays = vec![Ray { direction: Vec3::ZERO, ..DOWN }];
        for (wild, axis) in [nan, inf, -inf].into_iter().flat_map(|wild| (0..3).map(move |axis| (wild, axis))) {
            rays.extend([DOWN; 2]);
            let at = rays.len() - 2;
            (rays[at].origin[axis], rays[at + 1].direction[axis]) = (wild, wild);
        }
        expect::all(trace(&scene, &rays, 1)?, rays.iter().copied().map(miss))?;
        let scaled = [1e-12, 1e12].map(|length| Ray { direction: Vec3::new(-0.0, 0.0, -length), ..DOWN });
        expect::near(
            trace(&scene, &scaled, 1)?.iter().zip([1e-12, 1e12]).map(|(hit, length)| hit.t * length).collect(),
            [4.0; 2],
            1e-6,
        )?;
    }
    Ok(())
}

/// Each shell is so much larger than the last that the best tree is a chain, for the instances too.
fn a_deep_tree(device: &Device) -> Tested {
    let growth: f32 = if is_in_hardware(device) { 1.3 } else { 1.5 };
    let sizes = || (0..160).map(|k| growth.powi(k / 2 * 2 - 80) * if k % 2 == 0 { 1.0 } else { 1.1 });
    let shell = |size: f32| {
        [Vec3::new(-size, -size, size), Vec3::new(3.0 * size, -size, size), Vec3::new(-size, 3.0 * size, size)]
    };
    let mesh = Mesh::soup(sizes().flat_map(|size| [shell(size); 3]));
    let instances: Vec<_> =
        sizes().map(|size| placed(1, Mat4::from_scale(Vec3::splat(-size)))).chain([Instance::new(0)]).collect();
    let scene = build(device, &[mesh, Mesh::soup([shell(1.0)])], &instances)?;
    let rays = sizes().step_by(7).flat_map(|size| {
        [Vec3::Z, Vec3::NEG_Z].map(|direction| Ray { t_min: 0.95 * size, ..Ray::new(Vec3::ZERO, direction) })
    });
    let hits = tracer(device)?(&scene, &rays.collect::<Vec<_>>(), 1)?;
    let found = hits.iter().map(|hit| (hit.instance, hit.primitive / 3));
    expect::all(found.collect(), (0..160).step_by(7).flat_map(|k| [(160, k), (k, 0)]))
}

#[derive(Resources)]
struct World {
    scene: Accel,
    step: Float,
}

/// How many sheets lie below a height.
#[callable]
fn count_below(world: &World, height: Float) -> UInt {
    let mut ray = RayExpr::new(float3(0.0, 0.0, height), Vec3::NEG_Z);
    let mut count = 0u32;
    loop {
        let hit = world.scene.closest_hit(ray, 1);
        if !hit.found {
            return count;
        }
        ray.t_min = hit.t + world.step;
        count += 1;
    }
}

/// In a group, a callable and a loop that threads leave at different times, and across a barrier.
fn in_any_kernel(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(block_size = 48, |world: &mut World, out: &mut [u32]| {
        let (i, mut counts) = (dispatch_id().x, shared::<u32>(48));
        if i % 3 != 0 {
            counts[thread_id().x] = count_below(world, (i % 11).cast::<f32>() - 0.5);
        }
        barrier();
        out[i] = counts[47 - thread_id().x];
    }))?;
    let (scene, out) =
        (build(device, &[Mesh::sheets((0..8).map(|z| z as f32))], &[Instance::new(0)])?, device.buffer(96)?);
    shader.dispatch(96, WorldArguments { scene: &scene, step: 0.25 }, &out)?;
    let count = |i: u32| if i.is_multiple_of(3) { 0 } else { (i % 11).min(8) };
    expect::all(out.to_vec()?, (0..96).map(|i| count(i / 48 * 48 + 47 - i % 48)))
}

fn a_saved_kernel(device: &Device) -> Tested {
    type Probe = (Read<Accel>, Read<Slice<Ray>>, Uniform<u32>, Write<Slice<Hit>>, Write<Slice<bool>>);
    let shader = device.load::<Probe>(&SavedKernel::from_bytes(&SavedKernel::new(probe)?.to_bytes()?)?)?;
    let scene = build(device, &[Mesh::sheets([3.0])], &[Instance { id: 7, ..Instance::new(0) }])?;
    let (hits, blocked) = (device.buffer(1)?, device.buffer(1)?);
    shader.dispatch(1, &scene, &device.buffer_from(&[DOWN])?, 1, &hits, &blocked)?;
    expect::all(blocked.to_vec()?, [true])?;
    let hit = Hit {
        t: 7.0,
        uv: Vec2::splat(0.25),
        instance: 0,
        id: 7,
        primitive: 0,
        found: true,
        is_box: false,
        front_face: true,
    };
    expect_hits(hits.to_vec()?, [hit])
}
