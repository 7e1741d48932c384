//! Takes down the commands that a thread gives to a stream, in place of running them.

use std::{
    cell::{Cell, RefCell},
    marker::PhantomData,
    sync::Arc,
};

use super::{
    Graph,
    step::{Region, Step},
};
use crate::{
    Device, Result, Stream,
    error::require,
    raw::{Argument, Span, shader::Program},
    stream::copy_of,
};

thread_local! {
    static RECORDING: RefCell<Option<(Stream, Vec<Step>)>> = const { RefCell::new(None) };
    /// Every dispatch asks, and this is quicker to reach than a value that has to be dropped.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is recording a stream that passes the test.
#[inline]
pub(crate) fn is_recording(test: impl FnOnce(&Stream) -> bool) -> bool {
    IS_RECORDING.get() && RECORDING.with_borrow(|recording| recording.as_ref().is_some_and(|(stream, _)| test(stream)))
}

/// Takes down what this thread queues on a stream, as [`Device::record_on`] does, until it is finished or dropped.
#[derive(Debug)]
pub struct Recorder {
    device: Device,
    on_one_thread: PhantomData<*const ()>,
}

impl Recorder {
    /// Starts to record.
    pub fn start(device: &Device, stream: &Stream) -> Result<Self> {
        require!(stream.device() == device.0.id, "a graph cannot be recorded on a stream of another device");
        require!(
            !IS_RECORDING.get(),
            "this thread is recording a graph already; record the inner one first, and run it here"
        );
        IS_RECORDING.set(true);
        RECORDING.set(Some((stream.clone(), Vec::new())));
        Ok(Self { device: device.clone(), on_one_thread: PhantomData })
    }

    /// The commands so far.
    pub fn finish(self) -> Result<Graph> {
        let steps = RECORDING.take().map(|(_, steps)| steps).unwrap_or_default();
        let graph = Graph::over(self.device.clone(), steps, Vec::new());
        drop(self);
        graph.plan()?;
        Ok(graph)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        IS_RECORDING.set(false);
        // A thread that is ending may have dropped it already.
        let _ = RECORDING.try_with(RefCell::take);
    }
}

/// A command as it reaches the untyped layer.
pub(in crate::raw) enum Recordable<'a> {
    Dispatch(&'a Arc<Program>, [u32; 3], &'a [Argument<'a>]),
    Write(&'a Span<'a>, &'a [u8]),
    Copy { from: &'a Span<'a>, to: &'a Span<'a> },
    Clear(&'a Span<'a>),
}

impl Recordable<'_> {
    /// Takes the command down if this thread is recording `stream`, and tells whether it did.
    #[inline]
    pub fn divert(self, stream: &Stream) -> Result<bool> {
        if IS_RECORDING.get() { self.record(stream) } else { Ok(false) }
    }

    #[cold]
    fn record(self, stream: &Stream) -> Result<bool> {
        if !is_recording(|recorded| recorded == stream) {
            require!(
                stream.is_capturing() || !is_recording(|recorded| recorded.device() == stream.device()),
                "a command was given to another stream than the one that is being recorded; a graph has one stream, \
                 and finds by itself what can overlap"
            );
            return Ok(false);
        }
        let step = match self {
            Self::Dispatch(program, size, arguments) => {
                Step::Dispatch(program.clone(), size, arguments.iter().map(|&argument| argument.into()).collect())
            }
            Self::Write(to, bytes) => Step::Write(Region::of(to), copy_of(bytes)?.into()),
            Self::Copy { from, to } => Step::Copy { from: Region::of(from), to: Region::of(to) },
            Self::Clear(to) => Step::Clear(Region::of(to)),
        };
        RECORDING.with_borrow_mut(|recording| recording.as_mut().map(|(_, steps)| steps.push(step)));
        Ok(true)
    }
}
