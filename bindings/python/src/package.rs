//! What an installed package adds to the library: the `umbel` command, and the compilers that come with it.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
};

use pyo3::prelude::*;

/// Runs a command line, and gives its exit code.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    let code = py.detach(|| umbel_cli::run(arguments));
    // Only a Rust program does this when it ends. A reader that has gone needs no complaint.
    let _ = io::stdout().flush();
    code
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let file: PathBuf = module.filename()?.extract()?;
    umbel_cpu::set_llvm_folder(file.with_file_name("_llvm"));
    let folders = module.py().import("sys")?.getattr("path")?;
    umbel_cuda::set_python_folders(folders.try_iter()?.filter_map(|folder| folder.ok()?.extract().ok()).collect());
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
