//! Running combinations. One dispatch totals the tiles. In the next, each warp combines the totals before its tile and
//! then scans the tile with shuffles. That reads the input twice, which `single_pass` avoids on a CPU.

mod single_pass;

use std::{fmt, marker::PhantomData};

use umbel_lang::{Recording, prelude::*};
use umbel_runtime::{Buffer, Device, Result, SavedKernel, Stream, raw};

use self::single_pass::SinglePass;
use crate::{
    Operator,
    item::{Item, Row, Storage, Variable},
    operator::Monoid,
    pass::{Overlap, Pass, overlap, record, require},
    reduce::total_tiles,
    tiles::{MOST_TILES, Shape, Spot, fold, load_all, walk, warp_id, warps},
};

/// One warp's scan of consecutive elements.
struct Running<'a> {
    monoid: &'a Monoid,
    input: &'a Row,
    output: &'a Row,
    inclusive: Bool,
    carry: Variable,
}

#[callable]
impl Running<'_> {
    fn scan(&self, spots: Vec<Spot>) {
        let monoid = self.monoid;
        let items: Vec<Item> = load_all(monoid, self.input, &spots, UInt::ZERO);
        for (spot, item) in spots.into_iter().zip(items) {
            let (earlier, within) = (self.carry.get(), monoid.scan_warp(&item));
            let own = monoid.ty.select(self.inclusive, &within, &monoid.shift_up(&within));
            if spot.inside {
                self.output.set(spot.index, &monoid.combine(&earlier, &own));
            }
            self.carry.set(&monoid.combine(&earlier, &monoid.last_lane(&within)));
        }
    }
}

fn scan_tiles(monoid: &Monoid, shape: Shape) -> Result<Recording> {
    let ty = &monoid.ty;
    let kernel = kernel_fn!(block_size = shape.block, |len: UInt, tile_len: UInt, tiles: UInt, inclusive: UInt| {
        let [input, output, totals] = ["input", "output", "totals"].map(|name| ty.row(Storage::Buffer(name)));
        for tile in (warp_id()..tiles).step_by(warps()) {
            let carry = Variable::new(ty, &fold(monoid, &totals, UInt::ZERO, tile, shape.batch));
            let running = Running { monoid, input: &input, output: &output, inclusive: inclusive != 0, carry };
            let start = tile * tile_len;
            walk(start, tile_len.min(len - start), shape.batch, &|spots: Vec<Spot>| running.scan(spots));
        }
    });
    record("scan_tiles", kernel)
}

/// A [`Scan`] of any layout.
pub struct Untyped {
    shape: Shape,
    total_tiles: Pass,
    scan_tiles: Pass,
    totals: raw::Buffer,
    single_pass: Option<SinglePass>,
}

impl Untyped {
    /// Compiles it.
    pub fn new(device: &Device, monoid: &Monoid) -> Result<Self> {
        let shape = Shape::of(device.info(), monoid.ty.layout().size());
        let [scan_tiles, total_tiles] = Pass::all(device, [scan_tiles(monoid, shape)?, total_tiles(monoid, shape)?])?;
        Ok(Self {
            shape,
            total_tiles,
            scan_tiles,
            totals: raw::Buffer::new(device, monoid.ty.layout(), MOST_TILES as usize)?,
            single_pass: SinglePass::new(device, monoid, shape)?,
        })
    }

    /// The two kernels that a GPU runs.
    pub fn kernels(monoid: &Monoid) -> Result<Vec<SavedKernel>> {
        let shape = Shape::gpu(monoid.ty.layout().size());
        let recordings = [total_tiles(monoid, shape)?, scan_tiles(monoid, shape)?];
        recordings.into_iter().map(|recording| SavedKernel::from_raw(recording.kernel)).collect()
    }

    /// Queues it.
    pub fn run(&mut self, stream: &Stream, input: &raw::Buffer, output: &raw::Buffer, inclusive: bool) -> Result<()> {
        let (len, overlap) = (input.len() as u32, overlap(input, output));
        require(input.len() == output.len(), || format!("cannot scan {len} elements into {}", output.len()))?;
        require(overlap != Overlap::Partial, || {
            "a scan's output may be its input, but the two must not partly overlap".into()
        })?;
        if let Some(single_pass) = &mut self.single_pass
            && overlap == Overlap::None
            && len >= single_pass::SHORTEST
        {
            return single_pass.run(stream, input, output, inclusive);
        }
        let tile_len = self.shape.tile_len(len);
        let tiles = len.div_ceil(tile_len);
        // The last tile's total is not needed, so one tile takes one dispatch.
        let totalled = tiles.saturating_sub(1);
        let threads = self.shape.threads(totalled);
        self.total_tiles.dispatch(stream, threads, &[len, tile_len, totalled], &[input, &self.totals])?;
        let words = [len, tile_len, tiles, inclusive.into()];
        self.scan_tiles.dispatch(stream, self.shape.threads(tiles), &words, &[input, output, &self.totals])
    }
}

/// Gives each element the combination of those before it. The output is as long as the input, and may be the input.
pub struct Scan<T> {
    untyped: Untyped,
    stream: Stream,
    element: PhantomData<fn(T)>,
}

impl<T> fmt::Debug for Scan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").finish_non_exhaustive()
    }
}

impl<T: Value> Scan<T> {
    /// Compiles it.
    pub fn new(device: &Device, operator: Operator<T>) -> Result<Self> {
        let untyped = Untyped::new(device, &operator.0)?;
        Ok(Self { untyped, stream: device.default_stream().clone(), element: PhantomData })
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), ..self }
    }

    /// Queues a scan in which `output[i]` combines `input[..i]`, and `output[0]` is the identity.
    pub fn exclusive(&mut self, input: &Buffer<T>, output: &Buffer<T>) -> Result<()> {
        self.untyped.run(&self.stream, input.as_raw(), output.as_raw(), false)
    }

    /// Queues a scan in which `output[i]` combines `input[..=i]`.
    pub fn inclusive(&mut self, input: &Buffer<T>, output: &Buffer<T>) -> Result<()> {
        self.untyped.run(&self.stream, input.as_raw(), output.as_raw(), true)
    }

    /// The two kernels that a GPU runs, for `umbel::cuda::Export::from_saved`. It needs no device.
    pub fn kernels(operator: Operator<T>) -> Result<Vec<SavedKernel>> {
        Untyped::kernels(&operator.0)
    }
}
