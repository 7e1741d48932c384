//! Two snowballs collide above a ring of jelly, by the material point method in its moving least squares form (Hu and
//! others, 2018): `cargo run --release --example mpm`.

#[path = "../gui/show.rs"]
mod show;

use umbel::{prelude::*, window::Camera};

/// The cells at each side of the grid that are wall.
const BORDER: u32 = 3;

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Particle {
    velocity: Vec3,
    /// The gradient of the velocity.
    affine: Mat3,
    /// The elastic part of the deformation.
    strain: Mat3,
    /// The ratio of volumes that packing has made for good.
    packing: f32,
    is_snow: u32,
}

/// A particle's place among the nodes of a grid over the unit cube.
#[derive(Clone, Copy, DeviceValue)]
struct Stencil {
    first: UInt3,
    /// From that node to the particle, in cells.
    offset: Float3,
}

impl Stencil {
    fn new(position: Float3, cells: UInt) -> Self {
        let at = position * cells.cast::<f32>() + BORDER as f32;
        let first = (at - 0.5).cast::<u32>();
        Self { first, offset: at - first.cast::<f32>() }
    }

    /// Each of its 27 nodes, with the weight and the cells from the particle to it.
    fn nodes(self) -> Vec<(UInt3, Float, Float3)> {
        let f = self.offset;
        let weights = [0.5 * (1.5 - f).powi(2), 0.75 - (f - 1.0).powi(2), 0.5 * (f - 0.5).powi(2)];
        let node = |(x, y, z): (usize, usize, usize)| {
            let step = UVec3::new(x as u32, y as u32, z as u32);
            (self.first + step, weights[x].x * weights[y].y * weights[z].z, step.as_vec3() - f)
        };
        (0..27).map(|k| node((k / 9, k / 3 % 3, k % 3))).collect()
    }
}

/// Deforms each particle, and hands its momentum and its stress to the grid, whose w is the mass.
#[kernel(fast_math)]
fn scatter(dt: Float, cells: UInt, positions: &[Vec3], particles: &mut [Particle], grid: &mut Array3<Vec4>) {
    let i = dispatch_id().x;
    let mut p = particles[i];
    let (u, mut stretch, v) = ((Float3x3::IDENTITY + p.affine * dt) * p.strain).svd();
    let mut stiffness = 28.0;
    if p.is_snow != 0 {
        // Snow gives way under a small strain, and hardens as it is packed.
        let elastic = stretch.clamp(0.975, 1.0065);
        p.packing = (p.packing * stretch.element_product() / elastic.element_product()).clamp(0.6, 20.0);
        stretch = elastic;
        stiffness = 130.0 * (10.0 * (1.0 - p.packing)).exp().min(3.0);
    }
    p.strain = u * Float3x3::from_diagonal(stretch) * v.transpose();
    particles[i] = p;

    // The fixed corotated model, with a Poisson's ratio of 0.2.
    let volume = stretch.element_product();
    let principal = stiffness * (0.833 * (stretch - 1.0) * stretch + 0.278 * (volume - 1.0) * volume);
    let stress = u * Float3x3::from_diagonal(principal) * u.transpose();
    let push = p.affine / cells as f32 - stress * (4.0 * dt * cells as f32);
    for (node, weight, offset) in Stencil::new(positions[i], cells).nodes() {
        let share = (p.velocity + push * offset).extend(1.0) * weight;
        for axis in 0..4usize {
            grid[node][axis].fetch_add(share[axis]);
        }
    }
}

/// Turns momentum into velocity, with gravity and rough walls, and leaves the grid empty for the next step.
#[kernel]
fn update_grid(dt: Float, grid: &mut Array3<Vec4>, velocities: &mut Array3<Vec3>) {
    let node = dispatch_id();
    let sum = grid[node];
    if sum.w > 0.0 {
        let mut velocity = sum.xyz() / sum.w - float3(0.0, 9.81 * dt, 0.0);
        let blocked =
            node.cmple(BORDER) & velocity.cmplt(0.0) | (node + BORDER + 1).cmpge(grid.shape()) & velocity.cmpgt(0.0);
        let lost = select(blocked, velocity, Float3::ZERO);
        velocity -= lost;
        velocities[node] = velocity * (1.0 - 0.5 * lost.length() / (velocity.length() + 1e-9)).max(0.0);
        grid[node] = Vec4::ZERO;
    }
}

#[kernel(fast_math)]
fn gather(dt: Float, cells: UInt, velocities: &Array3<Vec3>, positions: &mut [Vec3], particles: &mut [Particle]) {
    let i = dispatch_id().x;
    let (mut velocity, mut affine) = (Float3::ZERO, Float3x3::ZERO);
    for (node, weight, offset) in Stencil::new(positions[i], cells).nodes() {
        velocity += velocities[node] * weight;
        affine += Float3x3::from_outer_product(velocities[node] * weight, offset);
    }
    particles[i].velocity = velocity;
    particles[i].affine = affine * (4.0 * cells as f32);
    positions[i] = (positions[i] + velocity * dt).saturate();
}

fn main() -> std::process::ExitCode {
    show::run("Snow and jelly", |mut show| {
        let (device, mut rng, cells) = (show.device.clone(), fastrand::Rng::with_seed(1), show.detail(56));
        let (mut positions, mut particles, mut colours) = (Vec::new(), Vec::new(), Vec::new());
        let snowballs = [
            (Vec3::new(0.2, 0.42, 0.53), Vec3::new(2.0, 0.9, 0.0)),
            (Vec3::new(0.8, 0.46, 0.47), Vec3::new(-2.0, 0.7, 0.0)),
        ];
        // Eight particles to a cell, each at a random place in its eighth.
        let side = 2 * cells;
        for index in 0..side.pow(3) {
            let corner = UVec3::new(index / side / side, index / side % side, index % side).as_vec3();
            let position = (corner + Vec3::new(rng.f32(), rng.f32(), rng.f32())) / side as f32;
            let from_ring = Mat3::from_rotation_x(0.3) * (position - Vec3::new(0.5, 0.17, 0.5));
            let in_ring = (from_ring.x.hypot(from_ring.z) - 0.17).hypot(from_ring.y) < 0.06;
            let snowball = snowballs.iter().find(|(centre, _)| centre.distance(position) < 0.105);
            if in_ring || snowball.is_some() {
                let (velocity, is_snow) = snowball.map_or((Vec3::ZERO, 0), |&(_, velocity)| (velocity, 1));
                positions.push(position);
                particles.push(Particle {
                    velocity,
                    affine: Mat3::ZERO,
                    strain: Mat3::IDENTITY,
                    packing: 1.0,
                    is_snow,
                });
                let jelly = Vec3::new(0.85, 0.03, 0.12).lerp(Vec3::new(0.95, 0.4, 0.02), 0.5 + from_ring.x / 0.46);
                colours.push(if in_ring {
                    jelly
                } else if velocity.x > 0.0 {
                    Vec3::splat(0.95)
                } else {
                    Vec3::new(0.3, 0.62, 0.95)
                });
            }
        }
        let (positions, particles) = (device.buffer_from(&positions)?, device.buffer_from(&particles)?);
        let (colours, shape) = (device.buffer_from(&colours)?, [(cells + 2 * BORDER + 1) as usize; 3]);
        let (grid, velocities) = (device.array(shape)?, device.array(shape)?);
        let (scatter, update_grid, gather) =
            (device.compile(scatter)?, device.compile(update_grid)?, device.compile(gather)?);

        // It runs at half speed. In one step, sound in packed snow crosses less than half a cell.
        let steps = cells * 2 / 5;
        let dt = 0.5 * show::FRAME_TIME / steps as f32;
        let step = || {
            scatter.dispatch(positions.len(), dt, cells, &positions, &particles, &grid)?;
            update_grid.dispatch(shape, dt, &grid, &velocities)?;
            gather.dispatch(positions.len(), dt, cells, &velocities, &positions, &particles)
        };
        let mut camera = Camera::new(Vec3::new(0.85, 0.72, 1.75), Vec3::new(0.5, 0.24, 0.5));
        while show.advance(|_| (0..steps).try_for_each(|_| step()))? {
            show.draw(&mut camera, |drawing| drawing.points(&positions, 0.4 / cells as f32, &colours))?;
            show.save_particles(&positions)?;
        }
        Ok(())
    })
}
