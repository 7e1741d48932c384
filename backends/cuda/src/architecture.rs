//! Code for a named architecture, with no GPU or driver; and which such code a GPU can run.

use umbel_backend::{self as backend, DeviceInfo, DeviceKind, Error, Result, Stage};
use umbel_ir::{Kernel, Target};

use crate::{
    device::{LOCAL_SIZE, OLDEST_CAPABILITY, compile, target},
    nvrtc::Compiler,
    shader::MAX_BLOCK,
    source,
};

/// The oldest PTX that every supported NVRTC writes. A driver compiles it for any newer GPU.
const PORTABLE: &str = "compute_75";

fn tag(architecture: &str) -> String {
    format!("cuda {} {architecture}", env!("UMBEL_SOURCE_HASH"))
}

/// The tags of the code that a GPU runs, best first: machine code of its own generation, and then any older PTX.
pub(crate) fn tags(capability: u32) -> Vec<String> {
    let cubins = (capability / 10 * 10..=capability).rev().map(|older| format!("sm_{older}"));
    let ptx = (OLDEST_CAPABILITY..=capability).rev().map(|older| format!("compute_{older}"));
    cubins.chain(ptx).map(|architecture| tag(&architecture)).collect()
}

pub(crate) struct Architecture {
    info: DeviceInfo,
    target: Target,
    capability: u32,
}

impl Architecture {
    pub fn named(name: Option<&str>) -> Result<Self> {
        let name = name.unwrap_or(PORTABLE);
        let parse = |kind| Some((kind, name.strip_prefix(kind)?.parse::<u32>().ok()?));
        let parsed = parse("sm_").or(parse("compute_")).filter(|&(_, capability)| capability >= OLDEST_CAPABILITY);
        let Some((kind, capability)) = parsed else {
            return Err(Error::Config(format!(
                "there is no target `cuda:{name}`: name an architecture from {OLDEST_CAPABILITY} up, as in `cuda:sm_90` \
                 for machine code or `cuda:compute_90` for PTX"
            )));
        };
        let name = format!("{kind}{capability}");
        let mut info = DeviceInfo::new(format!("cuda:{name}"), name, DeviceKind::DiscreteGpu, source::WARP_SIZE);
        (info.limits.block_size, info.limits.local_size) = (MAX_BLOCK, LOCAL_SIZE);
        Ok(Self { info, target: target(), capability })
    }

    fn compiler(&self) -> Result<Compiler> {
        Ok(Compiler { architecture: self.info.name.clone(), ..Compiler::for_ptx(self.capability)? })
    }
}

impl backend::Compiler for Architecture {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn tag(&self) -> Option<String> {
        Some(tag(&self.info.name))
    }

    fn compile(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        Ok(compile(&self.compiler()?, kernel, false)?.code)
    }

    fn stages(&self, kernel: &Kernel, wanted: Option<&str>) -> Result<Vec<Stage>> {
        let source = source::generate(kernel)?;
        let mut stages = vec![Stage::new("cu", &*source.text)];
        // The source needs no NVRTC.
        if wanted != Some("cu") {
            let output = self.compiler()?.compile(&source.text, &source.options)?;
            stages.push(Stage::new("ptx", output.ptx));
            stages.extend(self.info.name.starts_with("sm_").then(|| Stage::new("cubin", output.image)));
        }
        Ok(stages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_takes_its_own_generation_and_older_ptx() {
        let place = |architecture| tags(86).iter().position(|known| *known == tag(architecture));
        let places = ["sm_86", "sm_80", "compute_86", "compute_75"].map(|name| place(name).unwrap());
        assert!(places.is_sorted());
        assert_eq!(["sm_75", "sm_89", "sm_90", "compute_89"].map(place), [None; 4]);
    }
}
