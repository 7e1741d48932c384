//! What only CUDA has: kernels in CUDA C or PTX, export, and the GPU's own clock.
//!
//! ```
//! use umbel::{cuda::Export, prelude::*};
//!
//! #[kernel]
//! fn double(values: &mut [f32]) {
//!     values[dispatch_id().x] *= 2.0;
//! }
//!
//! // This needs no GPU.
//! assert!(Export::of(double)?.source()?.contains("__global__ void umbel_double("));
//! # Ok::<(), umbel::Error>(())
//! ```

use std::{any::Any, fmt, time::Duration};

use umbel_cuda::{CudaDevice, CudaStream, NativeArgument, NativeLaunch};
use umbel_lang::{Traced, Value};
use umbel_runtime::raw::{
    self, extension,
    ir::{Kernel, ParamKind},
};

use crate::{Buffer, Device, Error, Format, Result, SavedKernel, Stream, backend};

fn not_cuda(what: &str) -> Error {
    Error::Invalid(format!("`umbel::cuda` was given {what} that is not CUDA's; open one with `Device::new(\"cuda\")`"))
}

fn cuda_device(device: &Device) -> Result<&CudaDevice> {
    (&**extension::backend_device(device) as &dyn Any).downcast_ref().ok_or_else(|| not_cuda("a device"))
}

fn on_cuda_stream<T>(
    stream: &Stream,
    resources: &[raw::Argument<'_>],
    work: impl FnOnce(&CudaStream) -> backend::Result<T>,
) -> Result<T> {
    extension::with_backend_stream(stream, resources, |stream| {
        Ok(work((stream as &dyn Any).downcast_ref().ok_or_else(|| not_cuda("a stream of a device"))?)?)
    })?
}

/// A kernel written in CUDA C or PTX, loaded on one device.
pub struct NativeKernel(umbel_cuda::NativeKernel);

impl NativeKernel {
    /// Compiles CUDA C, and takes its `extern "C" __global__` function `name`. `options` go to NVRTC, which finds no
    /// header unless given `-I`. A mistake in the code gives [`Error::Invalid`] with NVRTC's log.
    pub fn from_source(device: &Device, name: &str, source: &str, options: &[&str]) -> Result<Self> {
        Ok(Self(umbel_cuda::NativeKernel::from_source(cuda_device(device)?, source, name, options)?))
    }

    /// Loads PTX, and takes its `.entry` called `name`. A mistake in it gives [`Error::Invalid`] with the driver's log.
    pub fn from_ptx(device: &Device, name: &str, ptx: &str) -> Result<Self> {
        Ok(Self(umbel_cuda::NativeKernel::from_ptx(cuda_device(device)?, ptx, name)?))
    }

    /// Queues a launch, in order with the stream's other work. It counts as a write to each of its buffers.
    ///
    /// # Safety
    ///
    /// The arguments match the kernel's parameters in number, order and size. With them the kernel stays within the
    /// buffers that it is given, and within its own shared and local memory.
    pub unsafe fn launch(&self, stream: &Stream, shape: Launch, arguments: &[Argument<'_>]) -> Result<()> {
        let resources: Vec<_> = arguments.iter().map(Argument::as_raw).collect();
        let native = |argument| match (argument, extension::binding(argument)) {
            (raw::Argument::Value(bytes), _) => NativeArgument::Value(bytes),
            (_, binding) => NativeArgument::Pointer(binding.expect("a buffer has a binding")),
        };
        let arguments: Vec<_> = resources.iter().copied().map(native).collect();
        // SAFETY: the caller vouches for the kernel. The runtime has checked that the buffers are of this stream's
        // device, and has waited for the other streams that use them.
        on_cuda_stream(stream, &resources, |stream| unsafe { self.0.launch(stream, shape.0, &arguments) })
    }
}

impl fmt::Debug for NativeKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NativeKernel").finish_non_exhaustive()
    }
}

/// The shape of one launch of a [`NativeKernel`].
#[derive(Clone, Copy, Debug)]
pub struct Launch(NativeLaunch);

impl Launch {
    /// `grid` blocks of `block` threads, as in CUDA's `<<<grid, block>>>`. An empty grid runs nothing.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self(NativeLaunch { grid, block, shared_bytes: 0 })
    }

    /// Gives each block this much `extern __shared__` memory.
    #[must_use]
    pub fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self(NativeLaunch { shared_bytes, ..self.0 })
    }
}

/// One argument of a [`NativeKernel`].
#[derive(Clone, Debug)]
pub struct Argument<'a>(Passed<'a>);

#[derive(Clone, Debug)]
enum Passed<'a> {
    Value(Vec<u8>),
    Buffer(&'a raw::Buffer),
}

impl<'a> Argument<'a> {
    /// A value, laid out as C has it.
    pub fn value<T: Value>(value: T) -> Self {
        let mut bytes = vec![0; size_of::<T>()];
        value.write(&mut bytes);
        Self(Passed::Value(bytes))
    }

    /// A pointer to the first element of a buffer or of a view.
    pub fn buffer<T: Value>(buffer: &'a Buffer<T>) -> Self {
        Self(Passed::Buffer(buffer.as_raw()))
    }

    /// A value whose type is not Rust's.
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(Passed::Value(bytes.to_vec()))
    }

    /// A buffer whose type is not Rust's.
    #[doc(hidden)]
    pub fn from_raw(buffer: &'a raw::Buffer) -> Self {
        Self(Passed::Buffer(buffer))
    }

    fn as_raw(&self) -> raw::Argument<'_> {
        match &self.0 {
            Passed::Value(bytes) => raw::Argument::Value(bytes),
            Passed::Buffer(buffer) => raw::Argument::Buffer(buffer),
        }
    }
}

/// A traced kernel on its way to CUDA C++ or PTX. No GPU or driver is needed.
///
/// The code is for resources that do not overlap, and for arrays whose last axis is adjacent in memory.
#[derive(Clone, Debug)]
pub struct Export(Kernel);

impl Export {
    /// Traces a kernel.
    pub fn of<S>(kernel: impl FnOnce() -> Traced<S>) -> Result<Self> {
        Ok(Self::from_raw(extension::trace(kernel)?.kernel))
    }

    /// Takes the IR of a saved kernel, such as those that the libraries' `kernels()` give.
    pub fn from_saved(saved: &SavedKernel) -> Self {
        Self::from_raw(saved.as_raw().clone())
    }

    /// Takes a kernel that is already traced.
    #[doc(hidden)]
    pub fn from_raw(mut kernel: Kernel) -> Self {
        for param in &mut kernel.params {
            if let ParamKind::Array { rank, unit_axis, .. } = &mut param.kind {
                *unit_axis = rank.checked_sub(1);
            }
        }
        Self(kernel)
    }

    /// Says how an image stores its pixels, which the code depends on. Each image needs this.
    pub fn with_format(mut self, parameter: &str, format: Format) -> Result<Self> {
        match self.0.params.iter_mut().find(|param| param.name == parameter).map(|param| &mut param.kind) {
            Some(ParamKind::Image { format: chosen, .. }) => *chosen = Some(format),
            _ => return Err(Error::Invalid(format!("kernel `{}` has no image `{parameter}`", self.0.name()))),
        }
        Ok(self)
    }

    /// CUDA C++ that needs no header.
    pub fn source(&self) -> Result<String> {
        self.lowered(umbel_cuda::export_source)
    }

    /// PTX for a compute capability, where 90 is 9.0. This needs NVRTC.
    pub fn ptx(&self, capability: u32) -> Result<String> {
        self.lowered(|kernel| umbel_cuda::export_ptx(kernel, capability))
    }

    fn lowered(&self, write: impl FnOnce(&Kernel) -> backend::Result<String> + Send) -> Result<String> {
        if let Some(image) =
            self.0.params.iter().find(|param| matches!(param.kind, ParamKind::Image { format: None, .. }))
        {
            let (kernel, image) = (self.0.name(), &image.name);
            return Err(Error::Invalid(format!(
                "to export `{kernel}`, give the format of `{image}` with `with_format`"
            )));
        }
        extension::with_lowered(&self.0, &umbel_cuda::target(), |kernel, axes| {
            let [x, y, z] = axes.map(|axis| ["x", "y", "z"][usize::from(axis)]);
            Ok(format!("// The launch's x, y and z are the dispatch's {x}, {y} and {z}.\n{}", write(kernel)?))
        })
    }
}

/// A moment in a stream, by the GPU's own clock.
pub struct Timestamp(umbel_cuda::Timestamp);

impl Timestamp {
    /// Has the GPU note the time when it has finished the stream's work so far. It does not wait.
    pub fn record(stream: &Stream) -> Result<Self> {
        on_cuda_stream(stream, &[], CudaStream::timestamp).map(Self)
    }

    /// Waits for both moments, and gives the time from `earlier` to this one, or zero if that is later. The clock
    /// ticks about every half microsecond. Faults are left for the stream's next wait.
    pub fn since(&self, earlier: &Self) -> Result<Duration> {
        Ok(self.0.since(&earlier.0)?)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timestamp").finish_non_exhaustive()
    }
}
