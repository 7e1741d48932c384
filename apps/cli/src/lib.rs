//! The `umbel` command. Each subcommand has a file of its own.
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

mod check;
mod devices;
mod inspect;
mod render;

use std::{ffi::OsString, io};

use clap::Parser;

/// Renders scenes, lists and checks Umbel's devices, and works on saved kernels.
#[derive(Parser)]
#[command(name = "umbel", version)]
enum Command {
    /// Path-traces a glTF, GLB or OBJ scene, or a built-in one.
    Render(Box<render::Arguments>),
    /// Lists each back end's devices with their limits, or why it has none.
    Devices(devices::Arguments),
    /// Runs the conformance suite on a device. Exits with 1 if a case fails.
    Check(check::Arguments),
    /// Describes a saved kernel, or prints its stages for any target.
    Inspect(inspect::Arguments),
    /// Adds compiled code to a saved kernel, so that it runs with no LLVM or NVRTC.
    Precompile(inspect::PrecompileArguments),
}

/// Runs the command line `arguments`, whose first is the program's name, and gives the exit code.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Command::parse_from(arguments) {
        Command::Render(arguments) => render::run(&arguments),
        Command::Devices(arguments) => devices::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Precompile(arguments) => inspect::precompile(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, needs no complaint.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        2
    })
}
