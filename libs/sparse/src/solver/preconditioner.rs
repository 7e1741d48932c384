//! The inverses of the blocks on the diagonal. Those of one block lie a whole row of blocks apart, so that neighbouring
//! threads read neighbouring memory.

use umbel_algorithms::Precision;
use umbel_formats::{invalid, require};
use umbel_lang::prelude::*;
use umbel_runtime::{Buffer, Result};

use super::{LinearOperator, operator::Kind, run::at_least};
use crate::{
    kernels::{Kernels, raw_buffers},
    matrix::MAX_BLOCK,
};

/// What a solver multiplies residuals by, to need fewer iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preconditioner {
    /// Nothing.
    None,
    /// The inverse of the diagonal.
    Jacobi,
    /// The inverses of the blocks of this size on the diagonal, up to 16. It need not be the size of the matrix's own blocks.
    BlockJacobi(usize),
}

/// How the kernels of a solve take their vectors: each thread has a group of `size` numbers.
#[derive(Clone, Copy)]
pub struct Groups {
    pub size: u32,
    pub has_inverses: bool,
}

impl Groups {
    pub fn new(preconditioner: Preconditioner, len: usize) -> Result<Self> {
        let size = if let Preconditioner::BlockJacobi(size) = preconditioner { size } else { 1 };
        require!((1..=MAX_BLOCK).contains(&size), "a preconditioner's blocks have 1 to {MAX_BLOCK} rows, not {size}");
        require!(len.is_multiple_of(size), "{len} unknowns do not divide into a preconditioner's blocks of {size}");
        Ok(Self { size: size as u32, has_inverses: preconditioner != Preconditioner::None })
    }

    pub fn key(self) -> [u32; 2] {
        [self.size, self.has_inverses.into()]
    }

    /// The indices of a group's numbers.
    pub fn members(self, group: UInt) -> Vec<UInt> {
        (0..self.size).map(|k| group * self.size + k).collect()
    }

    /// The preconditioned form of a group of a vector.
    pub fn precondition<T: Precision>(self, inverses: &Slice<T>, vector: &Slice<T>, group: UInt) -> Vec<Scalar<T>> {
        let given: Vec<_> = self.members(group).into_iter().map(|i| read(vector, i)).collect();
        if !self.has_inverses {
            return given;
        }
        let count = vector.len() / self.size;
        let term =
            |row: u32, column: u32| read(inverses, count * (row * self.size + column) + group) * given[column as usize];
        (0..self.size).map(|row| (1..self.size).fold(term(row, 0), |sum, column| sum + term(row, column))).collect()
    }

    /// Works out the inverses in `scratch`, and waits.
    pub fn invert<T: Precision>(
        self,
        kernels: &Kernels,
        a: &LinearOperator<T>,
        len: usize,
        scratch: &mut Buffer<T>,
    ) -> Result<Buffer<T>> {
        let (size, device) = (self.size, &kernels.device);
        if !self.has_inverses {
            return at_least(scratch, 0);
        }
        let needed = len * size as usize;
        let (inverses, first_bad) = (at_least(scratch, needed)?, device.buffer_from(&[u32::MAX])?);
        let diagonal = match (&a.diagonal, &a.kind) {
            (Some(given), _) => given.clone(),
            (None, Kind::Matrix(matrix)) => {
                let ([height, width], diagonal) = (matrix.form.block, device.buffer::<T>(needed)?);
                let buffers = raw_buffers![matrix.offsets, matrix.columns, matrix.values, diagonal];
                kernels.get("find_diagonal", &[], find_diagonal::<T>)?.run(len, &[height, width, size], buffers)?;
                diagonal
            }
            (None, Kind::Function(..)) => {
                return Err(invalid("a preconditioner needs an operator that has `with_diagonal`"));
            }
        };
        require!(
            diagonal.len() == needed,
            "the preconditioner needs {needed} numbers of the diagonal, not {}",
            diagonal.len()
        );

        let kernel = kernel_fn!(|blocks: &[T], inverses: &mut [T], first_bad: &mut [u32]| {
            invert_block(size, blocks, inverses, first_bad);
        });
        kernels.get("invert_blocks", &[size], kernel)?.run(
            len / size as usize,
            &[],
            raw_buffers![diagonal, inverses, first_bad],
        )?;
        let bad = first_bad.to_vec()?[0];
        require!(
            bad == u32::MAX,
            "the diagonal has no finite inverse at row {}, so it cannot precondition",
            bad * size
        );
        Ok(inverses)
    }
}

#[callable]
pub fn read<T: Precision>(vector: &[T], index: UInt) -> Scalar<T> {
    vector[index]
}

/// Each thread takes one row of numbers.
#[kernel]
fn find_diagonal<T: Precision>(
    height: UInt,
    width: UInt,
    size: UInt,
    offsets: &[u32],
    columns: &[u32],
    values: &[T],
    blocks: &mut [T],
) {
    let row = dispatch_id().x;
    let (first, block_row, within) = (row - row % size, row / height, row % height);
    for slot in offsets[block_row]..offsets[block_row + 1] {
        let start = columns[slot] * width;
        for column in start.max(first)..(start + width).min(first + size) {
            blocks[row * size + column - first] = values[(slot * height + within) * width + column - start];
        }
    }
}

/// Gauss-Jordan elimination with pivoting, on the block beside the identity.
#[callable]
fn invert_block<T: Precision>(size: u32, blocks: &[T], inverses: &mut [T], first_bad: &mut [u32]) {
    let (group, width) = (dispatch_id().x, 2 * size);
    let mut both = local::<T>((size * width) as usize);
    for at in 0..size * size {
        both[at / size * width + at % size] = blocks[group * (size * size) + at];
        both[at / size * width + at % size + size] = (at / size == at % size).cast::<u32>().cast::<T>();
    }
    let mut is_sound = Bool::ONE;
    for step in 0..size {
        let mut best = step;
        for row in step + 1..size {
            best = select(both[row * width + step].abs() > both[best * width + step].abs(), row, best);
        }
        let pivot = both[best * width + step];
        is_sound &= pivot.is_finite() & pivot.recip().is_finite();
        for column in 0..width {
            let (chosen, displaced) = (both[best * width + column], both[step * width + column]);
            both[best * width + column] = displaced;
            both[step * width + column] = chosen / pivot;
        }
        for row in 0..size {
            let factor = select(row == step, Scalar::<T>::ZERO, both[row * width + step]);
            for column in 0..width {
                let above = both[step * width + column];
                both[row * width + column] -= factor * above;
            }
        }
    }
    for at in 0..size * size {
        inverses[at * dispatch_size().x + group] = both[at / size * width + at % size + size];
    }
    if !is_sound {
        first_bad[0].fetch_min(group);
    }
}
