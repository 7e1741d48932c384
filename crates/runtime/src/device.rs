//! An open device.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use umbel_backend as backend;

use crate::{
    Config, Context, DeviceInfo, Result, Stream,
    config::Settings,
    raw::{Copiers, ImageKernels, Mirrors},
    stream::Streams,
};

/// Somewhere that kernels run. A clone is a handle to the same device.
///
/// Opening one name twice gives two devices, which cannot use each other's resources.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<State>);

pub(crate) struct State {
    pub id: DeviceId,
    stream: Stream,
    pub streams: Arc<Streams>,
    pub copiers: Copiers,
    pub image_kernels: ImageKernels,
    pub mirrors: Mirrors,
    pub backend: Arc<dyn backend::Device>,
    pub settings: Settings,
}

/// Tells a device from every other that the process has opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DeviceId(u64);

impl Device {
    /// Opens a device by a name such as `cpu`, `vulkan` or `cuda:1`. To give it options, use
    /// [`Context::create_device`].
    pub fn new(name: &str) -> Result<Self> {
        Context::new().create_device(name, &Config::new())
    }

    /// Opens the device that `UMBEL_DEVICE` names, or else the best that works: a GPU before `cpu`, and `cpu` before
    /// a software adapter or the interpreter.
    pub fn best() -> Result<Self> {
        Context::new().best_device(&Config::new())
    }

    pub(crate) fn over(backend: Arc<dyn backend::Device>, settings: Settings) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = DeviceId(NEXT.fetch_add(1, Ordering::Relaxed));
        let streams = Streams::new(id, settings.rules);
        let stream = streams.add(backend.create_stream()?);
        let (copiers, image_kernels, mirrors) = Default::default();
        Ok(Self(Arc::new(State { id, stream, streams, copiers, image_kernels, mirrors, backend, settings })))
    }

    /// Its name, kind and limits.
    pub fn info(&self) -> &DeviceInfo {
        self.0.backend.info()
    }

    /// Whether it was opened with the option `validate`, or with `UMBEL_VALIDATE=1`.
    pub fn validates(&self) -> bool {
        self.0.settings.rules.validate
    }

    /// The stream that runs whatever is not given another.
    pub fn default_stream(&self) -> &Stream {
        &self.0.stream
    }

    /// A new stream, whose work may overlap that of the others.
    pub fn create_stream(&self) -> Result<Stream> {
        self.0.streams.check_process()?;
        Ok(self.0.streams.add(self.0.backend.create_stream()?))
    }

    /// Waits for the default stream, and reports any fault.
    pub fn wait(&self) -> Result<()> {
        self.0.stream.wait()
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().id).finish()
    }
}
