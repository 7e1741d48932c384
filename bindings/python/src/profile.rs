//! The profiler.

use std::{path::PathBuf, sync::Mutex};

use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    device::{Device, place},
    waiting::{lock, queue, wait},
};

#[pyclass(frozen, module = "umbel._native")]
pub struct Profiler(Mutex<Option<umbel::Profiler>>, umbel::Stream);

#[pymethods]
impl Profiler {
    #[new]
    fn new(py: Python<'_>, device: &Device) -> PyResult<Self> {
        let (stream, device) = (device.0.default_stream(), device.0.clone());
        Ok(Self(Some(wait(py, stream, move || device.start_profile())?).into(), stream.clone()))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Profile> {
        let profiler = lock(&self.0).take().ok_or_else(|| PyValueError::new_err("the profiler has been stopped"))?;
        wait(py, &self.1, || profiler.finish()).map(Profile)
    }

    fn stop(&self) {
        lock(&self.0).take();
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Profile(umbel::Profile);

/// The name, the position, the calls, and the total, shortest and longest times in seconds.
type Row = (String, Option<(String, u32, u32)>, u64, f64, f64, f64);

#[pymethods]
impl Profile {
    fn kernels(&self) -> Vec<Row> {
        let row = |row: umbel::KernelTime| {
            let [total, shortest, longest] = [row.total, row.shortest, row.longest].map(|time| time.as_secs_f64());
            (row.name, row.position.as_ref().map(place), row.calls, total, shortest, longest)
        };
        self.0.kernels().into_iter().map(row).collect()
    }

    fn to_trace(&self) -> String {
        self.0.to_trace()
    }

    fn save_trace(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        queue(py, || self.0.save_trace(path))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Profiler>()?;
    module.add_class::<Profile>()
}
