//! From primitives to a tree: [`slivers`] cuts long triangles up, [`binary`] splits the pieces by the surface area
//! heuristic, and [`wide`] merges those splits into nodes of eight. The result does not depend on the threads.

mod binary;
mod bounds;
mod instance;
mod slivers;
mod threads;
mod wide;

use std::{
    ops::Range,
    sync::atomic::{AtomicU32, Ordering},
};

use glam::{UVec3, Vec3, Vec3A};
use umbel_ir::accel::{self, HIDDEN, LEAF_QUADS, MAX_COORDINATE, NODE_QUADS, NONE, Quad};

pub use self::{bounds::Bounds, instance::Placement};
use self::{bounds::Piece, threads::Threads};

/// The primitives of one geometry.
#[derive(Clone, Debug)]
pub enum Shape {
    /// Vertices, and the three of each triangle.
    Mesh(Vec<Vec3>, Vec<UVec3>),
    /// The least and the greatest corner of each box.
    Boxes(Vec<[Vec3; 2]>),
}

impl Shape {
    /// The most primitives in a shape, and the most instances.
    pub const MAX_LEN: usize = 1 << 27;

    fn len(&self) -> usize {
        match self {
            Self::Mesh(_, triangles) => triangles.len(),
            Self::Boxes(boxes) => boxes.len(),
        }
    }

    /// As a leaf has them. The primitive has been checked.
    #[inline(always)]
    fn corners(&self, primitive: u32) -> [Vec3A; 3] {
        match self {
            Self::Mesh(vertices, triangles) => {
                triangles[primitive as usize].to_array().map(|corner| vertices[corner as usize].into())
            }
            Self::Boxes(boxes) => match boxes[primitive as usize].map(Vec3A::from) {
                [low, high] if low.cmple(high).all() => [low, high, low],
                [low, _] => [if is_in_range(low) { low } else { Vec3A::ZERO }; 3],
            },
        }
    }

    fn piece(&self, primitive: u32) -> Result<Piece, String> {
        let too_far =
            |what, point| format!("{what} is {point}, but coordinates are finite and within {MAX_COORDINATE:e}");
        let is_hidden = match self {
            Self::Mesh(vertices, triangles) => {
                for corner in triangles[primitive as usize].to_array() {
                    let Some(&vertex) = vertices.get(corner as usize) else {
                        let len = vertices.len();
                        return Err(format!("triangle {primitive} names vertex {corner}, but there are {len}"));
                    };
                    if !is_in_range(vertex.into()) {
                        return Err(too_far(format!("vertex {corner}"), vertex));
                    }
                }
                let [a, b, c] = self.corners(primitive);
                (b - a).cross(c - a) == Vec3A::ZERO
            }
            Self::Boxes(boxes) => {
                let [low, high] = boxes[primitive as usize];
                let is_empty = low.cmpgt(high).any();
                let is_bad = |corner: &Vec3| corner.is_nan() || !is_empty && !is_in_range((*corner).into());
                if let Some(corner) = [low, high].into_iter().find(is_bad) {
                    return Err(too_far(format!("a corner of box {primitive}"), corner));
                }
                is_empty
            }
        };
        Ok(Piece::new(Bounds::around(self.corners(primitive)), if is_hidden { primitive | HIDDEN } else { primitive }))
    }

    /// Appends the leaves that hold these primitives.
    pub fn write_leaves(&self, leaves: &[Quad], quads: &mut Vec<Quad>) {
        for &numbers in leaves {
            let corners = numbers.map(|number| match number {
                NONE => [Vec3A::ZERO; 3],
                _ => self.corners(number & !HIDDEN),
            });
            let mut leaf = [numbers; LEAF_QUADS as usize];
            for corner in 0..3 {
                for axis in 0..3 {
                    leaf[3 * corner + axis] = [0, 1, 2, 3].map(|lane| corners[lane][corner][axis].to_bits());
                }
            }
            quads.extend(leaf);
        }
    }
}

fn is_in_range(point: Vec3A) -> bool {
    point.abs().cmple(Vec3A::splat(MAX_COORDINATE)).all()
}

/// A tree of nodes.
pub struct Tree {
    /// The nodes. The leaves are to follow them.
    pub nodes: Vec<Quad>,
    /// The numbers of each leaf's primitives.
    pub leaves: Vec<Quad>,
    /// The nodes of each level, from the root's down.
    pub levels: Vec<Range<u32>>,
}

impl Tree {
    /// For each shape its tree, or what is wrong with it. None has more than [`Shape::MAX_LEN`] primitives.
    pub fn of_shapes(shapes: &[Shape]) -> Vec<Result<Self, String>> {
        Threads::with(shapes.iter().map(Shape::len).sum(), |threads| {
            threads.map(shapes.len(), 1, |index| Self::of_shape(&shapes[index], threads))
        })
    }

    fn of_shape(shape: &Shape, threads: Threads) -> Result<Self, String> {
        let first_mistake = AtomicU32::new(NONE);
        let mut pieces = threads.map(shape.len(), 4096, |primitive| {
            shape.piece(primitive as u32).unwrap_or_else(|_| {
                first_mistake.fetch_min(primitive as u32, Ordering::Relaxed);
                Piece::new(Bounds::EMPTY, 0)
            })
        });
        let primitive = first_mistake.into_inner();
        if primitive != NONE {
            shape.piece(primitive)?;
        }
        if matches!(shape, Shape::Mesh(..)) {
            slivers::cut(shape, &mut pieces, threads);
        }
        let root = binary::split(&mut pieces, 4, threads);
        let mut ranges = Vec::new();
        let (mut nodes, levels) = wide::merge(root, threads, |range| {
            ranges.push(range);
            (((ranges.len() as u32 - 1) * LEAF_QUADS) << 2) | accel::LEAF
        });
        let leaves = threads.map(ranges.len(), 4096, |leaf| {
            let held = &pieces[ranges[leaf].clone()];
            [0, 1, 2, 3].map(|lane| held.get(lane).map_or(NONE, |piece| piece.number()))
        });
        let skipped = (nodes.len() as u32) << 2;
        for node in nodes.chunks_mut(NODE_QUADS as usize) {
            let children = node[accel::CHILDREN as usize..][..2].as_flattened_mut().iter_mut();
            children.filter(|child| **child & 3 == accel::LEAF).for_each(|child| *child = child.wrapping_add(skipped));
        }
        Ok(Self { nodes, leaves, levels })
    }

    /// The top tree.
    pub fn of_instances(placements: &[Placement]) -> Self {
        let piece = |(placement, index): (&Placement, _)| Piece::new(placement.bounds, index);
        let mut pieces: Vec<_> = placements.iter().zip(0..).map(piece).collect();
        let (nodes, levels) = Threads::with(pieces.len(), |threads| {
            let root = binary::split(&mut pieces, 1, threads);
            wide::merge(root, threads, |range| pieces[range.start].number() << 2 | accel::INSTANCE)
        });
        Self { nodes, leaves: Vec::new(), levels }
    }

    /// The boxes of the root's children.
    pub fn outline(&self) -> Vec<Bounds> {
        let planes: &[f32] = bytemuck::cast_slice(&self.nodes);
        let corner = |at: usize| Vec3A::new(planes[at], planes[at + 16], planes[at + 32]);
        let boxes = (0..8).map(|slot| Bounds { low: corner(slot), high: corner(slot + 8) });
        boxes.filter(|bounds| !bounds.is_empty()).collect()
    }
}
