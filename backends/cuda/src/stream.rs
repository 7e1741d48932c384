//! Streams: commands, faults and timing.

use std::{
    any::Any,
    sync::{Arc, Mutex},
    time::Duration,
};

use cudarc::driver::sys;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use umbel_backend::{Binding, Command, Dispatch, Error, Fault, Result, ShaderSource, Stream};
use umbel_ir::{Constant, FaultKind, Scalar, Site};

use crate::{
    driver::{Event, Queue, call},
    memory::{CudaBuffer, Pool, lock, use_binding},
    shader::CudaShader,
    staging::{SparePages, Staging},
};

/// The size of `Fault` in `source/prelude.cuh`.
const FAULT_SIZE: usize = 48;

/// A stream of a CUDA device.
pub struct CudaStream {
    pub(crate) queue: Arc<Queue>,
    /// Where the first thread to fault says why.
    fault: CudaBuffer,
    state: Mutex<State>,
}

struct State {
    staging: Staging,
    /// By id, the shaders since the last wait that could have faulted. With none, a wait need not look.
    suspects: FxHashMap<u64, Arc<ShaderSource>>,
}

impl CudaStream {
    pub(crate) fn new(pool: &Arc<Pool>, spare: SparePages) -> Result<Self> {
        let _current = pool.context.enter()?;
        Ok(Self {
            queue: Arc::new(Queue::new(&pool.context)?),
            fault: pool.allocate(FAULT_SIZE as u64)?,
            state: Mutex::new(State { staging: Staging::new(spare), suspects: FxHashMap::default() }),
        })
    }

    /// Has the GPU note the time when it has finished the commands so far.
    pub fn timestamp(&self) -> Result<Timestamp> {
        let _current = self.queue.context.enter()?;
        self.queue.mark(sys::CUevent_flags::CU_EVENT_DEFAULT).map(Timestamp)
    }

    /// # Safety
    ///
    /// As for [`Stream::submit`].
    unsafe fn dispatch(&self, state: &mut State, dispatch: &Dispatch<'_>) -> Result<()> {
        let shader = (&**dispatch.shader as &dyn Any).downcast_ref::<CudaShader>();
        let shader =
            shader.ok_or_else(|| Error::Internal("a CUDA stream was given another back end's shader".into()))?;
        let addresses = dispatch.bindings.iter().map(|binding| Ok(use_binding(binding, &self.queue)?.0));
        let addresses: SmallVec<[u64; 8]> = addresses.collect::<Result<_>>()?;
        let entry = shader.choose_entry(dispatch, &addresses);
        if entry.can_fault {
            state.suspects.entry(shader.id).or_insert_with(|| dispatch.shader.source().clone());
        }
        // SAFETY: the caller vouches for the dispatch, and the entry was chosen for it.
        unsafe { shader.launch(entry, &self.queue, self.fault.address, dispatch, &addresses) }
    }

    /// Waits, and hands over any fault.
    fn finish(&self, state: &mut State) -> Result<Option<Fault>> {
        let mut record = [0; FAULT_SIZE];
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
            return Ok(None);
        }
        // SAFETY: the record is this stream's own.
        unsafe { call!(cuMemsetD8Async(self.fault.address, 0, FAULT_SIZE, self.queue.handle.0))? };
        let damaged = || Error::Internal("a native or unchecked kernel wrote outside its buffers".into());
        let (source, kind) = source.zip(FaultKind::from_code(word(0))).ok_or_else(damaged)?;
        let (thread, values) = ([word(8), word(12), word(16)], [long(32), long(40)]);
        Ok(Some(Fault { source, kind, site: Site(word(4)), thread, values }))
    }
}

impl Stream for CudaStream {
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        let _current = self.queue.context.enter()?;
        let (mut state, stream) = (lock(&self.state), self.queue.handle.0);
        let place = |binding| use_binding(binding, &self.queue);
        for command in commands {
            // SAFETY: the caller vouches for each range, and `use_binding` keeps it allocated.
            unsafe {
                match command {
                    Command::Dispatch(dispatch) => self.dispatch(&mut state, dispatch)?,
                    Command::Write(to, bytes) => {
                        let (address, size) = place(to)?;
                        state.staging.write(&self.queue, address, &bytes[..size])?;
                    }
                    Command::Copy { from, to } => match (place(from)?, place(to)?) {
                        ((_, 0), _) => {}
                        ((from, size), (to, _)) => call!(cuMemcpyDtoDAsync_v2(to, from, size, stream))?,
                    },
                    Command::Clear(target) => match place(target)? {
                        (_, 0) => {}
                        (address, size) => call!(cuMemsetD8Async(address, 0, size, stream))?,
                    },
                }
            }
        }
        Ok(())
    }

    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Result<Option<Fault>> {
        let _current = self.queue.context.enter()?;
        let mut state = lock(&self.state);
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
        Some(self.queue.handle.0 as u64)
    }
}

/// Waits, because resources take a stream that is gone to be done with them.
impl Drop for CudaStream {
    fn drop(&mut self) {
        self.queue.context.clean_up(|| {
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
        Ok(Duration::from_secs_f64(f64::from(self.0.milliseconds_since(&earlier.0)?.max(0.0)) / 1e3))
    }
}
