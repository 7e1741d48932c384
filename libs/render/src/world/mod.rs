//! A scene on a device. Each part holds its buffers and knows what the scene uses, and traces only that.

mod distribution;
mod environment;
mod geometry;
mod light_tree;
mod lights;
mod materials;

use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Result};

use self::{geometry::Geometry, lights::Lights, materials::Materials};
pub(crate) use self::{
    geometry::Spot,
    materials::{Appearance, is_upright},
};
use crate::{
    Scene,
    points::{mix, unit},
    shading::Shading,
};

const EVERYTHING: u32 = 0xff;

pub(crate) struct World {
    pub geometry: Geometry,
    pub materials: Materials,
    pub lights: Lights,
}

/// A buffer that a kernel may index with 0 even if there are no values.
fn upload<T: Value>(device: &Device, values: &[T]) -> Result<Buffer<T>> {
    if values.is_empty() { device.buffer(1) } else { device.buffer_from(values) }
}

impl World {
    /// The scene must have been checked.
    pub fn new(device: &Device, scene: &Scene) -> Result<Self> {
        let (geometry, emitters) = Geometry::new(device, scene)?;
        let lights = Lights::new(device, scene, &emitters)?;
        Ok(Self { geometry, materials: Materials::new(device, scene)?, lights })
    }

    /// Whether any shading normal may differ from its triangle's.
    pub fn bends_normals(&self) -> bool {
        self.geometry.has_normals() || self.materials.map_normals()
    }

    pub fn shading(device: &Device, scene: &Scene) -> Result<Shading> {
        Shading::new(device, &materials::used(scene))
    }
}

#[callable]
impl World {
    /// Whether a ray stops at a hit, and does not pass through a hole or, if it `culls`, a back that is not drawn.
    /// `noise` is the ray's own.
    fn stops(&self, hit: HitExpr, culls: Bool, noise: UInt) -> Bool {
        let spot = self.geometry.spot(hit);
        let mut stops = !culls | hit.front_face | self.materials.shows_back(spot.material);
        if self.materials.have_holes {
            stops &= unit(mix(noise + mix(hit.primitive + mix(hit.instance)))) < self.materials.coverage(spot);
        }
        stops
    }

    fn nearest_stop(&self, ray: RayExpr, culls: Bool, noise: UInt) -> HitExpr {
        let query = self.geometry.structure.capture().query(ray, EVERYTHING);
        while query.proceed() {
            if self.stops(query.candidate(), culls, noise) {
                query.commit();
            }
        }
        query.hit()
    }

    /// Only the camera's rays cull, so that a wall with one side still casts a shadow.
    pub fn trace(&self, ray: RayExpr, culls: Bool, noise: UInt) -> HitExpr {
        if self.materials.have_holes {
            return self.nearest_stop(ray, culls, noise);
        }
        let mut hit = self.geometry.structure.capture().closest_hit(ray, EVERYTHING);
        if self.materials.hide_backs && culls && hit.found && !hit.front_face && !self.stops(hit, culls, noise) {
            hit = self.nearest_stop(ray, culls, noise);
        }
        hit
    }

    pub fn is_blocked(&self, ray: RayExpr, noise: UInt) -> Bool {
        let structure = self.geometry.structure.capture();
        if !self.materials.have_holes {
            return structure.any_hit(ray, EVERYTHING);
        }
        let query = structure.query_any(ray, EVERYTHING);
        while query.proceed() {
            if self.stops(query.candidate(), Bool::ZERO, noise) {
                query.commit();
            }
        }
        query.hit().found
    }
}
