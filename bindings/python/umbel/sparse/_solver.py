"""Iterative solvers, and the operators that they take."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from .. import Buffer, Device, Tape, _native
from .._library import Precision, native_device, read, written
from .._made import Made
from .._runtime import host
from ._matrix import SparseMatrix, flat, native_tape

Apply = Callable[[Buffer[Any], Buffer[Any]], object]


@dataclass(frozen=True)
class LinearOperator:
    """A map of vectors of `length` numbers. `apply(x, y)` queues setting all of `y` to the map of `x`."""

    length: int
    apply: Apply
    _: KW_ONLY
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

        diagonal = None if self.diagonal is None else read("diagonal", flat(self.diagonal), element, device)
        return host.count(self.length, "length"), *map(wrapped, (self.apply, self.record, self.transpose)), diagonal


@dataclass(frozen=True, init=False)
class Preconditioner(Made):
    """`Preconditioner.Jacobi` is the inverse of the diagonal, and `BlockJacobi` that of the blocks on it."""

    _made_by = "`Preconditioner.Jacobi` or `Preconditioner.BlockJacobi(size)`"
    _block: int
    Jacobi: ClassVar[Preconditioner]

    @classmethod
    def BlockJacobi(cls, size: int) -> Preconditioner:
        """The inverses of the blocks of this size, up to 16. It need not be the size of the matrix's own blocks."""
        return cls._with(_block=host.count(size, "size"))


Preconditioner.Jacobi = Preconditioner.BlockJacobi(1)


class Outcome(enum.Enum):
    """Why a solve ended."""

    Converged = enum.auto()
    OutOfIterations = enum.auto()
    Stalled = enum.auto()
    Breakdown = enum.auto()
    NotFinite = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Report:
    """How a solve went. `residual` is the length of `b - A x` over that of `b`."""

    outcome: Outcome
    iterations: int
    residual: float


class Solver(Made):
    """Solves `A x = b` by iteration, in the precision of `x`. Make one with `cg` or `bicgstab`, outside your loop."""

    _made_by = "`Solver.cg` or `Solver.bicgstab`"
    _raw: _native.SparseSolver
    device: Device
    tolerance: float | None
    """The residual at which a solve has converged. `None` is 1e-4 in `Float`, and 1e-8 in `Double`."""
    max_iterations: int
    preconditioner: Preconditioner | None

    @classmethod
    def cg(
        cls,
        device: Device,
        *,
        tolerance: float | None = None,
        max_iterations: int = 1000,
        preconditioner: Preconditioner | None = None,
    ) -> Solver:
        """Conjugate gradients, for an operator that is symmetric and definite."""
        raw = _native.SparseSolver(native_device(device), True)
        return cls._with(
            device=device, _raw=raw, tolerance=tolerance, max_iterations=max_iterations, preconditioner=preconditioner
        )

    @classmethod
    def bicgstab(
        cls,
        device: Device,
        *,
        tolerance: float | None = None,
        max_iterations: int = 1000,
        preconditioner: Preconditioner | None = None,
    ) -> Solver:
        """BiCGSTAB, for any square operator."""
        raw = _native.SparseSolver(native_device(device), False)
        return cls._with(
            device=device, _raw=raw, tolerance=tolerance, max_iterations=max_iterations, preconditioner=preconditioner
        )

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
        return Report(outcome=Outcome[outcome], iterations=iterations, residual=residual)

    def solve(self, a: SparseMatrix | LinearOperator, b: Any, x: Buffer[Any]) -> Report:
        """Improves `x`, which holds a first guess, and waits. It raises an `InvalidError` if that does not converge."""
        return self._run(None, a, b, x, must_converge=True)

    def attempt(self, a: SparseMatrix | LinearOperator, b: Any, x: Buffer[Any]) -> Report:
        """As `solve`, but only the report says whether it converged."""
        return self._run(None, a, b, x, must_converge=False)

    def record(self, tape: Tape, a: SparseMatrix | LinearOperator, b: Any, x: Buffer[Any]) -> Report:
        """As `solve`, on a tape. Gradients reach `b` and all that the operator reads, but not the first guess."""
        return self._run(native_tape(tape), a, b, x, must_converge=True)
