//! Finds what each command of a batch depends on, from the bytes that it reads and writes.
//!
//! Each command is placed as it comes, so none waits for the batch to fill. The search is bounded: a command that would
//! need a long one starts a new batch, which follows everything. So the time is linear in the number of commands.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use umbel_backend::Order;

use super::Access;

const MOST_COMMANDS: usize = 4096;

/// The segments and readers that one command may look at, besides two for each of its accesses.
const LONGEST_SEARCH: usize = 256;

/// No command, or the end of a list.
const NONE: u32 = u32::MAX;

/// Bytes of an allocation that the batch has treated alike. They end where the next segment starts.
#[derive(Clone, Copy)]
struct Segment {
    start: u64,
    writer: u32,
    /// The head of the list of those that have read it since.
    readers: u32,
}

type Segments = SmallVec<[Segment; 3]>;

#[derive(Default)]
pub(super) struct Scheduler {
    /// The layer of each command.
    layers: Vec<u32>,
    /// By address. An address that is used again only adds a needless dependency.
    allocations: FxHashMap<usize, Segments>,
    /// A reader and the rest of its list. Segments that were split share their lists' tails.
    links: Vec<(u32, u32)>,
    after: Vec<u32>,
}

fn key(access: &Access<'_>) -> usize {
    std::ptr::from_ref(access.span.memory).addr()
}

/// The segment that holds a byte.
fn find(segments: &Segments, byte: u64) -> usize {
    segments.partition_point(|segment| segment.start <= byte) - 1
}

/// The segment that starts at a byte, which is made if there is none.
fn split(segments: &mut Segments, start: u64) -> usize {
    let at = find(segments, start);
    if segments[at].start == start {
        return at;
    }
    segments.insert(at + 1, Segment { start, ..segments[at] });
    at + 1
}

impl Scheduler {
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// Has the next command start a new batch.
    #[inline]
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.layers.clear();
            self.allocations.clear();
            self.links.clear();
        }
    }

    /// Places the next command.
    pub fn add(&mut self, accesses: &[Access<'_>]) -> Order<'_> {
        self.after.clear();
        if self.layers.len() == MOST_COMMANDS || self.search(accesses).is_none() {
            self.after.clear();
            self.clear();
        }
        self.after.sort_unstable();
        self.after.dedup();
        let index = self.layers.len() as u32;
        let layer = self.after.iter().map(|&earlier| self.layers[earlier as usize] + 1).max().unwrap_or(0);
        self.layers.push(layer);
        accesses.iter().filter(|access| !access.span.bytes.is_empty()).for_each(|access| self.note(index, access));
        Order::new(index, layer, &self.after)
    }

    /// Lists what the accesses conflict with, unless that takes too long.
    fn search(&mut self, accesses: &[Access<'_>]) -> Option<()> {
        let mut left = LONGEST_SEARCH + 2 * accesses.len();
        for access in accesses.iter().filter(|access| !access.span.bytes.is_empty()) {
            let Some(segments) = self.allocations.get(&key(access)) else { continue };
            let bytes = &access.span.bytes;
            for segment in segments[find(segments, bytes.start)..].iter().take_while(|next| next.start < bytes.end) {
                left = left.checked_sub(1)?;
                let mut link = if access.write { segment.readers } else { NONE };
                // The readers follow the writer already.
                if link == NONE && segment.writer != NONE {
                    self.after.push(segment.writer);
                }
                while link != NONE {
                    left = left.checked_sub(1)?;
                    let (reader, next) = self.links[link as usize];
                    self.after.push(reader);
                    link = next;
                }
            }
        }
        Some(())
    }

    fn note(&mut self, index: u32, access: &Access<'_>) {
        let untouched = || smallvec![Segment { start: 0, writer: NONE, readers: NONE }];
        let (segments, bytes) = (self.allocations.entry(key(access)).or_insert_with(untouched), &access.span.bytes);
        let (first, end) = (split(segments, bytes.start), split(segments, bytes.end));
        if access.write {
            segments[first] = Segment { start: bytes.start, writer: index, readers: NONE };
            if end > first + 1 {
                segments.drain(first + 1..end);
            }
            return;
        }
        for segment in &mut segments[first..end] {
            self.links.push((index, segment.readers));
            segment.readers = self.links.len() as u32 - 1;
        }
    }
}
