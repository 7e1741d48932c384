//! The device's one queue, which all its streams share.
//!
//! A command only adds steps to the open batch. A thread of the queue's own submits that batch at once if the device
//! is short of work, and otherwise lets it grow. So work never sits unstarted, and a submission's cost is shared by
//! as many dispatches as came in the meantime. A thread that waits submits the batch itself.

use std::{mem, ops::Deref, sync::Arc, thread};

use parking_lot::{Condvar, Mutex};
use umbel_backend::{Error, Result};
use wgpu::BufferUsages;

use super::{
    batch::{Batch, RING_BYTES},
    bind_groups::BindGroups,
    staging::Staging,
    transfers::Scratch,
};
use crate::gpu::{Gpu, lost};

pub(crate) struct Queue {
    shared: Arc<Shared>,
    submitter: Option<thread::JoinHandle<()>>,
}

struct Shared {
    gpu: Gpu,
    groups: Arc<BindGroups>,
    /// Where a batch's argument blocks go. The queue orders each batch's write after the batch before.
    ring: wgpu::Buffer,
    open: Mutex<Open>,
    has_work: Condvar,
    /// Locked before `open`, and held while a batch is submitted.
    sent: Mutex<Sent>,
    /// How many batches have failed, and why the last did.
    failures: Mutex<(u64, Option<Error>)>,
}

/// What a command is recorded with.
pub(super) struct Open {
    pub batch: Batch,
    pub staging: Staging,
    pub scratch: Option<Arc<Scratch>>,
    closing: bool,
}

struct Sent {
    /// Empty between submissions; it keeps its memory for the next.
    batch: Batch,
    /// The last submission and the one before it.
    submissions: [Option<u64>; 2],
}

impl Queue {
    pub fn start(gpu: Gpu) -> Result<Self> {
        let shared = Arc::new(Shared {
            ring: gpu.create_buffer(RING_BYTES, BufferUsages::STORAGE | BufferUsages::COPY_DST)?,
            gpu,
            groups: Arc::default(),
            open: Mutex::new(Open { batch: Batch::default(), staging: Staging::new(), scratch: None, closing: false }),
            has_work: Condvar::new(),
            sent: Mutex::new(Sent { batch: Batch::default(), submissions: [None; 2] }),
            failures: Mutex::new((0, None)),
        });
        let theirs = shared.clone();
        let submitter = thread::Builder::new().name("umbel-submit".into()).spawn(move || theirs.keep_submitting());
        let submitter = submitter.map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))?;
        Ok(Self { shared, submitter: Some(submitter) })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.shared.gpu
    }

    pub fn bind_groups(&self) -> &Arc<BindGroups> {
        &self.shared.groups
    }

    /// What a shader needs to prepare a dispatch.
    pub(super) fn context(&self) -> (&Gpu, &BindGroups, &wgpu::Buffer) {
        (&self.shared.gpu, &self.shared.groups, &self.shared.ring)
    }

    /// Records steps that run after all of a lower rank in their batch, and after the earlier ones of their own.
    pub(super) fn at(&self, rank: u64) -> Recorder<'_> {
        Recorder { queue: self, rank }
    }

    /// Submits the steps so far, and gives the submission that ends them.
    pub fn submit(&self) -> Option<u64> {
        self.shared.submit()[0]
    }

    /// Waits for the steps so far.
    pub fn finish(&self) -> Result<()> {
        self.submit().map_or_else(|| self.gpu().check(), |submission| self.gpu().wait(submission))
    }

    /// Runs `work` while no batch can be submitted.
    pub fn while_paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _sent = self.shared.sent.lock();
        work()
    }

    /// Counts the batches that have failed.
    pub(super) fn failures(&self) -> u64 {
        self.shared.failures.lock().0
    }

    /// Fails if a batch has since the count was `earlier`.
    pub(super) fn check_since(&self, earlier: u64) -> Result<()> {
        match &*self.shared.failures.lock() {
            (count, Some(error)) if *count > earlier => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

/// The queue, for the steps of one command.
pub(super) struct Recorder<'a> {
    queue: &'a Queue,
    rank: u64,
}

impl Recorder<'_> {
    /// Adds steps that no others come between. It waits only when the device is three full batches behind.
    pub fn record(&self, steps: impl FnOnce(&mut Open) -> Result<()>) -> Result<()> {
        let recorded = self.record_quietly(steps);
        self.shared.has_work.notify_one();
        recorded
    }

    /// As `record`, for a caller that is about to submit.
    pub fn record_quietly(&self, steps: impl FnOnce(&mut Open) -> Result<()>) -> Result<()> {
        loop {
            let mut open = self.shared.open.lock();
            if !open.batch.is_full() && !open.staging.is_full() {
                let recorded = steps(&mut open);
                open.batch.rank_new_steps(self.rank);
                return recorded;
            }
            drop(open);
            self.shared.submit_and_keep_pace()?;
        }
    }
}

impl Deref for Recorder<'_> {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        self.queue
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.shared.open.lock().closing = true;
        self.shared.has_work.notify_one();
        drop(self.submitter.take().map(thread::JoinHandle::join));
    }
}

impl Shared {
    fn keep_submitting(&self) {
        loop {
            let mut open = self.open.lock();
            self.has_work.wait_while(&mut open, |open| open.batch.steps.is_empty() && !open.closing);
            if open.batch.steps.is_empty() {
                return;
            }
            drop(open);
            // A lost device is reported by the next call on any stream.
            self.submit_and_keep_pace().ok();
        }
    }

    /// Submits, then waits until that batch is the only one left.
    fn submit_and_keep_pace(&self) -> Result<()> {
        self.submit()[1].map_or(Ok(()), |earlier| self.gpu.wait(earlier))
    }

    fn submit(&self) -> [Option<u64>; 2] {
        let sent = &mut *self.sent.lock();
        let mut open = self.open.lock();
        if open.batch.steps.is_empty() && !open.staging.is_full() {
            return sent.submissions;
        }
        mem::swap(&mut open.batch, &mut sent.batch);
        let staged = open.staging.close();
        drop(open);
        let gpu = &self.gpu;
        match gpu.guard(0, || staged.around(|| gpu.submit(sent.batch.encode(gpu, &self.ring)))) {
            Ok(Some(submission)) => sent.submissions = [Some(submission), sent.submissions[0]],
            failed => {
                sent.batch.clear();
                let error = failed.err().unwrap_or_else(|| lost("it takes no more work"));
                let mut failures = self.failures.lock();
                *failures = (failures.0 + 1, Some(error));
            }
        }
        sent.submissions
    }
}
