//! The memory for the mirrors of one element, and who has which part of it.

use std::collections::{BTreeMap, BTreeSet};

use umbel_ir::Slot;

use super::mirrors::Key;
use crate::{
    Device, Error, Result, Stream, limits,
    raw::{Buffer, Element, memory::Span},
};

/// Mirrors start at multiples of this many bytes, so that any pixel is aligned and copies are of whole words.
const ALIGNMENT: u32 = 16;

/// One row of elements to kernels. On a device whose bindings are small it is several *pages*, and no mirror crosses from
/// one to the next.
pub struct Pool {
    pub element: Element,
    /// That of a slot with a buffer of this element.
    pub tag: u32,
    /// The elements in a full page, and the multiple of them that a mirror takes.
    pub page_len: u32,
    step: u32,
    /// By page: its memory so far, and the elements that it needs.
    pub pages: Vec<Buffer>,
    needs: Vec<u32>,
    /// The free ranges, as a length by its start and as the pair of a length and a start.
    free: BTreeMap<u32, u32>,
    by_len: BTreeSet<(u32, u32)>,
    taken: usize,
    /// The mirrors that are behind their allocations.
    pub unsent: BTreeSet<Key>,
    /// When a dispatch last could write it through an array.
    pub written: u64,
}

impl Pool {
    pub fn new(device: &Device, element: Element) -> Self {
        let (size, limits) = (element.size(), &device.info().limits);
        let step = ALIGNMENT >> size.trailing_zeros().min(ALIGNMENT.ilog2());
        let most = limits.binding_size.min(limits.buffer_size) / u64::from(size);
        let (pages, needs, free, by_len, unsent) = Default::default();
        let (tag, page_len) =
            (Slot::buffer_tag(element.layout()), u32::try_from(most).unwrap_or(u32::MAX) / step * step);
        Self { element, tag, page_len, step, pages, needs, free, by_len, taken: 0, unsent, written: 0 }
    }

    fn room(&self, bytes: u64) -> u64 {
        bytes.div_ceil(self.element.size().into()).max(1).next_multiple_of(self.step.into())
    }

    /// Sets aside room for a mirror, and gives its first element. Only [`grow`](Self::grow) takes memory.
    pub fn take(&mut self, device: &Device, bytes: u64) -> Result<u32> {
        let Some(room) = u32::try_from(self.room(bytes)).ok().filter(|&room| room <= self.page_len) else {
            let (request, info) = (format!("a bindless slot needs all {bytes} bytes of its allocation"), device.info());
            return Err(limits::exceeded(info, request, "binding_size", info.limits.binding_size));
        };
        let (len, first) = match self.by_len.range((room, 0)..).next() {
            Some(&found) => found,
            None => self.add_page()?,
        };
        self.forget(first, len);
        self.note(first + room, len - room);
        let need = &mut self.needs[(first / self.page_len) as usize];
        *need = (first % self.page_len + room).max(*need);
        self.taken += 1;
        Ok(first)
    }

    fn add_page(&mut self) -> Result<(u32, u32)> {
        let first = self.needs.len() as u32 * self.page_len;
        if first.checked_add(self.page_len).is_none() {
            let element = &self.element;
            return Err(Error::unsupported(format!(
                "the bindless arrays of a device hold at most {first} of `{element}`"
            )));
        }
        self.needs.push(0);
        Ok((self.page_len, first))
    }

    /// Takes back the room of a mirror.
    pub fn give(&mut self, mut first: u32, bytes: u64) {
        self.taken -= 1;
        if self.taken == 0 {
            (self.pages, self.needs, self.free, self.by_len) = Default::default();
            return;
        }
        let mut end = first + self.room(bytes) as u32;
        if let Some(&len) = self.free.get(&end).filter(|_| !end.is_multiple_of(self.page_len)) {
            self.forget(end, len);
            end += len;
        }
        if let Some((&start, &len)) = self.free.range(..first).next_back()
            && start + len == first
            && !first.is_multiple_of(self.page_len)
        {
            self.forget(start, len);
            first = start;
        }
        self.note(first, end - first);
    }

    fn note(&mut self, first: u32, len: u32) {
        if len > 0 {
            self.free.insert(first, len);
            self.by_len.insert((len, first));
        }
    }

    fn forget(&mut self, first: u32, len: u32) {
        self.free.remove(&first);
        self.by_len.remove(&(len, first));
    }

    /// Makes each page as large as it needs to be. There is then at least one.
    pub fn grow(&mut self, device: &Device, stream: &Stream) -> Result<()> {
        for index in 0..self.needs.len().max(1) {
            let (need, old) = (self.needs.get(index).map_or(0, |&need| need as usize), self.pages.get(index));
            match old {
                Some(old) if old.len() >= need => {}
                Some(old) => {
                    let len = need.max(old.len().saturating_add(old.len() / 2)).min(self.page_len as usize);
                    let new = Buffer::new(device, self.element.clone(), len)?;
                    new.slice(..old.len())?.copy_from(stream, old)?;
                    self.pages[index] = new;
                }
                None => self.pages.push(Buffer::new(device, self.element.clone(), need)?),
            }
        }
        Ok(())
    }

    /// The page that has this element, and its index there. The pool has grown since the element was taken.
    pub fn locate(&self, first: u32) -> (&Buffer, usize) {
        (&self.pages[(first / self.page_len) as usize], (first % self.page_len) as usize)
    }

    /// These bytes of the mirror that starts at `first`.
    pub fn span(&self, first: u32, bytes: std::ops::Range<u64>) -> Span<'_> {
        let (page, index) = self.locate(first);
        let start = index as u64 * u64::from(self.element.size());
        Span { memory: page.memory(), bytes: start + bytes.start..start + bytes.end }
    }
}
