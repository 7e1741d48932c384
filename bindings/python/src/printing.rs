//! What kernels print, on its way to Python.

use std::{cell::RefCell, sync::Arc};

use pyo3::prelude::*;
use umbel::Printed;

use crate::{calling::call_python, device::place};

/// What was printed, and the Python function that takes it.
pub struct Message(Arc<Py<PyAny>>, Printed);

thread_local! {
    static COLLECTED: RefCell<Option<Vec<Message>>> = const { RefCell::new(None) };
}

/// Keeps back what `work` hears of, so that it reaches Python on the thread that asked for the wait.
pub fn collect<R>(work: impl FnOnce() -> R) -> (R, Vec<Message>) {
    let outer = COLLECTED.replace(Some(Vec::new()));
    let result = work();
    (result, COLLECTED.replace(outer).unwrap_or_default())
}

pub fn deliver(py: Python<'_>, messages: Vec<Message>) -> PyResult<()> {
    messages.into_iter().try_for_each(|Message(sink, printed)| match printed {
        Printed::Text { text, is_error, kernel, position, thread, .. } => {
            sink.call1(py, (text, is_error, kernel, place(&position), thread)).map(drop)
        }
        Printed::Dropped(count) => sink.call1(py, (count,)).map(drop),
        _ => Ok(()),
    })
}

/// Gives a device's messages to `sink`: the fields of a text, or the number that were dropped.
pub fn set_sink(device: &umbel::Device, sink: Py<PyAny>) {
    let sink = Arc::new(sink);
    device.on_print(move |printed| {
        let mut message = vec![Message(sink.clone(), printed)];
        COLLECTED.with_borrow_mut(|collected| collected.as_mut().map(|all| all.append(&mut message)));
        if !message.is_empty() {
            call_python(|py| deliver(py, message).unwrap_or_else(|error| error.write_unraisable(py, None)));
        }
    });
}
