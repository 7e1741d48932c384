//! Counts elements by bin.

use std::{fmt, marker::PhantomData};

use umbel_lang::{Recording, prelude::*};
use umbel_runtime::{Buffer, Device, DeviceKind, Result, Stream, raw};

use crate::{
    item::{Item, ItemType, Storage, type_of},
    pass::{Overlap, Pass, overlap, record, require},
};

/// On a GPU a block counts this many of the bins in shared memory.
const SHARED_BINS: u32 = 2048;
const BLOCK: u32 = 256;
const ELEMENTS_PER_THREAD: u32 = 32;

type Bin<'a> = &'a dyn Fn(&Item, UInt) -> UInt;

/// The `cpu` device gives each core bins of its own anyway.
fn count_directly(ty: &ItemType, bin: Bin<'_>) -> Result<Recording> {
    let kernel = kernel_fn!(|_len: UInt, bins: &mut [u32]| {
        let input = ty.row(Storage::Buffer("input"));
        let chosen = bin(&input.get(dispatch_id().x), bins.len());
        if chosen < bins.len() {
            bins[chosen].fetch_add(1);
        }
    });
    record("histogram", kernel)
}

fn count_in_blocks(ty: &ItemType, bin: Bin<'_>) -> Result<Recording> {
    let kernel = kernel_fn!(block_size = BLOCK, |len: UInt, bins: &mut [u32]| {
        let (input, near) = (ty.row(Storage::Buffer("input")), shared::<u32>(SHARED_BINS as usize));
        for index in (dispatch_id().x..len).step_by(dispatch_size().x) {
            let chosen = bin(&input.get(index), bins.len());
            if chosen < bins.len().min(SHARED_BINS) {
                near[chosen].fetch_add(1);
            } else if chosen < bins.len() {
                bins[chosen].fetch_add(1);
            }
        }
        barrier();
        for index in (thread_id().x..bins.len().min(SHARED_BINS)).step_by(BLOCK) {
            if near[index] != 0 {
                bins[index].fetch_add(near[index]);
            }
        }
    });
    record("histogram", kernel)
}

/// A [`Histogram`] of any layout.
pub struct Untyped {
    on_cpu: bool,
    count: Pass,
}

impl Untyped {
    /// Compiles it.
    pub fn new(device: &Device, ty: &ItemType, bin: Bin<'_>) -> Result<Self> {
        let on_cpu = device.info().kind == DeviceKind::Cpu;
        let kernel = if on_cpu { count_directly(ty, bin) } else { count_in_blocks(ty, bin) };
        Ok(Self { on_cpu, count: Pass::new(device, kernel?)? })
    }

    /// Queues it.
    pub fn run(&self, stream: &Stream, input: &raw::Buffer, bins: &raw::Buffer) -> Result<()> {
        require(overlap(input, bins) == Overlap::None, || "a histogram's bins must not overlap its input".into())?;
        bins.fill(stream, &[0; 4])?;
        let len = input.len() as u32;
        let threads = if self.on_cpu { len } else { len.div_ceil(ELEMENTS_PER_THREAD).next_multiple_of(BLOCK) };
        self.count.dispatch(stream, threads, &[len], &[bins, input])
    }
}

/// Counts the elements that fall in each bin.
pub struct Histogram<T> {
    untyped: Untyped,
    stream: Stream,
    element: PhantomData<fn(T)>,
}

impl<T> fmt::Debug for Histogram<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Histogram").finish_non_exhaustive()
    }
}

#[doc(hidden)]
impl<T> From<Histogram<T>> for Untyped {
    fn from(histogram: Histogram<T>) -> Self {
        histogram.untyped
    }
}

impl<T: Value> Histogram<T> {
    /// Compiles it. `bin` gets an element and the number of bins, and gives the element's bin. An element whose bin
    /// lies past the last is not counted. It is traced, and may read buffers that it captures.
    pub fn new(device: &Device, bin: impl Fn(Expr<T>, UInt) -> UInt) -> Result<Self> {
        let untyped = Untyped::new(device, &type_of::<T>(), &|item, bins| bin(item.typed(), bins))?;
        Ok(Self { untyped, stream: device.default_stream().clone(), element: PhantomData })
    }

    /// Makes it use this stream in place of the default one.
    #[must_use]
    pub fn on(self, stream: &Stream) -> Self {
        Self { stream: stream.clone(), ..self }
    }

    /// Queues setting `bins` to the counts.
    pub fn run(&mut self, input: &Buffer<T>, bins: &Buffer<u32>) -> Result<()> {
        self.untyped.run(&self.stream, input.as_raw(), bins.as_raw())
    }
}

impl<T: crate::Precision> Histogram<T> {
    /// Bins of equal width from `low` to `high`. As in NumPy the last one includes `high`, and what lies outside is not
    /// counted.
    pub fn even(device: &Device, low: T, high: T) -> Result<Self> {
        let (from, to) = (low.to_f64(), high.to_f64());
        require(from < to && T::from_f64(to - from).to_f64().is_finite(), || {
            format!("a histogram's range must be finite and rising, not {from} to {to}")
        })?;
        Self::new(device, move |value, bins| {
            let bin = ((value - low) / T::from_f64(to - from) * bins.cast::<T>()).cast::<u32>();
            select(value.cmpge(low) & value.cmple(high), bin.min(bins - 1u32), u32::MAX)
        })
    }
}
