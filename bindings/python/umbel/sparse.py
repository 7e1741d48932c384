"""Sparse matrices on a device, and iterative solvers for them or for a kernel."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from . import Buffer, Device, Double, Float, InvalidError, Tape, UInt, _native
from ._library import Precision, native_device, read, written
from ._runtime import host

__all__ = ["LinearOperator", "Outcome", "Preconditioner", "Report", "Solver", "SparseMatrix"]


def _indices(name: str, indices: Any, device: Device) -> _native.Buffer:
    """Those of the host may be of any type of integer, as SciPy's are."""
    if isinstance(indices, np.ndarray) and indices.dtype.kind in "iu":
        for extreme in (indices.min(initial=0), indices.max(initial=0)):
            if not 0 <= int(extreme) < 2**32:
                raise InvalidError(f"`{name}` holds {extreme}, which is no index")
        indices = indices.astype(np.uint32)
    return read(name, indices, UInt, device)


def _flat(values: Any) -> Any:
    return values.reshape(-1) if isinstance(values, np.ndarray) else values


def _pair(name: str, sizes: Sequence[int]) -> list[int]:
    pair = host.counts(sizes, name)
    if len(pair) != 2:
        raise TypeError(f"`{name}` must be rows and columns, not {sizes!r}")
    return pair


def _tape(tape: Tape) -> _native.Tape:
    host.expect(tape, Tape, "tape")
    return tape._raw


class SparseMatrix:
    """A sparse matrix of `Float` or `Double` on a device: CSR, or with blocks larger than 1 by 1, block CSR.

    Where it only reads a buffer, it takes an array or a list of the host too.
    """

    device: Device
    element: host.Element
    shape: tuple[int, int]
    """Its rows and columns, in numbers and not in blocks."""
    _raw: _native.SparseMatrix
    _parts: list[Buffer[Any]]

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("a SparseMatrix is made by `from_triplets`, `from_csr`, `from_scipy` or `load`")

    @classmethod
    def _over(cls, device: Device, raw: _native.SparseMatrix, element: host.Element) -> SparseMatrix:
        made = object.__new__(cls)
        made.device, made._raw, made.element, made.shape = device, raw, element, raw.sizes()[0]
        kinds: list[host.Element] = [UInt, UInt, element]
        made._parts = [Buffer._over(device, part, kind) for part, kind in zip(raw.parts(), kinds)]
        return made

    @classmethod
    def _make(
        cls,
        device: Device,
        first: str,
        shape: Sequence[int],
        block: Sequence[int],
        rows: Any,
        columns: Any,
        values: Any,
    ) -> SparseMatrix:
        native_device(device)
        given = values.element if isinstance(values, Buffer) else host.element_of(values, None)
        element = Precision(Float if isinstance(values, list | tuple) and given is not Double else given).scalar
        places = _indices(first, rows, device), _indices("columns", columns, device)
        sizes, numbers = (_pair("shape", shape), _pair("block", block)), read("values", _flat(values), element, device)
        return cls._over(device, _native.SparseMatrix(first == "offsets", *sizes, *places, numbers), element)

    @classmethod
    def from_triplets(
        cls,
        device: Device,
        shape: Sequence[int],
        rows: Any,
        columns: Any,
        values: Any,
        *,
        block: Sequence[int] = (1, 1),
    ) -> SparseMatrix:
        """A matrix with a block at each row and column, which are counted in blocks. Those at one place are summed."""
        return cls._make(device, "rows", shape, block, rows, columns, values)

    @classmethod
    def from_csr(
        cls,
        device: Device,
        shape: Sequence[int],
        offsets: Any,
        columns: Any,
        values: Any,
        *,
        block: Sequence[int] = (1, 1),
    ) -> SparseMatrix:
        """A copy of a matrix in compressed rows, whose columns may be in any order and may repeat."""
        return cls._make(device, "offsets", shape, block, offsets, columns, values)

    @classmethod
    def from_scipy(cls, device: Device, matrix: Any) -> SparseMatrix:
        """A copy of any of SciPy's sparse arrays or matrices of `float32` or `float64`. BSR keeps its blocks."""
        if not hasattr(matrix, "tocsr"):
            raise TypeError(f"`matrix` must be one of SciPy's sparse arrays, not a {type(matrix).__name__}")
        if matrix.dtype not in (np.float32, np.float64):
            raise TypeError(f"`matrix` must be of float32 or float64, not {matrix.dtype}; convert it with `.astype`")
        rows = matrix if matrix.format == "bsr" else matrix.tocsr()
        block, count = getattr(rows, "blocksize", (1, 1)), rows.indptr[-1]
        return cls.from_csr(device, rows.shape, rows.indptr, rows.indices[:count], rows.data[:count], block=block)

    def to_scipy(self) -> Any:
        """A copy as SciPy's `csr_array`, or with blocks its `bsr_array`."""
        import scipy.sparse

        offsets, columns, values = (part.to_numpy() for part in self._parts)
        if self.block() == (1, 1):
            return scipy.sparse.csr_array((values, columns, offsets), shape=self.shape)
        return scipy.sparse.bsr_array((values.reshape(-1, *self.block()), columns, offsets), shape=self.shape)

    @classmethod
    def load(cls, device: Device, path: str | os.PathLike[str], precision: object = Float) -> SparseMatrix:
        """Reads a Matrix Market file of real numbers, integers or a pattern."""
        types = Precision(precision)
        return cls._over(device, _native.SparseMatrix.load(native_device(device), path, types.is_double), types.scalar)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a Matrix Market file, whole or not at all."""
        self._raw.save(path)

    def block(self) -> tuple[int, int]:
        """The rows and columns of a block."""
        return self._raw.sizes()[1]

    def offsets(self) -> Buffer[UInt]:
        """Where each row of blocks starts in `columns`, and then their number. Do not write it."""
        return self._parts[0]

    def columns(self) -> Buffer[UInt]:
        """The column of each block, counted in blocks. Do not write it."""
        return self._parts[1]

    def values(self) -> Buffer[Any]:
        """The numbers of each block, row by row. Kernels may write them, and a tape may watch them."""
        return self._parts[2]

    def _read(self, name: str, values: Any) -> _native.Buffer:
        return read(name, values, self.element, self.device)

    def _like(self, raw: _native.SparseMatrix) -> SparseMatrix:
        return self._over(self.device, raw, self.element)

    def reassemble(self, rows: Any, columns: Any, values: Any) -> SparseMatrix:
        """Another matrix of the same shape and blocks, from other triplets. It compiles nothing again."""
        places = _indices("rows", rows, self.device), _indices("columns", columns, self.device)
        return self._like(self._raw.reassemble(*places, self._read("values", _flat(values))))

    def refill(self, values: Any) -> None:
        """Queues setting its values from new ones for the triplets that it was made of."""
        self._raw.refill(None, self._read("values", _flat(values)))

    def record_refill(self, tape: Tape, values: Any) -> None:
        """As `refill`, on a tape."""
        self._raw.refill(_tape(tape), self._read("values", _flat(values)))

    def multiply(self, x: Any, y: Buffer[Any]) -> None:
        """Queues `y = self @ x`."""
        self._raw.multiply(None, self._read("x", x), written("y", y, self.element))

    def record_multiply(self, tape: Tape, x: Any, y: Buffer[Any]) -> None:
        """As `multiply`, on a tape."""
        self._raw.multiply(_tape(tape), self._read("x", x), written("y", y, self.element))

    def transpose(self) -> SparseMatrix:
        """Its transpose, as a new matrix."""
        return self._like(self._raw.transpose())

    def product(self, right: SparseMatrix) -> SparseMatrix:
        """`self @ right`, as a new matrix."""
        host.expect(right, SparseMatrix, "right")
        return self._like(self._raw.product(right._raw))

    def __matmul__(self, right: Any) -> Any:
        """The product with a matrix or a vector, as a new matrix or buffer."""
        if isinstance(right, SparseMatrix):
            return self.product(right)
        y: Buffer[Any] = self.device.buffer(self.element, self.shape[0])
        self.multiply(right, y)
        return y

    def __repr__(self) -> str:
        return repr(self._raw)


Apply = Callable[[Buffer[Any], Buffer[Any]], object]


@dataclass(frozen=True)
class LinearOperator:
    """A map of vectors of `length` numbers. `apply(x, y)` queues setting all of `y` to the map of `x`."""

    length: int
    apply: Apply
    diagonal: Any = None
    """For a preconditioner: the diagonal, or its blocks one after another and each row by row."""
    record: Callable[[Tape, Buffer[Any], Buffer[Any]], object] | None = None
    """For a solve on a tape: `record(tape, x, y)` does on that tape what `apply` does."""
    transpose: Apply | None = None
    """For BiCGSTAB on a tape: the transposed map."""

    def _native_form(self, device: Device, element: host.Element) -> tuple[Any, ...]:
        def wrap(given: Any) -> Any:
            return (
                Tape._over(device, given) if isinstance(given, _native.Tape) else Buffer._over(device, given, element)
            )

        def wrapped(function: Any) -> Any:
            return function and (lambda *given: function(*map(wrap, given)))

        diagonal = None if self.diagonal is None else read("diagonal", _flat(self.diagonal), element, device)
        return host.count(self.length, "length"), *map(wrapped, (self.apply, self.record, self.transpose)), diagonal


@dataclass(frozen=True)
class Preconditioner:
    """`Preconditioner.Jacobi` is the inverse of the diagonal, and `BlockJacobi` that of the blocks on it."""

    _block: int
    Jacobi: ClassVar[Preconditioner]

    @classmethod
    def BlockJacobi(cls, size: int) -> Preconditioner:
        """The inverses of the blocks of this size, up to 16. It need not be the size of the matrix's own blocks."""
        return cls(host.count(size, "size"))


Preconditioner.Jacobi = Preconditioner(1)


class Outcome(enum.Enum):
    """Why a solve ended."""

    CONVERGED = "Converged"
    OUT_OF_ITERATIONS = "OutOfIterations"
    STALLED = "Stalled"
    BREAKDOWN = "Breakdown"
    NOT_FINITE = "NotFinite"


class Report(NamedTuple):
    """How a solve went. `residual` is the length of `b - A x` over that of `b`."""

    outcome: Outcome
    iterations: int
    residual: float


@dataclass(eq=False)
class Solver:
    """Solves `A x = b` by iteration, in the precision of `x`. Make one with `cg` or `bicgstab`, outside your loop."""

    device: Device
    _raw: _native.SparseSolver
    tolerance: float | None = None
    """The residual at which a solve has converged. `None` is 1e-4 in `Float`, and 1e-8 in `Double`."""
    max_iterations: int = 1000
    preconditioner: Preconditioner | None = None

    @classmethod
    def cg(cls, device: Device, **settings: Any) -> Solver:
        """Conjugate gradients, for an operator that is symmetric and definite. Keywords set its attributes."""
        return cls(device, _native.SparseSolver(native_device(device), True), **settings)

    @classmethod
    def bicgstab(cls, device: Device, **settings: Any) -> Solver:
        """BiCGSTAB, for any square operator."""
        return cls(device, _native.SparseSolver(native_device(device), False), **settings)

    def _run(self, tape: _native.Tape | None, a: Any, b: Any, x: Buffer[Any], *, must_converge: bool) -> Report:
        host.expect(a, (SparseMatrix, LinearOperator), "a")
        host.expect(x, Buffer, "x")
        element = a.element if isinstance(a, SparseMatrix) else Precision(x.element).scalar
        operator = a._raw if isinstance(a, SparseMatrix) else a._native_form(self.device, element)
        block = None
        if self.preconditioner is not None:
            host.expect(self.preconditioner, Preconditioner, "preconditioner")
            block = self.preconditioner._block
        settings = self.tolerance, host.count(self.max_iterations, "max_iterations", 32), block
        vectors = read("b", b, element, self.device), written("x", x, element)
        outcome, iterations, residual = self._raw.solve(tape, must_converge, settings, operator, vectors)
        return Report(Outcome(outcome), iterations, residual)

    def solve(self, a: SparseMatrix | LinearOperator, b: Any, x: Buffer[Any]) -> Report:
        """Improves `x`, which holds a first guess, and waits. It raises an `InvalidError` if that does not converge."""
        return self._run(None, a, b, x, must_converge=True)

    def attempt(self, a: SparseMatrix | LinearOperator, b: Any, x: Buffer[Any]) -> Report:
        """As `solve`, but only the report says whether it converged."""
        return self._run(None, a, b, x, must_converge=False)

    def record(self, tape: Tape, a: SparseMatrix | LinearOperator, b: Any, x: Buffer[Any]) -> Report:
        """As `solve`, on a tape. Gradients reach `b` and all that the operator reads, but not the first guess."""
        return self._run(_tape(tape), a, b, x, must_converge=True)
