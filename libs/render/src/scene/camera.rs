//! Where a scene is seen from.

use std::f32::consts::PI;

use serde::{Deserialize, Serialize};
use umbel_lang::prelude::*;
use umbel_runtime::Result;

use super::Scene;
use crate::{require, stored::one};

/// How far a [`Camera`] sees up and down.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Projection {
    /// Rays spread from a point, with this angle from the picture's top to its bottom, in radians.
    Perspective(f32),
    /// Rays are parallel, with this distance from the picture's top to its bottom.
    Orthographic(f32),
}

/// A pinhole or a parallel view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Camera {
    /// What its file calls it.
    pub name: String,
    /// From its own space, where it looks along -z with y up, to the world. Any scale is ignored.
    #[serde(with = "one")]
    pub transform: Mat4,
    /// How far it sees up and down.
    pub projection: Projection,
    /// The width over the height that it is meant for. A picture of another shape shows all of that, and more.
    pub aspect: Option<f32>,
    /// It sees nothing nearer than this along its axis.
    pub near: f32,
    /// Nor anything farther than this.
    pub far: f32,
}

impl Camera {
    /// A camera at `eye` that looks at `target`, with y up.
    pub fn new(eye: Vec3, target: Vec3, projection: Projection) -> Self {
        let back = (eye - target).normalize_or_zero();
        let right = Vec3::Y.cross(back).normalize_or(Vec3::X);
        let transform = Mat4::from_mat3_translation(Mat3::from_cols(right, back.cross(right), back), eye);
        Self { name: String::new(), transform, projection, aspect: None, near: 0.0, far: f32::INFINITY }
    }

    /// Its right, up and back directions.
    pub(crate) fn axes(&self) -> Mat3 {
        let Mat3 { x_axis, y_axis, z_axis } = Mat3::from_mat4(self.transform);
        let back = z_axis.normalize_or_zero();
        let up = y_axis.reject_from_normalized(back).normalize_or_zero();
        Mat3::from_cols(up.cross(back) * x_axis.dot(up.cross(back)).signum(), up, back)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { transform, projection, aspect, near, far, .. } = *self;
        require!(transform.is_finite(), "its transform is not finite");
        require!(self.axes().determinant().abs() > 0.5, "its transform gives it no direction");
        match projection {
            Projection::Perspective(angle) => {
                require!(angle > 0.0 && angle < PI, "its field of view must lie between 0 and π, not {angle}");
            }
            Projection::Orthographic(height) => {
                require!(height > 0.0 && height.is_finite(), "its height must be positive and finite, not {height}");
            }
        }
        require!(aspect.is_none_or(|aspect| aspect > 0.0 && aspect.is_finite()), "its aspect ratio is not positive");
        require!(near.is_finite() && near < far, "its near plane, {near}, is not before its far plane, {far}");
        Ok(())
    }
}

impl Scene {
    /// A camera that shows the whole scene in a picture of this size, from the front and a little above and right.
    pub fn framing(&self, [width, height]: [u32; 2]) -> Camera {
        const FIELD_OF_VIEW: f32 = 0.5;
        const MARGIN: f32 = 1.08;
        let [low, high] = self.bounds().filter(|[low, high]| low != high).unwrap_or([Vec3::NEG_ONE, Vec3::ONE]);
        let (centre, size) = ((low + high) / 2.0, high - low);
        // What is flat is seen more nearly face on.
        let is_flat = size.cmplt(Vec3::splat(0.05 * size.max_element()));
        let towards = match (is_flat.x, is_flat.y, is_flat.z) {
            (_, false, true) => Vec3::new(0.1, 0.1, 1.0),
            (false, true, false) => Vec3::new(0.1, 1.4, 1.0),
            (true, _, false) => Vec3::new(1.0, 0.1, 0.3),
            _ => Vec3::new(0.3, 0.28, 1.0),
        };
        let projection = Projection::Perspective(FIELD_OF_VIEW);
        let axes = Camera::new(towards, Vec3::ZERO, projection).axes();
        let slopes = Vec2::new(width.max(1) as f32 / height.max(1) as f32, 1.0) * (FIELD_OF_VIEW / 2.0).tan() / MARGIN;
        let needed = |corner: Vec3| {
            let seen = axes.transpose() * (corner - centre);
            seen.z + (seen.truncate().abs() / slopes).max_element()
        };
        let distance = self.corners().map(needed).fold(size.length() * 0.55, f32::max);
        let transform = Mat4::from_mat3_translation(axes, centre + axes.z_axis * distance);
        Camera { transform, ..Camera::new(towards, Vec3::ZERO, projection) }
    }
}
