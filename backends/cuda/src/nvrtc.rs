//! NVRTC, NVIDIA's compiler library: finding it and calling it. cudarc's own binding opens only one major version, and
//! takes no path.

use std::{
    env,
    ffi::{CStr, CString, c_char, c_int, c_void},
    fs,
    path::{Path, PathBuf},
    process::Command,
    ptr,
    sync::{Arc, Mutex, OnceLock},
};

use libloading::Library;
use umbel_backend::{Error, Result};

use crate::memory::lock;

/// The major versions that work, best first.
const VERSIONS: [u32; 2] = [13, 12];

type Program = *mut c_void;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Strings = *const *const c_char;

/// The loaded library.
pub(crate) struct Nvrtc {
    pub version: (u32, u32),
    /// What it compiles for, such as 90 for `sm_90`.
    architectures: Vec<u32>,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    log: (GetSize, GetBytes),
    ptx: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
    _libraries: Vec<Library>,
}

impl Nvrtc {
    /// # Safety
    ///
    /// `path` is NVRTC, or another library that is sound to load and lacks its functions.
    unsafe fn open(path: &Path) -> std::result::Result<Self, libloading::Error> {
        // NVRTC opens its built-ins by name when it first compiles, and the loader would not look beside it.
        let siblings = path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let builtins = siblings.filter(|file| file.file_name().to_string_lossy().contains("nvrtc-builtins"));
        // SAFETY: the caller's promise. The signatures are those of `nvrtc.h` in versions 12 and 13.
        unsafe {
            let library = Library::new(path)?;
            let (mut major, mut minor, mut count) = (0, 0, 0);
            library.get::<unsafe extern "C" fn(*mut u32, *mut u32) -> c_int>("nvrtcVersion")?(&mut major, &mut minor);
            library.get::<unsafe extern "C" fn(*mut u32) -> c_int>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            library.get::<unsafe extern "C" fn(*mut u32) -> c_int>("nvrtcGetSupportedArchs")?(
                architectures.as_mut_ptr(),
            );
            Ok(Self {
                version: (major, minor),
                architectures,
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                describe: *library.get("nvrtcGetErrorString")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                ptx: (*library.get("nvrtcGetPTXSize")?, *library.get("nvrtcGetPTX")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                _libraries: builtins.filter_map(|file| Library::new(file.path()).ok()).chain([library]).collect(),
            })
        }
    }

    /// The first NVRTC on this machine that `suits`, which otherwise says why not. It stays loaded.
    fn find(suits: impl Fn(&Self) -> std::result::Result<(), String>) -> Result<Arc<Self>> {
        static LOADED: Mutex<Vec<Arc<Nvrtc>>> = Mutex::new(Vec::new());
        let mut loaded = lock(&LOADED);
        if let Some(nvrtc) = loaded.iter().find(|nvrtc| suits(nvrtc).is_ok()) {
            return Ok(nvrtc.clone());
        }
        let mut refusals = String::new();
        for path in candidates() {
            // SAFETY: it has NVRTC's name and is where this machine keeps libraries, or the user named it.
            let refusal = match unsafe { Self::open(&path) } {
                Ok(nvrtc) if !VERSIONS.contains(&nvrtc.version.0) => format!("is version {}", nvrtc.version.0),
                Ok(nvrtc) => match suits(&nvrtc) {
                    Ok(()) => {
                        loaded.push(Arc::new(nvrtc));
                        return Ok(loaded[loaded.len() - 1].clone());
                    }
                    Err(reason) => reason,
                },
                Err(error) if path.is_absolute() && path.is_file() => format!("cannot be loaded ({error})"),
                Err(_) => continue,
            };
            refusals += &format!("; {} {refusal}", path.display());
        }
        let place =
            chosen_path().map_or("on this machine".into(), |path| format!("at UMBEL_NVRTC ({})", path.display()));
        Err(Error::Unavailable(format!(
            "there is no usable NVRTC, NVIDIA's compiler library, {place}{refusals}; install a CUDA toolkit, or run `pip \
             install nvidia-cuda-nvrtc` (version 13) or `pip install nvidia-cuda-nvrtc-cu12`, or set UMBEL_NVRTC to the \
             library"
        )))
    }
}

fn chosen_path() -> Option<PathBuf> {
    env::var_os("UMBEL_NVRTC").filter(|path| !path.is_empty()).and_then(|path| std::path::absolute(path).ok())
}

static PYTHON_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Says where the Python that has loaded Umbel finds its packages. Only the first call counts.
#[doc(hidden)]
pub fn set_python_folders(folders: Vec<PathBuf>) {
    PYTHON_FOLDERS.get_or_init(|| folders);
}

/// Where NVRTC may be, in order. Another Python is asked only if the search gets that far.
fn candidates() -> Box<dyn Iterator<Item = PathBuf>> {
    let within = |folder: PathBuf| {
        let name =
            |major| if cfg!(windows) { format!("nvrtc64_{major}0_0.dll") } else { format!("libnvrtc.so.{major}") };
        VERSIONS.map(|major| folder.join(name(major)))
    };
    let under = move |root: PathBuf| {
        ["lib64", "lib", "bin", "bin/x64", "bin/x86_64"].into_iter().flat_map(move |folder| within(root.join(folder)))
    };
    match chosen_path() {
        Some(path) if path.is_dir() => Box::new(within(path).into_iter()),
        Some(path) => Box::new([path].into_iter()),
        None => {
            let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
            let toolkits = toolkits.map(PathBuf::from).chain(["/usr/local/cuda".into(), "/opt/cuda".into()]);
            let own = PYTHON_FOLDERS.get().into_iter().flatten().cloned();
            let wheels = own.chain(["python3", "python"].into_iter().flat_map(python_folders));
            let wheels = wheels.filter(|folder| folder.is_absolute());
            let wheels = wheels.flat_map(|folder| ["nvidia/cu13", "nvidia/cuda_nvrtc"].map(|wheel| folder.join(wheel)));
            let toolkits = toolkits.filter(|root| root.is_absolute()).flat_map(under);
            Box::new(toolkits.chain(within(PathBuf::new())).chain(wheels.flat_map(under)))
        }
    }
}

/// Where a Python finds its packages.
fn python_folders(python: &str) -> Vec<PathBuf> {
    let output = Command::new(python).args(["-X", "utf8", "-c", "import sys; print(*sys.path, sep='\\n')"]).output();
    let listed = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listed).lines().map(PathBuf::from).collect()
}

/// What NVRTC made.
pub(crate) struct Output {
    /// What the driver loads: a cubin, or PTX with its zero byte.
    pub image: Vec<u8>,
    pub ptx: String,
}

/// NVRTC, set for one architecture.
pub(crate) struct Compiler {
    pub nvrtc: Arc<Nvrtc>,
    /// `sm_N` gives a cubin, and `compute_N` only PTX.
    pub architecture: String,
}

impl Compiler {
    /// For a GPU of this compute capability (90 is 9.0), under a driver for this version of CUDA.
    pub fn for_gpu(capability: u32, driver: (u32, u32)) -> Result<Self> {
        let nearest = |nvrtc: &Nvrtc| nvrtc.architectures.iter().copied().filter(|&known| known <= capability).max();
        let nvrtc = Nvrtc::find(|nvrtc| {
            let (major, minor) = nvrtc.version;
            match nearest(nvrtc) {
                None => Err(format!("is version {major}.{minor}, which no longer compiles for sm_{capability}")),
                // A driver loads cubins of any minor version, but no PTX that is newer than itself.
                Some(known) if major > driver.0 || known != capability && nvrtc.version > driver => {
                    Err(format!("is version {major}.{minor}, too new for a driver of CUDA {}.{}", driver.0, driver.1))
                }
                Some(_) => Ok(()),
            }
        })?;
        let architecture = match nearest(&nvrtc) {
            Some(older) if older != capability => format!("compute_{older}"),
            _ => format!("sm_{capability}"),
        };
        Ok(Self { nvrtc, architecture })
    }

    /// For PTX of this compute capability, with no GPU or driver.
    pub fn for_ptx(capability: u32) -> Result<Self> {
        let nvrtc = Nvrtc::find(|nvrtc| match nvrtc.architectures.contains(&capability) {
            true => Ok(()),
            false => Err(format!("compiles for {:?}, not {capability}", nvrtc.architectures)),
        })?;
        Ok(Self { nvrtc, architecture: format!("compute_{capability}") })
    }

    /// An error has NVRTC's log.
    pub fn compile(&self, source: &str, options: &[&str]) -> Result<Output> {
        let text = |text: &str| CString::new(text).map_err(|_| Error::Config("CUDA C cannot hold a zero byte".into()));
        let architecture = format!("--gpu-architecture={}", self.architecture);
        let options: Vec<_> =
            [&*architecture].iter().chain(options).map(|option| text(option)).collect::<Result<_>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (nvrtc, source, mut program) = (&*self.nvrtc, text(source)?, ptr::null_mut());
        // SAFETY: every string ends in a zero byte, each result gets the room that NVRTC asks for, and the program is
        // not used after it is destroyed. NVRTC refuses a null program, and its descriptions are static.
        unsafe {
            let mut status =
                (nvrtc.create)(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, ptr::null(), ptr::null());
            if status == 0 {
                status = (nvrtc.compile)(program, pointers.len() as c_int, pointers.as_ptr());
            }
            let [log, ptx, cubin] = [nvrtc.log, nvrtc.ptx, nvrtc.cubin].map(|(get_size, get_bytes)| {
                let mut size = 0;
                get_size(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    get_bytes(program, bytes.as_mut_ptr());
                }
                bytes
            });
            (nvrtc.destroy)(&mut program);
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
            if status != 0 || ptx.len() <= 1 {
                let status = CStr::from_ptr((nvrtc.describe)(status)).to_string_lossy();
                return Err(Error::Internal(format!("NVRTC made no code ({status}):\n{}", text(&log).trim_end())));
            }
            Ok(Output { ptx: text(&ptx), image: if cubin.is_empty() { ptx } else { cubin } })
        }
    }
}
