//! Saves the Rust half of `tests/test_twins.py` in a folder. Each kernel there must give the same optimised IR.
//!
//! Python's `a[i] += x` reads `a[i]` before `x`, and Rust's after it, so here that is written out.

#![allow(clippy::assign_op_pattern, reason = "see above")]

use std::path::PathBuf;

use umbel::{SavedKernel, prelude::*};

#[kernel]
fn saxpy(a: Float, x: &[f32], y: &mut [f32]) {
    let i = dispatch_id().x;
    y[i] = y[i] + a * x[i];
}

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

#[kernel(fast_math)]
fn escape(points: &[Vec2], counts: &mut [u32], limit: UInt) {
    let i = dispatch_id().x;
    let c = points[i];
    let mut x = 0.0;
    let mut y = 0.0;
    let mut count = 0;
    while count < limit && x * x + y * y <= 4.0 {
        (x, y) = (x * x - y * y + c.x, 2.0 * x * y + c.y);
        count += 1;
    }
    counts[i] = count;
}

#[kernel]
fn attract(positions: &[Vec3], pulls: &mut [Vec3]) {
    let i = dispatch_id().x;
    let own = positions[i];
    let mut pull = Float3::ZERO;
    for j in 0..positions.len() {
        if j == i {
            continue;
        }
        let d = positions[j] - own;
        pull += d * (d.dot(d) + 0.001).rsqrt().powi(3);
    }
    pulls[i] = pull;
}

#[kernel]
fn mean(values: &[f64], out: &mut [f64]) {
    let mut sum: Double = 0.0;
    for j in (1..values.len()).step_by(2).rev() {
        sum += values[j] * 0.1;
    }
    out[0] = sum;
}

#[kernel]
fn atomics(values: &[u32], bins: &mut [u32], particles: &mut [Particle]) {
    let i = dispatch_id().x;
    let old = bins[values[i] >> 24].fetch_add(1);
    particles[old].position.x.fetch_max(1.5);
    bins[0].compare_exchange(old, 7);
}

#[kernel(block_size = 64)]
fn block_sum(values: &[f32], sums: &mut [f32]) {
    let t = thread_id().x;
    let mut tile = shared::<f32>(64);
    tile[t] = values[dispatch_id().x];
    for half in [32u32, 16, 8, 4, 2, 1] {
        barrier();
        if t < half {
            tile[t] = tile[t] + tile[t + half];
        }
    }
    if t == 0 {
        sums[block_id().x] = tile[0];
    }
}

#[kernel]
fn warps(values: &mut [Vec2], masks: &mut [u64]) {
    let i = dispatch_id().x;
    let v = values[i];
    values[i] = warp_sum(v) + warp_shuffle_xor(v, 1u32);
    masks[i] = warp_ballot(v.x > 0.0) ^ warp_match(lane_id() % 3);
}

#[kernel]
fn hash(values: &mut [u64]) {
    let i = dispatch_id().x;
    let h = values[i];
    let h = (h ^ h >> 33) * 0xff51_afd7_ed55_8ccd;
    let low = (h as u32).rotate_left(5u32).extract_bits(3u32, 9u32).saturating_add(h.count_ones());
    values[i] = h.widening_mul(h).1 + low as u64;
}

#[kernel]
fn shade(normals: &[Vec3], light: Float3, out: &mut [u32]) {
    let i = dispatch_id().x;
    let n = normals[i].normalize();
    let bent = light.refract(n, 0.75).cross(light.reflect(n));
    let colour = bent.clamp(0.0, 1.0).lerp(n.zyx(), 0.25).smoothstep(0.1, 0.9);
    out[i] = pack_unorm4x8(select(n.cmplt(0.0), -colour, colour).extend(bent.length()));
}

#[kernel]
fn deform(gradients: &mut [Mat3], points: &mut [Vec3], turn: FloatQuat) {
    let i = dispatch_id().x;
    let f = gradients[i];
    let (u, sigma, v) = f.svd();
    gradients[i] = u * Float3x3::from_diagonal(sigma.max(0.5)) * v.transpose() * f.determinant();
    points[i] = turn.slerp(FloatQuat::IDENTITY, 0.5) * (f.inverse() * points[i]);
}

#[kernel]
fn solve(systems: &[Mat<f32, 5, 5>], sides: &mut [[f32; 5]]) {
    let i = dispatch_id().x;
    let a = systems[i];
    sides[i] = a * a.solve(sides[i]);
}

#[kernel]
fn descend(points: &mut [Vec2], rate: Float) {
    let i = dispatch_id().x;
    let p = points[i];
    let slope = gradient(|q: Float2| (q.x * q.y).sin() + q.length(), p);
    let (_, change) = jvp(|x: Float| to_srgb(x), p.x, 1.0);
    points[i] = p - rate * slope * change;
}

#[callable]
fn bounce(position: &mut Float, speed: Float) -> (Float, Bool) {
    if *position >= 0.0 {
        return (speed, Bool::ZERO);
    }
    *position = -*position;
    (speed * -0.5, Bool::ONE)
}

#[kernel]
fn references(heights: &mut [f32], speeds: &mut [f32]) {
    let i = dispatch_id().x;
    let mut height = heights[i];
    let (speed, has_bounced) = bounce(&mut height, speeds[i]);
    if has_bounced {
        heights[i] = height;
        speeds[i] = speed;
    }
}

#[kernel]
fn arrays(keys: &[u32], weights: [f32; 4], out: &mut [f32]) {
    let count = keys.len();
    let mut sums = [0.0; 8];
    for j in 0..count {
        let key = keys[j];
        sums[key % 8] = sums[key % 8] + weights[key >> 3] * [1.0, 2.0, 4.0][key % 3];
    }
    out[0] = sums[dispatch_id().x];
}

#[derive(Clone, Copy, Value)]
#[repr(u32)]
#[allow(dead_code, reason = "only the device makes them")]
enum Shape {
    Nothing,
    Ball { radius: f32 },
    Brick { is_hollow: bool, size: Vec3, density: f64 },
}

#[kernel]
fn volumes(shapes: &mut [Shape]) {
    let i = dispatch_id().x;
    let volume = match shapes[i] {
        ShapeExpr::Brick { size, .. } => size.element_product(),
        _ => 0.0,
    };
    let (is_hollow, density) = (volume > 1.0, volume as f64);
    shapes[i] = ShapeExpr::Brick { is_hollow, size: Float3::splat(volume), density };
}

#[kernel]
fn textures(image: &Image2d<Float4>, slots: &Bindless, samplers: &[Sampler], out: &mut [Vec4]) {
    let i = dispatch_id().x;
    let chosen = samplers[i];
    let uv = slots.buffer::<Vec2>(i % 4)[i];
    let near = image.sample(Sampler::new(Filter::Linear, Address::Repeat), uv);
    out[i] = near + slots.image::<Float4>(i).sample_level(chosen, uv, 1.5);
}

#[derive(Resources)]
struct Scene {
    particles: Soa<Particle>,
    packed: Bytes,
    scale: Float,
}

#[kernel]
fn groups(scene: &mut Scene) {
    let i = dispatch_id().x;
    let p = scene.packed.load::<Particle>(i * 28);
    scene.particles[i].velocity = p.position * scene.scale;
    scene.packed.store::<u16>(i * 2, scene.particles.len() as u16);
}

#[kernel]
fn rays(scene: &Accel, origins: &[Vec3], hits: &mut [Hit]) {
    let i = dispatch_id().x;
    let ray = RayExpr::new(origins[i], float3(0.0, 0.0, 1.0));
    if scene.any_hit(ray, 1) {
        return;
    }
    let query = scene.query(ray, 0xff);
    while query.proceed() {
        if query.candidate().uv.x > 0.5 {
            query.commit();
        }
    }
    hits[i] = query.hit();
}

#[kernel]
fn messages(values: &[i32]) {
    let value = values[dispatch_id().x];
    assert!(value != 3, "{value:>4} is {:.2}", value as f32);
}

fn main() -> umbel::Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).unwrap_or_default());
    macro_rules! save {
        ($($kernel:ident)*) => { $(SavedKernel::new($kernel)?.save(folder.join(stringify!($kernel)))?;)* };
    }
    save! {
        saxpy fill advance diffuse escape attract mean atomics block_sum warps hash shade deform solve descend references
        arrays volumes textures groups rays messages
    }
    Ok(())
}
