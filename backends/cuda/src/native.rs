//! Kernels that the user wrote in CUDA C or PTX.

use std::{ffi::CString, ffi::c_void, ptr, sync::Arc};

use cudarc::driver::sys::CUfunction_attribute as Attribute;
use umbel_backend::{Binding, Device, Error, Result};

use crate::{
    CudaDevice, CudaStream,
    memory::use_binding,
    nvrtc::Compiler,
    shader::{Function, MAX_BLOCK, MAX_GRID, Module, fits},
};

/// The shape of one launch of a [`NativeKernel`].
#[derive(Clone, Copy, Debug)]
pub struct NativeLaunch {
    /// The blocks on each axis. With a 0, nothing runs.
    pub grid: [u32; 3],
    /// The threads of a block on each axis.
    pub block: [u32; 3],
    /// The bytes of `extern __shared__` memory in a block.
    pub shared_bytes: u32,
}

/// One argument of a [`NativeKernel`].
pub enum NativeArgument<'a> {
    /// The bytes of a value.
    Value(&'a [u8]),
    /// A pointer to the start of a range of a buffer.
    Pointer(Binding<'a>),
}

/// CUDA C as PTX for a compute capability (90 is 9.0). It needs only NVRTC.
pub fn native_ptx(source: &str, options: &[&str], capability: u32) -> Result<String> {
    Ok(Compiler::for_ptx(capability)?.compile(source, options).map_err(blame_the_code)?.ptx)
}

/// When a compiler refuses the user's own code, that is no bug of Umbel's.
fn blame_the_code(error: Error) -> Error {
    if let Error::Internal(message) = error { Error::Config(message) } else { error }
}

/// An entry point of the user's own CUDA C or PTX.
pub struct NativeKernel {
    name: String,
    function: Function,
    max_threads: u32,
    max_shared: u32,
    module: Module,
}

impl NativeKernel {
    /// The `extern "C" __global__` function `name`, compiled with NVRTC's defaults and then `options`.
    pub fn from_source(device: &CudaDevice, source: &str, name: &str, options: &[&str]) -> Result<Self> {
        let image = device.compiler()?.compile(source, options).map_err(blame_the_code)?.image;
        // SAFETY: NVRTC has just made it.
        Self::new(device, unsafe { Module::load(&device.pool.context, &image)? }, name)
    }

    /// The `.entry` called `name`.
    pub fn from_ptx(device: &CudaDevice, ptx: &str, name: &str) -> Result<Self> {
        // The driver tells text from its binary formats by how they start, so the text starts with a line of ours.
        let text = CString::new(format!("/* PTX */ {ptx}"));
        let text = text.map_err(|_| Error::Config("PTX cannot hold a zero byte".into()))?;
        // SAFETY: it is text that ends in a zero byte.
        Self::new(
            device,
            unsafe { Module::load(&device.pool.context, text.as_bytes_with_nul()) }.map_err(blame_the_code)?,
            name,
        )
    }

    fn new(device: &CudaDevice, module: Module, name: &str) -> Result<Self> {
        let _current = module.context.enter()?;
        let function = module.function(name)?.ok_or_else(|| {
            Error::Config(format!("the code has no kernel {name:?}; in CUDA C, declare it `extern \"C\" __global__`"))
        })?;
        let max_threads = function.attribute(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        let fixed_shared = function.attribute(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        let max_shared = device.info().limits.shared_size.saturating_sub(fixed_shared);
        function.allow_shared(max_shared)?;
        Ok(Self { name: name.into(), function, max_threads, max_shared, module })
    }

    /// Queues a launch. Its buffers and the kernel may be dropped at once.
    ///
    /// # Safety
    ///
    /// The arguments match the kernel's parameters in number and size, and with them it touches only memory that it
    /// may. The bindings are as [`Stream::submit`](umbel_backend::Stream::submit) needs them.
    pub unsafe fn launch(
        &self,
        stream: &CudaStream,
        shape: NativeLaunch,
        arguments: &[NativeArgument<'_>],
    ) -> Result<()> {
        let Self { name, max_threads, max_shared, .. } = self;
        let NativeLaunch { grid, block, shared_bytes } = shape;
        let refuse = |reason: String| Err(Error::unsupported(format!("native kernel `{name}` {reason}")));
        if !Arc::ptr_eq(&stream.queue.context, &self.module.context) {
            return refuse("was loaded on another device than this stream's".into());
        } else if !fits(block, *max_threads) {
            return refuse(format!("takes 1 to {max_threads} threads in a block within {MAX_BLOCK:?}, not {block:?}"));
        } else if (0..3).any(|axis| grid[axis] > MAX_GRID[axis]) {
            return refuse(format!("takes a grid within {MAX_GRID:?}, not {grid:?}"));
        } else if shared_bytes > *max_shared {
            return refuse(format!("has room for {max_shared} bytes of shared memory, not {shared_bytes}"));
        } else if grid.contains(&0) {
            return Ok(());
        }
        let _current = self.module.context.enter()?;
        stream.join()?;
        self.module.users.add(&stream.queue);
        let address = |argument: &NativeArgument<'_>| match argument {
            NativeArgument::Value(_) => Ok(0),
            NativeArgument::Pointer(binding) => Ok(use_binding(binding, &stream.queue)?.0),
        };
        let addresses: Vec<u64> = arguments.iter().map(address).collect::<Result<_>>()?;
        let parameter = |(argument, address): (&NativeArgument<'_>, &u64)| match argument {
            NativeArgument::Value(bytes) => bytes.as_ptr().cast_mut().cast(),
            NativeArgument::Pointer(_) => ptr::from_ref(address).cast_mut().cast(),
        };
        let mut parameters: Vec<*mut c_void> = arguments.iter().zip(&addresses).map(parameter).collect();
        // SAFETY: the caller's promise.
        unsafe { self.function.launch(&stream.queue, grid, block, shared_bytes, &mut parameters) }
    }
}
