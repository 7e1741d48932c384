//! Reads the geometries and the instances, has their trees built, and lays them out in a new buffer.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use glam::{UVec3, Vec3};
use parking_lot::Mutex;
use umbel_bvh::{Bounds, Placement, Shape, Tree};
use umbel_ir::{
    Trace,
    accel::{self, INSTANCE_QUADS, LEAF_QUADS, MAX_QUADS, NODE_QUADS, Quad, TOP},
};
use umbel_lang::{Aabb, Instance};

use super::Summary;
use crate::{
    Buffer, Device, Error, Result, Stream,
    error::require,
    limits,
    raw::{self, is_recording},
};

/// Leaves go to the device in runs of this many, which stay in the cache on the way.
const LEAVES_PER_WRITE: usize = 2048;

/// The buffers of one geometry.
#[derive(Clone)]
pub(super) enum Source {
    Mesh(Buffer<Vec3>, Buffer<UVec3>),
    Boxes(Buffer<Aabb>),
}

fn check_input(device: &Device, buffer: &raw::Buffer, what: &str) -> Result<()> {
    require!(buffer.device() == device, "the {what} belong to another device than the acceleration structure");
    if what != "vertices" && buffer.len() > Shape::MAX_LEN {
        let (len, limit) = (buffer.len(), Shape::MAX_LEN);
        return Err(Error::unsupported(format!(
            "an acceleration structure takes up to {limit} {what} at once, not {len}"
        )));
    }
    Ok(())
}

impl Source {
    /// Each with what it holds.
    pub fn buffers(&self) -> Vec<(&raw::Buffer, &'static str)> {
        match self {
            Self::Mesh(vertices, triangles) => vec![(vertices.as_raw(), "vertices"), (triangles.as_raw(), "triangles")],
            Self::Boxes(boxes) => vec![(boxes.as_raw(), "boxes")],
        }
    }

    pub fn check(&self, device: &Device) -> Result<()> {
        self.buffers().into_iter().try_for_each(|(buffer, what)| check_input(device, buffer, what))
    }

    /// A number that rises when its buffers are written.
    fn version(&self) -> Result<u64> {
        self.buffers().into_iter().map(|(buffer, _)| buffer.memory().version()).sum()
    }

    fn len(&self) -> usize {
        match self {
            Self::Mesh(_, triangles) => triangles.len(),
            Self::Boxes(boxes) => boxes.len(),
        }
    }

    fn read(&self) -> Result<Shape> {
        Ok(match self {
            Self::Mesh(vertices, triangles) => Shape::Mesh(vertices.to_vec()?, triangles.to_vec()?),
            Self::Boxes(boxes) => Shape::Boxes(boxes.to_vec()?.into_iter().map(|one| [one.min, one.max]).collect()),
        })
    }
}

/// Where a tree lies.
#[derive(Clone)]
pub(super) struct Extent {
    pub root: u32,
    pub levels: Vec<Range<u32>>,
    pub leaves: u32,
}

impl Extent {
    fn of(tree: &Tree) -> Self {
        Self { root: 0, levels: tree.levels.clone(), leaves: tree.leaves.len() as u32 }
    }

    fn nodes(&self) -> u32 {
        self.levels.last().map_or(0, |level| level.end)
    }

    pub fn first_leaf(&self) -> u32 {
        self.root + self.nodes() * NODE_QUADS
    }

    /// In whole cache lines.
    fn quads(&self) -> u64 {
        (u64::from(self.nodes()) * u64::from(NODE_QUADS) + u64::from(self.leaves) * u64::from(LEAF_QUADS))
            .next_multiple_of(4)
    }
}

/// A geometry as it was built.
pub(super) struct Geometry {
    pub source: Source,
    pub extent: Extent,
    outline: Vec<Bounds>,
    version: u64,
    /// Set once the next build cannot take it over, whatever its version is.
    is_spent: AtomicBool,
    /// What libraries have worked out from its tree.
    pub summaries: Mutex<Vec<Arc<dyn Summary>>>,
}

/// What one build made.
pub(crate) struct Built {
    pub(super) buffer: raw::Buffer,
    pub(super) geometries: Vec<Geometry>,
    pub(super) instances: Buffer<Instance>,
    pub(super) top: Extent,
}

/// Where the content of a geometry comes from.
enum Content {
    New(Shape, Tree),
    /// The last build's buffer, at this address.
    Kept(u32),
}

fn check_size(device: &Device, quads: u64) -> Result<()> {
    let (size, limit) = (16 * quads, device.info().limits.binding_size);
    if size > limit {
        let request = format!("an acceleration structure needs at least {size} bytes");
        return Err(limits::exceeded(device.info(), request, "binding_size", limit));
    }
    match quads <= MAX_QUADS.into() {
        true => Ok(()),
        false => Err(Error::unsupported(format!(
            "an acceleration structure has at most 16 GiB, but this needs {size} bytes"
        ))),
    }
}

impl Built {
    /// Has the next build start this geometry afresh.
    pub(super) fn forget(&self, geometry: u32) {
        self.geometries.get(geometry as usize).inspect(|geometry| geometry.is_spent.store(true, Ordering::Relaxed));
    }

    pub(super) fn new(
        device: &Device,
        stream: &Stream,
        sources: &[Source],
        instances: &Buffer<Instance>,
        last: Option<&Self>,
    ) -> Result<Self> {
        require!(
            !is_recording(|recorded| recorded.device() == stream.device()),
            "a graph cannot record a build of an acceleration structure, which runs on the host; record a refit"
        );
        check_input(device, instances.as_raw(), "instances")?;
        let least_leaves: u64 = sources.iter().map(|source| source.len().div_ceil(4) as u64).sum();
        check_size(device, least_leaves * u64::from(LEAF_QUADS) + instances.len() as u64 * u64::from(INSTANCE_QUADS))?;

        let (placed, (mut geometries, contents)) = (instances.to_vec()?, geometries(sources, last)?);
        let place = |(index, instance): (usize, &Instance)| {
            let (geometry, count) = (instance.geometry, geometries.len());
            require!(
                (geometry as usize) < count,
                "instance {index} is of geometry {geometry}, but the structure has {count}"
            );
            Placement::new(instance.transform, &geometries[geometry as usize].outline)
                .map_err(|why| Error::Invalid(format!("instance {index} cannot be placed: {why}")))
        };
        let placements = placed.iter().enumerate().map(place).collect::<Result<Vec<_>>>()?;
        let tree = Tree::of_instances(&placements);
        let top = Extent { root: TOP, ..Extent::of(&tree) };

        let first_instance = u64::from(TOP) + top.quads();
        let first_geometry = first_instance + placed.len() as u64 * u64::from(INSTANCE_QUADS);
        let mut end = (first_geometry + geometries.len() as u64).next_multiple_of(4);
        for geometry in &mut geometries {
            geometry.extent.root = end as u32;
            end += geometry.extent.quads();
        }
        check_size(device, end + u64::from(NODE_QUADS))?;
        let buffer = raw::Buffer::new(device, accel::layout(), end as usize + NODE_QUADS as usize)?;
        let built = Self { buffer, geometries, instances: instances.clone(), top };

        let mut head = vec![[0; 4]; TOP as usize];
        head[0] = [first_instance as u32, placed.len() as u32, first_geometry as u32, sources.len() as u32];
        head.extend(tree.nodes);
        head.extend(placed.iter().zip(&placements).flat_map(|(instance, placement)| built.record(instance, placement)));
        head.extend(built.geometries.iter().map(Geometry::record));
        built.write(stream, 0, &head)?;
        for (geometry, content) in built.geometries.iter().zip(contents) {
            built.fill(stream, &geometry.extent, content, last)?;
        }
        Ok(built)
    }

    fn record(&self, instance: &Instance, placement: &Placement) -> [Quad; INSTANCE_QUADS as usize] {
        let [root, .., kind] = self.geometries[instance.geometry as usize].record();
        let mask = if placement.inverse.is_some() { instance.mask.into() } else { 0 };
        let flags = mask | kind | if instance.opaque { Trace::OPAQUE } else { 0 };
        let [x, y, z] = placement.inverse.unwrap_or_default();
        [x, y, z, [root, flags, instance.id, instance.geometry]]
    }

    fn write(&self, stream: &Stream, address: u32, quads: &[Quad]) -> Result<()> {
        self.buffer.write_at(stream, 16 * address as usize, bytemuck::cast_slice(quads))
    }

    fn fill(&self, stream: &Stream, extent: &Extent, content: Content, last: Option<&Self>) -> Result<()> {
        match content {
            Content::New(shape, tree) => {
                self.write(stream, extent.root, &tree.nodes)?;
                let (mut address, mut quads) = (extent.first_leaf(), Vec::new());
                for leaves in tree.leaves.chunks(LEAVES_PER_WRITE) {
                    quads.clear();
                    shape.write_leaves(leaves, &mut quads);
                    self.write(stream, address, &quads)?;
                    address += quads.len() as u32;
                }
                Ok(())
            }
            Content::Kept(address) => last.iter().try_for_each(|last| {
                let (to, from) = (16 * extent.root as usize, 16 * address as usize);
                self.buffer.copy_bytes(stream, to, &last.buffer, from, 16 * extent.quads())
            }),
        }
    }
}

impl Geometry {
    fn record(&self) -> Quad {
        let kind = if matches!(self.source, Source::Boxes(_)) { Trace::BOX } else { 0 };
        [self.extent.root, self.extent.first_leaf(), self.extent.leaves, kind]
    }
}

/// Builds the geometries that the last build cannot give. Their roots are not yet placed.
fn geometries(sources: &[Source], last: Option<&Built>) -> Result<(Vec<Geometry>, Vec<Content>)> {
    let (mut plans, mut shapes) = (Vec::new(), Vec::new());
    for (index, source) in sources.iter().enumerate() {
        let version = source.version()?;
        let kept = last.and_then(|last| last.geometries.get(index));
        let kept = kept.filter(|kept| kept.version == version && !kept.is_spent.load(Ordering::Relaxed));
        shapes.extend(kept.is_none().then(|| source.read()).transpose()?);
        plans.push((source.clone(), version, kept));
    }
    let mut new = Tree::of_shapes(&shapes).into_iter().zip(shapes);
    let geometry = |(index, (source, version, kept)): (usize, (_, _, Option<&Geometry>))| {
        let (extent, outline, content) = match kept {
            Some(kept) => (kept.extent.clone(), kept.outline.clone(), Content::Kept(kept.extent.root)),
            None => {
                let (tree, shape) = new.next().expect("each geometry that is not kept was read");
                let tree = tree.map_err(|why| Error::Invalid(format!("geometry {index} cannot be built: {why}")))?;
                (Extent::of(&tree), tree.outline(), Content::New(shape, tree))
            }
        };
        Ok((
            Geometry { source, extent, outline, version, is_spent: false.into(), summaries: Mutex::default() },
            content,
        ))
    };
    plans.into_iter().enumerate().map(geometry).collect()
}
