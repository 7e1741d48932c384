//! Solves whose answer is known, and their gradients.

use fastrand::Rng;
use umbel::{algorithms::Precision, check_gradient, prelude::*, sparse::*};

use crate::{assert_near, assert_refused, device, has_f64, matrices::*};

fn upload<T: Precision>(device: &Device, values: &[f64]) -> Buffer<T> {
    device.buffer_from(&values.iter().map(|&value| T::from_f64(value)).collect::<Vec<_>>()).unwrap()
}

fn download<T: Precision>(buffer: &Buffer<T>) -> Vec<f64> {
    buffer.to_vec().unwrap().into_iter().map(T::to_f64).collect()
}

/// A chain with one node tied to all, so that its first row is long. It is badly scaled, and its nodes are stiff within.
fn system<T: Precision>(device: &Device, nodes: usize, side: usize, skew: f64) -> (SparseMatrix<T>, Buffer<T>) {
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let mut add = |row: usize, column: usize, diagonal: f64, other: f64| {
        rows.push(row as u32);
        columns.push(column as u32);
        values.extend((0..side * side).map(|at| if at / side == at % side { diagonal } else { other }));
    };
    for node in 0..nodes {
        let weight = 1.0 + (node * node % 37 * 5) as f64;
        add(node, node, weight + 0.3, 0.7 * weight);
        for (other, stiffness) in [((node + 1) % nodes, 1.0), (0, 0.01)] {
            [node, other].into_iter().for_each(|end| add(end, end, stiffness, 0.0));
            add(node, other, -stiffness * (1.0 + skew), 0.0);
            add(other, node, -stiffness * (1.0 - skew), 0.0);
        }
    }
    let ([rows, columns], values) =
        ([rows, columns].map(|list| device.buffer_from(&list).unwrap()), upload(device, &values));
    (SparseMatrix::from_triplets([nodes * side; 2], [side; 2], &rows, &columns, &values).unwrap(), values)
}

fn solves<T: Precision>(device: &Device, tolerance: f64) {
    let rng = &mut Rng::with_seed(8);
    for (mut solver, skew) in [(Solver::<T>::cg(device), 0.0), (Solver::bicgstab(device), 0.5)] {
        let (a, _) = system::<T>(device, 45, 3, skew);
        let wanted: Vec<_> = (0..135).map(|_| rng.f64() - 0.5).collect();
        let (b, x) = (upload::<T>(device, &times(&dense(&a), &wanted)), device.buffer(135).unwrap());
        let mut iterations = Vec::new();
        for preconditioner in [Preconditioner::None, Preconditioner::Jacobi, Preconditioner::BlockJacobi(3)] {
            (solver.tolerance, solver.preconditioner) = (tolerance, preconditioner);
            x.fill(T::from_f64(1.0)).unwrap();
            let report = solver.solve(&a, &b, &x).unwrap();
            let squares = times(&dense(&a), &download(&x))
                .into_iter()
                .zip(download(&b))
                .map(|(ax, b)| DVec2::new(b - ax, b).powf(2.0));
            let squares: DVec2 = squares.sum();
            assert_near(report.residual, (squares.x / squares.y).sqrt(), 0.05 * tolerance);
            assert!(report.residual <= tolerance);
            download(&x)
                .into_iter()
                .zip(&wanted)
                .for_each(|(found, &wanted)| assert_near(found, wanted, 1000.0 * tolerance));
            iterations.push(report.iterations);
        }
        assert!(iterations[0] > iterations[1] && iterations[1] > iterations[2], "{iterations:?}");
        assert_eq!(solver.solve(&a, &b, &x).unwrap().iterations, 0);
    }
}

#[test]
fn solves_find_the_answer() {
    let device = device();
    solves::<f32>(&device, 1e-5);
    if has_f64(&device) {
        solves::<f64>(&device, 1e-12);
    }
}

#[test]
fn failures_are_reported() {
    let device = device();
    let ((a, _), mut solver) = (system::<f32>(&device, 20, 1, 0.0), Solver::<f32>::cg(&device));
    let (b, x) = (device.buffer(20).unwrap(), device.buffer(20).unwrap());
    let attempt = |solver: &Solver<f32>, a: &SparseMatrix<f32>, value: f32| {
        b.fill(value).and(x.fill(0.0)).and_then(|()| solver.attempt(a, &b, &x)).unwrap()
    };
    let usual = (attempt(&solver, &a, 1.0), download(&x)[3]);
    for scale in [1e-30, 1e30] {
        assert_eq!(attempt(&solver, &a, scale).outcome, Outcome::Converged);
        assert_near(download(&x)[3] / f64::from(scale), usual.1, 1e-3);
    }
    assert_eq!((attempt(&solver, &a, 0.0).residual, download(&x)), (0.0, vec![0.0; 20]));
    assert_eq!(attempt(&solver, &a, f32::NAN).outcome, Outcome::NotFinite);
    solver.tolerance = 1e-12;
    assert_eq!(attempt(&solver, &a, 1.0).outcome, Outcome::Stalled);
    solver.max_iterations = 3;
    let report = attempt(&solver, &a, 1.0);
    assert_eq!((report.outcome, report.iterations), (Outcome::OutOfIterations, 3));
    assert_refused(solver.solve(&a, &b, &x), "did not converge to 1e-12: after 3 iterations the relative residual is");

    let (none, empty) = (device.buffer(0).unwrap(), device.buffer(0).unwrap());
    let zero = a.reassemble(&none, &none, &empty).unwrap();
    assert_eq!((attempt(&solver, &zero, 1.0).outcome, download(&x)), (Outcome::Breakdown, vec![0.0; 20]));
    assert_eq!(solver.solve(LinearOperator::new(0, |_, _| Ok(())), &empty, &empty).unwrap().iterations, 0);
    assert_refused(solver.solve(&a, &empty, &x), "20 equations cannot have a right side of 0");
    assert_refused(solver.solve(&a, &x, &x), "must not overlap");
    solver.preconditioner = Preconditioner::Jacobi;
    assert_refused(solver.solve(&zero, &b, &x), "no finite inverse at row 0");
    solver.preconditioner = Preconditioner::BlockJacobi(3);
    assert_refused(solver.solve(&a, &b, &x), "20 unknowns do not divide");
}

#[kernel]
fn stiffen(x: &[f32], values: &mut [f32]) {
    let i = dispatch_id().x;
    values[i] *= 1.5 + 0.1 * x[0];
}

/// The first solution changes the matrix of the second solve, so the way back must see each matrix as it was.
#[test]
fn gradients_pass_through_two_solves() {
    let device = device();
    let stiffen = device.compile(stiffen).unwrap();
    for (mut solver, skew) in [(Solver::<f32>::cg(&device), 0.0), (Solver::bicgstab(&device), 0.5)] {
        (solver.tolerance, solver.preconditioner) = (1e-6, Preconditioner::Jacobi);
        let (a, values) = system::<f32>(&device, 4, 1, skew);
        let (b, [x, y]) = (upload::<f32>(&device, &[1.0, -2.0, 3.0, 0.5]), [(); 2].map(|()| device.buffer(4).unwrap()));
        let record = |tape: &mut Tape, solver: &Solver<f32>| {
            a.record_refill(tape, &values)?;
            solver.record(tape, &a, &b, &x)?;
            stiffen.record(tape, a.values().len(), &x, a.values())?;
            solver.record(tape, &a, &x, &y).map(|_| y.clone())
        };
        // A change of one value leaves the matrix unsymmetric.
        for input in [&b, &values].into_iter().take(if skew == 0.0 { 1 } else { 2 }) {
            let check = check_gradient(input, 1e-2, |tape| record(tape, &solver));
            assert!(check.as_ref().unwrap().error < 2e-3, "{check:?}");
        }
        let general = &mut Solver::bicgstab(&device);
        general.tolerance = 1e-6;
        let [found, wanted] =
            [(Tape::with_budget(&device, 800), &solver), (Tape::new(&device), general)].map(|(mut tape, solver)| {
                tape.watch(&values).and_then(|()| record(&mut tape, solver)).unwrap();
                let last = a.values().to_vec().unwrap();
                let gradient = download(&tape.backward(&y).unwrap().of(&values).unwrap());
                assert_eq!(a.values().to_vec().unwrap(), last);
                gradient
            });
        found.into_iter().zip(wanted).for_each(|(found, wanted)| assert_near(found, wanted, 1e-5));
    }
}

#[kernel]
fn drift(shift: UInt, weights: &[f32], x: &[f32], y: &mut [f32]) {
    let i = dispatch_id().x;
    y[i] = weights[i] * x[i] - x[(i + shift) % x.len()];
}

#[test]
fn a_kernel_is_an_operator() {
    let device = device();
    let (weights, b) = (upload::<f32>(&device, &[2.0, 3.0, 4.0, 5.0]), upload::<f32>(&device, &[0.0, 3.0, 8.0, 19.0]));
    let (x, drift, mut solver) =
        (device.buffer(4).unwrap(), device.compile(drift).unwrap(), Solver::<f32>::bicgstab(&device));
    let shifted = |shift: u32| {
        let (drift, weights) = (drift.clone(), weights.clone());
        move |x: &Buffer<f32>, y: &Buffer<f32>| drift.dispatch(4, shift, &weights, x, y)
    };
    let operator = LinearOperator::new(4, shifted(1));
    (solver.tolerance, solver.preconditioner) = (1e-6, Preconditioner::Jacobi);
    assert_refused(solver.solve(&operator, &b, &x), "with_diagonal");
    let operator = operator.with_diagonal(&weights);
    solver.solve(&operator, &b, &x).unwrap();
    download(&x).into_iter().zip([1.0, 2.0, 3.0, 4.0]).for_each(|(found, wanted)| assert_near(found, wanted, 1e-4));

    assert_refused(solver.record(&mut Tape::new(&device), &operator, &b, &x), "with_tape");
    let (shader, held) = (drift.clone(), weights.clone());
    let operator = operator.with_tape(move |tape, x, y| shader.record(tape, 4, 1, &held, x, y));
    assert_refused(solver.record(&mut Tape::new(&device), &operator, &b, &x), "with_transpose");
    let operator = operator.with_transpose(shifted(3));
    for input in [&b, &weights] {
        let check = check_gradient(input, 2e-2, |tape| solver.record(tape, &operator, &b, &x).map(|_| x.clone()));
        assert!(check.as_ref().unwrap().error < 2e-3, "{check:?}");
    }
}
