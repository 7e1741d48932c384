//! The sort's kernels for a GPU. A block sorts its tile in shared memory first, so that it writes runs and not single
//! keys. Threads rank their keys through masks in shared memory, which works at any warp size.

use umbel_lang::{Recording, prelude::*};
use umbel_runtime::Result;

use super::Types;
use crate::{item::Storage, pass::record};

pub(super) const DIGIT_BITS: u32 = 8;
const DIGITS: u32 = 1 << DIGIT_BITS;
/// Each thread also looks after the digit that is its index.
pub(super) const THREADS: u32 = DIGITS;
/// The words in a mask with a bit for each thread.
const WORDS: u32 = THREADS / 32;
/// The digits whose counts are summed together, as the upper level of their scan.
const GROUP: u32 = 16;

pub(super) fn capacity(types: &Types, shared_size: u32) -> u32 {
    let fixed = 4 * (DIGITS * (WORDS + 2) + DIGITS / GROUP + 1);
    let each = types.key.layout().size() + if types.value.is_some() { 4 } else { 0 };
    (shared_size.saturating_sub(fixed) / each / THREADS).clamp(1, 16) * THREADS
}

pub(super) fn count(types: &Types) -> Result<Recording> {
    let kernel =
        kernel_fn!(block_size = THREADS, |len: UInt, tile_len: UInt, shift: UInt, mask: UInt, counts: &mut [u32]| {
            let keys = types.key.row(Storage::Buffer("keys"));
            let (thread, tile, tiles) = (thread_id().x, block_id().x, dispatch_size().x / THREADS);
            let (start, mask) = (tile * tile_len, mask & (DIGITS - 1));
            let seen = shared::<u32>(DIGITS as usize);
            for offset in (thread..tile_len.min(len - start)).step_by(THREADS) {
                seen[types.digit(&keys.get(start + offset), shift, mask)].fetch_add(1);
            }
            barrier();
            counts[thread * tiles + tile] = seen[thread];
        });
    record("count_digits", kernel)
}

/// The sum of `count` over the block's lower threads.
#[callable]
fn sum_below(count: UInt, room: &mut [u32]) -> UInt {
    let (thread, groups) = (thread_id().x, shared::<u32>((DIGITS / GROUP) as usize));
    room[thread] = count;
    groups[thread / GROUP].fetch_add(count);
    barrier();
    let mut sum = 0u32;
    for group in 0..thread / GROUP {
        sum += groups[group];
    }
    for lower in thread / GROUP * GROUP..thread {
        sum += room[lower];
    }
    barrier();
    sum
}

pub(super) fn scatter(types: &Types, capacity: u32) -> Result<Recording> {
    let kernel = kernel_fn!(block_size = THREADS, |len: UInt,
                                                   tile_len: UInt,
                                                   shift: UInt,
                                                   mask: UInt,
                                                   counts: &[u32],
                                                   places: &[u32]| {
        let (keys, values) = types.rows();
        let (thread, tile, tiles) = (thread_id().x, block_id().x, dispatch_size().x / THREADS);
        let (start, mask) = (tile * tile_len, mask & (DIGITS - 1));
        let own = tile_len.min(len - start);

        // For each digit: its next place in the sorted tile, and how far that is from its place in the output.
        let mut next = shared::<u32>(DIGITS as usize);
        let mut distances = shared::<u32>(DIGITS as usize);
        let first = sum_below(counts[thread * tiles + tile], &mut next);
        next[thread] = first;
        distances[thread] = places[thread * tiles + tile] - first;

        let sorted = types.key.row(Storage::Shared(capacity as usize));
        let mut sources = shared::<u32>(if values.is_some() { capacity as usize } else { 1usize });
        let mut holders = shared::<u32>((WORDS * DIGITS) as usize);
        let (own_word, own_bit) = (thread / 32, 1u32 << (thread % 32));
        for round in 0..own.div_ceil(THREADS) {
            let offset = round * THREADS + thread;
            let key = keys.from.get(start + offset.min(own - 1));
            let digit = types.digit(&key, shift, mask);
            if offset < own {
                holders[own_word * DIGITS + digit].fetch_or(own_bit);
            }
            barrier();
            if offset < own {
                let mut place = next[digit] + (holders[own_word * DIGITS + digit] & (own_bit - 1)).count_ones();
                for word in 0..own_word {
                    place += holders[word * DIGITS + digit].count_ones();
                }
                sorted.set(place, &key);
                if values.is_some() {
                    sources[place] = start + offset;
                }
            }
            barrier();
            for word in 0..WORDS {
                next[thread] += holders[word * DIGITS + thread].count_ones();
                holders[word * DIGITS + thread] = 0;
            }
            barrier();
        }

        for offset in (thread..own).step_by(THREADS) {
            let key = sorted.get(offset);
            let place = distances[types.digit(&key, shift, mask)] + offset;
            keys.to.set(place, &key);
            if let Some(values) = &values {
                values.to.set(place, &values.from.get(sources[offset]));
            }
        }
    });
    record("scatter_digits", kernel)
}
