//! One mesh's tree, for libraries that search it with kernels of their own.

use std::{any::Any, ops::Range, sync::Arc};

use glam::{UVec3, Vec3};
use umbel_ir::accel::{LEAF_QUADS, Quad};

use super::{
    Accel,
    build::{Built, Source},
    refit,
};
use crate::{Buffer, Error, Result, Stream, error::require, raw::is_recording};

/// The tree that one build made of one mesh. A later build leaves it as it is.
#[derive(Clone)]
#[non_exhaustive]
pub struct MeshTree {
    /// Its nodes and then its leaves, in [the IR's format](umbel_ir::accel).
    pub quads: Buffer<Quad>,
    /// The nodes of each level, from the root's down.
    pub levels: Vec<Range<u32>>,
    /// What it was built from.
    pub vertices: Buffer<Vec3>,
    /// What it was built from.
    pub triangles: Buffer<UVec3>,
    accel: Accel,
    built: Arc<Built>,
    geometry: u32,
}

/// What a library works out from a mesh's tree. The build keeps it, so it must not keep the [`MeshTree`].
pub trait Summary: Any + Send + Sync {
    /// Queues working it out again. Every refit of the mesh does this, so that it is never stale.
    fn update(&self, stream: &Stream) -> Result<()>;
}

impl Accel {
    /// The tree of a mesh in the last build.
    pub fn mesh_tree(&self, geometry: u32) -> Result<MeshTree> {
        let unbuilt = || Error::Invalid("the acceleration structure is not built; call `build` first".into());
        let built = self.built().ok_or_else(unbuilt)?;
        let count = built.geometries.len();
        require!((geometry as usize) < count, "there is no geometry {geometry}; the structure was built with {count}");
        let found = &built.geometries[geometry as usize];
        let Source::Mesh(vertices, triangles) = found.source.clone() else {
            return Err(Error::Invalid(format!("geometry {geometry} is of boxes, not a mesh")));
        };
        let end = found.extent.first_leaf() + found.extent.leaves * LEAF_QUADS;
        let quads = Buffer::from_raw(built.buffer.slice(found.extent.root as usize..end as usize)?)?;
        let levels = found.extent.levels.clone();
        Ok(MeshTree { quads, levels, vertices, triangles, accel: self.clone(), built, geometry })
    }
}

impl MeshTree {
    /// Queues a refit of the mesh, and of the instances of its build.
    pub fn refit(&self, stream: &Stream) -> Result<()> {
        self.accel.check_stream(stream)?;
        let _changing = self.accel.0.sources.lock();
        require!(
            self.accel.built().is_some_and(|last| Arc::ptr_eq(&last, &self.built)),
            "a tree is refitted after its acceleration structure was built again; make the tree again"
        );
        refit::queue(&self.accel, &self.built, stream, &[self.geometry])
    }

    /// The mesh's one summary of this type, which `make` is called for if there is none yet.
    pub fn summary<S: Summary>(&self, make: impl FnOnce(&Self) -> Result<S>) -> Result<Arc<S>> {
        require!(
            !is_recording(|recorded| recorded.device() == self.accel.0.device.0.id),
            "a graph cannot record the making of a tree; make it first, and record a refit"
        );
        let _changing = self.accel.0.sources.lock();
        let mut summaries = self.built.geometries[self.geometry as usize].summaries.lock();
        let of_type = |summary: &Arc<dyn Summary>| (summary.clone() as Arc<dyn Any + Send + Sync>).downcast().ok();
        if let Some(summary) = summaries.iter().find_map(of_type) {
            return Ok(summary);
        }
        let summary = Arc::new(make(self)?);
        summaries.push(summary.clone());
        Ok(summary)
    }
}
