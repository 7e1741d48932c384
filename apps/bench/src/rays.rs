//! Builds a mesh and traces rays against it. A workload is `MESH-primary` or `MESH-diffuse` for the closest hit, and
//! `MESH-shadow` for any hit.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use umbel::prelude::*;

use crate::job::Job;

const BUILDS: usize = 3;
const RUNS: usize = 5;

#[kernel]
fn closest_hits(scene: &Accel, rays: &[Ray], triangles: &mut [u32], places: &mut [Vec3]) {
    let i = dispatch_id().x;
    let hit = scene.closest_hit(rays[i], 0xff);
    triangles[i] = hit.primitive;
    places[i] = float3(hit.t, hit.uv.x, hit.uv.y);
}

#[kernel]
fn any_hits(scene: &Accel, rays: &[Ray], occluded: &mut [u32]) {
    let i = dispatch_id().x;
    occluded[i] = scene.any_hit(rays[i], 0xff) as u32;
}

/// Whether the workload wants any hit, if it is one of these.
pub fn wants_any_hit(workload: &str) -> Option<bool> {
    let (_, rays) = workload.rsplit_once('-')?;
    ["primary", "diffuse", "shadow"].contains(&rays).then_some(rays == "shadow")
}

pub fn run(job: &Job, any_hit: bool) -> Result<()> {
    let device = &job.device;
    let time = |work: &mut dyn FnMut() -> umbel::Result<()>| {
        device.wait()?;
        let start = Instant::now();
        work().and_then(|()| device.wait()).map(|()| start.elapsed().as_secs_f64())
    };
    let vertices: Vec<Vec3> = job.vectors("vertices")?;
    let triangles: Vec<_> = job.numbers("triangles")?.as_chunks().0.iter().copied().map(UVec3::from).collect();
    let ray = |row: [f32; 8]| Ray {
        origin: Vec3::from_slice(&row),
        t_min: row[3],
        direction: Vec3::from_slice(&row[4..]),
        t_max: row[7],
    };
    let rays = device.buffer_from(&job.vectors::<[f32; 8], 8>("rays")?.into_iter().map(ray).collect::<Vec<_>>())?;

    let (mut scene, mut build) = (device.acceleration_structure(), f64::INFINITY);
    for _ in 0..BUILDS {
        scene = device.acceleration_structure();
        build = build.min(time(&mut || {
            let mesh = scene.add_mesh(&device.buffer_from(&vertices)?, &device.buffer_from(&triangles)?)?;
            scene.build(&device.buffer_from(&[Instance::new(mesh)])?)
        })?);
    }

    let (n, numbers) = (rays.len(), device.buffer(rays.len())?);
    let runs =
        |work: &mut dyn FnMut() -> umbel::Result<()>| (0..RUNS).map(|_| time(work)).collect::<umbel::Result<Vec<_>>>();
    let times;
    if any_hit {
        let shader = device.compile(any_hits)?;
        times = runs(&mut || shader.dispatch(n, &scene, &rays, &numbers))?;
        job.output("occluded", &[n], numbers.to_vec()?)?;
    } else {
        let (shader, places) = (device.compile(closest_hits)?, device.buffer(n)?);
        times = runs(&mut || shader.dispatch(n, &scene, &rays, &numbers, &places))?;
        job.output("hit_triangle", &[n], numbers.to_vec()?)?;
        job.output("hit_tuv", &[n, 3], places.to_vec()?.iter().flat_map(Vec3::to_array))?;
    }
    job.report(&json!({ "build_s": build, "runs_s": times }))
}
