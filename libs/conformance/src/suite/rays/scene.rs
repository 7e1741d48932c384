//! Meshes, and the kernel and the oracle that the cases share.

use umbel_lang::{glam::DVec3, prelude::*};
use umbel_runtime::{AccelerationStructure, Device};

use crate::{outcome::Tested, suite::expect};

#[derive(Clone, Default)]
pub struct Mesh {
    pub vertices: Vec<Vec3>,
    pub triangles: Vec<UVec3>,
}

impl Mesh {
    /// Triangles that share no vertices.
    pub fn soup(triangles: impl IntoIterator<Item = [Vec3; 3]>) -> Self {
        let vertices: Vec<_> = triangles.into_iter().flatten().collect();
        Self { triangles: (0..vertices.len() as u32 / 3).map(|k| UVec3::new(0, 1, 2) + 3 * k).collect(), vertices }
    }

    /// One triangle around the z axis for each height, facing up.
    pub fn sheets(heights: impl IntoIterator<Item = f32>) -> Self {
        Self::soup(
            heights.into_iter().map(|z| [Vec3::new(-1.0, -1.0, z), Vec3::new(3.0, -1.0, z), Vec3::new(-1.0, 3.0, z)]),
        )
    }

    /// The cube from -1 to 1, facing out, with `cuts` squares along each edge.
    pub fn cube(cuts: u32) -> Self {
        let mut triangles = Vec::new();
        for (face, cell) in (0..6).flat_map(|face| (0..cuts * cuts).map(move |cell| (face, cell))) {
            let side = if face < 3 { 1.0 } else { -1.0 };
            let corner = |i: u32, j: u32| {
                let across = |step: u32| (2 * step as i32 - cuts as i32) as f32 / cuts as f32;
                let mut point = [side, side * across(cell / cuts + i), across(cell % cuts + j)];
                point.rotate_right(face % 3);
                Vec3::from(point)
            };
            triangles.extend([[corner(0, 0), corner(1, 0), corner(1, 1)], [corner(0, 0), corner(1, 1), corner(0, 1)]]);
        }
        Self::soup(triangles)
    }

    /// Small triangles within 1 of the origin, and every tenth a long sliver.
    pub fn random(rng: &mut fastrand::Rng, len: usize) -> Self {
        Self::soup((0..len).map(|k| {
            let a = point(rng);
            [a, a + 0.3 * point(rng), if k % 10 == 0 { -a + 0.1 * point(rng) } else { a + 0.3 * point(rng) }]
        }))
    }

    pub fn add_to(&self, scene: &AccelerationStructure) -> Tested<u32> {
        Ok(scene
            .add_mesh(&scene.device().buffer_from(&self.vertices)?, &scene.device().buffer_from(&self.triangles)?)?)
    }
}

/// Anywhere from -1 to 1.
pub fn point(rng: &mut fastrand::Rng) -> Vec3 {
    Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0
}

pub fn placed(geometry: u32, transform: Mat4) -> Instance {
    Instance { transform, ..Instance::new(geometry) }
}

pub fn build(device: &Device, meshes: &[Mesh], instances: &[Instance]) -> Tested<AccelerationStructure> {
    let scene = device.acceleration_structure();
    meshes.iter().try_for_each(|mesh| mesh.add_to(&scene).map(drop))?;
    scene.build(&device.buffer_from(instances)?)?;
    Ok(scene)
}

/// Down the z axis from a height of 10.
pub const DOWN: Ray = Ray::new(Vec3::new(0.0, 0.0, 10.0), Vec3::NEG_Z);

#[kernel]
pub fn probe(scene: &Accel, rays: &[Ray], mask: UInt, hits: &mut [Hit], blocked: &mut [bool]) {
    let i = dispatch_id().x;
    hits[i] = scene.closest_hit(rays[i], mask);
    blocked[i] = scene.any_hit(rays[i], mask);
}

type Hits = Tested<Vec<Hit>>;

/// The closest hit of each ray, with a mask. Any hit must agree with it.
pub fn tracer(device: &Device) -> Tested<impl Fn(&AccelerationStructure, &[Ray], u32) -> Hits> {
    let probe = device.compile(probe)?;
    Ok(move |scene: &AccelerationStructure, rays: &[Ray], mask: u32| {
        let (hits, blocked) = (device.buffer(rays.len())?, device.buffer(rays.len())?);
        probe.dispatch(rays.len(), scene, &device.buffer_from(rays)?, mask, &hits, &blocked)?;
        let hits: Vec<Hit> = hits.to_vec()?;
        expect::all(blocked.to_vec()?, hits.iter().map(|hit| hit.found))?;
        Ok(hits)
    })
}

pub fn miss(ray: Ray) -> Hit {
    let none = u32::MAX;
    Hit {
        t: ray.t_max,
        uv: Vec2::ZERO,
        instance: none,
        id: 0,
        primitive: none,
        found: false,
        is_box: false,
        front_face: false,
    }
}

/// The hits of a ray in order, unless rounding could change them.
pub fn every_hit(meshes: &[Mesh], instances: &[Instance], ray: Ray, mask: u32) -> Option<Vec<Hit>> {
    const DOUBT: f64 = 1e-3;
    let mut hits = Vec::new();
    for (placed, instance) in instances.iter().zip(0..).filter(|(placed, _)| u32::from(placed.mask) & mask != 0) {
        let (mesh, inverse) = (&meshes[placed.geometry as usize], placed.transform.as_dmat4().inverse());
        let (origin, direction) =
            (inverse.transform_point3(ray.origin.into()), inverse.transform_vector3(ray.direction.into()));
        for (corners, primitive) in mesh.triangles.iter().zip(0..) {
            let [a, b, c] = corners.to_array().map(|corner| DVec3::from(mesh.vertices[corner as usize]));
            let system = DMat3::from_cols(b - a, c - a, -direction);
            let [u, v, t] = (system.inverse() * (origin - a)).to_array();
            let inside = u.min(v).min(1.0 - u - v).min(t - f64::from(ray.t_min)).min(f64::from(ray.t_max) - t);
            if inside.abs() < DOUBT {
                return None;
            } else if inside > 0.0 {
                let (uv, front_face) = (Vec2::new(u as f32, v as f32), system.determinant() > 0.0);
                hits.push(Hit {
                    t: t as f32,
                    uv,
                    instance,
                    id: placed.id,
                    primitive,
                    found: true,
                    is_box: false,
                    front_face,
                });
            }
        }
    }
    hits.sort_by(|a, b| a.t.total_cmp(&b.t));
    hits.windows(2).all(|pair| f64::from(pair[1].t - pair[0].t) > DOUBT).then_some(hits)
}

/// They must be the same but for rounding.
#[track_caller]
pub fn expect_hits(found: Vec<Hit>, wanted: impl IntoIterator<Item = Hit>) -> Tested {
    let wanted: Vec<_> = wanted.into_iter().collect();
    let snap = |(at, found): (usize, Hit)| match wanted.get(at) {
        Some(&Hit { t, uv, .. }) if (found.t - t).abs() < 5e-4 && found.uv.abs_diff_eq(uv, 2e-3) => {
            Hit { t, uv, ..found }
        }
        _ => found,
    };
    expect::all(found.into_iter().enumerate().map(snap).collect(), wanted.clone())
}

/// A few meshes, and more instances than one node holds: turned, stretched, mirrored and masked.
pub fn random_world(rng: &mut fastrand::Rng) -> (Vec<Mesh>, Vec<Instance>) {
    let instance = |k: u32| {
        let scale = (1.0 + 0.5 * point(rng)) * if k.is_multiple_of(3) { -1.0 } else { 1.0 };
        let transform =
            Mat4::from_scale_rotation_translation(scale, Quat::from_scaled_axis(2.0 * point(rng)), 2.0 * point(rng));
        Instance { id: 1000 + k, mask: 1 << (k % 8) | 1, ..placed(k.saturating_sub(1).min(2), transform) }
    };
    let instances = (0..12).map(instance).collect();
    ([150, 37, 6].map(|len| Mesh::random(rng, len)).into(), instances)
}

/// Rays whose hits are beyond doubt, and those hits.
pub fn random_rays(
    rng: &mut fastrand::Rng,
    (meshes, instances): &(Vec<Mesh>, Vec<Instance>),
    mask: u32,
    len: usize,
) -> (Vec<Ray>, Vec<Vec<Hit>>) {
    let ray = |k: u32| {
        let (origin, target) =
            (3.0 * point(rng), instances[k as usize % 3].transform.transform_point3(0.7 * point(rng)));
        let (t_min, t_max) = [(0.0, f32::INFINITY), (0.8, 1.2), (-2.0, 1.0)][rng.usize(..3)];
        let ray = Ray { origin, t_min, direction: target - origin, t_max };
        Some((ray, every_hit(meshes, instances, ray, mask)?))
    };
    (0..).filter_map(ray).take(len).unzip()
}

/// Random rays must find in `scene` what they would in `world`, and a good share of them something.
pub fn expect_world(
    rng: &mut fastrand::Rng,
    trace: impl Fn(&[Ray]) -> Tested<Vec<Hit>>,
    world: &(Vec<Mesh>, Vec<Instance>),
    mask: u32,
) -> Tested {
    let (rays, hits) = random_rays(rng, world, mask, 100);
    expect::same(hits.iter().filter(|hits| !hits.is_empty()).count() > 10, true)?;
    expect_hits(trace(&rays)?, rays.iter().zip(hits).map(|(&ray, hits)| hits.first().copied().unwrap_or(miss(ray))))
}
