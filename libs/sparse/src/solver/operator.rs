//! What a solver solves for: a matrix, or the user's own kernels.

use std::{fmt, sync::Arc};

use umbel_algorithms::Precision;
use umbel_formats::{invalid, require};
use umbel_runtime::{Buffer, Result, Tape};

use super::Method;
use crate::{SparseMatrix, matrix::MAX_LEN};

pub type Apply<T> = Arc<dyn Fn(&Buffer<T>, &Buffer<T>) -> Result<()> + Send + Sync>;
type Record<T> = Arc<dyn Fn(&mut Tape, &Buffer<T>, &Buffer<T>) -> Result<()> + Send + Sync>;

/// A square linear map. `&SparseMatrix` converts to one.
///
/// ```
/// # use {umbel_lang::prelude::*, umbel_runtime::*, umbel_sparse::*};
/// #[kernel]
/// fn ring(x: &[f32], y: &mut [f32]) {
///     let (i, n) = (dispatch_id().x, x.len());
///     y[i] = 3.0 * x[i] - x[(i + 1) % n] - x[(i + n - 1) % n];
/// }
///
/// # fn run(device: &Device, b: &Buffer<f32>, x: &Buffer<f32>) -> Result<Report> {
/// let ring = device.compile(ring)?;
/// let operator = LinearOperator::new(b.len(), move |x, y| ring.dispatch(x.len(), x, y));
/// Solver::cg(device).solve(&operator, b, x)
/// # }
/// ```
#[derive(Clone)]
pub struct LinearOperator<T: Precision> {
    pub(super) kind: Kind<T>,
    pub(super) diagonal: Option<Buffer<T>>,
    record: Option<Record<T>>,
    transposed: Option<Apply<T>>,
}

impl<T: Precision> fmt::Debug for LinearOperator<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LinearOperator").finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub enum Kind<T: Precision> {
    Matrix(Arc<SparseMatrix<T>>),
    Function(usize, Apply<T>),
}

impl<T: Precision> From<&SparseMatrix<T>> for LinearOperator<T> {
    fn from(matrix: &SparseMatrix<T>) -> Self {
        Self::of(Kind::Matrix(matrix.clone().into()))
    }
}

impl<T: Precision> From<&Self> for LinearOperator<T> {
    fn from(operator: &Self) -> Self {
        operator.clone()
    }
}

impl<T: Precision> LinearOperator<T> {
    fn of(kind: Kind<T>) -> Self {
        Self { kind, diagonal: None, record: None, transposed: None }
    }

    /// A map of vectors of `len` numbers. `apply(x, y)` queues setting all of `y` to the map of `x`.
    pub fn new(len: usize, apply: impl Fn(&Buffer<T>, &Buffer<T>) -> Result<()> + Send + Sync + 'static) -> Self {
        Self::of(Kind::Function(len, Arc::new(apply)))
    }

    /// Gives a [preconditioner](super::Preconditioner) the diagonal, or its blocks one after another and each row by row.
    #[must_use]
    pub fn with_diagonal(self, diagonal: &Buffer<T>) -> Self {
        Self { diagonal: Some(diagonal.clone()), ..self }
    }

    /// Lets a solve be differentiated. `record(tape, x, y)` does on a tape what `apply` does.
    #[must_use]
    pub fn with_tape(
        self,
        record: impl Fn(&mut Tape, &Buffer<T>, &Buffer<T>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { record: Some(Arc::new(record)), ..self }
    }

    /// Gives the transposed map, which the derivative of BiCGSTAB needs.
    #[must_use]
    pub fn with_transpose(self, apply: impl Fn(&Buffer<T>, &Buffer<T>) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { transposed: Some(Arc::new(apply)), ..self }
    }

    pub(super) fn check(&self, b: &Buffer<T>, x: &Buffer<T>) -> Result<()> {
        let [rows, columns] = match &self.kind {
            Kind::Matrix(matrix) => matrix.shape(),
            Kind::Function(len, _) => [*len; 2],
        };
        require!(rows == columns, "a solve needs a square matrix, not one of {rows} x {columns}");
        require!(rows <= MAX_LEN, "a solve has up to {MAX_LEN} unknowns, not {rows}");
        require!(b.len() == rows, "a system of {rows} equations cannot have a right side of {}", b.len());
        require!(x.len() == rows, "a system of {rows} equations cannot have a solution of {}", x.len());
        require!(!b.as_raw().overlaps(x.as_raw()), "the solution of a system must not overlap its right side");
        Ok(())
    }

    pub(super) fn check_recordable(&self, method: Method) -> Result<()> {
        let is_matrix = matches!(self.kind, Kind::Matrix(_));
        require!(is_matrix || self.record.is_some(), "a solve on a tape needs an operator that has `with_tape`");
        require!(
            is_matrix || method == Method::Cg || self.transposed.is_some(),
            "BiCGSTAB on a tape needs an operator that has `with_transpose`"
        );
        Ok(())
    }

    pub(super) fn record(&self, tape: &mut Tape, x: &Buffer<T>, y: &Buffer<T>) -> Result<()> {
        match &self.kind {
            Kind::Matrix(matrix) => matrix.record_multiply(tape, x, y),
            Kind::Function(..) => self.record.iter().try_for_each(|record| record(tape, x, y)),
        }
    }

    /// A given diagonal stays as it is, which still serves to precondition.
    pub(super) fn transpose(&self) -> Result<Self> {
        let kind = match (&self.kind, &self.transposed) {
            (Kind::Matrix(matrix), _) => Kind::Matrix(matrix.transpose()?.into()),
            (Kind::Function(len, _), Some(apply)) => Kind::Function(*len, apply.clone()),
            (Kind::Function(..), None) => return Err(invalid("the operator has no transpose")),
        };
        Ok(Self { diagonal: self.diagonal.clone(), ..Self::of(kind) })
    }
}
