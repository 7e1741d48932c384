//! The libraries: algorithms, geometry, sparse matrices, physics, the renderer, windows and CUDA's extensions.

mod algorithms;
mod canvas;
mod cuda;
mod geometry;
mod grid;
mod physics;
mod plain;
mod random;
mod render;
mod scene;
mod sparse;
mod window;
mod worker;

use pyo3::prelude::*;
use umbel_builtins::Table;

/// Adds what kernels call.
pub fn add_rows(table: &mut Table) {
    geometry::add_rows(table);
    grid::add_rows(table);
    random::add_rows(table);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let parts = [
        algorithms::register,
        canvas::register,
        cuda::register,
        geometry::register,
        grid::register,
        physics::register,
        render::register,
        scene::register,
        sparse::register,
        window::register,
    ];
    parts.into_iter().try_for_each(|register| register(module))
}
