//! Meshes and fields, for every device; `docs/geometry.md` is the manual.
//!
//! ```
//! use umbel_geometry::{Mesh, Surface, SurfaceTree};
//! use umbel_lang::prelude::*;
//!
//! #[kernel]
//! fn depths(surface: &Surface, points: &[Vec3], out: &mut [f32]) {
//!     let i = dispatch_id().x;
//!     out[i] = surface.signed_distance(points[i], f32::INFINITY);
//! }
//!
//! # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
//! let mesh = Mesh::load("bunny.ply")?;
//! let tree = SurfaceTree::new(&device.buffer_from(&mesh.vertices)?, &device.buffer_from(&mesh.triangles)?)?;
//! let (points, out) = (device.buffer_from(&[Vec3::ZERO])?, device.buffer(1)?);
//! device.compile(depths)?.dispatch(1, &tree, &points, &out)
//! # }
//! ```
//!
//! `surface` reads the trees that rays use, through the runtime's untyped layer; start reading there. The rest uses
//! only what every user has.

mod files;
mod marching;
mod noise;
mod sampling;
mod surface;

pub use files::Mesh;
pub use marching::MarchingCubes;
pub use noise::{curl_noise, gradient_noise};
pub use sampling::{trilinear, trilinear_corners};
pub use surface::{Closest, Overlaps, Surface, SurfaceTree};
