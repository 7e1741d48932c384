//! Finds LLVM's shared library without opening it.

use std::{
    env,
    path::{Path, PathBuf},
};

use umbel_backend::{Error, Result};

/// The first version that reads the IR that Umbel writes.
pub(super) const OLDEST: u32 = 18;

pub(super) fn advice() -> String {
    format!(
        "install LLVM {OLDEST} or later (`apt install libllvm19`, `dnf install llvm-libs`, `brew install llvm` or \
         `winget install LLVM.LLVM`), or set UMBEL_LLVM to the path of its shared library"
    )
}

/// `UMBEL_LLVM` if that is set. Otherwise the newest library beside the program, in the Rust toolchain that built it,
/// or on the system, in that order.
pub(crate) fn locate() -> Result<PathBuf> {
    if let Some(path) = env::var_os("UMBEL_LLVM").filter(|path| !path.is_empty()).map(PathBuf::from) {
        let missing =
            || Error::Unavailable(format!("UMBEL_LLVM is {}, which is no file: {}", path.display(), advice()));
        return std::path::absolute(&path).ok().filter(|path| path.is_file()).ok_or_else(missing);
    }
    let beside = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let toolchain = Path::new(env!("UMBEL_RUST_SYSROOT")).join("lib");
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system: &[&str] = if cfg!(windows) {
        &[r"C:\Program Files\LLVM\bin"]
    } else {
        &[
            &multiarch,
            "/usr/lib64",
            "/usr/lib",
            "/usr/local/lib",
            "/opt/homebrew/opt/llvm/lib",
            "/usr/local/opt/llvm/lib",
        ]
    };
    let mut folders = beside.into_iter().chain([toolchain]).chain(system.iter().map(PathBuf::from));
    let none = || Error::Unavailable(format!("the `cpu` device compiles with LLVM, and none was found: {}", advice()));
    folders.find_map(|folder| newest_in(&folder)).ok_or_else(none)
}

fn newest_in(folder: &Path) -> Option<PathBuf> {
    /// Toolchains keep a linker script of a few bytes under a library's name.
    const SMALLEST: u64 = 1 << 20;
    let candidates = folder.read_dir().ok()?.flatten().filter_map(|entry| {
        let version = version(entry.file_name().to_str()?)?;
        (version >= OLDEST && entry.path().metadata().ok()?.len() >= SMALLEST).then(|| (version, entry.path()))
    });
    candidates.max().map(|(_, path)| path)
}

/// The version in a library's name. One with no number is tried last.
fn version(name: &str) -> Option<u32> {
    let rest = name.strip_prefix("libLLVM").or(name.strip_prefix("LLVM-C"))?;
    let shared = rest.starts_with(['-', '.']) && [".so", ".dylib", ".dll"].iter().any(|end| rest.contains(end));
    let number = rest.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok());
    // Debian's `libLLVM.so.1` does not give its version.
    shared.then_some(number.filter(|&number| number > 1).unwrap_or(OLDEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_versions_from_names() {
        assert_eq!(version("libLLVM.so.22.1-rust-1.95.0-stable"), Some(22));
        assert_eq!(version("libLLVM-15.so.1"), Some(15));
        assert_eq!(version("libLLVM.dylib"), Some(OLDEST));
        assert_eq!(version("LLVM-C.dll"), Some(OLDEST));
        assert_eq!(version("libLLVMCore.a"), None);
        assert_eq!(version("libLLVMSPIRVLib.so.19"), None);
    }
}
