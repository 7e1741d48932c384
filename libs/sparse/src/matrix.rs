//! A matrix in compressed rows of blocks.

use std::{fmt, sync::Arc};

use umbel_algorithms::Precision;
use umbel_formats::require;
use umbel_runtime::{Buffer, Device, Result};

use crate::assembly::Tools;

/// The most rows or columns in a block.
pub const MAX_BLOCK: usize = 16;
/// The most rows, columns or stored numbers, so that no index in a kernel wraps.
pub const MAX_LEN: usize = 1 << 31;

/// A sparse matrix of `f32` or `f64` on a device: CSR, or with blocks larger than 1 by 1, block CSR. It is laid out as
/// SciPy's are, and each row's columns rise. A clone is a handle to the same matrix.
#[derive(Clone)]
pub struct SparseMatrix<T: Precision> {
    pub(crate) form: Form,
    pub(crate) offsets: Buffer<u32>,
    pub(crate) columns: Buffer<u32>,
    pub(crate) values: Buffer<T>,
    /// The most blocks in a row.
    pub(crate) longest_row: u32,
    /// The triplets in the order of their blocks, and where those of each block start.
    pub(crate) order: Buffer<u32>,
    pub(crate) starts: Buffer<u32>,
    /// Matrices that are made from one another share them.
    pub(crate) tools: Arc<Tools>,
}

/// The size of a matrix in blocks, and that of a block.
#[derive(Clone, Copy)]
pub struct Form {
    pub blocks: [u32; 2],
    pub block: [u32; 2],
}

impl Form {
    pub fn new(shape: [usize; 2], block: [usize; 2]) -> Result<Self> {
        let ([rows, columns], [height, width]) = (shape, block);
        require!(
            block.iter().all(|side| (1..=MAX_BLOCK).contains(side)),
            "a block has 1 to {MAX_BLOCK} rows and columns, not {height} x {width}"
        );
        require!(rows.max(columns) <= MAX_LEN, "a matrix has up to {MAX_LEN} rows and columns, not {rows} x {columns}");
        require!(
            rows % height == 0 && columns % width == 0,
            "a matrix of {rows} x {columns} does not divide into blocks of {height} x {width}"
        );
        Ok(Self {
            blocks: [rows / height, columns / width].map(|count| count as u32),
            block: block.map(|side| side as u32),
        })
    }

    /// The numbers in a block.
    pub fn area(self) -> usize {
        (self.block[0] * self.block[1]) as usize
    }
}

impl<T: Precision> SparseMatrix<T> {
    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.values.device()
    }

    /// Its rows and columns, in numbers and not in blocks.
    pub fn shape(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.form.blocks[axis] * self.form.block[axis]) as usize)
    }

    /// The rows and columns of a block.
    pub fn block(&self) -> [usize; 2] {
        self.form.block.map(|side| side as usize)
    }

    /// Where each row of blocks starts in [`columns`](Self::columns), and then their number. Do not write it.
    pub fn offsets(&self) -> &Buffer<u32> {
        &self.offsets
    }

    /// The column of each block, counted in blocks. Do not write it.
    pub fn columns(&self) -> &Buffer<u32> {
        &self.columns
    }

    /// The numbers of each block, row by row. Kernels may write them, and a tape may watch them.
    pub fn values(&self) -> &Buffer<T> {
        &self.values
    }
}

impl<T: Precision> fmt::Debug for SparseMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([rows, columns], [height, width], count) = (self.shape(), self.block(), self.columns.len());
        write!(f, "SparseMatrix({rows} x {columns} of {}, with {count} blocks of {height} x {width})", T::SCALAR)
    }
}
