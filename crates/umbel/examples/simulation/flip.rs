//! A column of water collapses in a tank, by FLIP: `cargo run --release --example flip -- [OUT] [CELLS]`.
//!
//! Particles carry the water, and a staggered grid keeps it incompressible (Zhu and Bridson, 2005). The tank is 2 m by 1 m,
//! and `CELLS` cells high.

use umbel::{algorithms::*, prelude::*};

const GRAVITY: f32 = 9.81;
/// The share of its own velocity that a particle keeps. The rest is the grid's, which damps noise.
const FLIP: f32 = 0.95;
/// The water's width and height at the start.
const COLUMN: Vec2 = Vec2::new(0.4, 0.7);
const SECONDS: f32 = 1.3;

#[derive(Clone, Copy, Debug, Default, Value)]
#[repr(C)]
struct Particle {
    position: Vec2,
    velocity: Vec2,
}

/// A cell keeps the velocities of its left and bottom faces.
#[derive(Clone, Copy, Debug, Default, Value)]
#[repr(C)]
struct Faces {
    velocity: Vec2,
    before: Vec2,
    weight: Vec2,
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(u32)]
enum Cell {
    Air,
    Water,
    Wall,
}

/// The four faces across `axis` that lie round a position, in cells, each with its weight.
#[callable]
fn stencil(position: Float2, axis: usize) -> [(Int2, Float); 4] {
    let offset = if axis == 0 { Vec2::new(0.0, 0.5) } else { Vec2::new(0.5, 0.0) };
    let p = position - offset;
    let base = p.floor().cast::<i32>();
    let f = p - p.floor();
    [
        (base, (1.0 - f.x) * (1.0 - f.y)),
        (base + int2(1, 0), f.x * (1.0 - f.y)),
        (base + int2(0, 1), (1.0 - f.x) * f.y),
        (base + int2(1, 1), f.x * f.y),
    ]
}

#[kernel]
fn clear(faces: &mut Array2<Faces>, cells: &mut Array2<Cell>) {
    let at = dispatch_id().xy();
    let size = cells.shape();
    faces[at] = Faces::default();
    let border = at.x == 0 || at.y == 0 || at.x == size.x - 1 || at.y == size.y - 1;
    cells[at] = if border { Cell::Wall } else { Cell::Air };
}

/// `h` is the width of a cell.
#[kernel]
fn scatter(particles: &[Particle], faces: &mut Array2<Faces>, cells: &mut Array2<Cell>, h: f32) {
    let p = particles[dispatch_id().x];
    cells[(p.position / h).cast::<u32>()] = Cell::Water;
    for axis in unroll(0..2) {
        for (at, w) in stencil(p.position / h, axis) {
            faces[at].velocity[axis].fetch_add(w * p.velocity[axis]);
            faces[at].weight[axis].fetch_add(w);
        }
    }
}

#[kernel]
fn accelerate(faces: &mut Array2<Faces>, cells: &Array2<Cell>, dt: f32) {
    let at = dispatch_id().xy();
    let mut f = faces[at];
    f.before = f.velocity / f.weight.max(Vec2::splat(1e-9));
    f.velocity = f.before - Vec2::new(0.0, GRAVITY) * dt;
    // Water slides along a wall, but does not cross it.
    for (axis, step) in UVec2::AXES.into_iter().enumerate() {
        if (cells[at] == Cell::Wall) != (cells[at.saturating_sub(step)] == Cell::Wall) {
            f.velocity[axis] = 0.0;
        }
    }
    faces[at] = f;
}

#[callable]
fn divergence(faces: &Array2<Faces>, at: UInt2) -> Float {
    faces[at + UVec2::X].velocity.x - faces[at].velocity.x + faces[at + UVec2::Y].velocity.y - faces[at].velocity.y
}

/// One colour of a red-black over-relaxation.
#[kernel]
fn relax(faces: &mut Array2<Faces>, cells: &Array2<Cell>, colour: u32, omega: f32) {
    let at = dispatch_id().xy();
    if (at.x + at.y) % 2 != colour || cells[at] != Cell::Water {
        return;
    }
    let open = |cell: UInt2| if cells[cell] == Cell::Wall { 0.0 } else { 1.0 };
    let (left, right) = (open(at - UVec2::X), open(at + UVec2::X));
    let (below, above) = (open(at - UVec2::Y), open(at + UVec2::Y));
    let push = omega * divergence(faces, at) / (left + right + below + above);
    faces[at].velocity.x += left * push;
    faces[at].velocity.y += below * push;
    faces[at + UVec2::X].velocity.x -= right * push;
    faces[at + UVec2::Y].velocity.y -= above * push;
}

#[kernel]
fn gather(particles: &mut [Particle], faces: &Array2<Faces>, speeds: &mut [f32], h: f32, dt: f32) {
    let i = dispatch_id().x;
    let p = &mut particles[i];
    let (mut now, mut before) = (Vec2::ZERO, Vec2::ZERO);
    for axis in unroll(0..2) {
        for (at, w) in stencil(p.position / h, axis) {
            now[axis] += w * faces[at].velocity[axis];
            before[axis] += w * faces[at].before[axis];
        }
    }
    p.velocity = now + FLIP * (p.velocity - before);
    let far = (faces.shape().cast::<f32>() - 1.001) * h;
    p.position = (p.position + now * dt).clamp(Float2::splat(1.001 * h), far);
    speeds[i] = p.velocity.length();
}

#[kernel]
fn draw(particles: &[Particle], picture: &mut Image2d<Float4>, h: f32) {
    let p = particles[dispatch_id().x];
    let colour = float3(0.02, 0.15, 0.6).lerp(Vec3::ONE, (p.velocity.length() / 5.0).min(1.0));
    let size = picture.size().cast::<i32>();
    let centre = ((p.position - h) * size.y as f32).cast::<i32>();
    for dy in -1..=1 {
        for dx in -1..=1 {
            let pixel = int2(centre.x + dx, size.y - 1 - centre.y + dy);
            picture.write(pixel.clamp(IVec2::ZERO, size - 1), colour.extend(1.0));
        }
    }
}

fn energy(particles: &[Particle]) -> f32 {
    particles.iter().map(|p| 0.5 * p.velocity.length_squared() + GRAVITY * p.position.y).sum()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = std::env::args().nth(1).unwrap_or("flip.png".into());
    let n: usize = std::env::args().nth(2).map_or(Ok(64), |n| n.parse())?;
    if n < 16 {
        return Err("the tank must be at least 16 cells high".into());
    }
    // The outermost cells are the walls.
    let (shape, h) = ([2 * n + 2, n + 2], 1.0 / n as f32);

    // Four particles to a cell.
    let mut start = Vec::new();
    for x in 0..(2.0 * COLUMN.x / h) as usize {
        for y in 0..(2.0 * COLUMN.y / h) as usize {
            let position = (Vec2::new(x as f32, y as f32) * 0.5 + 1.25) * h;
            start.push(Particle { position, velocity: Vec2::ZERO });
        }
    }

    let device = Device::best()?;
    println!("{} particles on {}", start.len(), device.info().name);
    let particles = device.buffer_from(&start)?;
    let speeds = device.buffer::<f32>(start.len())?;
    let faces = device.array::<Faces, 2>(shape)?;
    let cells = device.array::<Cell, 2>(shape)?;
    let (clear, scatter, accelerate, relax, gather, draw) =
        device.compile_all((clear, scatter, accelerate, relax, gather, draw))?;
    let mut fastest = Reduce::new(&device, Operator::max())?;

    let (mut time, mut steps) = (0.0, 0);
    while time < SECONDS {
        // No particle may cross more than one cell in a step.
        let dt = (h / fastest.run(&speeds)?.max(1.0)).min(0.005);
        clear.dispatch(shape, &faces, &cells)?;
        scatter.dispatch(particles.len(), &particles, &faces, &cells, h)?;
        accelerate.dispatch(shape, &faces, &cells, dt)?;
        for sweep in 0..4 * n {
            relax.dispatch(shape, &faces, &cells, sweep as u32 % 2, 1.9)?;
        }
        gather.dispatch(particles.len(), &particles, &faces, &speeds, h, dt)?;
        time += dt;
        steps += 1;
    }

    let picture = device.image(Format::Rgba8Srgb, [1024, 512])?;
    picture.fill([25u8, 25, 38, 255])?;
    draw.dispatch(particles.len(), &particles, &picture, h)?;
    picture.save(&out)?;

    let end = particles.to_vec()?;
    let wet = cells.to_vec()?.iter().filter(|&&cell| cell == Cell::Water).count();
    let (energy, volume) = (energy(&end) / energy(&start), 4.0 * wet as f32 / start.len() as f32);
    let reach = end.iter().map(|p| p.position.x).fold(0.0, f32::max);
    println!("after {steps} steps the energy is {energy:.2} of what it was, and the volume {volume:.2}");
    assert!((0.3..1.0).contains(&energy) && (0.7..1.3).contains(&volume) && reach > 1.9);
    Ok(())
}
