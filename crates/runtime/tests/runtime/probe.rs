//! A back end that runs on the reference device, but claims what a test wants and records what it is asked.

use std::sync::{Arc, Mutex};

use umbel_reference::ReferenceBackend;
use umbel_runtime::{
    Config, Context, Device, DeviceInfo, DeviceKind, Limits,
    raw::{
        backend::{self, Backend, Binding, Command, Compiled, Fault, Result, ShaderSource},
        ir::{Kernel, Target},
    },
};

#[derive(Clone)]
pub struct Probe {
    pub name: &'static str,
    pub kind: DeviceKind,
    pub limits: Limits,
    pub lowers: bool,
    pub groups_by_buffer: bool,
    pub fingerprint: Option<&'static str>,
    pub fails_to_open: bool,
    /// Its streams throw their commands away.
    pub idles: bool,
    pub compiled: Arc<Mutex<Vec<Kernel>>>,
}

impl Default for Probe {
    fn default() -> Self {
        Self {
            name: "probe",
            kind: DeviceKind::Interpreter,
            limits: Limits::default(),
            lowers: false,
            groups_by_buffer: false,
            fingerprint: None,
            fails_to_open: false,
            idles: false,
            compiled: Arc::default(),
        }
    }
}

impl Probe {
    pub fn open(&self) -> Device {
        self.open_with(&Config::new().with("cache_dir", "off"))
    }

    pub fn open_with(&self, config: &Config) -> Device {
        Context::empty().with_backend(Arc::new(self.clone())).create_device(self.name, config).unwrap()
    }

    pub fn compiled(&self) -> Vec<Kernel> {
        self.compiled.lock().unwrap().clone()
    }

    fn info(&self) -> DeviceInfo {
        let mut info = DeviceInfo::new(self.name, "a probe", self.kind, 32);
        info.limits = self.limits.clone();
        info
    }
}

impl Backend for Probe {
    fn name(&self) -> &str {
        self.name
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(vec![self.info()])
    }

    fn create_device(&self, selector: Option<&str>, config: &backend::Config) -> Result<Arc<dyn backend::Device>> {
        if self.fails_to_open {
            return Err(backend::Error::Unavailable("its driver is missing".into()));
        }
        let mut config = config.clone();
        config.0.insert("lowered".into(), self.lowers.to_string());
        let inner = ReferenceBackend.create_device(selector, &config)?;
        let mut target = inner.target().clone();
        target.groups_by_buffer = self.groups_by_buffer;
        Ok(Arc::new(Opened { probe: self.clone(), info: self.info(), target, inner }))
    }
}

struct Opened {
    probe: Probe,
    info: DeviceInfo,
    target: Target,
    inner: Arc<dyn backend::Device>,
}

impl backend::Device for Opened {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn fingerprint(&self) -> Option<String> {
        self.probe.fingerprint.map(String::from)
    }

    fn create_buffer(&self, size: u64) -> Result<Arc<dyn backend::Buffer>> {
        self.inner.create_buffer(size)
    }

    fn compile(&self, kernel: &Kernel, with_listings: bool) -> Result<Compiled> {
        self.probe.compiled.lock().unwrap().push(kernel.clone());
        let listings = with_listings.then(|| ("s", "the listing".into())).into_iter().collect();
        Ok(Compiled::new(self.inner.compile(kernel, false)?.code, listings))
    }

    unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn backend::Shader>> {
        // SAFETY: the code is the inner device's.
        unsafe { self.inner.load(code, source) }
    }

    fn create_stream(&self) -> Result<Box<dyn backend::Stream>> {
        if self.probe.idles { Ok(Box::new(Idle)) } else { self.inner.create_stream() }
    }
}

struct Idle;

impl backend::Stream for Idle {
    unsafe fn submit(&self, _: &[Command<'_>]) -> Result<()> {
        Ok(())
    }

    unsafe fn read(&self, _: Binding<'_>, _: &mut [u8]) -> Result<Option<Fault>> {
        Ok(None)
    }

    fn wait(&self) -> Result<Option<Fault>> {
        Ok(None)
    }
}
