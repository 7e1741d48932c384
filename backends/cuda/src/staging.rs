//! Copies between the host and the device, through pinned memory so that they overlap with the host's own work.

use std::{
    collections::VecDeque,
    ptr,
    sync::{Arc, Mutex},
};

use cudarc::driver::sys;
use umbel_backend::Result;

use crate::{
    driver::{Context, Event, Handle, Queue, call},
    memory::lock,
};

/// The bytes in a page.
const PAGE: usize = 2 << 20;
/// With this many pages on their way to the device, a stream's next write waits for the oldest.
const PAGES_IN_FLIGHT: usize = 8;

/// Pinned host memory.
pub(crate) struct Page {
    context: Arc<Context>,
    bytes: Handle<u8>,
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: a stream waits for its copies before it lets go of their pages.
        self.context.clean_up(|| unsafe { call!(cuMemFreeHost(self.bytes.0.cast())) });
    }
}

/// The pages that no stream of a device is using. Pinning memory is slow, so they are kept.
pub(crate) type SparePages = Arc<Mutex<Vec<Page>>>;

/// One stream's pages. Every method needs the context to be current.
pub(crate) struct Staging {
    spare: SparePages,
    /// The page that writes are filling, and how far they have come.
    open: Option<(Page, usize)>,
    /// Pages that the device is still to read or write, each with the event after which it is free.
    busy: VecDeque<(Page, Event)>,
}

impl Staging {
    pub fn new(spare: SparePages) -> Self {
        Self { spare, open: None, busy: VecDeque::new() }
    }

    fn take_page(&mut self, queue: &Queue) -> Result<Page> {
        if self.busy.len() >= PAGES_IN_FLIGHT {
            self.busy[0].1.synchronize()?;
            return Ok(self.busy.pop_front().expect("there are busy pages").0);
        }
        if let Some(page) = lock(&self.spare).pop() {
            return Ok(page);
        }
        let mut bytes = ptr::null_mut();
        // SAFETY: the driver writes one pointer.
        unsafe { call!(cuMemHostAlloc(&mut bytes, PAGE, 0))? };
        Ok(Page { context: queue.context.clone(), bytes: Handle(bytes.cast()) })
    }

    fn close_page(&mut self, queue: &Queue) -> Result<()> {
        if self.open.is_some() {
            let event = queue.mark(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
            self.busy.extend(self.open.take().map(|(page, _)| (page, event)));
        }
        Ok(())
    }

    /// `len` bytes that no queued copy uses, at most a page.
    fn reserve(&mut self, queue: &Queue, len: usize) -> Result<*mut u8> {
        if self.open.as_ref().is_none_or(|(_, used)| used + len > PAGE) {
            self.close_page(queue)?;
            self.open = Some((self.take_page(queue)?, 0));
        }
        let (page, used) = self.open.as_mut().expect("a page was just opened");
        let start = page.bytes.0.wrapping_add(*used);
        *used = (*used + len).next_multiple_of(64);
        Ok(start)
    }

    /// Queues a copy to the device. `bytes` is free again on return.
    ///
    /// # Safety
    ///
    /// `queue` may write that many bytes at `address`, and is the same in every call.
    pub unsafe fn write(&mut self, queue: &Queue, address: sys::CUdeviceptr, bytes: &[u8]) -> Result<()> {
        for (piece, address) in bytes.chunks(PAGE).zip((address..).step_by(PAGE)) {
            let pinned = self.reserve(queue, piece.len())?;
            // SAFETY: `pinned` has room, and is not reused until the copy is over.
            unsafe {
                pinned.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                call!(cuMemcpyHtoDAsync_v2(address, pinned.cast(), piece.len(), queue.handle.0))?;
            }
        }
        Ok(())
    }

    /// Fills `bytes` from the device. The host empties one page while the device fills the next.
    ///
    /// # Safety
    ///
    /// `queue` may read that many bytes at `address`, and is the same in every call.
    pub unsafe fn read(&mut self, queue: &Queue, address: sys::CUdeviceptr, bytes: &mut [u8]) -> Result<()> {
        let mut arriving: Option<(&mut [u8], *mut u8, Event)> = None;
        for next in bytes.chunks_mut(PAGE).zip((address..).step_by(PAGE)).map(Some).chain([None]) {
            let arrived = arriving.take();
            if let Some((piece, address)) = next {
                let pinned = self.reserve(queue, piece.len())?;
                // SAFETY: `pinned` has room.
                unsafe { call!(cuMemcpyDtoHAsync_v2(pinned.cast(), address, piece.len(), queue.handle.0))? };
                arriving = Some((piece, pinned, queue.mark(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?));
            }
            if let Some((piece, pinned, event)) = arrived {
                event.synchronize()?;
                // SAFETY: the copy is over, and its page is the newest busy one, so `reserve` has not reused it.
                unsafe { pinned.copy_to_nonoverlapping(piece.as_mut_ptr(), piece.len()) };
            }
        }
        Ok(())
    }

    /// Gives back every page. The stream is idle.
    pub fn release(&mut self) {
        let pages = self.open.take().map(|(page, _)| page).into_iter();
        lock(&self.spare).extend(pages.chain(self.busy.drain(..).map(|(page, _)| page)));
    }
}
