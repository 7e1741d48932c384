//! A whole back end in two files, to start your own from. This one has the contract: memory, shaders and streams.
//! `interpreter.rs` runs kernels, where yours would generate code.

mod interpreter;

use std::{
    any::Any,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use umbel_plugin::{
    backend::{
        Backend, Binding, Buffer, Command, Compiled, Config, Device, DeviceInfo, DeviceKind, Error, Fault, Result,
        Shader, ShaderSource, Stream,
    },
    ir::{Gap, Kernel, Target},
};

umbel_plugin::export!(Example);

struct Example;

fn describe() -> DeviceInfo {
    let mut info = DeviceInfo::new("example", "a small interpreter", DeviceKind::Interpreter, 1);
    // The runtime refuses whatever is past a limit, so nothing below checks them.
    (info.limits.buffer_size, info.limits.binding_size) = (1 << 30, 1 << 30);
    info
}

impl Backend for Example {
    fn name(&self) -> &str {
        "example"
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(vec![describe()])
    }

    fn create_device(&self, selector: Option<&str>, config: &Config) -> Result<Arc<dyn Device>> {
        config.expect_only(&[])?;
        if let Some(selector) = selector {
            return Err(Error::Config(format!("there is no `example:{selector}`; the only such device is `example`")));
        }
        // The default target has images, maths and bounds checks lowered to plain operations. This adds warps.
        let mut target = Target::default();
        (target.gaps, target.warp_size) = (vec![Gap::Warps], Some(1));
        Ok(Arc::new(ExampleDevice { info: describe(), target }))
    }
}

struct ExampleDevice {
    info: DeviceInfo,
    target: Target,
}

impl Device for ExampleDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn target(&self) -> &Target {
        &self.target
    }

    /// Compiling takes no time here, so there is nothing to cache.
    fn fingerprint(&self) -> Option<String> {
        None
    }

    fn create_buffer(&self, size: u64) -> Result<Arc<dyn Buffer>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(|_| Error::OutOfMemory { bytes: size })?;
        bytes.resize(size as usize, 0);
        Ok(Arc::new(Memory(Mutex::new(bytes))))
    }

    /// Code is any bytes that `load` can make sense of. Here it is the IR's text.
    fn compile(&self, kernel: &Kernel, _with_listings: bool) -> Result<Compiled> {
        Ok(Compiled::new(kernel.to_string().into_bytes(), Vec::new()))
    }

    unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn Shader>> {
        let kernel = String::from_utf8_lossy(code).parse().map_err(|error| Error::Internal(format!("{error}")))?;
        Ok(Arc::new(Program { kernel, source }))
    }

    fn create_stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(Immediate::default()))
    }
}

/// Two streams may use different parts of one buffer at once.
struct Memory(Mutex<Vec<u8>>);

impl Buffer for Memory {}

struct Program {
    kernel: Kernel,
    source: Arc<ShaderSource>,
}

impl Shader for Program {
    fn source(&self) -> &Arc<ShaderSource> {
        &self.source
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn own<T: Any>(object: &dyn Any) -> &T {
    object.downcast_ref().expect("the runtime passes only this device's objects")
}

/// Some bytes of a buffer.
struct Span<'a>(&'a Memory, Range<usize>);

impl<'a> Span<'a> {
    fn of(binding: &Binding<'a>) -> Self {
        let Binding::Buffer(buffer, bytes) = binding else { unreachable!("this device makes no native images") };
        Self(own(&***buffer), bytes.start as usize..bytes.end as usize)
    }

    fn with<T>(&self, work: impl FnOnce(&mut [u8]) -> T) -> T {
        work(&mut lock(&self.0.0)[self.1.clone()])
    }
}

/// A stream that does each command as it comes, and keeps the first fault for the next wait.
#[derive(Default)]
struct Immediate(Mutex<Option<Fault>>);

impl Stream for Immediate {
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        for command in commands {
            match command {
                Command::Dispatch(dispatch) => {
                    if let Err(fault) = interpreter::run(own(&**dispatch.shader), dispatch) {
                        lock(&self.0).get_or_insert(fault);
                    }
                }
                Command::Write(to, bytes) => Span::of(to).with(|to| to.copy_from_slice(bytes)),
                Command::Copy { from, to } => {
                    // The two may be parts of one buffer.
                    let bytes = Span::of(from).with(|from| from.to_vec());
                    Span::of(to).with(|to| to.copy_from_slice(&bytes));
                }
                Command::Clear(to) => Span::of(to).with(|to| to.fill(0)),
            }
        }
        Ok(())
    }

    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Result<Option<Fault>> {
        Span::of(&from).with(|from| bytes.copy_from_slice(from));
        self.wait()
    }

    fn wait(&self) -> Result<Option<Fault>> {
        Ok(lock(&self.0).take())
    }
}
