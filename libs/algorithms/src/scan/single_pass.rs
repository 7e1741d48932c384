//! A scan for CPUs that takes each element from memory once. Each core claims tiles in rising order, and totals its
//! next tile while it scans the one that is now in its cache. It publishes the totals for the other cores. A core that
//! misses one works it out itself, so none depends on another making progress.
//!
//! Atomics are relaxed, so a total must travel in the same words as its flag. That limits this to scalars.

use umbel_lang::{Recording, prelude::*};
use umbel_runtime::{
    Device, Result, Stream,
    raw::{self, ir},
};

use super::Running;
use crate::{
    item::{Item, Storage, Variable},
    operator::{Monoid, Total},
    pass::{Pass, at_least, record},
    tiles::{Shape, Spot, walk},
};

/// A shorter input stays in the cache anyway.
pub(super) const SHORTEST: u32 = 1 << 19;
/// Two tiles fit a core's own cache.
const TILE_BYTES: u32 = 1 << 17;
/// How often a core looks for a total before it gives up.
const PATIENCE: u32 = 256;
const PUBLISHED: u64 = 1 << 32;

/// How a scalar becomes bits, and comes back.
#[derive(Clone, Copy)]
struct Bits {
    of: fn(&Item) -> ULong,
    back: fn(ULong) -> Item,
}

impl Bits {
    fn of_type(ty: ir::Scalar) -> Option<Self> {
        fn integer<T: Integer>() -> Bits {
            Bits { of: |item| item.typed::<Scalar<T>>().cast(), back: |bits| Item::new(bits.cast::<T>()) }
        }
        fn float<T: Real>() -> Bits {
            Bits {
                of: |item| item.typed::<Scalar<T>>().to_bits().cast(),
                back: |bits| Item::new(Scalar::<T>::from_bits(bits.cast::<T::Unsigned>())),
            }
        }
        Some(match ty {
            ir::Scalar::U32 => integer::<u32>(),
            ir::Scalar::I32 => integer::<i32>(),
            ir::Scalar::U64 => integer::<u64>(),
            ir::Scalar::I64 => integer::<i64>(),
            ir::Scalar::F32 => float::<f32>(),
            ir::Scalar::F64 => float::<f64>(),
            _ => return None,
        })
    }
}

#[callable]
fn claim(board: &[u64]) -> UInt {
    let mut tile = 0u64;
    if lane_id() == 0 {
        tile = board[0].fetch_add(1u64);
    }
    warp_first(tile) as u32
}

#[callable]
fn publish(board: &[u64], tile: UInt, bits: ULong) {
    if lane_id() == 0 {
        board[2 * tile + 1].swap(bits | PUBLISHED);
        board[2 * tile + 2].swap(bits >> 32 | PUBLISHED);
    }
}

/// Whether a tile's total has been published, and its bits.
#[callable]
fn look_up(board: &[u64], tile: UInt) -> (Bool, ULong) {
    let mut halves = ULong2::ZERO;
    if lane_id() == 0 {
        for _ in 0..PATIENCE {
            halves = ulong2(board[2 * tile + 1].fetch_or(0u64), board[2 * tile + 2].fetch_or(0u64));
            if halves.min_element() != 0 {
                break;
            }
        }
    }
    let halves = warp_first(halves);
    (halves.min_element() != 0, halves.x & (PUBLISHED - 1) | halves.y << 32)
}

/// `board` starts as zeros. It has the number of tiles that are claimed, and then two words for each.
fn scan_once(monoid: &Monoid, shape: Shape, bits: Bits, tile_len: u32, inclusive: bool) -> Result<Recording> {
    let (ty, rounds) = (&monoid.ty, tile_len / shape.block);
    // A core fetches several runs of memory at once faster than one.
    let runs = if monoid.commutes { 4u32 } else { 1 };
    let totalled = |round: UInt| round % runs * (tile_len / runs) + round / runs * shape.block + lane_id();
    let kernel = kernel_fn!(block_size = shape.block, |len: UInt, tiles: UInt, board: &mut [u64]| {
        let [input, output] = ["input", "output"].map(|name| ty.row(Storage::Buffer(name)));
        // The combination of the first `known` tiles. Totals always join it in order, so floats round the same way.
        let before = Variable::new(ty, &monoid.identity);
        let (mut known, mut tile) = (0u32, claim(board));
        // Only the last tile can be short, and its total is not needed.
        let total_of = |tile: UInt| {
            let total = Total::new(monoid);
            for round in 0..rounds {
                total.add(&input.get(tile * tile_len + totalled(round)));
            }
            total.get()
        };
        if tile + 1 < tiles {
            publish(board, tile, (bits.of)(&total_of(tile)));
        }
        while tile < tiles {
            for earlier in known..tile {
                let (found, mut total) = look_up(board, earlier);
                if !found {
                    total = (bits.of)(&total_of(earlier));
                    publish(board, earlier, total);
                }
                before.set(&monoid.combine(&before.get(), &(bits.back)(total)));
            }
            let (next, next_total, start) = (claim(board), Total::new(monoid), tile * tile_len);
            let ahead = select(next + 1 < tiles, next * tile_len, start);
            let carry = Variable::new(ty, &before.get());
            let running = Running { monoid, input: &input, output: &output, inclusive: inclusive.into(), carry };
            if tile + 1 < tiles {
                for round in 0..rounds {
                    next_total.add(&input.get(ahead + totalled(round)));
                    running.scan(vec![Spot { index: start + round * shape.block + lane_id(), inside: Bool::ONE }]);
                }
            } else {
                walk(start, len - start, 1, &|spots: Vec<Spot>| running.scan(spots));
            }
            if next + 1 < tiles {
                publish(board, next, (bits.of)(&next_total.get()));
            }
            known = tile;
            tile = next;
        }
    });
    record("scan_once", kernel)
}

pub(super) struct SinglePass {
    shape: Shape,
    tile_len: u32,
    /// Exclusive and inclusive. Each is compiled for its first long input.
    kernels: [(Recording, Option<Pass>); 2],
    board: raw::Buffer,
}

impl SinglePass {
    /// `None` unless it suits the device and the type.
    pub fn new(device: &Device, monoid: &Monoid, shape: Shape) -> Result<Option<Self>> {
        let ir::Layout::Scalar(ty) = monoid.ty.layout() else { return Ok(None) };
        let Some(bits) = Bits::of_type(ty).filter(|_| shape.on_cpu) else { return Ok(None) };
        let (tile_len, board) = (TILE_BYTES / ty.size(), raw::Buffer::new(device, u64::layout(), 0)?);
        let kernel = |inclusive| scan_once(monoid, shape, bits, tile_len, inclusive).map(|recording| (recording, None));
        Ok(Some(Self { shape, tile_len, kernels: [kernel(false)?, kernel(true)?], board }))
    }

    pub fn run(&mut self, stream: &Stream, input: &raw::Buffer, output: &raw::Buffer, inclusive: bool) -> Result<()> {
        let (device, len) = (self.board.device().clone(), input.len() as u32);
        let pass = match &mut self.kernels[usize::from(inclusive)] {
            (_, Some(pass)) => pass,
            (recording, none) => none.insert(Pass::new(&device, recording.clone())?),
        };
        let tiles = len.div_ceil(self.tile_len);
        let board = at_least(&mut self.board, 2 * tiles as usize + 1)?;
        board.fill(stream, &[0; 8])?;
        let threads = self.shape.threads(device.info().processors.unwrap_or(1));
        pass.dispatch(stream, threads, &[len, tiles], &[&board, input, output])
    }
}
