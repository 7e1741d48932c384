//! Calls into Python from the runtime's threads, and what those must heed at exit and after a `fork`.

use std::{
    collections::VecDeque,
    panic,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use pyo3::{ffi, prelude::*};

use crate::waiting::{self, TICK, lock};

/// A stream reports only its first failure, so some exceptions are never asked for.
const MOST_RAISED: usize = 16;

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static RUNNING: AtomicUsize = AtomicUsize::new(0);
/// What callbacks raised, each with the text that its stream keeps. Locked only with the GIL.
static RAISED: Mutex<VecDeque<(String, PyErr)>> = Mutex::new(VecDeque::new());

/// The interpreter kills a thread that asks for the GIL while it is ending.
fn unless_exiting<R>(work: impl FnOnce() -> Option<R>) -> Option<R> {
    RUNNING.fetch_add(1, SeqCst);
    let result = if IS_EXITING.load(SeqCst) { None } else { work() };
    let _ = RUNNING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    result
}

/// Runs `work` with the GIL, unless the interpreter is ending.
pub fn call_python<R>(work: impl FnOnce(Python<'_>) -> R) -> Option<R> {
    unless_exiting(|| Python::try_attach(work))
}

/// Drops an object in a function that another library calls. PyO3 takes it that a thread has the GIL for as long as it
/// is inside this module, but that library may have released it meanwhile, as PyTorch does to free a tensor.
pub fn release_from_outside(object: Py<PyAny>) {
    let object = object.into_ptr();
    // SAFETY: the interpreter is alive, the reference is ours, and it is dropped with the GIL.
    unless_exiting(|| unsafe {
        let state = ffi::PyGILState_Ensure();
        ffi::Py_DECREF(object);
        ffi::PyGILState_Release(state);
        Some(())
    });
}

/// Keeps an exception, and gives the text that stands for it in an error.
fn keep(raised: PyErr) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let text = format!("{raised} (exception {})", COUNT.fetch_add(1, SeqCst));
    let mut all = lock(&RAISED);
    all.push_back((text.clone(), raised));
    let oldest = (all.len() > MOST_RAISED).then(|| all.pop_front());
    // Dropping an exception may run any Python code.
    drop(all);
    drop(oldest);
    text
}

/// Runs a stream's callback. An exception unwinds, which is how a stream hears that its callback failed.
pub fn run_callback(callback: Py<PyAny>) {
    if let Some(text) = call_python(|py| callback.into_bound(py).call0().err().map(keep)).flatten() {
        panic::resume_unwind(Box::new(text));
    }
}

/// Runs Python code for a library. An exception becomes an error that raises it again.
pub fn call_for_library(work: impl FnOnce(Python<'_>) -> PyResult<()>) -> umbel::Result<()> {
    let outcome = call_python(|py| work(py).map_err(|raised| umbel::Error::Invalid(keep(raised))));
    outcome.unwrap_or(Err(umbel::Error::Cancelled))
}

/// The exception of the callback that a stream's error tells of.
pub fn raised_in_callback(_: Python<'_>, message: &str) -> Option<PyErr> {
    let mut all = lock(&RAISED);
    let index = all.iter().position(|(text, _)| message.ends_with(text))?;
    all.remove(index).map(|(_, raised)| raised)
}

/// Lets the callbacks that are running end, and starts no more.
#[pyfunction]
fn before_exit(py: Python<'_>) -> PyResult<()> {
    IS_EXITING.store(true, SeqCst);
    while RUNNING.load(SeqCst) > 0 {
        py.detach(|| thread::sleep(TICK));
        py.check_signals()?;
    }
    Ok(())
}

#[pyfunction]
fn after_fork() {
    RUNNING.store(0, SeqCst);
    waiting::forget_threads();
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(before_exit, module)?)?;
    module.add_function(wrap_pyfunction!(after_fork, module)?)
}
