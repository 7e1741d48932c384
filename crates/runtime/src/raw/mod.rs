//! The untyped layer: resources and kernels whose types are run-time values. It is for other languages' bindings, for
//! generic libraries and for back ends' extensions. It checks everything, and follows the IR and the back-end
//! contract, so it may change in any release.

mod array;
mod array_copy;
mod bindless;
mod buffer;
mod derived;
mod dispatch;
mod element;
pub mod extension;
mod graph;
mod image;
mod image_kernels;
mod loan;
mod memory;
mod native;
mod optimiser;
mod shader;
mod tape;

pub use array::{Array, MAX_RANK};
pub(crate) use array_copy::Copiers;
pub use bindless::Bindless;
pub(crate) use bindless::Mirrors;
pub use buffer::Buffer;
pub use dispatch::Argument;
pub use element::Element;
pub(crate) use graph::is_recording;
pub use graph::{Graph, Recorder};
pub use image::Image;
pub(crate) use image_kernels::ImageKernels;
pub use loan::Loan;
pub(crate) use memory::{Memory, Span};
pub use native::NativeResource;
pub use optimiser::Optimiser;
pub use shader::Shader;
pub use tape::{GradientCheck, Gradients, Tape, check_gradient};
pub use umbel_backend as backend;
pub use umbel_ir as ir;

pub use crate::{
    accel::{Accel, MeshTree, Summary},
    context::{BuiltIn, plugin},
};
