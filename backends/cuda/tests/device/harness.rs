//! Runs a test under the stand-in, and compares a kernel with `reference`.

use std::{env, process::Command, thread};

use umbel::{
    Config, Context, Device, Result,
    raw::{Argument, Buffer, Shader, ir::Scalar},
};

pub fn is_real_gpu() -> bool {
    env::var_os("UMBEL_TEST_GPU").is_some()
}

/// Runs the calling test again in a process of its own, under the stand-in and with these `NAME=value` settings.
pub fn under_stand_in(settings: &[&str], test: impl FnOnce()) {
    if env::var_os("STAND_IN_BUILT").is_some() {
        return test();
    } else if is_real_gpu() || env::var_os("UMBEL_NVRTC").is_none() {
        return eprintln!("skipped: this needs the stand-in, and the stand-in needs `eval \"$(.ci/nvrtc)\"`");
    }
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand-in/run"))
        .arg("env")
        .args(settings)
        .arg(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && printed.contains(" 1 passed"), "{}\n{printed}", output.status);
}

pub fn open(name: &str, config: &Config) -> Result<Device> {
    Context::new().create_device(name, config)
}

fn uncached() -> Config {
    Config::new().with("cache_dir", "off")
}

pub fn on_device(test: impl FnOnce(&Device)) {
    let run = || test(&open("cuda", &uncached()).unwrap());
    if is_real_gpu() { run() } else { under_stand_in(&[], run) }
}

pub fn reference() -> Device {
    open("reference", &uncached().with("warp_size", 32)).unwrap()
}

/// The seeds of a random test: `usual` of them, times `UMBEL_TEST_SCALE`.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * env::var("UMBEL_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

pub fn shader(device: &Device, text: &str) -> Shader {
    let kernel = text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"));
    Shader::new(device, kernel).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn words(device: &Device, words: impl IntoIterator<Item = u32>) -> Buffer {
    Buffer::from_bytes(device, Scalar::U32, &words.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>()).unwrap()
}

pub fn to_words(buffer: &Buffer) -> Result<Vec<u32>> {
    Ok(buffer.to_bytes()?.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect())
}

/// Runs a kernel whose parameters are a buffer of `len` words and then `values`, and gives the buffer.
pub fn run(shader: &Shader, size: [u32; 3], len: usize, values: &[u32]) -> Result<Vec<u32>> {
    let out = Buffer::new(shader.device(), Scalar::U32, len)?;
    let values: Vec<_> = values.iter().map(|value| value.to_le_bytes()).collect();
    let arguments: Vec<_> =
        [Argument::Buffer(&out)].into_iter().chain(values.iter().map(|bytes| Argument::Value(bytes))).collect();
    shader.dispatch(shader.device().default_stream(), size, &arguments)?;
    to_words(&out)
}
