//! The sort's kernels for a CPU. A block is one warp with a long tile. One lane sorts the tile in the cache, as with a
//! counter for each digit that is less work than ranking the lanes of a vector. Then all the lanes copy out the runs.

use std::cell::RefCell;

use umbel_lang::{Recording, prelude::*};
use umbel_runtime::Result;

use super::Types;
use crate::{
    item::{Item, Row, Storage},
    pass::record,
    tiles::{Spot, walk},
};

/// The widest digit. Its counters fit the nearest cache.
pub(super) const DIGIT_BITS: u32 = 11;
const DIGITS: u32 = 1 << DIGIT_BITS;

/// The keys whose places are found before any is stored. A processor lets no load of a counter pass a store whose
/// address it does not know yet, so storing each key at once would take twice as long.
const BATCH: u32 = 8;

/// The longest tile: a power of two, so that a mask can show the compiler that a place is in range.
pub(super) fn capacity(types: &Types) -> u32 {
    const BYTES: u32 = 1 << 19;
    let each = types.key.layout().size() + types.value.as_ref().map_or(0, |value| value.layout().size());
    1 << (BYTES / each).max(2 * BATCH).ilog2()
}

pub(super) fn count(types: &Types, warp: u32) -> Result<Recording> {
    let kernel =
        kernel_fn!(block_size = warp, |len: UInt, tile_len: UInt, shift: UInt, mask: UInt, counts: &mut [u32]| {
            let keys = types.key.row(Storage::Buffer("keys"));
            let (tile, tiles) = (block_id().x, dispatch_size().x / warp);
            let (start, mask) = (tile * tile_len, mask & (DIGITS - 1));
            let seen = shared::<u32>(DIGITS as usize);
            walk(start, tile_len.min(len - start), 1, &|spots: Vec<Spot>| {
                for spot in spots {
                    if spot.inside {
                        seen[types.digit(&keys.get(spot.index), shift, mask)].fetch_add(1);
                    }
                }
            });
            barrier();
            for digit in (lane_id()..mask + 1).step_by(warp) {
                counts[digit * tiles + tile] = seen[digit];
            }
        });
    record("count_digits", kernel)
}

#[callable]
fn take_place(next: &mut [u32], digit: UInt) -> UInt {
    let place = next[digit];
    next[digit] = place + 1;
    place
}

/// The last round of a long run overlaps the one before, as a store from only some lanes is slow.
#[callable]
fn copy_run(from: &Row, first: UInt, to: &Row, place: UInt, len: UInt) {
    if len >= warp_size() {
        for round in 0..len.div_ceil(warp_size()) {
            let offset = (round * warp_size()).min(len - warp_size()) + lane_id();
            to.set(place + offset, &from.get(first + offset));
        }
    } else if lane_id() == 0 {
        for offset in 0..len {
            to.set(place + offset, &from.get(first + offset));
        }
    }
}

pub(super) fn scatter(types: &Types, warp: u32) -> Result<Recording> {
    let capacity = capacity(types);
    let kernel = kernel_fn!(block_size = warp, |len: UInt,
                                                tile_len: UInt,
                                                shift: UInt,
                                                mask: UInt,
                                                counts: &[u32],
                                                places: &[u32]| {
        let (keys, values) = types.rows();
        let (tile, tiles) = (block_id().x, dispatch_size().x / warp);
        let (start, mask) = (tile * tile_len, mask & (DIGITS - 1));
        let own = tile_len.min(len - start);
        let sorted_keys = types.key.row(Storage::Shared(capacity as usize));
        let sorted_values = types.value.as_ref().map(|value| value.row(Storage::Shared(capacity as usize)));
        let values = values.as_ref().zip(sorted_values.as_ref());
        let put = |index: UInt, key: &Item, place: UInt| {
            sorted_keys.set(place & (capacity - 1), key);
            if let Some((values, sorted)) = values {
                sorted.set(place & (capacity - 1), &values.from.get(index));
            }
        };

        // For each digit, its next place in the sorted tile, and its first in the output.
        let (mut next, mut targets) = (shared::<u32>(DIGITS as usize), shared::<u32>(DIGITS as usize));
        if lane_id() == 0 {
            let mut first = 0u32;
            for digit in 0..mask + 1 {
                next[digit] = first;
                targets[digit] = places[digit * tiles + tile];
                first += counts[digit * tiles + tile];
            }
        }
        for round in 0..own / warp {
            let first = start + round * warp;
            let loaded = keys.from.get(first + lane_id());
            for batch in (0..warp).collect::<Vec<_>>().chunks(BATCH as usize) {
                let held: Vec<Item> = batch.iter().map(|&lane| types.key.shuffle(&loaded, lane.into())).collect();
                if lane_id() == 0 {
                    let mut taken: Vec<UInt> = Vec::new();
                    for key in &held {
                        let place = take_place(&mut next, types.digit(key, shift, mask));
                        taken.push(place);
                    }
                    for ((&lane, key), place) in batch.iter().zip(&held).zip(taken) {
                        put(first + lane, key, place);
                    }
                }
            }
        }
        if lane_id() == 0 {
            for index in start + own / warp * warp..start + own {
                let key = keys.from.get(index);
                let place = take_place(&mut next, types.digit(&key, shift, mask));
                put(index, &key, place);
            }
        }
        barrier();

        let mut first = 0u32;
        for digit in 0..mask + 1 {
            let (end, place) = (next[digit], targets[digit]);
            copy_run(&sorted_keys, first, &keys.to, place, end - first);
            if let Some((values, sorted)) = values {
                copy_run(sorted, first, &values.to, place, end - first);
            }
            first = end;
        }
    });
    record("scatter_digits", kernel)
}

/// Shows `visit` the indices of `len` elements from `first`, which is a multiple of [`BATCH`], a few at a time.
#[callable]
fn in_batches(first: UInt, len: UInt, capacity: u32, visit: &dyn Fn(Vec<UInt>)) {
    for round in 0..len / BATCH {
        let start = (first + round * BATCH) & (capacity - BATCH);
        visit((0..BATCH).map(|k| start | k).collect());
    }
    for rest in len / BATCH * BATCH..len {
        visit(vec![first + rest]);
    }
}

/// Sorts each of `parts` parts by its low `bits`, unless it is longer than half the capacity. The halves of shared
/// memory take turns to hold it. Each part but the first starts where every `stride`th of `places` says.
pub(super) fn finish(types: &Types, warp: u32) -> Result<Recording> {
    let capacity = capacity(types);
    let kernel = kernel_fn!(block_size = warp, |len: UInt, parts: UInt, stride: UInt, bits: UInt, places: &[u32]| {
        let (keys, values) = types.rows();
        let held_keys = types.key.row(Storage::Shared(capacity as usize));
        let held_values = types.value.as_ref().map(|value| value.row(Storage::Shared(capacity as usize)));
        let columns: Vec<_> = [(&keys, &held_keys)].into_iter().chain(values.iter().zip(&held_values)).collect();
        let next = RefCell::new(shared::<u32>(DIGITS as usize));
        for part in (block_id().x..parts).step_by(dispatch_size().x / warp) {
            let start = if part == 0 { 0u32 } else { places[part * stride] };
            let own = (if part + 1 == parts { len } else { places[(part + 1) * stride] }) - start;
            if own == 0 || own > capacity / 2 {
                continue;
            }
            for &(ends, held) in &columns {
                copy_run(&ends.from, start, held, UInt::ZERO, own);
            }
            barrier();
            // A short part would spend its time on the counters of a wide digit.
            let digits = bits.div_ceil((32 - own.leading_zeros()).clamp(5u32, DIGIT_BITS + 2) - 2);
            if lane_id() == 0 {
                for digit in 0..digits {
                    let (shift, end) = (bits * digit / digits, bits * (digit + 1) / digits);
                    let mask = ((1u32 << (end - shift)) - 1) & (DIGITS - 1);
                    let (from, to) = (digit % 2 * (capacity / 2), (digit + 1) % 2 * (capacity / 2));
                    let take = |key: &Item| take_place(&mut next.borrow_mut(), types.digit(key, shift, mask));
                    clear(&mut next.borrow_mut(), mask + 1);
                    in_batches(from, own, capacity, &|indices: Vec<UInt>| {
                        for index in indices {
                            take(&held_keys.get(index));
                        }
                    });
                    accumulate(&mut next.borrow_mut(), mask + 1, to);
                    in_batches(from, own, capacity, &|indices: Vec<UInt>| {
                        let keys: Vec<Item> = indices.iter().map(|&index| held_keys.get(index)).collect();
                        let taken: Vec<UInt> = keys.iter().map(|key| take(key) & (capacity - 1)).collect();
                        for ((index, key), place) in indices.into_iter().zip(keys).zip(taken) {
                            held_keys.set(place, &key);
                            if let Some(held) = &held_values {
                                held.set(place, &held.get(index));
                            }
                        }
                    });
                }
            }
            barrier();
            for &(ends, held) in &columns {
                copy_run(held, digits % 2 * (capacity / 2), &ends.to, start, own);
            }
            barrier();
        }
    });
    record("finish_parts", kernel)
}

#[callable]
fn clear(counters: &mut [u32], len: UInt) {
    for index in 0..len {
        counters[index] = 0;
    }
}

/// Turns counts into the places where each digit starts.
#[callable]
fn accumulate(counters: &mut [u32], len: UInt, first: UInt) {
    let mut place = first;
    for index in 0..len {
        let count = counters[index];
        counters[index] = place;
        place += count;
    }
}
