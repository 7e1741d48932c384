//! Contacts and joints between rigid bodies, solved for velocities by projected Gauss-Seidel.
//!
//! `description` is what users fill in, `block` solves one constraint, `colouring` orders them, and `solver` runs it all.

mod block;
mod colouring;
mod description;
mod solver;

pub use description::{Body, BodyExpr, Constraint, ConstraintExpr, Kind, KindExpr, WORLD};
pub use solver::{Report, Solver};
