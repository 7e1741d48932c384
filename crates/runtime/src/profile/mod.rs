//! The profiler: the device's time for each command, as a table and as a trace.

mod table;
mod trace;

use std::{
    fmt, mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use umbel_backend::{Binding, Command, ShaderSource, Timing};

pub use self::table::KernelTime;
use crate::{Device, Result, Stream, error::require};

/// What a command does.
#[derive(Clone, Debug)]
pub(crate) enum Subject {
    /// A kernel, and its threads on the user's axes.
    Kernel(Arc<ShaderSource>, [u32; 3]),
    /// `write`, `copy` or `clear`, and the bytes unless they are of a native image.
    Transfer(&'static str, Option<u64>),
}

impl Subject {
    pub fn of(command: &Command<'_>) -> Self {
        let size = |binding: &Binding<'_>| match binding {
            Binding::Buffer(_, bytes) => Some(bytes.end - bytes.start),
            Binding::Image(_) => None,
        };
        match command {
            Command::Dispatch(dispatch) => {
                let (source, mut threads) = (dispatch.shader.source(), [1; 3]);
                source.axes.into_iter().zip(dispatch.size).for_each(|(axis, count)| threads[usize::from(axis)] = count);
                Self::Kernel(source.clone(), threads)
            }
            Command::Write(_, bytes) => Self::Transfer("(write)", Some(bytes.len() as u64)),
            Command::Copy { from, to } => Self::Transfer("(copy)", size(from).or(size(to))),
            Command::Clear(to) => Self::Transfer("(clear)", size(to)),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Kernel(source, _) => &source.name,
            Self::Transfer(name, _) => name,
        }
    }

    pub fn position(&self) -> Option<&crate::Position> {
        if let Self::Kernel(source, _) = self { source.positions.first() } else { None }
    }

    /// How much it does, in words.
    pub fn extent(&self) -> String {
        match *self {
            Self::Kernel(_, [x, 1, 1]) => format!("{x} threads"),
            Self::Kernel(_, [x, y, 1]) => format!("{x} x {y} threads"),
            Self::Kernel(_, [x, y, z]) => format!("{x} x {y} x {z} threads"),
            Self::Transfer(_, Some(bytes)) => format!("{bytes} bytes"),
            Self::Transfer(_, None) => "an image".into(),
        }
    }
}

/// One command that has run.
#[derive(Clone, Debug)]
struct Sample {
    subject: Subject,
    /// Streams are numbered as they first appear.
    stream: usize,
    timing: Timing,
}

#[derive(Default)]
struct Log {
    samples: Vec<Sample>,
    /// They stay alive until their times have been fetched.
    streams: Vec<Stream>,
}

/// Whether a device's commands are being timed, and for whom.
#[derive(Default)]
pub(crate) struct Switch {
    is_on: AtomicBool,
    log: Mutex<Weak<Mutex<Log>>>,
}

/// A command whose time is not known yet.
pub(crate) struct Pending {
    log: Weak<Mutex<Log>>,
    subject: Subject,
    stream: usize,
}

impl Switch {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    pub fn expect(&self, stream: &Stream, command: &Command<'_>) -> Option<Pending> {
        let log = self.log.lock().upgrade()?;
        let streams = &mut log.lock().streams;
        let number = streams.iter().rposition(|other| other == stream).unwrap_or_else(|| {
            streams.push(stream.clone());
            streams.len() - 1
        });
        Some(Pending { log: Arc::downgrade(&log), subject: Subject::of(command), stream: number })
    }
}

impl Pending {
    pub fn complete(self, timing: Timing) {
        if let Some(log) = self.log.upgrade() {
            log.lock().samples.push(Sample { subject: self.subject, stream: self.stream, timing });
        }
    }
}

/// Times the commands of all a device's streams until it is [finished](Self::finish) or dropped.
#[must_use = "dropping it stops the profile"]
pub struct Profiler {
    device: Device,
    log: Arc<Mutex<Log>>,
    start: Instant,
}

impl Device {
    /// Starts to time every command, on all streams. A device has one profiler at a time.
    ///
    /// ```
    /// # fn run(device: &umbel_runtime::Device) -> umbel_runtime::Result<()> {
    /// let profiler = device.start_profile()?;
    /// device.buffer::<f32>(1024)?.fill(1.0)?;
    /// let profile = profiler.finish()?;
    /// println!("{profile}");
    /// profile.save_trace("trace.json")
    /// # }
    /// ```
    pub fn start_profile(&self) -> Result<Profiler> {
        // What was queued before is not part of it.
        self.0.streams.flush()?;
        let (switch, log) = (&self.0.streams.profiling, Arc::default());
        let mut current = switch.log.lock();
        require!(!switch.is_on(), "this device is being profiled already");
        *current = Arc::downgrade(&log);
        switch.is_on.store(true, Ordering::Relaxed);
        Ok(Profiler { device: self.clone(), log, start: Instant::now() })
    }
}

impl Profiler {
    /// Waits for all streams, and gives the times. Faults stay for their streams to report. Work that is waiting for a
    /// signal which nobody has queued is left out.
    pub fn finish(self) -> Result<Profile> {
        self.device.0.streams.settle()?;
        let mut samples = mem::take(&mut self.log.lock().samples);
        samples.sort_by_key(|sample| sample.timing.start);
        let start = samples.first().map_or(self.start, |first| first.timing.start.min(self.start));
        let info = self.device.info();
        Ok(Profile { device: format!("{}: {}", info.id, info.name), start, elapsed: self.start.elapsed(), samples })
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let switch = &self.device.0.streams.profiling;
        let mut current = switch.log.lock();
        *current = Weak::new();
        switch.is_on.store(false, Ordering::Relaxed);
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Profiler").field(&self.device).finish()
    }
}

/// The times of the commands that a [`Profiler`] saw. It prints as a table.
#[derive(Clone)]
pub struct Profile {
    device: String,
    start: Instant,
    elapsed: Duration,
    /// By their starts.
    samples: Vec<Sample>,
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.kernels()).finish()
    }
}
