//! The compiler for a typical adapter of each API, with no adapter.

use umbel_backend::{Compiler, DeviceInfo, DeviceKind, Result, Stage};
use umbel_ir::{Format, Kernel, Target};

use crate::{
    abilities::Abilities,
    compile::{self, Code},
    resource::texture_format,
};

pub(crate) struct Typical {
    info: DeviceInfo,
    target: Target,
    abilities: Abilities,
}

impl Typical {
    pub fn new(name: &str, api: wgpu::Backend) -> Self {
        let abilities = Abilities::typical(api);
        let info = DeviceInfo::new(name, "a typical GPU", DeviceKind::DiscreteGpu, abilities.warp_sizes[0]);
        Self { info, target: abilities.target(), abilities }
    }
}

impl Compiler for Typical {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn has_native_images(&self, format: Format) -> bool {
        texture_format(format).is_some()
    }

    /// Real adapters differ from this one, and each compiles IR with no further library.
    fn tag(&self) -> Option<String> {
        None
    }

    fn compile(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        compile::compile(kernel, &self.abilities, true)?.0.to_bytes()
    }

    fn stages(&self, kernel: &Kernel, _wanted: Option<&str>) -> Result<Vec<Stage>> {
        let (variants, listings) = compile::compile(kernel, &self.abilities, true)?;
        let mut stages: Vec<_> = listings.into_iter().map(|(name, text)| Stage::new(name, text)).collect();
        if let Code::SpirV(words) = variants.usual.code {
            stages.push(Stage::new("spv", bytemuck::cast_slice::<u32, u8>(&words)));
        }
        Ok(stages)
    }
}
