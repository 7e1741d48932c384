//! A cloth of masses and springs falls over a ball: `cargo run --release --example cloth`. Hold W for wind, and press R to
//! drop it again.

mod show;

use umbel::{
    prelude::*,
    window::{Camera, KeyCode},
};

const SIDE: f32 = 1.5;
const BALL: Vec3 = Vec3::new(0.0, 0.6, 0.0);
const RADIUS: f32 = 0.3;
/// The nodes that springs join a node to, both ways: along the threads, across them, and past one node against bending.
const SPRINGS: [(IVec2, f32); 6] = [
    (IVec2::new(1, 0), 1.0),
    (IVec2::new(0, 1), 1.0),
    (IVec2::new(1, 1), 0.03),
    (IVec2::new(1, -1), 0.03),
    (IVec2::new(2, 0), 0.03),
    (IVec2::new(0, 2), 0.03),
];

#[kernel]
fn spread(positions: &mut Array2<Vec3>, velocities: &mut Array2<Vec3>, colours: &mut Array2<Vec3>) {
    let at = dispatch_id().xy();
    let across = at.cast::<f32>() / (dispatch_size().xy() - 1).cast::<f32>() - 0.5;
    positions[at] = float3(across.x * SIDE + 0.02, 1.0 + 0.004 * (23.0 * across.x * across.y).sin(), across.y * SIDE);
    velocities[at] = Vec3::ZERO;
    let stripes = (across * 50.0).cos().smoothstep(-0.3, 0.3);
    let gingham = float3(0.92, 0.88, 0.8).lerp(Vec3::new(0.85, 0.2, 0.14), stripes.max_element());
    colours[at] = gingham.lerp(Vec3::new(0.55, 0.02, 0.03), stripes.min_element());
}

#[callable]
fn normal(positions: &Array2<Vec3>, at: UInt2) -> Float3 {
    let (low, high) = (at.max(1u32) - 1, (at + 1).min(positions.shape() - 1));
    (positions[[at.x, high.y]] - positions[[at.x, low.y]])
        .cross(positions[[high.x, at.y]] - positions[[low.x, at.y]])
        .normalize()
}

/// The springs are as stiff as a step of `dt` allows.
#[kernel(fast_math)]
fn pull(dt: Float, wind: Float3, positions: &Array2<Vec3>, velocities: &Array2<Vec3>, next: &mut Array2<Vec3>) {
    let (at, shape) = (dispatch_id().xy(), positions.shape());
    let (position, mut velocity, facing) = (positions[at], velocities[at], normal(positions, at));
    let mut change = (facing * (2.0 * facing.dot(wind - velocity)) - Vec3::Y * 9.81) * dt;
    for (step, strength) in SPRINGS.into_iter().flat_map(|(step, strength)| [(step, strength), (-step, strength)]) {
        let other = (at.cast::<i32>() + step).cast::<u32>();
        if other.cmplt(shape).all() {
            let offset = positions[other] - position;
            let stretch = offset.length() - step.as_vec2().length() * SIDE / (shape.x - 1) as f32;
            let (along, parting) = (offset.normalize(), velocities[other] - velocity);
            change += along * (strength * (0.3 * stretch / dt + 0.05 * parting.dot(along))) + parting * 0.002;
        }
    }
    velocity += change;

    // The ball and the floor stop motion into them, with friction.
    let away = position - BALL;
    for (gap, outward) in [(away.length() - RADIUS, away.normalize()), (position.y, Vec3::Y.lift())] {
        let closing = -velocity.dot(outward);
        if gap < 0.008 && closing > 0.0 {
            velocity += outward * closing;
            velocity *= (1.0 - 0.6 * closing / (velocity.length() + 1e-9)).max(0.0);
        }
    }
    next[at] = velocity;
}

#[kernel]
fn move_on(dt: Float, velocities: &Array2<Vec3>, positions: &mut Array2<Vec3>) {
    let at = dispatch_id().xy();
    positions[at] += velocities[at] * dt;
}

#[kernel]
fn find_normals(positions: &Array2<Vec3>, normals: &mut Array2<Vec3>) {
    let at = dispatch_id().xy();
    normals[at] = normal(positions, at);
}

fn main() -> std::process::ExitCode {
    show::run("Cloth", |mut show| {
        let (device, side) = (show.device.clone(), show.detail(96));
        let shape = [side as usize; 2];
        let nodes = || device.array::<Vec3, 2>(shape);
        let (positions, normals, colours, velocities) = (nodes()?, nodes()?, nodes()?, [nodes()?, nodes()?]);
        let (spread, pull) = (device.compile(spread)?, device.compile(pull)?);
        let (move_on, find_normals) = (device.compile(move_on)?, device.compile(find_normals)?);
        spread.dispatch(shape, &positions, &velocities[0], &colours)?;

        let squares = (0..side * (side - 1)).filter(|node| node % side < side - 1);
        let triangles =
            squares.flat_map(|node| [[0, 1, side], [side, 1, side + 1]].map(|steps| node + UVec3::from(steps)));
        let (triangles, ball) = (device.buffer_from(&triangles.collect::<Vec<_>>())?, device.buffer_from(&[BALL])?);

        let steps = side / 2 * 2;
        let dt = show::FRAME_TIME / steps as f32;
        let frame = |show: &show::Show| {
            let wind = if show.input.is_key_down(KeyCode::KeyW) { Vec3::new(3.5, 0.5, -1.0) } else { Vec3::ZERO };
            (0..steps as usize).try_for_each(|step| {
                pull.dispatch(shape, dt, wind, &positions, &velocities[step % 2], &velocities[1 - step % 2])?;
                move_on.dispatch(shape, dt, &velocities[1 - step % 2], &positions)
            })
        };
        let mut camera = Camera::new(Vec3::new(1.0, 1.35, 2.05), Vec3::new(0.0, 0.47, 0.0));
        while show.advance(frame)? {
            if show.input.was_pressed(KeyCode::KeyR) {
                spread.dispatch(shape, &positions, &velocities[0], &colours)?;
            }
            find_normals.dispatch(shape, &positions, &normals)?;
            show.draw(&mut camera, |drawing| {
                drawing.points(&ball, RADIUS, Vec3::new(0.03, 0.2, 0.42))?;
                drawing.mesh(&positions.flatten()?, &triangles, Some(&normals.flatten()?), &colours.flatten()?)
            })?;
            show.save_particles(&positions.flatten()?)?;
        }
        Ok(())
    })
}
