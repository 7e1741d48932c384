//! The samples of the manual's first pages.

use umbel::prelude::*;

use crate::twice::device;

#[callable]
fn to_srgb(x: Float) -> Float {
    if x <= 0.0031308 { 12.92 * x } else { 1.055 * x.powf(1.0 / 2.4) - 0.055 }
}

#[kernel]
fn fill(image: &mut Image2d<Float4>) {
    let coord = dispatch_id().xy();
    let rg = coord.cast::<f32>() / dispatch_size().xy().cast::<f32>();
    image.write(coord, float4(to_srgb(rg.x), to_srgb(rg.y), 1.0, 1.0));
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Particle {
    position: Vec3,
    velocity: Vec3,
    alive: bool,
}

#[kernel]
fn advance(particles: &mut [Particle], dt: Float, substeps: UInt) {
    let i = dispatch_id().x;
    let mut p = particles[i];
    if !p.alive {
        return;
    }
    for _ in 0..substeps {
        p.velocity.y -= 9.8 * dt;
        p.position += p.velocity * dt;
        if p.position.y < 0.0 {
            p.alive = false;
            break;
        }
    }
    particles[i] = p;
}

#[kernel]
fn diffuse(u: &Array2<f32>, next: &mut Array2<f32>) {
    let at = dispatch_id().xy() + 1;
    let around = u[[at.x - 1, at.y]] + u[[at.x + 1, at.y]] + u[[at.x, at.y - 1]] + u[[at.x, at.y + 1]];
    next[at] = u[at] + 0.2 * (around - 4.0 * u[at]);
}

#[test]
fn the_gradient() -> umbel::Result<()> {
    let device = device();
    let image = device.image::<Float4>(Format::Rgba8Unorm, [4, 2])?;
    device.compile(fill)?.dispatch([4, 2], &image)?;
    let pixels = image.to_vec::<[u8; 4]>()?;
    assert_eq!([pixels[0], pixels[1], pixels[7]], [[0, 0, 255, 255], [137, 0, 255, 255], [225, 188, 255, 255]]);
    Ok(())
}

#[test]
fn the_particles() -> umbel::Result<()> {
    let device = device();
    let particle = |y, alive| Particle { position: Vec3::Y * y, velocity: Vec3::X, alive };
    let particles = device.buffer_from(&[particle(9.0, true), particle(0.002, true), particle(1.0, false)])?;
    device.compile(advance)?.dispatch(particles.len(), &particles, 0.01, 8)?;
    let moved: Vec<_> = particles.to_vec()?.iter().map(|p| ((p.position.x * 100.0).round(), p.alive)).collect();
    assert_eq!(moved, [(8.0, true), (2.0, false), (0.0, false)]);
    Ok(())
}

#[test]
fn the_grid() -> umbel::Result<()> {
    let device = device();
    let u = device.array_from([3, 4], &[0.0, 5.0, 0.0, 0.0, 0.0, 0.0, 10.0, 0.0, 0.0, 0.0, 0.0, 0.0])?;
    let next = device.array([3, 4])?;
    device.compile(diffuse)?.dispatch([1, 2], &u, &next)?;
    assert_eq!(next.to_vec()?[4..8], [0.0, 3.0, 2.0, 0.0]);
    Ok(())
}
