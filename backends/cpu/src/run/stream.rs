//! Streams. A small command on an idle stream runs at once on the caller's thread; any other is queued.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use umbel_backend::{Binding, Buffer, Command, Dispatch, Fault, Result, Stream};

use super::{
    job::{self, Job, SMALLEST_SHARE, Span},
    launch::{Call, Grid, Scratch},
    lock,
    memory::CpuBuffer,
    pool::{Pool, Progress},
};

/// A program that submits faster than the device runs works off this many jobs before it goes on.
const LONGEST_QUEUE: usize = 4096;

/// A copy that is over before another thread could have started it.
const SMALL_COPY: usize = 1 << 16;

pub(crate) struct CpuStream {
    pool: Arc<Pool>,
    progress: Arc<Progress>,
    /// Held while submitting, so that a stream seen to be idle stays so.
    submitting: Mutex<Scratch>,
}

impl CpuStream {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, progress: Arc::default(), submitting: Mutex::default() }
    }

    fn is_idle(&self) -> bool {
        self.progress.unfinished.load(Ordering::Acquire) == 0
    }

    /// # Safety
    ///
    /// As for `submit`, whose lock the caller holds.
    unsafe fn dispatch(&self, dispatch: &Dispatch<'_>, scratch: &mut Scratch) -> Result<()> {
        let shader = job::cpu_shader(dispatch.shader);
        let grid = Grid::new(&shader.header, dispatch.size);
        let cost =
            shader.header.cost.and_then(|cost| cost.checked_mul(grid.threads_per_item())?.checked_mul(grid.items()));
        if !(self.is_idle() && cost.is_some_and(|cost| cost <= 8 * SMALLEST_SHARE)) {
            // SAFETY: the caller's promise.
            return unsafe { self.pool.push(&self.progress, Job::dispatch(dispatch, self.pool.threads)) };
        }
        let (arguments, mut slots) = (job::padded(dispatch.arguments), job::slots(dispatch, 1));
        slots.iter_mut().for_each(|slot| slot.cached = 1);
        let call = Call { shader, grid, arguments: &arguments, slots: &slots, stop: &AtomicBool::new(false) };
        // SAFETY: the caller's promise; the bindings are borrowed for the call.
        self.progress.note(unsafe { call.run(0..grid.items(), scratch) });
        Ok(())
    }

    /// Fills the first binding from the second, or with zeros.
    ///
    /// # Safety
    ///
    /// As for `submit`, whose lock the caller holds.
    unsafe fn fill(&self, bindings: &[Binding<'_>]) -> Result<()> {
        let to = Span::of(&bindings[0]);
        // SAFETY: the caller's promise; on an idle stream nothing else uses the memory.
        unsafe {
            if to.size == 0 || to.size <= SMALL_COPY && self.is_idle() {
                to.fill(0..to.size, bindings.get(1).map(|from| Span::of(from).address));
                return Ok(());
            }
            self.pool.push(&self.progress, Job::fill(bindings, self.pool.threads))
        }
    }

    /// # Safety
    ///
    /// As for `submit`, whose lock the caller holds.
    unsafe fn write(&self, to: &Binding<'_>, bytes: &[u8]) -> Result<()> {
        // SAFETY: the span is as long as the bytes, and is either new or on an idle stream.
        let copy = |to: Span| unsafe { to.fill(0..to.size, Some(bytes.as_ptr() as usize)) };
        if self.is_idle() {
            copy(Span::of(to));
            return Ok(());
        }
        let staging: Arc<dyn Buffer> = Arc::new(CpuBuffer::new(bytes.len() as u64)?);
        let from = Binding::Buffer(&staging, 0..bytes.len() as u64);
        copy(Span::of(&from));
        // SAFETY: the caller's promise.
        unsafe { self.fill(&[to.clone(), from]) }
    }
}

impl Stream for CpuStream {
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        self.pool.help(&self.progress, LONGEST_QUEUE);
        let mut scratch = lock(&self.submitting);
        // SAFETY: the caller's promise, and the lock is held.
        commands.iter().try_for_each(|command| unsafe {
            match command {
                Command::Dispatch(dispatch) => self.dispatch(dispatch, &mut scratch),
                Command::Write(to, bytes) => self.write(to, bytes),
                Command::Copy { from, to } => self.fill(&[to.clone(), from.clone()]),
                Command::Clear(to) => self.fill(std::slice::from_ref(to)),
            }
        })
    }

    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Result<Option<Fault>> {
        let _submitting = lock(&self.submitting);
        let fault = self.wait()?;
        let to = Span { address: bytes.as_mut_ptr() as usize, size: bytes.len() };
        // SAFETY: the stream is idle, and the caller promised the length.
        unsafe { to.fill(0..to.size, Some(Span::of(&from).address)) };
        Ok(fault)
    }

    fn wait(&self) -> Result<Option<Fault>> {
        self.pool.help(&self.progress, 0);
        lock(&self.progress.trouble).take().transpose()
    }

    fn cancel(&self) -> Result<()> {
        self.pool.cancel(&self.progress);
        Ok(())
    }
}
