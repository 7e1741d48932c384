//! A matrix laid out again for many products, as Bell and Garland's hybrid (2009). The first blocks of every row go to
//! tables in which neighbouring rows are neighbours in memory, so only the vector is gathered. The rest of a long row is
//! read where it is.

use umbel_algorithms::Precision;
use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Result, raw};

use super::{
    run::at_least,
    state::{RUNNING, Share, State, threads},
};
use crate::{
    SparseMatrix,
    kernels::{Kernels, Pass, raw_buffers},
};

/// The memory of the tables.
pub type Tables<T> = (Buffer<u32>, Buffer<T>);

pub struct Packed<'a, T: Precision> {
    matrix: &'a SparseMatrix<T>,
    tables: Tables<T>,
    /// The blocks of each row in the tables, and the distance from one to the next.
    width: u32,
    stride: u32,
    product: Pass,
}

/// Shorter rows are filled with zeros.
#[kernel]
fn pack<T: Precision>(
    area: UInt,
    width: UInt,
    stride: UInt,
    offsets: &[u32],
    columns: &[u32],
    values: &[T],
    packed_columns: &mut [u32],
    packed_values: &mut [T],
) {
    let row = dispatch_id().x;
    let (start, len) = (offsets[row], offsets[row + 1] - offsets[row]);
    let mut column = UInt::ZERO;
    for k in 0..width {
        if k < len {
            column = columns[start + k];
        }
        packed_columns[k * stride + row] = column;
        for at in 0..area {
            let value = if k < len { values[(start + k) * area + at] } else { Scalar::<T>::ZERO };
            packed_values[(k * area + at) * stride + row] = value;
        }
    }
}

/// Adds a block times part of `x` to `sums`. The block's numbers lie `step` apart.
#[callable]
fn add_block<T: Precision>(
    block: &[u32; 2],
    sums: &mut [T],
    values: &[T],
    first: UInt,
    step: UInt,
    x: &[T],
    column: UInt,
) {
    let [height, width] = *block;
    for across in unroll(0..width) {
        let factor = x[column * width + across];
        for down in unroll(0..height) {
            sums[down] = values[first + step * (down * width + across)].mul_add(factor, sums[down]);
        }
    }
}

impl<'a, T: Precision> Packed<'a, T> {
    pub fn new(kernels: &Kernels, matrix: &'a SparseMatrix<T>, scratch: &mut Tables<T>) -> Result<Self> {
        let (block, area, rows) = (matrix.form.block, matrix.form.area() as u32, matrix.form.blocks[0]);
        let usual = (1.25 * matrix.columns.len() as f64 / f64::from(rows)).round() as u32;
        // An odd number of cache lines keeps the tables' rows out of each other's sets.
        let stride = (rows.div_ceil(16) | 1) * 16;
        let width = matrix.longest_row.min(usual).min(u32::MAX / stride / area);
        let len = width as usize * stride as usize;
        let tables = (at_least(&mut scratch.0, len)?, at_least(&mut scratch.1, len * area as usize)?);
        let buffers = raw_buffers![matrix.offsets, matrix.columns, matrix.values, tables.0, tables.1];
        kernels.get("pack", &[], pack::<T>)?.run(rows as usize, &[area, width, stride], buffers)?;

        let has_long_rows = matrix.longest_row > width;
        let kernel = kernel_fn!(|width: UInt,
                                 stride: UInt,
                                 states: &[State<T>],
                                 partials: &mut [[T; 2]],
                                 x: &[T],
                                 y: &mut [T],
                                 other: &[T],
                                 packed_columns: &[u32],
                                 packed_values: &[T],
                                 offsets: &[u32],
                                 columns: &[u32],
                                 values: &[T]| {
            if states[0].status != RUNNING {
                return;
            }
            let rows = offsets.len() - 1;
            let (share, mut sums) = (Share::of(rows), local::<T>(block[0usize] as usize));
            let mut dots = Vector2::<T>::ZERO;
            for round in 0..share.rounds {
                let row = share.element(round);
                if row < rows {
                    for k in 0..width {
                        let column = packed_columns[k * stride + row];
                        add_block(&block, &mut sums, packed_values, k * area * stride + row, stride, x, column);
                    }
                    if has_long_rows {
                        for slot in offsets[row] + width..offsets[row + 1] {
                            add_block(&block, &mut sums, values, slot * area, 1u32, x, columns[slot]);
                        }
                    }
                    for down in unroll(0..block[0usize]) {
                        let (i, sum) = (row * block[0usize] + down, sums[down]);
                        dots += Vector2::<T>::new(other[i], sum) * sum;
                        y[i] = sum;
                        sums[down] = Scalar::<T>::ZERO;
                    }
                }
            }
            share.publish(partials, dots);
        });
        let product = kernels.get("product", &[block[0], block[1], has_long_rows.into()], kernel)?;
        Ok(Self { matrix, tables, width, stride, product })
    }

    /// The buffers are the state, the partial sums, `x`, `y` and one more vector. While the solve runs, it sets `y` to the
    /// product with `x`, and sums `y` with that vector and with itself.
    pub fn multiply(&self, buffers: &[&raw::Buffer; 5]) -> Result<()> {
        let Self { matrix, tables, .. } = self;
        let own: &[_] = raw_buffers![tables.0, tables.1, matrix.offsets, matrix.columns, matrix.values];
        let threads = threads(matrix.device(), matrix.form.blocks[0] as usize);
        self.product.run(threads, &[self.width, self.stride], &[buffers, own].concat())
    }
}
