//! The host's side of [acceleration structures](umbel_ir::accel). It depends only on the IR, and is a crate of its own
//! so that a debug build can optimise it. Start reading at [`Tree`] for the builder, and at [`Walk`] for the traversal
//! that kernels on `cpu` call.
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod build;
#[cfg(test)]
mod tests;
mod walk;

pub use build::{Bounds, Placement, Shape, Tree};
pub use walk::{Instructions, MAX_RAYS, Operands, Results, Walk};
