//! Turns the text of an LLVM module into machine code.

mod api;
mod locate;
mod search;

use std::{
    ffi::{CStr, CString, c_char, c_int},
    iter,
    num::NonZero,
    ptr::null_mut,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use umbel_backend::{Error, Result};

use self::api::{Api, Ref};
pub(crate) use self::locate::locate;
pub use self::locate::set_llvm_folder;
use crate::isa::Isa;

/// Umbel's own passes have done the rest. `instcombine` would also undo the choice of mask types.
const PASSES: &CStr = c"function(mem2reg,early-cse,instsimplify,adce,simplifycfg<no-speculate-blocks>,sink)";

/// What [`compile`] makes.
#[derive(Clone, Copy)]
pub(crate) enum Output {
    Assembly = 0,
    Object = 1,
}

/// Calls a function of LLVM's on an object when it goes out of scope.
struct Owned(Ref, unsafe extern "C" fn(Ref));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the object came with the function that frees it, and nothing else does.
        unsafe { (self.1)(self.0) }
    }
}

/// Loads LLVM if it is not loaded yet, and returns its name for this processor.
pub(crate) fn host_processor() -> Result<String> {
    let api = Api::get()?;
    // SAFETY: the string is LLVM's to free.
    Ok(unsafe { take((api.host_processor)(), api.dispose_message) })
}

/// As [`compile`] for each module, with up to one thread for each core.
pub(crate) fn compile_all(texts: &[String], isa: Isa, output: Output) -> Result<Vec<(Vec<u8>, String)>> {
    const STACK_SIZE: usize = 64 << 20;
    let (results, taken) = (texts.iter().map(|_| OnceLock::new()).collect::<Vec<_>>(), AtomicUsize::new(0));
    let serve = || {
        let indices = iter::repeat_with(|| taken.fetch_add(1, Ordering::Relaxed)).take_while(|&at| at < texts.len());
        indices.for_each(|at| drop(results[at].set(compile(&texts[at], isa, output))));
    };
    let cores = if texts.len() > 1 { thread::available_parallelism().map_or(1, NonZero::get) } else { 1 };
    thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        for _ in 1..cores.min(texts.len()) {
            let _ = thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, serve);
        }
        serve();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// Returns the output, and with [`Output::Assembly`] the module after LLVM's passes.
fn compile(text: &str, isa: Isa, output: Output) -> Result<(Vec<u8>, String)> {
    const OPTIMISE: c_int = 2;
    const POSITION_INDEPENDENT: c_int = 2;
    const SMALL_CODE_MODEL: c_int = 3;
    const RETURN_STATUS: c_int = 2;
    let api = Api::get()?;
    let (processor, features) = isa.processor();
    let [triple, processor, features] =
        [isa.triple(), processor, features].map(|text| CString::new(text).unwrap_or_default());
    let (mut target, mut module, mut code, mut message) = (null_mut(), null_mut(), null_mut(), null_mut());

    // SAFETY: every object is made here, used by this thread alone, and freed once, before the context that owns the
    // module. Parsing takes over the text's buffer. The module is verified before anything relies on it.
    unsafe {
        let failure =
            |step, message| Error::Internal(format!("LLVM could not {step}: {}", take(message, api.dispose_message)));
        if (api.find_target)(triple.as_ptr(), &mut target, &mut message) != 0 {
            return Err(failure("find the processor", message));
        }
        let machine = (api.create_machine)(
            target,
            triple.as_ptr(),
            processor.as_ptr(),
            features.as_ptr(),
            OPTIMISE,
            POSITION_INDEPENDENT,
            SMALL_CODE_MODEL,
        );
        let machine = Owned(machine, api.dispose_machine);
        let context = Owned((api.create_context)(), api.dispose_context);
        let buffer = (api.create_buffer)(text.as_ptr().cast(), text.len(), c"kernel".as_ptr());
        if (api.parse)(context.0, buffer, &mut module, &mut message) != 0 {
            return Err(failure("parse the kernel", message));
        }
        if (api.verify)(module, RETURN_STATUS, &mut message) != 0 {
            return Err(failure("verify the kernel", message));
        }
        take(message, api.dispose_message);
        let layout = Owned((api.create_layout)(machine.0), api.dispose_layout);
        (api.set_layout)(module, layout.0);
        let options = Owned((api.create_options)(), api.dispose_options);
        let error = (api.run_passes)(module, PASSES.as_ptr(), machine.0, options.0);
        if !error.is_null() {
            let cause = take((api.error_message)(error), api.dispose_error_message);
            return Err(Error::Internal(format!("LLVM could not optimise the kernel: {cause}")));
        }
        let listing = match output {
            Output::Assembly => take((api.print)(module), api.dispose_message),
            Output::Object => String::new(),
        };
        if (api.emit)(machine.0, module, output as c_int, &mut message, &mut code) != 0 {
            return Err(failure("generate code", message));
        }
        let code = Owned(code, api.dispose_buffer);
        Ok((std::slice::from_raw_parts((api.buffer_start)(code.0), (api.buffer_size)(code.0)).to_vec(), listing))
    }
}

/// Copies and frees one of LLVM's strings.
///
/// # Safety
///
/// `text` is null, or a string that `dispose` frees.
unsafe fn take(text: *mut c_char, dispose: unsafe extern "C" fn(*mut c_char)) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
        dispose(text);
        copy
    }
}
