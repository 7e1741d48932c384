//! Combines all the elements: first those of each tile, and then the tiles' totals.

use std::fmt;

use umbel_lang::{Recording, prelude::*};
use umbel_runtime::{Buffer, Device, Result, Stream, raw};

use crate::{
    Operator,
    item::Storage,
    operator::Monoid,
    pass::{Pass, record, require},
    tiles::{MOST_TILES, Shape, fold, warp_id, warps},
};

/// Writes the total of each of the first `tiles` tiles.
pub(crate) fn total_tiles(monoid: &Monoid, shape: Shape) -> Result<Recording> {
    let kernel = kernel_fn!(block_size = shape.block, |len: UInt, tile_len: UInt, tiles: UInt| {
        let (input, totals) = (monoid.ty.row(Storage::Buffer("input")), monoid.ty.row(Storage::Buffer("totals")));
        for tile in (warp_id()..tiles).step_by(warps()) {
            let start = tile * tile_len;
            let total = fold(monoid, &input, start, tile_len.min(len - start), shape.batch);
            if lane_id() == 0 {
                totals.set(tile, &total);
            }
        }
    });
    record("total_tiles", kernel)
}

/// A [`Reduce`] of any layout.
pub struct Untyped {
    shape: Shape,
    total_tiles: Pass,
    totals: raw::Buffer,
}

impl Untyped {
    /// Compiles it.
    pub fn new(device: &Device, monoid: &Monoid) -> Result<Self> {
        let shape = Shape::of(device.info(), monoid.ty.layout().size());
        let total_tiles = Pass::new(device, total_tiles(monoid, shape)?)?;
        Ok(Self { shape, total_tiles, totals: raw::Buffer::new(device, monoid.ty.layout(), MOST_TILES as usize)? })
    }

    /// Queues it.
    pub fn run(&self, stream: &Stream, input: &raw::Buffer, result: &raw::Buffer) -> Result<()> {
        require(result.len() == 1, || format!("a reduction has one result, but its buffer has {}", result.len()))?;
        let pass = |len, tile_len, tiles, from, to| {
            self.total_tiles.dispatch(stream, self.shape.threads(tiles), &[len, tile_len, tiles], &[from, to])
        };
        let len = input.len() as u32;
        let tile_len = self.shape.tile_len(len);
        if len <= tile_len {
            return pass(len, len, 1, input, result);
        }
        let tiles = len.div_ceil(tile_len);
        pass(len, tile_len, tiles, input, &self.totals)?;
        pass(tiles, tiles, 1, &self.totals, result)
    }
}

/// Combines all the elements of a buffer into one. That of an empty buffer is the operator's identity.
pub struct Reduce<T: Value> {
    untyped: Untyped,
    stream: Stream,
    result: Buffer<T>,
}

impl<T: Value> fmt::Debug for Reduce<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reduce").finish_non_exhaustive()
    }
}

impl<T: Value> Reduce<T> {
    /// Compiles it.
    pub fn new(device: &Device, operator: Operator<T>) -> Result<Self> {
        let untyped = Untyped::new(device, &operator.0)?;
        Ok(Self { untyped, stream: device.default_stream().clone(), result: device.buffer(1)? })
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), ..self }
    }

    /// Waits for the result.
    pub fn run(&mut self, input: &Buffer<T>) -> Result<T> {
        self.untyped.run(&self.stream, input.as_raw(), self.result.as_raw())?;
        Ok(self.result.to_vec()?[0])
    }

    /// Leaves the result in a buffer of one element, and does not wait.
    pub fn queue(&mut self, input: &Buffer<T>, result: &Buffer<T>) -> Result<()> {
        self.untyped.run(&self.stream, input.as_raw(), result.as_raw())
    }
}
