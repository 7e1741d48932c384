//! What a child of a node lies in: its box, and a disc. On a smooth surface a disc is far thinner than a box along the axes,
//! so a point at a distance has few discs within reach where it has many boxes. The box is the tighter round slivers.

use umbel_lang::prelude::*;

use super::triangle::{dot, larger};

/// More than rounding moves a coordinate, as a share of it.
const MARGIN: f32 = 1.0 / (1 << 20) as f32;

/// A short cylinder.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Disc {
    pub centre: Vec3,
    pub radius: f32,
    /// Of length 1, or 0 if it holds nothing.
    pub axis: Vec3,
    /// Half its thickness.
    pub height: f32,
}

impl DiscExpr {
    pub fn point(centre: Float3, is_real: Bool) -> Self {
        Self { centre, radius: Float::ZERO, axis: select(is_real, Vec3::X.lift(), Float3::ZERO), height: Float::ZERO }
    }

    /// One round all the parts, whose axis is near to the `normals` or their negations.
    pub fn around(parts: &[Self], normals: &[Float3]) -> Self {
        let sum =
            normals.iter().fold(Float3::ZERO, |sum, &normal| sum + select(sum.dot(normal).cmplt(0.0), -normal, normal));
        let size = sum.abs().max_element();
        let axis = select(size.cmpgt(1e-30), (sum / size).normalize(), Vec3::X);
        let greatest = |of: &dyn Fn(&Self) -> Float| {
            let real = parts.iter().map(|part| select(part.axis.cmpne(0.0).any(), of(part), f32::MIN));
            real.fold(f32::MIN.lift(), |most, value| most.max(value))
        };
        let middle = |axis: Vec3| {
            0.5 * greatest(&|part| part.centre.dot(axis) + part.radius)
                - 0.5 * greatest(&|part| part.radius - part.centre.dot(axis))
        };
        let centre = Float3::from(Vec3::AXES.map(middle));

        let sine = |part: &Self| part.axis.cross(axis).length();
        let reach =
            |part: &Self, sign: f32| sign * (part.centre - centre).dot(axis) + part.height + part.radius * sine(part);
        let (top, bottom) = (greatest(&|part| reach(part, 1.0)), greatest(&|part| reach(part, -1.0)));
        let radius =
            greatest(&|part| (part.centre - centre).cross(axis).length() + part.radius + part.height * sine(part));
        let height = 0.5 * (top + bottom);
        let margin = MARGIN * (centre.abs().max_element() + radius + height);
        Self { centre: centre + axis * (0.5 * (top - bottom)), radius: radius + margin, axis, height: height + margin }
    }
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Bound {
    pub disc: Disc,
    /// On each axis, how far the box reaches above and below the disc's centre: the upper halves of two floats.
    reaches: UVec3,
    /// The slot's reference.
    pub child: u32,
}

const UPPER: u32 = 0xffff_0000;

impl BoundExpr {
    pub fn new(child: UInt, disc: DiscExpr, low: Float3, high: Float3) -> Self {
        let rounded_up = |reach: Float3| (reach.to_bits() + reach.cmpgt(0.0).cast::<u32>() * !UPPER) & UPPER;
        Self { disc, reaches: rounded_up(high - disc.centre) | rounded_up(disc.centre - low) >> 16u32, child }
    }

    /// A little less than the square of the distance to it.
    pub fn square_to(self, point: Float3) -> Float {
        let (DiscExpr { radius, axis, height, .. }, offset) = (self.disc, point - self.disc.centre);
        let along = dot(offset, axis);
        let across = axis.mul_add(-along, offset);
        let above = larger(along.abs() - height, Float::ZERO);
        let beside = larger(dot(across, across).sqrt() - radius, Float::ZERO);

        let over = (offset - Float3::from_bits(self.reaches & UPPER)).to_array();
        let under = (-offset - Float3::from_bits(self.reaches << 16u32)).to_array();
        let gaps = Float3::from([0, 1, 2].map(|axis: usize| larger(larger(over[axis], under[axis]), Float::ZERO)));
        larger(above.mul_add(above, beside * beside), dot(gaps, gaps)) * (1.0 - 4.0 * MARGIN)
    }
}
