//! Streams. A small command on an idle stream runs at once on the caller's thread; any other is queued, and
//! starts as soon as those that it depends on have ended.

use std::{
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use umbel_backend::{Binding, Buffer, Command, Dispatch, Fault, Order, Result, Stream, Timing};

use super::{
    job::{self, Job, SMALLEST_SHARE, Span},
    launch::{Call, Grid, Scratch},
    lock,
    memory::CpuBuffer,
    pool::{Pool, Progress},
    queue::Ticket,
};
use crate::abi::{PADDING, Slot};

/// A program that submits faster than the device runs works off this many jobs before it goes on.
const LONGEST_QUEUE: usize = 4096;

/// A copy that is over before another thread could have started it.
const SMALL_COPY: usize = 1 << 16;

pub(crate) struct CpuStream {
    pool: Arc<Pool>,
    progress: Arc<Progress>,
    /// Held while submitting, so that a stream seen to be idle stays so.
    submitting: Mutex<Submitting>,
}

#[derive(Default)]
struct Submitting {
    scratch: Scratch,
    /// Room for those of a dispatch that runs at once. The arguments only grow, and what lies past the block is padding.
    arguments: Vec<u8>,
    slots: Vec<Slot>,
    /// The commands so far.
    count: u64,
}

impl CpuStream {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, progress: Arc::default(), submitting: Mutex::default() }
    }

    /// Runs a command at once if it is small and the stream is idle, and otherwise gives its job.
    ///
    /// # Safety
    ///
    /// As for `submit`, whose lock the caller holds.
    #[inline]
    unsafe fn run_if_small(&self, command: &Command<'_>, state: &mut Submitting) -> Result<Option<Arc<Job>>> {
        // SAFETY: the caller's promise.
        unsafe {
            match command {
                Command::Dispatch(dispatch) => Ok(self.dispatch(dispatch, state)),
                Command::Write(to, bytes) => self.write(to, bytes),
                Command::Copy { from, to } => Ok(self.fill(&[to.clone(), from.clone()])),
                Command::Clear(to) => Ok(self.fill(std::slice::from_ref(to))),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`run_if_small`](Self::run_if_small).
    #[inline]
    unsafe fn dispatch(&self, dispatch: &Dispatch<'_>, state: &mut Submitting) -> Option<Arc<Job>> {
        let shader = job::cpu_shader(dispatch.shader);
        let grid = Grid::new(&shader.header, dispatch.size);
        let cost =
            shader.header.cost.and_then(|cost| cost.checked_mul(grid.threads_per_item())?.checked_mul(grid.items()));
        if !(self.is_idle() && cost.is_some_and(|cost| cost <= 8 * SMALLEST_SHARE)) {
            return Some(Job::dispatch(dispatch, self.pool.threads).into());
        }
        let (Submitting { scratch, arguments, slots, count }, size) = (state, dispatch.arguments.len());
        if arguments.len() < size + PADDING {
            arguments.resize(size + PADDING, 0);
        }
        arguments[..size].copy_from_slice(dispatch.arguments);
        slots.clear();
        slots.extend(job::slots(dispatch, &shader.header, 1).map(|slot| Slot { cached: 1, ..slot }));
        let call = Call { shader, grid, arguments, slots, stop: &AtomicBool::new(false) };
        // SAFETY: the caller's promise; the bindings are borrowed for the call.
        self.progress.note(*count, unsafe { call.run(0..grid.items(), scratch) });
        None
    }

    /// Fills the first binding from the second, or with zeros.
    ///
    /// # Safety
    ///
    /// As for [`run_if_small`](Self::run_if_small).
    unsafe fn fill(&self, bindings: &[Binding<'_>]) -> Option<Arc<Job>> {
        let to = Span::of(&bindings[0]);
        if to.size > SMALL_COPY || !self.is_idle() {
            return Some(Job::fill(bindings, self.pool.threads).into());
        }
        // SAFETY: the caller's promise; on an idle stream nothing else uses the memory.
        unsafe { to.fill(0..to.size, bindings.get(1).map(|from| Span::of(from).address)) };
        None
    }

    /// # Safety
    ///
    /// As for [`run_if_small`](Self::run_if_small).
    unsafe fn write(&self, to: &Binding<'_>, bytes: &[u8]) -> Result<Option<Arc<Job>>> {
        // SAFETY: the span is as long as the bytes, and is either new or on an idle stream.
        let copy = |to: Span| unsafe { to.fill(0..to.size, Some(bytes.as_ptr() as usize)) };
        if self.is_idle() {
            copy(Span::of(to));
            return Ok(None);
        }
        let staging: Arc<dyn Buffer> = Arc::new(CpuBuffer::new(bytes.len() as u64)?);
        let from = Binding::Buffer(&staging, 0..bytes.len() as u64);
        copy(Span::of(&from));
        // SAFETY: the caller's promise.
        Ok(unsafe { self.fill(&[to.clone(), from]) })
    }
}

impl Stream for CpuStream {
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        // SAFETY: the caller's promise, and each command is a batch of its own.
        commands.iter().try_for_each(|command| unsafe { self.schedule(command, Order::default()) }.map(drop))
    }

    unsafe fn schedule(&self, command: &Command<'_>, order: Order<'_>) -> Result<bool> {
        self.pool.help(&self.progress, LONGEST_QUEUE);
        let state = &mut *lock(&self.submitting);
        let (number, start) = (state.count, order.timed.then(Instant::now));
        // SAFETY: the caller's promise, and the lock is held.
        let job = unsafe { self.run_if_small(command, state) }?;
        let is_queued = job.is_some();
        match (job, start) {
            // SAFETY: the caller's promise.
            (Some(job), _) => unsafe { self.pool.push(&self.progress, job, Ticket { number, order }) }?,
            (None, Some(start)) => self.progress.note_time(number, start),
            (None, None) => {}
        }
        state.count += 1;
        Ok(is_queued)
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.progress.unfinished.load(Ordering::Acquire) == 0
    }

    fn timings(&self) -> Result<Option<Vec<Timing>>> {
        let mut timings = mem::take(&mut *lock(&self.progress.timings));
        timings.sort_by_key(|&(number, _)| number);
        Ok(Some(timings.into_iter().map(|(_, timing)| timing).collect()))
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
        lock(&self.progress.trouble).take().map(|(_, trouble)| trouble).transpose()
    }

    fn cancel(&self) -> Result<()> {
        self.pool.cancel(&self.progress);
        Ok(())
    }
}
