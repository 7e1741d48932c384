//! Queries, whose candidates the kernel judges.

use umbel_lang::prelude::*;
use umbel_runtime::Device;

use super::scene::*;
use crate::{
    outcome::Tested,
    suite::{Cases, cases, expect},
};

cases!("rays": candidates_in_order, alpha_tests, spheres);

const MOST: usize = 24;

#[kernel]
fn list_candidates(scene: &Accel, rays: &[Ray], lists: &mut Array2<Hit>) {
    let (i, mut count) = (dispatch_id().x, 0u32.lift());
    let query = scene.query(rays[i], 0xff);
    while query.proceed() {
        lists[[i, count]] = query.candidate();
        count += 1;
    }
    lists[[i, count]] = query.hit();
}

/// Each comes once, even a sliver that lies in many leaves, and even where several lie at one `t`.
fn candidates_in_order(device: &Device) -> Tested {
    let (shader, rng) = (device.compile(list_candidates)?, &mut fastrand::Rng::with_seed(3));
    let list = |scene: &_, rays: &[Ray]| -> Tested<Vec<Hit>> {
        let lists = device.array([rays.len(), MOST])?;
        shader.dispatch(rays.len(), scene, &device.buffer_from(rays)?, &lists)?;
        Ok(lists.to_vec()?.into_iter().filter(|hit| hit.found || hit.instance == u32::MAX).collect())
    };
    let world = random_world(rng);
    let (rays, hits) = random_rays(rng, &world, 0xff, 70);
    let wanted = rays.iter().zip(hits).flat_map(|(&ray, hits)| hits.into_iter().chain([miss(ray)]));
    expect_hits(list(&build(device, &world.0, &world.1)?, &rays)?, wanted)?;

    let scene = device.acceleration_structure();
    let sheets = Mesh::sheets([1.0; 6].into_iter().chain([5.0])).add_to(&scene)?;
    let around = |low: f32, high: f32| Aabb { min: Vec3::new(0.0, -1.0, low), max: Vec3::new(0.0, 0.0, high) };
    let nowhere = Aabb { min: Vec3::INFINITY, max: Vec3::NEG_INFINITY };
    let boxes =
        [around(0.0, 3.0), around(9.0, 20.0), around(11.0, 12.0), around(-5.0, 15.0), nowhere, around(7.0, 6.9999995)];
    let boxes = scene.add_boxes(&device.buffer_from(&boxes)?)?;
    let floor = Instance { opaque: true, ..placed(sheets, Mat4::from_translation(Vec3::NEG_Z * 4.5)) };
    scene.build(&device.buffer_from(&[
        Instance::new(sheets),
        Instance::new(boxes),
        Instance::new(sheets),
        floor,
    ])?)?;
    let found = list(&scene, &[DOWN])?;
    let order =
        [(1, 1), (1, 3), (0, 6), (2, 6), (1, 0)].into_iter().chain((0..12).map(|k| (k / 6 * 2, k % 6))).chain([(3, 6)]);
    expect::all(found.iter().map(|hit| (hit.instance, hit.primitive)).collect(), order)?;
    expect::all(found.iter().map(|hit| hit.is_box).collect(), found.iter().map(|hit| hit.instance == 1))?;
    expect::near(
        found.iter().map(|hit| hit.t).collect(),
        [0.0, 0.0, 5.0, 5.0, 7.0].into_iter().chain([9.0; 12]).chain([9.5]),
        1e-5,
    )
}

fn alpha_tests(device: &Device) -> Tested {
    let shader =
        device.compile(kernel_fn!(|scene: &Accel, rays: &[Ray], hits: &mut [Hit], blocked: &mut [bool]| {
            let i = dispatch_id().x;
            let (nearest, any) = (scene.query(rays[i], 0xff), scene.query_any(rays[i], 0xff));
            for query in [&nearest, &any] {
                while query.proceed() {
                    if query.candidate().primitive % 3 == 0 {
                        query.commit();
                    }
                }
            }
            hits[i] = nearest.hit();
            blocked[i] = any.hit().found;
        }))?;
    let rng = &mut fastrand::Rng::with_seed(4);
    let mut world = random_world(rng);
    world.1.iter_mut().skip(2).step_by(2).for_each(|instance| instance.opaque = true);
    let (rays, all) = random_rays(rng, &world, 0xff, 70);
    let (hits, blocked) = (device.buffer(rays.len())?, device.buffer(rays.len())?);
    shader.dispatch(rays.len(), &build(device, &world.0, &world.1)?, &device.buffer_from(&rays)?, &hits, &blocked)?;
    let is_solid = |hit: &Hit| hit.primitive.is_multiple_of(3) || world.1[hit.instance as usize].opaque;
    let wanted = rays.iter().zip(all).map(|(&ray, all)| all.into_iter().find(is_solid).unwrap_or(miss(ray)));
    expect::all(blocked.to_vec()?, wanted.clone().map(|hit| hit.found))?;
    expect_hits(hits.to_vec()?, wanted)
}

/// Where a ray enters a ball, or NaN.
#[callable]
fn enter(ray: RayExpr, ball: Float4) -> Float {
    let (offset, speed) = (ball.xyz() - ray.origin, ray.direction.length_squared());
    let nearest = offset.dot(ray.direction) / speed;
    let room = ball.w * ball.w - (offset - nearest * ray.direction).length_squared();
    if room < 0.0 { f32::NAN.lift() } else { nearest - (room / speed).sqrt() }
}

/// Overlapping balls in two instances above a floor, moved and refitted.
fn spheres(device: &Device) -> Tested {
    let shader = device.compile(kernel_fn!(|scene: &Accel,
                                             balls: &[Vec4],
                                             rays: &[Ray],
                                             hits: &mut [Hit],
                                             floors: &mut [f32]| {
        let i = dispatch_id().x;
        let query = scene.query(rays[i], 0xff);
        while query.proceed() {
            query.commit_at(enter(query.object_ray(), balls[query.candidate().primitive]));
        }
        hits[i] = query.hit();
        floors[i] = scene.closest_hit(rays[i], 0xff).t;
    }))?;
    let rng = &mut fastrand::Rng::with_seed(5);
    let (scene, boxes) = (device.acceleration_structure(), device.buffer::<Aabb>(40)?);
    let (geometry, floor) = (scene.add_boxes(&boxes)?, Mesh::sheets([0.0]).add_to(&scene)?);
    let stretched =
        Mat4::from_scale_rotation_translation(Vec3::new(0.5, 2.0, 1.0), Quat::from_rotation_x(1.0), Vec3::Z);
    let instances =
        [Instance::new(geometry), placed(geometry, stretched), Instance { opaque: true, ..Instance::new(floor) }];
    let rays: Vec<_> = (0..80).map(|_| Ray { origin: DOWN.origin + 0.9 * point(rng).with_z(0.0), ..DOWN }).collect();
    let (hits, floors) = (device.buffer(rays.len())?, device.buffer(rays.len())?);

    for round in 0..2 {
        let balls: Vec<_> = (0..40).map(|_| point(rng).extend(0.1 + 0.1 * rng.f32())).collect();
        let around = |ball: &Vec4| Aabb { min: ball.truncate() - ball.w, max: ball.truncate() + ball.w };
        boxes.write(&balls.iter().map(around).collect::<Vec<_>>())?;
        if round == 0 { scene.build(&device.buffer_from(&instances)?) } else { scene.refit(&[geometry]) }?;
        shader.dispatch(
            rays.len(),
            &scene,
            &device.buffer_from(&balls)?,
            &device.buffer_from(&rays)?,
            &hits,
            &floors,
        )?;

        let nearest = |ray: &Ray| {
            let meetings = (0..2).flat_map(|instance| {
                balls.iter().zip(0..).map(move |(ball, primitive)| (instance, ball.as_dvec4(), primitive))
            });
            let meetings = meetings.map(|(instance, ball, primitive)| {
                let inverse = instances[instance as usize].transform.as_dmat4().inverse();
                let (offset, direction) = (
                    inverse.transform_point3(ray.origin.into()) - ball.truncate(),
                    inverse.transform_vector3(ray.direction.into()),
                );
                let (a, b, c) =
                    (direction.length_squared(), offset.dot(direction), offset.length_squared() - ball.w * ball.w);
                (((-b - (b * b - a * c).sqrt()) / a) as f32, (instance, primitive, true))
            });
            meetings.fold((10.0, (2u32, 0u32, false)), |best, next| if next.0 < best.0 { next } else { best })
        };
        let (found, (distances, names)): (Vec<Hit>, (Vec<_>, Vec<_>)) =
            (hits.to_vec()?, rays.iter().map(nearest).unzip());
        expect::same((0..3).all(|instance| names.iter().any(|name| name.0 == instance)), true)?;
        expect::all(found.iter().map(|hit| (hit.instance, hit.primitive, hit.is_box)).collect(), names)?;
        expect::near(found.iter().map(|hit| hit.t).collect(), distances, 1e-4)?;
        expect::near(floors.to_vec()?, [10.0; 80], 1e-6)?;
    }
    Ok(())
}
