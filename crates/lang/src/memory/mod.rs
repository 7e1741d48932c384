//! What a kernel indexes: buffers, arrays, images, shared memory, tables and its own arrays.

mod array;
mod atomic;
mod capture;
mod element;
mod image;
mod index;
mod row;
mod slice;

pub use array::{Array, Array1, Array2, Array3, Array4};
pub use capture::Captured;
pub(crate) use element::settle;
pub use image::{Image, Image2d, Image3d, Texel};
pub use index::{Coordinates, IntoIndex};
pub use slice::{Slice, local, shared, table};
use umbel_ir::ParamKind;

use crate::tracer::Memory;

/// What a kernel takes by reference: a [`Slice`], an [`Array`] or an [`Image`].
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}` by reference",
    note = "it takes `&[T]`, `&Array2<T>`, `&Image2d<Float4>` and the like by reference, and values such as `Float` as they are"
)]
pub trait Resource: Sized {
    /// The parameter in the IR.
    fn kind() -> ParamKind;

    #[doc(hidden)]
    fn new(memory: Memory) -> Self;
}
