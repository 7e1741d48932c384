//! What a device scalar holds on the host.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use umbel_ir::{Constant, Scalar, Var};

use super::PlaceId;

/// One scalar of a kernel: a constant, a computed value, or a place in memory that is loaded when it is used.
#[derive(Clone, Copy, Debug)]
pub struct Handle(pub(super) Kind);

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    /// A `Constant`, taken apart so that a handle fits 16 bytes: arrays of them live on the host's stack.
    Const {
        ty: Scalar,
        bits: u64,
    },
    Var {
        trace: u32,
        var: Var,
    },
    /// One scalar of a place. A store raises the `stamp` of the handle that it goes through, so a copy of the handle
    /// that was made before the store is known to be stale.
    Leaf {
        ty: Scalar,
        stamp: u16,
        trace: u32,
        place: PlaceId,
        offset: u32,
    },
}

/// The trace of a leaf that serves every trace, and of no tracer.
pub(super) const ANY_TRACE: u32 = 0;

impl Handle {
    pub const fn from_bits(ty: Scalar, bits: u64) -> Self {
        Self(Kind::Const { ty, bits })
    }

    pub(crate) fn int(ty: Scalar, value: i128) -> Self {
        Constant::from_int(ty, value).into()
    }

    pub fn ty(self) -> Scalar {
        match self.0 {
            Kind::Const { ty, .. } | Kind::Leaf { ty, .. } => ty,
            Kind::Var { var, .. } => var.ty,
        }
    }

    pub fn constant(self) -> Option<Constant> {
        if let Kind::Const { ty, bits } = self.0 { Some(Constant::from_bits(ty, bits)) } else { None }
    }

    /// Its place and its offset there, unless it is a value.
    pub fn leaf(self) -> Option<(PlaceId, u32)> {
        if let Kind::Leaf { place, offset, .. } = self.0 { Some((place, offset)) } else { None }
    }

    /// Whether it is the same leaf, with no store in between.
    pub(crate) fn is_unchanged(self, before: Self) -> bool {
        matches!((self.0, before.0), (Kind::Leaf { stamp: a, .. }, Kind::Leaf { stamp: b, .. }) if a == b)
            && self.leaf() == before.leaf()
    }

    /// The same leaf, for whichever trace is running.
    pub(crate) fn for_any_trace(mut self) -> Self {
        if let Kind::Leaf { trace, .. } = &mut self.0 {
            *trace = ANY_TRACE;
        }
        self
    }
}

impl From<Constant> for Handle {
    fn from(constant: Constant) -> Self {
        Self::from_bits(constant.ty(), constant.bits())
    }
}

/// Changes if the host overwrites or moves one of these leaves, but not if a store goes through it.
pub(crate) fn fingerprint(handles: &[Handle]) -> u64 {
    let mut hasher = FxHasher::default();
    handles.iter().for_each(|handle| handle.leaf().hash(&mut hasher));
    hasher.finish()
}
