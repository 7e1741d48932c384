//! An unbiased path tracer for every device; `docs/renderer.md` is the manual. It uses only what every user has of the
//! runtime and the language.
//!
//! ```no_run
//! use umbel_render::{Environment, Renderer, Scene, Settings};
//!
//! # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
//! let (mut scene, warnings) = Scene::load("teapot.glb")?;
//! if !scene.has_light() {
//!     scene.environment = Environment::sky();
//! }
//! let film = Renderer::new(device, &scene, &Settings::new([800, 600]))?.render(0..64)?;
//! film.save("teapot.png", 0.0)?;
//! # Ok(())
//! # }
//! ```
//!
//! `load` makes a [`Scene`] of a file, and `world` puts that on a device. `shading` says how a surface scatters light.
//! Start reading at `path`, which uses them all; `sharing` lets neighbouring pixels use each other's paths.

mod film;
mod job;
mod load;
mod output;
mod path;
mod points;
mod renderer;
mod scene;
mod shading;
mod sharing;
mod stored;
#[cfg(test)]
mod tests;
mod trial;
mod world;

use umbel_formats::{invalid, require, within};

pub use film::{Film, Layer};
pub use renderer::{Renderer, Settings};
pub use scene::{
    Alpha, Camera, Channel, Environment, Light, LightKind, Material, Mesh, Object, Picture, Pixels, Projection, Scene,
    Texture,
};
