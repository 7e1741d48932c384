//! Takes down the commands that a thread gives to a stream, in place of running them.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use super::step::{Region, Step};
use crate::{
    Result, Stream,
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

/// The commands that `commands` gives to `stream` on this thread.
pub(super) fn record(stream: &Stream, commands: impl FnOnce() -> Result<()>) -> Result<Vec<Step>> {
    /// Ends the recording after a panic too.
    struct Stop;

    impl Drop for Stop {
        fn drop(&mut self) {
            IS_RECORDING.set(false);
            RECORDING.take();
        }
    }

    require!(
        !IS_RECORDING.get(),
        "this thread is recording a graph already; record the inner one first, and run it here"
    );
    let _stop = Stop;
    IS_RECORDING.set(true);
    RECORDING.set(Some((stream.clone(), Vec::new())));
    commands()?;
    Ok(RECORDING.take().map(|(_, steps)| steps).unwrap_or_default())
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
