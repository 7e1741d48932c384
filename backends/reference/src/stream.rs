//! A stream: a thread that runs commands one by one.

use std::{
    any::Any,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::Instant,
};

use umbel_backend::{Binding, Command, Error, Fault, Order, Result, Stream, Timing};

use crate::{
    device::Script,
    machine::{self, Stop},
    memory::Span,
};

/// Submitting waits while this many jobs are queued, so that they cannot keep ever more memory alive.
const QUEUE_LEN: usize = 256;

type Outcome = Result<Option<Fault>>;

/// A command that owns what it needs.
enum Job {
    /// `epoch` is the number of cancellations before it was queued.
    Dispatch {
        script: Arc<Script>,
        size: [u32; 3],
        arguments: Vec<u8>,
        spans: Vec<Span>,
        epoch: u64,
    },
    Write(Span, Vec<u8>),
    Copy {
        from: Span,
        to: Span,
    },
    Clear(Span),
    StartClock,
    StopClock,
    Report(SyncSender<Outcome>),
}

/// Once this is dropped, its thread finishes the jobs and ends.
pub struct Queue {
    jobs: SyncSender<Job>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    cancellations: AtomicU64,
    unfinished: AtomicU64,
    timings: Mutex<Vec<Timing>>,
}

impl Queue {
    pub fn start() -> Result<Self> {
        let (jobs, receiver) = mpsc::sync_channel(QUEUE_LEN);
        let shared = Arc::<Shared>::default();
        let seen = shared.clone();
        thread::Builder::new()
            .name("umbel-reference".into())
            .spawn(move || work(receiver, &seen))
            .map_err(|error| Error::Unavailable(format!("a stream's thread cannot be started: {error}")))?;
        Ok(Self { jobs, shared })
    }

    fn send(&self, job: Job) -> Result<()> {
        self.shared.unfinished.fetch_add(1, Ordering::Relaxed);
        self.jobs.send(job).map_err(|_| lost())
    }
}

fn lost() -> Error {
    Error::Lost("the stream's thread has ended".into())
}

fn downcast<T: Any + Send + Sync>(object: Arc<dyn Any + Send + Sync>) -> Result<Arc<T>> {
    object.downcast().map_err(|_| Error::Internal("the reference device was given another device's object".into()))
}

fn span(binding: &Binding<'_>) -> Result<Span> {
    match binding {
        Binding::Buffer(buffer, range) => {
            Ok(Span { buffer: downcast((*buffer).clone())?, range: range.start as usize..range.end as usize })
        }
        Binding::Image(_) => Err(Error::Internal("the reference device has no native images".into())),
    }
}

impl Stream for Queue {
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()> {
        let epoch = self.shared.cancellations.load(Ordering::Relaxed);
        commands.iter().try_for_each(|command| {
            self.send(match command {
                Command::Dispatch(dispatch) => Job::Dispatch {
                    script: downcast(dispatch.shader.clone())?,
                    size: dispatch.size,
                    arguments: dispatch.arguments.to_vec(),
                    spans: dispatch.bindings.iter().map(span).collect::<Result<_>>()?,
                    epoch,
                },
                Command::Write(to, bytes) => Job::Write(span(to)?, bytes.to_vec()),
                Command::Copy { from, to } => Job::Copy { from: span(from)?, to: span(to)? },
                Command::Clear(to) => Job::Clear(span(to)?),
            })
        })
    }

    unsafe fn schedule(&self, command: &Command<'_>, order: Order<'_>) -> Result<bool> {
        let clock = |job| if order.timed { self.send(job) } else { Ok(()) };
        clock(Job::StartClock)?;
        // SAFETY: the caller's promise.
        unsafe { self.submit(std::slice::from_ref(command)) }?;
        clock(Job::StopClock).map(|()| false)
    }

    fn is_idle(&self) -> bool {
        self.shared.unfinished.load(Ordering::Acquire) == 0
    }

    fn timings(&self) -> Result<Option<Vec<Timing>>> {
        Ok(Some(std::mem::take(&mut self.shared.timings.lock().unwrap_or_else(PoisonError::into_inner))))
    }

    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Outcome {
        let (from, fault) = (span(&from)?, self.wait()?);
        bytes.copy_from_slice(&from.buffer.read()[from.range.clone()]);
        Ok(fault)
    }

    fn wait(&self) -> Outcome {
        let (sender, report) = mpsc::sync_channel(1);
        self.send(Job::Report(sender))?;
        report.recv().map_err(|_| lost())?
    }

    fn cancel(&self) -> Result<()> {
        self.shared.cancellations.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

fn work(jobs: Receiver<Job>, Shared { cancellations, unfinished, timings }: &Shared) {
    let (mut fault, mut error, mut start) = (None, None, Instant::now());
    for job in jobs {
        match job {
            Job::Dispatch { script, size, arguments, spans, epoch } => {
                let cancelled = || cancellations.load(Ordering::Relaxed) != epoch;
                let run = AssertUnwindSafe(|| machine::run(&script.program, size, &arguments, &spans, &cancelled));
                let panicked = |_| Err(Stop::Error(Error::Internal("the interpreter panicked".into())));
                match panic::catch_unwind(run).unwrap_or_else(panicked) {
                    Ok(()) => {}
                    Err(Stop::Error(new)) => error = error.or(Some(new)),
                    Err(Stop::Fault { kind, site, thread, values }) => {
                        fault = fault.or(Some(Fault::new(script.source.clone(), kind, site, thread, values)));
                    }
                }
            }
            Job::Write(to, bytes) => to.buffer.write()[to.range.clone()].copy_from_slice(&bytes),
            Job::Copy { from, to } if Arc::ptr_eq(&from.buffer, &to.buffer) => {
                to.buffer.write().copy_within(from.range, to.range.start);
            }
            // Buffers are locked in the order of their addresses.
            Job::Copy { from, to } if Arc::as_ptr(&from.buffer) < Arc::as_ptr(&to.buffer) => {
                let source = from.buffer.read();
                to.buffer.write()[to.range].copy_from_slice(&source[from.range]);
            }
            Job::Copy { from, to } => to.buffer.write()[to.range].copy_from_slice(&from.buffer.read()[from.range]),
            Job::Clear(to) => to.buffer.write()[to.range.clone()].fill(0),
            Job::StartClock => start = Instant::now(),
            Job::StopClock => {
                timings
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(Timing { start, duration: start.elapsed() });
            }
            Job::Report(sender) => {
                let fault = fault.take();
                // The receiver is waiting, so this cannot fail.
                let _ = sender.send(error.take().map_or(Ok(fault), Err));
            }
        }
        unfinished.fetch_sub(1, Ordering::Release);
    }
}
