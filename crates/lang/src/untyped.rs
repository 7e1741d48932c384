//! The tracer itself, for the front end of another language. None of it is for users, and any of it may change.
//!
//! It checks scopes but not types: a kernel that is traced wrongly fails the verifier.

pub use umbel_diff::Mode;

pub use crate::{
    record::record,
    standalone::Standalone,
    tracer::{
        Arm, Derived, End, Handle, Memory, Open, Outcome, PlaceId, Range, Tracer, catch, is_tracing, pin,
        without_site as with,
    },
    values::{build, elimination, leaves},
};
