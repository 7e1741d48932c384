//! The back end and its device.

use std::{num::NonZeroUsize, sync::Arc};

use sysinfo::{CpuRefreshKind, RefreshKind, System};
use umbel_backend::{
    Backend, Buffer, Compiled, Compiler, Config, Device, DeviceInfo, DeviceKind, Error, Result, Shader, ShaderSource,
    Stream,
};
use umbel_ir::{Kernel, Op, Scalar, Target};

use crate::{
    abi::MAX_LANES,
    compiler::{self, CpuCompiler},
    emit,
    isa::Isa,
    link::link,
    llvm::{self, Output},
    plan::{Machine, Plan},
    report,
    run::{CpuBuffer, CpuShader, CpuStream, Pool, Program, import_address, total_memory},
};

/// The back end named `cpu`.
///
/// | Option | Meaning | Default |
/// | --- | --- | --- |
/// | `threads` | the threads that run a dispatch | one for each core |
/// | `isa` | `avx512`, `avx2`, `sse2` or `neon` | `native`: the best that runs here |
/// | `lanes` | the threads in a warp, for every kernel: 4, 8, 16, 32 or 64 | chosen for each kernel |
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

impl Backend for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        // Only opening the library shows that it is usable.
        llvm::host_processor()?;
        Ok(vec![CpuDevice::new(&Config::default())?.info])
    }

    fn create_device(&self, selector: Option<&str>, config: &Config) -> Result<Arc<dyn Device>> {
        if let Some(selector) = selector.filter(|selector| *selector != "0") {
            return Err(Error::Config(format!("there is no device `cpu:{selector}`; the only one is `cpu`")));
        }
        Ok(Arc::new(CpuDevice::new(config)?))
    }

    fn compilers(&self, selector: Option<&str>) -> Result<Vec<Box<dyn Compiler>>> {
        CpuCompiler::all(selector)
    }
}

struct CpuDevice {
    info: DeviceInfo,
    target: Target,
    machine: Machine,
    /// What LLVM generates. It is the machine's, except in a test of another's vectoriser.
    isa: Isa,
    pool: Arc<Pool>,
}

impl CpuDevice {
    fn new(config: &Config) -> Result<Self> {
        const MOST_THREADS: usize = 1024;
        config.expect_only(&["threads", "isa", "lanes"])?;
        let foreign = || Error::Unavailable("the `cpu` device needs an x86-64 or AArch64 processor".into());
        let isa = config.get::<Isa>("isa")?.or(Isa::native()).ok_or_else(foreign)?;
        if !isa.runs_here() {
            return Err(Error::Unavailable(format!("this processor does not run {}", isa.name())));
        }
        let lanes = config.get::<u32>("lanes")?;
        if lanes.is_some_and(|lanes| !lanes.is_power_of_two() || !(4..=MAX_LANES).contains(&lanes)) {
            return Err(Error::Config("option `lanes` must be 4, 8, 16, 32 or 64".into()));
        }
        let threads = config.get::<NonZeroUsize>("threads")?;
        if threads.is_some_and(|threads| threads.get() > MOST_THREADS) {
            return Err(Error::Config(format!("option `threads` must be at most {MOST_THREADS}")));
        }
        let threads = threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        // Saved and cached kernels run without LLVM, so only compiling fails for lack of it.
        let library = llvm::locate().map_or("none".into(), |path| path.display().to_string());

        let machine = Machine::new(isa, lanes);
        let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        let name = system.cpus().first().map_or(std::env::consts::ARCH, |cpu| cpu.brand().trim());
        let mut info = DeviceInfo::new("cpu", name, DeviceKind::Cpu, machine.warp_size);
        info.memory = total_memory();
        info.processors = Some(threads as u32);
        info.memory_granularity = 64;
        info.properties = vec![("isa".into(), isa.name().into()), ("llvm".into(), library)];
        Ok(Self { info, target: target(machine), machine, isa, pool: Arc::new(Pool::new(threads)) })
    }
}

impl Machine {
    /// `lanes` is the option of that name.
    pub(crate) fn new(isa: Isa, lanes: Option<u32>) -> Self {
        Self { isa, warp_size: lanes.unwrap_or(2 * isa.lanes()), fixed_lanes: lanes.is_some(), part_weight: 2000 }
    }
}

pub(crate) fn target(machine: Machine) -> Target {
    let mut target = Target::default();
    target.native_fast = vec![(Op::Rsqrt, Scalar::F32)];
    target.fuses_mul_add = machine.isa != Isa::Sse2;
    target.warp_size = Some(machine.warp_size);
    target.traces = umbel_ir::TraceMode::ALL.into();
    target
}

/// Compiles a lowered kernel. It need not be for this processor.
pub(crate) fn compile(kernel: &Kernel, machine: Machine, isa: Isa, with_listings: bool) -> Result<Compiled> {
    let plan = &Plan::new(kernel, machine);
    let emit::Module { mut texts, header, findings } = emit::module(plan);
    // Tuning changes the choice and order of instructions, never which processors can run them. On narrower vectors it
    // takes LLVM longer and gains nothing.
    let tuning = if isa == Isa::Avx512 && isa.runs_here() { llvm::host_processor()? } else { "generic".into() };
    texts.iter_mut().for_each(|text| *text += &format!("attributes #1 = {{ \"tune-cpu\"=\"{tuning}\" }}\n"));
    let mut listings = Vec::new();
    if with_listings {
        let (assembly, optimised): (Vec<_>, String) =
            llvm::compile_all(&texts, isa, Output::Assembly)?.into_iter().unzip();
        let assembly = String::from_utf8_lossy(&assembly.concat()).into_owned();
        listings = vec![("report", report::write(plan, &findings)), ("ll", optimised), ("s", assembly)];
    }
    let objects: Vec<_> = llvm::compile_all(&texts, isa, Output::Object)?.into_iter().map(|(code, _)| code).collect();
    let code = link(&objects).map_err(|error| Error::Internal(format!("the kernel could not be linked: {error}")))?;
    if let Some((name, _)) = code.imports.iter().find(|(name, _)| import_address(name).is_none()) {
        return Err(Error::Internal(format!("the kernel calls `{name}`, which Umbel does not provide")));
    }
    let code = postcard::to_stdvec(&Program { header, code }).map_err(|error| Error::Internal(error.to_string()))?;
    Ok(Compiled::new(code, listings))
}

impl Device for CpuDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn fingerprint(&self) -> Option<String> {
        Some(format!("cpu {} {:?} {}", env!("UMBEL_SOURCE_HASH"), self.machine, self.info.name))
    }

    fn saved_code_tags(&self) -> Vec<String> {
        let lanes = self.machine.fixed_lanes.then_some(self.machine.warp_size);
        let sets = Isa::ALL.into_iter().skip_while(|&isa| isa != self.isa).filter(|isa| isa.runs_here());
        sets.map(|isa| compiler::tag(Machine::new(isa, lanes))).collect()
    }

    fn create_buffer(&self, size: u64) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(CpuBuffer::new(size)?))
    }

    unsafe fn wrap_host_memory(&self, address: usize, size: usize) -> Result<Option<Arc<dyn Buffer>>> {
        Ok(CpuBuffer::over(address, size).map(|buffer| Arc::new(buffer) as _))
    }

    fn compile(&self, kernel: &Kernel, with_listings: bool) -> Result<Compiled> {
        compile(kernel, self.machine, self.isa, with_listings)
    }

    unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn Shader>> {
        let program = postcard::from_bytes(code).map_err(|error| Error::Internal(error.to_string()))?;
        // SAFETY: the caller promises that a device like this one compiled it.
        Ok(Arc::new(unsafe { CpuShader::map(program, source) }?))
    }

    fn create_stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CpuStream::new(self.pool.clone())))
    }
}

#[cfg(test)]
mod tests {
    use umbel_conformance::random::{self, Features, Program};
    use umbel_runtime::{Context, raw::extension::wrap_device};

    use super::*;

    /// No machine runs them all, but any can compile and link for each.
    #[test]
    fn random_programs_compile_for_every_instruction_set() {
        for (isa, seed) in Isa::ALL.into_iter().cycle().zip(0..120) {
            let machine = Machine { part_weight: if seed < 12 { 100 } else { 2000 }, ..Machine::new(isa, None) };
            let program = Program::generate(seed, &Features::default());
            let lowered = umbel_lower::lower(program.kernel(), &target(machine)).unwrap();
            compile(&lowered.kernel, machine, isa, false)
                .unwrap_or_else(|error| panic!("{isa:?}, seed {seed}: {error}"));
        }
    }

    /// Parts of a few instructions put a cut in nearly every place where one can be.
    #[test]
    fn kernels_in_parts_agree_with_the_reference() {
        let mut cpu = CpuDevice::new(&Config::default()).unwrap();
        cpu.machine.part_weight = 60;
        agrees_with_the_reference(cpu, 20);
    }

    /// AVX-512 has masks and gathers of its own. LLVM can give them their meaning on any processor.
    #[test]
    fn code_shaped_for_avx512_agrees_with_the_reference() {
        let mut cpu = CpuDevice::new(&Config([("lanes".into(), "16".into())].into())).unwrap();
        cpu.machine.isa = Isa::Avx512;
        agrees_with_the_reference(cpu, 60);
    }

    /// A device that also compiles and links each kernel for AArch64.
    struct AlsoNeon(CpuDevice);

    impl Device for AlsoNeon {
        fn info(&self) -> &DeviceInfo {
            self.0.info()
        }

        fn target(&self) -> &Target {
            self.0.target()
        }

        fn fingerprint(&self) -> Option<String> {
            None
        }

        fn create_buffer(&self, size: u64) -> Result<Arc<dyn Buffer>> {
            self.0.create_buffer(size)
        }

        fn compile(&self, kernel: &Kernel, with_listings: bool) -> Result<Compiled> {
            compile(kernel, self.0.machine, Isa::Neon, false)?;
            self.0.compile(kernel, with_listings)
        }

        unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn Shader>> {
            // SAFETY: the caller's promise, and the code is the inner device's.
            unsafe { self.0.load(code, source) }
        }

        fn create_stream(&self) -> Result<Box<dyn Stream>> {
            self.0.create_stream()
        }
    }

    /// What the vectoriser writes for NEON becomes AArch64 code, and runs as this processor's.
    #[test]
    #[ignore = "it takes minutes"]
    fn the_suite_compiles_for_neon() {
        let mut cpu = CpuDevice::new(&Config([("lanes".into(), "8".into())].into())).unwrap();
        cpu.machine = Machine::new(Isa::Neon, None);
        let cpu = wrap_device(Arc::new(AlsoNeon(cpu)), &umbel_runtime::Config::new()).unwrap();
        let summary = umbel_conformance::run_suite(&cpu, "", &mut |name, outcome| println!("{name}: {outcome:?}"));
        assert!(summary.failed == 0 && summary.passed > 0, "{summary}");
    }

    fn agrees_with_the_reference(cpu: CpuDevice, count: u64) {
        let config = umbel_runtime::Config::new().with("cache_dir", "off");
        let context = Context::empty().with_backend(Arc::new(umbel_reference::ReferenceBackend));
        let reference = context.create_device("reference", &config.clone().with("warp_size", cpu.info.warp_size));
        let cpu = wrap_device(Arc::new(cpu), &config).unwrap();
        let mut report = |name: &str, outcome: &_| println!("{name}: {outcome:?}");
        assert_eq!(random::run(&cpu, &reference.unwrap(), 0..count, 2, &mut report).passed, count);
    }
}
