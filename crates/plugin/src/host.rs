//! The program's side: a shared library as a back end.
//!
//! Every call into the plugin here rests on the same promise: it is trusted to keep to the ABI whose version it gave,
//! and it gets only its own live objects.

use std::{
    any::Any,
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use libloading::Library;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;
use umbel_backend::{
    Backend, Binding, Buffer, Command, Compiled, Config, Device, DeviceInfo, Error, Fault, Image, ImageShape, Order,
    Result, Shader, ShaderSource, Stream,
};
use umbel_ir::{ArgumentLayout, Kernel, Target, text};

use crate::{
    abi::{self, Functions, Object, Sink, Status},
    messages::{self, Failure, Info, Opened, Request, Shape, Source, decode, encode, misread},
};

/// A back end in a shared library. That is loaded when it is first asked for a device, and never unloaded, as it may
/// have started threads.
pub struct Plugin {
    name: String,
    path: PathBuf,
    exports: OnceLock<Result<Exports>>,
}

#[derive(Clone, Copy)]
struct Exports {
    list_devices: abi::ListDevices,
    create_device: abi::CreateDevice,
}

impl Plugin {
    /// The library at `path`, as the back end `name`.
    ///
    /// # Safety
    ///
    /// The library is sound to load, and if it gives this ABI's version, it keeps to the ABI and the contract.
    pub unsafe fn new(name: &str, path: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), path: path.into(), exports: OnceLock::new() }
    }

    /// The library's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn exports(&self) -> Result<Exports> {
        let unusable = |why| Error::Unavailable(format!("the plugin {} {why}", self.path.display()));
        self.exports.get_or_init(|| self.open().map_err(unusable)).clone()
    }

    fn open(&self) -> std::result::Result<Exports, String> {
        // The loader's own words are the error's source.
        let cause = |error: libloading::Error| std::error::Error::source(&error).unwrap_or(&error).to_string();
        let foreign = |symbol| format!("is no back end of Umbel's: it does not export `{symbol}`");
        // A bare name would be looked for in the system's folders.
        let path = std::path::absolute(&self.path).map_err(|error| format!("cannot be found: {error}"))?;
        // SAFETY: the promise of `new`. No other symbol is trusted before the version is.
        unsafe {
            let library = Library::new(path).map_err(|error| format!("cannot be loaded: {}", cause(error)))?;
            let library = &*Box::leak(Box::new(library));
            let version =
                library.get::<abi::AbiVersion>("umbel_abi_version").map_err(|_| foreign("umbel_abi_version"))?();
            if version != abi::VERSION {
                return Err(format!(
                    "is for version {version} of Umbel's plugin ABI, and this program has version {}; build both with \
                     one release of Umbel",
                    abi::VERSION
                ));
            }
            Ok(Exports {
                list_devices: *library.get("umbel_list_devices").map_err(|_| foreign("umbel_list_devices"))?,
                create_device: *library.get("create_device").map_err(|_| foreign("create_device"))?,
            })
        }
    }
}

/// Makes a call, and gives its reply. With none, nothing is allocated.
fn call(function: impl FnOnce(Sink<'_>) -> Status) -> Result<Vec<u8>> {
    let mut reply = Vec::new();
    match function(Sink::new(&mut reply)) {
        Status::DONE => Ok(reply),
        _ => Err(decode::<Failure>(&reply)?.into()),
    }
}

fn ask<T: DeserializeOwned>(function: impl FnOnce(Sink<'_>) -> Status) -> Result<T> {
    decode(&call(function)?)
}

fn fault(reply: Vec<u8>) -> Result<Option<Fault>> {
    (!reply.is_empty()).then(|| decode::<messages::Fault>(&reply)?.get()).transpose()
}

impl Backend for Plugin {
    fn name(&self) -> &str {
        &self.name
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let list_devices = self.exports()?.list_devices;
        // SAFETY: see the module.
        let devices: Vec<Info> = ask(|reply| unsafe { list_devices(reply) })?;
        Ok(devices.iter().map(|info| info.of_family(&self.name)).collect())
    }

    fn create_device(&self, selector: Option<&str>, config: &Config) -> Result<Arc<dyn Device>> {
        let create_device = self.exports()?.create_device;
        let request = encode(&Request { selector: selector.map(Into::into), options: config.0.clone() });
        let (mut object, mut functions) = (Object::NONE, std::ptr::null::<Functions>());
        // SAFETY: see the module. The table is static and starts with its size.
        let (reply, functions) = unsafe {
            let reply = call(|reply| create_device(request[..].into(), &mut object, &mut functions, reply))?;
            if functions.is_null() || object == Object::NONE || *functions.cast::<usize>() < size_of::<Functions>() {
                return Err(misread("`create_device` gave no device, or too few functions"));
            }
            (reply, &*functions)
        };
        let remote = Remote { object, functions };
        let Opened { info, target, fingerprint, saved_code_tags } = decode(&reply)?;
        let (info, target) = (info.of_family(&self.name), target.get()?);
        Ok(Arc::new(RemoteDevice { remote, info, target, fingerprint, saved_code_tags }))
    }
}

/// One of a plugin's objects.
struct Remote {
    object: Object,
    functions: &'static Functions,
}

// SAFETY: the ABI lets any thread use any object.
unsafe impl Send for Remote {}
// SAFETY: as above.
unsafe impl Sync for Remote {}

impl Drop for Remote {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe { (self.functions.release)(self.object) }
    }
}

impl Remote {
    fn handle(&self) -> Option<u64> {
        let mut handle = 0;
        // SAFETY: see the module.
        unsafe { (self.functions.native_handle)(self.object, &mut handle) }.then_some(handle)
    }

    /// Calls a function that may make an object.
    fn try_create(&self, function: impl FnOnce(&Functions, &mut Object, Sink<'_>) -> Status) -> Result<Option<Self>> {
        let mut object = Object::NONE;
        call(|reply| function(self.functions, &mut object, reply))?;
        Ok((object != Object::NONE).then(|| Self { object, functions: self.functions }))
    }

    fn create(&self, function: impl FnOnce(&Functions, &mut Object, Sink<'_>) -> Status) -> Result<Self> {
        self.try_create(function)?.ok_or_else(|| misread("a call gave no object"))
    }
}

impl Buffer for Remote {
    fn native_handle(&self) -> Option<u64> {
        self.handle()
    }
}

impl Image for Remote {
    fn native_handle(&self) -> Option<u64> {
        self.handle()
    }
}

struct RemoteShader {
    remote: Remote,
    source: Arc<ShaderSource>,
}

impl Shader for RemoteShader {
    fn source(&self) -> &Arc<ShaderSource> {
        &self.source
    }
}

struct RemoteDevice {
    remote: Remote,
    info: DeviceInfo,
    target: Target,
    fingerprint: Option<String>,
    saved_code_tags: Vec<String>,
}

/// A listing's name lives for ever. A back end has a handful.
fn intern(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(&*name).copied().unwrap_or_else(|| name.leak());
    names.insert(name);
    name
}

impl Device for RemoteDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    fn fingerprint(&self) -> Option<String> {
        self.fingerprint.clone()
    }

    fn saved_code_tags(&self) -> Vec<String> {
        self.saved_code_tags.clone()
    }

    fn create_buffer(&self, size: u64) -> Result<Arc<dyn Buffer>> {
        let device = self.remote.object;
        // SAFETY: see the module.
        Ok(Arc::new(self.remote.create(|f, result, reply| unsafe { (f.create_buffer)(device, size, result, reply) })?))
    }

    unsafe fn wrap_host_memory(&self, address: usize, size: usize) -> Result<Option<Arc<dyn Buffer>>> {
        // SAFETY: see the module; and the caller's promise.
        let buffer = self.remote.try_create(|f, result, reply| unsafe {
            (f.wrap_host_memory)(self.remote.object, address, size, result, reply)
        })?;
        Ok(buffer.map(|buffer| Arc::new(buffer) as _))
    }

    unsafe fn wrap_device_memory(&self, address: u64, size: u64) -> Result<Arc<dyn Buffer>> {
        // SAFETY: see the module; and the caller's promise.
        let buffer = self.remote.create(|f, result, reply| unsafe {
            (f.wrap_device_memory)(self.remote.object, address, size, result, reply)
        })?;
        Ok(Arc::new(buffer))
    }

    fn create_image(&self, shape: ImageShape) -> Result<Option<Arc<dyn Image>>> {
        let shape = encode(&Shape::of(shape));
        // SAFETY: see the module.
        let image = self.remote.try_create(|f, result, reply| unsafe {
            (f.create_image)(self.remote.object, shape[..].into(), result, reply)
        })?;
        Ok(image.map(|image| Arc::new(image) as _))
    }

    fn compile(&self, kernel: &Kernel, with_listings: bool) -> Result<Compiled> {
        let (Remote { object, functions }, mut code) = (&self.remote, Vec::new());
        let (text, argument_size) = (text::to_stored(kernel), ArgumentLayout::of(&kernel.params).size);
        // SAFETY: see the module.
        let listings: Vec<(String, String)> = ask(|reply| unsafe {
            (functions.compile)(
                *object,
                text.as_bytes().into(),
                argument_size,
                with_listings,
                Sink::new(&mut code),
                reply,
            )
        })?;
        Ok(Compiled::new(code, listings.into_iter().map(|(name, text)| (intern(name), text)).collect()))
    }

    unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn Shader>> {
        let message = encode(&Source::of(&source));
        // SAFETY: see the module; and the caller's promise.
        let remote = self.remote.create(|f, result, reply| unsafe {
            (f.load)(self.remote.object, code.into(), message[..].into(), result, reply)
        })?;
        Ok(Arc::new(RemoteShader { remote, source }))
    }

    fn create_stream(&self) -> Result<Box<dyn Stream>> {
        let device = self.remote.object;
        // SAFETY: see the module.
        Ok(Box::new(self.remote.create(|f, result, reply| unsafe { (f.create_stream)(device, result, reply) })?))
    }

    fn native_handle(&self) -> Option<u64> {
        self.remote.handle()
    }
}

fn own<T: Any>(object: &dyn Any) -> Result<&T> {
    object.downcast_ref().ok_or_else(|| Error::Internal("a plugin was given another back end's object".into()))
}

fn binding(binding: &Binding<'_>) -> Result<abi::Binding> {
    let (resource, bytes): (&Remote, _) = match binding {
        Binding::Buffer(buffer, bytes) => (own(&***buffer)?, bytes.clone()),
        Binding::Image(image) => (own(&***image)?, 0..0),
    };
    Ok(abi::Binding { resource: resource.object, start: bytes.start, end: bytes.end })
}

/// Makes a call with the C form of a command.
fn send(command: &Command<'_>, function: impl FnOnce(abi::Command<'_>, Sink<'_>) -> Status) -> Result<()> {
    let (mut size, mut shader, mut bindings) = ([0; 3], Object::NONE, SmallVec::<[abi::Binding; 16]>::new());
    let mut bind = |ours: &Binding<'_>| binding(ours).map(|theirs| bindings.push(theirs));
    let (kind, bytes): (_, &[u8]) = match command {
        Command::Dispatch(dispatch) => {
            (size, shader) = (dispatch.size, own::<RemoteShader>(&**dispatch.shader)?.remote.object);
            dispatch.bindings.iter().try_for_each(bind).map(|()| (abi::Command::DISPATCH, dispatch.arguments))?
        }
        Command::Write(to, bytes) => bind(to).map(|()| (abi::Command::WRITE, *bytes))?,
        Command::Copy { from, to } => bind(to).and(bind(from)).map(|()| (abi::Command::COPY, &[][..]))?,
        Command::Clear(to) => bind(to).map(|()| (abi::Command::CLEAR, &[][..]))?,
    };
    let command = abi::Command { kind, size, shader, bytes: bytes.into(), bindings: bindings[..].into() };
    call(|reply| function(command, reply)).map(drop)
}

impl Stream for Remote {
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        commands.iter().try_for_each(|command| {
            // SAFETY: see the module; and the caller's promise.
            send(command, |command, reply| unsafe { (self.functions.submit)(self.object, [command][..].into(), reply) })
        })
    }

    unsafe fn schedule(&self, command: &Command<'_>, order: Order<'_>) -> Result<bool> {
        let (order, mut open) =
            (abi::Order { index: order.index, layer: order.layer, after: order.after.into() }, false);
        // SAFETY: see the module; and the caller's promise.
        send(command, |command, reply| unsafe {
            (self.functions.schedule)(self.object, &command, &order, &mut open, reply)
        })?;
        Ok(open)
    }

    fn is_idle(&self) -> bool {
        // SAFETY: see the module.
        unsafe { (self.functions.is_idle)(self.object) }
    }

    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Result<Option<Fault>> {
        let from = binding(&from)?;
        // SAFETY: see the module; and the caller's promise.
        fault(call(|reply| unsafe {
            (self.functions.read)(self.object, &from, bytes.as_mut_ptr(), bytes.len(), reply)
        })?)
    }

    fn wait(&self) -> Result<Option<Fault>> {
        // SAFETY: see the module.
        fault(call(|reply| unsafe { (self.functions.wait)(self.object, reply) })?)
    }

    fn cancel(&self) -> Result<()> {
        // SAFETY: see the module.
        call(|reply| unsafe { (self.functions.cancel)(self.object, reply) }).map(drop)
    }

    fn native_handle(&self) -> Option<u64> {
        self.handle()
    }
}
