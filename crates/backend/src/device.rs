//! Back ends, devices and what they own.

use std::{any::Any, collections::BTreeMap, str::FromStr, sync::Arc};

use umbel_ir::{Format, Kernel, Message, Param, Position, Target};

use crate::{Compiler, DeviceInfo, Error, Result, Stage, Stream, Swapchain, Window};

/// A back end's own options, as text by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config(pub BTreeMap<String, String>);

impl Config {
    /// Refuses any option that is not one of `known` or `validate`, which the runtime sets to `true` for every back
    /// end when validation is on.
    pub fn expect_only(&self, known: &[&str]) -> Result<()> {
        match self.0.keys().find(|key| *key != "validate" && !known.contains(&key.as_str())) {
            Some(key) => Err(Error::Config(format!("this device has no option `{key}`; it has {known:?}"))),
            None => Ok(()),
        }
    }

    /// The value of an option, if it is set.
    pub fn get<T: FromStr<Err: std::fmt::Display>>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            text.parse().map_err(|error| Error::Config(format!("option `{key}` cannot be `{text}`: {error}")))
        };
        self.0.get(key).map(parse).transpose()
    }
}

/// A family of devices.
pub trait Backend: Send + Sync {
    /// The part of a device's name before any colon.
    fn name(&self) -> &str;

    /// The devices on this machine that can compile and run kernels: at least one, or why there is none.
    fn devices(&self) -> Result<Vec<DeviceInfo>>;

    /// Opens a device. `selector` is the part of its name after the colon.
    fn create_device(&self, selector: Option<&str>, config: &Config) -> Result<Arc<dyn Device>>;

    /// The compilers that a target's name stands for, the best for this machine first. `selector` is the part of the
    /// name after the colon. By default a target is a device of this machine.
    fn compilers(&self, selector: Option<&str>) -> Result<Vec<Box<dyn Compiler>>> {
        Ok(vec![Box::new(self.create_device(selector, &Config::default())?)])
    }
}

/// Device memory.
pub trait Buffer: Any + Send + Sync {
    /// The platform's own handle or address.
    fn native_handle(&self) -> Option<u64> {
        None
    }
}

/// An image of the platform's own kind.
pub trait Image: Any + Send + Sync {
    /// The platform's own handle.
    fn native_handle(&self) -> Option<u64> {
        None
    }
}

/// A kernel that is ready to run.
pub trait Shader: Any + Send + Sync {
    /// What it was loaded with.
    fn source(&self) -> &Arc<ShaderSource>;
}

/// What is known of a shader without compiling it. It comes back with each fault, to name the user's line.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShaderSource {
    /// The kernel's name.
    pub name: String,
    /// Its parameters.
    pub params: Vec<Param>,
    /// What its panics say.
    pub messages: Vec<Message>,
    /// The position of each site.
    pub positions: Vec<Position>,
    /// For each axis of a dispatch as the back end sees it, the user's axis.
    pub axes: [u8; 3],
}

impl ShaderSource {
    /// That of a kernel which was lowered with these axes.
    pub fn new(kernel: &Kernel, axes: [u8; 3]) -> Self {
        let (messages, positions) = (kernel.messages.clone(), kernel.positions.clone());
        Self { name: kernel.name().into(), params: kernel.params.clone(), messages, positions, axes }
    }
}

/// The size and format of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    /// How pixels are stored.
    pub format: Format,
    /// The number of axes, 2 or 3.
    pub rank: u8,
    /// Width, height and depth.
    pub extent: [u32; 3],
}

/// The result of compiling a kernel.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Compiled {
    /// What [`Device::load`] takes, in this process or another.
    pub code: Vec<u8>,
    /// If they were asked for, the stages on the way: a file extension and the text.
    pub listings: Vec<(&'static str, String)>,
}

impl Compiled {
    /// A result with these fields.
    pub fn new(code: Vec<u8>, listings: Vec<(&'static str, String)>) -> Self {
        Self { code, listings }
    }

    /// Its listings.
    pub fn into_stages(self) -> Vec<Stage> {
        self.listings.into_iter().map(|(name, text)| Stage::new(name, text)).collect()
    }
}

/// One open device.
pub trait Device: Any + Send + Sync {
    /// Its description.
    fn info(&self) -> &DeviceInfo;

    /// How kernels are lowered for it.
    fn target(&self) -> &Target;

    /// All that [`compile`](Self::compile) depends on besides the kernel, with a hash of the back end's own source.
    /// `None` keeps its code out of the cache.
    fn fingerprint(&self) -> Option<String>;

    /// The [tags](Compiler::tag) of the code from other machines that it can load, the fastest first.
    fn saved_code_tags(&self) -> Vec<String> {
        Vec::new()
    }

    /// `size` bytes of zeros, aligned for any element and ready for every stream. `size` may be 0.
    fn create_buffer(&self, size: u64) -> Result<Arc<dyn Buffer>>;

    /// A buffer over the host's memory, or `None` if kernels cannot use those bytes where they are.
    ///
    /// # Safety
    ///
    /// The bytes are initialised, aligned for their elements, and left to the buffer while a command uses it.
    unsafe fn wrap_host_memory(&self, _address: usize, _size: usize) -> Result<Option<Arc<dyn Buffer>>> {
        Ok(None)
    }

    /// A buffer over memory that another library allocated on the device.
    ///
    /// # Safety
    ///
    /// As for [`wrap_host_memory`](Self::wrap_host_memory), and the address is one of this device's.
    unsafe fn wrap_device_memory(&self, _address: u64, _size: u64) -> Result<Arc<dyn Buffer>> {
        Err(Error::unsupported("this device's memory has no addresses to wrap"))
    }

    /// An image of zeros. With `None` the runtime packs the rows in a buffer, and kernels are lowered to match.
    fn create_image(&self, _shape: ImageShape) -> Result<Option<Arc<dyn Image>>> {
        Ok(None)
    }

    /// Compiles a verified kernel that was lowered for this device's target.
    fn compile(&self, kernel: &Kernel, with_listings: bool) -> Result<Compiled>;

    /// Makes compiled code ready to run.
    ///
    /// # Safety
    ///
    /// `code` came from `compile`, on a device with this fingerprint or from a compiler with one of its tags, of a
    /// kernel that `source` describes.
    unsafe fn load(&self, code: &[u8], source: Arc<ShaderSource>) -> Result<Arc<dyn Shader>>;

    /// A new stream.
    fn create_stream(&self) -> Result<Box<dyn Stream>>;

    /// A way to show frames in a window. With `None` the device cannot, and they are copied through the host.
    fn create_swapchain(&self, _window: Arc<dyn Window>) -> Result<Option<Box<dyn Swapchain>>> {
        Ok(None)
    }

    /// The platform's own handle.
    fn native_handle(&self) -> Option<u64> {
        None
    }
}
