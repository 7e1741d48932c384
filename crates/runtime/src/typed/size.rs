//! The ways to write a dispatch's size.

use glam::{UVec2, UVec3};

use crate::{Error, Result};

/// How many threads a dispatch has on each axis: an integer, an array or tuple of up to three, a `UVec2` or a `UVec3`.
/// The first is the extent of `dispatch_id().x`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the size of a dispatch",
    note = "the first argument of `dispatch` is the number of threads: an integer, or an array of up to three"
)]
pub trait DispatchSize {
    /// The extents of x, y and z.
    fn extents(self) -> Result<[u32; 3]>;
}

#[inline]
fn extent<T: TryInto<u32> + Copy + std::fmt::Display>(count: T) -> Result<u32> {
    let refuse = |_| Error::Invalid(format!("an axis of a dispatch has 0 to {} threads, not {count}", u32::MAX));
    count.try_into().map_err(refuse)
}

macro_rules! sizes {
    ($($int:ty),*) => {$(
        sizes!(@one $int: x => [extent(x)?, 1, 1]);
        sizes!(@one [$int; 1]: [x] => [extent(x)?, 1, 1]);
        sizes!(@one [$int; 2]: [x, y] => [extent(x)?, extent(y)?, 1]);
        sizes!(@one [$int; 3]: [x, y, z] => [extent(x)?, extent(y)?, extent(z)?]);
        sizes!(@one ($int, $int): (x, y) => [extent(x)?, extent(y)?, 1]);
        sizes!(@one ($int, $int, $int): (x, y, z) => [extent(x)?, extent(y)?, extent(z)?]);
    )*};
    (@one $size:ty: $parts:pat => $extents:expr) => {
        impl DispatchSize for $size {
            #[inline]
            fn extents(self) -> Result<[u32; 3]> {
                let $parts = self;
                Ok($extents)
            }
        }
    };
}

sizes!(i32, u32, u64, usize);
sizes!(@one UVec2: size => [size.x, size.y, 1]);
sizes!(@one UVec3: size => size.to_array());
