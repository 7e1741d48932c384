//! Umbel's errors as the exceptions of `umbel/_errors.py`.

use pyo3::prelude::*;
use umbel::Error;

/// The exception of this class and message.
pub fn exception(class: &str, message: String) -> PyErr {
    Python::attach(|py| match py.import("umbel._errors").and_then(|module| module.call_method1(class, (message,))) {
        Ok(exception) => PyErr::from_value(exception),
        Err(failure) => failure,
    })
}

pub fn error(error: Error) -> PyErr {
    let class = match error {
        Error::Compile { .. } => "CompileError",
        _ => "Error",
    };
    exception(class, error.to_string())
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for umbel::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(error)
    }
}
