//! The libraries: algorithms, physics, the renderer, windows and CUDA's extensions.

mod algorithms;
mod canvas;
mod cuda;
mod grid;
mod physics;
mod plain;
mod random;
mod render;
mod scene;
mod window;
mod worker;

use pyo3::prelude::*;
use umbel_builtins::Table;

/// Adds what kernels call.
pub fn add_rows(table: &mut Table) {
    grid::add_rows(table);
    random::add_rows(table);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let parts = [
        algorithms::register,
        canvas::register,
        cuda::register,
        grid::register,
        physics::register,
        render::register,
        scene::register,
        window::register,
    ];
    parts.into_iter().try_for_each(|register| register(module))
}
