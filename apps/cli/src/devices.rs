//! `umbel devices`.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use umbel::{BackendStatus, Context, DeviceInfo, DeviceKind};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<u8> {
    let (backends, mut out) = (Context::new().backends(), io::stdout().lock());
    if arguments.json {
        writeln!(out, "{:#}", backends.iter().map(backend_json).collect::<Value>())?;
    } else {
        backends.iter().try_for_each(|backend| print_backend(&mut out, backend))?;
    }
    Ok(0)
}

fn kind_name(kind: DeviceKind) -> &'static str {
    match kind {
        DeviceKind::Interpreter => "interpreter",
        DeviceKind::SoftwareGpu => "software GPU",
        DeviceKind::Cpu => "CPU",
        DeviceKind::IntegratedGpu => "integrated GPU",
        DeviceKind::DiscreteGpu => "discrete GPU",
        _ => "other",
    }
}

fn backend_json(backend: &BackendStatus) -> Value {
    json!({
        "backend": backend.name,
        "available": backend.devices.is_ok(),
        "reason": backend.devices.as_ref().err().map(ToString::to_string),
        "devices": backend.devices.iter().flatten().map(device_json).collect::<Value>(),
    })
}

fn device_json(info: &DeviceInfo) -> Value {
    let limits = &info.limits;
    json!({
        "id": info.id,
        "name": info.name,
        "kind": kind_name(info.kind),
        "memory": info.memory,
        "processors": info.processors,
        "warp_size": info.warp_size,
        "memory_granularity": info.memory_granularity,
        "properties": info.properties.iter().map(|(name, value)| (name.clone(), json!(value))).collect::<Map<_, _>>(),
        "limits": {
            "buffer_size": limits.buffer_size,
            "binding_size": limits.binding_size,
            "resources": limits.resources,
            "argument_size": limits.argument_size,
            "block_threads": limits.block_threads,
            "block_size": limits.block_size,
            "shared_size": limits.shared_size,
            "local_size": limits.local_size,
            "image_extent": limits.image_extent,
        },
    })
}

fn print_backend(out: &mut impl Write, backend: &BackendStatus) -> io::Result<()> {
    let devices = match &backend.devices {
        Ok(devices) => devices,
        Err(reason) => {
            return writeln!(out, "{}: unavailable\n  {}", backend.name, reason.to_string().replace('\n', "\n  "));
        }
    };
    for info in devices {
        writeln!(out, "{}: {}", info.id, info.name)?;
        let facts = device_json(info);
        let mut facts =
            facts.as_object().into_iter().flatten().filter(|(name, _)| !matches!(name.as_str(), "id" | "name"));
        facts.try_for_each(|(name, value)| print_fact(out, 2, name, value))?;
    }
    Ok(())
}

fn print_fact(out: &mut impl Write, indent: usize, name: &str, value: &Value) -> io::Result<()> {
    let label = format!("{:indent$}{name}", "");
    match value {
        Value::Null => Ok(()),
        Value::Object(facts) if facts.is_empty() => Ok(()),
        Value::Object(facts) => {
            writeln!(out, "{label}")?;
            facts.iter().try_for_each(|(name, value)| print_fact(out, indent + 2, name, value))
        }
        Value::String(text) => writeln!(out, "{label:23} {text}"),
        _ => writeln!(out, "{label:23} {value}"),
    }
}
