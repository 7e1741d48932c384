//! Steps a 2D fluid by the material point method: float atomics scattered over a grid.

use umbel::prelude::*;

use crate::job::Job;

const DT: f32 = 1e-4;
const STIFFNESS: f32 = 400.0;
const GRAVITY: f32 = 9.8;
/// The thickness of the walls, in nodes.
const WALL: u32 = 3;

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Particle {
    position: Vec2,
    velocity: Vec2,
    /// The gradient of the velocity around it.
    affine: Mat2,
    /// Its volume over its volume at rest.
    volume: f32,
}

#[derive(Clone, Copy, Default, Value)]
#[repr(C)]
struct Node {
    momentum: Vec2,
    mass: f32,
}

/// The nine nodes around a position, each with its weight and its offset from the position.
fn neighbourhood(position: Float2, grid: Float) -> [(UInt2, Float, Float2); 9] {
    let base = (position * grid - 0.5).floor();
    let f = position * grid - base;
    let w = [0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5)];
    std::array::from_fn(|n| {
        let step = UVec2::new(n as u32 / 3, n as u32 % 3);
        (base.cast::<u32>() + step, w[n / 3].x * w[n % 3].y, (step.as_vec2() - f) / grid)
    })
}

#[kernel(fast_math)]
fn scatter(particles: &[Particle], nodes: &mut Array2<Node>, grid: Float) {
    let p = particles[dispatch_id().x];
    let pressure = 4.0 * DT * STIFFNESS * grid * grid * (p.volume - 1.0);
    let affine = p.affine - Float2x2::from_diagonal(Float2::splat(pressure));
    for (node, weight, offset) in neighbourhood(p.position, grid) {
        let momentum = weight * (p.velocity + affine * offset);
        nodes[node].momentum.x.fetch_add(momentum.x);
        nodes[node].momentum.y.fetch_add(momentum.y);
        nodes[node].mass.fetch_add(weight);
    }
}

/// The speed along one axis that the walls allow at a node.
#[callable]
fn confine(speed: Float, at: UInt, grid: UInt) -> Float {
    if at < WALL {
        speed.max(0.0)
    } else if at >= grid - WALL {
        speed.min(0.0)
    } else {
        speed
    }
}

#[kernel(fast_math)]
fn update(nodes: &Array2<Node>, velocity: &mut Array2<Vec2>) {
    let (at, grid) = (dispatch_id().xy(), dispatch_size().x);
    let node = nodes[at];
    let mut u = if node.mass > 0.0 { node.momentum / node.mass } else { float2(0.0, 0.0) };
    u.y -= GRAVITY * DT;
    velocity[at] = float2(confine(u.x, at.x, grid), confine(u.y, at.y, grid));
}

#[kernel(fast_math)]
fn gather(particles: &mut [Particle], velocity: &Array2<Vec2>, grid: Float) {
    let i = dispatch_id().x;
    let mut p = particles[i];
    let mut v = Vec2::ZERO;
    let mut moment = Mat2::ZERO;
    for (node, weight, offset) in neighbourhood(p.position, grid) {
        let share = weight * velocity[node];
        v += share;
        moment += Float2x2::from_outer_product(share, offset);
    }
    p.velocity = v;
    p.affine = moment * (4.0 * grid * grid);
    p.position += DT * v;
    p.volume *= 1.0 + DT * p.affine.trace();
    particles[i] = p;
}

pub fn run(job: &Job) -> anyhow::Result<()> {
    let (device, n, grid, steps): (_, usize, usize, u32) =
        (&job.device, job.param("n")?, job.param("grid")?, job.param("steps")?);
    let at_rest = |(position, velocity)| Particle { position, velocity, affine: Mat2::ZERO, volume: 1.0 };
    let start: Vec<_> = job.vectors("x")?.into_iter().zip(job.vectors("v")?).map(at_rest).collect();
    let (start, particles) = (device.buffer_from(&start)?, device.buffer(n)?);
    let (nodes, velocity) = (device.array([grid, grid])?, device.array([grid, grid])?);
    job.time_with_reset(
        || particles.copy_from(&start),
        || device.compile_all((scatter, gather, update)),
        |(scatter, gather, update)| {
            (0..steps).try_for_each(|_| {
                nodes.fill(Node::default())?;
                scatter.dispatch(n, &particles, &nodes, grid as f32)?;
                update.dispatch(nodes.shape(), &nodes, &velocity)?;
                gather.dispatch(n, &particles, &velocity, grid as f32)
            })
        },
    )?;
    let particles = particles.to_vec()?;
    job.output("x_out", &[n, 2], particles.iter().flat_map(|p| p.position.to_array()))?;
    job.output("v_out", &[n, 2], particles.iter().flat_map(|p| p.velocity.to_array()))?;
    job.output("j_out", &[n], particles.iter().map(|p| p.volume))
}
