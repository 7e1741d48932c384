//! Finds LLVM's shared library without opening it.

use std::{
    env,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use umbel_backend::{Error, Result};

use super::search::{OLDEST, search};

static BUNDLE: OnceLock<PathBuf> = OnceLock::new();

/// Names the folder where a package that embeds Umbel keeps its own LLVM. Only the first call counts.
#[doc(hidden)]
pub fn set_llvm_folder(folder: PathBuf) {
    BUNDLE.get_or_init(|| folder);
}

pub(super) fn advice() -> String {
    format!(
        "install LLVM {OLDEST} or later (`apt install libllvm19`, `dnf install llvm-libs`, `brew install llvm` or \
         `winget install LLVM.LLVM`), or set UMBEL_LLVM to the path of its shared library"
    )
}

/// `UMBEL_LLVM` if that is set. Otherwise the newest library in the package's own folder, beside the program, in the Rust
/// toolchain that built it, or on the system, in that order.
pub(crate) fn locate() -> Result<PathBuf> {
    if let Some(path) = env::var_os("UMBEL_LLVM").filter(|path| !path.is_empty()).map(PathBuf::from) {
        let missing =
            || Error::Unavailable(format!("UMBEL_LLVM is {}, which is no file: {}", path.display(), advice()));
        return std::path::absolute(&path).ok().filter(|path| path.is_file()).ok_or_else(missing);
    }
    let beside = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let toolchain = Path::new(env!("UMBEL_RUST_SYSROOT")).join("lib");
    let none = || Error::Unavailable(format!("the `cpu` device compiles with LLVM, and none was found: {}", advice()));
    search(BUNDLE.get().cloned().into_iter().chain(beside).chain([toolchain])).ok_or_else(none)
}
