//! Boxes along the axes.

use glam::{Vec3, Vec3A, Vec3Swizzles, Vec4};

/// A box along the axes.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub(super) low: Vec3A,
    pub(super) high: Vec3A,
}

impl Bounds {
    pub(super) const EMPTY: Self = Self { low: Vec3A::INFINITY, high: Vec3A::NEG_INFINITY };

    pub(super) fn around(points: impl IntoIterator<Item = Vec3A>) -> Self {
        points.into_iter().fold(Self::EMPTY, Self::with)
    }

    pub(super) fn with(self, point: Vec3A) -> Self {
        self.union(Self { low: point, high: point })
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub(super) fn intersection(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub(super) fn is_empty(self) -> bool {
        !self.low.cmple(self.high).all()
    }

    pub(super) fn size(self) -> Vec3A {
        self.high - self.low
    }

    /// Half its surface.
    pub(super) fn area(self) -> f32 {
        self.size().dot(self.size().yzx())
    }

    /// Its greatest coordinate.
    pub(super) fn magnitude(self) -> f32 {
        self.low.abs().max(self.high.abs()).max_element()
    }

    pub(super) fn grown(self, by: f32) -> Self {
        Self { low: self.low - by, high: self.high + by }
    }
}

/// A primitive, or a part of one, with its number. It is two vectors long.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    low: Vec4,
    high: Vec4,
}

impl Piece {
    /// Keeps the number's bits from being a subnormal float, which is slow to compute with on some processors.
    const NORMAL: u32 = 1 << 30;

    pub fn new(bounds: Bounds, number: u32) -> Self {
        let number = f32::from_bits(number | Self::NORMAL);
        Self { low: Vec3::from(bounds.low).extend(number), high: Vec3::from(bounds.high).extend(0.0) }
    }

    pub fn number(self) -> u32 {
        self.low.w.to_bits() & !Self::NORMAL
    }

    pub fn bounds(self) -> Bounds {
        Bounds { low: Vec3A::from_vec4(self.low), high: Vec3A::from_vec4(self.high) }
    }

    /// One coordinate of [`centre`](Self::centre).
    pub fn centre_on(&self, axis: usize) -> f32 {
        self.low.as_ref()[axis] + self.high.as_ref()[axis]
    }

    /// Twice its centre.
    pub fn centre(self) -> Vec3A {
        Vec3A::from_vec4(self.low + self.high)
    }
}
