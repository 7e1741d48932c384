//! The column of water that the dam break's examples let fall.

use umbel::{
    DeviceKind,
    physics::{Fluid, FluidSettings},
    prelude::*,
};

use crate::show::{FRAME_TIME, Show};

pub const TANK: Vec3 = Vec3::new(1.6, 0.8, 0.6);
const COLUMN: Vec3 = Vec3::new(0.45, 0.6, 0.4);

pub struct Water {
    /// Between the particles at rest.
    pub spacing: f32,
    pub positions: Buffer<Vec3>,
    pub velocities: Buffer<Vec3>,
    pub fluid: Fluid<f32>,
    masses: Buffer<f32>,
}

impl Water {
    pub fn new(show: &Show) -> umbel::Result<Self> {
        let device = &show.device;
        let spacing = COLUMN.y / show.detail(if device.info().kind > DeviceKind::Cpu { 36 } else { 24 }) as f32;
        let [x, y, z] = (COLUMN / spacing).round().as_uvec3().to_array();
        let lattice = (0..x * y * z).map(|i| (UVec3::new(i % x, i / x % y, i / x / y).as_vec3() + 0.5) * spacing);
        let positions = device.buffer_from(&lattice.collect::<Vec<_>>())?;
        let len = positions.len();
        let masses = device.buffer_from(&vec![1000.0 * spacing.powi(3); len])?;

        let mut settings = FluidSettings::water(spacing.into(), 2.5);
        settings.walls = [DVec3::ZERO, TANK.as_dvec3().with_y(f64::INFINITY)];
        Ok(Self {
            spacing,
            positions,
            velocities: device.buffer(len)?,
            fluid: Fluid::new(device, len, &settings)?,
            masses,
        })
    }

    /// Moves on by one frame.
    pub fn advance(&mut self) -> umbel::Result<()> {
        self.fluid.advance(&self.positions, &self.velocities, &self.masses, FRAME_TIME.into())
    }
}
