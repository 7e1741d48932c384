//! What a kernel indexes: buffers, arrays, images, bindless arrays, shared memory, tables and its own arrays.

mod array;
mod atomic;
mod bindless;
mod bytes;
mod capture;
mod element;
mod group;
mod image;
mod index;
mod row;
mod sampler;
mod sampling;
mod slice;
mod slot_image;
mod soa;

pub use array::{Array, Array1, Array2, Array3, Array4};
pub use bindless::Bindless;
pub use bytes::Bytes;
pub use capture::Captured;
pub(crate) use element::settle;
pub use group::{Member, Resources};
pub use image::{Image, Image2d, Image3d, Texel};
pub use index::{Coordinates, IntoIndex};
pub use sampler::{Address, Filter, Sampler, SamplerExpr};
pub use slice::{Slice, local, shared, table};
pub use soa::Soa;
use umbel_ir::{ParamKind, Role};

use crate::tracer::Memory;
pub use crate::tracer::Permission;

/// What is one parameter in the IR: a [`Slice`], an [`Array`], an [`Image`], [`Bytes`] or a [`Bindless`] array.
#[doc(hidden)]
pub trait Resource: Sized {
    #[doc(hidden)]
    const ROLE: Role = Role::Plain;

    /// The parameter in the IR.
    fn kind() -> ParamKind;

    #[doc(hidden)]
    fn new(memory: Memory) -> Self;
}
