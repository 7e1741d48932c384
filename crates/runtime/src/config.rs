//! The options of a device.

use std::{collections::BTreeMap, env, path::PathBuf};

use umbel_backend as backend;

use crate::{Result, cache::Cache};

/// The options that a device is opened with, as text by name. An option that the device does not know is an error.
///
/// Every device has these; each back end adds its own.
///
/// | Option | Meaning | Default |
/// | --- | --- | --- |
/// | `cache_dir` | the folder of the kernel cache, or `off` | `UMBEL_CACHE_DIR`, else `umbel` in the user's cache folder |
/// | `cache_size` | the bytes that the cache is kept under | 256 MiB |
/// | `dump` | a folder that gets every stage of each kernel, or `off` | `UMBEL_DUMP`, else `off` |
///
/// ```
/// let config = umbel_runtime::Config::new().with("cache_dir", "off");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config(BTreeMap<String, String>);

impl Config {
    /// No options set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one option.
    #[must_use]
    pub fn with(mut self, option: impl Into<String>, value: impl ToString) -> Self {
        self.0.insert(option.into(), value.to_string());
        self
    }

    /// The runtime's own options, and those left for the back end.
    pub(crate) fn split(&self) -> Result<(Settings, backend::Config)> {
        let mut rest = backend::Config(self.0.clone());
        let cache_size = rest.get("cache_size")?.unwrap_or(256 << 20);
        rest.0.remove("cache_size");
        let mut folder = |option, variable, default: fn() -> Option<PathBuf>| {
            let chosen = rest.0.remove(option).map(Into::into).or_else(|| env::var_os(variable));
            match chosen.filter(|path| !path.is_empty()) {
                Some(path) if path == "off" => None,
                Some(path) => Some(PathBuf::from(path)),
                None => default(),
            }
        };
        let cache_dir = folder("cache_dir", "UMBEL_CACHE_DIR", || Some(dirs::cache_dir()?.join("umbel")));
        let dump = folder("dump", "UMBEL_DUMP", || None);
        Ok((Settings { cache: cache_dir.map(|folder| Cache::new(folder, cache_size)), dump }, rest))
    }
}

/// What the runtime does with a device's kernels.
pub(crate) struct Settings {
    pub cache: Option<Cache>,
    pub dump: Option<PathBuf>,
}
