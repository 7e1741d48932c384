//! Conjugate gradients and BiCGSTAB.
//!
//! The scalars of a method live on the device (`state`), and its kernels (`steps`) do nothing once it has stopped. So the
//! host queues many iterations between two looks (`run`).

mod operator;
mod packed;
mod preconditioner;
mod run;
mod state;
mod steps;

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use umbel_algorithms::Precision;
use umbel_formats::{invalid, require};
use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Result, Tape};

use self::run::Workspace;
pub use self::{operator::LinearOperator, preconditioner::Preconditioner};
use crate::kernels::{lock, raw_buffers};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Cg,
    BiCgStab,
}

/// Why a solve ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The residual is within the tolerance.
    Converged,
    /// It made all the iterations that it may.
    OutOfIterations,
    /// Rounding keeps the residual above the tolerance.
    Stalled,
    /// The method would divide by zero, as on some singular or indefinite matrices.
    Breakdown,
    /// The operator, the right side or the first guess has a number that is not finite.
    NotFinite,
}

/// How a solve went.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Why it ended.
    pub outcome: Outcome,
    /// The iterations that it made.
    pub iterations: u32,
    /// The length of `b - A x` over that of `b`, worked out afresh from the result.
    pub residual: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = match self.outcome {
            Outcome::Converged => "it converged",
            Outcome::OutOfIterations => "it may make no more",
            Outcome::Stalled => "rounding keeps it there; raise the tolerance, or use f64",
            Outcome::Breakdown => "the method broke down; the matrix may be singular, or not suit it",
            Outcome::NotFinite => "the operator, the right side or the solution has a number that is not finite",
        };
        write!(f, "after {} iterations the relative residual is {:.2e}, and {ending}", self.iterations, self.residual)
    }
}

/// Solves `A x = b` by iteration. It compiles each kernel once and keeps its scratch memory, so make it outside your loop.
/// A clone shares those, and has settings of its own.
#[derive(Clone)]
pub struct Solver<T: Precision> {
    /// A solve has converged once its [residual](Report::residual) is no greater. At first 10⁻⁴ in `f32`, and 10⁻⁸ in `f64`.
    pub tolerance: f64,
    /// At first 1,000.
    pub max_iterations: u32,
    /// At first none.
    pub preconditioner: Preconditioner,
    method: Method,
    workspace: Arc<Mutex<Workspace<T>>>,
}

impl<T: Precision> fmt::Debug for Solver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Solver")
            .field("tolerance", &self.tolerance)
            .field("max_iterations", &self.max_iterations)
            .field("preconditioner", &self.preconditioner)
            .finish_non_exhaustive()
    }
}

#[kernel]
fn subtract<T: Precision>(b: &[T], product: &[T], residual: &mut [T]) {
    let i = dispatch_id().x;
    residual[i] = b[i] - product[i];
}

impl<T: Precision> Solver<T> {
    /// Conjugate gradients, for an operator that is symmetric and definite.
    pub fn cg(device: &Device) -> Self {
        Self::new(device, Method::Cg)
    }

    /// BiCGSTAB, for any square operator. An iteration applies it twice.
    pub fn bicgstab(device: &Device) -> Self {
        Self::new(device, Method::BiCgStab)
    }

    fn new(device: &Device, method: Method) -> Self {
        let (tolerance, workspace) =
            (if size_of::<T>() == 4 { 1e-4 } else { 1e-8 }, Mutex::new(Workspace::new(device)));
        Self {
            tolerance,
            max_iterations: 1000,
            preconditioner: Preconditioner::None,
            method,
            workspace: workspace.into(),
        }
    }

    /// Improves `x`, which holds a first guess, and waits. It is an error if that does not converge.
    pub fn solve(&self, a: impl Into<LinearOperator<T>>, b: &Buffer<T>, x: &Buffer<T>) -> Result<Report> {
        let report = self.attempt(a, b, x)?;
        require!(report.outcome == Outcome::Converged, "the solve did not converge to {:e}: {report}", self.tolerance);
        Ok(report)
    }

    /// As [`solve`](Self::solve), but only the report says whether it converged.
    pub fn attempt(&self, a: impl Into<LinearOperator<T>>, b: &Buffer<T>, x: &Buffer<T>) -> Result<Report> {
        let a = a.into();
        a.check(b, x)?;
        require!(self.tolerance >= 0.0, "a solver's tolerance must be 0 or more, not {}", self.tolerance);
        // An operator may solve too, so the lock is not held while it runs.
        let mut workspace = lock(&self.workspace).lend();
        let report = workspace.solve(self, &a, b, x);
        *lock(&self.workspace) = workspace;
        report
    }

    /// As [`solve`](Self::solve), on a tape. Gradients reach `b` and all that the operator reads, but not the first guess.
    /// The way back solves the transposed system with the same settings, and keeps none of the iterations.
    pub fn record(
        &self,
        tape: &mut Tape,
        a: impl Into<LinearOperator<T>>,
        b: &Buffer<T>,
        x: &Buffer<T>,
    ) -> Result<Report> {
        let (a, device) = (a.into(), x.device());
        a.check(b, x)?;
        a.check_recordable(self.method)?;
        let [solution, product, residual] = [(); 3].map(|()| device.buffer::<T>(x.len()));
        let (solution, product, residual) = (solution?, product?, residual?);
        solution.copy_from(x)?;
        let report = self.solve(a.clone(), b, &solution)?;

        // With the solution held still, a change `dr` of the residual stands for one of `A⁻¹ dr` in the solution.
        let since = tape.as_raw_mut().position();
        a.record(tape, &solution, &product)?;
        let subtract = lock(&self.workspace).kernels.get("subtract", &[], subtract::<T>)?;
        subtract.queue(Some(tape), x.len(), &[], raw_buffers![b, product, residual])?;
        tape.copy(&solution, x)?;
        let solver = self.clone();
        tape.as_raw_mut().link(since, residual.as_raw(), x.as_raw(), move |by_x, by_residual| {
            let a = if solver.method == Method::Cg { a.clone() } else { a.transpose()? };
            let report = solver.solve(a, &Buffer::from_raw(by_x.clone())?, &Buffer::from_raw(by_residual.clone())?);
            report.map(drop).map_err(|error| invalid(format!("in the adjoint of a solve: {error}")))
        })?;
        Ok(report)
    }
}
