//! What the macros expand to. None of it is for users, and any of it may change.
//!
//! A macro sees no types, so it asks `rustc`: `(&Probe(&x)).__stage()` is [`Device`] if `x` is a device value and
//! otherwise, by one more autoref, [`Host`]. The two have methods of the same names.
//!
//! Code that may leave early becomes a labelled block that gives an `Option`. `None` means that the tracer has recorded
//! an exit, and that the host must skip to the end of the arm, round or body around it.

#![allow(missing_docs, reason = "the macros are the only callers")]

mod assignment;
mod branch;
mod entry;
pub mod enums;
mod loops;
mod messages;
mod stage;
mod target;

pub use assignment::Owner;
pub use branch::{Branch, Unify};
pub use entry::{Call, MAX_PASSED, Settings, resource, settle_uniform, structure, uniform};
pub use loops::{IntoRounds, Rounds};
pub use messages::{Channel, Failure, assert, panic, print};
pub use stage::{Cast, Device, Host, Pair, Probe, cast, coerce, coordinate, lift, probes};
pub use target::{MAX_ROUNDS, Target};
pub use umbel_ir::Layout;

pub use crate::tracer::{Handle, columns};
