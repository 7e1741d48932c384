//! Streams, events and completions.

use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Wake, Waker},
};

use pyo3::prelude::*;
use umbel::Position;

use crate::{
    calling::{call_python, run_callback},
    device::Device,
    errors::OrRaise,
    printing,
    waiting::{lock, queue, wait, wait_for_host},
};

#[pyclass(frozen, module = "umbel._native")]
pub struct Stream(pub umbel::Stream);

#[pymethods]
impl Stream {
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        let stream = self.0.clone();
        wait(py, &self.0, move || stream.wait())
    }

    fn completion(&self, py: Python<'_>) -> Completion {
        Completion(Mutex::new(py.detach(|| self.0.completion())))
    }

    fn signal(&self, py: Python<'_>, event: &Event, value: u64) -> PyResult<()> {
        queue(py, || self.0.signal(&event.0, value))
    }

    fn wait_for(&self, py: Python<'_>, event: &Event, value: u64, caller: (String, u32, u32)) -> PyResult<()> {
        queue(py, || self.0.wait_for(&event.called_from(caller), value))
    }

    fn callback(&self, py: Python<'_>, callback: Py<PyAny>) -> PyResult<()> {
        queue(py, || self.0.callback(move || run_callback(callback)))
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<()> {
        queue(py, || self.0.cancel())
    }

    fn native_handle(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        queue(py, || Ok(self.0.native_handle()))
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Event(pub umbel::Event);

impl Event {
    fn called_from(&self, (file, line, column): (String, u32, u32)) -> umbel::Event {
        self.0.called_from(Position { file: file.into(), line, column })
    }
}

#[pymethods]
impl Event {
    #[new]
    fn new(device: &Device) -> Self {
        Self(device.0.create_event())
    }

    fn value(&self) -> u64 {
        self.0.value()
    }

    fn signal(&self, py: Python<'_>, value: u64) {
        py.detach(|| self.0.signal(value));
    }

    fn wait(&self, py: Python<'_>, stream: &Stream, value: u64, caller: (String, u32, u32)) -> PyResult<()> {
        let event = self.called_from(caller);
        if event.value() >= value {
            return Ok(());
        }
        wait_for_host(py, &stream.0, move || event.wait(value))
    }
}

#[pyclass(frozen, module = "umbel._native")]
pub struct Completion(Mutex<umbel::Completion>);

struct CallsPython(Py<PyAny>);

impl Wake for CallsPython {
    fn wake(self: Arc<Self>) {
        call_python(|py| self.0.call0(py).map_or_else(|error| error.write_unraisable(py, None), drop));
    }
}

#[pymethods]
impl Completion {
    fn is_done(&self, py: Python<'_>) -> bool {
        py.detach(|| lock(&self.0).is_done())
    }

    /// Whether the work has ended. If not, `wake` is called when it has, in place of any that was given before.
    fn poll(&self, py: Python<'_>, wake: Py<PyAny>) -> PyResult<bool> {
        let waker = Waker::from(Arc::new(CallsPython(wake)));
        let poll = || Pin::new(&mut *lock(&self.0)).poll(&mut Context::from_waker(&waker));
        let (state, messages) = py.detach(|| printing::collect(poll));
        let printed = printing::deliver(py, messages);
        match state {
            Poll::Ready(outcome) => outcome.or_raise().and(printed).map(|()| true),
            Poll::Pending => Ok(false),
        }
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Stream>()?;
    module.add_class::<Event>()?;
    module.add_class::<Completion>()
}
