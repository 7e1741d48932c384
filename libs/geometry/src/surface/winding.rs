//! The generalised winding number. Triangles that are far for their size count together, by the first two terms of
//! Barill and others, "Fast Winding Numbers for Soups and Clouds" (2018).

use std::f32::consts::TAU;

use umbel_lang::prelude::*;
use umbel_runtime::raw::ir::accel::{NONE, Quad};

use super::{
    Surface,
    cells::{CellExpr, ClusterExpr, owned_triangles},
    is_finite, triangle,
};

/// A cluster is far from this many of its radii on.
const FAR: f32 = 2.0;

/// Half the solid angle of a cluster whose centre lies at `offset`.
fn from_afar(cluster: ClusterExpr, offset: Float3) -> Float {
    let per_length = offset.length_squared().max(f32::MIN_POSITIVE).sqrt().recip();
    let towards = offset * per_length;
    let along = cluster.straight.dot(towards * towards) + cluster.crossed.dot(towards * towards.yzx());
    let spread = (cluster.straight.element_sum() - 3.0 * along) * per_length;
    (cluster.normal.dot(towards) + spread) * per_length * per_length * 0.5
}

fn from_near(quads: &Slice<Quad>, cell: CellExpr, point: Float3) -> Float {
    let triangles = owned_triangles(quads, cell).into_iter();
    triangles.map(|(counts, _, corners)| select(counts, triangle::half_angle(corners, point), 0.0)).sum()
}

#[callable]
impl Surface {
    /// How often the mesh winds round a point: about 1 inside a mesh whose triangles face outwards, 0 outside, and
    /// between those near a hole. Derivatives take it as constant.
    pub fn winding_number(&self, point: Float3) -> Float {
        let point = detach(point);
        let mut sum = Float::ZERO;
        let mut index = select(is_finite(point), UInt::ZERO, NONE);
        while index != NONE {
            // A warp's threads each go on to their next leaf, and then take those together.
            let mut near = NONE.lift();
            while (index != NONE) & (near == NONE) {
                let cell = self.0.cells[index];
                let (offset, reach) = (cell.cluster.centre - point, FAR * cell.cluster.radius);
                let is_far = offset.length_squared() >= reach * reach;
                sum += select(is_far, from_afar(cell.cluster, offset), 0.0);
                near = select(is_far | cell.is_node(), NONE.lift(), index);
                index = select(!is_far & cell.is_node(), cell.first(), cell.next);
            }
            if near != NONE {
                sum += from_near(&self.0.quads, self.0.cells[near], point);
            }
        }
        sum / TAU
    }
}
