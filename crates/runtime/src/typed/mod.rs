//! The typed layer: the untyped one with Rust's types on it.

mod array;
mod buffer;
mod image;
#[cfg(feature = "image-files")]
mod image_file;
mod shader;
mod size;
mod transfer;

pub use array::Array;
pub use buffer::Buffer;
pub use image::Image;
pub use shader::{Parameter, Shader, trace};
pub use size::DispatchSize;
