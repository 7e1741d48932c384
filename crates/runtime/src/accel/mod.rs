//! Acceleration structures. One is a single buffer in [the IR's format](umbel_ir::accel), which the host fills
//! (`build`) and ordinary kernels keep up to date (`refit`). So streams, graphs and back ends see nothing new.

mod build;
mod dispatch;
mod refit;
mod tree;

use std::{fmt, sync::Arc};

use glam::{UVec3, Vec3};
use parking_lot::Mutex;
use umbel_lang::{Aabb, Captured, Instance};

use self::build::{Built, Source};
pub(crate) use self::dispatch::Edition;
pub use self::tree::{MeshTree, Summary};
use crate::{Buffer, Device, Error, Result, Stream, error::require};

/// Meshes and boxes, and instances that place them in one world: the argument for a kernel's `&Accel`. A clone is a
/// handle to the same structure.
///
/// It keeps the buffers that it was given alive, and reads them only in a build, a refit or an update. A dispatch sees
/// what the last of those before it made.
///
/// ```
/// # use umbel_lang::prelude::*;
/// # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
/// let vertices = device.buffer_from(&[Vec3::X, Vec3::Y, Vec3::Z])?;
/// let scene = device.acceleration_structure();
/// let mesh = scene.add_mesh(&vertices, &device.buffer_from(&[UVec3::new(0, 1, 2)])?)?;
/// scene.build(&device.buffer_from(&[Instance::new(mesh)])?)?;
///
/// vertices.write(&[Vec3::NEG_X, Vec3::Y, Vec3::Z])?;
/// scene.refit(&[mesh])
/// # }
/// ```
#[derive(Clone)]
pub struct AccelerationStructure {
    raw: Accel,
    captured: Captured<umbel_lang::Accel>,
}

/// An [`AccelerationStructure`] as an argument. A clone is a handle to the same structure.
#[derive(Clone)]
pub struct Accel(Arc<State>);

struct State {
    device: Device,
    /// Its holder is the one thread that changes the structure.
    sources: Mutex<Vec<Source>>,
    /// The last build. Dispatches take this lock only to copy it.
    built: Mutex<Option<Arc<Built>>>,
    kernels: refit::Kernels,
}

impl Device {
    /// An acceleration structure with no geometry, and not yet built.
    pub fn acceleration_structure(&self) -> AccelerationStructure {
        let (sources, built, kernels) = Default::default();
        AccelerationStructure::from_raw(Accel(Arc::new(State { device: self.clone(), sources, built, kernels })))
    }
}

impl AccelerationStructure {
    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.raw.0.device
    }

    /// Adds a geometry of triangles for the next build, and gives its number. Geometries count from 0.
    pub fn add_mesh(&self, vertices: &Buffer<Vec3>, triangles: &Buffer<UVec3>) -> Result<u32> {
        self.set(None, Source::Mesh(vertices.clone(), triangles.clone()))
    }

    /// Adds a geometry of boxes for the next build, and gives its number.
    pub fn add_boxes(&self, boxes: &Buffer<Aabb>) -> Result<u32> {
        self.set(None, Source::Boxes(boxes.clone()))
    }

    /// Puts a mesh in place of a geometry, for the next build.
    pub fn set_mesh(&self, geometry: u32, vertices: &Buffer<Vec3>, triangles: &Buffer<UVec3>) -> Result<()> {
        self.set(Some(geometry), Source::Mesh(vertices.clone(), triangles.clone())).map(drop)
    }

    /// Puts boxes in place of a geometry, for the next build.
    pub fn set_boxes(&self, geometry: u32, boxes: &Buffer<Aabb>) -> Result<()> {
        self.set(Some(geometry), Source::Boxes(boxes.clone())).map(drop)
    }

    fn set(&self, geometry: Option<u32>, source: Source) -> Result<u32> {
        source.check(self.device())?;
        let mut sources = self.raw.0.sources.lock();
        let count = sources.len() as u32;
        let Some(geometry) = geometry else {
            sources.push(source);
            return Ok(count);
        };
        require!(geometry < count, "there is no geometry {geometry}; the structure has {count}");
        sources[geometry as usize] = source;
        self.raw.built().iter().for_each(|built| built.forget(geometry));
        Ok(geometry)
    }

    /// Builds it from these instances, and from each geometry that is new or whose buffers have been written since the
    /// last build. It waits for the commands that write those, and works on the host. After an error the structure is
    /// as it was.
    pub fn build(&self, instances: &Buffer<Instance>) -> Result<()> {
        self.build_on(self.device().default_stream(), instances)
    }

    /// Queues reading the instances again from the buffer of the last build. Any field may have changed.
    ///
    /// As with [`refit`](Self::refit), the tree keeps its shape.
    pub fn update_instances(&self) -> Result<()> {
        self.refit(&[])
    }

    /// Queues reading these geometries again from the buffers of the last build, and then the instances. It runs on
    /// the device, and a graph can record it. What a build would refuse is a fault.
    ///
    /// The trees keep their shape, so rays stay right but grow slower as things move far.
    pub fn refit(&self, geometries: &[u32]) -> Result<()> {
        self.refit_on(self.device().default_stream(), geometries)
    }

    /// As [`build`](Self::build), on a chosen stream.
    pub fn build_on(&self, stream: &Stream, instances: &Buffer<Instance>) -> Result<()> {
        self.raw.check_stream(stream)?;
        let sources = self.raw.0.sources.lock();
        let built = Built::new(self.device(), stream, &sources, instances, self.raw.built().as_deref())?;
        *self.raw.0.built.lock() = Some(built.into());
        Ok(())
    }

    /// As [`update_instances`](Self::update_instances), on a chosen stream.
    pub fn update_instances_on(&self, stream: &Stream) -> Result<()> {
        self.refit_on(stream, &[])
    }

    /// As [`refit`](Self::refit), on a chosen stream.
    pub fn refit_on(&self, stream: &Stream, geometries: &[u32]) -> Result<()> {
        self.raw.check_stream(stream)?;
        let _changing = self.raw.0.sources.lock();
        let unbuilt =
            || Error::Invalid("an acceleration structure is refitted before it is built; call `build` first".into());
        refit::queue(&self.raw, &*self.raw.built().ok_or_else(unbuilt)?, stream, geometries)
    }

    /// Inside a kernel, this structure as the kernel sees it. The compiled kernel keeps it alive, and sees later builds.
    #[track_caller]
    pub fn capture(&self) -> umbel_lang::Accel {
        self.captured.get()
    }

    /// Takes a structure from the untyped layer.
    #[doc(hidden)]
    pub fn from_raw(raw: Accel) -> Self {
        Self { captured: Captured::new(Arc::new(raw.clone())), raw }
    }

    /// The same structure in the untyped layer.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &Accel {
        &self.raw
    }
}

impl Accel {
    fn built(&self) -> Option<Arc<Built>> {
        self.0.built.lock().clone()
    }

    fn check_stream(&self, stream: &Stream) -> Result<()> {
        require!(
            stream.device() == self.0.device.0.id,
            "an acceleration structure was given a stream of another device"
        );
        Ok(())
    }
}

impl fmt::Debug for Accel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.built().map_or("not built".into(), |built| {
            let (geometries, instances) = (built.geometries.len(), built.instances.len());
            format!("{geometries} geometries, {instances} instances, {} bytes", 16 * built.buffer.len())
        });
        write!(f, "AccelerationStructure({state} on {})", self.0.device.info().id)
    }
}

impl fmt::Debug for AccelerationStructure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
