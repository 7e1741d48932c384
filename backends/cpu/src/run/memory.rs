//! Zeroed memory, aligned to a cache line and padded for vector loads.

use std::{
    alloc::{self, Layout},
    sync::atomic::{AtomicUsize, Ordering},
};

use memmap2::{MmapOptions, MmapRaw};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use umbel_backend::{Buffer, Error, Result};

use crate::abi::PADDING;

const HUGE_PAGE: usize = 2 << 20;

/// Bytes that are only ever reached through their address, since kernels write them from many threads.
pub(super) struct Memory {
    pub address: usize,
    pub size: usize,
    owner: Owner,
}

enum Owner {
    Heap(Layout),
    Pages { _mapping: MmapRaw },
    Host,
}

impl Memory {
    pub fn new(bytes: u64) -> Result<Self> {
        Self::allocate(bytes).ok_or(Error::OutOfMemory { bytes })
    }

    fn allocate(bytes: u64) -> Option<Self> {
        let size = usize::try_from(bytes).ok()?;
        if size < HUGE_PAGE {
            let layout = Layout::from_size_align(size + PADDING, 64).ok()?;
            // SAFETY: the padding makes the size positive.
            let start = unsafe { alloc::alloc_zeroed(layout) };
            return (!start.is_null()).then(|| Self { address: start as usize, size, owner: Owner::Heap(layout) });
        }
        // The system promises memory that it does not have, and kills the process that then touches it.
        if bytes >= 1 << 28 && available_memory().is_some_and(|available| bytes > available) {
            return None;
        }
        // Buffers that all started a huge page would compete for the same sets of the cache.
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let stagger = COUNT.fetch_add(1, Ordering::Relaxed) % 16 * (4096 + 320);
        let len = size.checked_add(stagger + PADDING + HUGE_PAGE)?;
        let mut pages = MmapOptions::new().len(len).map_anon().ok()?;
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        let skip = pages.as_ptr().align_offset(HUGE_PAGE) + stagger;
        // Taking the pages now keeps the next test of free memory honest, and the first dispatch quick.
        pages[skip..skip + size].iter_mut().step_by(4096).for_each(|byte| *std::hint::black_box(byte) = 0);
        let mapping = MmapRaw::from(pages);
        Some(Self { address: mapping.as_mut_ptr() as usize + skip, size, owner: Owner::Pages { _mapping: mapping } })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: allocated with this layout, and freed only here.
            unsafe { alloc::dealloc(self.address as *mut u8, layout) };
        }
    }
}

fn system() -> System {
    System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()))
}

pub(crate) fn total_memory() -> Option<u64> {
    let system = system();
    let allowed = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    Some(system.total_memory().min(allowed)).filter(|&total| total > 0)
}

fn available_memory() -> Option<u64> {
    let system = system();
    // A container's cache of files gives way, so only what its processes hold counts against it.
    let allowed = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    (system.total_memory() > 0).then(|| system.available_memory().min(allowed) + system.free_swap())
}

pub(crate) struct CpuBuffer(pub(super) Memory);

impl CpuBuffer {
    pub fn new(size: u64) -> Result<Self> {
        Memory::new(size).map(Self)
    }

    /// The user's own bytes. They have no padding, so what a vector load reads past them must lie in their last page.
    /// Nothing is ever stored there, and only atomics need alignment, which is that of their type.
    pub fn over(address: usize, size: usize) -> Option<Self> {
        /// Every system's pages are a multiple of this.
        const PAGE: usize = 4096;
        let last = address.checked_add(size.checked_sub(1)?)?;
        (last % PAGE + PADDING < PAGE).then_some(Self(Memory { address, size, owner: Owner::Host }))
    }
}

impl Buffer for CpuBuffer {
    fn native_handle(&self) -> Option<u64> {
        Some(self.0.address as u64)
    }
}
