//! Streams: commands, faults and timing.

use std::{
    mem,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use cudarc::driver::sys;
use rustc_hash::FxHashMap;
use umbel_backend::{
    Binding, Command, Dispatch, Error, Fault, GraphCache, Order, Result, ShaderSource, Stream, Timing,
};
use umbel_ir::{Constant, FaultKind, Scalar, Site};

use crate::{
    driver::{Event, Queue, call},
    graph::{CudaGraph, Launcher, Resolved},
    lanes::Lanes,
    memory::{CudaBuffer, Pool, lock, use_binding},
    shader::{CudaShader, Entry},
    staging::{SparePages, Staging},
};

/// The size of `Fault` in `source/prelude.cuh`.
const FAULT_SIZE: usize = 48;

/// A stream of a CUDA device.
pub struct CudaStream {
    /// The first of its lanes.
    pub(crate) queue: Arc<Queue>,
    pool: Arc<Pool>,
    /// Where the first thread to fault says why.
    fault: CudaBuffer,
    state: Mutex<State>,
}

struct State {
    lanes: Lanes,
    staging: Staging,
    /// By id, the shaders since the last wait that could have faulted. With none, a wait need not look.
    suspects: Suspects,
    /// The start and the end of each timed command.
    clocks: Vec<[Event; 2]>,
}

type Suspects = FxHashMap<u64, Arc<ShaderSource>>;

/// Chooses a dispatch's entry, and notes the shader if that can fault.
fn suspect<'a>(
    suspects: &mut Suspects,
    shader: &'a CudaShader,
    dispatch: &Dispatch<'_>,
    addresses: &[u64],
) -> &'a Entry {
    let entry = shader.choose_entry(dispatch, addresses);
    if entry.can_fault {
        suspects.entry(shader.id).or_insert_with(|| dispatch.shader.source().clone());
    }
    entry
}

/// The time between two events that have happened, or zero if the first is later.
fn between(earlier: &Event, later: &Event) -> Result<Duration> {
    Ok(Duration::from_secs_f64(f64::from(later.milliseconds_since(earlier)?.max(0.0)) / 1e3))
}

impl CudaStream {
    pub(crate) fn new(pool: &Arc<Pool>, spare: SparePages) -> Result<Self> {
        let _current = pool.context.enter()?;
        let queue = Arc::new(Queue::new(&pool.context)?);
        let (lanes, staging) = (Lanes::new(queue.clone()), Staging::new(spare));
        let state = Mutex::new(State { lanes, staging, suspects: Suspects::default(), clocks: Vec::new() });
        Ok(Self { queue, pool: pool.clone(), fault: pool.allocate(FAULT_SIZE as u64)?, state })
    }

    /// Has the GPU note the time when it has finished the commands so far.
    pub fn timestamp(&self) -> Result<Timestamp> {
        let _current = self.queue.context.enter()?;
        self.join()?;
        self.queue.mark(sys::CUevent_flags::CU_EVENT_DEFAULT).map(Timestamp)
    }

    /// Holds back the later work of another library's stream until the commands so far are done. It does not wait.
    ///
    /// # Safety
    ///
    /// `foreign` is a `CUstream` that is alive, or 1 or 2 for the default streams of this GPU's primary context.
    pub unsafe fn hand_over(&self, foreign: u64) -> Result<()> {
        let _current = self.queue.context.enter()?;
        self.join()?;
        let event = self.queue.mark(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        // SAFETY: the caller's promise.
        unsafe { event.hold_back(foreign as sys::CUstream) }
    }

    /// Makes [`queue`](Self::queue) the whole stream, for work that goes there directly. The context is current.
    pub(crate) fn join(&self) -> Result<()> {
        lock(&self.state).lanes.join()
    }

    /// Waits, and hands over any fault.
    fn finish(&self, state: &mut State) -> Result<Option<Fault>> {
        let mut record = [0; FAULT_SIZE];
        state.lanes.join()?;
        if !state.suspects.is_empty() {
            // SAFETY: the record is this stream's own.
            unsafe { state.staging.read(&self.queue, self.fault.address, &mut record)? };
        }
        self.queue.synchronize()?;
        state.staging.release();
        let word = |offset: usize| Constant::read(Scalar::U32, &record[offset..]).bits() as u32;
        let long = |offset: usize| Constant::read(Scalar::U64, &record[offset..]).bits();
        let source = state.suspects.remove(&long(24));
        state.suspects.clear();
        if word(0) == 0 {
            state.lanes.note_idle();
            return Ok(None);
        }
        // SAFETY: the record is this stream's own.
        unsafe { call!(cuMemsetD8Async(self.fault.address, 0, FAULT_SIZE, self.queue.handle.0))? };
        let damaged = || Error::Internal("a native or unchecked kernel wrote outside its buffers".into());
        let (source, kind) = source.zip(FaultKind::from_code(word(0))).ok_or_else(damaged)?;
        let (thread, values) = ([word(8), word(12), word(16)], [long(32), long(40)]);
        Ok(Some(Fault::new(source, kind, Site(word(4)), thread, values)))
    }
}

impl Stream for CudaStream {
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        // SAFETY: the caller's promise, and each command is a batch of its own.
        commands.iter().try_for_each(|command| unsafe { self.schedule(command, Order::default()) }.map(drop))
    }

    unsafe fn schedule(&self, command: &Command<'_>, order: Order<'_>) -> Result<bool> {
        let _current = self.queue.context.enter()?;
        let State { lanes, staging, suspects, clocks } = &mut *lock(&self.state);
        let queue = lanes.place(order, matches!(command, Command::Write(..)))?;
        let (command, stream) = (Resolved::of(command, queue)?, queue.handle.0);
        let now = || queue.mark(sys::CUevent_flags::CU_EVENT_DEFAULT);
        let start = order.timed.then(now).transpose()?;
        // SAFETY: the caller vouches for the command, whose resources are kept for this queue. A write is on the queue
        // of the staging memory.
        unsafe {
            match command {
                _ if command.is_empty() => {}
                Resolved::Kernel { dispatch, shader, addresses } => {
                    let entry = suspect(suspects, shader, dispatch, &addresses);
                    shader.launch(entry, queue, self.fault.address, dispatch, &addresses)?;
                }
                Resolved::Write { to, bytes } => staging.write(queue, to, bytes)?,
                Resolved::Copy { from, to, size } => call!(cuMemcpyDtoDAsync_v2(to, from, size, stream))?,
                Resolved::Clear { to, size } => call!(cuMemsetD8Async(to, 0, size, stream))?,
            }
        }
        if let Some(start) = start {
            clocks.push([start, now()?]);
        }
        Ok(lanes.is_open())
    }

    unsafe fn replay(&self, cache: &mut GraphCache, commands: &[Command<'_>], orders: &[Order<'_>]) -> Result<bool> {
        let _current = self.queue.context.enter()?;
        let State { lanes, staging, suspects, .. } = &mut *lock(&self.state);
        let commands = commands.iter().map(|command| Resolved::of(command, &self.queue)).collect::<Result<Vec<_>>>()?;
        if commands.iter().any(Resolved::is_empty) {
            return Ok(false);
        }
        lanes.join()?;
        for command in &commands {
            if let Resolved::Kernel { dispatch, shader, addresses } = command {
                suspect(suspects, shader, dispatch, addresses);
                shader.keep_for(&self.queue);
            }
        }
        let mut launcher = Launcher { queue: &self.queue, pool: &self.pool, staging, fault: self.fault.address };
        let mut kept = cache.take().and_then(|kept| kept.downcast::<CudaGraph>().ok());
        // SAFETY: the caller vouches for the commands and their orders, and all that they use is kept for this queue.
        unsafe {
            let graph = match kept.take_if(|graph| graph.update(launcher.fault, &commands, orders)) {
                Some(graph) => graph,
                None => CudaGraph::build(&mut launcher, &commands, orders)?.into(),
            };
            graph.launch(&self.queue)?;
            *cache = Some(graph);
        }
        Ok(true)
    }

    fn is_idle(&self) -> bool {
        self.queue.context.enter().is_ok_and(|_current| lock(&self.state).lanes.is_idle())
    }

    fn timings(&self) -> Result<Option<Vec<Timing>>> {
        let _current = self.queue.context.enter()?;
        let clocks = mem::take(&mut lock(&self.state).clocks);
        // This moment is known by both clocks.
        let present = self.queue.mark(sys::CUevent_flags::CU_EVENT_DEFAULT)?;
        present.synchronize()?;
        let now = Instant::now();
        let timing = |[start, end]: &[Event; 2]| {
            let start_time = now.checked_sub(between(start, &present)?).unwrap_or(now);
            Ok(Timing { start: start_time, duration: between(start, end)? })
        };
        clocks.iter().map(timing).collect::<Result<_>>().map(Some)
    }

    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Result<Option<Fault>> {
        let _current = self.queue.context.enter()?;
        let mut state = lock(&self.state);
        state.lanes.join()?;
        let (address, _) = use_binding(&from, &self.queue)?;
        // SAFETY: the caller vouches for the range and its length.
        unsafe { state.staging.read(&self.queue, address, bytes)? };
        self.finish(&mut state)
    }

    fn wait(&self) -> Result<Option<Fault>> {
        let _current = self.queue.context.enter()?;
        self.finish(&mut lock(&self.state))
    }

    fn native_handle(&self) -> Option<u64> {
        // Whoever has the handle counts on all later commands being in that very stream.
        let _current = self.queue.context.enter().ok()?;
        lock(&self.state).lanes.keep_to_one().ok()?;
        Some(self.queue.handle.0 as u64)
    }
}

/// Waits, because resources take a stream that is gone to be done with them.
impl Drop for CudaStream {
    fn drop(&mut self) {
        self.queue.context.clean_up(|| {
            self.join()?;
            self.queue.synchronize()?;
            lock(&self.state).staging.release();
            Ok(())
        });
    }
}

/// A moment in a stream, by the GPU's own clock.
pub struct Timestamp(Event);

impl Timestamp {
    /// Waits for both moments, and gives the time from `earlier` to this one, or zero if that is later. The clock
    /// ticks about every half microsecond.
    pub fn since(&self, earlier: &Timestamp) -> Result<Duration> {
        if self.0.context.handle.0 != earlier.0.context.handle.0 {
            return Err(Error::unsupported("these timestamps are of different GPUs, which share no clock"));
        }
        let _current = self.0.context.enter()?;
        earlier.0.synchronize()?;
        self.0.synchronize()?;
        between(&earlier.0, &self.0)
    }
}
