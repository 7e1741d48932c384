//! The closest point of a mesh to each of many points, with or without a sign.

use anyhow::Result;
use umbel::{geometry::SurfaceTree, prelude::*};

use crate::job::Job;

pub fn run(job: &Job) -> Result<()> {
    let (device, is_signed) = (&job.device, job.param::<bool>("signed")?);
    let vertices = device.buffer_from(&job.vectors::<Vec3, 3>("vertices")?)?;
    let triangles: Vec<UVec3> = job.numbers::<u32>("triangles")?.as_chunks().0.iter().map(|&row| row.into()).collect();
    let tree = SurfaceTree::new(&vertices, &device.buffer_from(&triangles)?)?;
    let points = device.buffer_from(&job.vectors::<Vec3, 3>("points")?)?;
    let distances = device.buffer(points.len())?;
    let kernel = kernel_fn!(|points: &[Vec3], distances: &mut [f32]| {
        let (i, surface) = (dispatch_id().x, tree.capture());
        if is_signed {
            distances[i] = surface.signed_distance(points[i], f32::INFINITY);
        } else {
            distances[i] = surface.closest_point(points[i], f32::INFINITY).point.distance(points[i]);
        }
    });
    job.time(|| device.compile(kernel), |kernel| kernel.dispatch(points.len(), &points, &distances))?;
    job.output("distances", &[points.len()], distances.to_vec()?)
}
