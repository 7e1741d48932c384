//! Device memory, taken from a pool and given back in stream order.

use std::{
    any::Any,
    mem, ptr,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use cudarc::driver::sys;
use smallvec::SmallVec;
use umbel_backend::{Binding, Buffer, Error, Result};

use crate::driver::{Context, Handle, Queue, call, check};

/// The pool keeps one part in this many of the GPU's memory for reuse. Other libraries in the process need the rest.
const KEPT_SHARE: u64 = 16;

/// Locks a mutex whose contents stay valid whatever panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The streams that have been given work on something. A stream that is gone has finished its work.
#[derive(Default)]
pub(crate) struct Users(Mutex<SmallVec<[Weak<Queue>; 2]>>);

impl Users {
    pub fn add(&self, queue: &Arc<Queue>) {
        let mut users = lock(&self.0);
        if !users.iter().any(|user| user.as_ptr() == Arc::as_ptr(queue)) {
            users.retain(|user| user.strong_count() > 0);
            users.push(Arc::downgrade(queue));
        }
    }

    pub fn for_each(&self, visit: impl FnMut(Arc<Queue>) -> Result<()>) -> Result<()> {
        lock(&self.0).iter().filter_map(Weak::upgrade).try_for_each(visit)
    }
}

/// One device's memory pool.
pub(crate) struct Pool {
    pub context: Arc<Context>,
    handle: Handle<sys::CUmemPoolHandle_st>,
    /// Allocates and zeroes. It is not `freeing`, so that a new buffer need not wait for the users of an old one.
    allocating: Queue,
    freeing: Queue,
}

impl Pool {
    pub fn new(context: &Arc<Context>) -> Result<Arc<Self>> {
        let _current = context.enter()?;
        let (allocating, freeing) = (Queue::new(context)?, Queue::new(context)?);
        let mut handle = ptr::null_mut();
        // SAFETY: zero is a valid value of each field, and the driver writes one handle.
        unsafe {
            let properties = sys::CUmemPoolProps {
                allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
                location: context.gpu.location(),
                ..mem::zeroed()
            };
            call!(cuMemPoolCreate(&mut handle, &properties))?;
        }
        let pool = Self { context: context.clone(), handle: Handle(handle), allocating, freeing };
        let mut kept = context.gpu.memory()? / KEPT_SHARE;
        let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: this attribute is a `u64`.
        unsafe { call!(cuMemPoolSetAttribute(handle, threshold, (&raw mut kept).cast()))? };
        Ok(Arc::new(pool))
    }

    /// Zeros that any stream may use at once.
    pub fn allocate(self: &Arc<Self>, bytes: u64) -> Result<CudaBuffer> {
        let _current = self.context.enter()?;
        // The driver refuses an empty allocation.
        let size = usize::try_from(bytes.max(1)).map_err(|_| Error::OutOfMemory { bytes })?;
        let (mut address, stream) = (0, self.allocating.handle.0);
        // SAFETY: the pool and the stream are alive, and the driver writes one address.
        let mut allocate = || unsafe { sys::cuMemAllocFromPoolAsync(&mut address, size, self.handle.0, stream) };
        let mut status = allocate();
        if status == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            // Dropped buffers may still be waiting for their last commands.
            self.freeing.synchronize()?;
            status = allocate();
        }
        if status == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            // SAFETY: the pool is alive. The failed attempt may have left it holding all that the GPU had.
            unsafe { call!(cuMemPoolTrimTo(self.handle.0, 0))? };
            return Err(Error::OutOfMemory { bytes });
        }
        check("cuMemAllocFromPoolAsync", status)?;
        let buffer = CudaBuffer { pool: self.clone(), address, users: Users::default(), is_foreign: false };
        // SAFETY: these are the bytes just allocated on this stream.
        unsafe { call!(cuMemsetD8Async(address, 0, size, stream))? };
        self.allocating.synchronize()?;
        Ok(buffer)
    }

    /// Another library's memory, which that library frees.
    pub fn adopt(self: &Arc<Self>, address: sys::CUdeviceptr) -> CudaBuffer {
        CudaBuffer { pool: self.clone(), address, users: Users::default(), is_foreign: true }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.context.clean_up(|| {
            self.freeing.synchronize()?;
            // SAFETY: every buffer held a share of the pool, and has been freed.
            unsafe { call!(cuMemPoolDestroy(self.handle.0)) }
        });
    }
}

/// Memory from a [`Pool`].
pub(crate) struct CudaBuffer {
    pool: Arc<Pool>,
    pub address: sys::CUdeviceptr,
    users: Users,
    is_foreign: bool,
}

impl CudaBuffer {
    /// Keeps it from being freed until the queue's work is done.
    pub fn keep_for(&self, queue: &Arc<Queue>) {
        self.users.add(queue);
    }
}

/// The address and the size of a binding, which is not freed until `queue` is done with it.
pub(crate) fn use_binding(binding: &Binding<'_>, queue: &Arc<Queue>) -> Result<(sys::CUdeviceptr, usize)> {
    if let Binding::Buffer(buffer, range) = binding
        && let Some(buffer) = (&***buffer as &dyn Any).downcast_ref::<CudaBuffer>()
    {
        buffer.users.add(queue);
        return Ok((buffer.address + range.start, (range.end - range.start) as usize));
    }
    Err(Error::Internal("a CUDA stream was given another back end's resource".into()))
}

impl Buffer for CudaBuffer {
    fn native_handle(&self) -> Option<u64> {
        Some(self.address)
    }
}

impl Drop for CudaBuffer {
    fn drop(&mut self) {
        if self.is_foreign {
            return;
        }
        let freeing = &self.pool.freeing;
        self.pool.context.clean_up(|| {
            self.users.for_each(|user| freeing.follow(&user))?;
            // SAFETY: the free comes after every command that was given the address.
            unsafe { call!(cuMemFreeAsync(self.address, freeing.handle.0)) }
        });
    }
}
