//! `umbel-bench WORKLOAD DIR` times one workload on the device that `UMBEL_DEVICE` names, by default `cpu`. It uses
//! only what the `umbel` crate gives every user. Start reading at [`job::Job`], then any of [`workloads`].

mod job;
mod workloads;

use std::{env, path::PathBuf, process::ExitCode};

use clap::Parser;

/// Times one workload on the device that UMBEL_DEVICE names, by default `cpu`. Exits with 3 if there is no such workload.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The workload's name.
    workload: String,
    /// Holds params.json and the inputs as .npy files, and gets timing.json and the outputs.
    dir: PathBuf,
}

fn main() -> anyhow::Result<ExitCode> {
    let Arguments { workload, dir } = Arguments::parse();
    let Some((_, run)) = workloads::ALL.iter().find(|(name, _)| *name == workload) else {
        let names: Vec<_> = workloads::ALL.iter().map(|&(name, _)| name).collect();
        eprintln!("there is no workload `{workload}`; there are {}", names.join(", "));
        return Ok(ExitCode::from(3));
    };
    let device = env::var("UMBEL_DEVICE").ok().filter(|name| !name.is_empty());
    run(&job::Job::open(dir, device.as_deref().unwrap_or("cpu"))?)?;
    Ok(ExitCode::SUCCESS)
}
