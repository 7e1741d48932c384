//! Smoothed-particle hydrodynamics.

mod density;
mod fluid;
mod spline;
mod walls;

pub use density::Density;
pub use fluid::{Fluid, FluidSettings};

/// The threads in a block, on a device that has blocks.
const BLOCK: u32 = 256;
