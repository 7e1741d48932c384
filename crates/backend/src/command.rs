//! Streams and the commands that they run.

use std::{
    any::Any,
    fmt,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use umbel_ir::{FaultKind, Site};

use crate::{Buffer, Error, Image, Result, Shader, ShaderSource};

/// A resource, or part of one, that a command uses.
#[derive(Clone)]
pub enum Binding<'a> {
    /// These bytes of a buffer. They may be none, and start at any multiple of their element's alignment. An
    /// image that is packed in a buffer starts at any multiple of the size of a pixel.
    Buffer(&'a Arc<dyn Buffer>, Range<u64>),
    /// A whole native image. As bytes it is its rows with no gap between them.
    Image(&'a Arc<dyn Image>),
}

impl fmt::Debug for Binding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer(buffer, bytes) => write!(f, "Buffer({:p}, {bytes:?})", **buffer),
            Self::Image(image) => write!(f, "Image({:p})", **image),
        }
    }
}

/// One run of a shader.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Dispatch<'a> {
    /// What to run.
    pub shader: &'a Arc<dyn Shader>,
    /// The threads on each axis: none is 0, and their product fits in 63 bits. It need be no multiple of the block,
    /// and the back end splits what is past the platform's limits.
    pub size: [u32; 3],
    /// The argument block, as [`ArgumentLayout`](umbel_ir::ArgumentLayout) lays it out.
    pub arguments: &'a [u8],
    /// One for each parameter that is a resource, in order.
    pub bindings: &'a [Binding<'a>],
}

impl<'a> Dispatch<'a> {
    /// A dispatch with these fields.
    #[inline]
    pub fn new(shader: &'a Arc<dyn Shader>, size: [u32; 3], arguments: &'a [u8], bindings: &'a [Binding<'a>]) -> Self {
        Self { shader, size, arguments, bindings }
    }
}

impl fmt::Debug for Dispatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, Self { size, bindings, .. }) = (&self.shader.source().name, self);
        f.debug_struct("Dispatch")
            .field("shader", name)
            .field("size", size)
            .field("bindings", bindings)
            .finish_non_exhaustive()
    }
}

/// One step of a stream. It borrows, so that work which is done at once allocates nothing.
///
/// Every back end must run every command, so there will be no more cases: other work comes as a method of [`Stream`]
/// that has a default.
#[derive(Clone, Debug)]
pub enum Command<'a> {
    /// Runs a shader.
    Dispatch(Dispatch<'a>),
    /// Copies as many bytes from the host as the target has.
    Write(Binding<'a>, &'a [u8]),
    /// Copies between two targets of one size that do not overlap. Two images have one shape.
    Copy {
        /// What is read.
        from: Binding<'a>,
        /// What is written.
        to: Binding<'a>,
    },
    /// Fills with zeros.
    Clear(Binding<'a>),
}

/// A command's place in its *batch*: a run of commands that may overlap where they do not depend on each other. A
/// batch as a whole comes after all that the stream was given before it, and before all that it is given afterwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Order<'a> {
    /// How many commands of the batch came before it. 0 starts a new batch.
    pub index: u32,
    /// 0 if it follows none, and otherwise one more than the highest layer that it follows. The commands of one layer
    /// are independent.
    pub layer: u32,
    /// The indices of the commands that must end before it starts, in rising order.
    pub after: &'a [u32],
    /// Whether [`Stream::timings`] is to report it.
    pub timed: bool,
}

impl<'a> Order<'a> {
    /// The place of a command that is not timed.
    #[inline]
    pub fn new(index: u32, layer: u32, after: &'a [u32]) -> Self {
        Self { index, layer, after, timed: false }
    }
}

/// When a command ran, by the device's clock.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Its start, as nearly as the host's clock can name it.
    pub start: Instant,
    /// How long it took.
    pub duration: Duration,
}

impl Timing {
    /// The most commands that a stream is asked to time between two calls of [`Stream::timings`].
    pub const MOST: usize = 2000;
}

/// What a back end keeps from one [replay](Stream::replay) of a graph for the next.
pub type GraphCache = Option<Box<dyn Any + Send>>;

/// A thread that was stopped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// The shader that it ran.
    pub source: Arc<ShaderSource>,
    /// Why.
    pub kind: FaultKind,
    /// Where.
    pub site: Site,
    /// Its dispatch id, in the back end's axes.
    pub thread: [u32; 3],
    /// The check's values, extended with zeros.
    pub values: [u64; 2],
}

impl Fault {
    /// A fault with these fields.
    pub fn new(source: Arc<ShaderSource>, kind: FaultKind, site: Site, thread: [u32; 3], values: [u64; 2]) -> Self {
        Self { source, kind, site, thread, values }
    }
}

/// Runs commands as if one by one. The runtime orders streams that share bytes of a resource. The methods that have a
/// default only make a stream faster or tell more about it.
///
/// A fault does not stop later commands. The stream keeps one until [`wait`](Self::wait) or [`read`](Self::read)
/// hands it over. Dropping a stream does not cancel its work.
pub trait Stream: Any + Send + Sync {
    /// Queues commands. Work never sits unstarted on an idle device.
    ///
    /// # Safety
    ///
    /// Every shader and resource is of this stream's device, every range lies in its buffer, each command is as its
    /// documentation says, and a dispatch's arguments describe its bindings and agree with its shader's parameters.
    /// No other stream has unfinished work that writes what these commands use, or uses what they write.
    unsafe fn submit(&self, commands: &[Command<'_>]) -> Result<()>;

    /// Queues a command that need follow only some of its batch. It tells whether the batch stays open; if not, the
    /// next command starts a new one, and the runtime saves the search for its dependencies. An error, a wait and any
    /// other way of queueing work end the batch too.
    ///
    /// # Safety
    ///
    /// As for `submit`. `order` continues the open batch or starts one, and the command follows, directly or not, each
    /// of the batch's commands that writes what it uses or uses what it writes.
    unsafe fn schedule(&self, command: &Command<'_>, _order: Order<'_>) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.submit(std::slice::from_ref(command)) }.map(|()| false)
    }

    /// Queues a recorded graph as one piece of work, or gives `false` to have its commands scheduled one by one. Each
    /// replay of one graph comes with the same `cache`, on any stream of the device, but its commands may differ.
    ///
    /// # Safety
    ///
    /// As for `schedule` of each command with its order. The first starts a batch, and none is timed.
    unsafe fn replay(&self, _cache: &mut GraphCache, _commands: &[Command<'_>], _orders: &[Order<'_>]) -> Result<bool> {
        Ok(false)
    }

    /// Whether the commands so far are known to have ended. It does not wait.
    fn is_idle(&self) -> bool {
        false
    }

    /// One for each timed command since the last call, in the order in which they were queued. The stream is idle.
    /// With `None` the device has no clock, and the runtime times commands from the host.
    fn timings(&self) -> Result<Option<Vec<Timing>>> {
        Ok(None)
    }

    /// Waits for the commands so far, and fills `bytes` from `from`.
    ///
    /// # Safety
    ///
    /// As for `submit`, and `bytes` is as long as `from`.
    unsafe fn read(&self, from: Binding<'_>, bytes: &mut [u8]) -> Result<Option<Fault>>;

    /// Waits for the commands so far.
    fn wait(&self) -> Result<Option<Fault>>;

    /// Ends the unfinished dispatches early, even in an endless loop. The next wait gives [`Error::Cancelled`] if
    /// there were any.
    fn cancel(&self) -> Result<()> {
        Err(Error::unsupported("this device cannot cancel work"))
    }

    /// The platform's own handle.
    fn native_handle(&self) -> Option<u64> {
        None
    }
}
