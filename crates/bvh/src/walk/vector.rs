//! Vectors of floats, and the tests that are written once over them.

use std::ops::{Add, Div, Mul, Sub};

use glam::Vec4;

/// Its comparisons give a bit for each lane, and are false for NaN.
pub(super) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;

    /// Another of its kind. Having one shows that the processor has the instructions.
    fn splat(self, value: f32) -> Self;
    /// The same, from the start of `values`.
    fn load(self, values: &[f32]) -> Self;
    /// Sets the first of `values`.
    fn store(self, values: &mut [f32]);
    /// This in the lanes whose bits are set, and `other` in the rest.
    fn choose(self, lanes: u32, other: Self) -> Self;
    /// Of the bits.
    fn or(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// Fused or not.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn at_most(self, other: Self) -> u32;
    fn min_element(self) -> f32;
    /// For each lane, whose bits are 0, 4 or 8, that one of 16 values.
    fn pick(self, values: &[f32]) -> Self;

    /// Of these lanes.
    #[inline(always)]
    fn least(self, lanes: u32) -> f32 {
        self.choose(lanes, self.splat(f32::INFINITY)).min_element()
    }

    #[inline(always)]
    fn greatest(self, lanes: u32) -> f32 {
        -(self.splat(0.0) - self).least(lanes)
    }

    /// Sets those of the first values whose bits are set.
    #[inline(always)]
    fn update(self, values: &mut [f32], lanes: u32) {
        self.choose(lanes, self.load(values)).store(values);
    }

    #[inline(always)]
    fn bits(self, bits: u32) -> Self {
        self.splat(f32::from_bits(bits))
    }

    /// The lanes in which the first of some numbers, which are below 2^29, are `number`.
    #[inline(always)]
    fn equal(self, numbers: &[u32], number: u32) -> u32 {
        // With this bit they are all normal floats.
        let (all, one) = (self.load(bytemuck::cast_slice(numbers)).or(self.bits(1 << 30)), self.bits(number | 1 << 30));
        all.at_most(one) & one.at_most(all)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.max(self.splat(0.0) - self)
    }
}

impl Vector for Vec4 {
    const LANES: usize = 4;

    #[inline(always)]
    fn splat(self, value: f32) -> Self {
        Self::splat(value)
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> Self {
        Self::from_slice(values)
    }

    #[inline(always)]
    fn store(self, values: &mut [f32]) {
        self.write_to_slice(values);
    }

    #[inline(always)]
    fn choose(self, lanes: u32, other: Self) -> Self {
        Self::select(glam::BVec4A::from_array([1, 2, 4, 8].map(|bit| lanes & bit != 0)), self, other)
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        Self::from_array([0, 1, 2, 3].map(|lane| f32::from_bits(self[lane].to_bits() | other[lane].to_bits())))
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        self.min(other)
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.max(other)
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    #[inline(always)]
    fn at_most(self, other: Self) -> u32 {
        self.cmple(other).bitmask()
    }

    #[inline(always)]
    fn min_element(self) -> f32 {
        self.min_element()
    }

    #[inline(always)]
    fn pick(self, values: &[f32]) -> Self {
        self.map(|index| values[index.to_bits() as usize % 16])
    }
}

/// In each lane a triangle as a ray sees it that goes along z from the origin: Woop, Benthin and Wald, "Watertight
/// Ray/Triangle Intersection" (2013). Both triangles at an edge work out the same two products for it, so no ray passes
/// between them. The arithmetic is that of the library which other devices run, so hits agree to the bit.
pub(super) struct Projection<V> {
    /// Of each corner.
    x: [V; 3],
    y: [V; 3],
    z: [V; 3],
    /// The area opposite each corner.
    weights: [V; 3],
}

/// Where each lane's ray meets the plane of its triangle.
pub(super) struct Meeting<V> {
    pub t: V,
    pub u: V,
    pub v: V,
    /// The lanes in which that may be inside the triangle, and those in which it is its front.
    pub lanes: u32,
    pub fronts: u32,
}

impl<V: Vector> Projection<V> {
    /// The corners and the origin have the ray's major axis last.
    #[inline(always)]
    pub fn new(corners: [[V; 3]; 3], origin: [V; 3], slopes: [V; 2]) -> Self {
        let [mut x, mut y, mut z] = [origin; 3];
        for (corner, point) in corners.into_iter().enumerate() {
            z[corner] = point[2] - origin[2];
            x[corner] = point[0] - origin[0] - z[corner] * slopes[0];
            y[corner] = point[1] - origin[1] - z[corner] * slopes[1];
        }
        let weights = [x[2] * y[1] - y[2] * x[1], x[0] * y[2] - y[0] * x[2], x[1] * y[0] - y[1] * x[0]];
        Self { x, y, z, weights }
    }

    /// The lanes whose weights have one sign.
    #[inline(always)]
    pub fn covers(&self) -> u32 {
        let [a, b, c] = self.weights;
        a.splat(0.0).at_most(a.min(b).min(c)) | a.max(b).max(c).at_most(a.splat(0.0))
    }

    /// `scale` is the reciprocal of the direction on the major axis.
    #[inline(always)]
    pub fn meet(&self, scale: V) -> Meeting<V> {
        let Self { x, y, z: [a, b, c], weights } = *self;
        let (zero, total) = (a.splat(0.0), weights[0] + weights[1] + weights[2]);
        let inverse = a.splat(1.0) / total;
        let (u, v) = (weights[1] * inverse, weights[2] * inverse);
        // Seen edge on, a triangle's weights are all rounding, and could cover any ray in its plane.
        let low = x[0].min(x[1]).min(x[2]).max(y[0].min(y[1]).min(y[2]));
        let high = x[0].max(x[1]).max(x[2]).min(y[0].max(y[1]).max(y[2]));
        let (lanes, fronts) = (low.at_most(zero) & zero.at_most(high), !(total.at_most(zero) ^ scale.at_most(zero)));
        Meeting { t: (a + u * (b - a) + v * (c - a)) * scale, u, v, lanes, fronts }
    }
}
