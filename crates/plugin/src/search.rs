//! Finds plugins without loading them.

use std::{
    collections::BTreeSet,
    env::{
        self,
        consts::{DLL_PREFIX, DLL_SUFFIX},
    },
    path::{Component, PathBuf},
};

use crate::Plugin;

/// The folders that hold plugins, in order: those that `UMBEL_BACKEND_PATH` lists, and the program's own. An entry that
/// is empty or `.` is left out, so that the current folder is never searched by accident.
pub fn search_path() -> Vec<PathBuf> {
    let listed = env::var_os("UMBEL_BACKEND_PATH").unwrap_or_default();
    let listed = env::split_paths(&listed).filter(|path| path.components().any(|part| part != Component::CurDir));
    let beside = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    listed.filter_map(|folder| std::path::absolute(folder).ok()).chain(beside).collect()
}

/// A name goes into a file's, so it can have no separator or dot.
fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// The first library on the [search path](search_path) for this back end: `libumbel_backend_NAME.so`,
/// `libumbel_backend_NAME.dylib` or `umbel_backend_NAME.dll`.
pub fn find(name: &str) -> Option<Plugin> {
    let file = is_name(name).then(|| format!("{DLL_PREFIX}umbel_backend_{name}{DLL_SUFFIX}"))?;
    let path = search_path().into_iter().map(|folder| folder.join(&file)).find(|path| path.is_file())?;
    // SAFETY: whoever installs a library of this name there vouches for it, as for any that the program links with.
    Some(unsafe { Plugin::new(name, path) })
}

/// Every plugin on the [search path](search_path), by name.
pub fn installed() -> Vec<Plugin> {
    let files = search_path().into_iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let name = |file: &str| {
        Some(file.strip_prefix(DLL_PREFIX)?.strip_prefix("umbel_backend_")?.strip_suffix(DLL_SUFFIX)?.to_owned())
    };
    let names: BTreeSet<_> = files.filter_map(|file| name(file.file_name().to_str()?)).collect();
    names.iter().filter_map(|name| find(name)).collect()
}
