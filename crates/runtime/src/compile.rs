//! The way from traced IR to a loaded shader: verify, look in the cache, lower, compile, load.

use std::{fs, num::NonZero, panic::resume_unwind, path::Path, sync::Arc, thread};

use parking_lot::Mutex;
use umbel_backend::{self as backend, ShaderSource};
use umbel_ir::{Kernel, Site, Target};
use umbel_lower::Lowered;

use crate::{
    Device, DeviceInfo, Error, Result,
    cache::{Entry, Key},
    limits,
};

/// Passes and code generators recurse over regions, and the caller's stack may be small. Only the pages that are
/// touched cost anything.
const STACK_SIZE: usize = 256 << 20;

/// Runs `work` on a stack that holds the deepest kernel that verifies.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("umbel-compile".into()).stack_size(STACK_SIZE);
        let thread = builder.spawn_scoped(scope, work).map_err(|_| Error::OutOfMemory { bytes: STACK_SIZE as u64 })?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Runs `work` on each item, with up to one thread for each core. An error is that of the first item to have one.
pub(crate) fn in_parallel<I: Send, T: Send>(items: Vec<I>, work: impl Fn(I) -> Result<T> + Sync) -> Result<Vec<T>> {
    let threads = items.len().min(thread::available_parallelism().map_or(1, NonZero::get));
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || queue.lock().next();
    let serve = || std::iter::from_fn(next).for_each(|(item, result)| *result = Some(work(item)));
    thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, serve)));
        serve();
    });
    drop(queue);
    results.into_iter().flatten().collect()
}

fn position(kernel: &Kernel, site: Site) -> Option<Box<crate::Position>> {
    kernel.positions.get(site.index()).or(kernel.positions.first()).cloned().map(Box::new)
}

pub(crate) fn mistake(kernel: &Kernel, site: Site, message: &str) -> Error {
    let message = format!("kernel `{}`: {message}", kernel.name());
    match position(kernel, site) {
        Some(position) => Error::Compile { message, position },
        None => Error::Invalid(message),
    }
}

pub(crate) fn verify(kernel: &Kernel) -> Result<()> {
    umbel_ir::verify(kernel).map_err(|error| mistake(kernel, error.site, &error.message))
}

/// Lowers a verified kernel for the device, and checks the limits that only then can be.
pub(crate) fn lower(device: &Device, kernel: &Kernel) -> Result<Lowered> {
    lower_for(device.info(), device.0.backend.target(), kernel)
}

/// As [`lower`], for a device that need not be open.
pub(crate) fn lower_for(info: &DeviceInfo, target: &Target, kernel: &Kernel) -> Result<Lowered> {
    let lowered = umbel_lower::lower(kernel, target).map_err(|error| mistake(kernel, error.site, &error.message))?;
    limits::check_locals(info, &lowered.kernel)?;
    Ok(lowered)
}

/// Verifies a traced kernel, lowers it for a target that needs no device, and calls `export` with the result and with
/// the user's axis for each of the result's.
pub fn with_lowered<T: Send>(
    kernel: &Kernel,
    target: &Target,
    export: impl FnOnce(&Kernel, [u8; 3]) -> backend::Result<T> + Send,
) -> Result<T> {
    on_large_stack(|| {
        verify(kernel)?;
        let lowered =
            umbel_lower::lower(kernel, target).map_err(|error| mistake(kernel, error.site, &error.message))?;
        Ok(export(&lowered.kernel, lowered.axes)?)
    })
}

/// A back end's error about a kernel, with the user's line.
pub(crate) fn refusal(kernel: &Kernel, error: backend::Error) -> Error {
    match error {
        backend::Error::Unsupported { message, site } => Error::Unsupported {
            message: format!("kernel `{}`: {message}", kernel.name()),
            position: position(kernel, site.unwrap_or_default()),
        },
        other => other.into(),
    }
}

/// # Safety
///
/// The entry was compiled from this kernel, or from a variant of it that assumes less, and the device can load it.
pub(crate) unsafe fn load(
    device: &Device,
    kernel: &Kernel,
    entry: &Entry,
) -> backend::Result<Arc<dyn backend::Shader>> {
    let mut source = ShaderSource::new(kernel, entry.axes);
    source.params = kernel.bound_params();
    // SAFETY: the caller's promise.
    unsafe { device.0.backend.load(&entry.code, Arc::new(source)) }
}

/// The shader for a verified kernel whose parameters are fitted to its arguments.
pub(crate) fn build(device: &Device, kernel: &Kernel) -> Result<Arc<dyn backend::Shader>> {
    let (backend, settings) = (&device.0.backend, &device.0.settings);
    // SAFETY: the code was compiled from this kernel, either just now or for a checksummed entry whose key covers the
    // kernel and the device's fingerprint.
    let load = |entry: &Entry| unsafe { load(device, kernel, entry) };
    let refusal = |error| refusal(kernel, error);
    let fingerprint = backend.fingerprint();
    let key = || {
        let compiler = (env!("CARGO_PKG_VERSION"), umbel_ir::SOURCE_HASH, umbel_lower::SOURCE_HASH);
        Key::of((compiler, &fingerprint, backend.target(), backend.info().limits.local_size, kernel))
    };
    let cache = settings.cache.as_ref().filter(|_| fingerprint.is_some()).map(|cache| (cache, key()));
    let dump = settings.dump.as_deref().map(|folder| Dump::new(folder, kernel.name(), key()));

    // An entry that no longer loads, as after a driver's update, is compiled again.
    if let Some((cache, key)) = cache.filter(|_| dump.is_none())
        && let Some(shader) = cache.get(key).and_then(|entry| load(&entry).ok())
    {
        return Ok(shader);
    }
    dump.iter().try_for_each(|dump| dump.write("traced.ir", &kernel.to_string()))?;
    let lowered = lower(device, kernel)?;
    dump.iter().try_for_each(|dump| dump.write("lowered.ir", &lowered.kernel.to_string()))?;
    let compiled = backend.compile(&lowered.kernel, dump.is_some()).map_err(refusal)?;
    for (extension, text) in &compiled.listings {
        dump.iter().try_for_each(|dump| dump.write(extension, text))?;
    }
    let entry = Entry { axes: lowered.axes, code: compiled.code };
    let shader = load(&entry).map_err(refusal)?;
    if let Some((cache, key)) = cache {
        // A cache that is full or read-only costs only the next compile.
        let _ = cache.put(key, &entry);
    }
    Ok(shader)
}

/// Writes the stages of one variant of one kernel.
struct Dump<'a> {
    folder: &'a Path,
    stem: String,
}

impl<'a> Dump<'a> {
    fn new(folder: &'a Path, kernel: &str, key: Key) -> Self {
        let name: String = kernel.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(64).collect();
        Self { folder, stem: format!("{name}-{}", &key.hex()[..8]) }
    }

    fn write(&self, extension: &str, text: &str) -> Result<()> {
        let path = self.folder.join(format!("{}.{extension}", self.stem));
        fs::create_dir_all(self.folder)
            .and_then(|()| fs::write(&path, text))
            .map_err(|error| Error::file(path, format!("cannot dump the kernel: {error}")))
    }
}
