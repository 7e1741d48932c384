//! Sparse matrices and iterative solvers, for every device; `docs/sparse.md` is the manual.
//!
//! ```
//! use umbel_sparse::{Solver, SparseMatrix};
//!
//! # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
//! let (rows, columns) = (device.buffer_from(&[0, 1, 1])?, device.buffer_from(&[0, 1, 1])?);
//! let a = SparseMatrix::from_triplets([2, 2], [1, 1], &rows, &columns, &device.buffer_from(&[2.0f32, 1.0, 3.0])?)?;
//! let (b, x) = (device.buffer_from(&[2.0, 8.0])?, device.buffer(2)?);
//! Solver::cg(device).solve(&a, &b, &x)?;
//! assert_eq!(x.to_vec()?, [1.0, 2.0]);
//! # Ok(())
//! # }
//! ```
//!
//! Sizes of blocks are run-time values, so each kernel is traced and compiled when it is first needed (`kernels`). Start
//! reading at `matrix`, then `assembly` and `solver`.

mod assembly;
mod kernels;
mod market;
mod matrix;
mod products;
mod solver;

pub use matrix::SparseMatrix;
pub use solver::{LinearOperator, Outcome, Preconditioner, Report, Solver};
