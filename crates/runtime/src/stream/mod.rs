//! Streams. A command passes up to four stages on its way to the back end, and usually waits in none:
//!
//! 1. [`parking`] holds it while the stream waits for an event's signal that nobody has queued.
//! 2. [`usage`] orders it after the other streams' work that it conflicts with. Only work that is already past this
//!    stage is ever waited for, so streams cannot wait for each other in a circle.
//! 3. [`backlog`] holds it while the stream's own thread waits for the device, another stream or a callback.
//! 4. [`engine`] has the [`schedule`] find what it depends on, and gives it to the back end.
//!
//! A stream's work is divided into *epochs*, with rising numbers that no two streams share. An epoch is closed when
//! something needs to know of its end, and has finished once the back end has been waited for.

mod backlog;
mod engine;
mod event;
mod parking;
mod plan;
mod schedule;
mod usage;
mod work;

use std::{
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use umbel_backend::{self as backend, Command};

pub use self::event::{Completion, Event};
pub(crate) use self::{
    backlog::is_in_callback,
    plan::{Plan, Replays},
    usage::{Access, Permit, Usage},
    work::copy_of,
};
use self::{
    backlog::{Backlog, Step},
    engine::Engine,
    parking::{Call, Parking},
    work::Work,
};
use crate::{
    Error, Result,
    device::DeviceId,
    error::require,
    printing::Journals,
    profile,
    raw::{Span, is_recording},
};

/// A queue of work on one device, which behaves as if it ran one command at a time. Commands that share no written
/// bytes may overlap, and calls may return before their work is done. A clone is a handle to the same stream, and
/// dropping it cancels nothing.
///
/// When two streams use the same bytes and either writes them, the commands run in the order of the calls.
#[derive(Clone)]
pub struct Stream(Arc<Queue>);

struct Queue {
    family: Arc<Streams>,
    backend: Arc<dyn backend::Stream>,
    /// Only its holder adds work or closes the epoch.
    turn: Mutex<Turn>,
    parking: Parking,
    /// The open epoch. It is even, so that a stamp can keep "written" in its lowest bit.
    epoch: AtomicU64,
    /// The last epoch that has finished.
    finished: AtomicU64,
    finishing: (Mutex<()>, Condvar),
    cancellations: AtomicU64,
    /// Set while the stream's thread is about to let go of it.
    is_tidying: Arc<AtomicBool>,
    /// What the next wait reports.
    failure: Mutex<Option<Arc<Failure>>>,
    journals: Journals,
}

struct Turn {
    /// `None` while the stream's thread has it.
    engine: Option<Box<Engine>>,
    backlog: Backlog,
}

/// Shared by the stream that failed and those that went on to use what it wrote.
struct Failure {
    error: Error,
    reported: AtomicBool,
}

/// The options of a device that its streams follow.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub reorder: bool,
    pub validate: bool,
    pub signal_timeout: Option<Duration>,
}

/// What the streams of one device share.
pub(crate) struct Streams {
    device: DeviceId,
    rules: Rules,
    pub profiling: profile::Switch,
    all: Mutex<Vec<Weak<Queue>>>,
    /// Whether this process is a fork of the one that has the device's threads.
    is_inherited: AtomicBool,
}

impl Streams {
    pub fn new(device: DeviceId, rules: Rules) -> Arc<Self> {
        let (profiling, all, is_inherited) = Default::default();
        Arc::new(Self { device, rules, profiling, all, is_inherited })
    }

    pub fn add(self: &Arc<Self>, backend: Box<dyn backend::Stream>) -> Stream {
        let (stream, mut all) = (Stream::over(backend.into(), self), self.all.lock());
        if all.len() == all.capacity() {
            all.retain(|queue| queue.strong_count() > 0);
        }
        all.push(Arc::downgrade(&stream.0));
        stream
    }

    fn alive(&self) -> Vec<Stream> {
        self.all.lock().iter().filter_map(Weak::upgrade).map(Stream).collect()
    }

    /// Refuses every later use, and leaks the streams, whose drops might wait for threads that are gone.
    pub fn disown(&self) {
        self.is_inherited.store(true, Ordering::Relaxed);
        if let Some(all) = self.all.try_lock() {
            all.iter().map(Weak::upgrade).for_each(std::mem::forget);
        }
    }

    #[inline]
    pub fn check_process(&self) -> Result<()> {
        let message = "it was opened before `fork`, which copies none of its threads; open a new device in this \
                       process, or start processes with `spawn`";
        if self.is_inherited.load(Ordering::Relaxed) { Err(Error::Lost(message.into())) } else { Ok(()) }
    }

    /// Whether a wait or a read would return without waiting for any work. It never blocks.
    pub fn never_wait(&self) -> bool {
        let is_idle = |stream: &Stream| {
            let is_idle = |turn: TurnGuard<'_>| turn.engine.is_some() && stream.0.backend.is_idle();
            !stream.0.parking.is_in_use() && stream.0.turn.try_lock().is_some_and(is_idle)
        };
        let is_refused = is_in_callback() || is_recording(|stream| stream.device() == self.device);
        is_refused || self.check_process().is_err() || self.alive().iter().all(is_idle)
    }

    pub fn cancel(&self) -> Result<()> {
        self.check_process()?;
        self.alive().iter().try_for_each(Stream::cancel)
    }

    /// Waits until the back end has every stream's commands, but for those that are parked.
    pub fn flush(&self) -> Result<()> {
        self.check_process()?;
        self.alive().iter().try_for_each(|stream| {
            stream.check_may_wait("submitting a device's commands")?;
            stream.with_engine(stream.0.turn.lock(), |_| ())
        })
    }

    /// Waits for every stream's commands, but for those that are parked. Faults stay for each stream's next wait.
    pub fn settle(&self) -> Result<()> {
        self.alive().iter().try_for_each(Stream::settle)
    }
}

fn new_epoch() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(2);
    NEXT.fetch_add(2, Ordering::Relaxed)
}

impl Stream {
    fn over(backend: Arc<dyn backend::Stream>, family: &Arc<Streams>) -> Self {
        Self(Arc::new(Queue {
            family: family.clone(),
            backend,
            turn: Mutex::new(Turn { engine: Some(Box::default()), backlog: Backlog::default() }),
            parking: Parking::default(),
            epoch: new_epoch().into(),
            finished: 0.into(),
            finishing: Default::default(),
            cancellations: 0.into(),
            is_tidying: Arc::default(),
            failure: Mutex::new(None),
            journals: Journals::default(),
        }))
    }

    /// Waits for the work so far. If it faulted, or used what another stream's faulted work wrote, this reports one
    /// fault, once.
    pub fn wait(&self) -> Result<()> {
        self.check_may_wait("waiting for a stream")?;
        self.await_parked();
        self.settle()?;
        self.report()
    }

    /// The end of the work so far, as a future for any executor. It gives what [`wait`](Self::wait) would.
    pub fn completion(&self) -> Completion {
        Completion::of(self)
    }

    /// Raises `event` to `value` when the work so far has ended. The event may be of another device.
    #[track_caller]
    pub fn signal(&self, event: &Event, value: u64) -> Result<()> {
        self.call(Call::Signal(event.point(value)))
    }

    /// Holds back the stream's later work until `event` has reached `value`. The host goes on at once.
    ///
    /// The signal need not have been queued yet. In that case the later work counts as called, for its order among
    /// other streams' work, at the moment when the signal is.
    #[track_caller]
    pub fn wait_for(&self, event: &Event, value: u64) -> Result<()> {
        self.call(Call::Wait(event.point(value)))
    }

    /// Runs `callback` on a thread of the stream's own, after the work so far and before any later work.
    ///
    /// It may queue work, signal events, and read what this stream has written so far. It may not wait. If it panics,
    /// the stream's next wait reports that.
    pub fn callback(&self, callback: impl FnOnce() + Send + 'static) -> Result<()> {
        self.call(Call::Callback(Box::new(callback)))
    }

    /// Ends the unfinished dispatches early, even in an endless loop, and gives up the waits whose signals nobody has
    /// queued. It can be called while another thread waits. If there were any, that wait or the next gives
    /// [`Error::Cancelled`]. GPUs refuse.
    pub fn cancel(&self) -> Result<()> {
        self.family().check_process()?;
        self.0.backend.cancel()?;
        self.0.cancellations.fetch_add(1, Ordering::SeqCst);
        // The stream's thread may have handed over a dispatch in between.
        self.0.backend.cancel()?;
        parking::release(vec![self.clone()]);
        Ok(())
    }

    pub(crate) fn family(&self) -> &Streams {
        &self.0.family
    }

    pub(crate) fn device(&self) -> DeviceId {
        self.0.family.device
    }

    /// Whether its commands now wait for a signal that nobody has queued.
    pub(crate) fn is_parked(&self) -> bool {
        self.0.parking.is_in_use() && !self.is_capturing() && !self.has_released(self.last_parked())
    }

    fn cancellations(&self) -> u64 {
        self.0.cancellations.load(Ordering::SeqCst)
    }

    /// Queues commands after the work that they conflict with.
    ///
    /// # Safety
    ///
    /// The commands are valid on this stream's device, and `accesses` covers all that they read and write.
    #[inline]
    pub(crate) unsafe fn submit(&self, accesses: &[Access<'_>], commands: &[Command<'_>]) -> Result<()> {
        self.family().check_process()?;
        // SAFETY: the caller's promise.
        let keep = |command| unsafe { Work::new(accesses, command) };
        if self.0.parking.is_in_use() {
            return commands.iter().try_for_each(|command| self.call(Call::Work(keep(command)?)));
        }
        usage::note_writes(accesses);
        let mut turn = self.claim(accesses)?;
        if let Some(engine) = &mut turn.engine {
            // SAFETY: the caller's promise; and with no backlog, the other streams' conflicting work has finished.
            return commands.iter().try_for_each(|command| unsafe { engine.run(self, accesses, command) });
        }
        for command in commands {
            self.defer(&mut turn, Step::Work(keep(command)?, self.cancellations()))?;
        }
        self.keep_pace(turn);
        Ok(())
    }

    /// Waits, fills `bytes` from a span of this stream's device that is as long, and reports any fault.
    ///
    /// # Safety
    ///
    /// The span is so.
    pub(crate) unsafe fn read(&self, from: &Span<'_>, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the span, and either caller below has seen to the other streams.
        let mut read = || unsafe { self.0.backend.read(from.binding(), bytes) };
        if is_in_callback() {
            self.check_callback_may_read()?;
            from.memory.usage.while_unwritten(self, &from.bytes, || self.absorb(read()))?;
            return self.unreported().map_or(Ok(()), |failure| Err(failure.error.clone()));
        }
        self.check_may_wait("reading a resource")?;
        let turn = self.claim(&[from.access(false)])?;
        let epoch = self.open_epoch();
        self.with_engine(turn, |engine| self.conclude(engine, epoch, read()))?;
        self.report()
    }

    /// Runs `work` once the back end has the stream's commands so far, and no other stream has unfinished work that
    /// conflicts with `accesses`. The stream takes no other work meanwhile.
    pub(crate) fn in_order<R>(
        &self,
        accesses: &[Access<'_>],
        work: impl FnOnce(&dyn backend::Stream) -> R,
    ) -> Result<R> {
        self.check_may_wait("using the back end's own stream")?;
        self.await_parked();
        usage::note_writes(accesses);
        self.with_engine(self.claim(accesses)?, |engine| {
            engine.end_batch();
            work(&*self.0.backend)
        })
    }

    fn check_may_wait(&self, deed: &str) -> Result<()> {
        self.family().check_process()?;
        require!(!is_in_callback(), "{deed} is not possible in a host callback, which holds up its own stream");
        require!(
            !is_recording(|stream| stream.device() == self.device()),
            "{deed} is not possible while a graph is being recorded, because the recorded commands do not run"
        );
        Ok(())
    }

    /// Waits for the commands that are not parked.
    fn settle(&self) -> Result<()> {
        self.family().check_process()?;
        require!(!is_in_callback(), "waiting is not possible in a host callback, which holds up its own stream");
        let turn = self.0.turn.lock();
        let epoch = self.open_epoch();
        self.with_engine(turn, |engine| self.conclude(engine, epoch, self.0.backend.wait()))
    }

    /// Starts a new epoch, and gives the last. The caller has the turn, and sees to it that the last one finishes.
    fn open_epoch(&self) -> u64 {
        self.0.epoch.swap(new_epoch(), Ordering::AcqRel)
    }

    /// Has the open epoch finish without waiting for it.
    fn close_epoch(&self, turn: &mut Turn) -> Result<()> {
        let epoch = self.0.epoch.load(Ordering::Relaxed);
        match &mut turn.engine {
            Some(engine) if self.0.backend.is_idle() => self.conclude(engine, epoch, self.0.backend.wait()),
            _ => self.defer(turn, Step::Finish(epoch))?,
        }
        self.open_epoch();
        Ok(())
    }

    /// Finishes an epoch, with what the back end's wait gave.
    fn conclude(&self, engine: &mut Engine, epoch: u64, outcome: backend::Result<Option<backend::Fault>>) {
        self.absorb(outcome);
        engine.on_idle(self);
        let _finishing = self.0.finishing.0.lock();
        self.0.finished.store(epoch, Ordering::Release);
        self.0.finishing.1.notify_all();
    }

    /// Keeps what a wait of the back end gave. Each passes through here.
    fn absorb(&self, outcome: backend::Result<Option<backend::Fault>>) {
        match outcome {
            Ok(None) => {}
            Ok(Some(fault)) => self.fail(fault.into()),
            Err(error) => self.fail(error.into()),
        }
    }

    fn has_finished(&self, epoch: u64) -> bool {
        self.0.finished.load(Ordering::Acquire) >= epoch
    }

    fn await_epoch(&self, epoch: u64) {
        let (lock, changed) = &self.0.finishing;
        changed.wait_while(&mut lock.lock(), |()| !self.has_finished(epoch));
    }

    fn unreported(&self) -> Option<Arc<Failure>> {
        self.0.failure.lock().clone().filter(|failure| !failure.reported.load(Ordering::Relaxed))
    }

    fn fail(&self, error: Error) {
        self.keep(Arc::new(Failure { error, reported: false.into() }));
    }

    fn keep(&self, failure: Arc<Failure>) {
        let mut kept = self.0.failure.lock();
        if kept.as_ref().is_none_or(|kept| kept.reported.load(Ordering::Relaxed)) {
            *kept = Some(failure);
        }
    }

    pub(crate) fn journals(&self) -> &Journals {
        &self.0.journals
    }

    /// Ends a wait: hands over what kernels have printed, and gives any fault.
    fn report(&self) -> Result<()> {
        let outcome = self.take_failure();
        // A journal is read whole, so not before the dispatches that are parked with it have run.
        if self.0.journals.is_empty() || self.awaited().is_some() || self.check_may_wait("").is_err() {
            return outcome;
        }
        self.0.journals.deliver(outcome, &|journal, bytes| {
            // SAFETY: no other stream has the journal, and the bytes are as long as the binding.
            self.absorb(self.in_order(&[], |stream| unsafe { stream.read(journal, bytes) })?);
            self.take_failure()
        })
    }

    fn take_failure(&self) -> Result<()> {
        let Some(failure) = self.0.failure.lock().take() else { return Ok(()) };
        failure.reported.store(true, Ordering::Relaxed);
        Err(failure.error.clone())
    }
}

type TurnGuard<'a> = MutexGuard<'a, Turn>;

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
