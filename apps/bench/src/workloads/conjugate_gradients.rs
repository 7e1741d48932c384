//! A solve of a matrix in compressed rows, from a first guess of zero.

use anyhow::Result;
use umbel::sparse::{Solver, SparseMatrix};

use crate::job::Job;

pub fn run(job: &Job) -> Result<()> {
    let b = job.input::<f64>("b")?;
    let (len, x) = (b.len(), job.device.buffer(b.len())?);
    let a = SparseMatrix::from_csr(
        [len; 2],
        [1, 1],
        &job.input("offsets")?,
        &job.input("columns")?,
        &job.input("values")?,
    )?;
    let mut solver = Solver::cg(&job.device);
    solver.tolerance = job.param("tolerance")?;
    job.time_with_reset(|| x.fill(0.0), || Ok(solver), |solver| solver.solve(&a, &b, &x).map(drop))?;
    job.output("x", &[len], x.to_vec()?)
}
