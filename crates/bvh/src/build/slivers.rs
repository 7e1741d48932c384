//! Cuts up the boxes of long slanted triangles, which are mostly air, before the tree is built. The planes are those of
//! Karras and Aila, "Fast Parallel Construction of High-Quality Bounding Volume Hierarchies" (2013), so that neighbours
//! are cut at the same places.

use glam::Vec3A;
use umbel_ir::accel::{HIDDEN, NODE_MARGIN};

use super::{Bounds, Piece, Shape, Threads};

/// At most this many pieces are added for each triangle.
const BUDGET: f32 = 0.5;
/// A piece may waste this many times the area of a typical triangle's box.
const TOLERANCE: f32 = 2.0;

/// `pieces` has one for each triangle, in order.
pub(super) fn cut(mesh: &Shape, pieces: &mut Vec<Piece>, threads: Threads) {
    let mut sample: Vec<_> =
        pieces.iter().step_by(1 + pieces.len() / 1000).map(|piece| piece.bounds().area()).collect();
    sample.retain(|&area| area > 0.0);
    sample.sort_by(f32::total_cmp);
    let Some(tolerated) = sample.get(sample.len() / 2).map(|typical| TOLERANCE * typical) else { return };

    // Cut in k, a sliver wastes 1 / k of what it did. So the best k goes with the square root of the waste.
    let wish = |(index, piece): (usize, &Piece)| {
        let area = piece.bounds().area();
        if area < 4.0 * tolerated || piece.number() & HIDDEN != 0 {
            return None;
        }
        let [a, b, c] = mesh.corners(piece.number());
        let waste = area - (b - a).cross(c - a).abs().element_sum();
        (waste > 4.0 * tolerated).then(|| (index, (waste / tolerated).sqrt().min(4096.0)))
    };
    let wishes: Vec<_> = pieces.iter().enumerate().filter_map(wish).collect();
    if wishes.is_empty() {
        return;
    }
    let total: f64 = wishes.iter().map(|&(_, count)| f64::from(count)).sum();
    let share = (BUDGET * pieces.len() as f32 / total as f32).min(1.0);
    let all = pieces.iter().fold(Bounds::EMPTY, |all, piece| all.union(piece.bounds()));
    let grid = Grid { origin: all.low, step: all.size().max_element() / Grid::CELLS };

    let runs: Vec<_> = wishes.chunks(256).collect();
    let parts = threads.map(runs.len(), 1, |run| {
        let mut parts = Vec::new();
        for &(index, count) in runs[run] {
            let (whole, number) = (pieces[index].bounds(), pieces[index].number());
            // What the triangle's test rounds away depends on its corners, not on where a piece lies.
            let margin = NODE_MARGIN * whole.magnitude();
            let mut give = |part: Bounds| parts.push(Piece::new(part.grown(margin).intersection(whole), number));
            grid.cut(&mesh.corners(number), whole, (count * share) as u32, &mut give);
        }
        parts
    });
    // There is at least one part for each whole, so these take all their places.
    pieces.reserve_exact(parts.iter().map(Vec::len).sum());
    let mut parts = parts.into_iter().flatten();
    wishes.iter().zip(&mut parts).for_each(|(&(index, _), part)| pieces[index] = part);
    pieces.extend(parts);
}

/// Cubic cells over the whole mesh.
struct Grid {
    origin: Vec3A,
    step: f32,
}

impl Grid {
    const CELLS: f32 = (1 << 20) as f32;

    /// Gives up to `count` boxes, and at least one, that cover what `part` holds of the triangle.
    fn cut(&self, corners: &[Vec3A; 3], part: Bounds, count: u32, give: &mut impl FnMut(Bounds)) {
        if count < 2 {
            return give(part);
        }
        let axis = part.size().max_position();
        let [low, high] = [part.low, part.high].map(|corner| ((corner - self.origin)[axis] / self.step) as u32);
        // The roundest plane in the middle three quarters.
        let (low, high) = (low + (high - low) / 8, high - (high - low) / 8);
        let Some(level) = (low ^ high).checked_ilog2() else { return give(part) };
        let plane = self.origin[axis] + (high >> level << level) as f32 * self.step;

        let mut sides = [Bounds::EMPTY; 2];
        for (from, to) in [0, 1, 2].map(|edge| (corners[edge], corners[(edge + 1) % 3])) {
            let is_above = from[axis] > plane;
            sides[usize::from(is_above)] = sides[usize::from(is_above)].with(from);
            if is_above != (to[axis] > plane) {
                let mut crossing = from + (to - from) * ((plane - from[axis]) / (to[axis] - from[axis]));
                crossing[axis] = plane;
                sides = sides.map(|side| side.with(crossing));
            }
        }
        let [below, above] = sides.map(|side| side.intersection(part));
        if below.is_empty() || above.is_empty() {
            return give(part);
        }
        let [a, b] = [below, above].map(|side| side.size().max_element());
        let share = ((count as f32 * a / (a + b)).round() as u32).clamp(1, count - 1);
        self.cut(corners, below, share, give);
        self.cut(corners, above, count - share, give);
    }
}
