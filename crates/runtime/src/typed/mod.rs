//! The typed layer: the untyped one with Rust's types on it.

mod array;
mod bindless;
mod buffer;
mod bytes;
#[cfg(feature = "image-files")]
mod exr_file;
mod external;
mod graph;
mod image;
#[cfg(feature = "image-files")]
mod image_decoder;
#[cfg(feature = "image-files")]
mod image_file;
mod optimiser;
mod sealed;
mod shader;
mod signature;
mod size;
mod soa;
mod tape;
mod together;
mod transfer;

pub use array::Array;
pub use bindless::{BindlessArray, IntoSlot};
pub use buffer::Buffer;
pub use bytes::ByteBuffer;
pub use external::WrappedVec;
pub use graph::Replaceable;
pub use image::Image;
#[cfg(feature = "image-files")]
pub use image_decoder::ImageFile;
pub use optimiser::Optimiser;
pub use shader::{Arguments, Bind, Parameter, Shader, trace};
pub use signature::{Signature, check_signature};
pub use size::DispatchSize;
pub use soa::SoaBuffer;
pub use tape::{Differentiable, Elements, Gradients, Recordable, Tape, Variable, check_gradient};
pub use together::Kernels;
