//! The closest point: a walk down the tree, the nearest child first.
//!
//! A child's *key* is the square of the distance to its bound, as bits, with its slot in the lowest three. A node's keys
//! are sorted once, and the stack has those that are left of one node on each level.

use umbel_lang::prelude::*;
use umbel_runtime::raw::ir::accel::{HIDDEN, LEAF_QUADS, MAX_DEPTH, NODE, NODE_QUADS, NONE, PRIMITIVES, Quad};

use super::{Surface, bounds::Bound, is_finite, triangle};

/// The point of a mesh that is closest to another.
#[derive(Clone, Copy, DeviceValue)]
#[non_exhaustive]
pub struct Closest {
    /// Whether any triangle was near enough.
    pub found: Bool,
    /// The triangle's index, or else `u32::MAX`.
    pub triangle: UInt,
    /// With the corners `a`, `b` and `c`, the point is `a + uv.x * (b - a) + uv.y * (c - a)`.
    pub uv: Float2,
    /// Where it is, or else the query's own point.
    pub point: Float3,
    /// The triangle's unit normal, on the side from which its corners go anticlockwise; or zero.
    pub normal: Float3,
    /// How far it is, or else the query's `max_distance`.
    pub distance: Float,
}

/// The children of a node that are still to be visited.
#[derive(Clone, Copy, Value)]
#[repr(C)]
struct Pending {
    keys: [u32; 8],
    /// The index of its first bound.
    first: u32,
}

#[derive(Clone, Copy, DeviceValue)]
struct Best {
    square: Float,
    face: UInt,
}

impl Best {
    /// The greatest key of a child that may hold anything as near.
    fn limit(self) -> UInt {
        self.square.to_bits() | 7
    }
}

/// Batcher's odd-even merge sort of eight.
fn sorted(mut keys: [UInt; 8]) -> [UInt; 8] {
    for (run, gap) in [(1, 1), (2, 2), (2, 1), (4, 4), (4, 2), (4, 1)] {
        let is_paired = |&a: &usize| a / (2 * run) == (a + gap) / (2 * run) && (a / gap % 2 == 0) == (gap == run);
        for a in (0..8).filter(is_paired) {
            (keys[a], keys[a + gap]) = (keys[a].min(keys[a + gap]), keys[a].max(keys[a + gap]));
        }
    }
    keys
}

#[callable]
fn open(bounds: &[Bound], node: UInt, point: Float3) -> PendingExpr {
    let first = node / NODE_QUADS * 8;
    let mut keys = [NONE; 8];
    // An end that is not constant keeps this a loop. Written out, its loads would all come first and fill the registers.
    for slot in 0..bounds.len().min(8) {
        let bound = bounds[first + slot];
        keys[slot] = bound.square_to(point).to_bits() & !7u32 | slot;
    }
    PendingExpr { keys: sorted(keys), first }
}

impl PendingExpr {
    /// The index of the nearest child, and the others.
    fn take(self) -> (UInt, Self) {
        let keys = std::array::from_fn(|slot| self.keys.get(slot + 1).copied().unwrap_or(NONE.lift()));
        (self.first + (self.keys[0usize] & 7), Self { keys, ..self })
    }
}

#[callable]
fn search_leaf(quads: &[Quad], leaf: UInt, point: Float3, mut best: Best) -> Best {
    let mut rows = local::<Quad>(LEAF_QUADS as usize);
    for row in 0..LEAF_QUADS {
        rows[row] = quads[leaf + row];
    }
    for lane in 0..4u32 {
        let corner = |x: u32| Float3::from_bits(uint3(rows[x][lane], rows[x + 1][lane], rows[x + 2][lane]));
        let number = rows[PRIMITIVES][lane];
        let (square, face) = (triangle::closest([corner(0), corner(3), corner(6)], point).0, number & !HIDDEN);
        let is_better = (square < best.square) | (square == best.square) & (face < best.face);
        best = select(is_better & (number != NONE), Best { square, face }, best);
    }
    best
}

#[callable]
fn closest_face(quads: &[Quad], bounds: &[Bound], point: Float3, max_distance: Float) -> UInt {
    let mut best = Best { square: (max_distance * max_distance).min(f32::MAX), face: NONE.lift() };
    let mut stack = local::<Pending>(MAX_DEPTH as usize);
    let mut depth = UInt::ZERO;
    let mut pending = PendingExpr { keys: [NONE; 8].lift(), first: UInt::ZERO };
    let mut next = select(is_finite(point) & (max_distance >= 0.0), NODE.lift(), NONE);
    while next != NONE {
        if next & 3 == NODE {
            if pending.keys[0usize] <= best.limit() {
                stack[depth % MAX_DEPTH] = pending;
                depth += 1;
            }
            pending = open(bounds, next >> 2u32, point);
        } else {
            best = search_leaf(quads, next >> 2u32, point, best);
        }
        while (pending.keys[0usize] > best.limit()) & (depth > 0) {
            depth -= 1;
            pending = stack[depth % MAX_DEPTH];
        }
        let (is_near, (index, rest)) = (pending.keys[0usize] <= best.limit(), pending.take());
        next = select(is_near, bounds[index].child, NONE);
        pending = rest;
    }
    best.face
}

#[callable]
impl Surface {
    /// The closest point of the mesh that is no further than `max_distance`, which may be infinite. It has derivatives by
    /// the point and by the vertices. A point that is not finite finds nothing.
    pub fn closest_point(&self, point: Float3, max_distance: Float) -> Closest {
        let face = closest_face(&self.0.quads, &self.0.bounds, detach(point), detach(max_distance));
        let found = face != NONE;
        if !found {
            return Closest {
                found,
                triangle: face,
                uv: Float2::ZERO,
                point,
                normal: Float3::ZERO,
                distance: max_distance,
            };
        }
        let [a, b, c] = self.corners(face);
        let uv = triangle::closest([a, b, c], point).1;
        let (within, normal) = ((b - a) * uv.x + (c - a) * uv.y, (b - a).cross(c - a));
        let normal = (normal / normal.abs().max_element().max(f32::MIN_POSITIVE)).normalize_or_zero();
        Closest { found, triangle: face, uv, point: a + within, normal, distance: (point - a - within).length() }
    }
}
