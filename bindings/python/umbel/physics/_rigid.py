"""The contacts and joints of rigid bodies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import Buffer, Device, FixedArray, _native, enum, struct
from .._language.names import Float, Float3, Float3x3, UInt
from .._language.types import from_bytes
from .._library import InEitherPrecision, OnStream, Precision, read, written
from .._plain import Vector
from .._records import record
from .._runtime.host import count
from ..cuda import Export

WORLD = 2**32 - 1
"""In place of a body's index: something that never moves."""

if TYPE_CHECKING:
    _Indices = FixedArray
    _Arms = FixedArray
else:
    _Indices, _Arms = FixedArray[UInt, 2], FixedArray[Float3, 2]


@struct
class Body(InEitherPrecision):
    """What the solver needs of a rigid body, in the world's axes. `Body[Double]` is the same with doubles."""

    velocity: Float3
    angular_velocity: Float3
    mass: Float
    """Positive. With an infinite mass the body keeps both of its velocities."""
    inverse_inertia: Float3x3


@enum
class Kind:
    """What a `Constraint` acts on. New memory holds `Off`."""

    Off = 0
    Linear = 1
    Angular = 2
    Contact = 3


@struct
class Constraint(InEitherPrecision):
    """Three rows that are solved together, one for each axis. `Constraint[Double]` is the same with doubles.

    On each axis the solver finds an impulse from `lower` to `upper` that brings the second body's velocity, less the
    first's, as near as it can to `target - compliance * impulse`. `contact`, `linear` and `angular` run on the host.
    """

    kind: Kind
    bodies: _Indices
    arms: _Arms
    """From each body's centre of mass to the point."""
    axes: Float3x3
    target: Float3
    lower: Float3
    upper: Float3
    friction: Float
    compliance: Float

    @classmethod
    def contact(cls, bodies: Sequence[int], arms: Sequence[Vector], normal: Vector, friction: float) -> Constraint:
        """A contact whose normal points from the first body to the second."""
        return from_bytes(cls, _native.Solver.constraint(cls._is_double, bodies, list(arms), normal, float(friction)))

    @classmethod
    def linear(cls, bodies: Sequence[int], arms: Sequence[Vector], axis: Vector) -> Constraint:
        """Holds a point of each body together, with `axis` for its first axis. By itself it is a ball joint."""
        return from_bytes(cls, _native.Solver.constraint(cls._is_double, bodies, list(arms), axis, None))

    @classmethod
    def angular(cls, bodies: Sequence[int], axis: Vector) -> Constraint:
        """Stops the bodies from turning against each other, with `axis` for its first axis."""
        return from_bytes(cls, _native.Solver.constraint(cls._is_double, bodies, None, axis, None))

    def with_bounds(self, lower: Vector, upper: Vector) -> Constraint:
        """The same with these bounds on the impulse. Bounds of 0 and 0 leave an axis free."""
        return self.replace(lower=lower, upper=upper)

    def with_target(self, target: Vector) -> Constraint:
        """The same with this velocity to reach on each axis."""
        return self.replace(target=target)


@dataclass(frozen=True, kw_only=True)
class Report:
    """How a solve went."""

    iterations: int
    residual: float
    """The greatest error that is left in any row's velocity, where no bound excuses it."""
    colours: int
    """The parallel steps in each sweep."""


class Solver(OnStream):
    """Finds the impulses of contacts and joints. On one device, the same input always gives the same bits."""

    max_iterations: int
    """The most sweeps in a solve. It starts at 50."""
    tolerance: float
    """A solve ends early once it sees a residual no greater than this. It starts at 0."""

    def __init__(self, device: Device, *, precision: object = Float) -> None:
        super().__init__(device)
        self._types = Precision(precision)
        self._raw = _native.Solver(device._raw, self._types.is_double)
        self.max_iterations, self.tolerance = self._raw.limits()

    def _move(self, stream: _native.Stream) -> None:
        self._raw.on(stream)

    def solve(self, bodies: Buffer[Any], constraints: Any, impulses: Buffer[Any]) -> Report:
        """Changes the bodies' velocities to meet the constraints, and waits.

        `impulses` has a vector for each constraint. The solve starts from those and leaves its result there.
        """
        scalar = self._types.scalar
        buffers = [
            written("bodies", bodies, Body.__class_getitem__(scalar)),
            read("constraints", constraints, Constraint.__class_getitem__(scalar), self.device),
            written("impulses", impulses, self._types.vector),
        ]
        return record(
            Report, self._raw.solve(buffers, (count(self.max_iterations, "max_iterations", 32), self.tolerance))
        )

    @staticmethod
    def kernels(*, precision: object = Float) -> list[Export]:
        """Its kernels, for export as CUDA. It needs no device."""
        return [Export._with(_raw=raw) for raw in _native.Solver.kernels(Precision(precision).is_double)]
