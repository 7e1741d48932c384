//! The threads of a device, which work on the queues of its streams.
//!
//! There is one worker fewer than there are cores, because a thread that waits for a stream works on it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use umbel_backend::{Error, Fault, Result, Timing};

use super::{
    job::Job,
    launch::Scratch,
    lock,
    queue::{Queue, Ticket},
    sums::Spares,
};

/// How long a thread with nothing to do keeps looking before it sleeps: about what waking it would cost.
const SPIN: Duration = Duration::from_micros(100);

/// Held by the device and its streams. When the last lets go, the workers finish what is queued and end.
pub(crate) struct Pool {
    shared: Arc<Shared>,
    pub threads: usize,
}

/// What a stream knows of its queue without taking the pool's lock.
#[derive(Default)]
pub(super) struct Progress {
    pub unfinished: AtomicUsize,
    /// The fault or error of the earliest command since the last wait that had one, with that command's number.
    pub trouble: Mutex<Option<(u64, Result<Fault>)>>,
    /// Those of the timed commands, with their numbers.
    pub timings: Mutex<Vec<(u64, Timing)>>,
}

impl Progress {
    #[inline]
    pub fn note(&self, number: u64, outcome: Result<Option<Fault>>) {
        if let Some(trouble) = outcome.transpose() {
            let mut kept = lock(&self.trouble);
            if kept.as_ref().is_none_or(|&(earlier, _)| number < earlier) {
                *kept = Some((number, trouble));
            }
        }
    }

    /// Notes that a timed command has just ended.
    pub fn note_time(&self, number: u64, start: Instant) {
        lock(&self.timings).push((number, Timing { start, duration: start.elapsed() }));
    }

    fn key(self: &Arc<Self>) -> usize {
        Arc::as_ptr(self) as usize
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// Counts the changes, for threads that spin.
    epoch: AtomicU64,
    spares: Spares,
}

#[derive(Default)]
struct State {
    /// The streams that have jobs.
    queues: BTreeMap<usize, (Queue, Arc<Progress>)>,
    workers: usize,
    sleepers: usize,
    closed: bool,
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        Self { shared: Arc::default(), threads }
    }

    /// Queues a job, and starts the workers that it can use.
    ///
    /// # Safety
    ///
    /// The job's command is valid, its ticket is the stream's next and orders it after all that it conflicts with
    /// there, and no other stream will use its memory until it has ended.
    pub(super) unsafe fn push(&self, progress: &Arc<Progress>, job: Arc<Job>, ticket: Ticket<'_>) -> Result<()> {
        let mut state = self.shared.state();
        // Any unfinished job may come to run beside this one.
        let others = progress.unfinished.load(Ordering::Relaxed) + state.queues.len();
        let wanted = (job.shares() as usize).saturating_add(others).min(self.threads - 1).max(1);
        while state.workers < wanted {
            let shared = self.shared.clone();
            let worker = thread::Builder::new().name("umbel-cpu".into()).stack_size(16 << 20);
            worker
                .spawn(move || shared.serve())
                .map_err(|error| Error::Unavailable(format!("no thread could be started: {error}")))?;
            state.workers += 1;
        }
        let empty = || (Queue::new(ticket.number), progress.clone());
        let (queue, _) = state.queues.entry(progress.key()).or_insert_with(empty);
        progress.unfinished.fetch_add(1, Ordering::Relaxed);
        if queue.push(job, ticket) {
            self.shared.announce(&state);
        }
        Ok(())
    }

    /// Works on a stream until at most `left` of its jobs are unfinished.
    #[inline]
    pub(super) fn help(&self, progress: &Arc<Progress>, left: usize) {
        let is_done = || progress.unfinished.load(Ordering::Acquire) <= left;
        if !is_done() {
            self.work_until(progress, is_done);
        }
    }

    #[cold]
    fn work_until(&self, progress: &Arc<Progress>, is_done: impl Fn() -> bool) {
        let (mut state, mut scratch) = (self.shared.state(), Scratch::default());
        while !is_done() {
            // With one core its worker is enough.
            state = if self.threads > 1 && state.queues[&progress.key()].0.has_work() {
                self.shared.work(state, progress.key(), &mut scratch)
            } else {
                self.shared.idle(state)
            };
        }
    }

    pub(super) fn cancel(&self, progress: &Arc<Progress>) {
        let state = self.shared.state();
        let Some((queue, _)) = state.queues.get(&progress.key()) else { return };
        if queue.jobs().filter(|job| job.cancel()).count() > 0 {
            progress.note(queue.end(), Err(Error::Cancelled));
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut state = self.shared.state();
        state.closed = true;
        self.shared.announce(&state);
    }
}

impl Shared {
    /// The lock is never held for long, and sleeping on it would cost more than a small job does.
    fn state(&self) -> MutexGuard<'_, State> {
        for doublings in 0..8 {
            if let Ok(state) = self.state.try_lock() {
                return state;
            }
            (0..1 << doublings).for_each(|_| std::hint::spin_loop());
        }
        lock(&self.state)
    }

    fn serve(&self) {
        let (mut state, mut scratch) = (self.state(), Scratch::default());
        while !(state.closed && state.queues.is_empty()) {
            let open = state.queues.iter().filter(|(_, (queue, _))| queue.has_work());
            state = match open.min_by_key(|(_, (queue, _))| queue.inside).map(|(&key, _)| key) {
                Some(key) => self.work(state, key, &mut scratch),
                None => self.idle(state),
            };
        }
    }

    /// Works on one of a queue's jobs. The last thread to leave it ends it.
    fn work<'s>(
        &'s self,
        mut state: MutexGuard<'s, State>,
        key: usize,
        scratch: &mut Scratch,
    ) -> MutexGuard<'s, State> {
        fn queue(state: &mut State, key: usize) -> &mut (Queue, Arc<Progress>) {
            state.queues.get_mut(&key).expect("a queue stays until its jobs have ended")
        }
        let (jobs, progress) = queue(&mut state, key);
        let Some((number, job)) = jobs.enter() else { return state };
        let progress = progress.clone();
        drop(state);
        // SAFETY: `push` was promised a valid job, and all that it conflicts with has ended.
        progress.note(number, unsafe { job.work(scratch, &self.spares) });
        state = self.state();
        if !queue(&mut state, key).0.leave(number) {
            return state;
        }
        if job.has_partials() {
            drop(state);
            // SAFETY: every thread has left, and none enters a job with no work.
            unsafe { job.finish(&self.spares) };
            state = self.state();
        }
        let (jobs, _) = queue(&mut state, key);
        if let Some(start) = jobs.end_job(number) {
            progress.note_time(number, start);
        }
        if jobs.is_empty() {
            state.queues.remove(&key);
        }
        progress.unfinished.fetch_sub(1, Ordering::Release);
        self.announce(&state);
        state
    }

    fn announce(&self, state: &State) {
        self.epoch.fetch_add(1, Ordering::Relaxed);
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    /// Returns after the next change.
    fn idle<'s>(&'s self, state: MutexGuard<'s, State>) -> MutexGuard<'s, State> {
        let (seen, start) = (self.epoch.load(Ordering::Relaxed), Instant::now());
        let unchanged = || self.epoch.load(Ordering::Relaxed) == seen;
        drop(state);
        while unchanged() && start.elapsed() < SPIN {
            std::hint::spin_loop();
        }
        let mut state = self.state();
        state.sleepers += 1;
        state = self.changed.wait_while(state, |_| unchanged()).unwrap_or_else(PoisonError::into_inner);
        state.sleepers -= 1;
        state
    }
}
