//! Streams, and the order between streams that share a resource.
//!
//! The time between two waits on a stream is an *epoch*, with a number that no other epoch of any stream has. A
//! resource's [`Usage`] lists the epochs that used it. Work whose epoch has not ended may be unfinished, so a
//! conflicting use on another stream first waits for it. Only the holder of a stream's `turn` adds work to it or ends
//! its epoch. So once a use is on the list nothing can conflict with it until the epoch ends, and repeating it costs
//! one load.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use smallvec::SmallVec;
use umbel_backend::{self as backend, Binding, Command};

use crate::{Error, Result, device::DeviceId};

/// A queue of work on one device, which behaves as if it ran one command at a time. Calls may return before their
/// work is done. A clone is a handle to the same stream, and dropping it cancels nothing.
///
/// When two streams use one resource and either writes it, the later call waits for the earlier stream.
#[derive(Clone)]
pub struct Stream(Arc<Queue>);

struct Queue {
    device: DeviceId,
    backend: Box<dyn backend::Stream>,
    turn: Mutex<()>,
    /// Even, so that a stamp can keep "written" in its lowest bit.
    epoch: AtomicU64,
    /// What the next wait reports.
    failure: Mutex<Option<Arc<Failure>>>,
}

/// Shared by the stream that failed and those that went on to use what it wrote.
struct Failure {
    error: Error,
    reported: AtomicBool,
}

fn new_epoch() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(2);
    NEXT.fetch_add(2, Ordering::Relaxed)
}

/// A resource that a command uses, and whether it may write it.
pub(crate) type Access<'a> = (&'a Usage, bool);

impl Stream {
    pub(crate) fn over(backend: Box<dyn backend::Stream>, device: DeviceId) -> Self {
        let epoch = new_epoch().into();
        Self(Arc::new(Queue { device, backend, turn: Mutex::new(()), epoch, failure: Mutex::new(None) }))
    }

    /// Waits for the work so far. If it faulted, or used what another stream's faulted work wrote, this reports one
    /// fault, once.
    pub fn wait(&self) -> Result<()> {
        let _turn = self.0.turn.lock();
        self.finish();
        self.report()
    }

    /// Ends the unfinished dispatches early, even in an endless loop. It can be called while another thread waits. If
    /// there were any, that wait or the next gives [`Error::Cancelled`]. GPUs refuse.
    pub fn cancel(&self) -> Result<()> {
        Ok(self.0.backend.cancel()?)
    }

    pub(crate) fn device(&self) -> DeviceId {
        self.0.device
    }

    /// Queues commands after the work that they conflict with.
    ///
    /// # Safety
    ///
    /// The commands are valid on this stream's device, and `accesses` covers all that they read and write.
    #[inline]
    pub(crate) unsafe fn submit(&self, accesses: &[Access<'_>], commands: &[Command<'_>]) -> Result<()> {
        // SAFETY: the caller vouches for the commands, and `in_order` has waited for other streams.
        Ok(self.in_order(accesses, |stream| unsafe { stream.submit(commands) })?)
    }

    /// Waits, fills `bytes` and reports any fault.
    ///
    /// # Safety
    ///
    /// `from` is valid on this stream's device and as long as `bytes`, and `usage` is that of its resource.
    pub(crate) unsafe fn read(&self, usage: &Usage, from: Binding<'_>, bytes: &mut [u8]) -> Result<()> {
        self.in_order(&[(usage, false)], |stream| {
            // SAFETY: the caller vouches for the binding, and `in_order` has waited for other streams.
            let fault = unsafe { stream.read(from, bytes) }?;
            self.end_epoch(fault.map(Error::from));
            self.report()
        })
    }

    /// Runs `work` in this stream's turn, once no other stream has unfinished work that conflicts with `accesses`.
    #[inline]
    pub(crate) fn in_order<R>(&self, accesses: &[Access<'_>], work: impl FnOnce(&dyn backend::Stream) -> R) -> R {
        let turn = self.0.turn.lock();
        match self.claim(accesses) {
            None => work(&*self.0.backend),
            Some(rival) => {
                drop(turn);
                self.after_rivals(rival, accesses, work)
            }
        }
    }

    /// Holds the rivals' turns until the claim is made, so that a busy rival cannot take the resource back for ever.
    /// Turns are taken in the order of their addresses, so two threads never wait for each other.
    #[cold]
    fn after_rivals<R>(&self, rival: Self, accesses: &[Access<'_>], work: impl FnOnce(&dyn backend::Stream) -> R) -> R {
        let mut streams = vec![self.clone(), rival];
        loop {
            streams.sort_by_key(|stream| Arc::as_ptr(&stream.0));
            let mut turns: Vec<_> = streams.iter().map(|stream| (stream, stream.0.turn.lock())).collect();
            streams.iter().filter(|&stream| stream != self).for_each(Self::finish);
            let Some(rival) = self.claim(accesses) else {
                turns.retain(|&(stream, _)| stream == self);
                return work(&*self.0.backend);
            };
            drop(turns);
            streams.push(rival);
        }
    }

    /// Records the accesses, or stops at a stream that must finish first.
    #[inline]
    fn claim(&self, accesses: &[Access<'_>]) -> Option<Self> {
        let epoch = self.0.epoch.load(Ordering::Relaxed);
        accesses.iter().find_map(|&(usage, write)| {
            if write {
                usage.version.store(usage.version() + 1, Ordering::Relaxed);
            }
            let stamp = usage.stamp.load(Ordering::Relaxed);
            if stamp | u64::from(!write) == epoch | 1 { None } else { usage.claim(self, epoch, write) }
        })
    }

    fn finish(&self) {
        self.end_epoch(self.0.backend.wait().map_or_else(|error| Some(error.into()), |fault| fault.map(Error::from)));
    }

    fn end_epoch(&self, error: Option<Error>) {
        if let Some(error) = error {
            self.keep(Arc::new(Failure { error, reported: false.into() }));
        }
        self.0.epoch.store(new_epoch(), Ordering::Release);
    }

    fn unreported(&self) -> Option<Arc<Failure>> {
        self.0.failure.lock().clone().filter(|failure| !failure.reported.load(Ordering::Relaxed))
    }

    fn keep(&self, failure: Arc<Failure>) {
        if self.unreported().is_none() {
            *self.0.failure.lock() = Some(failure);
        }
    }

    fn report(&self) -> Result<()> {
        let Some(failure) = self.0.failure.lock().take() else { return Ok(()) };
        failure.reported.store(true, Ordering::Relaxed);
        Err(failure.error.clone())
    }
}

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

/// Which streams have used one resource.
#[derive(Default)]
pub(crate) struct Usage {
    /// The epoch of the latest use on the list, plus 1 if it writes.
    stamp: AtomicU64,
    version: AtomicU64,
    users: Mutex<Users>,
}

#[derive(Default)]
struct Users {
    writer: Option<Use>,
    readers: SmallVec<[Use; 2]>,
}

struct Use {
    stream: Stream,
    epoch: u64,
}

impl Use {
    fn may_be_unfinished(&self) -> bool {
        self.stream.0.epoch.load(Ordering::Acquire) == self.epoch
    }
}

impl Usage {
    /// A number that each command which may write the resource raises.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Relaxed)
    }

    /// The stream that wrote the resource last.
    pub fn writer(&self) -> Option<Stream> {
        self.users.lock().writer.as_ref().map(|writer| writer.stream.clone())
    }

    fn claim(&self, stream: &Stream, epoch: u64, write: bool) -> Option<Stream> {
        let mut users = self.users.lock();
        let Users { writer, readers } = &mut *users;
        readers.retain(|reader| reader.may_be_unfinished());
        let mut conflicts = writer.iter().chain(readers.iter().filter(|_| write));
        if let Some(rival) = conflicts.find(|other| other.stream != *stream && other.may_be_unfinished()) {
            return Some(rival.stream.clone());
        }
        if let Some(failure) = writer.as_ref().and_then(|writer| writer.stream.unreported()) {
            stream.keep(failure);
        }
        readers.retain(|reader| reader.stream != *stream);
        let this = Use { stream: stream.clone(), epoch };
        if write {
            *writer = Some(this);
        } else {
            readers.push(this);
        }
        self.stamp.store(epoch | u64::from(write), Ordering::Relaxed);
        None
    }
}
