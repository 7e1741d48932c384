//! The options of a device.

use std::{collections::BTreeMap, env, path::PathBuf, sync::Arc, time::Duration};

use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};
use umbel_backend as backend;

use crate::{Error, Result, cache::Cache, printing::Printer, stream::Rules};

/// The options that a device is opened with, as text by name. An option that the device does not know is an error.
///
/// Every device has these; each back end adds its own.
///
/// | Option | Meaning | Default |
/// | --- | --- | --- |
/// | `cache_dir` | the folder of the kernel cache, or `off` | `UMBEL_CACHE_DIR`, else `umbel` in the user's cache folder |
/// | `cache_size` | the bytes that the cache is kept under | 256 MiB |
/// | `dump` | a folder that gets every stage of each kernel, or `off` | `UMBEL_DUMP`, else `off` |
/// | `reorder` | whether a stream's independent commands may overlap | `UMBEL_REORDER`, else `true` |
/// | `validate` | whether likely mistakes are looked for, and are errors | `UMBEL_VALIDATE`, else `false` |
/// | `signal_timeout` | the seconds that the host waits for a signal that nobody has queued, or `off` | 3 with `validate`, else `off` |
/// | `print_size` | the bytes of messages that a stream keeps between two waits | 1 MiB |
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
        let rules = rules(&mut rest)?;
        let printer = Printer::new(rest.get("print_size")?)?;
        rest.0.remove("print_size");
        let mut folder = |option, variable, default: fn() -> Option<PathBuf>| {
            let chosen = rest.0.remove(option).map(Into::into).or_else(|| env::var_os(variable));
            match chosen.filter(|path| !path.is_empty()) {
                Some(path) if path == "off" => None,
                Some(path) => Some(PathBuf::from(path)),
                None => default(),
            }
        };
        let cache_dir =
            folder("cache_dir", "UMBEL_CACHE_DIR", || Some(choose_native_strategy().ok()?.cache_dir().join("umbel")));
        let dump = folder("dump", "UMBEL_DUMP", || None);
        Ok((Settings { cache: cache_dir.map(|folder| Cache::new(folder, cache_size)), dump, rules, printer }, rest))
    }
}

/// The options that every device has.
pub(crate) const COMMON_OPTIONS: &[&str] =
    &["cache_dir", "cache_size", "dump", "print_size", "reorder", "signal_timeout", "validate"];

fn rules(options: &mut backend::Config) -> Result<Rules> {
    let reorder = switch(options, "reorder", "UMBEL_REORDER")?.unwrap_or(true);
    let validate = switch(options, "validate", "UMBEL_VALIDATE")?.unwrap_or(false);
    if validate {
        options.0.insert("validate".into(), "true".into());
    }
    let signal_timeout = match options.0.remove("signal_timeout") {
        None => validate.then_some(Duration::from_secs(3)),
        Some(text) if text == "off" => None,
        Some(text) => {
            let timeout = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let wrong = || format!("option `signal_timeout` is a number of seconds or `off`, not `{text}`");
            Some(timeout.ok_or_else(|| Error::Invalid(wrong()))?)
        }
    };
    Ok(Rules { reorder, validate, signal_timeout })
}

/// Takes out an option that is on or off, for which a variable can stand.
fn switch(options: &mut backend::Config, option: &str, variable: &str) -> Result<Option<bool>> {
    let (subject, text) = match (options.0.remove(option), env::var_os(variable)) {
        (Some(text), _) => (format!("option `{option}`"), text),
        (None, Some(text)) if !text.is_empty() => (variable.into(), text.to_string_lossy().into_owned()),
        _ => return Ok(None),
    };
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "on" => Ok(Some(true)),
        "0" | "false" | "off" => Ok(Some(false)),
        _ => Err(Error::Invalid(format!("{subject} must be `true`, `on`, `1`, `false`, `off` or `0`, not `{text}`"))),
    }
}

/// What the runtime does with a device's kernels and commands.
pub(crate) struct Settings {
    pub cache: Option<Cache>,
    pub dump: Option<PathBuf>,
    pub rules: Rules,
    pub printer: Arc<Printer>,
}
