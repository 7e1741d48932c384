//! Why a thread was stopped.

use crate::{Hazard, MessageId, ParamId};

/// A kind of fault. Each comes with two integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    /// A coordinate past a resource's extent. The values are the two.
    Bounds {
        /// The resource.
        param: ParamId,
        /// The coordinate's axis.
        axis: u8,
        /// Whether the access would have changed the resource.
        write: bool,
    },
    /// What the sanitizer found. No instruction checks for it.
    Hazard(Hazard),
    /// An index past an array of fixed length. The values are the index and the length.
    Index,
    /// An integer division or remainder by zero.
    DivideByZero,
    /// Threads of one block reached different barriers.
    DivergentBarrier,
    /// A failed assertion or a `panic!`. The values are the bits of the message's if they [fit](crate::Message::fits_check);
    /// otherwise the thread has just printed the message.
    Panic(MessageId),
    /// A range was given a step of zero.
    ZeroStep,
    /// A loop that reverse mode counts ran more rounds than the first value.
    Rounds,
    /// A bindless slot was used as what it does not hold. The values are the slot and its [tag](crate::Slot::TAG).
    Slot,
    /// An index past a buffer in a bindless slot. The values are the index and the length.
    SlotIndex,
    /// A mip level that an image lacks. The values are the level and the number of levels.
    Level,
    /// A coordinate on this axis past a mip level or a bindless image. The values are the coordinate and the extent.
    Texel(u8),
    /// A value that ends past a byte buffer. The values are its offset and the buffer's length.
    Bytes,
    /// An offset into a byte buffer that is no multiple of the second value.
    Misaligned,
    /// A size from memory that is past the dispatch's limit. The values are the two.
    Size,
}

impl FaultKind {
    /// The kind as generated code records it. Never 0.
    pub fn code(self) -> u32 {
        match self {
            Self::Bounds { param, axis, write } => 1 | u32::from(write) << 8 | u32::from(axis) << 9 | param.0 << 12,
            Self::Hazard(_) => 0xff,
            Self::Index => 2,
            Self::DivideByZero => 3,
            Self::DivergentBarrier => 4,
            Self::ZeroStep => 5,
            Self::Panic(message) => 12 | message.0 << 8,
            Self::Rounds => 9,
            Self::Slot => 16,
            Self::SlotIndex => 17,
            Self::Level => 18,
            Self::Texel(axis) => 19 | u32::from(axis) << 9,
            Self::Bytes => 20,
            Self::Misaligned => 21,
            Self::Size => 22,
        }
    }

    /// The kind with this [code](Self::code).
    pub fn from_code(code: u32) -> Option<Self> {
        if code & 0xff == 12 {
            return Some(Self::Panic(MessageId(code >> 8)));
        }
        let bounds =
            Self::Bounds { param: ParamId(code >> 12), axis: (code >> 9 & 7) as u8, write: code >> 8 & 1 == 1 };
        [bounds, Self::Index, Self::DivideByZero, Self::DivergentBarrier, Self::ZeroStep, Self::Rounds]
            .into_iter()
            .chain([Self::Slot, Self::SlotIndex, Self::Level, Self::Bytes, Self::Misaligned, Self::Size])
            .chain([0, 1, 2].map(Self::Texel))
            .find(|kind| kind.code() == code)
    }
}
