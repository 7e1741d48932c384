//! The hardware's form of an acceleration structure, for the option `rays=hardware`.
//!
//! The runtime knows only the [buffer](umbel_ir::accel). The first dispatch that traces it after any write reads its
//! records back, and the triangles of each mesh that is new or refitted, and has the driver build from those. wgpu takes
//! instances only from the host and cannot refit, so nothing would be gained by staying on the device.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use glam::{DMat3, Vec3, Vec4};
use parking_lot::Mutex;
use umbel_backend::{Error, Result};
use umbel_ir::{
    Trace,
    accel::{HIDDEN, INSTANCE_QUADS, LEAF_QUADS, MAX_COORDINATE, NONE, PRIMITIVES, Quad},
};
use wgpu::{AccelerationStructureFlags, AccelerationStructureUpdateMode, BufferUsages};

use super::{Queue, bind_groups::Identity};
use crate::gpu::{Gpu, lost};

/// What a buffer keeps of it.
#[derive(Default)]
pub(crate) struct Mirror {
    is_fresh: AtomicBool,
    scene: Mutex<Option<Arc<Scene>>>,
}

pub(super) struct Scene {
    pub instances: wgpu::Tlas,
    pub identity: Identity,
    /// What it was made from.
    bytes: Range<u64>,
    /// For each geometry its record, and its mesh if it has triangles.
    meshes: Vec<(Quad, Option<wgpu::Blas>)>,
}

impl Mirror {
    pub(super) fn note_write(&self) {
        self.is_fresh.store(false, Ordering::Relaxed);
    }

    /// The structure in these bytes of the buffer. `read` waits for the work so far, and fills its slice from a range.
    pub(super) fn scene(&self, queue: &Queue, bytes: Range<u64>, read: &mut Read<'_>) -> Result<Arc<Scene>> {
        let mut kept = self.scene.lock();
        let last = kept.as_ref().filter(|last| last.bytes == bytes);
        if let Some(last) = last.filter(|_| self.is_fresh.load(Ordering::Relaxed)) {
            return Ok(last.clone());
        }
        let scene = Builder { queue, bytes, read }.scene(last.map_or(&[], |last| &last.meshes))?;
        self.is_fresh.store(true, Ordering::Relaxed);
        Ok(kept.insert(scene.into()).clone())
    }
}

type Read<'a> = dyn FnMut(Range<u64>, &mut [u8]) -> Result<()> + 'a;

struct Builder<'a> {
    queue: &'a Queue,
    bytes: Range<u64>,
    read: &'a mut Read<'a>,
}

/// The untyped layer can pass any buffer, and a driver must never see what it holds unchecked.
fn damaged() -> Error {
    Error::Config("the buffer that was passed as an acceleration structure is not one".into())
}

fn check_limit(count: usize, limit: u32, what: &str) -> Result<()> {
    let message =
        || format!("hardware rays on this device take up to {limit} {what}, not {count}; use `rays=software`");
    if count <= limit as usize { Ok(()) } else { Err(Error::unsupported(message())) }
}

impl Builder<'_> {
    fn quads(&mut self, address: u32, count: u32, each: u32) -> Result<Vec<Quad>> {
        let (start, len) = (self.bytes.start + 16 * u64::from(address), u64::from(count) * u64::from(each));
        if start + 16 * len > self.bytes.end {
            return Err(damaged());
        }
        let mut quads = vec![[0; 4]; len as usize];
        (self.read)(start..start + 16 * len, bytemuck::cast_slice_mut(&mut quads))?;
        Ok(quads)
    }

    fn scene(mut self, last: &[(Quad, Option<wgpu::Blas>)]) -> Result<Scene> {
        let (gpu, [first_instance, instances, first_geometry, geometries]) =
            (self.queue.gpu(), self.quads(0, 1, 1)?[0]);
        check_limit(instances as usize, gpu.abilities.limits.max_tlas_instance_count.min(1 << 24), "instances")?;
        let mut meshes = Vec::new();
        for record in self.quads(first_geometry, geometries, 1)? {
            let kept = last.get(meshes.len()).filter(|kept| kept.0 == record);
            meshes.push(kept.cloned().map_or_else(|| self.mesh(record).map(|mesh| (record, mesh)), Ok)?);
        }

        let records = self.quads(first_instance, instances, INSTANCE_QUADS)?;
        let descriptor = wgpu::CreateTlasDescriptor {
            label: None,
            max_instances: instances.max(1),
            flags: AccelerationStructureFlags::PREFER_FAST_TRACE,
            update_mode: AccelerationStructureUpdateMode::Build,
        };
        let mut top = gpu.guard(64 * u64::from(instances), || gpu.device.create_tlas(&descriptor))?;
        for (index, &[x, y, z, [_, flags, _, geometry]]) in records.as_chunks().0.iter().enumerate() {
            let mesh = meshes.get(geometry as usize).and_then(|(_, mesh)| mesh.as_ref());
            top[index] = mesh.zip(transform([x, y, z])).map(|(mesh, transform)| {
                let mut instance = wgpu::TlasInstance::from_blas_transformed(mesh, transform);
                (instance.custom_data, instance.mask) = (index as u32, flags as u8);
                instance
            });
        }
        self.submit(64 * u64::from(instances), |encoder| encoder.build_acceleration_structures([], [&top]))?;
        Ok(Scene { instances: top, identity: self.queue.bind_groups().identity(), bytes: self.bytes, meshes })
    }

    fn mesh(&mut self, [_, first_leaf, leaves, flags]: Quad) -> Result<Option<wgpu::Blas>> {
        if flags & Trace::BOX != 0 || leaves == 0 {
            return Ok(None);
        }
        let (gpu, triangles) = (self.queue.gpu(), triangles(&self.quads(first_leaf, leaves, LEAF_QUADS)?)?);
        check_limit(triangles.len(), gpu.abilities.limits.max_blas_primitive_count, "triangles in a mesh")?;
        let bytes: &[u8] = bytemuck::cast_slice(&triangles);
        let vertices = gpu.create_buffer(bytes.len() as u64, BufferUsages::BLAS_INPUT | BufferUsages::COPY_DST)?;
        let size = wgpu::BlasTriangleGeometrySizeDescriptor {
            vertex_format: wgpu::VertexFormat::Float32x3,
            vertex_count: 3 * triangles.len() as u32,
            index_format: None,
            index_count: None,
            flags: wgpu::AccelerationStructureGeometryFlags::OPAQUE,
        };
        let blas = create_blas(gpu, &size, vertices.size())?;
        let geometry = wgpu::BlasTriangleGeometry {
            size: &size,
            vertex_buffer: &vertices,
            first_vertex: 0,
            vertex_stride: 12,
            index_buffer: None,
            first_index: None,
            transform_buffer: None,
            transform_buffer_offset: None,
        };
        let entry =
            wgpu::BlasBuildEntry { blas: &blas, geometry: wgpu::BlasGeometries::TriangleGeometries(vec![geometry]) };
        self.submit(vertices.size(), |encoder| {
            gpu.queue.write_buffer(&vertices, 0, bytes);
            encoder.build_acceleration_structures([&entry], []);
        })?;
        Ok(Some(blas))
    }

    /// What it submits comes before every step that is recorded later.
    fn submit(&self, bytes: u64, encode: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        let gpu = self.queue.gpu();
        let submit = || {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            encode(&mut encoder);
            gpu.submit(encoder.finish())
        };
        self.queue.while_paused(|| gpu.guard(bytes, submit))?.map(drop).ok_or_else(|| lost("it takes no more work"))
    }
}

fn create_blas(gpu: &Gpu, size: &wgpu::BlasTriangleGeometrySizeDescriptor, bytes: u64) -> Result<wgpu::Blas> {
    let descriptor = wgpu::CreateBlasDescriptor {
        label: None,
        flags: AccelerationStructureFlags::PREFER_FAST_TRACE,
        update_mode: AccelerationStructureUpdateMode::Build,
    };
    let sizes = wgpu::BlasGeometrySizeDescriptors::Triangles { descriptors: vec![size.clone()] };
    gpu.guard(bytes, || gpu.device.create_blas(&descriptor, sizes))
}

/// The corners of each triangle, in the order of their numbers. One that is hidden has no area.
fn triangles(leaves: &[Quad]) -> Result<Vec<[f32; 9]>> {
    let leaves = leaves.as_chunks::<{ LEAF_QUADS as usize }>().0;
    let mut triangles = vec![[0.0; 9]];
    for (leaf, lane) in leaves.iter().flat_map(|leaf| (0..4).map(move |lane| (leaf, lane))) {
        let number = leaf[PRIMITIVES as usize][lane];
        if number == NONE || number & HIDDEN != 0 {
            continue;
        }
        let (index, corners) = (number as usize, std::array::from_fn(|row| f32::from_bits(leaf[row][lane])));
        if index >= 4 * leaves.len() || !corners.iter().all(|coordinate| coordinate.abs() <= MAX_COORDINATE) {
            return Err(damaged());
        }
        triangles.resize(triangles.len().max(index + 1), [0.0; 9]);
        triangles[index] = corners;
    }
    Ok(triangles)
}

/// The rows of the transform that a record holds the inverse of, if there is one.
fn transform(record: [Quad; 3]) -> Option<[f32; 12]> {
    let [x, y, z] = record.map(|quad| Vec4::from_array(quad.map(f32::from_bits)));
    let linear =
        DMat3::from_cols(x.truncate().into(), y.truncate().into(), z.truncate().into()).try_inverse()?.as_mat3();
    let shift = Vec3::new(x.w, y.w, z.w);
    (linear.is_finite() && shift.is_finite())
        .then(|| bytemuck::cast([0, 1, 2].map(|row| linear.row(row).extend(shift[row]).to_array())))
}
