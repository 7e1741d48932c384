//! Faces with any number of corners.

use glam::Vec3;
use umbel_runtime::Result;

use crate::require;

/// Cutting a face into triangles can take time as the square of this.
const MAX_CORNERS: usize = 1 << 16;

/// Refuses a face with too few corners, or too many.
pub fn check(corners: usize) -> Result<()> {
    require!(corners >= 3, "a face needs 3 corners, and this has {corners}");
    require!(corners <= MAX_CORNERS, "there are {corners} corners in a face, and the limit is {MAX_CORNERS}");
    Ok(())
}

/// The normals of a fan's triangles, each twice as long as its area.
fn fan(points: &[Vec3]) -> impl Iterator<Item = Vec3> {
    (2..points.len()).map(|k| (points[k - 1] - points[0]).cross(points[k] - points[0]))
}

/// Its normal, twice as long as its area.
pub fn normal(points: &[Vec3]) -> Vec3 {
    fan(points).sum()
}

/// Gives the corners of triangles that cover it and face its way. It may be concave.
pub fn cut(points: &[Vec3], mut give: impl FnMut([usize; 3])) {
    let normal = normal(points);
    if !fan(points).any(|part| part.dot(normal) < 0.0) {
        return (2..points.len()).for_each(|k| give([0, k - 1, k]));
    }
    let (x, y) = normal.normalize_or(Vec3::Z).any_orthonormal_pair();
    let flat = points.iter().map(|point| [x, y].map(|axis| f64::from((point - points[0]).dot(axis))));
    let mut cut = Vec::<usize>::new();
    earcut::Earcut::new().earcut(flat, &[], &mut cut);
    for &[a, b, c] in cut.as_chunks().0 {
        let is_turned = (points[b] - points[a]).cross(points[c] - points[a]).dot(normal) < 0.0;
        give(if is_turned { [a, c, b] } else { [a, b, c] });
    }
}
