//! Tests for any device: a suite of named cases, and [`random`] programs to compare with the reference. It depends on
//! the runtime and the language, and names no back end. Start reading at [`run_suite`] and [`random::run`].
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

pub mod commands;
pub mod derivatives;
mod outcome;
pub mod random;
mod suite;

pub use outcome::{Outcome, Summary};
pub use suite::run_suite;
