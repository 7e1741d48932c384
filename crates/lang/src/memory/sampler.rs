//! How an image is sampled.

use crate::{Lift, Scalar, Value};

/// How the pixels near a position are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest pixel of the nearest mip level.
    Nearest = 0,
    /// The two nearest pixels on each axis, of the nearest mip level.
    Linear = 1,
    /// As `Linear`, between the two nearest mip levels too.
    Trilinear = 2,
}

/// What lies outside the positions from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// The pixel at the edge.
    Clamp = 0,
    /// The image again.
    Repeat = 1,
    /// The image again, reflected at each edge.
    Mirror = 2,
    /// Zero in every channel.
    Zero = 3,
}

/// A [`Filter`], and an [`Address`] mode for each axis.
///
/// It is a plain value: a constant costs only the code that it needs, and one that comes from an argument or a buffer
/// can differ between dispatches or threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Value)]
#[repr(C)]
pub struct Sampler {
    /// Two bits for the filter, and two for each axis. Saved kernels and stored scenes hold them, so they keep
    /// their meaning, and further cases must take higher bits.
    bits: u32,
}

impl Sampler {
    /// With one address mode on every axis.
    pub const fn new(filter: Filter, address: Address) -> Self {
        Self::per_axis(filter, [address; 3])
    }

    /// With address modes for x, y and any z.
    pub const fn per_axis<const N: usize>(filter: Filter, addresses: [Address; N]) -> Self {
        const { assert!(N == 2 || N == 3, "an image has 2 or 3 axes") };
        let [x, y, z] = [addresses[0] as u32, addresses[1] as u32, addresses[N - 1] as u32];
        Self { bits: filter as u32 | x << 2 | y << 4 | z << 6 }
    }
}

/// Something about a sampler that may be known while tracing.
#[derive(Clone, Copy)]
pub(super) struct Fact(pub Scalar<bool>);

impl Fact {
    pub fn known(self) -> Option<bool> {
        self.0.0.constant().map(|constant| constant.bits() != 0)
    }

    /// `then` where it holds. What cannot be chosen is not traced.
    pub fn choose<D: crate::DeviceValue>(self, then: impl FnOnce() -> D, otherwise: D) -> D {
        match self.known() {
            Some(true) => then(),
            Some(false) => otherwise,
            None => crate::select(self.0, then(), otherwise),
        }
    }
}

impl SamplerExpr {
    fn has(self, field: usize, value: u32) -> Fact {
        let shift = 2 * field as u32;
        Fact(match self.bits.0.constant() {
            Some(bits) => (bits.bits() as u32 >> shift & 3 == value).lift(),
            None => (self.bits >> shift & 3).cmpeq(value),
        })
    }

    pub(super) fn filters(self, filter: Filter) -> Fact {
        self.has(0, filter as u32)
    }

    pub(super) fn addresses(self, axis: usize, address: Address) -> Fact {
        self.has(1 + axis, address as u32)
    }
}
