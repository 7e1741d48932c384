//! Images and image files.

use std::{io::Cursor, path::PathBuf};

use numpy::IntoPyArray;
use pyo3::{exceptions::PyValueError, prelude::*};
use umbel::{Format, ImageFile, lang::Float4, raw};

use crate::{
    device::Device,
    errors::OrRaise,
    stream::Stream,
    waiting::{queue, wait},
};

/// The format that has this name in Rust.
pub fn format_named(name: &str) -> PyResult<Format> {
    let found = Format::ALL.iter().find(|format| format!("{format:?}") == name);
    found.copied().ok_or_else(|| PyValueError::new_err(format!("there is no format `{name}`")))
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Image(pub raw::Image);

#[pymethods]
impl Image {
    /// With no `levels`, all of them down to one pixel.
    #[new]
    fn new(py: Python<'_>, device: &Device, format: &str, size: Vec<u32>, levels: Option<u32>) -> PyResult<Self> {
        let (format, levels) = (format_named(format)?, levels.unwrap_or_else(|| raw::Image::most_levels(&size)));
        queue(py, || raw::Image::with_levels(&device.0, format, &size, levels)).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, device: &Device, path: PathBuf, format: Option<&str>) -> PyResult<Self> {
        let format = format.map(format_named).transpose()?;
        let load = || match format {
            Some(format) => device.0.load_image_as::<Float4>(&path, format),
            None => device.0.load_image(&path),
        };
        queue(py, load).map(|image| Self(image.as_raw().clone()))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let image = umbel::Image::<Float4>::from_raw(self.0.clone()).or_raise()?;
        wait(py, self.0.device().default_stream(), move || image.save(path))
    }

    fn format(&self) -> String {
        format!("{:?}", self.0.format())
    }

    fn size(&self) -> Vec<u32> {
        self.0.size().into()
    }

    fn levels(&self) -> u32 {
        self.0.levels()
    }

    fn level(&self, level: u32) -> PyResult<Self> {
        self.0.level(level).map(Self).or_raise()
    }

    fn generate_mips(&self, py: Python<'_>, stream: &Stream) -> PyResult<()> {
        queue(py, || self.0.generate_mips(&stream.0))
    }

    fn copy_region(
        &self,
        py: Python<'_>,
        stream: &Stream,
        at: Vec<u32>,
        source: &Self,
        origin: Vec<u32>,
        size: Vec<u32>,
    ) -> PyResult<()> {
        queue(py, || self.0.copy_region(&stream.0, &at, &source.0, &origin, &size))
    }
}

/// The width, the height, and whether the file holds floats.
#[pyfunction]
fn image_header(py: Python<'_>, file: &[u8]) -> PyResult<(u32, u32, bool)> {
    queue(py, || ImageFile::open(Cursor::new(file)).map(|file| (file.size()[0], file.size()[1], file.has_floats())))
}

#[pyfunction]
fn image_pixels<'py>(py: Python<'py>, file: &[u8], as_floats: bool) -> PyResult<Bound<'py, PyAny>> {
    Ok(match as_floats {
        true => queue(py, || ImageFile::open(Cursor::new(file))?.into_floats())?.into_pyarray(py).into_any(),
        false => queue(py, || ImageFile::open(Cursor::new(file))?.into_bytes())?.into_pyarray(py).into_any(),
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Image>()?;
    module.add_function(wrap_pyfunction!(image_header, module)?)?;
    module.add_function(wrap_pyfunction!(image_pixels, module)?)
}
