//! Lights that have no size, and the light from all round.

use std::f32::consts::{PI, TAU};

use serde::{Deserialize, Serialize};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::{Channel, Object, Picture, Pixels, Scene, check_colour};
use crate::{require, stored::one};

/// Where a [`Light`] shines.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub enum LightKind {
    /// From its position in all directions.
    Point,
    /// From its position in a cone round its direction.
    Spot {
        /// The angle from the axis at which it starts to fade, in radians.
        inner: f32,
        /// The angle at which it ends.
        outer: f32,
    },
    /// In its direction, from infinitely far.
    Directional,
}

/// A light with no size. It casts sharp shadows, and no ray can hit it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Light {
    /// Where it shines.
    pub kind: LightKind,
    /// The irradiance on a surface that faces it, at a distance of 1.
    #[serde(with = "one")]
    pub intensity: Vec3,
    /// Where it is.
    #[serde(with = "one")]
    pub position: Vec3,
    /// Where it points.
    #[serde(with = "one")]
    pub direction: Vec3,
    /// The distance at which it has faded out.
    pub range: f32,
}

impl Light {
    /// A light of infinite range.
    pub fn new(kind: LightKind, intensity: Vec3, position: Vec3, direction: Vec3) -> Self {
        Self { kind, intensity, position, direction, range: f32::INFINITY }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_colour("intensity", self.intensity)?;
        require!(self.position.is_finite(), "its position is not finite");
        require!(self.range > 0.0, "its range must be positive, not {}", self.range);
        require!(self.kind == LightKind::Point || self.direction.try_normalize().is_some(), "it has no direction");
        if let LightKind::Spot { inner, outer } = self.kind {
            require!(inner.is_finite() && outer.is_finite(), "the angles of its cone are not finite");
        }
        Ok(())
    }
}

/// The radiance of rays that leave the scene.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Environment {
    /// The same in all directions.
    Constant(#[serde(with = "one")] Vec3),
    /// By longitude and latitude: +y is the top edge, +x the middle, and +z three quarters of the way across.
    Map(Picture),
}

impl Default for Environment {
    fn default() -> Self {
        Self::Constant(Vec3::ZERO)
    }
}

impl Environment {
    /// A pale sky with a soft sun over the left shoulder of a camera that looks along -z.
    pub fn sky() -> Self {
        let sun = Vec3::new(-0.45, 0.7, 0.55).normalize();
        Self::paint(128, |direction| {
            let above = Vec3::new(0.66, 0.68, 0.72).lerp(Vec3::new(0.3, 0.42, 0.66), direction.y.max(0.0).sqrt());
            let below = Vec3::new(0.27, 0.26, 0.25);
            let disc = ((direction.dot(sun) - 0.975) / 0.012).clamp(0.0, 1.0);
            below.lerp(above, (0.5 + direction.y * 4.0).clamp(0.0, 1.0)) + Vec3::new(17.0, 15.8, 13.6) * disc
        })
    }

    pub(super) fn paint(height: u32, radiance: impl Fn(Vec3) -> Vec3) -> Self {
        let width = 2 * height;
        let pixel = |index: u32| {
            let longitude = (((index % width) as f32 + 0.5) / width as f32 - 0.5) * TAU;
            let (sine, cosine) = (((index / width) as f32 + 0.5) / height as f32 * PI).sin_cos();
            radiance(Vec3::new(sine * longitude.cos(), cosine, sine * longitude.sin())).extend(1.0).to_array()
        };
        Self::Map(Picture {
            size: [width, height],
            pixels: Pixels::Floats((0..width * height).flat_map(pixel).collect()),
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        match self {
            Self::Constant(radiance) => check_colour("radiance", *radiance),
            Self::Map(picture) => picture.check(),
        }
    }
}

impl Scene {
    /// Whether anything lights it. Details that glow in a texture, such as a car's lamps, count only if they give the
    /// scene's whole surface a mean luminance of 0.02.
    pub fn has_light(&self) -> bool {
        const FAINT: f64 = 0.02;
        if self.environment != Environment::default() || self.lights.iter().any(|light| light.intensity != Vec3::ZERO) {
            return true;
        }
        let material = |object: &Object| self.materials.get(object.material);
        let glowing: Vec<_> = self.objects.iter().filter_map(material).filter(|material| material.emits()).collect();
        if glowing.iter().any(|material| !material.textures.contains_key(&Channel::Emission)) {
            return true;
        }
        if glowing.is_empty() || self.check().is_err() {
            return false;
        }
        let (mut area, mut power) = (0.0, 0.0);
        for object in &self.objects {
            let (mesh, material) = (&self.meshes[object.mesh], &self.materials[object.material]);
            // A few of each object's triangles stand for the rest, or a forest would take hours.
            let step = mesh.triangles.len().div_ceil(((1 << 18) / self.objects.len()).max(1)).max(1);
            for triangle in mesh.triangles.iter().step_by(step) {
                let share = f64::from(mesh.area(triangle, &object.transform)) * step as f64;
                area += share;
                if material.emits() {
                    power += share * f64::from(material.glow(mesh, triangle, &self.pictures));
                }
            }
        }
        power > FAINT * area
    }
}
