//! NVIDIA's driver: finding it, its errors, and owners of its plain handles.

use std::{
    ffi::{CStr, c_int},
    marker::PhantomData,
    mem, ptr,
    sync::Arc,
};

use cudarc::driver::{DriverError, sys};
use umbel_backend::{Error, Result};

/// The oldest driver that has every function used here, as the driver counts: 1000 × major + 10 × minor.
const OLDEST_DRIVER: c_int = 12000;

/// Calls a function of the driver, and names it in any error.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(crate) use call;

pub(crate) fn check(function: &str, status: sys::CUresult) -> Result<()> {
    let code = status as u32;
    if code == 0 {
        return Ok(());
    }
    let error = DriverError(status);
    let text = error.error_string().map_or("an unknown error".into(), CStr::to_string_lossy);
    let message = format!("the CUDA driver's {function} failed: {text} (error {code})");
    Err(match code {
        // The driver does not say how much it wanted.
        2 => Error::unsupported(format!("{message}; free some of the GPU's memory, or of the host's")),
        // After one of these the driver refuses all work until the process ends.
        214 | 700 | 702 | 710 | 714..=719 => Error::Lost(message),
        _ => Error::Internal(message),
    })
}

/// The driver, loaded and started.
#[derive(Clone, Copy)]
pub(crate) struct Driver {
    /// The newest CUDA that it runs, major and minor.
    pub version: (u32, u32),
    pub device_count: u32,
}

impl Driver {
    pub fn start() -> Result<Self> {
        // SAFETY: this opens the system's CUDA driver, whose initialisers are sound. Without it cudarc would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::Unavailable(
                "there is no CUDA driver (libcuda.so.1 or nvcuda.dll); install NVIDIA's driver, version 525 or newer"
                    .into(),
            ));
        }
        let (mut number, mut count) = (0, 0);
        let unusable = |error| Error::Unavailable(format!("{error}; see whether `nvidia-smi` lists a GPU"));
        // SAFETY: every driver has this function, which needs no `cuInit`.
        unsafe { call!(cuDriverGetVersion(&mut number)) }.map_err(unusable)?;
        let version = (number as u32 / 1000, number as u32 % 1000 / 10);
        if number < OLDEST_DRIVER {
            return Err(Error::Unavailable(format!(
                "the CUDA driver is too old: it runs CUDA {}.{} and Umbel needs 12.0; install NVIDIA's driver, version \
                 525 or newer",
                version.0, version.1
            )));
        }
        // SAFETY: the driver is new enough, and writes one integer.
        unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGetCount(&mut count))) }.map_err(unusable)?;
        Ok(Self { version, device_count: count as u32 })
    }

    pub fn gpu(self, ordinal: u32) -> Result<Gpu> {
        if ordinal >= self.device_count {
            return Err(Error::Config(format!(
                "there is no device `cuda:{ordinal}`: the driver shows {} and counts from 0; `umbel devices` lists \
                 them, and CUDA_VISIBLE_DEVICES may hide some",
                self.device_count
            )));
        }
        let mut handle = 0;
        // SAFETY: the driver is started, and writes one integer.
        unsafe { call!(cuDeviceGet(&mut handle, ordinal as c_int))? };
        Ok(Gpu { ordinal, handle })
    }
}

/// One GPU. Asking about it creates no context.
#[derive(Clone, Copy)]
pub(crate) struct Gpu {
    pub ordinal: u32,
    handle: sys::CUdevice,
}

impl Gpu {
    pub fn attribute(self, attribute: sys::CUdevice_attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the handle is the driver's, and it writes one integer.
        unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, self.handle))? };
        Ok(value as u32)
    }

    pub fn name(self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes no more than the length given.
        unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.handle))? };
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn memory(self) -> Result<u64> {
        let mut bytes = 0;
        // SAFETY: the driver writes one size.
        unsafe { call!(cuDeviceTotalMem_v2(&mut bytes, self.handle))? };
        Ok(bytes as u64)
    }

    /// The step in which the driver maps this GPU's memory.
    pub fn granularity(self) -> Result<u64> {
        let mut bytes = 0;
        // SAFETY: zero is a valid value of each field, and the driver writes one size.
        unsafe {
            let properties = sys::CUmemAllocationProp {
                type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
                location: self.location(),
                ..mem::zeroed()
            };
            let minimum = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
            call!(cuMemGetAllocationGranularity(&mut bytes, &properties, minimum))?;
        }
        Ok(bytes as u64)
    }

    pub fn location(self) -> sys::CUmemLocation {
        let kind = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        // SAFETY: a location is its kind and an ordinal. Their names depend on which of cudarc's version features
        // other crates in the program turn on.
        unsafe { mem::transmute::<[u32; 2], sys::CUmemLocation>([kind as u32, self.ordinal]) }
    }
}

/// One of the driver's handles, which any thread may use.
#[derive(Debug)]
pub(crate) struct Handle<T>(pub *mut T);

// SAFETY: the driver's functions are safe to call from any thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

/// A share in a GPU's primary context, the one that CUDA's runtime library and so PyTorch use.
pub(crate) struct Context {
    pub gpu: Gpu,
    pub handle: Handle<sys::CUctx_st>,
}

/// While this lives, a context is current on its thread.
pub(crate) struct Current(PhantomData<*const ()>);

impl Context {
    pub fn retain(gpu: Gpu) -> Result<Arc<Self>> {
        let mut handle = ptr::null_mut();
        // SAFETY: the driver writes one handle.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut handle, gpu.handle))? };
        Ok(Arc::new(Self { gpu, handle: Handle(handle) }))
    }

    pub fn enter(&self) -> Result<Current> {
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxPushCurrent_v2(self.handle.0))? };
        Ok(Current(PhantomData))
    }

    /// For `Drop`, which has nobody to tell: an error here means a lost device, and the next wait reports that.
    pub fn clean_up(&self, work: impl FnOnce() -> Result<()>) {
        let _ = self.enter().and_then(|_current| work());
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this undoes the push in `enter`, on the same thread.
        unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this undoes `retain`, and everything made in the context held a share of `self`.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.gpu.handle) };
    }
}

/// One of the driver's streams. Its methods, like those of [`Event`], need the context to be current.
pub(crate) struct Queue {
    pub context: Arc<Context>,
    pub handle: Handle<sys::CUstream_st>,
}

impl Queue {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the driver writes one handle.
        unsafe { call!(cuStreamCreate(&mut handle, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))? };
        Ok(Self { context: context.clone(), handle: Handle(handle) })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(self.handle.0)) }
    }

    /// Whether the work so far is done. After an error it is not, so that a wait reports that.
    pub fn is_idle(&self) -> bool {
        // SAFETY: the stream is alive.
        unsafe { sys::cuStreamQuery(self.handle.0) == sys::CUresult::CUDA_SUCCESS }
    }

    /// An event that happens when the work so far is done.
    pub fn mark(&self, flags: sys::CUevent_flags) -> Result<Event> {
        let mut handle = ptr::null_mut();
        // SAFETY: the driver writes one handle.
        unsafe { call!(cuEventCreate(&mut handle, flags as u32))? };
        let event = Event { context: self.context.clone(), handle: Handle(handle) };
        self.mark_again(&event).map(|()| event)
    }

    /// Moves an event to the end of the work so far. Streams that were told to wait for it keep its old place.
    pub fn mark_again(&self, event: &Event) -> Result<()> {
        // SAFETY: both are alive, and of one context.
        unsafe { call!(cuEventRecord(event.handle.0, self.handle.0)) }
    }

    /// Holds back later work until what `other` has been given so far is done.
    pub fn follow(&self, other: &Queue) -> Result<()> {
        self.wait_for(&other.mark(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?)
    }

    /// Holds back later work until the event has happened.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { event.hold_back(self.handle.0) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle. The driver finishes the stream's work first.
        self.context.clean_up(|| unsafe { call!(cuStreamDestroy_v2(self.handle.0)) });
    }
}

/// A point in a stream.
pub(crate) struct Event {
    pub context: Arc<Context>,
    handle: Handle<sys::CUevent_st>,
}

impl Event {
    /// Holds back a stream's later work until this has happened.
    ///
    /// # Safety
    ///
    /// The stream is alive.
    pub unsafe fn hold_back(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: both are alive. The driver lets an event be destroyed while a stream waits for it.
        unsafe { call!(cuStreamWaitEvent(stream, self.handle.0, 0)) }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(cuEventSynchronize(self.handle.0)) }
    }

    /// The time from `start`. Both have happened.
    pub fn milliseconds_since(&self, start: &Event) -> Result<f32> {
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        let mut milliseconds = 0.0;
        // SAFETY: this is the function's signature, and both events are alive. Every driver has it, but cudarc hides
        // it once any crate in the program asks for CUDA 13.
        unsafe {
            let elapsed = sys::culib().get::<Elapsed>("cuEventElapsedTime");
            let elapsed = elapsed.map_err(|error| Error::Internal(error.to_string()))?;
            check("cuEventElapsedTime", elapsed(&mut milliseconds, start.handle.0, self.handle.0))?;
        }
        Ok(milliseconds)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: nothing else has the handle.
        self.context.clean_up(|| unsafe { call!(cuEventDestroy_v2(self.handle.0)) });
    }
}
