//! The `umbel` command. Each subcommand has a file of its own.

mod check;
mod devices;

use std::{io, process::ExitCode};

use clap::Parser;

/// Lists Umbel's devices and checks them.
#[derive(Parser)]
#[command(name = "umbel", version)]
enum Command {
    /// Lists each back end's devices with their limits, or why it has none.
    Devices(devices::Arguments),
    /// Runs the conformance suite on a device. Exits with 1 if a case fails.
    Check(check::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Devices(arguments) => devices::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, needs no complaint.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::from(2)
    })
}
