//! Finds the throw that bounces a ball to a target, by differentiating 1,000 steps of simulation on a tape:
//! `cargo run --release --example throw` writes `throw.png`.

mod drawing;

use drawing::Stroke;
use umbel::prelude::*;

const STEPS: usize = 1000;
const ROUNDS: u32 = 100;
const DT: f32 = 0.002;
const START: Vec2 = Vec2::new(0.0, 1.5);
const TARGET: Vec2 = Vec2::new(7.0, 1.2);
/// The tape's bytes. Keeping every step would take about six times as many.
const BUDGET: u64 = 2048;

#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Ball {
    position: Vec2,
    velocity: Vec2,
}

#[kernel]
fn launch(velocity: &[Vec2], ball: &mut [Ball]) {
    ball[0].position = START;
    ball[0].velocity = velocity[0];
}

/// Gravity, drag in a head wind, and springy ground.
#[kernel]
fn advance(ball: &mut [Ball]) {
    let (position, velocity) = (ball[0].position, ball[0].velocity);
    let airspeed = velocity - Vec2::new(-2.0, 0.0);
    let mut acceleration = float2(0.0, -9.8) - 0.03 * airspeed.length() * airspeed;
    if position.y < 0.0 {
        acceleration.y -= position.y * (2000.0 - 60.0 * velocity.y);
    }
    ball[0].velocity += acceleration * DT;
    ball[0].position += ball[0].velocity * DT;
}

#[kernel]
fn miss(ball: &[Ball], loss: &mut [f32]) {
    loss[0] = ball[0].position.distance_squared(TARGET);
}

fn main() -> umbel::Result<()> {
    let device = Device::best()?;
    let (launch, advance, miss) = (device.compile(launch)?, device.compile(advance)?, device.compile(miss)?);
    let velocity = device.buffer_from(&[Vec2::new(2.0, 4.0)])?;
    let (ball, loss) = (device.buffer::<Ball>(1)?, device.buffer(1)?);
    let mut adam = Optimiser::adam_with(&velocity, 0.15, [0.7, 0.999], 1e-8)?;

    let stroke = |from: Vec2, to: Vec2, colour, radius| {
        let [from, to] = [from, to].map(|point| point * 0.19 + Vec2::new(0.1, 0.15));
        Stroke { from, to, colour, radius }
    };
    let mut strokes = vec![
        stroke(Vec2::new(-1.0, 0.0), Vec2::new(9.0, 0.0), Vec3::splat(0.3), 0.002),
        stroke(TARGET, TARGET, Vec3::new(0.9, 0.2, 0.1), 0.02),
    ];
    for round in 0..=ROUNDS {
        let mut tape = Tape::with_budget(&device, BUDGET);
        tape.watch(&velocity)?;
        launch.record(&mut tape, 1, &velocity, &ball)?;
        let mut path = vec![START];
        for step in 1..=STEPS {
            advance.record(&mut tape, 1, &ball)?;
            if [0, 5, 10, 20, ROUNDS].contains(&round) && step % 5 == 0 {
                path.push(ball.to_vec()?[0].position);
            }
        }
        miss.record(&mut tape, 1, &ball, &loss)?;
        if round % 25 == 0 {
            println!(
                "round {round:3}: a throw at {:.3} misses by {:.4}",
                velocity.to_vec()?[0],
                loss.to_vec()?[0].sqrt()
            );
        }
        adam.step(&tape.backward(&loss)?.of(&velocity)?)?;
        let colour = if round == ROUNDS { Vec3::new(0.1, 0.3, 0.8) } else { Vec3::splat(0.8) };
        strokes.extend(path.windows(2).map(|pair| stroke(pair[0], pair[1], colour, 0.002)));
    }
    assert!(loss.to_vec()?[0].sqrt() < 0.01, "the last throw misses");
    drawing::draw(&device, &strokes, "throw.png")
}
