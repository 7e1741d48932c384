//! Compiling with no device: to save code for another machine, or to look at it.

use std::sync::Arc;

use umbel_ir::{Format, Kernel, Target};

use crate::{Device, DeviceInfo, Result};

/// One step on the way from lowered IR to machine code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stage {
    /// A file extension, such as `ptx`.
    pub name: String,
    /// Text, unless the stage has only a binary form.
    pub bytes: Vec<u8>,
}

impl Stage {
    /// A stage with this name and content.
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }
}

/// A back end's compiler, set for one kind of device that this machine need not have.
pub trait Compiler: Send + Sync {
    /// The limits of such a device. The id is the target's name, such as `cpu:avx2`.
    fn info(&self) -> &DeviceInfo;

    /// How kernels are lowered for it.
    fn target(&self) -> &Target;

    /// Whether such a device makes native images of this format.
    fn has_native_images(&self, _format: Format) -> bool {
        false
    }

    /// A device can load its code if this is its [fingerprint](Device::fingerprint) or one of its
    /// [tags](Device::saved_code_tags). With `None` its code is not saved.
    fn tag(&self) -> Option<String>;

    /// What [`Device::load`] takes, for a verified kernel that was lowered for this target.
    fn compile(&self, kernel: &Kernel) -> Result<Vec<u8>>;

    /// The stages of such a kernel, in order. If one is `wanted`, the others may be left out.
    fn stages(&self, kernel: &Kernel, wanted: Option<&str>) -> Result<Vec<Stage>>;
}

/// An open device, as the compiler for devices just like it.
impl Compiler for Arc<dyn Device> {
    fn info(&self) -> &DeviceInfo {
        Device::info(&**self)
    }

    fn target(&self) -> &Target {
        Device::target(&**self)
    }

    fn tag(&self) -> Option<String> {
        self.fingerprint()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        Ok(Device::compile(&**self, kernel, false)?.code)
    }

    fn stages(&self, kernel: &Kernel, _wanted: Option<&str>) -> Result<Vec<Stage>> {
        Ok(Device::compile(&**self, kernel, true)?.into_stages())
    }
}
