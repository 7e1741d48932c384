//! The order between streams that share a resource.
//!
//! A resource's [`Usage`] lists the bytes that each unfinished epoch uses. A conflicting use on another stream closes
//! that epoch and queues a wait for it. So while an epoch is open nothing conflicts with its uses, and repeating one
//! takes no lock.

use std::{
    any::Any,
    mem::ManuallyDrop,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering, fence},
    },
    thread,
};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Stream, Turn, TurnGuard, backlog::Step, is_in_callback};
use crate::{Error, Result, error::require, raw::Span};

/// With more scattered uses than this, a stream is taken to use all that lies between them.
const MOST_USES: usize = 16;

/// Bytes that a command uses, and whether it may write them.
#[derive(Clone)]
pub(crate) struct Access<'a> {
    pub span: Span<'a>,
    pub write: bool,
}

/// Raises the versions of what is about to be written.
#[inline]
pub(super) fn note_writes(accesses: &[Access<'_>]) {
    for access in accesses.iter().filter(|access| access.write) {
        let usage = &access.span.memory.usage;
        usage.version.store(usage.version() + 1, Ordering::Relaxed);
    }
}

/// Which streams use one resource.
#[derive(Default)]
pub(crate) struct Usage {
    /// The epoch of the latest use on the list, plus 1 if it writes. It is 0 while `stamped` changes.
    stamp: AtomicU64,
    /// The start and the end of that use.
    stamped: [AtomicU64; 2],
    version: AtomicU64,
    users: Mutex<Users>,
}

#[derive(Default)]
struct Users {
    /// Oldest first.
    uses: SmallVec<[Use; 2]>,
    last_writer: Option<Stream>,
    /// Writes that are parked: for each stream, its last such call and all their bytes.
    parked: Vec<(Stream, u64, Range<u64>)>,
    permit: Permit,
    /// What keeps borrowed memory allocated.
    owner: Option<Box<dyn Any + Send>>,
}

impl Users {
    fn unfinished(&self) -> Vec<Stream> {
        self.uses.iter().filter(|other| other.is_unfinished()).map(|other| other.stream.clone()).collect()
    }
}

/// The owner outlives the work on its memory. A new thread waits for that, and if none can start the owner is leaked.
impl Drop for Users {
    fn drop(&mut self) {
        let Some(owner) = self.owner.take() else { return };
        let streams = self.unfinished();
        if !streams.is_empty() {
            let owner = ManuallyDrop::new(owner);
            let _ = thread::Builder::new().name("umbel-release".into()).spawn(move || {
                if streams.iter().try_for_each(Stream::settle).is_ok() {
                    drop(ManuallyDrop::into_inner(owner));
                }
            });
        }
    }
}

/// What commands may do with memory that is not the device's own.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Permit {
    #[default]
    Any,
    /// Anything, until its owner takes it back.
    Lent,
    ReadOnly,
    /// Its owner has it back.
    Gone,
}

impl Permit {
    fn check(self, write: bool) -> Result<()> {
        require!(self != Self::Gone, "a resource was used after the memory that it wraps had gone back to its owner");
        require!(!(self == Self::ReadOnly && write), "a resource that wraps read-only memory cannot be written");
        Ok(())
    }
}

struct Use {
    stream: Stream,
    epoch: u64,
    bytes: Range<u64>,
    write: bool,
}

impl Use {
    fn is_unfinished(&self) -> bool {
        !self.stream.has_finished(self.epoch)
    }

    /// A finished write stays on the list while its stream has a fault to pass on.
    fn matters(&self) -> bool {
        self.is_unfinished() || self.write && self.stream.unreported().is_some()
    }
}

fn meet(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}

impl Stream {
    /// Takes the turn, and orders the stream's next work after all that conflicts with `accesses`.
    #[inline]
    pub(super) fn claim(&self, accesses: &[Access<'_>]) -> Result<TurnGuard<'_>> {
        let mut turn = self.0.turn.lock();
        match self.try_claim(&mut turn, accesses)? {
            None => Ok(turn),
            Some(rival) => {
                drop(turn);
                self.claim_from(rival, accesses)
            }
        }
    }

    /// Holds the rivals' turns until the claim is made, so that a busy rival cannot take the resource back for ever.
    /// Turns are taken in the order of their addresses, so two threads never wait for each other.
    #[cold]
    fn claim_from(&self, rival: Self, accesses: &[Access<'_>]) -> Result<TurnGuard<'_>> {
        let mut rivals = vec![rival];
        loop {
            rivals.sort_by_key(|rival| Arc::as_ptr(&rival.0));
            let (before, after) =
                rivals.split_at(rivals.partition_point(|rival| Arc::as_ptr(&rival.0) < Arc::as_ptr(&self.0)));
            let mut theirs: Vec<_> = before.iter().map(|rival| rival.0.turn.lock()).collect();
            let mut turn = self.0.turn.lock();
            theirs.extend(after.iter().map(|rival| rival.0.turn.lock()));
            rivals.iter().zip(&mut theirs).try_for_each(|(rival, turn)| rival.close_epoch(turn))?;
            let Some(rival) = self.try_claim(&mut turn, accesses)? else { return Ok(turn) };
            drop(theirs);
            rivals.push(rival);
        }
    }

    /// Records the accesses, or stops at a stream whose epoch must be closed first.
    #[inline]
    fn try_claim(&self, turn: &mut Turn, accesses: &[Access<'_>]) -> Result<Option<Self>> {
        let epoch = self.0.epoch.load(Ordering::Relaxed);
        for access in accesses {
            let usage = &access.span.memory.usage;
            if !usage.is_stamped(epoch, access)
                && let Some(rival) = usage.claim(self, turn, epoch, access)?
            {
                return Ok(Some(rival));
            }
        }
        Ok(None)
    }
}

impl Span<'_> {
    /// The stream on which to read it: the one that wrote it last, so as to wait for no other and to report that one's
    /// fault. Writes that are parked are waited for first.
    pub fn reader(&self) -> Result<Stream> {
        let (device, users) = (&self.memory.device, &self.memory.usage.users);
        if let Some(stream) = Stream::of_callback() {
            require!(stream.device() == device.0.id, "a host callback can read only resources of its stream's device");
            return Ok(stream);
        }
        device.default_stream().check_may_wait("reading a resource")?;
        let parked = users.lock().parked.clone();
        for (stream, call, _) in parked.iter().filter(|(.., bytes)| meet(bytes, &self.bytes)) {
            stream.await_release(*call);
        }
        let mut users = users.lock();
        users.parked.retain(|(stream, call, _)| !stream.has_released(*call));
        let writer = users.uses.iter().rfind(|other| other.write && meet(&other.bytes, &self.bytes));
        let writer = writer.map(|writer| &writer.stream).or(users.last_writer.as_ref());
        let stream = writer.unwrap_or(device.default_stream()).clone();
        drop(users);
        // What is parked there does not write these bytes, and may be waiting for this very read.
        if stream.0.parking.is_in_use() { device.create_stream() } else { Ok(stream) }
    }
}

impl Usage {
    /// A number that each command which may write the resource raises.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Relaxed)
    }

    /// The stream that wrote it last, of those whose writes are not parked.
    pub fn last_writer(&self) -> Option<Stream> {
        self.users.lock().last_writer.clone()
    }

    /// Refuses memory that may change, or go, with no call that could tell its mirror in a bindless array.
    pub fn check_may_be_mirrored(&self) -> Result<()> {
        let users = self.users.lock();
        require!(users.permit == Permit::Any, "a bindless slot cannot hold borrowed memory; copy it to a buffer");
        require!(
            users.parked.iter().all(|(stream, call, _)| stream.has_released(*call)),
            "a resource cannot be put in a bindless slot while a write to it waits for a signal which nobody has queued"
        );
        Ok(())
    }

    /// Whether the latest use is of this epoch, and covers the access.
    #[inline]
    fn is_stamped(&self, epoch: u64, access: &Access<'_>) -> bool {
        let stamp = self.stamp.load(Ordering::Relaxed);
        let (start, end) = (self.stamped[0].load(Ordering::Relaxed), self.stamped[1].load(Ordering::Relaxed));
        // Only this stream sets its own stamp, so if that is still there, no other has touched the range.
        fence(Ordering::Acquire);
        stamp | u64::from(!access.write) == epoch | 1
            && start <= access.span.bytes.start
            && access.span.bytes.end <= end
            && self.stamp.load(Ordering::Relaxed) == stamp
    }

    fn claim(&self, stream: &Stream, turn: &mut Turn, epoch: u64, access: &Access<'_>) -> Result<Option<Stream>> {
        let (mut bytes, write) = (access.span.bytes.clone(), access.write);
        let users = &mut *self.users.lock();
        users.permit.check(write)?;
        let is_like = |other: &Use| other.stream == *stream && other.write == write;
        users.uses.retain(|other| other.matters());
        let is_crowded = users.uses.iter().filter(|other| is_like(other)).count() >= MOST_USES;
        for other in users.uses.iter().filter(|other| is_like(other)) {
            if is_crowded || other.epoch == epoch && other.bytes.start <= bytes.end && bytes.start <= other.bytes.end {
                bytes = hull(&bytes, &other.bytes);
            }
        }
        let conflicts = |other: &&Use| other.stream != *stream && (write || other.write) && meet(&other.bytes, &bytes);
        for other in users.uses.iter().filter(conflicts) {
            if other.is_unfinished() {
                if other.stream.0.epoch.load(Ordering::Acquire) == other.epoch {
                    return Ok(Some(other.stream.clone()));
                }
                let rival = other.stream.clone();
                stream.defer(turn, Step::Follow { rival, epoch: other.epoch, inherits: other.write })?;
            } else if let Some(failure) = other.stream.unreported().filter(|_| other.write) {
                stream.keep(failure);
            }
        }
        users.uses.retain(|other| !(is_like(other) && hull(&bytes, &other.bytes) == bytes));
        if write && users.last_writer.as_ref() != Some(stream) {
            users.last_writer = Some(stream.clone());
        }
        self.stamp.store(0, Ordering::Relaxed);
        fence(Ordering::Release);
        self.stamped[0].store(bytes.start, Ordering::Relaxed);
        self.stamped[1].store(bytes.end, Ordering::Relaxed);
        self.stamp.store(epoch | u64::from(write), Ordering::Relaxed);
        users.uses.push(Use { stream: stream.clone(), epoch, bytes, write });
        Ok(None)
    }

    /// Limits the commands that are not past this stage yet.
    pub fn restrict(&self, permit: Permit) {
        let mut users = self.users.lock();
        users.permit = permit;
        self.stamp.store(0, Ordering::Relaxed);
    }

    /// Keeps `owner` until the memory has no handle and no work left.
    pub fn keep(&self, owner: Box<dyn Any + Send>) {
        let _earlier = self.users.lock().owner.replace(owner);
    }

    /// Refuses every later use, and waits for the earlier ones. Faults stay for their streams to report. This fails only
    /// in a host callback.
    pub fn retire(&self) -> Result<()> {
        self.restrict(Permit::Gone);
        let streams = self.users.lock().unfinished();
        streams.iter().try_for_each(Stream::settle)
    }

    /// Notes that a stream's parked call, the one with this number, will write `bytes`.
    pub(super) fn expect_write(&self, stream: &Stream, call: u64, bytes: &Range<u64>) {
        let parked = &mut self.users.lock().parked;
        parked.retain(|(stream, call, _)| !stream.has_released(*call));
        match parked.iter_mut().find(|(other, ..)| other == stream) {
            Some((_, last, all)) => (*last, *all) = (call, hull(all, bytes)),
            None => parked.push((stream.clone(), call, bytes.clone())),
        }
    }

    /// Runs `read` for a callback of `stream`, while no other stream can start to write `bytes`.
    pub(super) fn while_unwritten(&self, stream: &Stream, bytes: &Range<u64>, read: impl FnOnce()) -> Result<()> {
        debug_assert!(is_in_callback());
        let users = self.users.lock();
        users.permit.check(false)?;
        let writes = |other: &Use| other.write && other.stream != *stream && meet(&other.bytes, bytes);
        if users.uses.iter().any(|other| writes(other) && other.is_unfinished()) {
            return Err(Error::Invalid("a host callback cannot read what another stream may still write".into()));
        }
        read();
        Ok(())
    }
}
