//! Graphs, and their recording.

use std::{cell::RefCell, sync::RwLock};

use pyo3::prelude::*;
use umbel::{Error, Result, raw};

use crate::{argument::Held, device::Device, errors::OrRaise, layout::Layout, stream::Stream, waiting::queue};

thread_local! {
    static RECORDER: RefCell<Option<raw::Recorder>> = const { RefCell::new(None) };
}

#[pyfunction]
fn start_recording(device: &Device, stream: &Stream) -> PyResult<()> {
    RECORDER.set(Some(raw::Recorder::start(&device.0, &stream.0).or_raise()?));
    Ok(())
}

#[pyfunction]
fn finish_recording(py: Python<'_>) -> PyResult<Graph> {
    let elsewhere = || Error::Invalid("a recording must end on the thread that started it".into());
    queue(py, || RECORDER.take().ok_or_else(elsewhere)?.finish()).map(|graph| Graph(graph.into()))
}

#[pyfunction]
fn drop_recording() {
    RECORDER.take();
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Graph(RwLock<umbel::Graph>);

impl Graph {
    fn with<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&umbel::Graph) -> Result<R> + Send) -> PyResult<R> {
        queue(py, || work(&self.0.read().unwrap_or_else(|poisoned| poisoned.into_inner())))
    }

    fn change(&self, py: Python<'_>, work: impl FnOnce(&mut umbel::Graph) -> Result<()> + Send) -> PyResult<()> {
        queue(py, || work(&mut self.0.write().unwrap_or_else(|poisoned| poisoned.into_inner())))
    }
}

#[pymethods]
impl Graph {
    fn run(&self, py: Python<'_>, stream: &Stream) -> PyResult<()> {
        self.with(py, |graph| graph.run_on(&stream.0))
    }

    fn replace(&self, py: Python<'_>, recorded: Held, new: Held) -> PyResult<()> {
        self.change(py, |graph| graph.replace_raw(recorded.argument(), new.argument()).map(drop))
    }

    /// The layout of a value parameter.
    fn parameter(&self, py: Python<'_>, name: &str) -> PyResult<Layout> {
        let missing = || Error::Invalid(format!("no kernel in the graph has a value parameter `{name}`"));
        self.with(py, |graph| Ok(Layout(graph.element_raw(name).ok_or_else(missing)?.layout().clone())))
    }

    fn set(&self, py: Python<'_>, name: &str, element: &Layout, bytes: &[u8]) -> PyResult<()> {
        self.change(py, |graph| graph.set_raw(name, element.0.clone(), bytes).map(drop))
    }

    fn to_dot(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, umbel::Graph::to_dot)
    }

    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        self.with(py, |graph| Ok(Self(graph.clone().into())))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |graph| Ok(format!("{graph:?}")))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Graph>()?;
    module.add_function(wrap_pyfunction!(start_recording, module)?)?;
    module.add_function(wrap_pyfunction!(finish_recording, module)?)?;
    module.add_function(wrap_pyfunction!(drop_recording, module)?)
}
