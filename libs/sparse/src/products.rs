//! A matrix times a vector or a matrix, and its transpose.

use umbel_algorithms::Precision;
use umbel_formats::require;
use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Result, Tape};

use crate::{
    SparseMatrix,
    kernels::raw_buffers,
    matrix::{Form, MAX_LEN},
};

/// How many blocks of the right matrix each of the left one's meets.
#[kernel]
fn count_terms(left_columns: &[u32], right_offsets: &[u32], counts: &mut [u32]) {
    let i = dispatch_id().x;
    counts[i] = right_offsets[left_columns[i] + 1] - right_offsets[left_columns[i]];
}

#[kernel]
fn place_terms(
    starts: &[u32],
    left_rows: &[u32],
    left_columns: &[u32],
    right_offsets: &[u32],
    right_columns: &[u32],
    rows: &mut [u32],
    columns: &mut [u32],
) {
    let i = dispatch_id().x;
    for term in starts[i]..starts[i + 1] {
        rows[term] = left_rows[i];
        columns[term] = right_columns[right_offsets[left_columns[i]] + term - starts[i]];
    }
}

impl<T: Precision> SparseMatrix<T> {
    /// Queues `y = self * x`.
    pub fn multiply(&self, x: &Buffer<T>, y: &Buffer<T>) -> Result<()> {
        self.queue_multiply(None, x, y)
    }

    /// As [`multiply`](Self::multiply), on a tape.
    pub fn record_multiply(&self, tape: &mut Tape, x: &Buffer<T>, y: &Buffer<T>) -> Result<()> {
        self.queue_multiply(Some(tape), x, y)
    }

    fn queue_multiply(&self, tape: Option<&mut Tape>, x: &Buffer<T>, y: &Buffer<T>) -> Result<()> {
        let ([rows, columns], [height, width]) = (self.shape(), self.form.block);
        require!(x.len() == columns, "a matrix of {rows} x {columns} cannot multiply a vector of {}", x.len());
        require!(y.len() == rows, "a matrix of {rows} x {columns} gives a vector of {rows}, not of {}", y.len());
        require!(!x.as_raw().overlaps(y.as_raw()), "a product must not overlap the vector that it is of");
        let kernel = kernel_fn!(|offsets: &[u32], columns: &[u32], values: &[T], x: &[T], y: &mut [T]| {
            let i = dispatch_id().x;
            let mut sum = Scalar::<T>::ZERO;
            for slot in offsets[i / height]..offsets[i / height + 1] {
                for k in unroll(0..width) {
                    sum += values[(slot * height + i % height) * width + k] * x[columns[slot] * width + k];
                }
            }
            y[i] = sum;
        });
        let pass = self.tools.kernels.get("multiply", &[height, width], kernel)?;
        pass.queue(tape, rows, &[], raw_buffers![self.offsets, self.columns, self.values, x, y])
    }

    /// Its transpose, as a new matrix. It waits.
    pub fn transpose(&self) -> Result<Self> {
        let Form { blocks: [rows, columns], block: [height, width] } = self.form;
        let places = [&self.columns, &self.tools.rows(&self.offsets, self.columns.len())?];
        let turned = self.tools.pattern(Form { blocks: [columns, rows], block: [width, height] }, places)?;
        turned.sum_runs(None, &self.values, true)?;
        Ok(turned)
    }

    /// `self * right`, as a new matrix. It waits, and takes memory for every product of two blocks.
    pub fn product(&self, right: &Self) -> Result<Self> {
        let (device, kernels, len) = (self.device(), &self.tools.kernels, self.columns.len());
        let ([height, inner], [right_inner, width]) = (self.form.block, right.form.block);
        require!(self.shape()[1] == right.shape()[0] && inner == right_inner, "cannot multiply {self:?} by {right:?}");
        let form = Form { blocks: [self.form.blocks[0], right.form.blocks[1]], block: [height, width] };

        let starts = device.buffer(len + 1)?;
        kernels.get("count_terms", &[], count_terms)?.run(
            len,
            &[],
            raw_buffers![self.columns, right.offsets, starts],
        )?;
        let terms = self.tools.total(&starts)?;
        require!(terms * form.area() <= MAX_LEN, "the product of {self:?} and {right:?} has more than {MAX_LEN} terms");

        let (rows, columns) = (device.buffer(terms)?, device.buffer(terms)?);
        let left_rows = self.tools.rows(&self.offsets, len)?;
        let buffers = raw_buffers![starts, left_rows, self.columns, right.offsets, right.columns, rows, columns];
        kernels.get("place_terms", &[], place_terms)?.run(len, &[], buffers)?;

        let kernel =
            kernel_fn!(|starts: &[u32], columns: &[u32], offsets: &[u32], left: &[T], right: &[T], terms: &mut [T]| {
                let i = dispatch_id().x;
                for term in starts[i]..starts[i + 1] {
                    let other = offsets[columns[i]] + term - starts[i];
                    for at in 0..height * width {
                        let mut sum = Scalar::<T>::ZERO;
                        for k in 0..inner {
                            sum += left[(i * height + at / width) * inner + k]
                                * right[(other * inner + k) * width + at % width];
                        }
                        terms[term * (height * width) + at] = sum;
                    }
                }
            });
        let values = device.buffer(terms * form.area())?;
        let buffers = raw_buffers![starts, self.columns, right.offsets, self.values, right.values, values];
        kernels.get("multiply_terms", &[height, inner, width], kernel)?.run(len, &[], buffers)?;
        self.tools.assemble(form, [&rows, &columns], &values)
    }
}
