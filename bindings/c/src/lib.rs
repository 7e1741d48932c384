//! Umbel's C API, over the runtime's untyped layer. `include/umbel.h` is generated from this crate by `.ci/header`, and
//! opens with the rules that every function shares. Start reading at `status.rs`.
//!
//! The header is the API. The Rust names may change in any release.

#![allow(clippy::missing_safety_doc, reason = "the header states the rules once, for every function")]

mod status;

mod device;
mod kernel;
mod resource;

pub use self::{device::*, kernel::*, resource::*, status::*};
