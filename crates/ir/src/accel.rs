//! An acceleration structure in memory, as the runtime writes it and traversal reads it.
//!
//! It is one buffer of *quads*, each four `u32`s, and addresses count those. Only lowered code and back ends read it,
//! so it is never stored. A reader must stay in range whatever the buffer holds: it clamps each address to the length
//! less [`NODE_QUADS`], and the runtime pads the end so that this changes no true address.
//!
//! | Part | Quads |
//! | --- | --- |
//! | header, at 0 | the address and the number of the instances, then of the geometries |
//! | top tree, at [`TOP`] | nodes, whose leaves are instances |
//! | instance | three columns of the inverse of its linear part, each followed by one coordinate of its translation; then its geometry's root, its mask and flags, its id, its geometry |
//! | geometry | its root, the address and the number of its leaves, its flags plus a count of its [refits](REFIT) |
//! | a geometry's tree | nodes, the root first and then level by level; then leaves |
//! | node | for each axis the low planes of 8 children, then the high ones; from [`CHILDREN`] their references |
//! | leaf | for each of 3 corners and each axis the coordinates of 4 primitives; at [`PRIMITIVES`] their numbers |
//!
//! The flags are [`Trace::BOX`](crate::Trace::BOX) and [`Trace::OPAQUE`](crate::Trace::OPAQUE). The corners of a box are
//! its least, its greatest and its least again. A long triangle may be in several leaves, each of which bounds a part.

use crate::{Layout, Scalar};

/// The element of the buffer.
pub type Quad = [u32; 4];

/// The layout of a [`Quad`].
pub fn layout() -> Layout {
    Layout::array(Scalar::U32, 4)
}

/// The address of the top tree's root.
pub const TOP: u32 = 4;
/// The size of a node.
pub const NODE_QUADS: u32 = 16;
/// Where a node's references start.
pub const CHILDREN: u32 = 12;
/// The size of a leaf.
pub const LEAF_QUADS: u32 = 10;
/// Where a leaf has the numbers of its primitives.
pub const PRIMITIVES: u32 = 9;
/// The size of an instance.
pub const INSTANCE_QUADS: u32 = 4;
/// The most quads in a structure, so that a reference has room for its kind.
pub const MAX_QUADS: u32 = 1 << 30;
/// The most levels of nodes in one tree.
pub const MAX_DEPTH: u32 = 16;

/// A reference is a number times 4 plus a kind. For this kind the number is a node's distance from its tree's root.
pub const NODE: u32 = 0;
/// The same of a leaf.
pub const LEAF: u32 = 1;
/// The index of an instance.
pub const INSTANCE: u32 = 2;
/// No child, whose low planes are infinite and whose high ones their negation; or no primitive.
pub const NONE: u32 = u32::MAX;
/// Set in the number of a primitive that no ray hits: a triangle of no area, or an empty box.
pub const HIDDEN: u32 = 1 << 31;

/// What each refit adds to the flags of its geometry, so that a copy in another form can tell that it is stale.
pub const REFIT: u32 = 1 << 10;

/// The greatest coordinate. The product of two is finite.
pub const MAX_COORDINATE: f32 = 1e18;
/// The planes of a child lie outside what it holds by this share of its greatest coordinate, and a ray moves them on by
/// this share of its origin's. That is more than the tests of nodes and of primitives round away, so a node never
/// hides a hit.
pub const NODE_MARGIN: f32 = 1.0 / (1 << 20) as f32;
/// The same for a box that is a primitive, so that a ray along one of its faces is inside.
pub const BOX_MARGIN: f32 = 1.0 / (1 << 22) as f32;
/// The same for an instance, whose transform rounds too.
pub const INSTANCE_MARGIN: f32 = 1.0 / (1 << 17) as f32;
/// Against planes, each component of a direction counts as at least this share of the greatest.
pub const MIN_SLOPE: f32 = 1.0 / (1 << 30) as f32;
/// A ray whose direction has no component this large hits nothing.
pub const MIN_DIRECTION: f32 = 1e-27;
/// How far the last row of a transform may be from 0, 0, 0, 1.
pub const AFFINE_TOLERANCE: f32 = 1e-4;
