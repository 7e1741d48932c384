//! Splits pieces in two again and again, by the surface area heuristic over bins.

use std::ops::Range;

use glam::{Vec3A, Vec3Swizzles};
use umbel_ir::accel::MAX_DEPTH;

use super::{Bounds, Piece, Threads, wide::Costs};

const MAX_BINS: usize = 32;
/// Scales how many pieces stand for all when a plane is chosen.
const SAMPLE: usize = 128;
/// A node can take in three levels of any tree.
const MAX_HEIGHT: u32 = 3 * MAX_DEPTH;
/// Smaller subtrees stay on one thread.
const TASK: usize = 1 << 11;

pub(super) struct Subtree {
    pub bounds: Bounds,
    /// Its pieces.
    pub range: Range<u32>,
    /// `None` for a leaf.
    pub fork: Option<Box<Fork>>,
}

pub(super) struct Fork {
    pub sides: [Subtree; 2],
    pub costs: Costs,
    /// The most forks on a way down, this one included.
    pub height: u32,
}

impl Subtree {
    pub fn height(&self) -> u32 {
        self.fork.as_ref().map_or(0, |fork| fork.height)
    }
}

/// Sorts the pieces into leaves of up to `leaf_size`, a power of two.
pub(super) fn split(pieces: &mut [Piece], leaf_size: usize, threads: Threads) -> Subtree {
    Splitter { leaf_shift: leaf_size.ilog2(), threads }.subtree(pieces, 0, 0)
}

struct Splitter {
    leaf_shift: u32,
    threads: Threads,
}

/// The pieces whose centres lie in the first `bin`s along an axis go to one side.
struct Plane {
    axis: usize,
    bin: usize,
}

/// Maps centres to bins.
struct Ruler {
    start: Vec3A,
    scale: Vec3A,
    bins: usize,
}

impl Ruler {
    fn new(centres: Bounds, len: usize) -> Self {
        let bins = (4 + len / 8).min(MAX_BINS);
        let scale = bins as f32 * 0.9999 / centres.size();
        Self { start: centres.low, scale: Vec3A::select(scale.is_finite_mask(), scale, Vec3A::ZERO), bins }
    }

    #[inline(always)]
    fn position(&self, piece: Piece) -> Vec3A {
        (piece.centre() - self.start) * self.scale
    }

    #[inline(always)]
    fn bins_of(&self, piece: Piece) -> [usize; 3] {
        // Adding 2^23 rounds to an integer in the low bits, which is far quicker than a cast that saturates.
        const SHIFT: f32 = (3 << 22) as f32;
        (self.position(piece) - 0.5 + SHIFT).to_array().map(|sum| sum.to_bits() as usize % MAX_BINS)
    }
}

impl Splitter {
    fn subtree(&self, pieces: &mut [Piece], start: u32, depth: u32) -> Subtree {
        let (len, range) = (pieces.len(), start..start + pieces.len() as u32);
        if len <= 1 << self.leaf_shift {
            let bounds = pieces.iter().fold(Bounds::EMPTY, |bounds, piece| bounds.union(piece.bounds()));
            return Subtree { bounds, range, fork: None };
        }

        let centres = Bounds::around(sample(pieces).map(Piece::centre));
        let (ruler, has_room) = (Ruler::new(centres, len), depth + len.ilog2() + 2 < MAX_HEIGHT);
        let plane = has_room.then(|| self.best_plane(pieces, &ruler)).flatten();
        let middle = plane.map(|plane| partition(pieces, &ruler, plane)).filter(|middle| (1..len).contains(middle));
        let middle = middle.unwrap_or_else(|| {
            let axis = centres.size().max_position();
            pieces.select_nth_unstable_by(len / 2, |a, b| a.centre()[axis].total_cmp(&b.centre()[axis]));
            len / 2
        });

        let (low, high) = pieces.split_at_mut(middle);
        let low = || self.subtree(low, start, depth + 1);
        let high = || self.subtree(high, start + middle as u32, depth + 1);
        let sides = if len > TASK { self.threads } else { Threads::ONE }.both(low, high);
        let bounds = sides[0].bounds.union(sides[1].bounds);
        let (costs, height) = (Costs::of(bounds, &sides), 1 + sides[0].height().max(sides[1].height()));
        Subtree { bounds, range, fork: Some(Box::new(Fork { sides, costs, height })) }
    }

    #[inline(never)]
    fn best_plane(&self, pieces: &[Piece], ruler: &Ruler) -> Option<Plane> {
        match ruler.bins {
            ..=8 => self.best_plane_of::<8>(pieces, ruler),
            _ => self.best_plane_of::<MAX_BINS>(pieces, ruler),
        }
    }

    /// With room for `N` bins, since clearing them is much of the work on a few pieces.
    #[inline(always)]
    fn best_plane_of<const N: usize>(&self, pieces: &[Piece], ruler: &Ruler) -> Option<Plane> {
        let (mut boxes, mut counts) = ([[Bounds::EMPTY; 3]; N], [[0u32; 4]; N]);
        for piece in sample(pieces) {
            for (axis, bin) in ruler.bins_of(piece).into_iter().enumerate() {
                boxes[bin % N][axis] = boxes[bin % N][axis].union(piece.bounds());
                counts[bin % N][axis] += 1;
            }
        }

        // The cost of one side on each axis. An empty side has an infinite area and no leaves, so it costs NaN.
        let take = |(sides, total): &mut ([Bounds; 3], [u32; 4]), bin: usize| {
            (0..3).for_each(|axis| sides[axis] = sides[axis].union(boxes[bin][axis]));
            (0..4).for_each(|axis| total[axis] += counts[bin][axis]);
            let [x, y, z] = sides.map(|side| side.size() * side.size().yzx());
            let areas = glam::Mat3A::from_cols(x, y, z).transpose();
            let leaves = total.map(|count| ((count + (1 << self.leaf_shift) - 1) >> self.leaf_shift) as i32 as f32);
            (areas.x_axis + areas.y_axis + areas.z_axis) * Vec3A::from_vec4(leaves.into())
        };
        let (mut above, mut side) = ([Vec3A::ZERO; N], ([Bounds::EMPTY; 3], [0; 4]));
        (1..ruler.bins.min(N)).rev().for_each(|bin| above[bin] = take(&mut side, bin));
        let (mut least, mut best, mut side) = (Vec3A::INFINITY, Vec3A::ZERO, ([Bounds::EMPTY; 3], [0; 4]));
        for (bin, &above) in above.iter().enumerate().take(ruler.bins).skip(1) {
            let cost = take(&mut side, bin - 1) + above;
            let is_better = cost.cmplt(least);
            (least, best) =
                (Vec3A::select(is_better, cost, least), Vec3A::select(is_better, Vec3A::splat(bin as f32), best));
        }
        let axis = least.min_position();
        least[axis].is_finite().then(|| Plane { axis, bin: best[axis] as usize })
    }
}

/// Those that choose a plane: all of a few, and of many about the square root of their number times [`SAMPLE`].
#[inline(always)]
fn sample(pieces: &[Piece]) -> impl Iterator<Item = Piece> {
    let step = if pieces.len() < 2 * SAMPLE { 1 } else { (pieces.len() / SAMPLE).isqrt() | 1 };
    pieces.iter().copied().step_by(step)
}

/// Gives the number of pieces before the plane. It swaps every piece, to need no branch.
fn partition(pieces: &mut [Piece], ruler: &Ruler, plane: Plane) -> usize {
    let (axis, mut middle) = (plane.axis % 3, 0);
    let limit = ruler.start[axis] + plane.bin as f32 / ruler.scale[axis];
    for index in 0..pieces.len() {
        let (piece, is_before) = (pieces[index], pieces[index].centre_on(axis) < limit);
        pieces[index] = pieces[middle];
        pieces[middle] = piece;
        middle += usize::from(is_before);
    }
    middle
}
