//! Gives a stream's commands to the back end, each with its place in the batch, and times them for a profiler.

use std::time::Instant;

use umbel_backend::{Command, Order, Timing};

use super::{Access, Stream, schedule::Scheduler, work::Work};
use crate::{Result, profile::Pending};

/// Whoever has a stream's engine is the only one to use the back end's stream.
#[derive(Default)]
pub(super) struct Engine {
    scheduler: Scheduler,
    /// The commands whose times the back end has yet to tell.
    timed: Vec<Pending>,
    has_clock: Option<bool>,
}

impl Engine {
    /// # Safety
    ///
    /// As for [`Stream::submit`], and the other streams' conflicting work has finished.
    #[inline]
    pub unsafe fn run(&mut self, stream: &Stream, accesses: &[Access<'_>], command: &Command<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match stream.0.family.profiling.is_on() {
                false => self.schedule(stream, accesses, command, false),
                true => self.time(stream, accesses, command),
            }
        }
    }

    /// # Safety
    ///
    /// The other streams' conflicting work has finished.
    pub unsafe fn run_work(&mut self, stream: &Stream, work: &Work) -> Result<()> {
        // SAFETY: work is valid, and the rest is the caller's promise.
        unsafe { self.run(stream, &work.accesses(), &work.command(&work.bindings())) }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline]
    unsafe fn schedule(
        &mut self,
        stream: &Stream,
        accesses: &[Access<'_>],
        command: &Command<'_>,
        timed: bool,
    ) -> Result<()> {
        // The first of a batch follows nothing, so it is noted only if the batch goes on. A small dispatch that `cpu`
        // runs at once thus costs no search.
        let is_first = self.scheduler.is_empty();
        let mut order = if is_first { Order::default() } else { self.scheduler.add(accesses) };
        order.timed = timed;
        // SAFETY: the caller's promise, and the scheduler has seen the whole batch.
        let is_open = unsafe { stream.0.backend.schedule(command, order) };
        if !(matches!(is_open, Ok(true)) && stream.0.family.rules.reorder) {
            self.scheduler.clear();
        } else if is_first {
            self.scheduler.add(accesses);
        }
        is_open.map(drop).map_err(Into::into)
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[cold]
    unsafe fn time(&mut self, stream: &Stream, accesses: &[Access<'_>], command: &Command<'_>) -> Result<()> {
        let backend = &stream.0.backend;
        // SAFETY: the caller's promise.
        let schedule = |engine: &mut Self, timed| unsafe { engine.schedule(stream, accesses, command, timed) };
        let Some(pending) = stream.0.family.profiling.expect(stream, command) else { return schedule(self, false) };
        if self.has_clock != Some(true) || self.timed.len() == Timing::MOST {
            stream.absorb(backend.wait());
            self.on_idle(stream);
        }
        if self.has_clock.is_none() {
            self.has_clock = Some(backend.timings()?.is_some());
        }
        if self.has_clock == Some(true) {
            schedule(self, true)?;
            self.timed.push(pending);
            return Ok(());
        }
        let start = Instant::now();
        schedule(self, false)?;
        stream.absorb(backend.wait());
        self.end_batch();
        pending.complete(Timing { start, duration: start.elapsed() });
        Ok(())
    }

    /// Has the next command follow all that the back end has been given.
    pub fn end_batch(&mut self) {
        self.scheduler.clear();
    }

    /// Follows each wait for the back end.
    pub fn on_idle(&mut self, stream: &Stream) {
        self.end_batch();
        if self.timed.is_empty() {
            return;
        }
        let timed = self.timed.drain(..);
        match stream.0.backend.timings() {
            Ok(timings) => timed.zip(timings.into_iter().flatten()).for_each(|(one, timing)| one.complete(timing)),
            Err(error) => stream.fail(error.into()),
        }
    }
}
