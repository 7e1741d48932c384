//! Umbel's errors as the exceptions of `umbel/_errors.py`.

use pyo3::prelude::*;
use umbel::Error;

use crate::{calling::raised_in_callback, device::place};

fn made(make: impl for<'py> FnOnce(Bound<'py, PyModule>) -> PyResult<Bound<'py, PyAny>>) -> PyErr {
    Python::attach(|py| py.import("umbel._errors").and_then(make).map_or_else(|failure| failure, PyErr::from_value))
}

/// The exception of this class and message.
pub fn exception(class: &str, message: String) -> PyErr {
    made(|module| module.call_method1(class, (message,)))
}

pub fn error(error: Error) -> PyErr {
    let message = error.to_string();
    let class = match &error {
        Error::Compile { position, .. } => {
            return made(|module| module.call_method1("CompileError", (message, place(position))));
        }
        Error::Unsupported { position, .. } => {
            return made(|module| module.call_method1("UnsupportedError", (message, position.as_deref().map(place))));
        }
        Error::Fault(fault) => {
            let other = fault.other.as_ref().map(|(position, thread)| (place(position), *thread));
            let fields = (message, place(&fault.position), &fault.kernel, fault.thread, other);
            return made(|module| module.call_method1("Fault", fields));
        }
        Error::Invalid(_) => match Python::attach(|py| raised_in_callback(py, &message)) {
            Some(raised) => return raised,
            None => "InvalidError",
        },
        Error::Unavailable(_) => "UnavailableError",
        Error::OutOfMemory { .. } => "OutOfMemoryError",
        Error::Cancelled => "CancelledError",
        Error::Lost(_) => "LostError",
        Error::File { .. } => "FileError",
        _ => "Error",
    };
    exception(class, message)
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for umbel::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(error)
    }
}
