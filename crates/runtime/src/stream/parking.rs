//! Calls that come after a wait whose signal nobody has queued yet.
//!
//! They take no place in the order between streams until the signal is queued, so a consumer may be queued before its
//! producer. The thread that queues the signal releases them before its own call returns.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use parking_lot::{Condvar, Mutex};

use super::{
    Access, Plan, Stream,
    backlog::{self, Step},
    event::Point,
    usage,
    work::{OwnedAccess, Work},
};
use crate::{Error, Result, error::require, raw::is_recording};

pub(super) enum Call {
    Work(Work),
    Replay(Arc<Plan>),
    Wait(Point),
    Signal(Point),
    Callback(Box<dyn FnOnce() + Send>),
}

impl Call {
    fn owned_accesses(&self) -> &[OwnedAccess] {
        match self {
            Self::Work(work) => work.owned_accesses(),
            Self::Replay(plan) => plan.summary(),
            Self::Wait(_) | Self::Signal(_) | Self::Callback(_) => &[],
        }
    }

    fn accesses(&self) -> Vec<Access<'_>> {
        self.owned_accesses().iter().map(OwnedAccess::borrow).collect()
    }
}

#[derive(Default)]
pub(super) struct Parking {
    is_in_use: AtomicBool,
    /// Locked before any turn, and held while calls are released.
    lot: Mutex<Lot>,
    /// How many calls have left it.
    released: AtomicU64,
    on_release: Condvar,
    /// The wait at its head. Nothing else is locked while this is.
    awaited: Mutex<Option<Point>>,
}

#[derive(Default)]
struct Lot {
    /// Each with the stream's count of cancellations when it was called. The first is a wait.
    calls: VecDeque<(Call, u64)>,
    /// For a stream that only collects its commands.
    captured: Option<Vec<Work>>,
}

impl Parking {
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Ordering::Acquire)
    }
}

/// Lets each stream go as far as it can, and then those that its signals let go. No lock may be held.
pub(super) fn release(mut streams: Vec<Stream>) {
    while let Some(stream) = streams.pop() {
        stream.release(&mut stream.0.parking.lot.lock(), &mut streams);
    }
}

impl Stream {
    /// The commands that `queue` puts on a stream like this one. They do not run.
    pub(super) fn capture(&self, queue: impl FnOnce(&Self) -> Result<()>) -> Result<Vec<Work>> {
        let stream = Self::over(self.0.backend.clone(), &self.0.family);
        stream.0.parking.is_in_use.store(true, Ordering::Relaxed);
        stream.0.parking.lot.lock().captured = Some(Vec::new());
        queue(&stream)?;
        Ok(stream.0.parking.lot.lock().captured.take().unwrap_or_default())
    }

    pub(crate) fn is_capturing(&self) -> bool {
        self.0.parking.lot.lock().captured.is_some()
    }

    /// Passes a call on, or parks it.
    pub(super) fn call(&self, call: Call) -> Result<()> {
        self.family().check_process()?;
        require!(
            !is_recording(|stream| stream == self),
            "a graph can hold only dispatches and transfers, not events, callbacks or completions"
        );
        let (parking, mut woken) = (&self.0.parking, Vec::new());
        let mut lot = parking.lot.lock();
        let call = match (call, &mut lot.captured) {
            (Call::Work(work), Some(captured)) => {
                captured.push(work);
                return Ok(());
            }
            (call, _) => call,
        };
        usage::note_writes(&call.accesses());
        if matches!(call, Call::Work(_) | Call::Replay(_)) {
            backlog::note_queued();
        }
        let mut outcome = Ok(());
        if lot.calls.is_empty() && !matches!(&call, Call::Wait(point) if !point.is_promised()) {
            outcome = self.pass_on(call, self.cancellations(), &mut woken);
        } else {
            let number = parking.released.load(Ordering::Relaxed) + lot.calls.len() as u64 + 1;
            for access in call.owned_accesses().iter().filter(|access| access.write) {
                access.memory.usage.expect_write(self, number, &access.bytes);
            }
            if let Call::Signal(point) = &call {
                point.expect_from(self);
            }
            lot.calls.push_back((call, self.cancellations()));
            if lot.calls.len() == 1 {
                parking.is_in_use.store(true, Ordering::Release);
                self.release(&mut lot, &mut woken);
            }
        }
        drop(lot);
        release(woken);
        self.keep_pace(self.0.turn.lock());
        outcome
    }

    /// Passes on the calls up to a wait whose signal may yet be queued.
    fn release(&self, lot: &mut Lot, woken: &mut Vec<Self>) {
        let parking = &self.0.parking;
        while let Some((call, called)) = lot.calls.pop_front() {
            let is_cancelled = called != self.cancellations();
            let outcome = match call {
                Call::Wait(point) if !point.is_promised_or_will_wake(self) => {
                    *parking.awaited.lock() = Some(point.clone());
                    if !is_cancelled && (point.may_be_promised() || point.is_promised()) {
                        lot.calls.push_front((Call::Wait(point), called));
                        break;
                    }
                    point.forget(self);
                    Err(if is_cancelled { Error::Cancelled } else { point.never_signalled() })
                }
                Call::Work(work) if is_cancelled && work.is_dispatch() => Err(Error::Cancelled),
                Call::Replay(_) if is_cancelled => Err(Error::Cancelled),
                call => {
                    *parking.awaited.lock() = None;
                    self.pass_on(call, called, woken)
                }
            };
            self.leave(outcome);
        }
        parking.is_in_use.store(!lot.calls.is_empty(), Ordering::Release);
        parking.on_release.notify_all();
    }

    /// Counts a call that has left the lot.
    fn leave(&self, outcome: Result<()>) {
        *self.0.parking.awaited.lock() = None;
        outcome.unwrap_or_else(|error| self.fail(error));
        self.0.parking.released.fetch_add(1, Ordering::Release);
    }

    /// Takes a call to the next stage. A wait's signal has been queued.
    fn pass_on(&self, call: Call, called: u64, woken: &mut Vec<Self>) -> Result<()> {
        let turn = &mut *self.claim(&call.accesses())?;
        match (call, &mut turn.engine) {
            // SAFETY: with no backlog, the other streams' conflicting work has finished.
            (Call::Work(work), Some(engine)) => unsafe { engine.run_work(self, &work) },
            // SAFETY: as for one command.
            (Call::Replay(plan), Some(engine)) => unsafe { plan.run(self, engine) },
            (Call::Work(work), None) => self.defer(turn, Step::Work(work, called)),
            (Call::Replay(plan), None) => self.defer(turn, Step::Replay(plan, called)),
            (Call::Wait(point), _) if point.is_reached() => Ok(()),
            (Call::Wait(point), _) => self.defer(turn, Step::Await(point)),
            (Call::Signal(point), _) => {
                self.close_epoch(turn)?;
                self.defer(turn, Step::Signal(point.clone()))?;
                woken.append(&mut point.promise());
                Ok(())
            }
            (Call::Callback(callback), _) => {
                self.close_epoch(turn)?;
                self.defer(turn, Step::Callback(callback))
            }
        }
    }

    /// The wait that it is parked on, unless it is going on.
    pub(super) fn awaited(&self) -> Option<Point> {
        self.0.parking.awaited.lock().clone()
    }

    pub(super) fn has_released(&self, call: u64) -> bool {
        self.0.parking.released.load(Ordering::Acquire) >= call
    }

    /// The number of the last call that was parked.
    pub(super) fn last_parked(&self) -> u64 {
        let lot = self.0.parking.lot.lock();
        self.0.parking.released.load(Ordering::Relaxed) + lot.calls.len() as u64
    }

    /// Waits until the calls so far have been released.
    pub(super) fn await_parked(&self) {
        if self.0.parking.is_in_use() {
            self.await_release(self.last_parked());
        }
    }

    /// Waits until the call with this number has been released. If a signal stays away for longer than the device's
    /// `signal_timeout`, the wait for it fails.
    pub(super) fn await_release(&self, call: u64) {
        let (parking, mut woken) = (&self.0.parking, Vec::new());
        while !self.has_released(call) {
            let mut lot = parking.lot.lock();
            let before = parking.released.load(Ordering::Relaxed);
            let is_stuck = |_: &mut Lot| before < call && !self.has_released(before + 1);
            let Some(timeout) = self.0.family.rules.signal_timeout else {
                parking.on_release.wait_while(&mut lot, is_stuck);
                continue;
            };
            parking.on_release.wait_while_for(&mut lot, is_stuck, timeout);
            if is_stuck(&mut lot)
                && let Some((Call::Wait(point), _)) = lot.calls.front()
            {
                if !point.is_promised() {
                    point.forget(self);
                    self.leave(Err(point.timed_out(timeout)));
                    lot.calls.pop_front();
                }
                self.release(&mut lot, &mut woken);
            }
            drop(lot);
            release(mem::take(&mut woken));
        }
    }
}
