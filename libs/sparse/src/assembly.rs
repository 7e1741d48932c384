//! From triplets to a matrix: sort them by place, find where each place's run starts, and sum each run in order. Every
//! other way to make a matrix goes through triplets.

use std::sync::{Arc, Mutex};

use umbel_algorithms::{Operator, Precision, Scan, SortByKey};
use umbel_formats::require;
use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Device, Result, Tape};

use crate::{
    SparseMatrix,
    kernels::{Kernels, lock, raw_buffers},
    matrix::{Form, MAX_LEN},
};

const NONE: u32 = u32::MAX;

pub struct Tools {
    pub kernels: Kernels,
    sort: Mutex<Option<SortByKey<u64, u32>>>,
    scan: Mutex<Scan<u32>>,
}

/// The rows and the columns of some blocks.
pub type Places<'a> = [&'a Buffer<u32>; 2];

#[kernel]
fn make_keys(
    row_count: UInt,
    column_count: UInt,
    shift: UInt,
    rows: &[u32],
    columns: &[u32],
    keys: &mut [u64],
    order: &mut [u32],
    first_bad: &mut [u32],
) {
    let i = dispatch_id().x;
    if (rows[i] >= row_count) | (columns[i] >= column_count) {
        first_bad[0].fetch_min(i);
    }
    keys[i] = (rows[i] as u64) << shift | columns[i] as u64;
    order[i] = i;
}

#[kernel]
fn mark_runs(keys: &[u64], marks: &mut [u32]) {
    let i = dispatch_id().x;
    marks[i] = ((i == 0) | (keys[i] != keys[i.max(1) - 1])) as u32;
}

/// `ranks` has the number of runs that start before each key.
#[kernel]
fn place_runs(shift: UInt, keys: &[u64], ranks: &[u32], columns: &mut [u32], starts: &mut [u32]) {
    let i = dispatch_id().x;
    if i == keys.len() {
        starts[ranks[i]] = i;
    } else if ranks[i + 1] > ranks[i] {
        starts[ranks[i]] = i;
        columns[ranks[i]] = keys[i] as u32 & ((UInt::ONE << shift) - 1);
    }
}

/// The first index for which `is_past` holds, as it does for all later ones; or else `len`.
#[callable]
fn bisect(len: UInt, is_past: &dyn Fn(UInt) -> Bool) -> UInt {
    let mut low = UInt::ZERO;
    let mut high = len;
    while low < high {
        let middle = low + (high - low) / 2;
        if is_past(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}

#[kernel]
fn find_offsets(shift: UInt, keys: &[u64], ranks: &[u32], offsets: &mut [u32]) {
    let row = dispatch_id().x;
    offsets[row] = ranks[bisect(keys.len(), &|i: UInt| (keys[i] >> shift) as u32 >= row)];
}

/// Finds the longest row, and the first that ends before it starts.
#[kernel]
fn measure_rows(offsets: &[u32], longest: &mut [u32], first_bad: &mut [u32]) {
    let row = dispatch_id().x;
    if offsets[row + 1] < offsets[row] {
        first_bad[0].fetch_min(row);
    }
    let most = warp_max(offsets[row + 1] - offsets[row]);
    if warp_elect() {
        longest[0].fetch_max(most);
    }
}

#[kernel]
fn find_rows(offsets: &[u32], rows: &mut [u32]) {
    let i = dispatch_id().x;
    rows[i] = bisect(offsets.len(), &|row: UInt| offsets[row] > i) - 1;
}

impl Tools {
    fn new(device: &Device) -> Result<Arc<Self>> {
        // The counts of a product may be too many for a `u32`.
        let scan = Scan::new(device, Operator::new(0u32, |a, b| a.saturating_add(b)).commutative())?;
        Ok(Arc::new(Self { kernels: Kernels::new(device), sort: Mutex::default(), scan: scan.into() }))
    }

    /// Turns counts, with one more at the end, into where each starts. It waits for their sum.
    pub fn total(&self, counts: &Buffer<u32>) -> Result<usize> {
        lock(&self.scan).exclusive(counts, counts)?;
        Ok(counts.slice(counts.len() - 1..)?.to_vec()?[0] as usize)
    }

    fn sort(&self, keys: &Buffer<u64>, order: &Buffer<u32>, bits: u32) -> Result<()> {
        let mut kept = lock(&self.sort);
        let sort = kept.take().map_or_else(|| SortByKey::new(&self.kernels.device), Ok)?;
        kept.insert(sort.with_bits(bits)).run(keys, order)
    }

    /// The most blocks in a row. It refuses offsets that fall.
    fn longest_row(&self, offsets: &Buffer<u32>) -> Result<u32> {
        let (longest, first_bad) = (offsets.device().buffer(1)?, offsets.device().buffer_from(&[NONE])?);
        let measure = self.kernels.get("measure_rows", &[], measure_rows)?;
        measure.run(offsets.len() - 1, &[], raw_buffers![offsets, longest, first_bad])?;
        let row = first_bad.to_vec()?[0];
        require!(row == NONE, "the offsets must not fall, but row {row} ends before it starts");
        Ok(longest.to_vec()?[0])
    }

    /// The row of each block.
    pub fn rows(&self, offsets: &Buffer<u32>, count: usize) -> Result<Buffer<u32>> {
        let rows = offsets.device().buffer(count)?;
        self.kernels.get("find_rows", &[], find_rows)?.run(count, &[], raw_buffers![offsets, rows])?;
        Ok(rows)
    }

    /// A matrix of zeros at these places.
    pub fn pattern<T: Precision>(self: &Arc<Self>, form: Form, [rows, columns]: Places<'_>) -> Result<SparseMatrix<T>> {
        let (kernels, device, len) = (&self.kernels, &self.kernels.device, rows.len());
        require!(columns.len() == len, "the triplets have {len} rows but {} columns", columns.len());
        require!(
            len * form.area() <= MAX_LEN,
            "a matrix is made of up to {MAX_LEN} numbers, not {}",
            len * form.area()
        );
        let [row_count, column_count] = form.blocks;
        let [row_bits, shift] = form.blocks.map(|count| count.next_power_of_two().ilog2());

        let (keys, order, first_bad) = (device.buffer(len)?, device.buffer(len)?, device.buffer_from(&[NONE])?);
        let (words, buffers) = ([row_count, column_count, shift], raw_buffers![rows, columns, keys, order, first_bad]);
        kernels.get("make_keys", &[], make_keys)?.run(len, &words, buffers)?;
        let bad = first_bad.to_vec()?[0];
        if bad != NONE {
            let at = |indices: &Buffer<u32>| indices.slice(bad as usize..=bad as usize)?.to_vec().map(|one| one[0]);
            let (row, column, unit) = (at(rows)?, at(columns)?, if form.area() > 1 { " of blocks" } else { "" });
            return Err(umbel_formats::invalid(format!(
                "entry {bad} is at row {row} and column {column}, but the matrix has {row_count} rows and {column_count} columns{unit}"
            )));
        }
        self.sort(&keys, &order, (row_bits + shift).max(1))?;

        let ranks = device.buffer(len + 1)?;
        kernels.get("mark_runs", &[], mark_runs)?.run(len, &[], raw_buffers![keys, ranks])?;
        let count = self.total(&ranks)?;
        let (columns, starts, offsets) =
            (device.buffer(count)?, device.buffer(count + 1)?, device.buffer(row_count as usize + 1)?);
        kernels.get("place_runs", &[], place_runs)?.run(
            len + 1,
            &[shift],
            raw_buffers![keys, ranks, columns, starts],
        )?;
        kernels.get("find_offsets", &[], find_offsets)?.run(
            offsets.len(),
            &[shift],
            raw_buffers![keys, ranks, offsets],
        )?;
        let (longest_row, values) = (self.longest_row(&offsets)?, device.buffer(count * form.area())?);
        Ok(SparseMatrix { form, offsets, columns, values, longest_row, order, starts, tools: self.clone() })
    }

    pub fn assemble<T: Precision>(
        self: &Arc<Self>,
        form: Form,
        places: Places<'_>,
        values: &Buffer<T>,
    ) -> Result<SparseMatrix<T>> {
        let matrix = self.pattern(form, places)?;
        matrix.refill(values)?;
        Ok(matrix)
    }
}

impl<T: Precision> SparseMatrix<T> {
    /// A matrix of `shape` with a block at each row and column, which are counted in blocks. `values` has the blocks one
    /// after another, each row by row. Blocks at one place are summed, in their order. It waits.
    pub fn from_triplets(
        shape: [usize; 2],
        block: [usize; 2],
        rows: &Buffer<u32>,
        columns: &Buffer<u32>,
        values: &Buffer<T>,
    ) -> Result<Self> {
        Tools::new(values.device())?.assemble(Form::new(shape, block)?, [rows, columns], values)
    }

    /// A copy of a matrix in compressed rows, whose columns may be in any order and may repeat. It waits.
    pub fn from_csr(
        shape: [usize; 2],
        block: [usize; 2],
        offsets: &Buffer<u32>,
        columns: &Buffer<u32>,
        values: &Buffer<T>,
    ) -> Result<Self> {
        let (form, tools) = (Form::new(shape, block)?, Tools::new(values.device())?);
        let (rows, count) = (form.blocks[0] as usize, columns.len());
        require!(offsets.len() == rows + 1, "{rows} rows need {} offsets, not {}", rows + 1, offsets.len());
        let (first, last) = (offsets.slice(..1)?.to_vec()?[0], offsets.slice(rows..)?.to_vec()?[0]);
        require!(
            first == 0 && last as usize == count,
            "the offsets must go from 0 to {count}, not from {first} to {last}"
        );
        tools.longest_row(offsets)?;
        tools.assemble(form, [&tools.rows(offsets, count)?, columns], values)
    }

    /// Another matrix of the same shape and blocks, from other triplets. It compiles nothing again.
    pub fn reassemble(&self, rows: &Buffer<u32>, columns: &Buffer<u32>, values: &Buffer<T>) -> Result<Self> {
        self.tools.assemble(self.form, [rows, columns], values)
    }

    /// Queues setting its values from new ones for the triplets that it was made of. It sorts nothing and does not wait.
    pub fn refill(&self, values: &Buffer<T>) -> Result<()> {
        self.sum_runs(None, values, false)
    }

    /// As [`refill`](Self::refill), on a tape.
    pub fn record_refill(&self, tape: &mut Tape, values: &Buffer<T>) -> Result<()> {
        self.sum_runs(Some(tape), values, false)
    }

    /// `is_turned` says that `given` has each block column by column.
    pub(crate) fn sum_runs(&self, tape: Option<&mut Tape>, given: &Buffer<T>, is_turned: bool) -> Result<()> {
        let ([height, width], count, len) = (self.form.block, self.order.len(), given.len());
        let needed = count * self.form.area();
        require!(len == needed, "{count} entries of {height} x {width} need {needed} values, not {len}");
        require!(!given.as_raw().overlaps(self.values.as_raw()), "a matrix cannot be refilled from its own values");
        let kernel = kernel_fn!(|order: &[u32], starts: &[u32], given: &[T], values: &mut [T]| {
            let i = dispatch_id().x;
            let (slot, within) = (i / (height * width), i % (height * width));
            let within = select(is_turned, within % width * height + within / width, within);
            let mut sum = Scalar::<T>::ZERO;
            for k in starts[slot]..starts[slot + 1] {
                sum += given[order[k] * (height * width) + within];
            }
            values[i] = sum;
        });
        let pass = self.tools.kernels.get("sum_runs", &[height, width, is_turned.into()], kernel)?;
        pass.queue(tape, self.values.len(), &[], raw_buffers![self.order, self.starts, given, self.values])
    }
}
