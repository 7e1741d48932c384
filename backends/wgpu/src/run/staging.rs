//! Host memory on its way to the device, in chunks that are used again. wgpu's own belt panics when memory runs out.

use std::sync::mpsc::{Receiver, Sender, channel};

use umbel_backend::Result;
use wgpu::BufferUsages;

use crate::gpu::{Gpu, lost};

/// Transfers are cut into pieces of at most this many bytes.
pub(super) const PIECE: u64 = 4 << 20;
/// A batch takes no more commands once it has filled this many chunks.
const CHUNKS: usize = 4;
/// What DirectX 12 asks of rows that go to an image.
const ALIGNMENT: u64 = 512;

pub(super) struct Staging {
    /// The chunks of the open batch. Only the last has room.
    open: Vec<wgpu::Buffer>,
    used: u64,
    free: Receiver<wgpu::Buffer>,
    returns: Sender<wgpu::Buffer>,
}

/// The chunks of a batch that is being submitted.
pub(super) struct Sent(Vec<wgpu::Buffer>, Sender<wgpu::Buffer>);

impl Staging {
    pub fn new() -> Self {
        let (returns, free) = channel();
        Self { open: Vec::new(), used: 0, free, returns }
    }

    pub fn is_full(&self) -> bool {
        self.open.len() >= CHUNKS
    }

    /// Has `fill` write `size` bytes, at most a piece, and says where they are.
    pub fn write(
        &mut self,
        gpu: &Gpu,
        size: u64,
        fill: impl FnOnce(&mut wgpu::BufferViewMut),
    ) -> Result<(wgpu::Buffer, u64)> {
        if self.open.is_empty() || self.used + size > PIECE {
            let create = |_| gpu.create_buffer(PIECE, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC);
            self.open.push(self.free.try_recv().or_else(create)?);
            self.used = 0;
        }
        let (chunk, start) = (&self.open[self.open.len() - 1], self.used);
        fill(&mut chunk.get_mapped_range_mut(start..start + size.next_multiple_of(4)).map_err(lost)?);
        self.used = (start + size).next_multiple_of(ALIGNMENT);
        Ok((chunk.clone(), start))
    }

    pub fn close(&mut self) -> Sent {
        Sent(std::mem::take(&mut self.open), self.returns.clone())
    }
}

impl Sent {
    /// Lends the chunks to the device for the work that `submit` queues. They come back when that is done.
    pub fn around<T>(self, submit: impl FnOnce() -> T) -> T {
        self.0.iter().for_each(wgpu::Buffer::unmap);
        let submitted = submit();
        for chunk in self.0 {
            let (returns, mapped) = (self.1.clone(), chunk.clone());
            chunk.map_async(wgpu::MapMode::Write, .., move |result| drop(result.map(|()| returns.send(mapped).ok())));
        }
        submitted
    }
}
