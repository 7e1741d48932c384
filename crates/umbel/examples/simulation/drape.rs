//! A cloth falls on a model, in implicit steps: `cargo run --release --example drape -- --model bunny.ply`.
//!
//! Each step solves `(M + h D + h² K) v' = M v + h f` for the new velocities (Baraff and Witkin, 1998). The matrix has a
//! block of 3 x 3 for each two nodes that a spring joins, so its places are sorted once and then only refilled.

mod model;
#[path = "../gui/show.rs"]
mod show;

use umbel::{
    geometry::{Surface, SurfaceTree},
    prelude::*,
    sparse::{Preconditioner, Solver, SparseMatrix},
    window::Camera,
};

const WIDTH: f32 = 1.4;
const THICKNESS: f32 = 0.014;
const FRICTION: f32 = 0.7;
const STEPS: u32 = 3;
const STEP: f32 = show::FRAME_TIME / STEPS as f32;
/// Each node has the mass 1, and these springs in each of four directions: to stretch, to shear and to bend.
const SPRINGS: [(IVec2, f32); 3] = [(IVec2::new(1, 0), 1.0), (IVec2::new(1, 1), 0.005), (IVec2::new(2, 0), 0.0003)];
/// A node's triplets: one for each spring, and its own.
const BLOCKS: u32 = 4 * SPRINGS.len() as u32 + 1;

fn springs() -> impl Iterator<Item = (IVec2, f32)> {
    SPRINGS.into_iter().flat_map(|(step, share)| [step, step.perp(), -step, -step.perp()].map(|step| (step, share)))
}

/// This thread's node moved by `step`, or itself if that is past the edge.
#[callable]
fn neighbour(step: Int2) -> UInt {
    let (own, side) = (dispatch_id().xy(), dispatch_size().x);
    let other = own + step.cast::<u32>();
    let at = select(other.max_element() < side, other, own);
    at.y * side + at.x
}

#[kernel]
fn spread(positions: &mut [Vec3], colours: &mut [Vec3], rows: &mut [u32], columns: &mut [u32]) {
    let (node, place) = (neighbour(IVec2::ZERO), dispatch_id().xy().cast::<f32>() / (dispatch_size().x - 1) as f32);
    positions[node] = Quat::from_rotation_y(0.5).lift() * float3(place.x - 0.5, 0.0, place.y - 0.5) * WIDTH
        + Vec3::new(0.2, 1.1, -0.1);
    let stripes = ((place * 10.99).cast::<u32>() % 2).element_sum() as f32;
    colours[node] = Vec3::new(0.9, 0.85, 0.78).lift().lerp(Vec3::new(0.6, 0.02, 0.03), (0.5 * stripes).sqrt());
    for (step, k) in springs().map(|spring: (IVec2, f32)| spring.0).chain([IVec2::ZERO]).zip(0u32..) {
        rows[node * BLOCKS + k] = node;
        columns[node * BLOCKS + k] = neighbour(step);
    }
}

/// A block is symmetric, so its columns serve as its rows.
#[callable]
fn set_block(blocks: &mut [f32], index: UInt, block: Float3x3) {
    for k in 0..9u32 {
        blocks[index * 9 + k] = block[k / 3][k % 3];
    }
}

#[callable]
fn velocity_of(velocities: &[f32], node: UInt) -> Float3 {
    float3(velocities[3 * node], velocities[3 * node + 1], velocities[3 * node + 2])
}

/// What a surface at this gap adds to a node's block and to its momentum, if the node would reach it in this step.
#[callable]
fn contact(gap: Float, normal: Float3, velocity: Float3) -> (Float3x3, Float3) {
    const FIRMNESS: f32 = 30.0;
    let (escape, along) = ((THICKNESS - gap) / STEP, Float3x3::from_outer_product(normal, normal));
    let push = escape.min(0.3) - velocity.dot(normal);
    if push <= 0.0 {
        return (Float3x3::ZERO, Float3::ZERO);
    }
    let drag = FRICTION * FIRMNESS * push.min(0.02) / ((velocity - along * velocity).length() + 0.01);
    (along * FIRMNESS + (Float3x3::IDENTITY - along) * drag, normal * (FIRMNESS * escape.min(0.3)))
}

#[kernel]
fn linearise(model: &Surface, positions: &[Vec3], velocities: &[f32], blocks: &mut [f32], momenta: &mut [f32]) {
    let (node, side) = (neighbour(IVec2::ZERO), dispatch_size().x as f32);
    let (position, velocity) = (positions[node], velocity_of(velocities, node));
    let mut own = Float3x3::IDENTITY * (1.0 + 1.5 * STEP);
    let mut momentum = velocity + Vec3::NEG_Y * (9.81 * STEP);
    for ((step, share), k) in springs().zip(0u32..) {
        let other = neighbour(step);
        let mut block = Float3x3::ZERO;
        if other != node {
            let (offset, stiffness) = (positions[other] - position, 300.0 * side * side * share);
            let (rest, length) = (step.as_vec2().length() * WIDTH / (side - 1.0), offset.length().max(1e-9));
            let along = Float3x3::from_outer_product(offset / length, offset / length);
            // A squeezed spring's sideways stiffness is negative. Without it the matrix stays definite.
            block = (along + (Float3x3::IDENTITY - along) * (1.0 - rest / length).max(0.0)) * (stiffness * STEP * STEP);
            momentum += offset * (stiffness * STEP * (1.0 - rest / length));
        }
        own = own + block;
        set_block(blocks, node * BLOCKS + k, block * -1.0);
    }

    let floor = contact(position.y, Vec3::Y, velocity);
    let mut obstacle = (Float3x3::ZERO, Float3::ZERO);
    let closest = model.closest_point(position, 0.1);
    if closest.found {
        let sign = select(model.winding_number(position) > 0.5, -1.0, 1.0);
        obstacle = contact(sign * closest.distance, sign * (position - closest.point).normalize_or_zero(), velocity);
    }
    set_block(blocks, node * BLOCKS + BLOCKS - 1, own + floor.0 + obstacle.0);
    momentum += floor.1 + obstacle.1;
    for axis in 0..3u32 {
        momenta[3 * node + axis] = momentum[axis];
    }
}

#[kernel]
fn move_on(velocities: &[f32], positions: &mut [Vec3]) {
    positions[dispatch_id().x] += velocity_of(velocities, dispatch_id().x) * STEP;
}

#[kernel]
fn find_normals(positions: &[Vec3], normals: &mut [Vec3]) {
    let across = |step: IVec2| positions[neighbour(step)] - positions[neighbour(-step)];
    normals[neighbour(IVec2::ZERO)] = across(IVec2::Y).cross(across(IVec2::X)).normalize_or_zero();
}

fn main() -> std::process::ExitCode {
    show::run_with("Drape", |mut show, model: model::Model| {
        let (device, side) = (show.device.clone(), show.detail(80));
        let model = model.load(&device, 1.0, Vec3::ZERO)?;
        let vertices = device.buffer_from(&model.vertices)?;
        let indices = device.buffer_from(&model.triangles)?;
        let tree = SurfaceTree::new(&vertices, &indices)?;

        let (shape, nodes, triplets) = ([side; 2], (side * side) as usize, (side * side * BLOCKS) as usize);
        let (positions, normals, colours) = (device.buffer(nodes)?, device.buffer(nodes)?, device.buffer(nodes)?);
        let (rows, columns, blocks) =
            (device.buffer(triplets)?, device.buffer(triplets)?, device.buffer(9 * triplets)?);
        let (velocities, momenta) = (device.buffer(3 * nodes)?, device.buffer(3 * nodes)?);
        device.compile(spread)?.dispatch(shape, &positions, &colours, &rows, &columns)?;
        let matrix = SparseMatrix::from_triplets([3 * nodes; 2], [3, 3], &rows, &columns, &blocks)?;
        let mut solver = Solver::cg(&device);
        (solver.preconditioner, solver.tolerance) = (Preconditioner::BlockJacobi(3), 1e-3);

        let (linearise, move_on, find_normals) =
            (device.compile(linearise)?, device.compile(move_on)?, device.compile(find_normals)?);
        let step = |_| {
            linearise.dispatch(shape, &tree, &positions, &velocities, &blocks, &momenta)?;
            matrix.refill(&blocks)?;
            solver.solve(&matrix, &momenta, &velocities)?;
            move_on.dispatch(nodes, &velocities, &positions)
        };
        let squares = (0..side * (side - 1)).filter(|node| node % side < side - 1);
        let triangles =
            squares.flat_map(|node| [[0, side, 1], [1, side, side + 1]].map(|steps| node + UVec3::from(steps)));
        let triangles = device.buffer_from(&triangles.collect::<Vec<_>>())?;
        let mut camera = Camera::new(Vec3::new(-1.2, 1.2, 2.0), Vec3::new(0.0, 0.48, 0.0));
        while show.advance(|_| (0..STEPS).try_for_each(step))? {
            find_normals.dispatch(shape, &positions, &normals)?;
            show.draw(&mut camera, |drawing| {
                drawing.mesh(&vertices, &indices, None, Vec3::new(0.25, 0.4, 0.55))?;
                drawing.mesh(&positions, &triangles, Some(&normals), &colours)
            })?;
            show.save_particles(&positions)?;
        }
        Ok(())
    })
}
