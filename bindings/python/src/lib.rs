//! `umbel._native`, the thin layer under the Python package in `../umbel`. Each file adds its own names.

mod errors;
mod layout;
mod table;
mod trace;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    layout::register(module)?;
    table::register(module)?;
    trace::register(module)?;
    Ok(())
}
