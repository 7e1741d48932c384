//! Umbel's intermediate representation. It depends on no other part of Umbel. Start reading at [`Kernel`] and
//! [`InstKind`].
//!
//! What is documented here is part of the back-end contract. Its enums are exhaustive on purpose, so that a back end
//! which lacks a new instruction fails to compile. The passes, the builder and the layouts of acceleration structures and
//! bindless slots are hidden: they are Umbel's own, and may change in any release.
//!
//! # Meaning
//!
//! - **Every value is a scalar.** The tracer takes vectors, matrices and structs apart, so no pass or back end knows
//!   them. Aggregates exist only as [`Layout`]s of memory.
//! - **Structured SSA.** A [`Var`] is defined once, and is visible to the rest of its [`Region`] and the regions nested
//!   there. It leaves a region only as a value of an [`Exit`], which may leave several levels.
//! - **Memory is a [`Place`]**: a root and an access path, never a pointer.
//! - **Traced IR is safe as it stands**: an index out of range or an integer division by zero is a fault.
//!
//! # Lowered IR
//!
//! The reference device runs traced IR. Every other back end gets it lowered for its [`Target`], and may rely on this:
//!
//! - There are no functions and no [`InstKind::Call`].
//! - There is no [`InstKind::Print`], nor does the reference device get one.
//! - Only [`InstKind::Check`] faults. In a thread that has passed its checks every access is in range, no integer
//!   division is by zero or of `MIN` by -1, and every shift count is below the width.
//! - A place in a resource has one coordinate, the element's index in the bound range. [`Kernel::terms`] gives any
//!   place's address.
//! - Only native images are read and written as images; the others are plain memory.
//! - An operation of [`OpClass::Library`] remains only if the target lists it, and so does an [`InstKind::Trace`].

#[doc(hidden)]
pub mod accel;
mod arguments;
mod builder;
mod eval;
mod fault;
mod format;
mod hazard;
mod inst;
mod kernel;
mod layout;
mod message;
mod op;
#[doc(hidden)]
pub mod passes;
#[doc(hidden)]
pub mod proof;
mod scalar;
mod slot;
mod target;
pub mod text;
mod trace;
mod verify;
mod walk;

pub use arguments::{ArgumentLayout, Descriptor};
#[doc(hidden)]
pub use builder::Builder;
pub use fault::FaultKind;
pub use format::Format;
#[doc(hidden)]
pub use format::{Encoding, srgb_to_linear};
pub use hazard::{Hazard, Touch, Witness};
pub use inst::{
    AtomicOp, Coords, Exit, Id, Index, Inst, InstKind, Label, Place, Region, Root, Value, Values, Var, Vars, WarpOp,
};
pub use kernel::{
    Derivative, Direction, Function, FunctionId, Kernel, LocalId, MessageId, Options, Param, ParamId, ParamKind,
    Position, Role, SharedId, Site, Table, TableId, Variable,
};
pub use layout::{Field, Layout};
pub use message::{Channel, MAX_MESSAGE_VALUES, Message};
pub use op::{Op, OpClass, Operands};
pub use scalar::{Constant, Scalar};
#[doc(hidden)]
pub use slot::Slot;
pub use target::{Gap, Target};
#[doc(hidden)]
pub use trace::Trace;
pub use trace::TraceMode;
#[doc(hidden)]
pub use verify::{MAX_INSTRUCTIONS, MAX_NESTING, verify_partly_lowered};
pub use verify::{VerifyError, verify, verify_lowered};

/// A hash of this crate's source, for the kernel cache.
#[doc(hidden)]
pub const SOURCE_HASH: &str = env!("UMBEL_SOURCE_HASH");
