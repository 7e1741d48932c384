//! An allocation, and the transfers that all kinds of resource share.

use std::{
    ops::Range,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use umbel_backend::{self as backend, Binding, Command};

use super::graph::Recordable;
use crate::{
    Device, Error, Result, Stream,
    error::require,
    limits,
    stream::{Access, Usage, is_in_callback},
};

pub(crate) enum Storage {
    Buffer(Arc<dyn backend::Buffer>),
    Image(Arc<dyn backend::Image>),
}

/// What every view of one resource shares.
pub(crate) struct Memory {
    pub storage: Storage,
    pub usage: Usage,
    pub device: Device,
    this: Weak<Self>,
    /// Whether a bindless array holds a mirror of it, which each use must keep in step.
    pub mirrored: AtomicBool,
    /// Whether it has ever been brought up to date from a mirror.
    pub was_behind: AtomicBool,
}

impl Memory {
    pub fn over(device: &Device, storage: Storage) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            storage,
            usage: Usage::default(),
            device: device.clone(),
            this: this.clone(),
            mirrored: false.into(),
            was_behind: false.into(),
        })
    }

    /// Another owner of it.
    pub fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("memory is only ever borrowed from an owner")
    }

    #[inline]
    pub fn is_mirrored(&self) -> bool {
        self.mirrored.load(Ordering::Acquire)
    }

    /// Queues bringing in what kernels have written to it through bindless arrays.
    pub fn catch_up(&self) -> Result<()> {
        self.device.0.mirrors.fetch(self)?;
        // Such a copy runs after the callback, whichever thread queued it.
        require!(
            !(self.was_behind.load(Ordering::Relaxed) && is_in_callback()),
            "a host callback cannot read a resource that kernels write through a bindless array; copy it to another first"
        );
        Ok(())
    }

    /// A number that each command which may write it raises.
    pub fn version(&self) -> Result<u64> {
        self.catch_up().map(|()| self.usage.version())
    }

    pub fn allocate(device: &Device, size: u64) -> Result<Arc<Self>> {
        device.0.streams.check_process()?;
        let limit = device.info().limits.buffer_size;
        if size > limit {
            return Err(limits::exceeded(device.info(), format!("a buffer needs {size} bytes"), "buffer_size", limit));
        }
        Ok(Self::over(device, Storage::Buffer(device.0.backend.create_buffer(size)?)))
    }
}

/// Bytes that lie in an allocation; all of it, if it is a native image.
#[derive(Clone)]
pub(crate) struct Span<'a> {
    pub memory: &'a Memory,
    pub bytes: Range<u64>,
}

impl<'a> Span<'a> {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    #[inline]
    pub fn access(&self, write: bool) -> Access<'a> {
        Access { span: self.clone(), write }
    }

    pub fn binding(&self) -> Binding<'a> {
        match &self.memory.storage {
            Storage::Buffer(buffer) => Binding::Buffer(buffer, self.bytes.clone()),
            Storage::Image(image) => Binding::Image(image),
        }
    }

    pub fn shares_memory(&self, other: &Span<'_>) -> bool {
        std::ptr::eq(self.memory, other.memory)
    }

    pub fn overlaps(&self, other: &Span<'_>) -> bool {
        self.shares_memory(other) && self.bytes.start.max(other.bytes.start) < self.bytes.end.min(other.bytes.end)
    }

    pub fn check_owner(&self, stream: &Stream) -> Result<()> {
        let owner = &self.memory.device;
        require!(
            owner.0.id == stream.device(),
            "a resource of another device (`{}`) was used; copy it through the host",
            owner.info().id
        );
        Ok(())
    }

    fn check_size(&self, size: u64) -> Result<()> {
        require!(size == self.size(), "cannot copy between {size} bytes and a resource of {} bytes", self.size());
        Ok(())
    }

    /// Reads on the stream that wrote last, so as to wait for no other and to report that one's fault.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.check_size(bytes.len() as u64)?;
        self.memory.catch_up()?;
        // SAFETY: the stream is of this memory's device, and the sizes are equal.
        unsafe { self.reader()?.read(self, bytes) }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let zeros = usize::try_from(self.size()).ok().and_then(|size| bytemuck::try_zeroed_vec(size).ok());
        let mut bytes = zeros.ok_or(Error::OutOfMemory { bytes: self.size() })?;
        self.read(&mut bytes)?;
        Ok(bytes)
    }

    pub fn write(&self, stream: &Stream, bytes: &[u8]) -> Result<()> {
        self.check_size(bytes.len() as u64)?;
        if Recordable::Write(self, bytes).divert(stream)? {
            return Ok(());
        }
        // SAFETY: the sizes are equal.
        unsafe { self.change(stream, Command::Write(self.binding(), bytes)) }
    }

    pub fn clear(&self, stream: &Stream) -> Result<()> {
        if Recordable::Clear(self).divert(stream)? {
            return Ok(());
        }
        // SAFETY: any span can be cleared.
        unsafe { self.change(stream, Command::Clear(self.binding())) }
    }

    /// # Safety
    ///
    /// The command is valid and uses only this span.
    unsafe fn change(&self, stream: &Stream, command: Command<'_>) -> Result<()> {
        self.check_owner(stream)?;
        if self.size() == 0 {
            return Ok(());
        }
        let _in_step = self.memory.device.0.mirrors.enter(stream, &[(self, true)])?;
        // SAFETY: the owner is checked, and the caller vouches for the rest.
        unsafe { stream.submit(&[self.access(true)], &[command]) }
    }

    /// Validation takes a copy onto its own source for a mistake.
    pub(super) fn check_overlap(&self, from: &Span<'_>) -> Result<()> {
        require!(
            !self.memory.device.validates(),
            "validation: a copy's source (bytes {:?} of a buffer) overlaps its target (bytes {:?}); if that is meant, \
             copy through a second buffer, as Umbel does without validation",
            from.bytes,
            self.bytes
        );
        Ok(())
    }

    /// Copies as `memmove` does. If both are native images, the caller has checked that they have one shape.
    pub(super) fn copy_from(&self, stream: &Stream, from: &Span<'_>) -> Result<()> {
        self.check_owner(stream)?;
        from.check_owner(stream)?;
        self.check_size(from.size())?;
        if (Recordable::Copy { from, to: self }).divert(stream)? {
            return Ok(());
        }
        if self.size() == 0 || self.shares_memory(from) && self.bytes == from.bytes {
            return Ok(());
        }
        if self.overlaps(from) {
            self.check_overlap(from)?;
            let spare = Memory::allocate(&self.memory.device, self.size())?;
            let spare = Span { memory: &spare, bytes: 0..self.size() };
            spare.copy_from(stream, from)?;
            return self.copy_from(stream, &spare);
        }
        let _in_step = self.memory.device.0.mirrors.enter(stream, &[(from, false), (self, true)])?;
        self.copy_apart(stream, from)
    }

    /// Copies with no regard for mirrors.
    pub(super) fn copy_apart(&self, stream: &Stream, from: &Span<'_>) -> Result<()> {
        [self, from].iter().try_for_each(|span| span.check_owner(stream))?;
        self.check_size(from.size())?;
        require!(!self.overlaps(from), "cannot copy between ranges that overlap");
        if self.size() == 0 {
            return Ok(());
        }
        let accesses = [from.access(false), self.access(true)];
        // SAFETY: both are of the stream's device, of one size, and apart.
        unsafe { stream.submit(&accesses, &[Command::Copy { from: from.binding(), to: self.binding() }]) }
    }
}
