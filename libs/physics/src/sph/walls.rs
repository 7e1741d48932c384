//! The walls of a box, as mirrors. A particle near one also meets the images of its neighbours, so the fluid seems to go
//! on behind it: density does not fall there, nothing flows through, and the fluid slides freely.

use umbel_algorithms::Precision;
use umbel_lang::prelude::*;

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub(super) struct Walls<T: Precision> {
    pub low: T::Vec3,
    pub high: T::Vec3,
}

/// A position's mirror image. The neighbours of the image, mirrored back, are the images that are near the position.
#[derive(Clone, Copy, DeviceValue)]
pub(super) struct Reflection<T: Precision> {
    /// Whether all of its walls are within reach.
    pub matters: Bool,
    pub position: Vector3<T>,
    /// -1 on each axis that is mirrored, and 1 on the others.
    pub signs: Vector3<T>,
}

impl<T: Precision> WallsExpr<T> {
    /// The image in the nearer wall of each axis whose bit is set in `axes`.
    pub fn reflect(self, position: Vector3<T>, reach: Scalar<T>, axes: UInt) -> Reflection<T> {
        let mirrored = (uint3(1u32, 2u32, 4u32) & axes).cmpne(0u32);
        let (below, above) = (self.low - position, self.high - position);
        let to_wall = select((-below).cmplt(above), below, above);
        Reflection {
            matters: (!mirrored | to_wall.abs().cmplt(reach)).all(),
            position: select(mirrored, position + to_wall + to_wall, position),
            signs: select(mirrored, -Vector3::<T>::ONE, Vector3::<T>::ONE),
        }
    }
}
