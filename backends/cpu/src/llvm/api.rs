//! The few functions of LLVM's C API that Umbel calls, from a library opened at run time.

use std::{
    ffi::{c_char, c_int, c_uint, c_void},
    path::Path,
    sync::{Mutex, OnceLock, PoisonError},
};

use libloading::Library;
use umbel_backend::{Error, Result};

use super::{
    locate::{advice, locate},
    search::OLDEST,
};

/// Any of LLVM's opaque objects.
pub(super) type Ref = *mut c_void;
type Text = *const c_char;
type Message = *mut *mut c_char;

macro_rules! api {
    ($($field:ident = $symbol:literal($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Api {
            $(pub $field: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            fn bind(library: Library) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: each type is that of the declaration in LLVM's C headers, and the library stays open.
                unsafe { Ok(Self { $($field: *library.get($symbol)?,)* _library: library }) }
            }
        }
    };
}

api! {
    version = "LLVMGetVersion"(*mut c_uint, *mut c_uint, *mut c_uint);
    host_processor = "LLVMGetHostCPUName"() -> *mut c_char;
    dispose_message = "LLVMDisposeMessage"(*mut c_char);
    create_context = "LLVMContextCreate"() -> Ref;
    dispose_context = "LLVMContextDispose"(Ref);
    create_buffer = "LLVMCreateMemoryBufferWithMemoryRangeCopy"(Text, usize, Text) -> Ref;
    buffer_start = "LLVMGetBufferStart"(Ref) -> *const u8;
    buffer_size = "LLVMGetBufferSize"(Ref) -> usize;
    dispose_buffer = "LLVMDisposeMemoryBuffer"(Ref);
    parse = "LLVMParseIRInContext"(Ref, Ref, *mut Ref, Message) -> c_int;
    verify = "LLVMVerifyModule"(Ref, c_int, Message) -> c_int;
    print = "LLVMPrintModuleToString"(Ref) -> *mut c_char;
    find_target = "LLVMGetTargetFromTriple"(Text, *mut Ref, Message) -> c_int;
    create_machine = "LLVMCreateTargetMachine"(Ref, Text, Text, Text, c_int, c_int, c_int) -> Ref;
    dispose_machine = "LLVMDisposeTargetMachine"(Ref);
    create_layout = "LLVMCreateTargetDataLayout"(Ref) -> Ref;
    set_layout = "LLVMSetModuleDataLayout"(Ref, Ref);
    dispose_layout = "LLVMDisposeTargetData"(Ref);
    create_options = "LLVMCreatePassBuilderOptions"() -> Ref;
    dispose_options = "LLVMDisposePassBuilderOptions"(Ref);
    run_passes = "LLVMRunPasses"(Ref, Text, Ref, Ref) -> Ref;
    error_message = "LLVMGetErrorMessage"(Ref) -> *mut c_char;
    dispose_error_message = "LLVMDisposeErrorMessage"(*mut c_char);
    emit = "LLVMTargetMachineEmitToMemoryBuffer"(Ref, Ref, c_int, Message, *mut Ref) -> c_int;
}

impl Api {
    /// Opens the library on first use, and keeps it for the life of the process.
    pub fn get() -> Result<&'static Api> {
        static API: OnceLock<Api> = OnceLock::new();
        static OPENING: Mutex<()> = Mutex::new(());
        let _opening = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(api) = API.get() {
            return Ok(api);
        }
        let path = locate()?;
        let unusable =
            |cause| Error::Unavailable(format!("{} is no usable LLVM ({cause}): {}", path.display(), advice()));
        let api = Self::open(&path).map_err(unusable)?;
        Ok(API.get_or_init(|| api))
    }

    /// The symbols stay private to this handle, as another LLVM may be in the process.
    fn open(path: &Path) -> std::result::Result<Api, String> {
        let explain = |error: libloading::Error| {
            std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
        };
        // SAFETY: the user chose this library or installed it as LLVM, whose initialisers are sound.
        let api = Self::bind(unsafe { Library::new(path) }.map_err(explain)?).map_err(explain)?;
        let (mut major, mut minor, mut patch) = (0, 0, 0);
        // SAFETY: three valid pointers.
        unsafe { (api.version)(&mut major, &mut minor, &mut patch) };
        if major < OLDEST {
            return Err(format!("it is version {major}"));
        }
        for target in ["X86", "AArch64"] {
            for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"] {
                let name = format!("LLVMInitialize{target}{part}");
                // SAFETY: these take and return nothing, and the caller's lock keeps other threads out.
                unsafe { api._library.get::<unsafe extern "C" fn()>(name.as_str()).into_iter().for_each(|run| run()) };
            }
        }
        Ok(api)
    }
}
