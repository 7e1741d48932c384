//! How reduce, scan and compaction divide their input: into tiles, each of which one warp walks in order. Warps share
//! nothing and never wait for each other, so this needs no barrier and works at any warp size.

use umbel_lang::prelude::*;
use umbel_runtime::{DeviceInfo, DeviceKind};

use crate::{
    item::{Item, Row},
    operator::{Monoid, Total},
};

/// The most tiles that one dispatch has.
pub(crate) const MOST_TILES: u32 = 8192;

/// A tile's length is a multiple of this, and so of the elements in one round of [`walk`].
pub(crate) const TILE_STEP: u32 = 512;

/// What suits a device.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub on_cpu: bool,
    pub block: u32,
    /// The elements that each lane loads before it uses the first. It hides a GPU's latency.
    pub batch: u32,
    warp: u32,
}

impl Shape {
    pub fn of(device: &DeviceInfo, element_size: u32) -> Self {
        let warp = device.warp_size;
        match device.kind {
            DeviceKind::Cpu => Self { on_cpu: true, block: warp, batch: 1, warp },
            _ => Self { warp, ..Self::gpu(element_size) },
        }
    }

    pub fn gpu(element_size: u32) -> Self {
        Self { on_cpu: false, block: 128, batch: if element_size <= 8 { 4 } else { 1 }, warp: 32 }
    }

    /// A warp may combine the totals of all earlier tiles, so a tile is longer than the tiles are many.
    pub fn tile_len(self, len: u32) -> u32 {
        let least = if self.on_cpu { 16 * TILE_STEP } else { TILE_STEP };
        (2 * len.isqrt()).max(len.div_ceil(MOST_TILES)).max(least).next_multiple_of(TILE_STEP)
    }

    pub fn threads(self, tiles: u32) -> u32 {
        (tiles * self.warp).next_multiple_of(self.block)
    }
}

/// This warp's index in the dispatch. It takes that tile, and every [`warps`]th after it.
pub(crate) fn warp_id() -> UInt {
    warp_first(dispatch_id().x / warp_size())
}

/// The warps in the dispatch. A graphics API may choose another warp size than the host expects.
pub(crate) fn warps() -> UInt {
    dispatch_size().x / warp_size()
}

/// One lane's element. Past the end it is the first again, so that it can always be loaded.
#[derive(Clone, Copy, DeviceValue)]
pub(crate) struct Spot {
    pub index: UInt,
    pub inside: Bool,
}

/// Shows the whole warp `len` elements from `start`, in order: up to `batch` for each lane at a time.
#[callable]
pub(crate) fn walk(start: UInt, len: UInt, batch: u32, visit: &dyn Fn(Vec<Spot>)) {
    let step = warp_size() * batch;
    let rounds = len / step;
    for round in 0..rounds {
        let first = start + round * step + lane_id();
        visit((0..batch).map(|k| Spot { index: first + warp_size() * k, inside: Bool::ONE }).collect());
    }
    for done in (rounds * step..len).step_by(warp_size()) {
        let inside = lane_id() < len - done;
        visit(vec![Spot { index: start + select(inside, done + lane_id(), 0u32), inside }]);
    }
}

/// The elements at these spots, with the identity past the end.
pub(crate) fn load_all(monoid: &Monoid, row: &Row, spots: &[Spot], offset: UInt) -> Vec<Item> {
    spots.iter().map(|spot| monoid.or_identity(spot.inside, &row.get(spot.index + offset))).collect()
}

/// Combines `len` elements from `start`. Every lane gets the result.
pub(crate) fn fold(monoid: &Monoid, row: &Row, start: UInt, len: UInt, batch: u32) -> Item {
    let total = Total::new(monoid);
    walk(start, len, batch, &|spots| load_all(monoid, row, &spots, UInt::ZERO).iter().for_each(|item| total.add(item)));
    total.get()
}
