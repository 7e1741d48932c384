//! `umbel inspect` and `umbel precompile`.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use anyhow::ensure;
use umbel::{Format, SavedKernel, Variant};

#[derive(clap::Args)]
pub struct Arguments {
    /// A saved kernel, or IR as text.
    file: PathBuf,
    /// Show the stages for this target, such as `cpu:neon`, `cuda:sm_90` or `metal`. It need not be on this machine.
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Print only this stage: `traced`, `lowered`, or one of the target's, such as `s`, `ptx`, `spv` or `hlsl`.
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    #[command(flatten)]
    variant: VariantArguments,
}

#[derive(clap::Args)]
pub struct PrecompileArguments {
    /// A saved kernel, or IR as text.
    file: PathBuf,
    /// Add code for this target, such as `cpu` or `cuda:sm_90`. May be repeated.
    #[arg(long = "target", value_name = "NAME")]
    targets: Vec<String>,
    /// Where to save the result. It may be the file itself.
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    variant: VariantArguments,
}

#[derive(clap::Args)]
struct VariantArguments {
    /// An image's format, such as `input=Rgba8Unorm`. Each image needs one.
    #[arg(long = "format", value_name = "IMAGE=FORMAT", value_parser = image_and_format)]
    formats: Vec<(String, Format)>,
    /// The axis of an array that is adjacent in memory, or `none`. By default it is the last.
    #[arg(long = "adjacent-axis", value_name = "ARRAY=AXIS", value_parser = array_and_axis)]
    axes: Vec<(String, Option<usize>)>,
    /// Two resources that share memory. By default none do.
    #[arg(long = "overlap", value_name = "NAME=NAME", value_parser = pair)]
    overlaps: Vec<(String, String)>,
}

fn pair(text: &str) -> Result<(String, String), String> {
    text.rsplit_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it must have an `=`".into())
}

fn image_and_format(text: &str) -> Result<(String, Format), String> {
    let (image, name) = pair(text)?;
    let format = Format::ALL.iter().find(|format| format!("{format:?}").eq_ignore_ascii_case(&name));
    Ok((image, *format.ok_or(format!("the formats are {:?}", Format::ALL))?))
}

fn array_and_axis(text: &str) -> Result<(String, Option<usize>), String> {
    let (array, axis) = pair(text)?;
    Ok((array, (axis != "none").then(|| axis.parse()).transpose().map_err(|_| "an axis is a number or `none`")?))
}

impl VariantArguments {
    fn variant(&self) -> Variant {
        let all = self.formats.iter().fold(Variant::new(), |all, (image, format)| all.with_format(image, *format));
        let all = self.axes.iter().fold(all, |all, (array, axis)| all.with_adjacent_axis(array, *axis));
        self.overlaps.iter().fold(all, |all, (first, second)| all.with_overlap(first, second))
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    let (saved, mut out) = (SavedKernel::open_or_parse(&arguments.file)?, io::stdout().lock());
    let stages = |target, only| saved.stages(target, &arguments.variant.variant(), only);
    match (arguments.target.as_deref(), arguments.stage.as_deref()) {
        (None, None) => summarise(&mut out, &saved)?,
        (None, Some(stage)) => {
            ensure!(stage == "traced", "every stage but `traced` needs a --target");
            write!(out, "{}", saved.as_raw())?;
        }
        (Some(target), Some(stage)) => {
            for (_, bytes) in stages(target, Some(stage))? {
                ensure!(as_text(&bytes).is_some() || !out.is_terminal(), "`{stage}` is binary; redirect it to a file");
                out.write_all(&bytes)?;
            }
        }
        (Some(target), None) => {
            for (name, bytes) in stages(target, None)? {
                match as_text(&bytes) {
                    Some(text) => writeln!(out, "==== {name} ====\n{}\n", text.trim_end())?,
                    None => writeln!(out, "==== {name} ====\n{} bytes; `--stage {name}` writes them\n", bytes.len())?,
                }
            }
        }
    }
    out.flush()?;
    Ok(0)
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// Names come from the file, so they are escaped on their way to a terminal.
fn summarise(out: &mut impl Write, saved: &SavedKernel) -> io::Result<()> {
    let (kernel, targets) = (saved.as_raw(), saved.targets().join(", "));
    writeln!(out, "kernel     {}", saved.name().escape_debug())?;
    writeln!(out, "defined at {}", kernel.positions[0].to_string().escape_debug())?;
    writeln!(out, "signature  {}", saved.signature())?;
    for param in &kernel.params {
        writeln!(out, "  {}: {}", param.name.escape_debug(), param.declared_type())?;
    }
    if let Some(size) = kernel.options.block_size {
        writeln!(out, "block size {size:?}")?;
    }
    writeln!(out, "fast_math  {}\nunchecked  {}", kernel.options.fast_math, kernel.options.unchecked)?;
    writeln!(out, "code for   {}", if targets.is_empty() { "no target" } else { &targets }.escape_debug())
}

pub fn precompile(arguments: &PrecompileArguments) -> anyhow::Result<u8> {
    let mut saved = SavedKernel::open_or_parse(&arguments.file)?;
    for target in &arguments.targets {
        saved.precompile(target, &arguments.variant.variant())?;
    }
    saved.save(&arguments.output)?;
    Ok(0)
}
