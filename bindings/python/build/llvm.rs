//! Gathers LLVM and its licences in `OUT_DIR/_llvm`, from where maturin packs them.

#[path = "../../../backends/cpu/src/llvm/search.rs"]
mod search;

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

pub fn gather() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=UMBEL_LLVM");
    let out = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("_llvm");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    fs::create_dir(&out)?;

    let sysroot = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).args(["--print", "sysroot"]).output()?;
    let sysroot = PathBuf::from(String::from_utf8_lossy(&sysroot.stdout).trim());
    let chosen = env::var_os("UMBEL_LLVM").filter(|path| !path.is_empty()).map(PathBuf::from);
    let is_native = env::var_os("HOST") == env::var_os("TARGET");
    let library = chosen.or_else(|| search::search([sysroot.join("lib")]).filter(|_| is_native));
    let Some(library) = library.filter(|path| path.is_file()) else {
        println!(
            "cargo::error=the wheel carries LLVM {} or later, and none was found for its platform: install it, or set \
             UMBEL_LLVM to its shared library",
            search::OLDEST
        );
        return Ok(());
    };
    fs::copy(&library, out.join(library.file_name().unwrap_or_default()))?;
    let licences = ["Apache-2.0.txt", "LLVM-exception.txt", "NCSA.txt"];
    for name in licences {
        if let Err(error) = fs::copy(sysroot.join("share/doc/rust/licenses").join(name), out.join(name)) {
            println!("cargo::warning=do not hand this wheel on: the Rust toolchain has no {name} for LLVM ({error})");
        }
    }
    Ok(())
}
