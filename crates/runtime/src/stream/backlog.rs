//! The steps that a stream's own thread takes, so that the host need not wait for them.
//!
//! The first step that has to wait sends the stream's engine to that thread, and until the engine is back every later
//! command is a step too. A stream that has never had a backlog has no thread.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use super::{Plan, Stream, Turn, TurnGuard, engine::Engine, event::Point, work::Work};
use crate::{Error, Result, error::require};

/// A host that is this far ahead, in steps or in bytes to be written, waits for the stream to catch up,
const MOST_STEPS: usize = 4096;
const MOST_BYTES: usize = 256 << 20;
/// unless the stream has stood still for this long: a callback may be waiting for that very host.
const STANDSTILL: Duration = Duration::from_millis(500);

pub(super) enum Step {
    /// A command, with the stream's count of cancellations when it was called.
    Work(Work, u64),
    Replay(Arc<Plan>, u64),
    /// Waits for the back end, which finishes this epoch.
    Finish(u64),
    /// Waits for another stream's closed epoch, and if it `inherits` takes on that stream's fault.
    Follow {
        rival: Stream,
        epoch: u64,
        inherits: bool,
    },
    /// Waits for a signal that has been queued.
    Await(Point),
    Signal(Point),
    Callback(Box<dyn FnOnce() + Send>),
    /// Sends the engine to a thread that is waiting for it, and takes it back.
    Lend(Sender<Box<Engine>>, Receiver<Box<Engine>>),
}

impl Step {
    fn payload(&self) -> usize {
        if let Self::Work(work, _) = self { work.payload() } else { 0 }
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    steps: VecDeque<Step>,
    bytes: usize,
    /// When the thread took its last step.
    moved: Option<Instant>,
    /// The thread ends when this is dropped.
    thread: Option<Sender<(Stream, Box<Engine>)>>,
}

thread_local! {
    /// The stream whose steps this thread is taking. The only code of the user's that runs here is a callback, or a
    /// waker.
    static SERVED: RefCell<Option<Stream>> = const { RefCell::new(None) };
    static IS_SERVING: Cell<bool> = const { Cell::new(false) };
    /// Whether the user's code that is running is a callback, and not a waker.
    static IS_CALLBACK: Cell<bool> = const { Cell::new(false) };
    /// Whether the running callback has queued a command.
    static HAS_QUEUED: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a host callback, and so must not wait for any stream.
pub(crate) fn is_in_callback() -> bool {
    IS_SERVING.get()
}

/// Whether a future that this thread polls would hold up a stream. A waker may poll, since it does not block.
pub(super) fn must_not_await() -> bool {
    IS_CALLBACK.get()
}

/// Notes a command, in case a callback is queueing it.
pub(super) fn note_queued() {
    HAS_QUEUED.set(true);
}

impl Stream {
    pub(super) fn of_callback() -> Option<Self> {
        is_in_callback().then(|| SERVED.with_borrow(Clone::clone)).flatten()
    }

    pub(super) fn check_callback_may_read(&self) -> Result<()> {
        require!(
            !HAS_QUEUED.get(),
            "a host callback cannot read after it has queued work, which runs only when the callback has returned; \
             reading an array whose elements are not in order in memory queues a copy"
        );
        Ok(())
    }

    /// Adds a step, and sets the thread going if it is not.
    pub(super) fn defer(&self, turn: &mut Turn, step: Step) -> Result<()> {
        let backlog = &mut turn.backlog;
        let thread = match &backlog.thread {
            Some(thread) => thread,
            None => backlog.thread.insert(self.start_thread()?),
        };
        if let Some(engine) = turn.engine.take() {
            thread.send((self.clone(), engine)).map_err(|_| lost())?;
            backlog.moved = Some(Instant::now());
        }
        if matches!(step, Step::Work(..) | Step::Replay(..)) {
            note_queued();
        }
        backlog.bytes += step.payload();
        backlog.steps.push_back(step);
        Ok(())
    }

    /// Gives up the turn, and waits while the backlog is long.
    pub(super) fn keep_pace<'a>(&'a self, mut turn: TurnGuard<'a>) {
        let is_long = |backlog: &Backlog| backlog.steps.len() > MOST_STEPS || backlog.bytes > MOST_BYTES;
        let is_moving = |backlog: &Backlog| backlog.moved.is_some_and(|moved| moved.elapsed() < STANDSTILL);
        while is_long(&turn.backlog) && is_moving(&turn.backlog) && !is_in_callback() {
            TurnGuard::unlocked(&mut turn, || thread::sleep(Duration::from_micros(200)));
        }
    }

    /// Runs `work` with the engine, once the steps so far have been taken.
    pub(super) fn with_engine<R>(&self, mut turn: TurnGuard<'_>, work: impl FnOnce(&mut Engine) -> R) -> Result<R> {
        if let Some(engine) = &mut turn.engine {
            return Ok(work(engine));
        }
        let ((lend, lent), (give_back, back)) = (mpsc::channel(), mpsc::channel());
        self.defer(&mut turn, Step::Lend(lend, back))?;
        drop(turn);
        let mut engine = lent.recv().map_err(|_| lost())?;
        let result = work(&mut engine);
        give_back.send(engine).map_err(|_| lost())?;
        Ok(result)
    }

    fn start_thread(&self) -> Result<Sender<(Self, Box<Engine>)>> {
        let ((sender, backlogs), is_tidying) = (mpsc::channel::<(Self, _)>(), self.0.is_tidying.clone());
        let serve = move || {
            IS_SERVING.set(true);
            for (stream, engine) in backlogs {
                stream.take_steps(engine);
                drop(stream);
                is_tidying.store(false, Ordering::Release);
            }
        };
        // Callbacks get the stack that a main thread has.
        let started = thread::Builder::new().name("umbel-stream".into()).stack_size(8 << 20).spawn(serve);
        started.map_err(|error| Error::Unavailable(format!("a stream's thread cannot be started: {error}")))?;
        Ok(sender)
    }

    fn take_steps(&self, mut engine: Box<Engine>) {
        loop {
            let mut turn = self.0.turn.lock();
            let Some(step) = turn.backlog.steps.pop_front() else {
                turn.engine = Some(engine);
                return;
            };
            turn.backlog.bytes -= step.payload();
            turn.backlog.moved = Some(Instant::now());
            drop(turn);
            self.0.is_tidying.store(matches!(step, Step::Signal(_) | Step::Lend(..)), Ordering::Release);
            match step {
                Step::Work(work, called) => self.unless_cancelled(called, work.is_dispatch(), || {
                    // SAFETY: the steps before have waited for the other streams' conflicting work.
                    unsafe { engine.run_work(self, &work) }
                }),
                Step::Replay(plan, called) => {
                    // SAFETY: as for one command.
                    self.unless_cancelled(called, true, || unsafe { plan.run(self, &mut engine) })
                }
                Step::Finish(epoch) => self.conclude(&mut engine, epoch, self.0.backend.wait()),
                Step::Follow { rival, epoch, inherits } => {
                    rival.await_epoch(epoch);
                    if let Some(failure) = rival.unreported().filter(|_| inherits) {
                        self.keep(failure);
                    }
                }
                Step::Await(point) => point.await_promised(),
                Step::Signal(point) => self.run_users_code(|| point.reach()),
                Step::Callback(callback) => {
                    IS_CALLBACK.set(true);
                    self.run_users_code(callback);
                    IS_CALLBACK.set(false);
                }
                Step::Lend(lend, back) => {
                    // Only a borrower that panics fails to give it back.
                    engine = lend.send(engine).ok().and_then(|()| back.recv().ok()).unwrap_or_default();
                }
            }
        }
    }

    fn unless_cancelled(&self, called: u64, can_be_cancelled: bool, run: impl FnOnce() -> Result<()>) {
        let is_cancelled = || can_be_cancelled && self.cancellations() != called;
        let outcome = if is_cancelled() { Err(Error::Cancelled) } else { run() };
        match outcome {
            Err(error) => self.fail(error),
            // The back end may have been told just before it was given the command.
            Ok(()) if is_cancelled() => drop(self.0.backend.cancel()),
            Ok(()) => {}
        }
    }

    /// The back end is idle.
    fn run_users_code(&self, code: impl FnOnce()) {
        SERVED.set(Some(self.clone()));
        HAS_QUEUED.set(false);
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(code)) {
            let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
            self.fail(Error::Invalid(format!("a host callback panicked: {}", text.unwrap_or("it gave no message"))));
        }
        SERVED.set(None);
    }
}

/// A program that has waited for its work and ends must not leave the stream's thread to drop the back end's stream:
/// the driver may be unloading by then.
impl Drop for Stream {
    fn drop(&mut self) {
        while Arc::strong_count(&self.0) == 2 && self.0.is_tidying.load(Ordering::Acquire) && !is_in_callback() {
            thread::yield_now();
        }
    }
}

fn lost() -> Error {
    Error::Lost("the stream's thread has ended".into())
}
