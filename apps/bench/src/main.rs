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

fn main() -> anyhow::Result<ExitCode> {
    let arguments = Arguments::parse();
    let device = env::var("UMBEL_DEVICE").ok().filter(|name| !name.is_empty());
    #[cfg(feature = "wgpu")]
    if let Some(rounds) = arguments.against_wgsl {
        against_wgsl::run(&umbel::Device::new(device.as_deref().unwrap_or("vulkan"))?, rounds)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(rounds) = arguments.against_ispc {
        against_ispc::run(env::var_os("ISPC").unwrap_or("ispc".into()).as_ref(), rounds)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(rounds) = arguments.compiling {
        compiling::run(device.as_deref().unwrap_or("cpu"), rounds)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(seconds) = arguments.idle {
        idle::run(&umbel::Device::new(device.as_deref().unwrap_or("cpu"))?, seconds)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(keys) = arguments.sort {
        libraries::sort(&umbel::Device::new(device.as_deref().unwrap_or("cpu"))?, keys)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(rounds) = arguments.scheduling {
        scheduling::run(device.as_deref().unwrap_or("cpu"), rounds)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(rounds) = arguments.cooperation {
        cooperation::run(&umbel::Device::new(device.as_deref().unwrap_or("vulkan"))?, rounds)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(particles) = arguments.fluid {
        libraries::fluid(&umbel::Device::new(device.as_deref().unwrap_or("cpu"))?, particles)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(rounds) = arguments.bindless {
        bindless::run(&umbel::Device::new(device.as_deref().unwrap_or("cpu"))?, rounds)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(steps) = arguments.long_loop {
        long_loop::run(&umbel::Device::new(device.as_deref().unwrap_or("cpu"))?, steps)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (workload, dir) = arguments.workload.zip(arguments.dir).expect("both are required");
    if let Some(any_hit) = rays::wants_any_hit(&workload) {
        rays::run(&job::Job::without_params(dir, device.as_deref().unwrap_or("cpu"))?, any_hit)?;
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
    run(&job::Job::open(dir, device.as_deref().unwrap_or("cpu"))?)?;
    Ok(ExitCode::SUCCESS)
}
