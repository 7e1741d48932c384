//! Private sums. Where a kernel only adds to a buffer, each worker but the first adds to zeros of its own with no
//! locks, and those are added to the buffer when the dispatch ends.

use std::{ops::Add, sync::Mutex};

use umbel_backend::Result;

use super::{lock, memory::Memory};
use crate::abi::{Addend, Usage};

/// Whether private sums are quicker than locks for a binding of `size` bytes.
pub(super) fn pay_off(usage: &Usage, size: usize, threads: u64, workers: usize) -> bool {
    /// Merging takes about as long for these bytes as one contended atomic does.
    const BYTES_PER_ATOMIC: u64 = 32;
    const MOST_BYTES: u64 = 1 << 28;
    let Usage::Sums { adds, .. } = usage else { return false };
    let copies = (size as u64).saturating_mul(workers as u64 - 1);
    copies <= MOST_BYTES.min(threads.saturating_mul(u64::from(*adds) * BYTES_PER_ATOMIC))
}

/// Zeroed memory that earlier dispatches have left, since new pages are slow.
#[derive(Default)]
pub(super) struct Spares(Mutex<Vec<Memory>>);

impl Spares {
    pub fn take(&self, size: usize) -> Result<Memory> {
        let mut spares = lock(&self.0);
        let found = spares.iter().position(|spare| spare.size == size).map(|index| spares.remove(index));
        drop(spares);
        found.map_or_else(|| Memory::new(size as u64), Ok)
    }

    pub fn give(&self, zeros: Memory) {
        const MOST_BYTES: usize = 1 << 27;
        const MOST: usize = 256;
        let mut spares = lock(&self.0);
        spares.push(zeros);
        while spares.len() > MOST || spares.iter().map(|spare| spare.size).sum::<usize>() > MOST_BYTES {
            spares.remove(0);
        }
    }
}

/// Adds `partial` to the binding at `total`, and leaves it zero.
///
/// # Safety
///
/// `total` is a binding of `partial`'s size with this usage, and no thread is using either.
pub(super) unsafe fn merge(usage: &Usage, total: usize, partial: &Memory) {
    let Usage::Sums { element_size, fields, .. } = usage else { return };
    let (mut step, mut fields) = (*element_size as usize, &fields[..]);
    let size = |addend| if matches!(addend, Addend::Int32 | Addend::Float32) { 4 } else { 8 };
    if fields.iter().all(|field| field.1 == fields[0].1) && fields.len() * size(fields[0].1) == step {
        (step, fields) = (size(fields[0].1), &fields[..1]);
    }
    for &(offset, addend) in fields {
        let (to, from, count) = (total + offset as usize, partial.address + offset as usize, partial.size / step);
        // SAFETY: the field lies at that offset of each element, aligned.
        unsafe {
            match addend {
                Addend::Int32 => drain::<std::num::Wrapping<u32>>(to, from, count, step),
                Addend::Int64 => drain::<std::num::Wrapping<u64>>(to, from, count, step),
                Addend::Float32 => drain::<f32>(to, from, count, step),
                Addend::Float64 => drain::<f64>(to, from, count, step),
            }
        }
    }
}

/// # Safety
///
/// Both addresses start `count` aligned values of `T`, `step` bytes apart, that nothing else is using.
unsafe fn drain<T: Add<Output = T> + Copy + Default + PartialEq>(to: usize, from: usize, count: usize, step: usize) {
    let add = |offset: usize| {
        // SAFETY: the caller's promise.
        let (total, part) = unsafe { (&mut *((to + offset) as *mut T), &mut *((from + offset) as *mut T)) };
        let part = std::mem::take(part);
        // Adding nothing must not change the bits of a NaN or of -0.
        *total = if part == T::default() { *total } else { *total + part };
    };
    // With a constant step the loop is vectorised.
    if step == size_of::<T>() {
        (0..count).for_each(|index| add(index * size_of::<T>()));
    } else {
        (0..count).for_each(|index| add(index * step));
    }
}
