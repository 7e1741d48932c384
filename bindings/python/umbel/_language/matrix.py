"""Matrices, which are stored and indexed as columns: `m[column][row]`."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._native import Handle, tracer
from .builtins import call
from .literals import as_number, cast
from .numbers import Scalar
from .types import NAMED, Generated, Row, Value, as_type, cached, coerce, row_type

if TYPE_CHECKING:
    from typing_extensions import Self


class Entrywise(Value):
    """The arithmetic that matrices and quaternions share."""

    __slots__ = ()
    __array_ufunc__ = None

    def _each(self, op: str, *others: Value) -> Self:
        return self._of(tracer.apply(op, [self._leaves, *(other._leaves for other in others)]))

    def _entry(self, value: Any) -> Value:
        assert self._scalar is not None
        return coerce(value, self._scalar)

    def __add__(self, other: Any) -> Self:
        return self._each("add", coerce(other, type(self)))

    def __sub__(self, other: Any) -> Self:
        return self._each("sub", coerce(other, type(self)))

    def __neg__(self) -> Self:
        return self._each("neg")

    def __truediv__(self, divisor: Any) -> Self:
        if self._scalar is None or not self._scalar._is_float:
            raise TypeError(f"`/` needs floats, not a `{type(self).__name__}`")
        return self._each("div", self._entry(divisor))

    def __rmul__(self, factor: Any) -> Self:
        return self._of(tracer.apply("mul", [self._entry(factor)._leaves, self._leaves]))

    def __mul__(self, right: Any) -> Any:
        if isinstance(right, Scalar) or as_number(right) is not None:
            return self._each("mul", self._entry(right))
        return self @ right

    def __matmul__(self, right: Any) -> Any:
        raise NotImplementedError


class Matrix(Entrywise, Row[Any]):
    """`Matrix[Float, rows, columns]` is a matrix of any small size; those of 2 to 4 have names, such as `Float2x3`.

    `*` and `@` multiply it by a vector or a matrix. Calling a type takes the columns, or nothing for zeros.
    """

    __slots__ = ()
    _rows: ClassVar[int]
    ZERO: ClassVar[Any]
    IDENTITY: ClassVar[Any]

    def __init_subclass__(cls, shape: tuple[type[Scalar], int, int]) -> None:
        scalar, cls._rows, columns = shape
        cls._shape(row_type(scalar, cls._rows), columns)
        cls._fields = {f"{name}_axis": cls._field(at) for at, name in enumerate("xyzw"[:columns])}
        cls.__doc__ = f"A device matrix of `{scalar.__name__}` with {cls._rows} rows and {columns} columns."
        cls.ZERO = cls._zero()
        if cls._rows == columns:
            cls.IDENTITY = cls.from_diagonal([1] * columns)
        if not isinstance(cls, Generated):
            NAMED[cls.__name__] = cls

    def __class_getitem__(cls, parameters: tuple[Any, int, int]) -> type[Matrix]:
        scalar, rows, columns = parameters
        return matrix_type(as_type(scalar), operator.index(rows), operator.index(columns))

    def __new__(cls, *columns: Any) -> Self:
        return cls.from_cols(*columns) if columns else cls._zero()

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(f"a `{type(self).__name__}` has no `{name}`")
        return self._part(self._fields[name])

    @classmethod
    def _sized(cls, rows: int, columns: int) -> Any:
        return matrix_type(cls._scalar, rows, columns)

    @classmethod
    def _is_small(cls) -> bool:
        """Whether it is one of Rust's square matrices, which have formulas of their own."""
        return cls._rows == cls._len and not isinstance(cls, Generated)

    @classmethod
    def _square(cls, method: str) -> int:
        if cls._rows != cls._len:
            raise TypeError(f"`{method}` needs a square matrix, not a `{cls.__name__}`")
        return cls._len

    @classmethod
    def from_cols(cls, *columns: Any) -> Self:
        """The matrix with these columns, given one by one or as one sequence."""
        if cls._rows > 1 and len(columns) == cls._count:
            raise TypeError(f"a `{cls.__name__}` is made of vectors, not of entries; see `from_cols` and `from_rows`")
        return coerce(columns[0] if len(columns) == 1 and cls._len != 1 else columns, cls)

    @classmethod
    def from_rows(cls, *rows: Any) -> Self:
        """The matrix with these rows, as NumPy writes one."""
        return cls._sized(cls._len, cls._rows).from_cols(*rows).transpose()

    @classmethod
    def from_fn(cls, entry: Callable[[int, int], Any]) -> Self:
        """The matrix whose entries are `entry(row, column)`. The host counts those."""
        return coerce([[entry(row, column) for row in range(cls._rows)] for column in range(cls._len)], cls)

    @classmethod
    def from_diagonal(cls, diagonal: Any) -> Self:
        """The matrix with this diagonal, and zeros elsewhere."""
        cls._square("from_diagonal")
        entries = coerce(diagonal, cls._element)
        return cls.from_fn(lambda row, column: entries[row] if row == column else 0)

    @classmethod
    def from_outer_product(cls, column: Any, row: Any) -> Self:
        """The matrix whose entry at row `i` and column `j` is `column[i] * row[j]`."""
        column, row = coerce(column, cls._element), coerce(row, row_type(cls._element._element, cls._len))
        return cls.from_fn(lambda i, j: column[i] * row[j])

    @classmethod
    def from_angle(cls, angle: Any) -> Self:
        """The 2 by 2 rotation by `angle` radians, anticlockwise."""
        return coerce(call("from_angle", coerce(angle, cls._element._element)), cls)

    @classmethod
    def from_mat3(cls, matrix: Any) -> Self:
        """For 2 by 2, the upper left corner. For 4 by 4, the identity with this as that corner."""
        return coerce(
            call("Matrix4.from_mat3" if cls._len == 4 else "from_mat3", coerce(matrix, cls._sized(3, 3))), cls
        )

    @classmethod
    def from_mat4(cls, matrix: Any) -> Self:
        """For 3 by 3, the upper left corner."""
        return coerce(call("from_mat4", coerce(matrix, cls._sized(4, 4))), cls)

    @classmethod
    def from_quat(cls, rotation: Any) -> Self:
        """The 3 by 3 matrix of a rotation."""
        return coerce(call("from_quat", rotation), cls)

    def transpose(self) -> Any:
        """The matrix with rows for columns."""
        leaves = [leaf for row in range(self._rows) for leaf in self._leaves[row :: self._rows]]
        return self._sized(self._len, self._rows)._of(leaves)

    def cast(self, scalar: Any) -> Any:
        """Rust's `as` on each entry."""
        return cast(self, matrix_type(as_type(scalar), self._rows, self._len))

    def mul_entries(self, other: Any) -> Self:
        """The product of each entry with the other's."""
        return self._each("mul", coerce(other, type(self)))

    def element_sum(self) -> Any:
        """The sum of the entries."""
        terms = functools.reduce(operator.add, self) if self._is_small() else (x for column in self for x in column)
        return functools.reduce(operator.add, terms)

    def diagonal(self) -> Any:
        """The diagonal."""
        return self._element._of(self._leaves[:: self._square("diagonal") + 1])

    def trace(self) -> Any:
        """The sum of the diagonal."""
        return functools.reduce(operator.add, self.diagonal())

    def _times(self, factors: Any, *, by_columns: bool) -> list[Handle]:
        """The sums run in the same order either way, and the code in the order that Rust's has."""
        if by_columns:
            return list(functools.reduce(operator.add, map(operator.mul, self, factors))._leaves)
        sums = (functools.reduce(operator.add, list(map(operator.mul, row, factors))) for row in self.transpose())
        return [total._leaves[0] for total in sums]

    def __matmul__(self, right: Any) -> Any:
        if isinstance(right, np.ndarray) and right.ndim == 2:
            right = self._sized(*right.shape).from_rows(*right)
        if not isinstance(right, Matrix):
            factors = coerce(right, row_type(self._element._element, self._len))
            return self._element._of(self._times(factors, by_columns=self._is_small()))
        if right._rows != self._len or right._scalar is not self._scalar:
            raise TypeError(f"cannot multiply a `{type(self).__name__}` by a `{type(right).__name__}`")
        by_columns = self._is_small() and right._is_small()
        leaves = [leaf for column in right for leaf in self._times(column, by_columns=by_columns)]
        return self._sized(self._rows, right._len)._of(leaves)

    def __rmatmul__(self, left: Any) -> Any:
        if isinstance(left, np.ndarray) and left.ndim == 2:
            return self._sized(*left.shape).from_rows(*left) @ self
        return self.transpose() @ left

    def determinant(self) -> Any:
        """The determinant."""
        self._square("determinant")
        return call("determinant" if self._is_small() else "Matrix.determinant", self)

    def inverse(self) -> Self:
        """The inverse. That of a singular matrix is not finite."""
        self._square("inverse")
        return call("inverse", self) if self._is_small() else self.solve(self.IDENTITY)

    def solve(self, right: Any) -> Any:
        """The `x` for which `self @ x` is `right`, a column or a matrix, by elimination with row exchanges."""
        size = self._square("solve")
        right = coerce(right, self._sized(size, right._len) if isinstance(right, Matrix) else self._element)
        return call("Matrix.solve", self, right, returns=type(right))

    def transform_point3(self, point: Any) -> Any:
        """Applies an affine 4 by 4 transform to a point."""
        return call("Matrix4.transform_point3", self, point)

    def transform_vector3(self, vector: Any) -> Any:
        """Applies an affine 4 by 4 transform to a direction, which no translation moves."""
        return call("Matrix4.transform_vector3", self, vector)

    def svd(self) -> tuple[Self, Any, Self]:
        """`(u, sigma, v)` with `self = u diag(sigma) vᵀ`, for 2 by 2 and 3 by 3. `u` and `v` are rotations."""
        return call("svd", self)

    def polar(self) -> tuple[Self, Self]:
        """The nearest rotation and a symmetric stretch, whose product it is."""
        return call("polar", self)

    def symmetric_eigen(self) -> tuple[Any, Self]:
        """The eigenvalues of its symmetric part, greatest first, and a rotation whose columns are the eigenvectors."""
        return call("symmetric_eigen", self)

    def map_singular_values(self, function: Callable[[Any], Any]) -> Self:
        """`u diag(function(sigma)) vᵀ`. Its derivative holds where singular values are equal."""
        return call("map_singular_values", self, function)

    def map_eigenvalues(self, function: Callable[[Any], Any]) -> Self:
        """Its symmetric part with `function` applied to each eigenvalue."""
        return call("map_eigenvalues", self, function)


@cached
def matrix_type(scalar: Any, rows: int, columns: int) -> type[Matrix]:
    """The type of a matrix."""
    if not issubclass(scalar, Scalar) or scalar._code == "bool" or min(rows, columns) < 1:
        raise TypeError(f"there is no matrix of {rows} by {columns} `{scalar.__name__}`s")
    members = {"__slots__": (), "_recipe": (matrix_type, (scalar, rows, columns))}
    name, shape = f"Matrix[{scalar.__name__}, {rows}, {columns}]", (scalar, rows, columns)
    return NAMED.get(f"{scalar.__name__}{rows}x{columns}") or Generated(name, (Matrix,), members, shape=shape)  # type: ignore[return-value]
