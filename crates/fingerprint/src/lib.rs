//! For the build scripts of the crates that shape compiled code. The kernel cache's key holds a hash of their source,
//! so that no entry outlives a change to the compiler.
//!
//! This crate is internal to Umbel: its Rust API may change in any release.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
};

/// Gives the crate being built a hash of its `src` folder, as `env!("UMBEL_SOURCE_HASH")`.
pub fn emit() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for entry in walkdir::WalkDir::new("src").sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            (entry.path(), std::fs::read(entry.path())?).hash(&mut hasher);
        }
    }
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=UMBEL_SOURCE_HASH={:016x}", hasher.finish());
    Ok(())
}
