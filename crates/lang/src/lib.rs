//! Umbel's kernel language. Running a kernel's body on the host records its IR; `docs/language.md` is the manual.
//!
//! ```
//! use umbel_lang::prelude::*;
//!
//! #[kernel]
//! fn halve_large(values: &mut [f32], limit: Float) {
//!     let i = dispatch_id().x;
//!     if values[i] > limit {
//!         values[i] *= 0.5;
//!     }
//! }
//!
//! let kernel = halve_large().into_recording()?.kernel;
//! assert_eq!(kernel.params.len(), 2);
//! # Ok::<(), umbel_lang::TraceError>(())
//! ```
//!
//! Of Umbel it depends only on the IR, its derivatives and the macros. Start reading at `tracer`, which is untyped.
//! `values`, `memory`, `threads` and `derivatives` put types over it, and `syntax` is what the macros turn Rust's
//! control flow and assignments into.

extern crate self as umbel_lang;

mod derivatives;
mod loops;
mod memory;
pub mod prelude;
mod rays;
mod record;
mod registry;
mod sealed;
pub mod signature;
mod standalone;
#[doc(hidden)]
pub mod syntax;
mod threads;
#[doc(hidden)]
mod tracer;
#[doc(hidden)]
pub mod untyped;
mod values;

pub use derivatives::*;
pub use glam;
pub use half;
pub use loops::{Query, unroll};
pub use memory::{
    Address, Array, Array1, Array2, Array3, Array4, Bindless, Bytes, Coordinates, Filter, Image, Image2d, Image3d,
    IntoIndex, Resources, Sampler, SamplerExpr, Slice, Soa, Texel, local, shared, table,
};
#[doc(hidden)]
pub use memory::{Captured, Member, Permission, Resource};
pub use rays::{Aabb, AabbExpr, Accel, Hit, HitExpr, Instance, InstanceExpr, Ray, RayExpr, RayQuery};
pub use record::Traced;
#[doc(hidden)]
pub use record::{Recording, Routine, TraceError};
pub use registry::Registry;
pub use standalone::{LoadedCallable, Parameters};
pub use threads::*;
pub use umbel_macros::{DeviceValue, Resources, Value, callable, kernel, kernel_fn};
pub use values::{
    Atomic, Bits, Columns, Componentwise, DeviceValue, Expr, Integer, IntoDevice, Lift, Mask, Mat, Matrix, Matrix2,
    Matrix3, Matrix4, MatrixOperand, Number, Operand, Primitive, Quaternion, Real, Scalar, ShiftCount, Signed, Value,
    Vector2, Vector3, Vector4, bytes, names::*, packing::*, select,
};
