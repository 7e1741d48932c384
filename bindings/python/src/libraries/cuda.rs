//! What only CUDA has: native kernels, export and the GPU's clock.

use pyo3::{prelude::*, pybacked::PyBackedBytes};
use umbel::{
    SavedKernel,
    cuda::{self, Argument, Launch},
};

use crate::{
    device::Device,
    errors::OrRaise,
    image::format_named,
    layout::Recording,
    resource::Buffer,
    stream::Stream,
    waiting::{queue, wait},
};

#[derive(FromPyObject)]
enum Passed {
    Value(PyBackedBytes),
    Buffer(Py<Buffer>),
}

#[pyclass(frozen, module = "umbel._native")]
struct NativeKernel(cuda::NativeKernel);

#[pymethods]
impl NativeKernel {
    #[staticmethod]
    fn from_source(py: Python<'_>, device: &Device, name: &str, source: &str, options: Vec<String>) -> PyResult<Self> {
        let options: Vec<_> = options.iter().map(String::as_str).collect();
        queue(py, || cuda::NativeKernel::from_source(&device.0, name, source, &options)).map(Self)
    }

    #[staticmethod]
    fn from_ptx(py: Python<'_>, device: &Device, name: &str, ptx: &str) -> PyResult<Self> {
        queue(py, || cuda::NativeKernel::from_ptx(&device.0, name, ptx)).map(Self)
    }

    fn launch(
        &self,
        py: Python<'_>,
        stream: &Stream,
        shape: ([u32; 3], [u32; 3], u32),
        arguments: Vec<Passed>,
    ) -> PyResult<()> {
        let (grid, block, shared_bytes) = shape;
        queue(py, || {
            let arguments = arguments.iter().map(|argument| match argument {
                Passed::Value(bytes) => Argument::from_bytes(bytes),
                Passed::Buffer(buffer) => Argument::from_raw(&buffer.get().0),
            });
            let arguments: Vec<_> = arguments.collect();
            // SAFETY: Python has no `unsafe`. The method's documentation asks the same of its caller.
            unsafe { self.0.launch(&stream.0, Launch::new(grid, block).with_shared_bytes(shared_bytes), &arguments) }
        })
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Export(cuda::Export);

impl Export {
    pub fn all(kernels: Vec<SavedKernel>) -> Vec<Self> {
        kernels.iter().map(cuda::Export::from_saved).map(Self).collect()
    }
}

#[pymethods]
impl Export {
    #[new]
    fn new(recording: &Recording) -> Self {
        Self(cuda::Export::from_raw(recording.0.kernel.clone()))
    }

    fn with_format(&self, parameter: &str, format: &str) -> PyResult<Self> {
        self.0.clone().with_format(parameter, format_named(format)?).map(Self).or_raise()
    }

    fn source(&self, py: Python<'_>) -> PyResult<String> {
        queue(py, || self.0.source())
    }

    fn ptx(&self, py: Python<'_>, capability: u32) -> PyResult<String> {
        queue(py, || self.0.ptx(capability))
    }
}

#[pyclass(frozen, module = "umbel._native")]
struct Timestamp(cuda::Timestamp, umbel::Stream);

#[pymethods]
impl Timestamp {
    #[new]
    fn new(py: Python<'_>, stream: &Stream) -> PyResult<Self> {
        Ok(Self(queue(py, || cuda::Timestamp::record(&stream.0))?, stream.0.clone()))
    }

    fn since(this: Py<Self>, py: Python<'_>, earlier: Py<Self>) -> PyResult<f64> {
        let stream = this.get().1.clone();
        Ok(wait(py, &stream, move || this.get().0.since(&earlier.get().0))?.as_secs_f64())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NativeKernel>()?;
    module.add_class::<Export>()?;
    module.add_class::<Timestamp>()
}
