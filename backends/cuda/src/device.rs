//! The back end and its devices.

use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::*;
use umbel_backend::{
    Backend, Buffer, Compiled, Config, Device, DeviceInfo, DeviceKind, Error, Result, Shader, ShaderSource, Stream,
};
use umbel_ir::{Kernel, Op, Scalar, Target};

use crate::{
    CudaStream,
    architecture::{self, Architecture},
    driver::{Context, Driver, Gpu},
    memory::Pool,
    nvrtc::Compiler,
    shader::{CudaShader, MAX_BLOCK, Module},
    source,
    staging::SparePages,
};

/// Barriers and warp operations rely on threads being scheduled one by one, which came with compute capability 7.0.
pub(crate) const OLDEST_CAPABILITY: u32 = 70;
/// The bytes of a thread's local arrays. The driver sets this much aside for every thread that the GPU can hold.
pub(crate) const LOCAL_SIZE: u32 = 32 << 10;

/// NVIDIA's GPUs, as `cuda` and `cuda:N`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CudaBackend;

impl Backend for CudaBackend {
    fn name(&self) -> &str {
        "cuda"
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let driver = Driver::start()?;
        let info = |ordinal| {
            let (info, _, compiler) = describe(driver, driver.gpu(ordinal)?)?;
            compiler.map(|_| info)
        };
        let usable: Vec<_> = (0..driver.device_count).flat_map(info).collect();
        if usable.is_empty() { Ok(vec![info(0)?]) } else { Ok(usable) }
    }

    fn create_device(&self, selector: Option<&str>, config: &Config) -> Result<Arc<dyn Device>> {
        config.expect_only(&[])?;
        let selector = selector.unwrap_or("0");
        let ordinal = selector.parse().map_err(|_| {
            Error::Config(format!("there is no device `cuda:{selector}`: GPUs go by number, as in `cuda:0`"))
        })?;
        let driver = Driver::start()?;
        let gpu = driver.gpu(ordinal)?;
        let (info, capability, compiler) = describe(driver, gpu)?;
        let pool = Pool::new(&Context::retain(gpu)?)?;
        Ok(Arc::new(CudaDevice { info, target: target(), capability, compiler, pool, spare: SparePages::default() }))
    }

    fn compilers(&self, selector: Option<&str>) -> Result<Vec<Box<dyn umbel_backend::Compiler>>> {
        Ok(vec![Box::new(Architecture::named(selector)?)])
    }
}

/// Also gives the compute capability, and NVRTC or why there is none. Saved kernels run without it.
fn describe(driver: Driver, gpu: Gpu) -> Result<(DeviceInfo, u32, Result<Compiler>)> {
    let name = gpu.name()?;
    let major = gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let lacking = |what: &str| Err(Error::Unavailable(format!("{name} {what}; try the device `vulkan`")));
    if major * 10 + minor < OLDEST_CAPABILITY {
        return lacking(&format!("has compute capability {major}.{minor}, and `cuda` needs 7.0"));
    } else if gpu.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
        return lacking("has no memory pools under this driver, and `cuda` needs them");
    }
    let compiler = Compiler::for_gpu(major * 10 + minor, driver.version);
    let nvrtc = compiler.as_ref().ok().map(|compiler| compiler.nvrtc.version);
    let is_integrated = gpu.attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
    let kind = if is_integrated { DeviceKind::IntegratedGpu } else { DeviceKind::DiscreteGpu };
    let warp_size = gpu.attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
    let mut info = DeviceInfo::new(format!("cuda:{}", gpu.ordinal), name, kind, warp_size);
    let memory = gpu.memory()?;
    info.memory = Some(memory);
    info.processors = Some(gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?);
    // A GPU that cannot map memory by hand does not tell, and its pools use the same step as all the others.
    info.memory_granularity = gpu.granularity().unwrap_or(2 << 20);
    let limits = &mut info.limits;
    (limits.buffer_size, limits.binding_size) = (memory, memory);
    // Values and pointers share a launch's parameters: 4,096 bytes, and 32,764 from CUDA 12.1.
    let is_roomy = driver.version.min(nvrtc.unwrap_or(driver.version)) >= (12, 1);
    (limits.argument_size, limits.resources) = if is_roomy { (24 << 10, 1000) } else { (3 << 10, 120) };
    limits.block_threads = gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
    limits.block_size = MAX_BLOCK;
    limits.shared_size = gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    limits.local_size = LOCAL_SIZE;
    let versions = [("compute capability", Some((major, minor))), ("driver", Some(driver.version)), ("nvrtc", nvrtc)];
    let text = |version: Option<(u32, u32)>| version.map_or("none".into(), |(major, minor)| format!("{major}.{minor}"));
    info.properties = versions.map(|(name, version)| (name.into(), text(version))).into();
    Ok((info, major * 10 + minor, compiler))
}

pub(crate) fn compile(compiler: &Compiler, kernel: &Kernel, with_listings: bool) -> Result<Compiled> {
    let source = source::generate(kernel)?;
    let output = compiler.compile(&source.text, &source.options)?;
    let mut code = postcard::to_stdvec(&source.interface).map_err(|error| Error::Internal(error.to_string()))?;
    code.extend(output.image);
    Ok(Compiled::new(code, if with_listings { vec![("cu", source.text), ("ptx", output.ptx)] } else { vec![] }))
}

/// How kernels are lowered for every CUDA device, and for export.
pub fn target() -> Target {
    let mut target = Target::default();
    target.fuses_mul_add = true;
    target.warp_size = Some(source::WARP_SIZE);
    // The rest come from Umbel's own library, so that they give what they give on the other devices.
    target.native = [Op::Round, Op::Fmod].into_iter().flat_map(|op| [(op, Scalar::F32), (op, Scalar::F64)]).collect();
    target.native_fast = [Op::Rsqrt, Op::Exp, Op::Exp2, Op::Ln, Op::Log2].map(|op| (op, Scalar::F32)).into();
    target
}

/// A kernel that was lowered for [`target`], as CUDA C++ that needs no header. It needs no GPU, driver or NVRTC.
pub fn export_source(kernel: &Kernel) -> Result<String> {
    Ok(source::generate(kernel)?.text)
}

/// A kernel that was lowered for [`target`], as PTX for a compute capability (90 is 9.0). It needs only NVRTC.
pub fn export_ptx(kernel: &Kernel, capability: u32) -> Result<String> {
    if capability < OLDEST_CAPABILITY {
        return Err(Error::unsupported(format!("kernels need compute capability 70 or more, not {capability}")));
    }
    let source = source::generate(kernel)?;
    Ok(Compiler::for_ptx(capability)?.compile(&source.text, &source.options)?.ptx)
}

/// An open GPU.
pub struct CudaDevice {
    info: DeviceInfo,
    target: Target,
    capability: u32,
    compiler: Result<Compiler>,
    pub(crate) pool: Arc<Pool>,
    spare: SparePages,
}

impl CudaDevice {
    pub(crate) fn compiler(&self) -> Result<&Compiler> {
        self.compiler.as_ref().map_err(Error::clone)
    }
}

impl Device for CudaDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn fingerprint(&self) -> Option<String> {
        let Compiler { nvrtc, architecture } = self.compiler().ok()?;
        Some(format!("cuda {} {architecture} {:?} {}", env!("UMBEL_SOURCE_HASH"), nvrtc.version, self.info.name))
    }

    fn saved_code_tags(&self) -> Vec<String> {
        architecture::tags(self.capability)
    }

    fn create_buffer(&self, size: u64) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(self.pool.allocate(size)?))
    }

    unsafe fn wrap_device_memory(&self, address: u64, _size: u64) -> Result<Arc<dyn Buffer>> {
        Ok(Arc::new(self.pool.adopt(address)))
    }

    fn compile(&self, kernel: &Kernel, with_listings: bool) -> Result<Compiled> {
        compile(self.compiler()?, kernel, with_listings)
    }

    unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn Shader>> {
        let (interface, image) = postcard::take_from_bytes(code).map_err(|error| Error::Internal(error.to_string()))?;
        // SAFETY: the caller promises that `compile` made it.
        let module = unsafe { Module::load(&self.pool.context, image)? };
        Ok(Arc::new(CudaShader::new(module, interface, source)?))
    }

    fn create_stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(CudaStream::new(&self.pool, self.spare.clone())?))
    }

    fn native_handle(&self) -> Option<u64> {
        Some(self.pool.context.handle.0 as u64)
    }
}
