//! The renderer and its films.

use std::path::PathBuf;

use pyo3::{prelude::*, pybacked::PyBackedBytes, types::PyByteArray};
use umbel::render::{self, Layer, Settings};

use super::{
    plain::{Any, Plain, helper, no_such_case},
    scene,
};
use crate::{device::Device, errors::OrRaise, waiting::queue};

#[pyclass(module = "umbel._native")]
struct Film(render::Film);

#[pymethods]
impl Film {
    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.0.settings().to_python(py)
    }

    fn samples(&self) -> u32 {
        self.0.samples()
    }

    fn ranges(&self) -> Vec<(u32, u32)> {
        self.0.ranges().iter().map(|range| (range.start, range.end)).collect()
    }

    fn merge(&mut self, py: Python<'_>, other: &Self) -> PyResult<()> {
        queue(py, || self.0.merge(&other.0))
    }

    fn pixels<'py>(&self, py: Python<'py>, layer: &str) -> PyResult<Any<'py>> {
        let layers = [Layer::Radiance, Layer::Albedo, Layer::Normal, Layer::Depth];
        let found = layers.into_iter().find(|known| format!("{known:?}") == layer);
        let layer = found.map_or_else(|| no_such_case(layer), Ok)?;
        queue(py, || self.0.pixels(layer))?.to_python(py)
    }

    fn tone_mapped<'py>(&self, py: Python<'py>, exposure: f32) -> PyResult<Any<'py>> {
        let pixels = PyByteArray::new(py, py.detach(|| self.0.tone_mapped(exposure)).as_flattened());
        helper(py, "unpack_pixels")?.call1((self.0.settings().size, true, pixels))
    }

    fn suggested_exposure(&self, py: Python<'_>) -> f32 {
        py.detach(|| self.0.suggested_exposure())
    }

    #[staticmethod]
    fn check_path(path: PathBuf) -> PyResult<()> {
        render::Film::check_path(path).or_raise()
    }

    fn save(&self, py: Python<'_>, path: PathBuf, exposure: f32) -> PyResult<()> {
        queue(py, || self.0.save(path, exposure))
    }

    fn to_bytes(&self, py: Python<'_>) -> Vec<u8> {
        py.detach(|| self.0.to_bytes())
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: PyBackedBytes) -> PyResult<Self> {
        queue(py, || render::Film::from_bytes(&data)).map(Self)
    }

    fn save_checkpoint(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        queue(py, || self.0.save_checkpoint(path))
    }

    #[staticmethod]
    fn load_checkpoint(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        queue(py, || render::Film::load_checkpoint(path)).map(Self)
    }
}

#[pyclass(module = "umbel._native")]
struct Renderer(render::Renderer);

#[pymethods]
impl Renderer {
    #[new]
    fn new(py: Python<'_>, device: &Device, scene: Any<'_>, settings: Any<'_>) -> PyResult<Self> {
        let (scene, settings) = (scene::read(&scene)?, Settings::from_python(&settings)?);
        queue(py, || render::Renderer::new(&device.0, &scene, &settings)).map(Self)
    }

    fn set_settings(&mut self, py: Python<'_>, settings: Any<'_>) -> PyResult<()> {
        let settings = Settings::from_python(&settings)?;
        queue(py, || self.0.set_settings(&settings))
    }

    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.0.settings().to_python(py)
    }

    fn compile_time(&self) -> f64 {
        self.0.compile_time().as_secs_f64()
    }

    fn film(&self) -> Film {
        Film(self.0.film())
    }

    /// An exception from Ctrl-C or from `go_on` ends it, and the film keeps the samples so far.
    fn add(&mut self, py: Python<'_>, film: &mut Film, start: u32, end: u32, go_on: Py<PyAny>) -> PyResult<()> {
        let mut answer = Ok(true);
        queue(py, || {
            self.0.add(&mut film.0, start..end, |samples| {
                answer =
                    Python::attach(|py| py.check_signals().and_then(|()| go_on.call1(py, (samples,))?.is_truthy(py)));
                matches!(answer, Ok(true))
            })
        })?;
        answer.map(drop)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Film>()?;
    module.add_class::<Renderer>()
}
