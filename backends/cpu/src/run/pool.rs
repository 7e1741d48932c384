//! The threads of a device, and the queue of each of its streams.
//!
//! There is one worker fewer than there are cores, because a thread that waits for a stream works on it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use umbel_backend::{Error, Fault, Result};

use super::{job::Job, launch::Scratch, lock, sums::Spares};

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
    /// The first fault or error since the last wait.
    pub trouble: Mutex<Option<Result<Fault>>>,
}

impl Progress {
    pub fn note(&self, outcome: Result<Option<Fault>>) {
        if let Some(trouble) = outcome.transpose() {
            lock(&self.trouble).get_or_insert(trouble);
        }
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
    queues: BTreeMap<usize, Queue>,
    workers: usize,
    sleepers: usize,
    closed: bool,
}

struct Queue {
    jobs: VecDeque<Arc<Job>>,
    /// The threads that are working on the first job.
    inside: usize,
    progress: Arc<Progress>,
}

impl Queue {
    fn has_work(&self) -> bool {
        self.jobs[0].has_work()
    }
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        Self { shared: Arc::default(), threads }
    }

    /// Queues a job, and starts the workers that it can use.
    ///
    /// # Safety
    ///
    /// The job's command is valid, and no other stream will use its memory until it has ended.
    pub(super) unsafe fn push(&self, progress: &Arc<Progress>, job: Job) -> Result<()> {
        let mut state = lock(&self.shared.state);
        let wanted = (job.shares() as usize).saturating_add(state.queues.len()).min(self.threads - 1).max(1);
        while state.workers < wanted {
            let shared = self.shared.clone();
            let worker = thread::Builder::new().name("umbel-cpu".into()).stack_size(16 << 20);
            worker
                .spawn(move || shared.serve())
                .map_err(|error| Error::Unavailable(format!("no thread could be started: {error}")))?;
            state.workers += 1;
        }
        let empty = || Queue { jobs: VecDeque::new(), inside: 0, progress: progress.clone() };
        let queue = state.queues.entry(progress.key()).or_insert_with(empty);
        queue.jobs.push_back(Arc::new(job));
        if progress.unfinished.fetch_add(1, Ordering::Relaxed) == 0 {
            self.shared.announce(&state);
        }
        Ok(())
    }

    /// Works on a stream until at most `left` of its jobs are unfinished.
    pub(super) fn help(&self, progress: &Arc<Progress>, left: usize) {
        let is_done = || progress.unfinished.load(Ordering::Acquire) <= left;
        if is_done() {
            return;
        }
        let (mut state, mut scratch) = (lock(&self.shared.state), Scratch::default());
        while !is_done() {
            // With one core its worker is enough.
            state = if self.threads > 1 && state.queues[&progress.key()].has_work() {
                self.shared.work(state, progress.key(), &mut scratch)
            } else {
                self.shared.idle(state)
            };
        }
    }

    pub(super) fn cancel(&self, progress: &Arc<Progress>) {
        let state = lock(&self.shared.state);
        let jobs = state.queues.get(&progress.key()).into_iter().flat_map(|queue| &queue.jobs);
        if jobs.filter(|job| job.cancel()).count() > 0 {
            progress.note(Err(Error::Cancelled));
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut state = lock(&self.shared.state);
        state.closed = true;
        self.shared.announce(&state);
    }
}

impl Shared {
    fn serve(&self) {
        let (mut state, mut scratch) = (lock(&self.state), Scratch::default());
        while !(state.closed && state.queues.is_empty()) {
            let open = state.queues.iter().filter(|(_, queue)| queue.has_work());
            state = match open.min_by_key(|(_, queue)| queue.inside).map(|(&key, _)| key) {
                Some(key) => self.work(state, key, &mut scratch),
                None => self.idle(state),
            };
        }
    }

    /// Works on a queue's first job. The last thread to leave it ends it.
    fn work<'s>(
        &'s self,
        mut state: MutexGuard<'s, State>,
        key: usize,
        scratch: &mut Scratch,
    ) -> MutexGuard<'s, State> {
        fn queue(state: &mut State, key: usize) -> &mut Queue {
            state.queues.get_mut(&key).expect("a queue stays until its jobs have ended")
        }
        let Queue { jobs, inside, progress } = queue(&mut state, key);
        let (job, progress) = (jobs[0].clone(), progress.clone());
        *inside += 1;
        drop(state);
        // SAFETY: `push` was promised a valid job, and this is the first of its stream.
        progress.note(unsafe { job.work(scratch, &self.spares) });
        state = lock(&self.state);
        queue(&mut state, key).inside -= 1;
        if queue(&mut state, key).inside > 0 {
            return state;
        }
        drop(state);
        // SAFETY: every thread has left, and none enters a job with no work.
        unsafe { job.finish(&self.spares) };
        state = lock(&self.state);
        queue(&mut state, key).jobs.pop_front();
        if queue(&mut state, key).jobs.is_empty() {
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
        let mut state = lock(&self.state);
        state.sleepers += 1;
        state = self.changed.wait_while(state, |_| unchanged()).unwrap_or_else(PoisonError::into_inner);
        state.sleepers -= 1;
        state
    }
}
