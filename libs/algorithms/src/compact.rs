//! Keeps some elements. One dispatch counts those of each tile, and the next moves them.

use std::{fmt, marker::PhantomData};

use umbel_lang::{Recording, prelude::*};
use umbel_runtime::{Buffer, Device, Result, Stream, raw};

use crate::{
    item::{Item, ItemType, Storage, Variable, type_of},
    pass::{Overlap, Pass, overlap, record, require},
    tiles::{MOST_TILES, Shape, Spot, walk, warp_id, warps},
};

type Keep<'a> = &'a dyn Fn(&Item, UInt) -> Bool;

fn count_tiles(ty: &ItemType, keep: Keep<'_>, shape: Shape) -> Result<Recording> {
    let kernel = kernel_fn!(block_size = shape.block, |len: UInt, tile_len: UInt, tiles: UInt| {
        let (input, counts) = (ty.row(Storage::Buffer("input")), type_of::<u32>().row(Storage::Buffer("counts")));
        for tile in (warp_id()..tiles).step_by(warps()) {
            let start = tile * tile_len;
            let count = Variable::new(&type_of::<u32>(), &Item::new(UInt::ZERO));
            walk(start, tile_len.min(len - start), shape.batch, &|spots: Vec<Spot>| {
                for spot in spots {
                    let kept = spot.inside & keep(&input.get(spot.index), spot.index);
                    count.set(&Item::new(count.get().typed::<UInt>() + kept.cast::<u32>()));
                }
            });
            let total = warp_sum(count.get().typed::<UInt>());
            if lane_id() == 0 {
                counts.set(tile, &Item::new(total));
            }
        }
    });
    record("count_kept", kernel)
}

fn move_tiles(ty: &ItemType, keep: Keep<'_>, shape: Shape) -> Result<Recording> {
    let kernel =
        kernel_fn!(block_size = shape.block, |len: UInt,
                                              tile_len: UInt,
                                              tiles: UInt,
                                              room: UInt,
                                              counts: &[u32],
                                              total: &mut [u32]| {
            let [input, output] = ["input", "output"].map(|name| ty.row(Storage::Buffer(name)));
            for tile in (warp_id()..tiles).step_by(warps()) {
                let mut before = 0u32;
                for earlier in (lane_id()..tile).step_by(warp_size()) {
                    before += counts[earlier];
                }
                let placed = Variable::new(&type_of::<u32>(), &Item::new(warp_sum(before)));
                let start = tile * tile_len;
                walk(start, tile_len.min(len - start), shape.batch, &|spots: Vec<Spot>| {
                    let items: Vec<Item> = spots.iter().map(|spot| input.get(spot.index)).collect();
                    for (spot, item) in spots.into_iter().zip(items) {
                        let kept = (spot.inside & keep(&item, spot.index)).cast::<u32>();
                        let place = placed.get().typed::<UInt>() + warp_prefix_sum(kept);
                        if kept != 0 && place < room {
                            output.set(place, &item);
                        }
                        placed.set(&Item::new(warp_shuffle(place + kept, warp_size() - 1)));
                    }
                });
                if lane_id() == 0 && tile + 1 == tiles {
                    total[0] = placed.get().typed::<UInt>();
                }
            }
        });
    record("move_kept", kernel)
}

/// A [`Compact`] of any layout.
pub struct Untyped {
    shape: Shape,
    count_tiles: Pass,
    move_tiles: Pass,
    counts: raw::Buffer,
    count: Buffer<u32>,
}

impl Untyped {
    /// Compiles it.
    pub fn new(device: &Device, ty: &ItemType, keep: Keep<'_>) -> Result<Self> {
        let shape = Shape::of(device.info(), ty.layout().size());
        let kernels = [count_tiles(ty, keep, shape)?, move_tiles(ty, keep, shape)?];
        let [count_tiles, move_tiles] = Pass::all(device, kernels)?;
        Ok(Self {
            shape,
            count_tiles,
            move_tiles,
            counts: raw::Buffer::new(device, u32::layout(), MOST_TILES as usize)?,
            count: device.buffer(1)?,
        })
    }

    /// Waits, and gives the number that passed.
    pub fn run(&self, stream: &Stream, input: &raw::Buffer, output: &raw::Buffer) -> Result<usize> {
        self.queue(stream, input, output, self.count.as_raw())?;
        let count = self.count.to_vec()?[0] as usize;
        require(count <= output.len(), || format!("{count} elements passed, but the output holds {}", output.len()))?;
        Ok(count)
    }

    /// Leaves that number in `count`.
    pub fn queue(&self, stream: &Stream, input: &raw::Buffer, output: &raw::Buffer, count: &raw::Buffer) -> Result<()> {
        require(count.len() == 1, || format!("a compaction has one count, but its buffer has {}", count.len()))?;
        require(overlap(input, output) == Overlap::None, || "a compaction's output must not overlap its input".into())?;
        let len = input.len() as u32;
        let tile_len = self.shape.tile_len(len);
        let tiles = len.div_ceil(tile_len).max(1);
        let threads = self.shape.threads(tiles - 1);
        self.count_tiles.dispatch(stream, threads, &[len, tile_len, tiles - 1], &[input, &self.counts])?;
        let words = [len, tile_len, tiles, output.len() as u32];
        self.move_tiles.dispatch(stream, self.shape.threads(tiles), &words, &[&self.counts, count, input, output])
    }
}

/// Copies the elements that pass a test to the start of another buffer, in their order.
pub struct Compact<T> {
    untyped: Untyped,
    stream: Stream,
    element: PhantomData<fn(T)>,
}

impl<T> fmt::Debug for Compact<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compact").finish_non_exhaustive()
    }
}

impl<T: Value> Compact<T> {
    /// Compiles it. `keep` gets an element and its index. It is traced, and may read buffers that it captures.
    pub fn new(device: &Device, keep: impl Fn(Expr<T>, UInt) -> Bool) -> Result<Self> {
        let untyped = Untyped::new(device, &type_of::<T>(), &|item, index| keep(item.typed(), index))?;
        Ok(Self { untyped, stream: device.default_stream().clone(), element: PhantomData })
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), ..self }
    }

    /// Waits, and gives the number of elements that passed. It is an error if `output` has too little room for them.
    pub fn run(&mut self, input: &Buffer<T>, output: &Buffer<T>) -> Result<usize> {
        self.untyped.run(&self.stream, input.as_raw(), output.as_raw())
    }

    /// Leaves that number in a buffer of one element, and does not wait. It counts those that do not fit, too.
    pub fn queue(&mut self, input: &Buffer<T>, output: &Buffer<T>, count: &Buffer<u32>) -> Result<()> {
        self.untyped.queue(&self.stream, input.as_raw(), output.as_raw(), count.as_raw())
    }
}
