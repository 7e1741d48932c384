//! A radix sort. To sort by one digit it counts the keys of every tile, scans the counts, and moves each tile's elements
//! to their places in order. `blocks` and `serial` have the kernels for GPUs and for CPUs.
//!
//! A GPU does that for each digit from the lowest up. A CPU has too little bandwidth, so it splits by the highest digit
//! until a part fits the cache, and one core finishes that part there.

mod blocks;
mod serial;

use std::{fmt, marker::PhantomData, ops::Range};

use umbel_lang::prelude::*;
use umbel_runtime::{
    Buffer, Device, DeviceKind, Result, Stream,
    raw::{self, ir},
};

use crate::{
    Operator,
    item::{Item, ItemType, Row, Storage, type_of},
    pass::{Overlap, Pass, at_least, overlap, require},
    scan,
};

/// What is sorted.
struct Types {
    key: ItemType,
    /// Shifts a key right, as an unsigned integer that has the keys' order.
    shift_key: fn(&Item, UInt) -> UInt,
    value: Option<ItemType>,
}

impl Types {
    fn digit(&self, key: &Item, shift: UInt, mask: UInt) -> UInt {
        (self.shift_key)(key, shift) & mask
    }

    /// Adds the parameters of a kernel that moves elements: where keys come from and go, and then any values.
    fn rows(&self) -> (Ends, Option<Ends>) {
        let ends =
            |ty: &ItemType, from, to| Ends { from: ty.row(Storage::Buffer(from)), to: ty.row(Storage::Buffer(to)) };
        (ends(&self.key, "keys", "moved_keys"), self.value.as_ref().map(|value| ends(value, "values", "moved_values")))
    }
}

struct Ends {
    from: Row,
    to: Row,
}

fn shift_key<K: Number>(key: &Item, shift: UInt) -> UInt {
    /// Flipping the sign puts negative numbers first. Negative floats also count the other way.
    fn in_order<U: Integer>(bits: Scalar<U>, ty: ir::Scalar) -> Scalar<U> {
        let sign = Scalar::<U>::ONE << (ty.bits() - 1);
        match ty {
            _ if ty.is_float() => bits ^ ((bits >> (ty.bits() - 1)).wrapping_neg() | sign),
            _ if ty.is_signed() => bits ^ sign,
            _ => bits,
        }
    }
    let (key, ty) = (key.typed::<Scalar<K>>(), K::SCALAR);
    match ty {
        ir::Scalar::F16 => in_order(key.cast::<f16>().to_bits().cast::<u32>(), ty) >> shift,
        ir::Scalar::F32 => in_order(key.cast::<f32>().to_bits(), ty) >> shift,
        ir::Scalar::F64 => (in_order(key.cast::<f64>().to_bits(), ty) >> shift).cast(),
        ir::Scalar::I64 | ir::Scalar::U64 => (in_order(key.cast::<u64>(), ty) >> shift).cast(),
        _ => in_order(key.cast::<u32>(), ty) >> shift,
    }
}

/// The keys, and then any values.
type Columns = Vec<raw::Buffer>;

/// Where each column comes from and goes, as [`Types::rows`] has them.
fn moves<'a>(from: &'a Columns, to: &'a Columns) -> impl Iterator<Item = &'a raw::Buffer> {
    from.iter().zip(to).flat_map(|(from, to)| [from, to])
}

/// One digit of some keys, once it is counted.
struct Counted {
    words: [u32; 4],
    tiles: u32,
    /// For each digit and then each tile, how many keys there are and where they go.
    counts: raw::Buffer,
    places: raw::Buffer,
}

/// A [`Sort`], or a [`SortByKey`] with values of any layout.
pub struct Untyped {
    /// Where it runs.
    pub stream: Stream,
    /// The low bits of a key that it compares.
    pub bits: u32,
    block: u32,
    /// The longest tile that the kernels have room for.
    capacity: u32,
    count: Pass,
    scan: scan::Untyped,
    scatter: Pass,
    /// On a CPU, what sorts the parts that fit the cache.
    finish: Option<Pass>,
    counts: raw::Buffer,
    places: raw::Buffer,
    spares: Columns,
}

impl Untyped {
    /// Compiles it.
    pub fn new<K: Number>(device: &Device, value: Option<ItemType>) -> Result<Self> {
        Self::of(device, &Types { key: type_of::<K>(), shift_key: shift_key::<K>, value })
    }

    fn of(device: &Device, types: &Types) -> Result<Self> {
        let (info, warp) = (device.info(), device.info().warp_size);
        let (block, capacity, count, scatter, finish) = if info.kind == DeviceKind::Cpu {
            let finish = Pass::new(device, serial::finish(types, warp)?)?;
            (warp, serial::capacity(types), serial::count(types, warp)?, serial::scatter(types, warp)?, Some(finish))
        } else {
            let capacity = blocks::capacity(types, info.limits.shared_size);
            (blocks::THREADS, capacity, blocks::count(types)?, blocks::scatter(types, capacity)?, None)
        };
        let empty = |ty: &ItemType| raw::Buffer::new(device, ty.layout(), 0);
        let [count, scatter] = Pass::all(device, [count, scatter])?;
        Ok(Self {
            stream: device.default_stream().clone(),
            bits: 8 * types.key.layout().size(),
            block,
            capacity,
            count,
            scan: scan::Untyped::new(device, &Operator::<u32>::sum().0)?,
            scatter,
            finish,
            counts: empty(&type_of::<u32>())?,
            places: empty(&type_of::<u32>())?,
            spares: [&types.key].into_iter().chain(&types.value).map(empty).collect::<Result<_>>()?,
        })
    }

    /// Sorts the keys, and any values.
    pub fn run(&mut self, columns: Columns) -> Result<()> {
        let len = columns[0].len();
        if let [keys, values] = &columns[..] {
            require(values.len() == len, || format!("cannot sort {} values by {len} keys", values.len()))?;
            require(overlap(keys, values) == Overlap::None, || "a sort's keys and values must not overlap".into())?;
        }
        let spares = self.spares.iter_mut().map(|spare| at_least(spare, len)).collect::<Result<_>>()?;
        match self.finish {
            Some(_) => self.sort_downwards(&columns, &spares, self.bits),
            None => self.sort_upwards(&columns, &spares),
        }
    }

    /// Counts the digit that has these bits. The kernels make room for `digits` values of it.
    fn count(&mut self, keys: &raw::Buffer, bits: Range<u32>, digits: u32, tile_len: u32) -> Result<Counted> {
        let words = [keys.len() as u32, tile_len, bits.start, (1 << bits.len()) - 1];
        let tiles = words[0].div_ceil(tile_len);
        let counts = at_least(&mut self.counts, tiles as usize * digits as usize)?;
        let places = at_least(&mut self.places, counts.len())?;
        self.count.dispatch(&self.stream, tiles * self.block, &words, &[&counts, keys])?;
        self.scan.run(&self.stream, &counts, &places, false)?;
        Ok(Counted { words, tiles, counts, places })
    }

    fn scatter(&self, counted: &Counted, from: &Columns, to: &Columns) -> Result<()> {
        let buffers: Vec<_> = [&counted.counts, &counted.places].into_iter().chain(moves(from, to)).collect();
        self.scatter.dispatch(&self.stream, counted.tiles * self.block, &counted.words, &buffers)
    }

    fn copy(&self, from: &Columns, to: &Columns) -> Result<()> {
        from.iter().zip(to).try_for_each(|(from, to)| to.copy_from(&self.stream, from))
    }

    fn sort_upwards(&mut self, columns: &Columns, spares: &Columns) -> Result<()> {
        let (mut from, mut to) = (columns, spares);
        for low in (0..self.bits).step_by(blocks::DIGIT_BITS as usize) {
            let bits = low..self.bits.min(low + blocks::DIGIT_BITS);
            let counted = self.count(&from[0], bits, 1 << blocks::DIGIT_BITS, self.capacity)?;
            self.scatter(&counted, from, to)?;
            (from, to) = (to, from);
        }
        // After an even number of digits this is a copy to itself, which does nothing.
        self.copy(from, columns)
    }

    /// Sorts by the low `bits`.
    fn sort_downwards(&mut self, columns: &Columns, spares: &Columns, bits: u32) -> Result<()> {
        let (len, cores) = (columns[0].len() as u32, self.counts.device().info().processors.unwrap_or(1));
        let largest_part = self.capacity / 2;
        let finish = |this: &Self, places: &raw::Buffer, [parts, stride, bits]: [u32; 3], from, to| {
            let buffers: Vec<_> = [places].into_iter().chain(moves(from, to)).collect();
            let (finish, threads) = (this.finish.as_ref().expect("a CPU has it"), parts.min(8 * cores) * this.block);
            finish.dispatch(&this.stream, threads, &[len, parts, stride, bits], &buffers)
        };
        if bits == 0 || len < 2 {
            return Ok(());
        }
        if len <= largest_part {
            finish(self, &self.places, [1, 0, bits], columns, spares)?;
            return self.copy(spares, columns);
        }
        let width = ((len / largest_part).ilog2() + 4).min(serial::DIGIT_BITS).min(bits);
        let (low, tile_len) = (bits - width, len.div_ceil(4 * cores).clamp(self.capacity / 8 + 1, self.capacity));
        let counted = self.count(&columns[0], low..bits, 1 << width, tile_len)?;
        let places = counted.places.to_bytes()?;
        let starts = places.as_chunks().0.iter().step_by(counted.tiles as usize).map(|word| u32::from_le_bytes(*word));
        let starts: Vec<_> = starts.chain([len]).collect();
        if starts.iter().all(|&start| start == 0 || start == len) {
            return self.sort_downwards(columns, spares, low);
        }
        self.scatter(&counted, columns, spares)?;
        finish(self, &counted.places, [1 << width, counted.tiles, low], spares, columns)?;
        for part in starts.windows(2).filter(|part| part[1] - part[0] > largest_part) {
            let cut = |whole: &Columns| -> Result<Columns> {
                whole.iter().map(|column| column.slice(part[0] as usize..part[1] as usize)).collect()
            };
            let (columns, spares) = (cut(columns)?, cut(spares)?);
            self.sort_downwards(&spares, &columns, low)?;
            self.copy(&spares, &columns)?;
        }
        Ok(())
    }
}

/// Sorts numbers in rising order. Floats go as by `total_cmp`: -0 before 0, and a NaN at the end that its sign says.
pub struct Sort<K>(Untyped, PhantomData<fn(K)>);

impl<K> fmt::Debug for Sort<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sort").finish_non_exhaustive()
    }
}

impl<K: Number> Sort<K> {
    /// Compiles it.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self(Untyped::new::<K>(device, None)?, PhantomData))
    }

    /// Queues a sort in place. On a CPU it waits for some of the work, unless the keys fit the cache.
    pub fn run(&mut self, keys: &Buffer<K>) -> Result<()> {
        self.0.run(vec![keys.as_raw().clone()])
    }
}

/// Sorts keys as [`Sort`] does, and moves a value with each. Equal keys keep their order.
pub struct SortByKey<K, V>(Untyped, PhantomData<fn(K, V)>);

impl<K, V> fmt::Debug for SortByKey<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SortByKey").finish_non_exhaustive()
    }
}

impl<K: Number, V: Value> SortByKey<K, V> {
    /// Compiles it.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self(Untyped::new::<K>(device, Some(type_of::<V>()))?, PhantomData))
    }

    /// Queues a sort of both in place. On a CPU it waits for some of the work, unless they fit the cache.
    pub fn run(&mut self, keys: &Buffer<K>, values: &Buffer<V>) -> Result<()> {
        self.0.run(vec![keys.as_raw().clone(), values.as_raw().clone()])
    }
}

macro_rules! options {
    ($($sort:ident<K $(, $value:ident)?>)*) => {$(
        impl<K: Number $(, $value: Value)?> $sort<K $(, $value)?> {
            /// Makes it use this stream in place of the default one.
            #[must_use]
            pub fn on(mut self, stream: &Stream) -> Self {
                self.0.stream = stream.clone();
                self
            }
        }

        impl<K: Integer<Unsigned = K> $(, $value: Value)?> $sort<K $(, $value)?> {
            /// Makes it compare only this many of each key's low bits. Fewer bits take fewer passes.
            #[must_use]
            pub fn with_bits(mut self, bits: u32) -> Self {
                self.0.bits = bits.min(K::SCALAR.bits());
                self
            }
        }
    )*};
}

options!(Sort<K> SortByKey<K, V>);
