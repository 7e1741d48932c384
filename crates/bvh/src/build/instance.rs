//! Where an instance puts its geometry.

use glam::{Mat3A, Mat4, Vec3A, Vec4};
use umbel_ir::accel::{AFFINE_TOLERANCE, INSTANCE_MARGIN, MAX_COORDINATE, Quad};

use super::Bounds;

/// What follows from an instance's transform.
pub struct Placement {
    pub(super) bounds: Bounds,
    /// The start of the instance's record; `None` if the transform flattens it, so that no ray can hit it.
    pub inverse: Option<[Quad; 3]>,
}

impl Placement {
    /// For a geometry with this [outline](super::Tree::outline), or what is wrong with the transform.
    pub fn new(transform: Mat4, outline: &[Bounds]) -> Result<Self, String> {
        if !transform.is_finite() {
            return Err("its transform is not finite".into());
        }
        if !transform.row(3).abs_diff_eq(Vec4::W, AFFINE_TOLERANCE) {
            return Err(format!("the last row of its transform is {}, not [0, 0, 0, 1]", transform.row(3)));
        }
        let (linear, shift) = (Mat3A::from_mat4(transform), Vec3A::from_vec4(transform.w_axis));
        let mut bounds = if outline.is_empty() { Bounds::around([shift]) } else { Bounds::EMPTY };
        for part in outline {
            let (centre, reach) = ((part.low + part.high) * 0.5, linear.abs() * (part.size() * 0.5));
            let magnitude = (linear.abs() * centre.abs() + reach + shift.abs()).max_element();
            if magnitude.is_nan() || magnitude > 2.0 * MAX_COORDINATE {
                return Err(format!("its transform takes coordinates past {MAX_COORDINATE:e}"));
            }
            let centre = linear * centre + shift;
            let moved = Bounds { low: centre - reach, high: centre + reach };
            bounds = bounds.union(moved.grown(INSTANCE_MARGIN * magnitude));
        }
        // Scaled to 1, the determinant neither overflows nor vanishes.
        let scale = linear.to_cols_array().into_iter().fold(0.0, |most, entry| entry.abs().max(most));
        let unit = linear / scale;
        let inverse = unit.try_inverse().map(|inverse| inverse / scale).filter(Mat3A::is_finite);
        let quad = |inverse: Mat3A, axis| inverse.col(axis).extend(shift[axis]).to_array().map(f32::to_bits);
        Ok(Self { bounds, inverse: inverse.map(|inverse| [0, 1, 2].map(|axis| quad(inverse, axis))) })
    }
}
