//! Tests of what is particular to the `cpu` device. The conformance suite covers the rest.

mod access;
mod barriers;
mod code;
mod host_memory;
mod options;
mod pool;

use std::sync::Arc;

use umbel_ir::Kernel;
use umbel_runtime::{Config, Context, Device, Result, raw};

fn open(name: &str, options: &[(&str, &str)]) -> Result<Device> {
    let context = Context::empty()
        .with_backend(Arc::new(umbel_cpu::Cpu))
        .with_backend(Arc::new(umbel_reference::ReferenceBackend));
    let config =
        options.iter().fold(Config::new().with("cache_dir", "off"), |config, (key, value)| config.with(*key, *value));
    context.create_device(name, &config)
}

fn parse(text: &str) -> Kernel {
    text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// Runs a kernel whose parameters are all buffers, and returns what they hold afterwards.
fn run(device: &Device, kernel: &Kernel, size: [u32; 3], contents: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
    let buffers = (kernel.params.iter().zip(contents))
        .map(|(param, bytes)| raw::Buffer::from_bytes(device, param.element().unwrap(), bytes))
        .collect::<Result<Vec<_>>>()?;
    let arguments: Vec<_> = buffers.iter().map(raw::Argument::Buffer).collect();
    raw::Shader::new(device, kernel.clone())?.dispatch(device.default_stream(), size, &arguments)?;
    buffers.iter().map(raw::Buffer::to_bytes).collect()
}
