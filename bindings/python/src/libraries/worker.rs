//! What holds one of the libraries' objects, which are made once and then run many times.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::{prelude::*, sync::MutexExt};
use umbel::{Buffer, Device, Result, Stream, lang::Value};

use crate::{
    resource,
    waiting::{lock, queue, wait_for_host},
};

/// An object that threads take turns to use, with the GIL released. A clone shares it.
pub struct Worker<T> {
    /// It is empty only during [`replace`](Self::replace).
    object: Arc<Mutex<Option<T>>>,
    stream: Stream,
}

impl<T> Clone for Worker<T> {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), stream: self.stream.clone() }
    }
}

impl<T: Send + 'static> Worker<T> {
    pub fn over(device: &Device, object: T) -> Self {
        Self { object: Arc::new(Mutex::new(Some(object))), stream: device.default_stream().clone() }
    }

    pub fn new(py: Python<'_>, device: &Device, make: impl FnOnce() -> Result<T> + Send) -> PyResult<Self> {
        Ok(Self::over(device, queue(py, make)?))
    }

    fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(lock(&self.object).as_mut().expect("it was put back"))
    }

    /// For work that only queues commands. It stays on this thread, where a graph may be recording.
    pub fn queue<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut T) -> Result<R> + Send) -> PyResult<R> {
        queue(py, || self.with(work))
    }

    /// For work that waits, which Ctrl-C can end. It may be long however idle the device is now.
    pub fn wait<R: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut T) -> Result<R> + Send + 'static,
    ) -> PyResult<R> {
        let this = self.clone();
        wait_for_host(py, &self.stream, move || this.with(work))
    }

    /// For a quick look, which keeps the GIL.
    pub fn look<R>(&self, py: Python<'_>, look: impl FnOnce(&T) -> R) -> R {
        look(
            self.object.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner).as_ref().expect("it was put back"),
        )
    }

    /// For a method that takes the object and gives it back.
    pub fn replace(&self, py: Python<'_>, change: impl FnOnce(T) -> T + Send) {
        py.detach(|| {
            let mut object = lock(&self.object);
            *object = object.take().map(change);
        });
    }
}

/// An object in `f32` or in `f64`.
pub enum Either<A, B> {
    Single(A),
    Double(B),
}

/// Evaluates one expression in either precision. With `rewrap`, the result keeps that precision.
macro_rules! either {
    ($value:expr, $name:pat => rewrap $body:expr) => {
        match $value {
            Either::Single($name) => Either::Single($body),
            Either::Double($name) => Either::Double($body),
        }
    };
    ($value:expr, $name:pat => $body:expr) => {
        match $value {
            Either::Single($name) => $body,
            Either::Double($name) => $body,
        }
    };
}
pub(super) use either;

/// Evaluates one expression, whose type is inferred, in the chosen precision.
macro_rules! in_precision {
    ($is_double:expr, $body:expr) => {
        if $is_double { Either::Double($body) } else { Either::Single($body) }
    };
}
pub(super) use in_precision;

/// A buffer as the typed API takes it.
pub fn typed<T: Value>(buffer: &Py<resource::Buffer>) -> Result<Buffer<T>> {
    Buffer::from_raw(buffer.get().0.clone())
}

pub fn untyped<T: Value>(buffer: &Buffer<T>) -> resource::Buffer {
    resource::Buffer(buffer.as_raw().clone())
}
