//! Umbel's runtime: devices, resources, streams, validation and the kernel cache. It may depend on the IR, the
//! contract, the language and the pass driver, and never on a back end. Start reading at [`Device`].
//!
//! Everything is checked once, in the untyped layer ([`raw`]), so that back ends can trust what they are given. The
//! typed layer above it only moves mistakes from run time to `rustc`.
//!
//! Programs use it through the crate `umbel`, which hides `raw`.

mod accel;
mod cache;
mod compile;
mod config;
mod context;
mod device;
mod error;
mod fault;
mod files;
mod limits;
mod printing;
mod profile;
pub mod raw;
mod saved;
mod stream;
mod typed;

pub use accel::AccelerationStructure;
pub use config::Config;
pub use context::{BackendStatus, Context};
pub use device::Device;
pub use error::{Error, Result};
pub use fault::Fault;
pub use printing::Printed;
pub use profile::{KernelTime, Profile, Profiler};
pub use raw::{GradientCheck, Graph, NativeResource};
pub use saved::{SavedCallable, SavedKernel, Variant};
pub use stream::{Completion, Event, Stream};
#[cfg(feature = "image-files")]
pub use typed::ImageFile;
pub use typed::Kernels;
#[doc(hidden)]
pub use typed::{Arguments, Bind};
pub use typed::{
    Array, Buffer, Differentiable, DispatchSize, Elements, Gradients, Image, Optimiser, Parameter, Recordable,
    Replaceable, Shader, Signature, Tape, Variable, WrappedVec, check_gradient,
};
pub use typed::{BindlessArray, ByteBuffer, IntoSlot, SoaBuffer};
pub use umbel_backend::{DeviceInfo, DeviceKind, Limits};
pub use umbel_ir::{Format, Position};
