//! Loaded kernels, and how a dispatch becomes launches.

use std::{
    any::Any,
    array,
    ffi::{CStr, CString, c_int, c_void},
    ptr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use cudarc::driver::sys::{self, CUjit_option as JitOption};
use smallvec::SmallVec;
use umbel_backend::{Dispatch, Error, Result, Shader, ShaderSource};

use crate::{
    driver::{Context, Handle, Queue, call},
    memory::Users,
    source::Interface,
};

/// The most blocks in one launch, the same on every GPU so far.
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// The most threads on each axis of a block.
pub(crate) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
/// Larger blocks raise no GPU's occupancy, and leave more of it idle while their last warp finishes.
const LARGEST_CHOSEN_BLOCK: u32 = 256;

/// Code on the device.
pub(crate) struct Module {
    pub context: Arc<Context>,
    handle: Handle<sys::CUmod_st>,
    pub users: Users,
}

impl Module {
    /// Loads a cubin, or PTX that ends in a zero byte. An error has the log of the driver's compiler.
    ///
    /// # Safety
    ///
    /// The driver trusts the lengths inside a cubin.
    pub unsafe fn load(context: &Arc<Context>, image: &[u8]) -> Result<Self> {
        let _current = context.enter()?;
        // A cubin is an ELF file, which the driver reads in place.
        let mut aligned = vec![0u64; image.len().div_ceil(8)];
        let (mut handle, mut log) = (ptr::null_mut(), vec![0u8; 16 << 10]);
        let mut options = [JitOption::CU_JIT_ERROR_LOG_BUFFER, JitOption::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast::<c_void>(), ptr::without_provenance_mut(log.len() - 1)];
        // SAFETY: `aligned` has room for the image, and the log is as long as the driver is told.
        let loaded = unsafe {
            aligned.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(image.as_ptr(), image.len());
            let image = aligned.as_ptr().cast();
            call!(cuModuleLoadDataEx(&mut handle, image, 2, options.as_mut_ptr(), values.as_mut_ptr()))
        };
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        loaded.map_err(|error| match error {
            Error::Internal(message) => Error::Internal(format!("{message}\n{log}").trim_end().into()),
            error => error,
        })?;
        Ok(Self { context: context.clone(), handle: Handle(handle), users: Users::default() })
    }

    /// An entry point, if there is one of this name. It lives as long as the module.
    pub fn function(&self, name: &str) -> Result<Option<Function>> {
        let _current = self.context.enter()?;
        let (Ok(name), mut handle) = (CString::new(name), ptr::null_mut()) else { return Ok(None) };
        // SAFETY: the module is loaded, and the driver writes one handle.
        match unsafe { sys::cuModuleGetFunction(&mut handle, self.handle.0, name.as_ptr()) } {
            sys::CUresult::CUDA_ERROR_NOT_FOUND => Ok(None),
            status => crate::driver::check("cuModuleGetFunction", status).map(|()| Some(Function(Handle(handle)))),
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.context.clean_up(|| {
            self.users.for_each(|user| user.synchronize())?;
            // SAFETY: no launch of it is left.
            unsafe { call!(cuModuleUnload(self.handle.0)) }
        });
    }
}

/// An entry point of a [`Module`]. Its methods need the module to be loaded and its context to be current.
pub(crate) struct Function(Handle<sys::CUfunc_st>);

impl Function {
    pub fn attribute(&self, attribute: sys::CUfunction_attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the driver writes one integer.
        unsafe { call!(cuFuncGetAttribute(&mut value, attribute, self.0.0))? };
        Ok(value as u32)
    }

    /// Lets a launch ask for this much shared memory. More than 48 KiB needs it.
    pub fn allow_shared(&self, bytes: u32) -> Result<()> {
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: it takes only integers.
        unsafe { call!(cuFuncSetAttribute(self.0.0, attribute, bytes as c_int)) }
    }

    /// The block that keeps the most warps on a multiprocessor, and how many such blocks fill the GPU.
    fn occupancy(&self) -> Result<(u32, u32)> {
        let (mut blocks, mut threads, limit) = (0, 0, LARGEST_CHOSEN_BLOCK as c_int);
        // SAFETY: the driver writes two integers.
        unsafe { call!(cuOccupancyMaxPotentialBlockSize(&mut blocks, &mut threads, self.0.0, None, 0, limit))? };
        Ok((threads as u32, blocks as u32))
    }

    /// # Safety
    ///
    /// There is one pointer to a value for each parameter, and the kernel is sound with those values.
    pub unsafe fn launch(
        &self,
        queue: &Queue,
        [x, y, z]: [u32; 3],
        block: [u32; 3],
        shared: u32,
        parameters: &mut [*mut c_void],
    ) -> Result<()> {
        let ([width, height, depth], stream, list) = (block, queue.handle.0, parameters.as_mut_ptr());
        // SAFETY: the caller's promise. The driver copies the values before it returns.
        unsafe { call!(cuLaunchKernel(self.0.0, x, y, z, width, height, depth, shared, stream, list, ptr::null_mut())) }
    }
}

/// One launch of a dispatch.
pub(crate) struct Part<'a> {
    function: &'a Function,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    parameters: &'a mut [*mut c_void],
}

impl Part<'_> {
    /// The launch as a node of a graph. The result points into this.
    pub fn as_node(&mut self) -> sys::CUDA_KERNEL_NODE_PARAMS {
        let Self { function, grid, block, shared, .. } = *self;
        sys::CUDA_KERNEL_NODE_PARAMS {
            func: function.0.0,
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: shared,
            kernelParams: self.parameters.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        }
    }
}

/// `Launch` in `source/prelude.cuh`.
#[repr(C)]
struct Launch {
    size: [u32; 3],
    first_block: [u32; 3],
    fault: u64,
    shader: u64,
}

/// One of a kernel's entry points.
pub(crate) struct Entry {
    function: Function,
    pub can_fault: bool,
    /// The threads in a block, for a kernel that leaves them to the back end: a power of two.
    threads: u32,
    /// How many blocks of that size fill the GPU.
    resident_blocks: u32,
    /// The most threads in a block that its registers allow.
    max_threads: u32,
}

/// A traced kernel on the device.
pub(crate) struct CudaShader {
    /// Unique in the process. A fault carries it.
    pub id: u64,
    source: Arc<ShaderSource>,
    interface: Interface,
    checked: Entry,
    proved: Option<Entry>,
    module: Module,
}

impl CudaShader {
    pub fn of(shader: &Arc<dyn Shader>) -> Result<&Self> {
        let shader = (&**shader as &dyn Any).downcast_ref();
        shader.ok_or_else(|| Error::Internal("a CUDA stream was given another back end's shader".into()))
    }

    pub fn new(module: Module, interface: Interface, source: Arc<ShaderSource>) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let _current = module.context.enter()?;
        let entry = |name: &str, can_fault| {
            let function = module.function(name)?;
            let function = function.ok_or_else(|| Error::Internal(format!("the compiled kernel lacks `{name}`")))?;
            function.allow_shared(interface.shared_size)?;
            let (threads, resident_blocks) = function.occupancy()?;
            let max_threads = function.attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
            Ok(Entry { function, can_fault, threads: 1 << threads.max(1).ilog2(), resident_blocks, max_threads })
        };
        let checked = entry(&interface.name, interface.can_fault)?;
        let proved = interface.proved.as_ref().map(|proved| entry(&proved.name, proved.can_fault)).transpose()?;
        Ok(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), source, interface, checked, proved, module })
    }

    fn block(&self, entry: &Entry, size: [u32; 3]) -> [u32; 3] {
        match self.interface.block {
            Some(block) if self.interface.observes_blocks => block,
            Some(hint) if fits(hint, entry.max_threads) => array::from_fn(|axis| hint[axis].min(size[axis])),
            _ => choose_block(size, entry.threads, entry.resident_blocks),
        }
    }

    /// The entry without the checks that this dispatch cannot fail, if it meets all that entry's conditions.
    pub fn choose_entry(&self, dispatch: &Dispatch<'_>, addresses: &[u64]) -> &Entry {
        let (Some(entry), Some(proved)) = (&self.proved, &self.interface.proved) else { return &self.checked };
        let (size, block) = (dispatch.size, self.block(entry, dispatch.size));
        let is_one_launch = (0..3).all(|axis| {
            let blocks = size[axis].div_ceil(block[axis]);
            blocks <= MAX_GRID[axis] && blocks.checked_mul(block[axis]).is_some()
        });
        let holds = is_one_launch
            && (0..3).all(|axis| !proved.flat_axes[axis] || size[axis] == 1)
            && addresses
                .iter()
                .zip(&proved.alignments)
                .all(|(address, &alignment)| address % u64::from(alignment) == 0)
            && proved.proof.holds(size, dispatch.arguments);
        if holds { entry } else { &self.checked }
    }

    /// # Safety
    ///
    /// The dispatch is valid, `addresses` are its bindings', `entry` was chosen for it, and `fault` is a stream's
    /// record. The context is current.
    pub unsafe fn launch(
        &self,
        entry: &Entry,
        queue: &Arc<Queue>,
        fault: u64,
        dispatch: &Dispatch<'_>,
        addresses: &[u64],
    ) -> Result<()> {
        self.keep_for(queue);
        self.for_each_part(entry, fault, dispatch, addresses, |Part { function, grid, block, shared, parameters }| {
            // SAFETY: these are the parameters that `source.rs` declares, and the caller vouches for their values.
            unsafe { function.launch(queue, grid, block, shared, parameters) }
        })
    }

    /// Keeps the code loaded until the queue's work is done.
    pub fn keep_for(&self, queue: &Arc<Queue>) {
        self.module.users.add(queue);
    }

    /// Visits the launches that make up a dispatch. Their number depends only on the entry and the size.
    pub fn for_each_part(
        &self,
        entry: &Entry,
        fault: u64,
        dispatch: &Dispatch<'_>,
        addresses: &[u64],
        mut visit: impl FnMut(Part<'_>) -> Result<()>,
    ) -> Result<()> {
        let (size, block) = (dispatch.size, self.block(entry, dispatch.size));
        let blocks: [u32; 3] = array::from_fn(|axis| size[axis].div_ceil(block[axis]));
        let mut arguments = SmallVec::<[u8; 256]>::from_slice(dispatch.arguments);
        arguments.resize(self.interface.argument_size as usize, 0);
        let starts = |axis: usize| (0..blocks[axis]).step_by(MAX_GRID[axis] as usize);
        for first_block in starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]))) {
            let mut launch = Launch { size, first_block, fault, shader: self.id };
            let mut parameters = SmallVec::<[*mut c_void; 16]>::new();
            parameters.extend([arguments.as_mut_ptr().cast(), (&raw mut launch).cast()]);
            parameters.extend(addresses.iter().map(|address| ptr::from_ref(address).cast_mut().cast()));
            let grid = array::from_fn(|axis| (blocks[axis] - first_block[axis]).min(MAX_GRID[axis]));
            let (function, shared) = (&entry.function, self.interface.shared_size);
            visit(Part { function, grid, block, shared, parameters: &mut parameters })?;
        }
        Ok(())
    }
}

impl Shader for CudaShader {
    fn source(&self) -> &Arc<ShaderSource> {
        &self.source
    }
}

/// Whether a launch may have this block.
pub(crate) fn fits(block: [u32; 3], max_threads: u32) -> bool {
    (0..3).all(|axis| (1..=MAX_BLOCK[axis]).contains(&block[axis])) && block.iter().product::<u32>() <= max_threads
}

/// A block of at most `threads` for a dispatch: a tile, so that neighbours on every axis share the cache.
fn choose_block(size: [u32; 3], mut threads: u32, resident_blocks: u32) -> [u32; 3] {
    // A dispatch that cannot fill the GPU spreads more evenly over it in small blocks.
    let total = size.iter().map(|&extent| u64::from(extent)).product::<u64>();
    while threads > 64 && total < u64::from(threads) * u64::from(resident_blocks) {
        threads /= 2;
    }
    let mut block = [1; 3];
    for most in [[64, 4, 1], MAX_BLOCK] {
        for axis in 0..3 {
            while block[axis] < size[axis].min(most[axis]) && block.iter().product::<u32>() < threads {
                block[axis] *= 2;
            }
        }
    }
    block
}

#[cfg(test)]
mod tests {
    use super::choose_block;

    #[test]
    fn blocks_follow_the_shape_of_the_dispatch() {
        let block = |size| choose_block(size, 256, 1000);
        assert_eq!(block([u32::MAX, 1, 1]), [256, 1, 1]);
        assert_eq!(block([4000, 4000, 1]), [64, 4, 1]);
        assert_eq!(block([3, 1 << 20, 1]), [4, 64, 1]);
        assert_eq!(block([1, 1, 1 << 20]), [1, 1, 64]);
        assert_eq!(block([24_000, 1, 1]), [64, 1, 1]);
        assert_eq!(block([1, 1, 1]), [1, 1, 1]);
    }
}
