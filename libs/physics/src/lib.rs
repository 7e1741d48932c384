//! Physics for every device, in `f32` and `f64`; `docs/physics.md` is the manual. It uses only what every user has of
//! the runtime, the language and the algorithms. Start reading at [`Density`] or at [`Solver`].

mod complaints;
mod constraints;
mod sph;

pub use constraints::{Body, BodyExpr, Constraint, ConstraintExpr, Kind, KindExpr, Report, Solver, WORLD};
pub use sph::{Density, Fluid, FluidSettings};
