//! `umbel._native`, the thin layer under the Python package in `../umbel`. Each file adds its own names.

mod argument;
mod calling;
mod device;
mod dlpack;
mod errors;
mod external;
mod graph;
mod guards;
mod image;
mod launch;
mod layout;
mod lending;
mod libraries;
mod package;
mod printing;
mod profile;
mod rays;
mod resource;
mod saved;
mod shader;
mod slots;
mod stream;
mod table;
mod tape;
mod trace;
mod transfer;
mod waiting;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    calling::register(module)?;
    device::register(module)?;
    dlpack::register(module)?;
    external::register(module)?;
    graph::register(module)?;
    guards::register(module)?;
    image::register(module)?;
    launch::register(module)?;
    layout::register(module)?;
    libraries::register(module)?;
    package::register(module)?;
    profile::register(module)?;
    rays::register(module)?;
    resource::register(module)?;
    saved::register(module)?;
    shader::register(module)?;
    stream::register(module)?;
    table::register(module)?;
    tape::register(module)?;
    trace::register(module)?;
    transfer::register(module)?;
    Ok(())
}
