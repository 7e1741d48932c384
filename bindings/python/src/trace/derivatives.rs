//! Derivatives inside a kernel.

use pyo3::{exceptions::PyValueError, prelude::*};
use umbel::{
    lang::untyped::{self, Mode},
    raw::ir::Direction,
};

use super::{Handle, functions, step, unwrap, wrap};

/// Code that is being traced as a function.
#[pyclass(frozen, module = "umbel._native")]
struct Open(untyped::Open);

#[pyclass(frozen, module = "umbel._native")]
struct Derived(untyped::Derived);

/// Starts a function with a parameter like each of these, and gives those too.
#[pyfunction]
fn open_function(py: Python<'_>, like: Vec<Handle>) -> PyResult<(Open, Vec<Handle>)> {
    let open = step(py, |tracer| tracer.open_function(&unwrap(like)))?;
    let parameters = wrap(open.params.clone());
    Ok((Open(open), parameters))
}

#[pyfunction]
fn derive(py: Python<'_>, open: &Open, results: Vec<Handle>, mode: &str) -> PyResult<Derived> {
    let mode = match mode {
        "forward" => Mode::Forward,
        "reverse" => Mode::Reverse,
        "gradient" => Mode::Gradient,
        _ => return Err(PyValueError::new_err(format!("there is no mode `{mode}`"))),
    };
    step(py, |tracer| tracer.derive(&open.0, &unwrap(results), mode).map(Derived))
}

#[pyfunction]
fn call_derived(py: Python<'_>, derived: &Derived, point: Vec<Handle>, vector: Vec<Handle>) -> PyResult<Vec<Handle>> {
    step(py, |tracer| tracer.call_derived(&derived.0, &unwrap(point), &unwrap(vector)).map(wrap))
}

#[pyfunction]
fn detach(py: Python<'_>, handles: Vec<Handle>) -> PyResult<Vec<Handle>> {
    step(py, |tracer| tracer.detach(&unwrap(handles)).map(wrap))
}

/// Ends a rule, and gives `outputs` again with that as their derivative.
#[pyfunction]
fn attach(
    py: Python<'_>,
    open: &Open,
    carried: Vec<Handle>,
    is_forward: bool,
    inputs: Vec<Handle>,
    outputs: Vec<Handle>,
) -> PyResult<Vec<Handle>> {
    let direction = if is_forward { Direction::Forward } else { Direction::Reverse };
    step(py, |tracer| tracer.attach(&open.0, &unwrap(carried), direction, &unwrap(inputs), &unwrap(outputs)).map(wrap))
}

pub fn register(tracer: &Bound<'_, PyModule>) -> PyResult<()> {
    functions!(tracer: open_function derive call_derived detach attach);
    Ok(())
}
