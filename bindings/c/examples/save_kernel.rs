//! Saves the kernel that `advance.c` runs: `cargo run -p umbel-c --example save_kernel -- advance.umbel`.

use umbel::{SavedKernel, Variant, prelude::*};

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Particle {
    position: Vec3,
    velocity: Vec3,
}

#[kernel]
fn advance(particles: &mut [Particle], dt: Float) {
    let i = dispatch_id().x;
    let mut particle = particles[i];
    particle.velocity.y -= 10.0 * dt;
    particle.position += particle.velocity * dt;
    particles[i] = particle;
}

/// Saves it with code for every processor of this architecture.
pub fn save(path: &std::path::Path) -> umbel::Result<()> {
    let mut saved = SavedKernel::new(advance)?;
    saved.precompile("cpu", &Variant::new())?;
    saved.save(path)
}

fn main() -> umbel::Result<()> {
    save(std::env::args_os().nth(1).unwrap_or("advance.umbel".into()).as_ref())
}
