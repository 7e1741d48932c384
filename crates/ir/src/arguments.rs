//! The argument block: the bytes of one dispatch's values and of its resources' sizes.

use crate::{Param, ParamKind};

/// Where each parameter's [record](Param::record) lies in the argument block. Lowering does not change it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgumentLayout {
    /// The offset of each record in bytes: a multiple of 4 and of the record's alignment.
    pub offsets: Vec<u32>,
    /// The size of the block in bytes, a multiple of 4.
    pub size: u32,
}

impl ArgumentLayout {
    /// The block for the parameters of a verified kernel.
    pub fn of(params: &[Param]) -> Self {
        let mut size = 0u32;
        let place = |param: &Param| {
            let record = param.record();
            let offset = size.next_multiple_of(record.align());
            size = (offset + record.size()).next_multiple_of(4);
            offset
        };
        Self { offsets: params.iter().map(place).collect(), size }
    }
}

/// The offsets of the `u32`s in a resource's record.
///
/// | Resource | Record |
/// | --- | --- |
/// | buffer | `len` |
/// | array | `len`, an extent for each axis, a stride for each axis, `first` |
/// | image | `len`, an extent for each axis, `levels` |
///
/// An array's element is at index `first + Σ coordinate × stride` of the bound range, in wrapping arithmetic, so a
/// stride may be negative. Coordinates within the extents give an index below `len`.
///
/// An image's extents are those of its first mip level. Each further level is half as large on every axis, rounded down
/// but at least 1, and follows the one before with no gap. `len` counts them all.
pub struct Descriptor;

impl Descriptor {
    /// The number of elements or pixels in the bound range.
    pub const LEN: u32 = 0;

    /// The bound on the coordinate of one axis.
    pub fn extent(kind: &ParamKind, axis: u8) -> u32 {
        if matches!(kind, ParamKind::Buffer(_)) { Self::LEN } else { 4 * (1 + u32::from(axis)) }
    }

    /// The stride of an array's axis, in elements.
    pub fn stride(rank: u8, axis: u8) -> u32 {
        4 * u32::from(1 + rank + axis)
    }

    /// The index of an array's element whose coordinates are all 0.
    pub fn first(rank: u8) -> u32 {
        4 * u32::from(1 + 2 * rank)
    }

    /// The number of an image's mip levels.
    pub fn levels(rank: u8) -> u32 {
        4 * u32::from(1 + rank)
    }

    pub(crate) fn words(kind: &ParamKind) -> u32 {
        match *kind {
            ParamKind::Array { rank, .. } => 2 + 2 * u32::from(rank),
            ParamKind::Image { rank, .. } => 2 + u32::from(rank),
            ParamKind::Value(_) | ParamKind::Buffer(_) => 1,
        }
    }
}
