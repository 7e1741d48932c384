//! `umbel check`.

use std::{
    io::{self, Write},
    num::NonZero,
    thread,
};

use anyhow::{Context as _, ensure};
use umbel::{Config, Context};
use umbel_conformance::{Outcome, Summary, commands, derivatives, random, run_suite};

#[derive(clap::Args)]
pub struct Arguments {
    /// The device to check, such as `cpu` or `cuda:1`.
    #[arg(long, value_name = "NAME")]
    device: String,
    /// Run only the cases whose names contain this.
    #[arg(long, value_name = "TEXT", conflicts_with = "random")]
    filter: Option<String>,
    /// In place of the suite, compare this many random programs with `reference`.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    random: Option<u64>,
    /// The seed of the first random program. The others count up from it.
    #[arg(long, value_name = "S", default_value_t = 0, requires = "random")]
    seed: u64,
    /// Make the random programs functions, whose derivatives are compared with central differences.
    #[arg(long, requires = "random")]
    derivatives: bool,
    /// Make the random programs lists of commands on several streams, which are compared with running them one by one.
    #[arg(long, requires = "random", conflicts_with = "derivatives")]
    commands: bool,
    /// An option of the device. May be repeated.
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_and_value)]
    options: Vec<(String, String)>,
    /// Also list what passes.
    #[arg(long, short)]
    verbose: bool,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it must be written KEY=VALUE")
}

pub fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    // A check is of the compiler, and its thousands of kernels must not push the user's own out of the cache.
    let (context, uncached) = (Context::new(), Config::new().with("cache_dir", "off"));
    let config = arguments.options.iter().fold(uncached.clone(), |config, (key, value)| config.with(key, value));
    let device = context.create_device(&arguments.device, &config)?;
    writeln!(io::stdout(), "checking {}: {}", device.info().id, device.info().name)?;

    let mut report = |name: &str, outcome: &Outcome| {
        // If the output is closed, the summary's own write says so.
        let _ = match outcome {
            Outcome::Passed if arguments.verbose => writeln!(io::stdout(), "passed  {name}"),
            Outcome::Passed => Ok(()),
            Outcome::Failed(why) => writeln!(io::stdout(), "FAILED  {name}: {why}"),
            Outcome::Skipped(why) => writeln!(io::stdout(), "skipped {name}: {why}"),
        };
    };
    let summary: Summary = if let Some(count) = arguments.random {
        let end = arguments.seed.checked_add(count).context("--seed plus --random must be below 2^64")?;
        if arguments.derivatives {
            derivatives::run(&device, arguments.seed..end, &mut report)
        } else if arguments.commands {
            commands::run(&device, arguments.seed..end, &mut report)
        } else {
            let reference = context.create_device("reference", &uncached.with("warp_size", device.info().warp_size))?;
            let threads = thread::available_parallelism().map_or(1, NonZero::get);
            random::run(&device, &reference, arguments.seed..end, threads, &mut report)
        }
    } else {
        let filter = arguments.filter.as_deref().unwrap_or_default();
        let summary = run_suite(&device, filter, &mut report);
        ensure!(summary.passed + summary.failed + summary.skipped > 0, "no case has `{filter}` in its name");
        summary
    };
    writeln!(io::stdout(), "{summary}")?;
    Ok(u8::from(summary.failed > 0))
}
