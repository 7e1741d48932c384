//! Questions to a mesh from inside a kernel.
//!
//! All of them walk the tree that rays use, with more to say of each child of each node. `bounds` are tighter than its
//! boxes, for `closest`. The tree may hold a long triangle in several leaves, so `cells` give each triangle to one of
//! them and sum those up, for `winding` and `overlaps`.

mod bounds;
mod cells;
mod closest;
mod overlaps;
mod triangle;
mod winding;

use std::{fmt, rc::Rc, sync::Arc};

use umbel_lang::{Member, Permission, Resource, Resources, prelude::*, signature::Read, untyped::Memory};
use umbel_runtime::{
    AccelerationStructure, Arguments, Bind, Buffer, Recordable, Result,
    raw::{
        Argument, MeshTree,
        ir::{Layout, accel::Quad},
    },
};

use self::{
    bounds::Bound,
    cells::{Cell, Cells},
};
pub use self::{closest::Closest, overlaps::Overlaps};

/// A mesh inside a kernel, to ask for closest points, signed distances and overlaps. All is in the mesh's own space.
#[derive(Clone)]
pub struct Surface(Rc<Parts>);

struct Parts {
    quads: Slice<Quad>,
    bounds: Slice<Bound>,
    cells: Slice<Cell>,
    vertices: Slice<Vec3>,
    triangles: Slice<UVec3>,
}

/// For another language's front end, which declares the [buffers](SurfaceTree::as_raw) itself.
#[doc(hidden)]
impl Surface {
    pub fn layouts() -> [Layout; 5] {
        [Quad::layout(), Bound::layout(), Cell::layout(), Vec3::layout(), UVec3::layout()]
    }

    pub fn over([quads, bounds, cells, vertices, triangles]: [Memory; 5]) -> Self {
        let (quads, bounds, cells) = (Slice::new(quads), Slice::new(bounds), Slice::new(cells));
        Self(Rc::new(Parts { quads, bounds, cells, vertices: Slice::new(vertices), triangles: Slice::new(triangles) }))
    }
}

#[callable]
impl Surface {
    /// The three corners of a triangle.
    pub fn corners(&self, triangle: UInt) -> [Float3; 3] {
        let indices = self.0.triangles[triangle];
        [self.0.vertices[indices.x], self.0.vertices[indices.y], self.0.vertices[indices.z]]
    }

    /// The distance to the mesh, negative where the [winding number](Self::winding_number) is over a half. If no triangle is
    /// within `max_distance` it is that distance, with the same sign.
    pub fn signed_distance(&self, point: Float3, max_distance: Float) -> Float {
        let distance = self.closest_point(point, max_distance).distance;
        select(self.winding_number(point) > 0.5, -distance, distance)
    }
}

/// The coordinates of the corners of a leaf's four triangles.
fn leaf_corners(quads: &Slice<Quad>, leaf: UInt) -> [[Float3; 3]; 4] {
    let rows = [0u32, 1, 2, 3, 4, 5, 6, 7, 8].map(|row| floats(quads, leaf + row));
    [0, 1, 2, 3]
        .map(|lane: usize| [0, 3, 6].map(|x: usize| float3(rows[x][lane], rows[x + 1][lane], rows[x + 2][lane])))
}

fn words(quads: &Slice<Quad>, address: UInt) -> [UInt; 4] {
    UInt4::from(quads[address]).to_array()
}

fn floats(quads: &Slice<Quad>, address: UInt) -> [Float; 4] {
    words(quads, address).map(Float::from_bits)
}

/// By the bits, since `fast_math` may take every float for finite.
fn is_finite(point: Float3) -> Bool {
    (point.to_bits() & 0x7fff_ffff).max_element().cmplt(f32::INFINITY.to_bits())
}

/// A mesh that kernels can query: the argument for a [`&Surface`](Surface). A clone is a handle to the same tree.
#[derive(Clone)]
pub struct SurfaceTree {
    structure: AccelerationStructure,
    tree: MeshTree,
    cells: Arc<Cells>,
}

impl SurfaceTree {
    /// Builds an acceleration structure of this one mesh, and keeps the buffers. It waits, and refuses an index past the
    /// vertices or a coordinate that is not finite.
    pub fn new(vertices: &Buffer<Vec3>, triangles: &Buffer<UVec3>) -> Result<Self> {
        let device = vertices.device();
        let structure = device.acceleration_structure();
        let mesh = structure.add_mesh(vertices, triangles)?;
        structure.build(&device.buffer_from(&[Instance { opaque: true, ..Instance::new(mesh) }])?)?;
        Self::of(&structure, mesh)
    }

    /// Shares the tree of a mesh in a structure's last build, and follows each refit of that mesh from now on. After
    /// another build it still has the old mesh, so make it again.
    pub fn of(structure: &AccelerationStructure, geometry: u32) -> Result<Self> {
        let tree = structure.as_raw().mesh_tree(geometry)?;
        Ok(Self { structure: structure.clone(), cells: tree.summary(Cells::new)?, tree })
    }

    /// Queues reading the vertices again, for queries and for rays, as the structure's own `refit` of this mesh does. It
    /// does not wait, and a graph can record it. It refuses if the structure has been built again.
    pub fn refit(&self) -> Result<()> {
        self.tree.refit(self.structure.device().default_stream())
    }

    /// The structure that holds it, to trace rays against.
    pub fn structure(&self) -> &AccelerationStructure {
        &self.structure
    }

    /// Inside a kernel, the mesh as the kernel sees it. The compiled kernel keeps it alive, and sees each refit.
    #[track_caller]
    pub fn capture(&self) -> Surface {
        Surface(Rc::new(Parts {
            quads: self.tree.quads.capture(),
            bounds: self.cells.bounds.capture(),
            cells: self.cells.buffer.capture(),
            vertices: self.tree.vertices.capture(),
            triangles: self.tree.triangles.capture(),
        }))
    }

    /// What a dispatch passes for it in the untyped layer.
    #[doc(hidden)]
    pub fn as_raw(&self) -> [&umbel_runtime::raw::Buffer; 5] {
        [
            self.tree.quads.as_raw(),
            self.cells.bounds.as_raw(),
            self.cells.buffer.as_raw(),
            self.tree.vertices.as_raw(),
            self.tree.triangles.as_raw(),
        ]
    }
}

impl fmt::Debug for SurfaceTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SurfaceTree({} triangles on {})", self.tree.triangles.len(), self.structure.device().info().id)
    }
}

/// No kernel writes one.
impl Resources for Surface {
    fn declare(name: &str, _: Permission) -> Self {
        fn part<T: Value>(name: &str, part: &str) -> Slice<T> {
            Slice::declare(&format!("{name}.{part}"), Permission::Read)
        }
        Self(Rc::new(Parts {
            quads: part(name, "tree"),
            bounds: part(name, "bounds"),
            cells: part(name, "cells"),
            vertices: part(name, "vertices"),
            triangles: part(name, "triangles"),
        }))
    }
}

impl Member for Surface {
    type Signature = Read<Self>;

    fn member(name: &str, permission: Permission) -> Self {
        Self::declare(name, permission)
    }
}

impl Bind for Surface {
    type Argument<'a> = &'a SurfaceTree;
    type Room = ();

    fn push<'a: 'b, 'b>(tree: Self::Argument<'a>, (): &'b mut (), list: &mut Arguments<'b>) {
        list.extend(tree.as_raw().map(Argument::Buffer));
    }
}

impl Recordable<Read<Surface>> for &SurfaceTree {
    fn push<'a>(&'a self, room: &'a mut (), list: &mut Arguments<'a>) {
        <Surface as Bind>::push(self, room, list);
    }
}
