//! Hangs a cloth of springs by its corners with Newton's method. Only a spring's energy is written out; its gradient
//! and Hessian are derived. `cargo run --release --example newton_cloth` writes `newton_cloth.png`.

mod drawing;

use drawing::Stroke;
use umbel::prelude::*;

const SIDE: usize = 20;
const UNKNOWNS: usize = 3 * SIDE * SIDE;
/// How far from the diagonal the Hessian has entries.
const BAND: usize = 3 * (SIDE + 2);
const PINS: [usize; 4] = [0, SIDE - 1, SIDE * (SIDE - 1), SIDE * SIDE - 1];
const WEIGHT: f32 = 0.002;

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Spring {
    ends: UVec2,
    length: f32,
    stiffness: f32,
}

/// A spring's energy and its derivatives by the vector between its ends.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Expansion {
    energy: f32,
    gradient: Vec3,
    hessian: [Vec3; 3],
}

#[kernel]
fn expand(points: &[Vec3], springs: &[Spring], expansions: &mut [Expansion]) {
    let i = dispatch_id().x;
    let spring = springs[i];
    // It stiffens as it stretches, as thread does.
    let energy = |span: Float3| {
        let strain = span.length() / spring.length - 1.0;
        spring.stiffness * spring.length * ((4.0 * strain).cosh() - 1.0) / 16.0
    };
    let span = points[spring.ends.x] - points[spring.ends.y];
    let columns = hessian(energy, span);
    expansions[i].energy = energy(span);
    expansions[i].gradient = gradient(energy, span);
    expansions[i].hessian = [columns[0], columns[1], columns[2]];
}

/// The cloth's energy near one shape. Entry `k` of a row of the Hessian lies `k` to the left of the diagonal.
struct Model {
    energy: f64,
    gradient: Vec<f64>,
    hessian: Vec<[f64; BAND]>,
}

fn assemble(points: &[Vec3], springs: &[Spring], expansions: &[Expansion]) -> Model {
    let mut model = Model { energy: 0.0, gradient: vec![0.0; UNKNOWNS], hessian: vec![[0.0; BAND]; UNKNOWNS] };
    for (index, point) in points.iter().enumerate().filter(|(index, _)| !PINS.contains(index)) {
        model.energy += f64::from(WEIGHT * point.y);
        model.gradient[3 * index + 1] += f64::from(WEIGHT);
    }
    for (spring, expansion) in springs.iter().zip(expansions) {
        model.energy += f64::from(expansion.energy);
        let ends = [(spring.ends.x as usize, 1.0), (spring.ends.y as usize, -1.0)].into_iter();
        let free = ends.filter(|(end, _)| !PINS.contains(end));
        let unknowns: Vec<_> = free.flat_map(|(end, sign)| [0, 1, 2].map(|axis| (3 * end + axis, sign))).collect();
        for &(row, sign) in &unknowns {
            model.gradient[row] += sign * f64::from(expansion.gradient[row % 3]);
            for &(column, other) in unknowns.iter().filter(|(column, _)| *column <= row) {
                model.hessian[row][row - column] += sign * other * f64::from(expansion.hessian[column % 3][row % 3]);
            }
        }
    }
    model
}

/// Solves `(hessian + damping) step = -gradient` by Cholesky's method, unless the matrix is not positive.
fn newton_step(model: &Model, damping: f64) -> Option<Vec<f64>> {
    let (mut factor, mut step) = (model.hessian.clone(), vec![0.0; UNKNOWNS]);
    let near = |row: usize| row.saturating_sub(BAND - 1);
    for row in 0..UNKNOWNS {
        for column in near(row)..=row {
            let known: f64 = (near(row)..column).map(|k| factor[row][row - k] * factor[column][column - k]).sum();
            let rest = factor[row][row - column] - known;
            factor[row][row - column] = if column < row { rest / factor[column][0] } else { (rest + damping).sqrt() };
        }
        let known: f64 = (near(row)..row).map(|k| factor[row][row - k] * step[k]).sum();
        step[row] = (-model.gradient[row] - known) / factor[row][0];
    }
    for row in (0..UNKNOWNS).rev() {
        step[row] /= factor[row][0];
        (near(row)..row).for_each(|k| step[k] -= factor[row][row - k] * step[row]);
    }
    step.iter().all(|value| value.is_finite()).then_some(step)
}

fn main() -> umbel::Result<()> {
    let grid = || (0..SIDE * SIDE).map(|index| (index % SIDE, index / SIDE));
    let mut points: Vec<_> = grid().map(|(x, z)| Vec3::new(x as f32, 0.0, z as f32) / (SIDE - 1) as f32).collect();
    let mut springs = vec![];
    for (x, z) in grid() {
        for ([a, b], stiffness) in [([0, 1], 1.0), ([0, SIDE], 1.0), ([0, SIDE + 1], 0.01), ([1, SIDE], 0.01)] {
            if x + (a + b) % SIDE < SIDE && z + b / SIDE < SIDE {
                let ends = [a, b].map(|offset| z * SIDE + x + offset);
                let length = points[ends[0]].distance(points[ends[1]]);
                springs.push(Spring { ends: ends.map(|end| end as u32).into(), length, stiffness });
            }
        }
    }

    let device = Device::best()?;
    let (expand, on_device) = (device.compile(expand)?, device.buffer_from(&springs)?);
    let expansions = device.buffer(springs.len())?;
    let model_at = |points: &[Vec3]| {
        expand.dispatch(springs.len(), &device.buffer_from(points)?, &on_device, &expansions)?;
        Ok::<_, umbel::Error>(assemble(points, &springs, &expansions.to_vec()?))
    };
    // Damping keeps the steps going downhill while the Hessian is not yet positive, and then fades.
    let (mut model, mut damping) = (model_at(&points)?, 0.1);
    for round in 0.. {
        assert!(round < 200, "the cloth has not come to rest");
        let force = model.gradient.iter().fold(0.0, |most: f64, force| most.max(force.abs())) / f64::from(WEIGHT);
        println!("round {round:3}: energy {:.6}, greatest force {force:.1e} of a point's weight", model.energy);
        if force < 5e-3 {
            break;
        }
        damping *= 4.0;
        let Some(step) = newton_step(&model, damping / 4.0) else { continue };
        let moves = step.chunks(3).map(|step| DVec3::from_slice(step).as_vec3());
        let moved: Vec<_> = points.iter().zip(moves).map(|(point, step)| point + step).collect();
        let next = model_at(&moved)?;
        if next.energy < model.energy + 1e-7 {
            (points, model, damping) = (moved, next, damping / 12.0);
        }
    }

    let project = |end: u32| {
        let point = points[end as usize];
        Vec2::new(0.12 + 0.95 * point.x + 0.4 * point.z, 0.52 + point.y + 0.4 * point.z - 0.1 * point.x)
    };
    let stroke = |spring: &Spring| {
        let strain = points[spring.ends.x as usize].distance(points[spring.ends.y as usize]) / spring.length - 1.0;
        let colour = Vec3::new(0.1, 0.3, 0.8).lerp(Vec3::new(0.9, 0.2, 0.1), (strain * 6.0).clamp(0.0, 1.0));
        Stroke { from: project(spring.ends.x), to: project(spring.ends.y), colour, radius: 0.0015 }
    };
    drawing::draw(
        &device,
        &springs.iter().filter(|spring| spring.stiffness == 1.0).map(stroke).collect::<Vec<_>>(),
        "newton_cloth.png",
    )
}
