//! Branches, loops and calls. A label is a number.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use umbel::{
    lang::{
        syntax::{MAX_PASSED, MAX_ROUNDS},
        untyped::{self, End, Outcome},
    },
    raw::ir::Label,
};

use super::{Handle, functions, step, unwrap, wrap};

/// One arm of a branch that has not been added yet.
#[pyclass(frozen, module = "umbel._native")]
struct Arm(Mutex<Option<untyped::Arm>>);

impl Arm {
    fn take(&self) -> Outcome<untyped::Arm> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().ok_or_else(|| "an arm was used twice".into())
    }
}

#[pyfunction]
fn open_arm(py: Python<'_>) -> PyResult<u32> {
    step(py, |tracer| Ok(tracer.open_arm().0))
}

#[pyfunction]
fn close_arm(py: Python<'_>, label: u32, results: Vec<Handle>) -> PyResult<Arm> {
    step(py, |tracer| Ok(Arm(Mutex::new(Some(tracer.close_arm(Label(label), &unwrap(results))?)))))
}

/// The branch's results, unless both arms leave.
#[pyfunction]
fn branch(py: Python<'_>, condition: Handle, then: &Arm, otherwise: &Arm) -> PyResult<Option<Vec<Handle>>> {
    step(py, |tracer| {
        let condition = tracer.value(condition.0)?;
        Ok(tracer.branch(condition, then.take()?, otherwise.take()?)?.map(wrap))
    })
}

#[pyfunction]
fn open_block(py: Python<'_>) -> PyResult<u32> {
    step(py, |tracer| Ok(tracer.open_block()?.0))
}

/// Whether any thread gets past the block, and its results unless the host alone decided the way out.
#[pyfunction]
fn close(py: Python<'_>, label: u32) -> PyResult<(bool, Option<Vec<Handle>>)> {
    step(py, |tracer| {
        Ok(match tracer.close(Label(label))? {
            End::Dissolved => (true, None),
            End::Results(results) => (true, Some(wrap(results))),
            End::Left => (false, None),
        })
    })
}

#[pyfunction]
fn make_loop(py: Python<'_>, label: u32) -> PyResult<()> {
    step(py, |tracer| tracer.make_loop(Label(label)))
}

/// Makes the rest of a block a loop over a range, and gives its variable. An adaptor is a step, or reverses.
#[pyfunction]
fn iterate(py: Python<'_>, label: u32, start: Handle, end: Handle, adaptors: Vec<Option<Handle>>) -> PyResult<Handle> {
    step(py, |tracer| {
        let mut range = tracer.range(start.0, end.0, false)?;
        for adaptor in adaptors {
            range = match adaptor {
                Some(step) => tracer.step_by(range, step.0)?,
                None => tracer.reverse(range)?,
            };
        }
        tracer.iterate(Label(label), range).map(Handle)
    })
}

#[pyfunction]
fn leave(py: Python<'_>, label: u32, results: Vec<Handle>) -> PyResult<()> {
    step(py, |tracer| tracer.leave(Label(label), &mut unwrap(results)))
}

#[pyfunction]
fn repeat(py: Python<'_>, label: u32) -> PyResult<()> {
    step(py, |tracer| {
        tracer.repeat(Label(label));
        Ok(())
    })
}

#[pyfunction]
fn stop(py: Python<'_>) -> PyResult<()> {
    step(py, |tracer| {
        tracer.stop();
        Ok(())
    })
}

#[pyfunction]
fn resume(py: Python<'_>) -> PyResult<()> {
    step(py, |tracer| {
        tracer.resume();
        Ok(())
    })
}

#[pyfunction]
fn is_conditional(py: Python<'_>) -> PyResult<bool> {
    step(py, |tracer| Ok(tracer.is_conditional()))
}

/// Makes these values parameters of the next call.
#[pyfunction]
fn pass_values(py: Python<'_>, handles: Vec<Handle>) -> PyResult<Vec<Handle>> {
    let mut handles = unwrap(handles);
    if handles.len() <= MAX_PASSED {
        step(py, |tracer| tracer.pass(&mut handles))?;
    }
    Ok(wrap(handles))
}

#[pyfunction]
fn enter(py: Python<'_>, name: &str) -> PyResult<u32> {
    step(py, |tracer| Ok(tracer.enter(name)?.0))
}

/// Ends a call, and gives its results as the caller's. With none, the body stays in place.
#[pyfunction]
fn exit(py: Python<'_>, label: u32, results: Option<Vec<Handle>>) -> PyResult<Option<Vec<Handle>>> {
    let mut results = results.map(unwrap);
    step(py, |tracer| tracer.exit(Label(label), results.as_deref_mut()))?;
    Ok(results.map(wrap))
}

pub fn register(tracer: &Bound<'_, PyModule>) -> PyResult<()> {
    functions! { tracer:
        open_arm close_arm branch open_block close make_loop iterate leave repeat stop resume is_conditional
        pass_values enter exit
    }
    tracer.add("MAX_ROUNDS", MAX_ROUNDS)
}
