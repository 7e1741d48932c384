//! The typed layer: the untyped one with Rust's types on it.

mod array;
mod buffer;
mod external;
mod graph;
mod image;
#[cfg(feature = "image-files")]
mod image_file;
mod optimiser;
mod shader;
mod signature;
mod size;
mod tape;
mod transfer;

pub use array::Array;
pub use buffer::Buffer;
pub use external::WrappedVec;
pub use graph::Replaceable;
pub use image::Image;
pub use optimiser::Optimiser;
pub use shader::{Parameter, Shader, trace};
pub use signature::Signature;
pub use size::DispatchSize;
pub use tape::{Differentiable, Elements, Gradients, Recordable, Tape, Variable, check_gradient};
