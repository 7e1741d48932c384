//! Tapes, gradients and optimisers.

use std::{mem, sync::Mutex};

use pyo3::prelude::*;
use umbel::{Error, Result, raw};

use crate::{
    argument::Held,
    device::Device,
    errors::OrRaise,
    image::Image,
    layout::Layout,
    resource::{Array, Buffer},
    shader::Shader,
    stream::Stream,
    waiting::{lock, queue, wait},
};

/// Empty once it has been walked back.
#[pyclass(frozen, module = "umbel._native")]
pub struct Tape(Mutex<Option<raw::Tape>>);

fn spent() -> Error {
    Error::Invalid("a tape is used up by `backward`; record on a new one".into())
}

impl Tape {
    pub fn with<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut raw::Tape) -> Result<R> + Send) -> PyResult<R> {
        queue(py, || work(lock(&self.0).as_mut().ok_or_else(spent)?))
    }

    /// Takes it out for work that runs Python code, which then gets an error from it and not a deadlock.
    pub fn away<R>(&self, work: impl FnOnce(&mut raw::Tape) -> Result<R>) -> Result<R> {
        let mut raw = lock(&self.0).take().ok_or_else(spent)?;
        let outcome = work(&mut raw);
        *lock(&self.0) = Some(raw);
        outcome
    }

    /// Lets Python record on a tape of Rust's.
    pub fn lend<'py, R>(
        py: Python<'py>,
        device: &umbel::Device,
        raw: &mut raw::Tape,
        work: impl FnOnce(&Bound<'py, Self>) -> PyResult<R>,
    ) -> PyResult<R> {
        let tape = Bound::new(py, Self(Some(mem::replace(raw, raw::Tape::new(device))).into()))?;
        let outcome = work(&tape);
        *raw = tape.get().take(py)?;
        outcome
    }

    fn take(&self, py: Python<'_>) -> PyResult<raw::Tape> {
        queue(py, || lock(&self.0).take().ok_or_else(spent))
    }
}

#[pymethods]
impl Tape {
    #[new]
    fn new(device: &Device, budget: Option<u64>) -> Self {
        let tape = budget.map_or_else(|| raw::Tape::new(&device.0), |bytes| raw::Tape::with_budget(&device.0, bytes));
        Self(Some(tape).into())
    }

    fn watch(&self, py: Python<'_>, resource: Held) -> PyResult<()> {
        self.with(py, |tape| tape.watch(resource.argument()))
    }

    fn variable(&self, py: Python<'_>, element: &Layout, bytes: &[u8]) -> PyResult<Buffer> {
        self.with(py, |tape| tape.variable(element.0.clone(), bytes)).map(Buffer)
    }

    fn dispatch(&self, py: Python<'_>, shader: &Shader, size: [u32; 3], arguments: Vec<Held>) -> PyResult<()> {
        self.with(py, |tape| tape.dispatch(&shader.0, size, &arguments.iter().map(Held::argument).collect::<Vec<_>>()))
    }

    fn copy(&self, py: Python<'_>, source: &Array, target: &Array) -> PyResult<()> {
        self.with(py, |tape| tape.copy(&source.0, &target.0))
    }

    fn fill(&self, py: Python<'_>, array: &Array, value: &[u8]) -> PyResult<()> {
        self.with(py, |tape| tape.fill(&array.0, value))
    }

    fn generate_mips(&self, py: Python<'_>, image: &Image) -> PyResult<()> {
        self.with(py, |tape| tape.generate_mips(&image.0))
    }

    /// Each output comes with its weights, if it has any. `stream` is any of the tape's device.
    fn backward(
        &self,
        py: Python<'_>,
        stream: &Stream,
        outputs: Vec<(Held, Option<Py<Array>>)>,
    ) -> PyResult<Gradients> {
        let tape = self.take(py)?;
        let backward = move || {
            let borrowed = outputs.iter().map(|(output, weights)| (output.argument(), weights.as_ref()));
            let outputs: Vec<_> = borrowed.map(|(output, weights)| (output, weights.map(|all| &all.get().0))).collect();
            tape.backward(&outputs)
        };
        wait(py, &stream.0, backward).map(Gradients)
    }

    fn __repr__(&self, py: Python<'_>) -> String {
        self.with(py, |tape| Ok(format!("{tape:?}"))).unwrap_or_else(|_| "Tape(used up)".into())
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Gradients(raw::Gradients);

#[pymethods]
impl Gradients {
    fn of(&self, resource: Held) -> PyResult<Array> {
        self.0.of(resource.argument()).map(Array).or_raise()
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Optimiser(Mutex<raw::Optimiser>);

#[pymethods]
impl Optimiser {
    #[staticmethod]
    fn sgd(py: Python<'_>, values: &Array, rate: f64, momentum: f64) -> PyResult<Self> {
        queue(py, || raw::Optimiser::sgd(&values.0, rate, momentum)).map(|raw| Self(raw.into()))
    }

    #[staticmethod]
    fn adam(py: Python<'_>, values: &Array, rate: f64, decays: [f64; 2], epsilon: f64) -> PyResult<Self> {
        queue(py, || raw::Optimiser::adam(&values.0, rate, decays, epsilon)).map(|raw| Self(raw.into()))
    }

    fn set_rate(&self, py: Python<'_>, rate: f64) -> PyResult<()> {
        queue(py, || lock(&self.0).set_rate(rate))
    }

    fn step(&self, py: Python<'_>, gradient: &Array) -> PyResult<()> {
        queue(py, || lock(&self.0).step(&gradient.0))
    }
}

/// `record` takes a tape and gives an array. The result has the fields of a `GradientCheck`.
#[pyfunction]
fn check_gradient(
    py: Python<'_>,
    input: &Array,
    step: f64,
    record: Py<PyAny>,
) -> PyResult<(f64, usize, u32, f64, f64)> {
    let mut raised = None;
    let lend = |py: Python<'_>, raw: &mut raw::Tape| -> PyResult<raw::Array> {
        let output = Tape::lend(py, input.0.device(), raw, |tape| record.bind(py).call1((tape,)))?;
        Ok(output.cast::<Array>()?.get().0.clone())
    };
    let outcome = py.detach(|| {
        raw::check_gradient(&input.0, step, |raw| {
            Python::attach(|py| lend(py, raw)).map_err(|error| {
                raised = Some(error);
                Error::Cancelled
            })
        })
    });
    let found = raised.map_or_else(|| outcome.or_raise(), Err)?;
    Ok((found.error, found.element, found.offset, found.derivative, found.difference))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tape>()?;
    module.add_class::<Gradients>()?;
    module.add_class::<Optimiser>()?;
    module.add_function(wrap_pyfunction!(check_gradient, module)?)
}
