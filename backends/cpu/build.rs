//! Hashes this crate's source for the kernel cache, and notes where the toolchain keeps its LLVM.

use std::{env, io, process::Command};

fn main() -> io::Result<()> {
    let sysroot = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).args(["--print", "sysroot"]).output()?;
    println!("cargo::rustc-env=UMBEL_RUST_SYSROOT={}", String::from_utf8_lossy(&sysroot.stdout).trim());
    umbel_fingerprint::emit()
}
