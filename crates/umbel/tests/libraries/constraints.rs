//! The solver against direct solutions of the same complementarity problems.

#[path = "../../examples/simulation/boxes/world.rs"]
mod world;

use fastrand::Rng;
use umbel::{
    algorithms::Precision,
    lang::bytes,
    physics::{Body, Constraint, Kind, Report, Solver, WORLD},
    prelude::*,
};

use crate::{assert_refused, device, has_f64, is_too_slow};

struct Problem {
    bodies: Vec<Body<f64>>,
    constraints: Vec<Constraint<f64>>,
}

struct Solution {
    bodies: Vec<[DVec3; 2]>,
    impulses: Vec<DVec3>,
    report: Report,
}

impl Problem {
    fn solve<T: Precision>(&self, device: &Device, solver: &mut Solver<T>, start: &[DVec3]) -> umbel::Result<Solution> {
        let body = |body: &Body<f64>| Body::<T> {
            velocity: T::from_dvec3(body.velocity),
            angular_velocity: T::from_dvec3(body.angular_velocity),
            mass: T::from_f64(body.mass),
            inverse_inertia: T::from_dmat3(body.inverse_inertia),
        };
        let constraint = |c: &Constraint<f64>| Constraint::<T> {
            kind: c.kind,
            bodies: c.bodies,
            arms: c.arms.map(T::from_dvec3),
            axes: T::from_dmat3(c.axes),
            target: T::from_dvec3(c.target),
            lower: T::from_dvec3(c.lower),
            upper: T::from_dvec3(c.upper),
            friction: T::from_f64(c.friction),
            compliance: T::from_f64(c.compliance),
        };
        let start =
            (0..self.constraints.len()).map(|index| T::from_dvec3(start.get(index).copied().unwrap_or_default()));
        let bodies = device.buffer_from(&self.bodies.iter().map(body).collect::<Vec<_>>())?;
        let constraints = device.buffer_from(&self.constraints.iter().map(constraint).collect::<Vec<_>>())?;
        let impulses = device.buffer_from(&start.collect::<Vec<_>>())?;
        let report = solver.solve(&bodies, &constraints, &impulses)?;
        let bodies = bodies.to_vec()?.into_iter().map(|body| [body.velocity, body.angular_velocity].map(T::to_dvec3));
        Ok(Solution {
            bodies: bodies.collect(),
            impulses: impulses.to_vec()?.into_iter().map(T::to_dvec3).collect(),
            report,
        })
    }

    /// The bodies' velocities after these impulses, by Newton's laws.
    fn velocities(&self, impulses: &[DVec3]) -> Vec<[DVec3; 2]> {
        let mut velocities: Vec<_> = self.bodies.iter().map(|body| [body.velocity, body.angular_velocity]).collect();
        for (constraint, &impulse) in self.constraints.iter().zip(impulses) {
            for (side, sign) in [(0, -1.0), (1, 1.0)] {
                let (index, push) = (constraint.bodies[side] as usize, sign * (constraint.axes * impulse));
                let Some(body) = self.bodies.get(index).filter(|body| body.mass.is_finite()) else { continue };
                if constraint.kind == Kind::Angular {
                    velocities[index][1] += body.inverse_inertia * push;
                } else {
                    velocities[index][0] += push / body.mass;
                    velocities[index][1] += body.inverse_inertia * constraint.arms[side].cross(push);
                }
            }
        }
        velocities
    }

    /// Alart and Curnier's function, which is zero just where the impulses solve the problem.
    fn violation(&self, impulses: &[f64]) -> Vec<f64> {
        let impulses: Vec<_> = impulses.chunks(3).map(DVec3::from_slice).collect();
        let velocities = self.velocities(&impulses);
        let violation = |(c, &impulse): (&Constraint<f64>, &DVec3)| {
            let [first, second] = [0, 1].map(|side| {
                let [linear, angular] = velocities.get(c.bodies[side] as usize).copied().unwrap_or_default();
                if c.kind == Kind::Angular { angular } else { linear + angular.cross(c.arms[side]) }
            });
            let stepped = impulse - 0.2 * (c.axes.transpose() * (second - first) - c.target + c.compliance * impulse);
            let mut allowed = stepped.clamp(c.lower, c.upper);
            if c.kind == Kind::Contact {
                let sideways = DVec2::new(stepped.y, stepped.z).clamp_length_max(c.friction * allowed.x);
                allowed = DVec3::new(allowed.x, sideways.x, sideways.y);
            }
            (impulse - allowed).to_array()
        };
        self.constraints.iter().zip(&impulses).flat_map(violation).collect()
    }

    /// Finds that zero by a damped Newton's method on the dense system.
    fn solve_directly(&self) -> Vec<DVec3> {
        let len = 3 * self.constraints.len();
        let size = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>().sqrt();
        let moved = |from: &[f64], by: &[f64], scale: f64| -> Vec<f64> {
            from.iter().zip(by).map(|(from, by)| from + scale * by).collect()
        };
        let mut impulses = vec![0.0; len];
        for _ in 0..200 {
            let violation = self.violation(&impulses);
            if size(&violation) < 1e-13 {
                return impulses.chunks(3).map(DVec3::from_slice).collect();
            }
            let mut rows: Vec<_> = violation.iter().map(|&value| [vec![0.0; len], vec![value]].concat()).collect();
            for column in 0..len {
                let mut nudged = impulses.clone();
                nudged[column] += 1e-8;
                for (row, value) in rows.iter_mut().zip(self.violation(&nudged)) {
                    row[column] = (value - row[len]) / 1e-8;
                }
            }
            for column in 0..len {
                let best = (column..len).max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs()));
                rows.swap(column, best.unwrap());
                let pivot = rows[column].clone();
                for (_, row) in rows.iter_mut().enumerate().filter(|&(index, _)| index != column) {
                    *row = moved(row, &pivot, -row[column] / pivot[column]);
                }
            }
            let step: Vec<_> = rows.iter().enumerate().map(|(index, row)| -row[len] / row[index]).collect();
            let mut tries = (0..8).map(|halvings| moved(&impulses, &step, 0.5f64.powi(halvings)));
            let better = tries.find(|tried| size(&self.violation(tried)) < size(&violation));
            impulses = better.unwrap_or_else(|| moved(&impulses, &step, 0.1));
        }
        panic!("Newton's method did not converge");
    }

    /// Constraints of every kind. There are more rows than freedoms, so some softness makes the impulses unique.
    fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let vector = |rng: &mut Rng| DVec3::new(rng.f64(), rng.f64(), rng.f64()) * 2.0 - 1.0;
        let mut body = |index| {
            let turn = DMat3::from_axis_angle(vector(rng).normalize(), rng.f64());
            let inverse_inertia = turn * DMat3::from_diagonal(vector(rng) + 2.0) * turn.transpose();
            let mass = if index == 0 { f64::INFINITY } else { 0.5 + rng.f64() };
            Body { velocity: vector(rng), angular_velocity: vector(rng), mass, inverse_inertia }
        };
        let bodies = (0..6).map(&mut body).collect();
        let mut constraint = |index: u32| {
            let bodies =
                [[index % 5 + 1, WORLD], [(index + rng.u32(2..6)) % 6, (index + 1) % 6]][rng.usize(..3).min(1)];
            let (arms, axis, reach) = ([vector(rng), vector(rng)].map(|arm| 0.5 * arm), vector(rng), vector(rng).abs());
            let constraint = match index % 6 {
                0 => Constraint::linear(bodies, arms, axis),
                1 => Constraint::linear(bodies, arms, axis)
                    .with_bounds(-0.3 * reach, DVec3::new(0.0, 0.2, f64::INFINITY)),
                2 => Constraint::angular(bodies, axis)
                    .with_bounds(DVec3::new(0.0, -0.1, -9.0), DVec3::new(0.0, 0.1, 9.0)),
                kind => Constraint::contact(bodies, arms, axis, [0.0, 0.3, 0.8][kind as usize - 3]),
            };
            Constraint { compliance: 0.3, ..constraint.with_target(0.3 * vector(rng)) }
        };
        Self { bodies, constraints: (0..12).map(&mut constraint).collect() }
    }
}

#[track_caller]
fn assert_near(found: &[DVec3], wanted: &[DVec3], tolerance: f64) {
    assert_eq!(found.len(), wanted.len());
    for (index, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!(found.distance(*wanted) <= tolerance, "element {index} is {found}, not {wanted}");
    }
}

fn matches_newtons_method<T: Precision>(tolerance: f64) {
    let device = device();
    let mut solver = Solver::<T>::new(&device).unwrap();
    // Contacts that part, stick and slide.
    let mut seen = [0; 3];
    for problem in (0..8).map(Problem::random) {
        let wanted = problem.solve_directly();
        for (contact, impulse) in problem.constraints.iter().zip(&wanted).filter(|(c, _)| c.friction > 0.0) {
            let slides = impulse.y.hypot(impulse.z) > 0.999 * contact.friction * impulse.x;
            seen[if impulse.x < 1e-9 { 0 } else { 1 + usize::from(slides) }] += 1;
        }
        (solver.max_iterations, solver.tolerance) = (2000, tolerance);
        let found = problem.solve(&device, &mut solver, &[]).unwrap();
        assert!(found.report.residual <= tolerance && found.report.iterations < 2000, "{:?}", found.report);
        assert_near(&found.impulses, &wanted, 20.0 * tolerance);
        assert_near(found.bodies.as_flattened(), problem.velocities(&wanted).as_flattened(), 20.0 * tolerance);

        // One sweep is far from enough from a cold start, and more than enough from the solution.
        (solver.max_iterations, solver.tolerance) = (1, 0.0);
        let [cold, warm] = [&[], &wanted[..]].map(|start| problem.solve(&device, &mut solver, start).unwrap().report);
        assert!(cold.residual > 0.01 && warm.residual < tolerance && cold.iterations == 1, "{cold:?}, {warm:?}");
    }
    assert!(!seen.contains(&0), "{seen:?}");
}

#[test]
fn matches_an_independent_solution() {
    matches_newtons_method::<f32>(1e-5);
    if has_f64(&device()) {
        matches_newtons_method::<f64>(1e-11);
    }
}

fn ball(velocity: DVec3) -> Body<f64> {
    Body { velocity, angular_velocity: DVec3::ZERO, mass: 2.0, inverse_inertia: DMat3::ZERO }
}

#[test]
fn rigid_constraints_give_the_textbook_answers() {
    let device = device();
    let mut solver = Solver::<f32>::new(&device).unwrap();
    let floor = |body| Constraint::contact([WORLD, body], [DVec3::ZERO, -DVec3::Y], DVec3::Y, 0.5);
    let velocities =
        [DVec3::new(3.0, -1.0, 4.0), DVec3::new(0.2, -1.0, 0.0), DVec3::new(1.0, 1.0, 0.0), DVec3::X, -DVec3::Z];
    let joint = Constraint::linear([3, 4], [DVec3::X, -DVec3::X], DVec3::ONE);
    let problem = Problem {
        bodies: velocities.map(ball).into(),
        constraints: vec![floor(0), floor(1), floor(2), bytes::zeroed(), joint],
    };
    let found = problem.solve(&device, &mut solver, &[DVec3::ONE; 5]).unwrap();
    let shared = DVec3::new(0.5, 0.0, -0.5);
    let wanted = [DVec3::new(2.7, 0.0, 3.6), DVec3::ZERO, velocities[2], shared, shared];
    assert_near(&found.bodies.iter().map(|body| body[0]).collect::<Vec<_>>(), &wanted, 1e-5);
    assert_eq!((found.impulses[3], found.report.colours), (DVec3::ZERO, 1));

    // The residual is the velocity that is left, here with no sweep at all.
    solver.max_iterations = 0;
    let falling = Problem { bodies: vec![ball(-3.0 * DVec3::Y)], constraints: vec![floor(0)] };
    assert_eq!(falling.solve(&device, &mut solver, &[]).unwrap().report.residual, 3.0);
    let nothing = Problem { bodies: Vec::new(), constraints: Vec::new() };
    assert_eq!(nothing.solve(&device, &mut solver, &[]).unwrap().report.residual, 0.0);
}

/// Its first colours take many blocks, and the hub's constraints need a colour each.
#[test]
fn a_large_problem_is_repeatable_and_keeps_momentum() {
    let (device, mut rng) = (device(), Rng::with_seed(10));
    let mut solver = Solver::<f32>::new(&device).unwrap();
    solver.max_iterations = 6;
    let bodies: Vec<_> = (0..1500).map(|_| ball(DVec3::new(rng.f64(), rng.f64(), rng.f64()) - 0.5)).collect();
    let links = (1..1500).map(|body| [body - 1, body]).chain((2..80).map(|body| [0, body]));
    let constraints = links.map(|link| Constraint::contact(link, [DVec3::ZERO; 2], DVec3::ONE, 0.4)).collect();
    let problem = Problem { bodies, constraints };
    let [first, second] = [(); 2].map(|()| problem.solve(&device, &mut solver, &[]).unwrap());
    assert!(first.impulses == second.impulses && first.bodies == second.bodies && first.report.colours > 64);
    assert!(first.impulses.iter().filter(|impulse| impulse.x > 0.0).count() > 500);
    // A race would lose some of the impulses.
    assert_near(first.bodies.as_flattened(), problem.velocities(&first.impulses).as_flattened(), 1e-5);
}

/// Warm starts are stable only if what one joint's error does to another, that one's does to it.
#[test]
fn two_sweeps_are_symmetric() {
    let device = device();
    let mut solver = Solver::<f32>::new(&device).unwrap();
    solver.max_iterations = 2;
    // The longer chain has a dispatch for each colour.
    for len in [9, 700] {
        let [there, back] = [[3, 4], [4, 3]].map(|[driven, felt]| {
            let joint = |body| Constraint::linear([body, body + 1], [DVec3::ZERO; 2], DVec3::X);
            let bodies = vec![ball(DVec3::ZERO); len as usize + 1];
            let mut chain = Problem { bodies, constraints: (0..len).map(joint).collect() };
            chain.constraints[driven].target = DVec3::X;
            chain.solve(&device, &mut solver, &[]).unwrap().impulses[felt].x
        });
        assert!(there > 0.1 && (there - back).abs() < 1e-6, "{there} and {back}");
    }
}

#[test]
fn bad_input_is_named() {
    let device = device();
    let mut solver = Solver::<f32>::new(&device).unwrap();
    let changes: [(fn(&mut Problem), _); 9] = [
        (|problem| problem.constraints[7].bodies[1] = 6, "constraint 7 is on a body that does not exist"),
        (|problem| problem.constraints[2].bodies = [3, 3], "constraint 2 joins a body to itself"),
        (|problem| problem.constraints[5].arms[0].y = f64::NAN, "constraint 5 is not finite"),
        (|problem| problem.constraints[1].lower.y = 1.0, "bounds of constraint 1 "),
        (|problem| problem.constraints[4].lower.x = -1.0, "bounds of constraint 4 "),
        (|problem| problem.constraints[11].friction = -0.1, "compliance of constraint 11 "),
        (|problem| problem.bodies[4].mass = 0.0, "mass of body 4 "),
        (|problem| problem.bodies[2].velocity.z = f64::INFINITY, "body 2 is not finite"),
        (|problem| problem.bodies[1].inverse_inertia *= -1.0, "body 1 is negative"),
    ];
    for (change, words) in changes {
        let mut problem = Problem::random(0);
        change(&mut problem);
        assert_refused(problem.solve(&device, &mut solver, &[]), words);
    }
    assert_refused(
        Problem::random(0).solve(&device, &mut solver, &[DVec3::ZERO, DVec3::NAN]),
        "impulse of constraint 1 ",
    );
    Problem::random(0).solve(&device, &mut solver, &[]).unwrap();
}

#[test]
fn a_stack_of_twenty_boxes_stands_for_ten_seconds() {
    let (device, mut rng) = (device(), Rng::with_seed(11));
    if is_too_slow(&device) {
        return;
    }
    // Each box is a little off centre and askew, and drops 2 mm onto the one below.
    let mut level = |level: u32| {
        let centre = Vec3::new(0.04 * (rng.f32() - 0.5), 0.252 + 0.502 * level as f32, 0.04 * (rng.f32() - 0.5));
        world::Crate::new(centre, Vec3::splat(0.25), 0.3 * rng.f32())
    };
    let crates: Vec<_> = (0..20).map(&mut level).collect();
    let mut world = world::World::new(&device, &crates).unwrap();
    let mut furthest = 0.0f32;
    for _ in 0..40 {
        world.advance(0.25).unwrap();
        for (level, (now, start)) in world.crates.to_vec().unwrap()[1..].iter().zip(&crates).enumerate() {
            let moved = now.centre.distance(start.centre.with_y(0.25 + 0.5 * level as f32));
            assert!(moved < 0.01 && now.rotation.angle_between(start.rotation) < 0.01, "box {level} moved by {moved}");
            furthest = furthest.max(moved);
        }
    }
    println!("no box moved further than {:.1} mm", 1e3 * furthest);
    assert!(world.bodies.to_vec().unwrap().iter().all(|body| body.velocity.length() < 0.02));
}
