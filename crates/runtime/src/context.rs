//! Finds and opens devices.

use std::{cmp::Reverse, env, fmt, sync::Arc};

use umbel_backend::{Backend, Compiler};

use crate::{Config, Device, DeviceInfo, Error, Result};

/// The back ends that are built into a program. The `umbel` crate submits one of these with `inventory`, which is
/// how [`Device::new`] finds back ends that this crate does not depend on.
pub struct BuiltIn(pub fn() -> Vec<Arc<dyn Backend>>);

inventory::collect!(BuiltIn);

/// The installed plugin of this name, if there is one. It is not loaded yet.
pub fn plugin(name: &str) -> Option<Arc<dyn Backend>> {
    umbel_plugin::find(name).map(|plugin| Arc::new(plugin) as _)
}

/// A list of back ends. Making one loads no driver and no plugin.
#[derive(Clone)]
pub struct Context {
    backends: Vec<Arc<dyn Backend>>,
    has_plugins: bool,
}

/// What one back end finds on this machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BackendStatus {
    /// The part of its devices' names before any colon.
    pub name: String,
    /// Its devices, or why it has none.
    pub devices: Result<Vec<DeviceInfo>>,
}

impl Context {
    /// The back ends that the program was built with, and after them the plugins in the folders that
    /// `UMBEL_BACKEND_PATH` lists and beside the program.
    pub fn new() -> Self {
        Self { backends: inventory::iter::<BuiltIn>().flat_map(|built_in| built_in.0()).collect(), has_plugins: true }
    }

    /// No back ends, and no plugins.
    pub fn empty() -> Self {
        Self { backends: Vec::new(), has_plugins: false }
    }

    /// Adds a back end, in place of any of the same name.
    #[must_use]
    pub fn with_backend(mut self, backend: Arc<dyn Backend>) -> Self {
        self.backends.retain(|other| other.name() != backend.name());
        self.backends.push(backend);
        self
    }

    /// Asks every back end for its devices. This loads the plugins.
    pub fn backends(&self) -> Vec<BackendStatus> {
        let status = |backend: &Arc<dyn Backend>| BackendStatus {
            name: backend.name().into(),
            devices: backend.devices().map_err(Error::from),
        };
        self.all().iter().map(status).collect()
    }

    /// Opens a device by a name such as `cpu` or `cuda:1`. No other back end is touched.
    pub fn create_device(&self, name: &str, config: &Config) -> Result<Device> {
        let (backend, selector) = self.find(name, "device")?;
        let (settings, rest) = config.split()?;
        Device::over(backend.create_device(selector, &rest)?, settings)
    }

    /// The compilers for a target such as `cpu` or `cuda:sm_90`.
    pub(crate) fn compilers(&self, target: &str) -> Result<Vec<Box<dyn Compiler>>> {
        let (backend, selector) = self.find(target, "target")?;
        Ok(backend.compilers(selector)?)
    }

    /// The back end of a device's or a target's name, and the part of the name after any colon.
    fn find<'a>(&self, name: &'a str, what: &str) -> Result<(Arc<dyn Backend>, Option<&'a str>)> {
        let (family, selector) = name.split_once(':').map_or((name, None), |(family, rest)| (family, Some(rest)));
        let listed = self.backends.iter().find(|backend| backend.name() == family).cloned();
        let Some(backend) = listed.or_else(|| self.has_plugins.then(|| plugin(family))?) else {
            let mut message = format!("there is no {what} `{name}`; the back ends are {:?}", self.names());
            if self.has_plugins {
                let folders = umbel_plugin::search_path();
                message += &format!(". Plugins were looked for in {folders:?}, to which UMBEL_BACKEND_PATH adds");
            }
            return Err(Error::Unavailable(message));
        };
        Ok((backend, selector))
    }

    fn all(&self) -> Vec<Arc<dyn Backend>> {
        let plugins = self.has_plugins.then(umbel_plugin::installed).into_iter().flatten();
        let plugins = plugins.filter(|plugin| self.backends.iter().all(|backend| backend.name() != plugin.name()));
        self.backends.iter().cloned().chain(plugins.map(|plugin| Arc::new(plugin) as _)).collect()
    }

    /// Opens the device that `UMBEL_DEVICE` names, or else the first that opens in the order of
    /// [`DeviceKind`](crate::DeviceKind), from a discrete GPU down to the interpreter.
    pub fn best_device(&self, config: &Config) -> Result<Device> {
        if let Some(name) = env::var_os("UMBEL_DEVICE").filter(|name| !name.is_empty()) {
            return self.create_device(&name.to_string_lossy(), config).map_err(|error| match error {
                Error::Unavailable(why) => Error::Unavailable(format!("{why} (UMBEL_DEVICE is {name:?})")),
                other => other,
            });
        }
        let (mut candidates, mut reasons) = (Vec::new(), String::new());
        for BackendStatus { name, devices } in self.backends() {
            match devices {
                Ok(devices) => candidates.extend(devices),
                Err(error) => reasons += &format!("\n  {name}: {error}"),
            }
        }
        candidates.sort_by_key(|info| Reverse(info.kind));
        for info in candidates {
            match self.create_device(&info.id, config) {
                // A misspelt option must not quietly pick a slower device.
                done @ (Ok(_) | Err(Error::Invalid(_))) => return done,
                Err(error) => reasons += &format!("\n  {}: {error}", info.id),
            }
        }
        Err(Error::Unavailable(format!("no device is available{reasons}")))
    }

    fn names(&self) -> Vec<String> {
        self.all().iter().map(|backend| backend.name().into()).collect()
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.names()).finish()
    }
}
