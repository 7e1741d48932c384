//! Mesh queries, marching cubes, mesh files, sampling and noise.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use pyo3::{prelude::*, types::PyBytes};
use umbel::{
    AccelerationStructure,
    geometry::{self, Mesh, Surface},
    lang::{bytes, untyped::Memory},
    prelude::*,
};
use umbel_builtins::{Opaque, Search, Table, opaque_methods};

use crate::{
    device::Device,
    errors::OrRaise,
    layout::Layout,
    rays::Accel,
    resource::{Array, Buffer},
    waiting::{lock, queue, wait},
};

pub fn add_rows(table: &mut Table) {
    type Part = Opaque<Memory>;
    table.add("Surface", |a: Part, b: Part, c: Part, d: Part, e: Part| {
        Opaque::new(Surface::over([a, b, c, d, e].map(|part| *part.get())))
    });
    opaque_methods! { table, "Surface.", Surface:
        closest_point(point: Float3, max_distance: Float) signed_distance(point: Float3, max_distance: Float)
        winding_number(point: Float3)
    }
    table.add("Surface.corners", |surface: Opaque<Surface>, triangle: UInt| {
        <(Float3, Float3, Float3)>::from(surface.get().corners(triangle))
    });
    table.add("Surface.overlapping_box", |surface: Opaque<Surface>, min: Float3, max: Float3| {
        Search(surface.get().overlapping_box(min, max))
    });
    table.add("Surface.overlapping_sphere", |surface: Opaque<Surface>, centre: Float3, radius: Float| {
        Search(surface.get().overlapping_sphere(centre, radius))
    });

    fn corners<R: Real>(shape: UInt3, position: Vector3<R>) -> impl DeviceValue {
        let [a, b, c, d, e, f, g, h] = geometry::trilinear_corners(shape, position);
        (a, b, c, d, e, f, g, h)
    }
    table.add("trilinear_corners", corners::<f32>);
    table.add("trilinear_corners", corners::<f64>);
    table.add("trilinear_corners", corners::<f16>);
    table.add("gradient_noise", |position: Float3, seed: UInt| geometry::gradient_noise(position, seed));
    table.add("curl_noise", |position: Float3, seed: UInt| geometry::curl_noise(position, seed));
}

#[pyclass(frozen, module = "umbel._native")]
struct SurfaceTree(geometry::SurfaceTree);

#[pymethods]
impl SurfaceTree {
    #[new]
    fn new(py: Python<'_>, vertices: &Buffer, triangles: &Buffer) -> PyResult<Self> {
        let (from, triangles) = (vertices.0.clone(), triangles.0.clone());
        let build =
            || geometry::SurfaceTree::new(&umbel::Buffer::from_raw(from)?, &umbel::Buffer::from_raw(triangles)?);
        wait(py, vertices.0.device().default_stream(), build).map(Self)
    }

    #[staticmethod]
    fn of(py: Python<'_>, structure: &Accel, geometry: u32) -> PyResult<Self> {
        queue(py, || geometry::SurfaceTree::of(&AccelerationStructure::from_raw(structure.0.clone()), geometry))
            .map(Self)
    }

    #[staticmethod]
    fn layouts() -> [Layout; 5] {
        Surface::layouts().map(Layout)
    }

    fn parts(&self) -> [Buffer; 5] {
        self.0.as_raw().map(|part| Buffer(part.clone()))
    }

    fn structure(&self) -> Accel {
        Accel(self.0.structure().as_raw().clone())
    }

    fn refit(&self, py: Python<'_>) -> PyResult<()> {
        queue(py, || self.0.refit())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyclass(frozen, module = "umbel._native")]
struct MarchingCubes(Arc<Mutex<geometry::MarchingCubes>>);

#[pymethods]
impl MarchingCubes {
    #[new]
    fn new(py: Python<'_>, device: &Device) -> PyResult<Self> {
        queue(py, || geometry::MarchingCubes::new(&device.0)).map(|cubes| Self(Arc::new(cubes.into())))
    }

    fn run(
        &self,
        py: Python<'_>,
        field: &Array,
        level: f32,
        origin: [f32; 3],
        spacing: [f32; 3],
        closed: bool,
    ) -> PyResult<(Buffer, Buffer)> {
        let (cubes, typed) = (self.0.clone(), umbel::Array::from_raw(field.0.clone()).or_raise()?);
        wait(py, field.0.device().default_stream(), move || {
            let mut cubes = lock(&cubes);
            (cubes.origin, cubes.spacing, cubes.closed) = (origin.into(), spacing.into(), closed);
            let (vertices, triangles) = cubes.run(&typed, level)?;
            Ok((Buffer(vertices.as_raw().clone()), Buffer(triangles.as_raw().clone())))
        })
    }
}

/// The bytes of the vertices and of the triangles.
#[pyfunction]
fn load_mesh(py: Python<'_>, path: PathBuf) -> PyResult<(Bound<'_, PyBytes>, Bound<'_, PyBytes>)> {
    let mesh = queue(py, || Mesh::load(path))?;
    Ok((PyBytes::new(py, &bytes::of(&mesh.vertices)), PyBytes::new(py, &bytes::of(&mesh.triangles))))
}

#[pyfunction]
fn save_mesh(py: Python<'_>, path: PathBuf, vertices: &[u8], triangles: &[u8]) -> PyResult<()> {
    fn all<T: Value>(bytes: &[u8]) -> Vec<T> {
        bytes.chunks_exact(size_of::<T>()).map(T::read).collect()
    }
    queue(py, || Mesh::new(all(vertices), all(triangles)).save(path))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<SurfaceTree>()?;
    module.add_class::<MarchingCubes>()?;
    module.add_function(wrap_pyfunction!(load_mesh, module)?)?;
    module.add_function(wrap_pyfunction!(save_mesh, module)?)
}
