//! Kernels and callables in files: `chunks.rs` has the container, and `code.rs` the compiled code that may go with the IR.

mod callable;
mod chunks;
mod code;
mod variant;

use std::{fmt, fs::File, io::Read, path::Path};

use umbel_backend::{Compiler, Stage};
use umbel_ir::{Kernel, MAX_INSTRUCTIONS, text};
use umbel_lang::Traced;

pub(crate) use self::code::Trusted;
pub use self::{callable::SavedCallable, variant::Variant};
use self::{chunks::Name, code::Code};
use crate::{Context, Device, Error, Result, compile, error::require, limits, raw, typed};

const KERNEL: Name = *b"KERN";
const CODE: Name = *b"code";
const CALLABLE: Name = *b"CALL";

const WHAT: &str = "saved kernel";

/// The most bytes of IR in a file.
const MAX_IR_SIZE: usize = 64 << 20;

/// A kernel that can be kept in a file: its IR and signature, and optionally code that is compiled for named targets.
///
/// Every later release of Umbel opens the file. Its compiled code serves only the release that made it; any other
/// compiles the IR.
///
/// ```no_run
/// use umbel_lang::{Slice, prelude::*, signature::{Uniform, Write}};
/// use umbel_runtime::{Device, SavedKernel, Shader, Variant};
///
/// #[kernel]
/// fn scale(values: &mut [f32], factor: Float) {
///     values[dispatch_id().x] *= factor;
/// }
///
/// // When the program is built:
/// let mut saved = SavedKernel::new(scale)?;
/// saved.precompile("cpu", &Variant::new())?;
/// saved.save("scale.umbel")?;
///
/// // On the user's machine, which has no LLVM:
/// let device = Device::new("cpu")?;
/// // SAFETY: the file ships with the program.
/// let scale: Shader<(Write<Slice<f32>>, Uniform<f32>)> =
///     unsafe { device.load_trusted(&SavedKernel::open("scale.umbel")?) }?;
/// # Ok::<(), umbel_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct SavedKernel {
    /// Verified.
    kernel: Kernel,
    code: Vec<Code>,
}

impl SavedKernel {
    /// Traces a kernel. Resources that it captures are not saved, but become its last parameters.
    pub fn new<S>(kernel: impl FnOnce() -> Traced<S>) -> Result<Self> {
        Self::from_raw(typed::trace(kernel)?.kernel)
    }

    /// Verifies a kernel that is already traced.
    #[doc(hidden)]
    pub fn from_raw(kernel: Kernel) -> Result<Self> {
        compile::on_large_stack(|| compile::verify(&kernel).map(|()| Self { kernel, code: Vec::new() }))
    }

    /// Reads a file. Any file is safe to open: one that is damaged, not valid or past a limit is an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&read_bounded(path, WHAT)?).map_err(|error| Error::file(path, error))
    }

    /// As [`open`](Self::open), for a file that may also hold IR as text.
    pub fn open_or_parse(path: impl AsRef<Path>) -> Result<Self> {
        let (path, bytes) = (path.as_ref(), read_bounded(path.as_ref(), WHAT)?);
        let saved = match str::from_utf8(&bytes) {
            Ok(text) if !chunks::is_claimed(&bytes) => {
                Self::parse(text.len(), || text.strip_prefix('\u{feff}').unwrap_or(text).parse())
            }
            _ => Self::from_bytes(&bytes),
        };
        saved.map_err(|error| Error::file(path, error))
    }

    /// As [`open`](Self::open), from the file's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let chunks = chunks::read(bytes, &[KERNEL, CODE, CALLABLE], WHAT).map_err(Error::Invalid)?;
        require!(chunks.iter().all(|chunk| chunk.0 != CALLABLE), "this file holds a callable, not a kernel");
        let named = |name| chunks.iter().filter(move |chunk| chunk.0 == name).map(|chunk| chunk.1);
        let [ir] = named(KERNEL).collect::<Vec<_>>()[..] else {
            return Err(Error::Invalid("this file does not hold one kernel".into()));
        };
        let kernel = Self::parse(ir.len(), || text::from_stored(ir, MAX_INSTRUCTIONS))?.kernel;
        // Code that cannot be read is a later release's, and of no use to this one.
        Ok(Self { kernel, code: named(CODE).filter_map(Code::from_bytes).collect() })
    }

    fn parse(size: usize, parse: impl FnOnce() -> Result<Kernel, text::ParseError> + Send) -> Result<Self> {
        check_ir_size(size, WHAT)?;
        compile::on_large_stack(|| {
            let kernel = parse().map_err(|error| Error::Invalid(format!("the kernel cannot be read: {error}")))?;
            compile::verify(&kernel).map(|()| Self { kernel, code: Vec::new() })
        })
    }

    /// Writes a file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::files::replace(path.as_ref(), &self.to_bytes()?).map_err(|error| Error::file(path.as_ref(), error))
    }

    /// The bytes of the file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let ir = compile::on_large_stack(|| Ok(text::to_stored(&self.kernel)))?;
        // Reading it back is the one sure test that it is within the limits of a file.
        Self::parse(ir.len(), || text::from_stored(ir.as_bytes(), MAX_INSTRUCTIONS))?;
        let code = self.code.iter().map(|code| (CODE, code.to_bytes()));
        chunks::write(&[(KERNEL, ir.into_bytes())].into_iter().chain(code).collect::<Vec<_>>(), WHAT)
            .map_err(Error::Invalid)
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        self.kernel.name()
    }

    /// The types of its parameters, as in `buffer [f32; 3], mut array 2 f32, u32`.
    pub fn signature(&self) -> String {
        self.kernel.arguments().map(umbel_ir::Param::declared_type).collect::<Vec<_>>().join(", ")
    }

    /// The targets for which it has code that this build of Umbel can use.
    pub fn targets(&self) -> Vec<&str> {
        let mut targets: Vec<_> = self.code.iter().filter(|code| code.is_current()).map(|code| &*code.target).collect();
        targets.sort();
        targets.dedup();
        targets
    }

    /// The kernel as it was traced.
    #[doc(hidden)]
    pub fn as_raw(&self) -> &Kernel {
        &self.kernel
    }

    /// Adds code for a target, which this machine need not have. Call it once for each target and each combination of
    /// image formats. It also adds slower code that serves any other overlaps and strides.
    ///
    /// | Target | Code for | Needs |
    /// | --- | --- | --- |
    /// | `cpu` | every instruction set of this machine's architecture | LLVM |
    /// | `cpu:sse2`, `cpu:avx2`, `cpu:avx512`, `cpu:neon` | that instruction set | LLVM |
    /// | `cuda` | every GPU of compute capability 7.5 or more, as PTX that the driver compiles | NVRTC |
    /// | `cuda:sm_90`, `cuda:compute_90`, … | that architecture, as machine code or as PTX | NVRTC |
    /// | `vulkan`, `metal`, `dx12` | nothing, as these compile IR with no further library; it only checks that they can | |
    /// | any other device's name | devices just like it | the device |
    pub fn precompile(&mut self, target: &str, variant: &Variant) -> Result<()> {
        let compilers = Context::new().compilers(target)?;
        let mut added = Vec::new();
        compile::on_large_stack(|| {
            for compiler in &compilers {
                let (kernel, tag) = (self.fitted(&**compiler, variant)?, compiler.tag());
                let code = Code::compile(&**compiler, tag.as_deref().unwrap_or_default(), &kernel)?;
                let (Some(tag), general) = (tag, variant::general(&kernel)) else { continue };
                added.push(code);
                if general.params != kernel.params && !compiler.target().groups_by_buffer {
                    added.push(Code::compile(&**compiler, &tag, &general)?);
                }
            }
            Ok(())
        })?;
        self.code.retain(|older| !added.iter().any(|code| code.replaces(older)));
        self.code.extend(added);
        Ok(())
    }

    fn fitted(&self, compiler: &dyn Compiler, variant: &Variant) -> Result<Kernel> {
        limits::check_kernel(compiler.info(), &self.kernel)?;
        variant.fit(&self.kernel, compiler)
    }

    /// The kernel at each stage of its way to a [target](Self::precompile), by name: `traced`, `lowered`, and then the
    /// back end's own. With `only`, just that stage. For `cpu` it takes this machine's instruction set.
    pub fn stages(&self, target: &str, variant: &Variant, only: Option<&str>) -> Result<Vec<(String, Vec<u8>)>> {
        let compilers = Context::new().compilers(target)?;
        let compiler = &**compilers.first().ok_or_else(|| Error::Invalid(format!("there is no target `{target}`")))?;
        compile::on_large_stack(|| {
            let kernel = self.fitted(compiler, variant)?;
            let lowered = compile::lower_for(compiler.info(), compiler.target(), &kernel)?.kernel;
            let mut stages = vec![Stage::new("traced", kernel.to_string()), Stage::new("lowered", lowered.to_string())];
            if !stages.iter().any(|stage| only == Some(&stage.name)) {
                stages.extend(compiler.stages(&lowered, only).map_err(|error| compile::refusal(&kernel, error))?);
            }
            if let Some(only) = only {
                let names: Vec<_> = stages.iter().map(|stage| &*stage.name).collect();
                require!(names.contains(&only), "target `{target}` has no stage `{only}`; it has {names:?}");
                stages.retain(|stage| stage.name == only);
            }
            Ok(stages.into_iter().map(|stage| (stage.name, stage.bytes)).collect())
        })
    }
}

impl fmt::Debug for SavedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SavedKernel({}({}) with code for {:?})", self.name(), self.signature(), self.targets())
    }
}

fn check_ir_size(size: usize, what: &str) -> Result<()> {
    require!(size <= MAX_IR_SIZE, "a {what}'s IR may take at most {} MiB, not {size} bytes", MAX_IR_SIZE >> 20);
    Ok(())
}

fn read_bounded(path: &Path, what: &str) -> Result<Vec<u8>> {
    let (failure, limit) = (|error| Error::file(path, error), chunks::MAX_SIZE as u64);
    let (file, mut bytes) = (File::open(path).map_err(failure)?, Vec::new());
    // A pipe does not know its size.
    if file.metadata().map_err(failure)?.len() > limit
        || file.take(limit + 1).read_to_end(&mut bytes).map_err(failure)? > chunks::MAX_SIZE
    {
        return Err(Error::file(path, chunks::too_large(what)));
    }
    Ok(bytes)
}

impl raw::Shader {
    /// As [`Device::load`], with no signature to check.
    pub fn load(device: &Device, saved: &SavedKernel) -> Result<Self> {
        let name = saved.name();
        require!(
            !saved.kernel.options.unchecked,
            "saved kernel `{name}` has no bounds checks, so it loads only as trusted, which is `unsafe`"
        );
        Self::new(device, saved.kernel.clone())
    }

    /// As [`Device::load_trusted`], with no signature to check.
    ///
    /// # Safety
    ///
    /// As for that function.
    pub unsafe fn load_trusted(device: &Device, saved: &SavedKernel) -> Result<Self> {
        // SAFETY: the caller vouches for the file, whose code was compiled from its kernel.
        Self::with_code(device, saved.kernel.clone(), unsafe { Trusted::new(saved.code.clone()) })
    }
}
