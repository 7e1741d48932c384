"""Matrices in compressed rows."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import Buffer, Device, Double, Float, InvalidError, Tape, UInt, _native
from .._library import Precision, native_device, read, written
from .._made import Made
from .._runtime import host


def _indices(name: str, indices: Any, device: Device) -> _native.Buffer:
    """Those of the host may be of any type of integer, as SciPy's are."""
    if isinstance(indices, np.ndarray) and indices.dtype.kind in "iu":
        for extreme in (indices.min(initial=0), indices.max(initial=0)):
            if not 0 <= int(extreme) < 2**32:
                raise InvalidError(f"`{name}` holds {extreme}, which is no index")
        indices = indices.astype(np.uint32)
    return read(name, indices, UInt, device)


def flat(values: Any) -> Any:
    return values.reshape(-1) if isinstance(values, np.ndarray) else values


def _pair(name: str, sizes: Sequence[int]) -> list[int]:
    pair = host.counts(sizes, name)
    if len(pair) != 2:
        raise TypeError(f"`{name}` must be rows and columns, not {sizes!r}")
    return pair


def native_tape(tape: Tape) -> _native.Tape:
    host.expect(tape, Tape, "tape")
    return tape._raw


class SparseMatrix(Made):
    """A sparse matrix of `Float` or `Double` on a device: CSR, or with blocks larger than 1 by 1, block CSR.

    Where it only reads a buffer, it takes an array or a list of the host too.
    """

    device: Device
    element: host.Element
    shape: tuple[int, int]
    """Its rows and columns, in numbers and not in blocks."""
    _made_by = "its `from_triplets`, `from_csr`, `from_scipy` or `load`"
    _raw: _native.SparseMatrix
    _parts: list[Buffer[Any]]

    @classmethod
    def _over(cls, device: Device, raw: _native.SparseMatrix, element: host.Element) -> SparseMatrix:
        kinds: list[host.Element] = [UInt, UInt, element]
        parts: list[Buffer[Any]] = [Buffer._over(device, part, kind) for part, kind in zip(raw.parts(), kinds)]
        return cls._with(device=device, _raw=raw, element=element, shape=raw.sizes()[0], _parts=parts)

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
        sizes, numbers = (_pair("shape", shape), _pair("block", block)), read("values", flat(values), element, device)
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
    def load(cls, device: Device, path: str | os.PathLike[str], *, precision: object = Float) -> SparseMatrix:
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
        return self._like(self._raw.reassemble(*places, self._read("values", flat(values))))

    def refill(self, values: Any) -> None:
        """Queues setting its values from new ones for the triplets that it was made of."""
        self._raw.refill(None, self._read("values", flat(values)))

    def record_refill(self, tape: Tape, values: Any) -> None:
        """As `refill`, on a tape."""
        self._raw.refill(native_tape(tape), self._read("values", flat(values)))

    def multiply(self, x: Any, y: Buffer[Any]) -> None:
        """Queues `y = self @ x`."""
        self._raw.multiply(None, self._read("x", x), written("y", y, self.element))

    def record_multiply(self, tape: Tape, x: Any, y: Buffer[Any]) -> None:
        """As `multiply`, on a tape."""
        self._raw.multiply(native_tape(tape), self._read("x", x), written("y", y, self.element))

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
