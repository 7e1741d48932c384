//! The contract between Umbel's runtime and a back end. It depends only on the IR. Start reading at [`Device`].
//!
//! **The runtime validates; back ends trust.** Types, sizes, ranges and ownership are checked once, above this
//! contract, so the methods that rely on that are `unsafe`. A back end never panics on what a user can cause.
//!
//! **Dropping is safe in any order.** A resource, shader or stream keeps what it needs of its device alive, and
//! queued commands keep their resources and shaders alive.

mod command;
mod compiler;
mod device;
mod error;
mod info;
mod swapchain;

pub use command::{Binding, Command, Dispatch, Fault, GraphCache, Order, Stream, Timing};
pub use compiler::{Compiler, Stage};
pub use device::{Backend, Buffer, Compiled, Config, Device, Image, ImageShape, Shader, ShaderSource};
pub use error::{Error, Result};
pub use info::{DeviceInfo, DeviceKind, Limits};
pub use raw_window_handle;
pub use swapchain::{Frame, Swapchain, Window};
pub use umbel_ir as ir;
