//! How the runtime is called: never with the GIL, which a stream's callback may need before the call can return.
//!
//! Python hears of a signal only on its main thread, and only when that asks. A thread that waits in the runtime cannot
//! ask: it is in the driver, or is running the kernel itself. So the main thread gives a wait that may last to a helper.

use std::{
    any::Any,
    mem,
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError},
    },
    thread,
    time::{Duration, Instant},
};

use pyo3::{intern, prelude::*};
use umbel::{Error, Result, Stream, raw::extension};

use crate::{
    errors::{OrRaise, error},
    printing::{self, Message},
};

/// How long the work may take to end before the helper is woken: about what that costs.
const SPIN: Duration = Duration::from_micros(20);
/// How often Python's signal handlers get their turn.
pub const TICK: Duration = Duration::from_millis(20);
/// How long cancelled work may take to end.
const GRACE: Duration = Duration::from_secs(2);

type Job = Box<dyn FnOnce() + Send>;
type Ended = (Result<Box<dyn Any + Send>>, Vec<Message>);

/// Locked only with the GIL, and so never during a `fork`.
static STATE: Mutex<State> = Mutex::new(State { helper: None, interrupted: Vec::new() });

#[derive(Default)]
struct State {
    /// One that has nothing to do.
    helper: Option<Sender<Job>>,
    /// The waits that a signal ended. Their faults and messages go to the next wait on the same stream.
    interrupted: Vec<(Stream, Receiver<Ended>)>,
}

/// Locks a mutex whose contents stay valid whatever panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls the runtime for something that does not wait for the device.
pub fn queue<R: Send>(py: Python<'_>, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    py.detach(work).or_raise()
}

/// Calls the runtime for something that may wait for the device that `stream` is of.
///
/// If a signal's handler raises, as Ctrl-C's does, the device's work is cancelled where it can be. Elsewhere `work` goes
/// on after this has returned, which is why it owns all that it uses.
pub fn wait<R: Send + 'static>(
    py: Python<'_>,
    stream: &Stream,
    work: impl FnOnce() -> Result<R> + Send + 'static,
) -> PyResult<R> {
    let is_direct = extension::never_waits(stream) || !is_main_thread(py)? || ends_soon(stream);
    run(py, stream, is_direct, work)
}

/// As [`wait`], for something that may wait for another thread, however idle the device is.
pub fn wait_for_host<R: Send + 'static>(
    py: Python<'_>,
    stream: &Stream,
    work: impl FnOnce() -> Result<R> + Send + 'static,
) -> PyResult<R> {
    run(py, stream, !is_main_thread(py)?, work)
}

fn run<R: Send + 'static>(
    py: Python<'_>,
    stream: &Stream,
    is_direct: bool,
    work: impl FnOnce() -> Result<R> + Send + 'static,
) -> PyResult<R> {
    let (outcome, messages) = match is_direct {
        true => py.detach(|| printing::collect(work)),
        false => {
            let (outcome, messages) = aside(py, stream, || work().map(|value| Box::new(value) as _))?;
            (outcome.map(|value| *value.downcast().expect("the helper gives what it was asked for")), messages)
        }
    };
    let earlier = report_interrupted(py, stream);
    let printed = printing::deliver(py, messages);
    let value = outcome.or_raise()?;
    earlier.and(printed).map(|()| value)
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import(intern!(py, "threading"))?;
    let main = threading.call_method0(intern!(py, "main_thread"))?.getattr(intern!(py, "ident"))?;
    main.eq(threading.call_method0(intern!(py, "get_ident"))?)
}

fn ends_soon(stream: &Stream) -> bool {
    let start = Instant::now();
    while start.elapsed() < SPIN {
        if extension::never_waits(stream) {
            return true;
        }
        std::hint::spin_loop();
    }
    false
}

fn start_helper() -> Result<Sender<Job>> {
    let (helper, jobs) = mpsc::channel::<Job>();
    // It runs kernels as it waits, so it has the stack of the `cpu` device's own threads.
    let thread = thread::Builder::new().name("umbel-wait".into()).stack_size(16 << 20);
    let started = thread.spawn(move || jobs.into_iter().for_each(|job| job()));
    started.map(|_| helper).map_err(|cause| Error::Unavailable(format!("no thread could be started: {cause}")))
}

fn aside(
    py: Python<'_>,
    stream: &Stream,
    work: impl FnOnce() -> Result<Box<dyn Any + Send>> + Send + 'static,
) -> PyResult<Ended> {
    let panicked = || error(Error::Internal("a wait panicked".into()));
    let helper = lock(&STATE).helper.take().map_or_else(start_helper, Ok).or_raise()?;
    let (end, mut ended) = mpsc::channel();
    helper.send(Box::new(move || drop(end.send(printing::collect(work))))).map_err(|_| panicked())?;
    loop {
        let received = &mut ended;
        match py.detach(move || received.recv_timeout(TICK)) {
            Ok(outcome) => {
                lock(&STATE).helper = Some(helper);
                return Ok(outcome);
            }
            Err(RecvTimeoutError::Disconnected) => return Err(panicked()),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(signal) = py.check_signals() {
            let ends = py.detach(|| cancel(stream, ended));
            lock(&STATE).interrupted.extend(ends.into_iter().map(|ended| (stream.clone(), ended)));
            return Err(signal);
        }
    }
}

/// Cancels the device's work, if it can. The error that says so is taken from `stream` and by the interrupted wait, whose
/// ends this gives.
fn cancel(stream: &Stream, mut ended: Receiver<Ended>) -> Vec<Receiver<Ended>> {
    let (start, mut all) = (Instant::now(), Vec::new());
    let known = |outcome| {
        let (end, ended) = mpsc::channel();
        let _ = end.send(outcome);
        ended
    };
    // It is cancelled again each time, as the wait may go on to queue more.
    while extension::cancel_all(stream).is_ok() && start.elapsed() < GRACE {
        let was_idle = extension::never_waits(stream);
        let is_over = match ended.recv_timeout(5 * TICK) {
            Ok(outcome) => {
                ended = known(outcome);
                true
            }
            Err(_) => was_idle,
        };
        if is_over && extension::never_waits(stream) {
            all.push(known(printing::collect(|| stream.wait().map(|()| Box::new(()) as _))));
            break;
        }
        thread::sleep(TICK / 20);
    }
    all.insert(0, ended);
    all
}

fn report_interrupted(py: Python<'_>, stream: &Stream) -> PyResult<()> {
    let (mut outcomes, mut reported) = (Vec::new(), Ok(()));
    let is_over = |(of, ended): &mut (Stream, Receiver<Ended>)| {
        of == stream && ended.try_recv().map(|outcome| outcomes.push(outcome)) != Err(TryRecvError::Empty)
    };
    let _over: Vec<_> = lock(&STATE).interrupted.extract_if(.., is_over).collect();
    for (outcome, messages) in outcomes {
        let fault = outcome.err().filter(|error| matches!(error, Error::Fault(_)));
        reported = reported.and(printing::deliver(py, messages)).and(fault.map_or(Ok(()), Err).or_raise());
    }
    reported
}

/// For the child of a `fork`, which has no helper.
pub fn forget_threads() {
    mem::forget(mem::take(&mut *lock(&STATE)));
}
