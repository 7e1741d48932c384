//! Sparse matrices and solvers. The type of the buffers that they are given says which precision to use.

use std::{any::Any, mem, path::PathBuf, sync::Arc};

use pyo3::prelude::*;
use umbel::{
    Error, Result,
    algorithms::Precision,
    raw,
    sparse::{self, LinearOperator, Preconditioner},
};

use crate::{
    calling::call_for_library,
    device::Device,
    errors::OrRaise,
    resource::Buffer,
    tape::Tape,
    waiting::{queue, wait, wait_for_host},
};

fn typed<T: umbel::lang::Value>(buffer: &raw::Buffer) -> Result<umbel::Buffer<T>> {
    umbel::Buffer::from_raw(buffer.clone())
}

fn untyped<T: umbel::lang::Value>(buffer: &umbel::Buffer<T>) -> Buffer {
    Buffer(buffer.as_raw().clone())
}

fn is_double(buffer: &raw::Buffer) -> bool {
    buffer.element().size() == 8
}

/// Lets `work` have an untyped tape as a typed one.
fn as_typed<R>(device: &umbel::Device, raw: &mut raw::Tape, work: impl FnOnce(&mut umbel::Tape) -> R) -> R {
    let mut tape = umbel::Tape::new(device);
    mem::swap(tape.as_raw_mut(), raw);
    let result = work(&mut tape);
    mem::swap(tape.as_raw_mut(), raw);
    result
}

/// Holds a `sparse::SparseMatrix` of either precision.
#[pyclass(frozen, from_py_object, module = "umbel._native")]
#[derive(Clone)]
struct SparseMatrix(Arc<dyn Any + Send + Sync>);

/// Runs the same code in either precision, which it knows as `T`.
macro_rules! in_precision {
    ($is_double:expr, $body:expr) => {
        if $is_double {
            type T = f64;
            $body
        } else {
            type T = f32;
            $body
        }
    };
}

/// The same with a matrix in its own precision.
macro_rules! with_matrix {
    ($owner:expr, $matrix:ident => $body:expr) => {
        in_precision!($owner.0.is::<sparse::SparseMatrix<f64>>(), $owner.get::<T>().and_then(|$matrix| $body))
    };
}

impl SparseMatrix {
    fn of<T: Precision>(matrix: sparse::SparseMatrix<T>) -> Self {
        Self(Arc::new(matrix))
    }

    fn get<T: Precision>(&self) -> Result<&sparse::SparseMatrix<T>> {
        self.0.downcast_ref().ok_or_else(|| Error::Invalid(format!("the matrix is not of {}", T::SCALAR)))
    }

    fn wait<R: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Self) -> Result<R> + Send + 'static,
    ) -> PyResult<R> {
        let (device, this) = (with_matrix!(self, matrix => Ok(matrix.device())).or_raise()?, self.clone());
        wait(py, device.default_stream(), || work(this))
    }
}

#[pymethods]
impl SparseMatrix {
    /// `rows` has the offsets if the matrix `is_compressed`.
    #[new]
    fn new(
        py: Python<'_>,
        is_compressed: bool,
        shape: [usize; 2],
        block: [usize; 2],
        rows: &Buffer,
        columns: &Buffer,
        values: &Buffer,
    ) -> PyResult<Self> {
        let (rows, columns, given) = (rows.0.clone(), columns.0.clone(), values.0.clone());
        wait(py, values.0.device().default_stream(), move || {
            in_precision!(is_double(&given), {
                let make = if is_compressed {
                    sparse::SparseMatrix::<T>::from_csr
                } else {
                    sparse::SparseMatrix::from_triplets
                };
                make(shape, block, &typed(&rows)?, &typed(&columns)?, &typed(&given)?).map(Self::of)
            })
        })
    }

    #[staticmethod]
    fn load(py: Python<'_>, device: &Device, path: PathBuf, is_double: bool) -> PyResult<Self> {
        let on = device.0.clone();
        let load = move || in_precision!(is_double, sparse::SparseMatrix::<T>::load(&on, path).map(Self::of));
        wait(py, device.0.default_stream(), load)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.wait(py, |this| with_matrix!(this, matrix => matrix.save(path)))
    }

    /// The shape and the block.
    fn sizes(&self) -> PyResult<[(usize, usize); 2]> {
        with_matrix!(self, matrix => Ok([matrix.shape().into(), matrix.block().into()])).or_raise()
    }

    /// The offsets, the columns and the values.
    fn parts(&self) -> PyResult<[Buffer; 3]> {
        with_matrix!(self, matrix => Ok([untyped(matrix.offsets()), untyped(matrix.columns()), untyped(matrix.values())])).or_raise()
    }

    fn reassemble(&self, py: Python<'_>, rows: &Buffer, columns: &Buffer, values: &Buffer) -> PyResult<Self> {
        let (rows, columns, values) = (rows.0.clone(), columns.0.clone(), values.0.clone());
        self.wait(py, move |this| {
            with_matrix!(this, matrix => matrix.reassemble(&typed(&rows)?, &typed(&columns)?, &typed(&values)?).map(Self::of))
        })
    }

    fn refill(&self, py: Python<'_>, tape: Option<&Tape>, values: &Buffer) -> PyResult<()> {
        let values = &values.0;
        match tape {
            None => queue(py, || with_matrix!(self, matrix => matrix.refill(&typed(values)?))),
            Some(tape) => tape.with(py, |raw| {
                as_typed(
                    values.device(),
                    raw,
                    |tape| with_matrix!(self, matrix => matrix.record_refill(tape, &typed(values)?)),
                )
            }),
        }
    }

    fn multiply(&self, py: Python<'_>, tape: Option<&Tape>, x: &Buffer, y: &Buffer) -> PyResult<()> {
        let (x, y) = (&x.0, &y.0);
        match tape {
            None => queue(py, || with_matrix!(self, matrix => matrix.multiply(&typed(x)?, &typed(y)?))),
            Some(tape) => tape.with(py, |raw| {
                as_typed(
                    x.device(),
                    raw,
                    |tape| with_matrix!(self, matrix => matrix.record_multiply(tape, &typed(x)?, &typed(y)?)),
                )
            }),
        }
    }

    fn transpose(&self, py: Python<'_>) -> PyResult<Self> {
        self.wait(py, |this| with_matrix!(this, matrix => matrix.transpose().map(Self::of)))
    }

    fn product(&self, py: Python<'_>, right: Self) -> PyResult<Self> {
        self.wait(py, move |this| with_matrix!(this, matrix => matrix.product(right.get()?).map(Self::of)))
    }

    fn __repr__(&self) -> PyResult<String> {
        with_matrix!(self, matrix => Ok(format!("{matrix:?}"))).or_raise()
    }
}

#[derive(FromPyObject)]
enum Operator {
    Matrix(SparseMatrix),
    /// The length, the functions that apply it, record it and apply its transpose, and the diagonal.
    Functions(usize, Py<PyAny>, Option<Py<PyAny>>, Option<Py<PyAny>>, Option<Py<Buffer>>),
}

impl Operator {
    fn typed<T: Precision>(self) -> Result<LinearOperator<T>> {
        let (len, apply, record, transposed, diagonal) = match self {
            Self::Matrix(matrix) => return matrix.get::<T>().map(Into::into),
            Self::Functions(len, apply, record, transposed, diagonal) => (len, apply, record, transposed, diagonal),
        };
        let caller = |function: Py<PyAny>| {
            move |x: &umbel::Buffer<T>, y: &umbel::Buffer<T>| {
                call_for_library(|py| function.call1(py, (untyped(x), untyped(y))).map(drop))
            }
        };
        let mut operator = LinearOperator::new(len, caller(apply));
        if let Some(record) = record {
            operator = operator.with_tape(move |tape, x, y| {
                call_for_library(|py| {
                    Tape::lend(py, x.device(), tape.as_raw_mut(), |tape| {
                        record.call1(py, (tape, untyped(x), untyped(y))).map(drop)
                    })
                })
            });
        }
        if let Some(transposed) = transposed {
            operator = operator.with_transpose(caller(transposed));
        }
        Ok(match diagonal {
            Some(diagonal) => operator.with_diagonal(&typed(&diagonal.get().0)?),
            None => operator,
        })
    }
}

/// The tolerance, the most iterations, and the size of the preconditioner's blocks.
type Settings = (Option<f64>, u32, Option<usize>);

/// Holds a `sparse::Solver` of each precision, which costs nothing until it solves.
#[pyclass(frozen, module = "umbel._native")]
struct SparseSolver([Arc<dyn Any + Send + Sync>; 2]);

#[pymethods]
impl SparseSolver {
    #[new]
    fn new(device: &Device, is_cg: bool) -> Self {
        Self([false, true].map(|is_double| {
            in_precision!(is_double, {
                let make = if is_cg { sparse::Solver::<T>::cg } else { sparse::Solver::bicgstab };
                Arc::new(make(&device.0)) as _
            })
        }))
    }

    /// Gives the outcome's name, the iterations and the residual.
    fn solve(
        &self,
        py: Python<'_>,
        tape: Option<Py<Tape>>,
        must_converge: bool,
        settings: Settings,
        a: Operator,
        vectors: (Py<Buffer>, Py<Buffer>),
    ) -> PyResult<(String, u32, f64)> {
        let ((tolerance, max_iterations, block), (b, x)) = (settings, vectors);
        let (b, x, device) = (b.get().0.clone(), x.get().0.clone(), x.get().0.device().clone());
        let solver = self.0[usize::from(is_double(&x))].clone();
        let solve = move || {
            in_precision!(is_double(&x), {
                let mut solver = solver.downcast_ref::<sparse::Solver<T>>().expect("it has both precisions").clone();
                (solver.tolerance, solver.max_iterations) = (tolerance.unwrap_or(solver.tolerance), max_iterations);
                solver.preconditioner = block.map_or(Preconditioner::None, Preconditioner::BlockJacobi);
                let (a, b, x) = (a.typed::<T>()?, typed(&b)?, typed(&x)?);
                match tape {
                    Some(tape) => {
                        tape.get().away(|raw| as_typed(x.device(), raw, |tape| solver.record(tape, a, &b, &x)))
                    }
                    None if must_converge => solver.solve(a, &b, &x),
                    None => solver.attempt(a, &b, &x),
                }
            })
        };
        let report = wait_for_host(py, device.default_stream(), solve)?;
        Ok((format!("{:?}", report.outcome), report.iterations, report.residual))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<SparseMatrix>()?;
    module.add_class::<SparseSolver>()
}
