//! The back end, its device and its shaders.

use std::sync::Arc;

use umbel_backend::{
    Backend, Buffer, Compiled, Config, Device, DeviceInfo, DeviceKind, Error, Result, Shader, ShaderSource, Stream,
};
use umbel_ir::{Kernel, Target};

use crate::{memory::HostBuffer, program::Program, sanitizer::Checks, stream::Queue};

const NAME: &str = "reference";
const DEFAULT_WARP_SIZE: u32 = 32;

/// The back end named `reference`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReferenceBackend;

fn describe(warp_size: u32) -> DeviceInfo {
    DeviceInfo::new(NAME, "Umbel's interpreter", DeviceKind::Interpreter, warp_size)
}

impl Backend for ReferenceBackend {
    fn name(&self) -> &str {
        NAME
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(vec![describe(DEFAULT_WARP_SIZE)])
    }

    fn create_device(&self, selector: Option<&str>, config: &Config) -> Result<Arc<dyn Device>> {
        if let Some(selector) = selector {
            return Err(Error::Config(format!("there is no `{NAME}:{selector}`; the only such device is `{NAME}`")));
        }
        config.expect_only(&["warp_size", "lowered", "validate", "find_nans"])?;
        let warp_size = config.get("warp_size")?.unwrap_or(DEFAULT_WARP_SIZE);
        if !warp_size.is_power_of_two() || warp_size > 64 {
            return Err(Error::Config(format!("option `warp_size` is a power of two up to 64, not {warp_size}")));
        }
        let mut target = Target::default();
        target.interprets = !config.get("lowered")?.unwrap_or(false);
        target.warp_size = Some(warp_size);
        let nans = config.get("find_nans")?.unwrap_or(true);
        let checks = config.get("validate")?.unwrap_or(false).then_some(Checks { nans });
        Ok(Arc::new(Interpreter { info: describe(warp_size), target, checks }))
    }
}

struct Interpreter {
    info: DeviceInfo,
    target: Target,
    checks: Option<Checks>,
}

/// A kernel that is ready to interpret.
pub struct Script {
    pub program: Program,
    pub source: Arc<ShaderSource>,
}

impl Shader for Script {
    fn source(&self) -> &Arc<ShaderSource> {
        &self.source
    }
}

impl Device for Interpreter {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn create_buffer(&self, size: u64) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(HostBuffer::new(size)?))
    }

    /// The code is the text form.
    fn compile(&self, kernel: &Kernel, _with_listings: bool) -> Result<Compiled> {
        if !self.target.interprets {
            umbel_ir::verify_lowered(kernel, &self.target)
                .map_err(|error| Error::Internal(format!("the lowered kernel is not valid: {error}")))?;
        }
        Ok(Compiled::new(kernel.to_string().into_bytes(), Vec::new()))
    }

    unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn Shader>> {
        let kernel: Kernel = String::from_utf8_lossy(code)
            .parse()
            .map_err(|error| Error::Internal(format!("the kernel's text cannot be read back: {error}")))?;
        let program = Program::new(&kernel, self.info.warp_size, !self.target.interprets)?;
        Ok(Arc::new(Script { program: Program { checks: self.checks, ..program }, source }))
    }

    fn create_stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Queue::start()?))
    }
}
