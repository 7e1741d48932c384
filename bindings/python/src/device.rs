//! Devices, and the list of back ends.

use pyo3::{prelude::*, types::PyDict};
use umbel::{Config, Context, DeviceInfo, Position, raw::extension};

use crate::{printing, stream::Stream, waiting::queue};

#[pyclass(frozen, module = "umbel._native")]
pub struct Device(pub umbel::Device);

#[pymethods]
impl Device {
    /// With no name, the best.
    #[new]
    fn new(py: Python<'_>, name: Option<&str>, options: Vec<(String, String)>) -> PyResult<Self> {
        let config = options.into_iter().fold(Config::new(), |config, (option, value)| config.with(option, value));
        let open = || match name {
            Some(name) => Context::new().create_device(name, &config),
            None => Context::new().best_device(&config),
        };
        queue(py, open).map(Self)
    }

    fn info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        describe(py, self.0.info())
    }

    fn validates(&self) -> bool {
        self.0.validates()
    }

    fn default_stream(&self) -> Stream {
        Stream(self.0.default_stream().clone())
    }

    fn create_stream(&self, py: Python<'_>) -> PyResult<Stream> {
        queue(py, || self.0.create_stream()).map(Stream)
    }

    fn native_handle(&self) -> Option<u64> {
        self.0.native_handle()
    }

    fn on_print(&self, sink: Py<PyAny>) {
        printing::set_sink(&self.0, sink);
    }

    fn disown(&self) {
        extension::disown(&self.0);
    }
}

/// A position as Python takes it: the file, the line and the column.
pub fn place(position: &Position) -> (String, u32, u32) {
    (position.file.to_string(), position.line, position.column)
}

macro_rules! fields {
    ($py:expr, $of:expr, $($field:ident)*) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($field), &$of.$field)?;)*
        fields
    }};
}

fn describe<'py>(py: Python<'py>, info: &DeviceInfo) -> PyResult<Bound<'py, PyDict>> {
    let all = fields!(py, info, id name memory processors warp_size memory_granularity properties);
    let limits = fields!(py, info.limits, buffer_size binding_size resources argument_size block_threads block_size
        shared_size local_size image_extent);
    all.set_item("limits", limits)?;
    all.set_item("kind", format!("{:?}", info.kind))?;
    Ok(all)
}

/// A back end's name, its devices, and why it has none.
type Status<'py> = (String, Vec<Bound<'py, PyDict>>, Option<String>);

#[pyfunction]
fn backends(py: Python<'_>) -> PyResult<Vec<Status<'_>>> {
    let status = |backend: umbel::BackendStatus| {
        let devices = backend.devices.iter().flatten().map(|info| describe(py, info)).collect::<PyResult<_>>()?;
        Ok((backend.name, devices, backend.devices.err().map(|reason| reason.to_string())))
    };
    py.detach(|| Context::new().backends()).into_iter().map(status).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Device>()?;
    module.add_function(wrap_pyfunction!(backends, module)?)
}
