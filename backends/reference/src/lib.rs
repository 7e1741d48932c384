//! The `reference` device: an interpreter whose answers are the right ones. It depends only on the IR and the
//! back-end contract. Start reading at `program.rs`, which flattens a kernel, and `machine.rs`, which runs it.
//!
//! It runs traced IR with no pass, on one host thread, with the host's maths. A dispatch ends at its first fault.
//!
//! | Option | |
//! | --- | --- |
//! | `warp_size` | a power of two up to 64; 32 by default |
//! | `validate` | with `true` the sanitizer watches each dispatch for races, divergent barriers and NaNs |
//! | `find_nans` | with `false` the sanitizer lets NaNs pass |
//! | `lowered` | with `true` it asks for every lowering and runs the result, to test the passes on their own. Code that breaks a promise of the lowered form is then an error |
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod arithmetic;
mod device;
mod machine;
mod memory;
mod pixel;
mod program;
mod sanitizer;
mod stream;
#[cfg(test)]
mod tests;

pub use device::ReferenceBackend;
