//! Acceleration structures.

use pyo3::prelude::*;
use umbel::{AccelerationStructure, Result, lang::Value, raw};

use crate::{
    device::Device,
    errors::OrRaise,
    resource::Buffer,
    stream::Stream,
    waiting::{queue, wait},
};

#[pyclass(frozen, module = "umbel._native")]
pub struct Accel(pub raw::Accel);

impl Accel {
    fn typed(&self) -> AccelerationStructure {
        AccelerationStructure::from_raw(self.0.clone())
    }
}

fn typed<T: Value>(buffer: &Buffer) -> Result<umbel::Buffer<T>> {
    umbel::Buffer::from_raw(buffer.0.clone())
}

#[pymethods]
impl Accel {
    #[new]
    fn new(device: &Device) -> Self {
        Self(device.0.acceleration_structure().as_raw().clone())
    }

    /// With no `geometry` it adds one.
    fn set_mesh(&self, py: Python<'_>, geometry: Option<u32>, vertices: &Buffer, triangles: &Buffer) -> PyResult<u32> {
        queue(py, || match geometry {
            Some(number) => self.typed().set_mesh(number, &typed(vertices)?, &typed(triangles)?).map(|()| number),
            None => self.typed().add_mesh(&typed(vertices)?, &typed(triangles)?),
        })
    }

    fn set_boxes(&self, py: Python<'_>, geometry: Option<u32>, boxes: &Buffer) -> PyResult<u32> {
        queue(py, || match geometry {
            Some(number) => self.typed().set_boxes(number, &typed(boxes)?).map(|()| number),
            None => self.typed().add_boxes(&typed(boxes)?),
        })
    }

    fn build(&self, py: Python<'_>, stream: &Stream, instances: &Buffer) -> PyResult<()> {
        let (structure, on, instances) = (self.typed(), stream.0.clone(), typed(instances).or_raise()?);
        wait(py, &stream.0, move || structure.build_on(&on, &instances))
    }

    fn refit(&self, py: Python<'_>, stream: &Stream, geometries: Vec<u32>) -> PyResult<()> {
        queue(py, || self.typed().refit_on(&stream.0, &geometries))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Accel>()
}
