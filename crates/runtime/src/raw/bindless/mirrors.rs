//! Which allocations have mirrors, and which of the two is ahead.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    ops::Range,
    ptr::NonNull,
    sync::{Arc, Weak, atomic::Ordering},
};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::{pool::Pool, table::Table};
use crate::{
    Device, Result, Stream,
    error::require,
    raw::{
        Element,
        memory::{Memory, Span},
    },
};

/// All that one device's bindless arrays share. It is empty once they are gone, so the device is then free to go too.
#[derive(Default)]
pub(crate) struct Mirrors(Mutex<State>);

/// The address of an allocation, which a mirror's weak reference keeps from being used again.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(NonZeroUsize);

impl Key {
    pub fn of(memory: &Memory) -> Self {
        Self(NonNull::from(memory).addr())
    }
}

#[derive(Default)]
pub struct State {
    pub(super) tables: HashMap<u64, Table>,
    pub(super) mirrors: HashMap<Key, Mirror>,
    pub(super) pools: Vec<Pool>,
    /// Numbers the tables and the changes.
    clock: u64,
    /// When a dispatch last could write through any array.
    pub(super) written: u64,
}

pub struct Mirror {
    /// Once its user has dropped it, the mirror is all there is.
    original: Weak<Memory>,
    size: u64,
    pub pool: usize,
    pub first: u32,
    /// The tables that hold it, each with the number of its slots that do.
    holders: SmallVec<[(u64, u32); 1]>,
    /// The bytes in which the original is ahead, and the original itself so that it lasts until they are sent.
    unsent: Option<(Range<u64>, Arc<Memory>)>,
    /// When the original was last known not to be behind.
    seen: u64,
    /// When a dispatch last wrote the mirror in the original's place.
    written: u64,
}

impl Mirror {
    pub fn is_in(&self, table: u64) -> bool {
        self.holders.iter().any(|holder| holder.0 == table)
    }
}

impl Mirrors {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Prepares for a command that uses these spans, and writes those that say so. Submit it while the guard lives.
    #[inline]
    pub fn enter(&self, stream: &Stream, uses: &[(&Span<'_>, bool)]) -> Result<Option<MutexGuard<'_, State>>> {
        if !uses.iter().any(|(span, _)| span.memory.is_mirrored()) || stream.is_capturing() {
            return Ok(None);
        }
        check_not_parked(stream)?;
        let mut state = self.lock();
        uses.iter().try_for_each(|(span, _)| state.fetch(Key::of(span.memory), Some(stream)))?;
        uses.iter().filter(|(_, writes)| *writes).for_each(|(span, _)| state.note_write(span));
        Ok(Some(state))
    }

    /// Queues bringing in what kernels have written to a memory through arrays.
    #[inline]
    pub fn fetch(&self, memory: &Memory) -> Result<()> {
        if memory.is_mirrored() { self.lock().fetch(Key::of(memory), None) } else { Ok(()) }
    }

    /// Whether the device has no bindless array.
    pub fn is_empty(&self) -> bool {
        self.lock().tables.is_empty()
    }
}

/// Mirrors follow the order of the host's calls, and parked commands take their place in it only later.
pub(super) fn check_not_parked(stream: &Stream) -> Result<()> {
    require!(
        !stream.is_parked(),
        "a bindless array, or a resource in one, cannot be used on a stream that waits for a signal which nobody has \
         queued yet; queue the signal first"
    );
    Ok(())
}

impl State {
    pub(super) fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub(super) fn table(&mut self, id: u64) -> &mut Table {
        self.tables.get_mut(&id).expect("a table lasts as long as its handle")
    }

    pub(super) fn add_table(&mut self, table: Table) -> u64 {
        let id = self.tick();
        self.tables.insert(id, table);
        id
    }

    pub(super) fn remove_table(&mut self, id: u64) {
        for key in std::mem::take(&mut self.table(id).keys).into_iter().flatten() {
            // Only a lost device refuses a copy, and the next call on it says so.
            let _ = self.fetch(key, None);
            self.release(id, key);
        }
        self.tables.remove(&id);
        if self.tables.is_empty() {
            *self = Self::default();
        }
    }

    pub(super) fn pool(&mut self, device: &Device, element: &Element) -> usize {
        self.pools.iter().position(|pool| pool.element == *element).unwrap_or_else(|| {
            self.pools.push(Pool::new(device, element.clone()));
            self.pools.len() - 1
        })
    }

    /// Fills a slot with a view of `size` bytes of memory. `words` gets the pool and the mirror's first element.
    pub(super) fn set(
        &mut self,
        table: u64,
        slot: usize,
        memory: &Arc<Memory>,
        element: &Element,
        size: u64,
        words: impl FnOnce(&Pool, u32) -> [u32; 4],
    ) -> Result<()> {
        let (key, pool) = (Key::of(memory), self.pool(&memory.device, element));
        self.table(table).keys[slot].map_or(Ok(()), |old| self.fetch(old, None))?;
        if !self.mirrors.contains_key(&key) {
            memory.usage.check_may_be_mirrored()?;
            let (original, first) = (Arc::downgrade(memory), self.pools[pool].take(&memory.device, size)?);
            let holders = SmallVec::new();
            self.mirrors
                .insert(key, Mirror { original, size, pool, first, holders, unsent: None, seen: 0, written: 0 });
            memory.mirrored.store(true, Ordering::Relaxed);
            self.note_write(&Span { memory, bytes: 0..size });
        }
        let mirror = self.mirrors.get_mut(&key).expect("it is there or was just added");
        require!(mirror.pool == pool, "this memory is already in a bindless slot as another type than `{element}`");
        match mirror.holders.iter_mut().find(|holder| holder.0 == table) {
            Some((_, slots)) => *slots += 1,
            None => mirror.holders.push((table, 1)),
        }
        let words = words(&self.pools[pool], mirror.first);
        self.replace(table, slot, Some(key), words);
        Ok(())
    }

    pub(super) fn remove(&mut self, table: u64, slot: usize) -> Result<()> {
        self.table(table).keys[slot].map_or(Ok(()), |old| self.fetch(old, None))?;
        self.replace(table, slot, None, [0; 4]);
        Ok(())
    }

    /// What the slot holds has been [fetched](Self::fetch), since this may forget that the table wrote it.
    fn replace(&mut self, table: u64, slot: usize, key: Option<Key>, words: [u32; 4]) {
        self.table(table).touched = self.tick();
        if let Some(old) = self.table(table).replace(slot, key, words) {
            self.release(table, old);
        }
    }

    fn release(&mut self, table: u64, key: Key) {
        let Some(mirror) = self.mirrors.get_mut(&key) else { return };
        mirror.holders.retain(|(holder, slots)| {
            *slots -= u32::from(*holder == table);
            *slots > 0
        });
        if mirror.holders.is_empty() {
            mirror.original.upgrade().inspect(|memory| memory.mirrored.store(false, Ordering::Release));
            let pool = &mut self.pools[mirror.pool];
            pool.unsent.remove(&key);
            pool.give(mirror.first, mirror.size);
            self.mirrors.remove(&key);
        }
    }

    pub(super) fn holds(&self, table: u64, memory: &Memory) -> bool {
        self.mirrors.get(&Key::of(memory)).is_some_and(|mirror| mirror.is_in(table))
    }

    pub(super) fn version(&self, table: u64) -> u64 {
        self.tables[&table].touched.max(self.written)
    }

    /// Queues a copy from a mirror to its original, if the mirror may be ahead. The stream is by default the one that
    /// wrote the pool last, so that a wait for the original reports that one's fault.
    pub(super) fn fetch(&mut self, key: Key, stream: Option<&Stream>) -> Result<()> {
        let Some(mirror) = self.mirrors.get_mut(&key).filter(|mirror| mirror.unsent.is_none()) else { return Ok(()) };
        let pool = &self.pools[mirror.pool];
        let through_array = mirror.holders.iter().map(|(table, _)| self.tables[table].written.min(pool.written)).max();
        if through_array.unwrap_or(0).max(mirror.written) > mirror.seen
            && let Some(memory) = &mirror.original.upgrade()
        {
            let from = pool.span(mirror.first, 0..mirror.size);
            let stream =
                stream.cloned().or_else(|| from.memory.usage.last_writer().filter(|writer| !writer.is_parked()));
            let stream = stream.map_or_else(|| memory.device.create_stream(), Ok)?;
            memory.was_behind.store(true, Ordering::Relaxed);
            Span { memory, bytes: 0..mirror.size }.copy_apart(&stream, &from)?;
        }
        mirror.seen = self.clock;
        Ok(())
    }

    /// Notes a write to an original that is not behind.
    pub(super) fn note_write(&mut self, span: &Span<'_>) {
        let key = Key::of(span.memory);
        let Some((mirror, memory)) = self.mirrors.get_mut(&key).and_then(|mirror| {
            let memory = mirror.original.upgrade()?;
            Some((mirror, memory))
        }) else {
            return;
        };
        let bytes = match mirror.unsent.take() {
            Some((earlier, _)) => earlier.start.min(span.bytes.start)..earlier.end.max(span.bytes.end),
            None => span.bytes.clone(),
        };
        mirror.unsent = Some((bytes, memory));
        self.pools[mirror.pool].unsent.insert(key);
        self.touch(key);
    }

    /// Notes a write to a mirror in its original's place.
    pub(super) fn note_mirror_write(&mut self, key: Key) {
        let now = self.touch(key);
        self.mirrors.entry(key).and_modify(|mirror| mirror.written = now);
    }

    fn touch(&mut self, key: Key) -> u64 {
        let now = self.tick();
        for (table, _) in &self.mirrors[&key].holders {
            self.tables.entry(*table).and_modify(|table| table.touched = now);
        }
        now
    }

    /// Queues copies to all the mirrors in a pool that are behind.
    pub(super) fn send(&mut self, pool: usize, device: &Device, stream: &Stream) -> Result<()> {
        let pool = &mut self.pools[pool];
        pool.grow(device, stream)?;
        while let Some(key) = pool.unsent.first() {
            if let Some(mirror) = self.mirrors.get_mut(key) {
                if let Some((bytes, memory)) = &mirror.unsent {
                    pool.span(mirror.first, bytes.clone())
                        .copy_apart(stream, &Span { memory, bytes: bytes.clone() })?;
                }
                (mirror.unsent, mirror.seen) = (None, self.clock);
            }
            pool.unsent.pop_first();
        }
        Ok(())
    }
}
