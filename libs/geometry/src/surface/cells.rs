//! A summary of what lies below each child of each node, in which each triangle counts once.
//!
//! The cell of a node's slot has the index `8 * node + slot`. Cells are threaded: each names the one that follows all
//! that lies below it. So a walk starts at 0, needs no stack, and ends at [`NONE`].

use std::ops::Range;

use umbel_lang::{bytes, prelude::*, signature::*};
use umbel_runtime::{
    Buffer, Result, Shader, Stream,
    raw::{
        MeshTree, Summary,
        ir::accel::{CHILDREN, HIDDEN, LEAF, LEAF_QUADS, NODE, NODE_QUADS, NONE, PRIMITIVES, Quad},
    },
};

use super::{
    bounds::{Bound, BoundExpr, DiscExpr},
    leaf_corners, words,
};

/// Triangles as they look from afar.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Cluster {
    /// Their centroid, and the furthest that they reach from it.
    pub centre: Vec3,
    pub radius: f32,
    /// The sum of their normals, by area.
    pub normal: Vec3,
    /// About their area.
    pub area: f32,
    /// The sum of the products of each such normal and its offset from the centre: xx, yy and zz.
    pub straight: Vec3,
    /// The same for xy + yx, yz + zy and zx + xz.
    pub crossed: Vec3,
    /// Their box. With no triangles, `low` is past `high`.
    pub low: Vec3,
    pub high: Vec3,
}

#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Cell {
    /// The slot's reference.
    pub child: u32,
    pub next: u32,
    /// For a leaf, a bit for each lane whose triangle counts there.
    pub owned: u32,
    pub cluster: Cluster,
}

impl CellExpr {
    pub fn is_node(self) -> Bool {
        (self.child & 3).cmpeq(NODE)
    }

    /// The first cell of the node below.
    pub fn first(self) -> UInt {
        (self.child >> 2u32) / NODE_QUADS * 8
    }

    pub fn leaf(self) -> UInt {
        self.child >> 2u32
    }
}

impl ClusterExpr {
    fn empty() -> Self {
        Self { low: Float3::splat(f32::MAX), high: Float3::splat(f32::MIN), ..bytes::zeroed::<Cluster>().lift() }
    }

    fn of([a, b, c]: [Float3; 3]) -> Self {
        let (centre, normal) = ((a + b + c) / 3.0, (b - a).cross(c - a) * 0.5);
        let radius = a.distance(centre).max(b.distance(centre)).max(c.distance(centre));
        let (low, high) = (a.min(b).min(c), a.max(b).max(c));
        Self { centre, radius, normal, area: normal.abs().element_sum(), low, high, ..Self::empty() }
    }

    fn join(parts: &[Self]) -> Self {
        let area: Float = parts.iter().map(|part| part.area).sum();
        let low = parts.iter().fold(Self::empty().low, |low, part| low.min(part.low));
        let high = parts.iter().fold(Self::empty().high, |high, part| high.max(part.high));
        let mean: Float3 = parts.iter().map(|part| part.centre * (part.area / area)).sum();
        let centre = select(area.cmpgt(1e-30), mean, low * 0.5 + high * 0.5);
        let mut all = Self { centre, area, low, high, ..Self::empty() };
        for part in parts {
            let offset = part.centre - centre;
            all.radius = all.radius.max(select(part.low.x.cmple(part.high.x), offset.length() + part.radius, 0.0));
            all.normal += part.normal;
            all.straight += part.straight + offset * part.normal;
            all.crossed += part.crossed + offset * part.normal.yzx() + offset.yzx() * part.normal;
        }
        all.radius = all.radius.min((high - centre).max(centre - low).max(0.0).length());
        // One whose sums overflow is never far.
        all.radius = select((all.straight + all.crossed).is_finite().all(), all.radius, f32::INFINITY);
        all
    }
}

/// Gives each triangle the first lane that holds it.
#[kernel]
fn claim(first_leaf: UInt, quads: &[Quad], owners: &mut [u32]) {
    let (leaf, lane) = (first_leaf + dispatch_id().x / 4 * LEAF_QUADS, dispatch_id().x % 4);
    let number = quads[leaf + PRIMITIVES][lane];
    if number != NONE {
        owners[number & !HIDDEN].fetch_min(leaf * 4 + lane);
    }
}

/// Links the cells of one level. `exits` has for each node the cell that follows it.
#[kernel]
fn thread(first: UInt, quads: &[Quad], owners: &[u32], exits: &mut [u32], cells: &mut [Cell]) {
    let index = first + dispatch_id().x;
    let (node, slot) = (index / 8, index % 8);
    let child = |slot: UInt| quads[node * NODE_QUADS + CHILDREN + slot / 4][slot % 4];
    let mut cell = CellExpr { child: child(slot), next: exits[node], owned: UInt::ZERO, cluster: ClusterExpr::empty() };
    for later in (slot + 1..8).rev() {
        if child(later) != NONE {
            cell.next = node * 8 + later;
        }
    }
    if cell.is_node() {
        exits[cell.first() / 8] = cell.next;
    } else if cell.child & 3 == LEAF {
        for lane in 0..4u32 {
            let number = quads[cell.leaf() + PRIMITIVES][lane];
            if number != NONE && owners[number & !HIDDEN] == cell.leaf() * 4 + lane {
                cell.owned |= UInt::ONE << lane;
            }
        }
    }
    cells[index] = cell;
}

/// Each triangle of a leaf, with whether it counts there and its index.
pub fn owned_triangles(quads: &Slice<Quad>, cell: CellExpr) -> [(Bool, UInt, [Float3; 3]); 4] {
    let (corners, numbers) = (leaf_corners(quads, cell.leaf()), words(quads, cell.leaf() + PRIMITIVES));
    std::array::from_fn(|lane| ((cell.owned & 1u32 << lane).cmpne(0), numbers[lane] & !HIDDEN, corners[lane]))
}

fn sum_leaf(quads: &Slice<Quad>, cell: CellExpr) -> (ClusterExpr, DiscExpr) {
    let (mut clusters, mut points, mut normals) = (Vec::new(), Vec::new(), Vec::new());
    for (counts, face, corners) in owned_triangles(quads, cell) {
        let cluster = ClusterExpr::of(corners);
        clusters.push(select(counts, cluster, ClusterExpr::empty()));
        points.extend(corners.map(|corner| DiscExpr::point(corner, face.cmpne(NONE & !HIDDEN))));
        normals.push(cluster.normal);
    }
    (ClusterExpr::join(&clusters), DiscExpr::around(&points, &normals))
}

fn sum_node(cells: &Slice<Cell>, bounds: &Slice<Bound>, first: UInt) -> (ClusterExpr, DiscExpr) {
    let (clusters, discs): (Vec<_>, Vec<_>) =
        (0..8u32).map(|slot| (cells[first + slot].cluster, bounds[first + slot].disc)).unzip();
    let normals: Vec<_> = discs.iter().map(|disc| disc.axis * disc.radius).collect();
    (ClusterExpr::join(&clusters), DiscExpr::around(&discs, &normals))
}

#[kernel]
fn sum_level(first: UInt, quads: &[Quad], cells: &mut [Cell], bounds: &mut [Bound]) {
    let index = first + dispatch_id().x;
    let cell = cells[index];
    let (cluster, disc) = if cell.child == NONE {
        (cell.cluster, DiscExpr::point(Float3::ZERO, Bool::ZERO))
    } else if cell.is_node() {
        sum_node(cells, bounds, cell.first())
    } else {
        sum_leaf(quads, cell)
    };
    let plane = |row: u32| Float::from_bits(quads[index / 8 * NODE_QUADS + index % 8 / 4 + row][index % 4]);
    let (low, high) = (float3(plane(0), plane(4), plane(8)), float3(plane(2), plane(6), plane(10)));
    cells[index].cluster = cluster;
    bounds[index] = BoundExpr::new(cell.child, disc, low, high);
}

type SumLevel = (Uniform<u32>, Read<Slice<Quad>>, Write<Slice<Cell>>, Write<Slice<Bound>>);

pub struct Cells {
    pub buffer: Buffer<Cell>,
    /// With the same indices. They hold all the triangles below, whether those count there or not.
    pub bounds: Buffer<Bound>,
    quads: Buffer<Quad>,
    levels: Vec<Range<u32>>,
    sum_level: Shader<SumLevel>,
}

impl Cells {
    pub fn new(tree: &MeshTree) -> Result<Self> {
        let (device, nodes) = (tree.quads.device(), tree.levels.last().map_or(0, |level| level.end));
        let (owners, exits) = (device.buffer(tree.triangles.len())?, device.buffer(nodes as usize)?);
        owners.fill(NONE)?;
        exits.fill(NONE)?;
        let leaves = (tree.quads.len() as u32 - nodes * NODE_QUADS) / LEAF_QUADS;
        device.compile(claim)?.dispatch(4 * leaves, nodes * NODE_QUADS, &tree.quads, &owners)?;

        let (buffer, bounds) = (device.buffer(8 * nodes as usize)?, device.buffer(8 * nodes as usize)?);
        let (quads, levels) = (tree.quads.clone(), tree.levels.clone());
        let cells = Self { buffer, bounds, quads, levels, sum_level: device.compile(sum_level)? };
        let thread = device.compile(thread)?;
        for level in &tree.levels {
            thread.dispatch(8 * level.len(), 8 * level.start, &tree.quads, &owners, &exits, &cells.buffer)?;
        }
        cells.update(device.default_stream())?;
        Ok(cells)
    }
}

impl Summary for Cells {
    /// Queues working out the clusters and the bounds from the leaves' corners.
    fn update(&self, stream: &Stream) -> Result<()> {
        let mut levels = self.levels.iter().rev();
        levels.try_for_each(|level| {
            self.sum_level.dispatch_on(
                stream,
                8 * level.len(),
                8 * level.start,
                &self.quads,
                &self.buffer,
                &self.bounds,
            )
        })
    }
}
