//! `umbel-bench WORKLOAD DIR` times one workload on the device that `UMBEL_DEVICE` names, by default `cpu`. It uses
//! only what the `umbel` crate gives every user. Start reading at [`job::Job`], then any of [`workloads`].

mod against_ispc;
#[cfg(feature = "wgpu")]
mod against_wgsl;
mod bindless;
mod compiling;
mod cooperation;
mod idle;
mod job;
mod libraries;
mod long_loop;
mod rays;
mod scheduling;
mod workloads;

use std::{env, path::PathBuf, process::ExitCode};

use clap::Parser;

/// Times one workload on the device that UMBEL_DEVICE names, by default `cpu`. Exits with 3 if there is no such workload.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The workload's name.
    #[arg(required = true)]
    workload: Option<String>,
    /// Holds params.json and the inputs as .npy files, and gets timing.json and the outputs.
    #[arg(required = true)]
    dir: Option<PathBuf>,
    /// In place of a workload, compare kernels with hand-written WGSL on a `vulkan`, `metal` or `dx12` device.
    #[cfg(feature = "wgpu")]
    #[arg(long, value_name = "ROUNDS", exclusive = true, value_parser = clap::value_parser!(u32).range(1..))]
    against_wgsl: Option<u32>,
    /// In place of a workload, compare six everyday kernels on `cpu` with ISPC. It needs `cc`, and `ispc` on the PATH or
    /// named by ISPC.
    #[arg(long, value_name = "ROUNDS", exclusive = true, value_parser = clap::value_parser!(u32).range(1..))]
    against_ispc: Option<u32>,
    /// In place of a workload, time the compiler: cached, in parallel, and on kernels of up to 100,000 operations.
    #[arg(long, value_name = "ROUNDS", exclusive = true, value_parser = clap::value_parser!(u32).range(1..))]
    compiling: Option<u32>,
    /// In place of a workload, measure the processor time that an idle device takes.
    #[arg(long, value_name = "SECONDS", exclusive = true)]
    idle: Option<u64>,
    /// In place of a workload, compare a sort of this many random u32 keys with rayon's `par_sort_unstable`.
    #[arg(long, value_name = "KEYS", exclusive = true)]
    sort: Option<usize>,
    /// In place of a workload, time the scheduler: long lists against short ones, and chains with and without reordering.
    #[arg(long, value_name = "ROUNDS", exclusive = true, value_parser = clap::value_parser!(u32).range(1..))]
    scheduling: Option<u32>,
    /// In place of a workload, time a tiled matrix product and a reduction in shared memory on `cpu` and on
    /// UMBEL_DEVICE, by default `vulkan`.
    #[arg(long, value_name = "ROUNDS", exclusive = true, value_parser = clap::value_parser!(u32).range(1..))]
    cooperation: Option<u32>,
    /// In place of a workload, compare a fluid's step with this many particles and with a tenth of them.
    #[arg(long, value_name = "PARTICLES", exclusive = true)]
    fluid: Option<usize>,
    /// In place of a workload, time a dispatch with 10 and with 100,000 bindless buffers, and bindless sampling.
    #[arg(long, value_name = "ROUNDS", exclusive = true, value_parser = clap::value_parser!(u32).range(1..))]
    bindless: Option<u32>,
    /// In place of a workload, compare reverse mode through a loop of this many steps with the loop alone.
    #[arg(long, value_name = "STEPS", exclusive = true, value_parser = clap::value_parser!(u32).range(1..))]
    long_loop: Option<u32>,
}

/// The device that UMBEL_DEVICE names, or else this one.
fn device_or(default: &str) -> String {
    env::var("UMBEL_DEVICE").ok().filter(|name| !name.is_empty()).unwrap_or(default.into())
}

/// Runs what a flag asks for in place of a workload, if one does.
fn study(arguments: &Arguments) -> anyhow::Result<bool> {
    let open = |default| umbel::Device::new(&device_or(default));
    let ispc = env::var_os("ISPC").unwrap_or("ispc".into());
    match *arguments {
        #[cfg(feature = "wgpu")]
        Arguments { against_wgsl: Some(rounds), .. } => against_wgsl::run(&open("vulkan")?, rounds)?,
        Arguments { against_ispc: Some(rounds), .. } => against_ispc::run(ispc.as_ref(), rounds)?,
        Arguments { compiling: Some(rounds), .. } => compiling::run(&device_or("cpu"), rounds)?,
        Arguments { idle: Some(seconds), .. } => idle::run(&open("cpu")?, seconds)?,
        Arguments { sort: Some(keys), .. } => libraries::sort(&open("cpu")?, keys)?,
        Arguments { scheduling: Some(rounds), .. } => scheduling::run(&device_or("cpu"), rounds)?,
        Arguments { cooperation: Some(rounds), .. } => cooperation::run(&open("vulkan")?, rounds)?,
        Arguments { fluid: Some(particles), .. } => libraries::fluid(&open("cpu")?, particles)?,
        Arguments { bindless: Some(rounds), .. } => bindless::run(&open("cpu")?, rounds)?,
        Arguments { long_loop: Some(steps), .. } => long_loop::run(&open("cpu")?, steps)?,
        _ => return Ok(false),
    }
    Ok(true)
}

fn main() -> anyhow::Result<ExitCode> {
    let (arguments, device) = (Arguments::parse(), device_or("cpu"));
    if study(&arguments)? {
        return Ok(ExitCode::SUCCESS);
    }
    let (workload, dir) = arguments.workload.zip(arguments.dir).expect("both are required");
    if let Some(any_hit) = rays::wants_any_hit(&workload) {
        rays::run(&job::Job::without_params(dir, &device)?, any_hit)?;
        return Ok(ExitCode::SUCCESS);
    }
    let Some((_, run)) = workloads::ALL.iter().find(|(name, _)| *name == workload) else {
        let names: Vec<_> = workloads::ALL.iter().map(|&(name, _)| name).collect();
        eprintln!(
            "there is no workload `{workload}`; there are {}, MESH-primary, MESH-diffuse and MESH-shadow",
            names.join(", ")
        );
        return Ok(ExitCode::from(3));
    };
    run(&job::Job::open(dir, &device)?)?;
    Ok(ExitCode::SUCCESS)
}
