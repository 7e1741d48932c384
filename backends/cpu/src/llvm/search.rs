//! Looks through folders for LLVM's shared library. The Python package's build script includes this file, to choose the
//! one that a wheel carries.

use std::{
    env,
    path::{Path, PathBuf},
};

/// The first version that reads the IR that Umbel writes.
pub(super) const OLDEST: u32 = 18;

/// The newest library in the first folder that has one, of these and then the system's.
pub(super) fn search(first: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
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
    first.into_iter().chain(system.iter().map(PathBuf::from)).find_map(|folder| newest_in(&folder))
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
