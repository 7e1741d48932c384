//! Opens the machine's adapter as itself and as the devices that it stands in for.

use std::{env, sync::Arc};

use umbel_runtime::{
    Config, Context, Device, Result,
    raw::{Argument, Buffer, Shader, ir::Scalar},
};
use umbel_wgpu::Api;

/// The API that this platform is tested on.
pub const API: &str = if cfg!(target_vendor = "apple") {
    "metal"
} else if cfg!(windows) {
    "dx12"
} else {
    "vulkan"
};

pub fn context() -> Context {
    let context = Context::empty().with_backend(Arc::new(umbel_reference::ReferenceBackend));
    Api::ALL.into_iter().fold(context, |context, api| context.with_backend(Arc::new(api)))
}

pub fn uncached() -> Config {
    Config::new().with("cache_dir", "off")
}

/// `None`, with a message, where there is no adapter and `UMBEL_TEST_WGPU` does not demand one.
pub fn open(config: &Config) -> Option<Device> {
    match context().create_device(API, config) {
        Err(umbel_runtime::Error::Unavailable(why)) if env::var_os("UMBEL_TEST_WGPU").is_none() => {
            eprintln!("skipped: {why}");
            None
        }
        opened => Some(opened.unwrap()),
    }
}

/// The adapter as itself, and with the lowerings of each of these.
pub fn devices(stand_ins: &[&'static str]) -> Vec<(&'static str, Device)> {
    let own = open(&uncached()).map(|device| (API, device));
    own.into_iter()
        .chain(stand_ins.iter().filter_map(|&like| Some((like, open(&uncached().with("like", like))?))))
        .collect()
}

pub fn reference(like: &Device) -> Device {
    context().create_device("reference", &uncached().with("warp_size", like.info().warp_size)).unwrap()
}

pub fn has(device: &Device, property: &str) -> bool {
    device.info().properties.contains(&(property.into(), "yes".into()))
}

/// How many cases a random test tries: `usual`, times `UMBEL_TEST_SCALE`.
pub fn scaled(usual: u64) -> u64 {
    usual * env::var("UMBEL_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

pub fn shader(device: &Device, text: &str) -> Result<Shader> {
    Shader::new(device, text.parse().unwrap_or_else(|error| panic!("{error}\n{text}")))
}

pub fn words(buffer: &Buffer) -> Result<Vec<u32>> {
    Ok(bytemuck::pod_collect_to_vec(&buffer.to_bytes()?))
}

/// Runs a kernel whose parameters are a buffer of `len` words and one word, and gives the buffer.
pub fn run(device: &Device, text: &str, size: [u32; 3], len: usize, value: u32) -> Result<Vec<u32>> {
    let out = Buffer::new(device, Scalar::U32, len)?;
    let arguments = [Argument::Buffer(&out), Argument::Value(&value.to_le_bytes())];
    shader(device, text)?.dispatch(device.default_stream(), size, &arguments)?;
    words(&out)
}
