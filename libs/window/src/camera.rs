//! Where a scene is seen from.

use umbel_lang::prelude::*;

/// A camera that circles a point, with y up.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Camera {
    /// The point that it looks at.
    pub target: Vec3,
    /// How far it is from that. Nothing nearer than a hundredth of this is drawn.
    pub distance: f32,
    /// Its angle about y, in radians. At 0 it looks along -z.
    pub yaw: f32,
    /// Its angle above the horizon, in radians.
    pub pitch: f32,
    /// The angle from the picture's top to its bottom, in radians.
    pub field_of_view: f32,
}

impl Camera {
    /// A camera at `eye` that looks at `target`.
    pub fn new(eye: Vec3, target: Vec3) -> Self {
        let away = eye - target;
        let (yaw, pitch) = (away.x.atan2(away.z), away.y.atan2(away.x.hypot(away.z)));
        Self { target, distance: away.length(), yaw, pitch, field_of_view: 35f32.to_radians() }
    }

    /// Its position.
    pub fn eye(&self) -> Vec3 {
        self.target - self.axes().z_axis * self.distance
    }

    /// The picture's right, down and forward directions, as columns.
    pub fn axes(&self) -> Mat3 {
        Mat3::from_rotation_y(self.yaw)
            * Mat3::from_rotation_x(-self.pitch)
            * Mat3::from_diagonal(Vec3::new(1.0, -1.0, -1.0))
    }

    /// Follows the mouse: the left button orbits, the right or the middle one pans, and the wheel zooms.
    #[cfg(feature = "winit")]
    pub fn control(&mut self, input: &crate::Input) {
        use std::f32::consts::{FRAC_PI_2, PI};

        use crate::MouseButton;

        let drag = input.motion() / input.size()[1].max(1) as f32;
        if input.is_button_down(MouseButton::Left) {
            self.yaw -= drag.x * PI;
            self.pitch = (self.pitch + drag.y * PI).clamp(-FRAC_PI_2, FRAC_PI_2);
        } else if input.is_button_down(MouseButton::Right) || input.is_button_down(MouseButton::Middle) {
            self.target -= self.axes() * drag.extend(0.0) * (2.0 * self.distance * (0.5 * self.field_of_view).tan());
        }
        self.distance = (self.distance * 0.9f32.powf(input.scroll())).clamp(1e-9, 1e9);
    }
}
