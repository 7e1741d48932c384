//! Timeline events, and the futures that are built on them.

use std::{
    collections::BTreeMap,
    fmt, mem,
    panic::Location,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

use super::{Stream, backlog::must_not_await, is_in_callback, parking};
use crate::{Device, Error, Position, Result, error::require};

/// A number that starts at 0 and only rises. Streams of any device, and the host, can raise it and wait for it. A clone
/// is a handle to the same event.
///
/// When the last handle is dropped, a stream's wait for a value that no stream will signal ends with an error.
#[derive(Clone)]
pub struct Event(Arc<Handle>, Option<Position>);

/// While this lives, the host can signal.
struct Handle {
    timeline: Arc<Timeline>,
    signal_timeout: Option<Duration>,
}

#[derive(Default)]
struct Timeline {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    value: u64,
    /// The highest value whose signal is queued. It is sure to be reached.
    promised: u64,
    /// Signals that are parked, and so may never be queued.
    parked: BTreeMap<u64, Vec<Stream>>,
    /// The streams that are parked on it.
    waiters: Vec<Stream>,
    /// That of the completion whose own event this is.
    waker: Option<Waker>,
    is_abandoned: bool,
}

/// A value of an event, and the line that named it.
#[derive(Clone)]
pub(super) struct Point {
    timeline: Arc<Timeline>,
    value: u64,
    caller: Position,
}

impl Device {
    /// A new event, at 0.
    pub fn create_event(&self) -> Event {
        Event::new(self.0.settings.rules.signal_timeout)
    }
}

impl Event {
    fn new(signal_timeout: Option<Duration>) -> Self {
        Self(Arc::new(Handle { timeline: Arc::default(), signal_timeout }), None)
    }

    #[track_caller]
    pub(super) fn point(&self, value: u64) -> Point {
        let caller = self.1.clone().unwrap_or(Location::caller().into());
        Point { timeline: self.0.timeline.clone(), value, caller }
    }

    /// A handle whose errors name `position`, for a caller that is not Rust.
    #[doc(hidden)]
    pub fn called_from(&self, position: Position) -> Self {
        Self(self.0.clone(), Some(position))
    }

    /// The highest value that has been signalled.
    pub fn value(&self) -> u64 {
        self.0.timeline.state.lock().value
    }

    /// Raises it to `value` now, unless it is higher already.
    pub fn signal(&self, value: u64) {
        let point = self.point(value);
        // What was parked takes its place among the streams before anyone can see the value.
        parking::release(point.promise());
        point.reach();
    }

    /// Waits until it has reached `value`. Faults stay for their streams to report.
    #[track_caller]
    pub fn wait(&self, value: u64) -> Result<()> {
        let point = self.point(value);
        require!(
            !is_in_callback() || point.is_reached(),
            "waiting for an event is not possible in a host callback, which holds up its own stream"
        );
        if let Some(timeout) = self.0.signal_timeout {
            let Timeline { state, changed } = &*point.timeline;
            changed.wait_while_for(&mut state.lock(), |state| state.promised < value, timeout);
            if !point.is_promised() {
                return Err(point.timed_out(timeout));
            }
        }
        point.await_promised();
        Ok(())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = self.timeline.state.lock();
        state.is_abandoned = true;
        let waiters = mem::take(&mut state.waiters);
        drop(state);
        parking::release(waiters);
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.value()).finish()
    }
}

impl Point {
    pub fn is_reached(&self) -> bool {
        self.timeline.state.lock().value >= self.value
    }

    pub fn is_promised(&self) -> bool {
        self.timeline.state.lock().promised >= self.value
    }

    /// If it is not promised, `stream` is among those that the next promise gives.
    pub fn is_promised_or_will_wake(&self, stream: &Stream) -> bool {
        let mut state = self.timeline.state.lock();
        if state.promised < self.value && !state.waiters.contains(stream) {
            state.waiters.push(stream.clone());
        }
        state.promised >= self.value
    }

    pub fn forget(&self, stream: &Stream) {
        self.timeline.state.lock().waiters.retain(|waiter| waiter != stream);
    }

    /// Notes that `stream` has parked a signal of it.
    pub fn expect_from(&self, stream: &Stream) {
        self.timeline.state.lock().parked.entry(self.value).or_default().push(stream.clone());
    }

    /// Notes that its signal is queued, and gives the streams to release.
    pub fn promise(&self) -> Vec<Stream> {
        let state = &mut *self.timeline.state.lock();
        state.promised = state.promised.max(self.value);
        while let Some(first) = state.parked.first_entry().filter(|first| *first.key() <= state.promised) {
            first.remove();
        }
        self.timeline.changed.notify_all();
        mem::take(&mut state.waiters)
    }

    pub fn reach(&self) {
        let mut state = self.timeline.state.lock();
        state.value = state.value.max(self.value);
        let waker = state.waker.take();
        drop(state);
        self.timeline.changed.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }

    pub fn await_promised(&self) {
        self.timeline.changed.wait_while(&mut self.timeline.state.lock(), |state| state.value < self.value);
    }

    /// Whether the host can signal it, or can let a stream go that would.
    pub fn may_be_promised(&self) -> bool {
        let (mut points, mut seen) = (vec![self.clone()], Vec::<Stream>::new());
        while let Some(Self { timeline, value, .. }) = points.pop() {
            let state = timeline.state.lock();
            if !state.is_abandoned || state.promised >= value {
                return true;
            }
            for stream in state.parked.range(value..).flat_map(|(_, streams)| streams) {
                if !seen.contains(stream) {
                    let Some(awaited) = stream.awaited() else { return true };
                    seen.push(stream.clone());
                    points.push(awaited);
                }
            }
        }
        false
    }

    fn refusal(&self, what: fmt::Arguments<'_>) -> Error {
        let (Self { value, caller, .. }, state) = (self, self.timeline.state.lock());
        let held = state.parked.range(*value..).next().map_or("", |_| ", but for a stream that is itself waiting");
        Error::Invalid(format!(
            "a wait for an event to reach {value} {what}: the event is at {}, and no signal that high is \
             queued{held}\n  at {caller}",
            state.value
        ))
    }

    pub fn never_signalled(&self) -> Error {
        self.refusal(format_args!("can never be signalled, as every handle to the event was dropped"))
    }

    pub fn timed_out(&self, timeout: Duration) -> Error {
        self.refusal(format_args!("was never signalled in the {timeout:?} that the option `signal_timeout` allows"))
    }
}

/// The end of a stream's work up to some moment: a [`Future`] that needs no particular executor, and gives what
/// [`Stream::wait`] would. The work goes on whether or not this is polled, and if it is dropped a fault stays with the
/// stream.
#[must_use = "this only tells when the work has ended"]
pub struct Completion {
    stream: Stream,
    point: Result<Point>,
    /// The number of its signal's call, while that may be parked with nothing to keep the `signal_timeout`.
    unwatched: Option<u64>,
}

impl Completion {
    pub(super) fn of(stream: &Stream) -> Self {
        let event = Event::new(None);
        let point = stream.signal(&event, 1).map(|()| event.point(1));
        let unwatched = stream.0.family.rules.signal_timeout.map(|_| stream.last_parked());
        Self { stream: stream.clone(), point, unwatched }
    }

    /// Whether the work has ended. It does not wait.
    pub fn is_done(&self) -> bool {
        self.point.as_ref().map_or(true, Point::is_reached)
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some(call) = self.unwatched.take().filter(|&call| !self.stream.has_released(call)) {
            let stream = self.stream.clone();
            let watch = thread::Builder::new().name("umbel-timeout".into()).spawn(move || stream.await_release(call));
            watch.map_err(|error| Error::Unavailable(format!("no thread could be started: {error}")))?;
        }
        let point = self.point.as_ref().map_err(Error::clone)?;
        let mut state = point.timeline.state.lock();
        if state.value < point.value {
            if must_not_await() {
                let message = "awaiting is not possible in a host callback, which holds up its own stream";
                return Poll::Ready(Err(Error::Invalid(message.into())));
            }
            state.waker = Some(context.waker().clone());
            return Poll::Pending;
        }
        drop(state);
        Poll::Ready(self.stream.report())
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").field("is_done", &self.is_done()).finish()
    }
}
