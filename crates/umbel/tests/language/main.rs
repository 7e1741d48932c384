//! The language, run on the reference device. Most cases are written once, and run both traced and as plain Rust.

#[macro_use]
mod twice;

mod callables;
mod control;
mod enums;
mod maths;
mod memory;
mod messages;
mod samples;
mod variables;
