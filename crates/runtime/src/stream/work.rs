//! Commands that own what they need, so that they can run later or again.

use std::{ops::Range, sync::Arc};

use smallvec::SmallVec;
use umbel_backend::{self as backend, Binding, Command, Dispatch};

use super::Access;
use crate::{
    Error, Result,
    raw::{Memory, Span},
};

/// A valid command, with all that it reads and writes.
pub(super) struct Work {
    action: Action,
    resources: Vec<Resource>,
    accesses: Vec<OwnedAccess>,
}

enum Action {
    Dispatch { shader: Arc<dyn backend::Shader>, size: [u32; 3], arguments: Vec<u8> },
    Write(Vec<u8>),
    Copy,
    Clear,
}

enum Resource {
    Buffer(Arc<dyn backend::Buffer>, Range<u64>),
    Image(Arc<dyn backend::Image>),
}

#[derive(Clone)]
pub(super) struct OwnedAccess {
    pub memory: Arc<Memory>,
    pub bytes: Range<u64>,
    pub write: bool,
}

impl OwnedAccess {
    pub fn borrow(&self) -> Access<'_> {
        Span { memory: &self.memory, bytes: self.bytes.clone() }.access(self.write)
    }
}

impl Resource {
    fn of(binding: &Binding<'_>) -> Self {
        match *binding {
            Binding::Buffer(buffer, ref bytes) => Self::Buffer(buffer.clone(), bytes.clone()),
            Binding::Image(image) => Self::Image(image.clone()),
        }
    }

    fn binding(&self) -> Binding<'_> {
        match self {
            Self::Buffer(buffer, bytes) => Binding::Buffer(buffer, bytes.clone()),
            Self::Image(image) => Binding::Image(image),
        }
    }
}

/// A copy of bytes that may be too many for the host.
pub(crate) fn copy_of(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).map_err(|_| Error::OutOfMemory { bytes: bytes.len() as u64 })?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

impl Work {
    /// # Safety
    ///
    /// As for [`Stream::submit`](super::Stream::submit), on any stream that the work is given to.
    #[cold]
    pub unsafe fn new(accesses: &[Access<'_>], command: &Command<'_>) -> Result<Self> {
        let (action, resources) = match command {
            &Command::Dispatch(Dispatch { shader, size, arguments, bindings, .. }) => (
                Action::Dispatch { shader: shader.clone(), size, arguments: arguments.into() },
                bindings.iter().map(Resource::of).collect(),
            ),
            Command::Write(to, bytes) => (Action::Write(copy_of(bytes)?), vec![Resource::of(to)]),
            Command::Copy { from, to } => (Action::Copy, vec![Resource::of(from), Resource::of(to)]),
            Command::Clear(to) => (Action::Clear, vec![Resource::of(to)]),
        };
        let own = |Access { span, write }: &Access<'_>| OwnedAccess {
            memory: span.memory.share(),
            bytes: span.bytes.clone(),
            write: *write,
        };
        Ok(Self { action, resources, accesses: accesses.iter().map(own).collect() })
    }

    pub fn owned_accesses(&self) -> &[OwnedAccess] {
        &self.accesses
    }

    pub fn accesses(&self) -> SmallVec<[Access<'_>; 8]> {
        self.accesses.iter().map(OwnedAccess::borrow).collect()
    }

    pub fn bindings(&self) -> SmallVec<[Binding<'_>; 8]> {
        self.resources.iter().map(Resource::binding).collect()
    }

    /// The command, over its own [`bindings`](Self::bindings).
    pub fn command<'a>(&'a self, bindings: &'a [Binding<'a>]) -> Command<'a> {
        match &self.action {
            Action::Dispatch { shader, size, arguments } => {
                Command::Dispatch(Dispatch::new(shader, *size, arguments, bindings))
            }
            Action::Write(bytes) => Command::Write(bindings[0].clone(), bytes),
            Action::Copy => Command::Copy { from: bindings[0].clone(), to: bindings[1].clone() },
            Action::Clear => Command::Clear(bindings[0].clone()),
        }
    }

    pub fn is_dispatch(&self) -> bool {
        matches!(self.action, Action::Dispatch { .. })
    }

    /// The host's bytes that it holds.
    pub fn payload(&self) -> usize {
        if let Action::Write(bytes) = &self.action { bytes.len() } else { 0 }
    }
}
