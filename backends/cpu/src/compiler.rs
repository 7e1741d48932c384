//! The compiler for any instruction set, with no device.

use umbel_backend::{Compiler, DeviceInfo, DeviceKind, Error, Result, Stage};
use umbel_ir::{Kernel, Target};

use crate::{
    device::{compile, target},
    emit,
    isa::Isa,
    plan::{Machine, Plan},
    report,
};

pub(crate) struct CpuCompiler {
    info: DeviceInfo,
    target: Target,
    machine: Machine,
}

/// Code runs on any processor that has its instruction set, whichever it was tuned for.
pub(crate) fn tag(machine: Machine) -> String {
    format!("cpu {} {machine:?}", env!("UMBEL_SOURCE_HASH"))
}

impl CpuCompiler {
    /// The compiler for the named instruction set. With none, those of this architecture, this processor's first.
    pub fn all(selector: Option<&str>) -> Result<Vec<Box<dyn Compiler>>> {
        let mut sets = Isa::ALL.to_vec();
        if let Some(name) = selector {
            sets = vec![name.parse().map_err(|why| Error::Config(format!("there is no target `cpu:{name}`: {why}")))?];
        } else {
            sets.retain(|&isa| (isa == Isa::Neon) == cfg!(target_arch = "aarch64"));
            sets.sort_by_key(|isa| !isa.runs_here());
        }
        let compiler = |isa: Isa| {
            let machine = Machine::new(isa, None);
            let info = DeviceInfo::new(format!("cpu:{}", isa.name()), isa.name(), DeviceKind::Cpu, machine.warp_size);
            Box::new(Self { info, target: target(machine), machine }) as Box<dyn Compiler>
        };
        Ok(sets.into_iter().map(compiler).collect())
    }
}

impl Compiler for CpuCompiler {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn tag(&self) -> Option<String> {
        Some(tag(self.machine))
    }

    fn compile(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        Ok(compile(kernel, self.machine, self.machine.isa, false)?.code)
    }

    fn stages(&self, kernel: &Kernel, wanted: Option<&str>) -> Result<Vec<Stage>> {
        if wanted == Some("report") {
            let plan = Plan::new(kernel, self.machine);
            return Ok(vec![Stage::new("report", report::write(&plan, &emit::module(&plan).findings))]);
        }
        Ok(compile(kernel, self.machine, self.machine.isa, true)?.into_stages())
    }
}
