//! The slots of one array, on the host and on the device.

use umbel_ir::Slot;

use super::mirrors::Key;
use crate::{Device, Result, Stream, raw::Buffer};

/// Changed slots that are this near each other go in one write.
const LONGEST_GAP: u32 = 256;

pub struct Table {
    buffer: Buffer,
    slots: Vec<[u32; 4]>,
    /// By slot: the memory that it holds a view of.
    pub keys: Vec<Option<Key>>,
    /// The slots that the device has not heard of yet.
    changed: Vec<u32>,
    /// When a dispatch last could write through it.
    pub written: u64,
    /// When its slots last changed, or something in them was written in any other way.
    pub touched: u64,
}

impl Table {
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        let buffer = Buffer::new(device, Slot::layout(), len)?;
        Ok(Self {
            buffer,
            slots: vec![[0; 4]; len],
            keys: vec![None; len],
            changed: Vec::new(),
            written: 0,
            touched: 0,
        })
    }

    /// Gives the memory that the slot held.
    pub fn replace(&mut self, slot: usize, key: Option<Key>, words: [u32; 4]) -> Option<Key> {
        if self.changed.len() > 2 * self.slots.len() {
            self.changed.sort_unstable();
            self.changed.dedup();
        }
        self.changed.push(slot as u32);
        self.slots[slot] = words;
        std::mem::replace(&mut self.keys[slot], key)
    }

    /// Queues the changes, and gives the device's copy.
    pub fn send(&mut self, stream: &Stream) -> Result<Buffer> {
        self.changed.sort_unstable();
        for run in self.changed.chunk_by(|a, b| b - a <= LONGEST_GAP) {
            let slots = run[0] as usize..=run[run.len() - 1] as usize;
            self.buffer.slice(slots.clone())?.write(stream, bytemuck::cast_slice(&self.slots[slots]))?;
        }
        self.changed.clear();
        Ok(self.buffer.clone())
    }
}
