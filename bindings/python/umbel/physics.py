"""Particle fluids, and a solver for rigid bodies' contacts and joints. `docs/physics.md` is the manual.

Each object comes in `Float`, the default, and in `Double`. A buffer that it only reads may also be an array on the host.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import Buffer, CancelledError, Device, DeviceKind, FixedArray, _native, enum, struct
from ._language.names import Float, Float3, Float3x3, UInt
from ._language.types import from_bytes
from ._library import InEitherPrecision, OnStream, Precision, read, written
from ._plain import Vector
from ._runtime.host import count
from .algorithms import HashGrid
from .cuda import Export

__all__ = ["WORLD", "Body", "Constraint", "Density", "Fluid", "FluidSettings", "Kind", "Report", "Solver"]

WORLD = 2**32 - 1
"""In place of a body's index: something that never moves."""

if TYPE_CHECKING:
    _Indices = FixedArray
    _Arms = FixedArray
else:
    _Indices, _Arms = FixedArray[UInt, 2], FixedArray[Float3, 2]


class Density(OnStream):
    """Finds the density at up to `capacity` particles, by a cubic spline that reaches two smoothing lengths."""

    def __init__(self, device: Device, capacity: int, smoothing_length: float, precision: object = Float) -> None:
        super().__init__(device)
        self._types = Precision(precision)
        self._raw = _native.Density(device._raw, self._types.is_double, count(capacity, "capacity"), smoothing_length)
        self._grid = HashGrid._over(device, self._raw.grid(), self._types)

    def _move(self, stream: _native.Stream) -> None:
        self._raw.on(stream)

    def run(self, positions: Any, masses: Any, densities: Buffer[Any]) -> None:
        """Waits to check the particles, and queues setting `densities`. The three have one length."""
        self._raw.run(
            read("positions", positions, self._types.vector, self.device),
            read("masses", masses, self._types.scalar, self.device),
            written("densities", densities, self._types.scalar),
        )

    def grid(self) -> HashGrid:
        """The grid of the last run, for kernels of your own over the same neighbours."""
        return self._grid

    def kernels(self) -> list[Export]:
        """The kernels that follow the grid's, for export as CUDA."""
        return [Export(raw) for raw in self._raw.kernels()]


@dataclass(slots=True, kw_only=True)
class FluidSettings:
    """What a `Fluid` is, in any consistent units. Start from `water`."""

    smoothing_length: float
    rest_density: float
    sound_speed: float
    viscosity: float
    artificial_viscosity: float
    sound_damping: float
    gravity: Vector
    walls: Sequence[Vector]
    """The least and the greatest corner of a box. An infinite coordinate leaves that side open."""

    @staticmethod
    def water(spacing: float, top_speed: float) -> FluidSettings:
        """Water in SI units with no walls, for particles of mass `1000 * spacing**3` on a cubic lattice."""
        return _native.Fluid.water(spacing, top_speed)

    def time_step(self) -> float:
        """The longest step that is stable."""
        return _native.Fluid.time_step(self)


class Fluid(OnStream):
    """A weakly compressible fluid of up to `capacity` particles."""

    def __init__(self, device: Device, capacity: int, settings: FluidSettings, precision: object = Float) -> None:
        super().__init__(device)
        self._types = types = Precision(precision)
        self._raw = _native.Fluid(device._raw, types.is_double, count(capacity, "capacity"), settings)
        self._densities: Buffer[Any] = Buffer._over(device, self._raw.densities(), types.scalar)
        self._pressures: Buffer[Any] = Buffer._over(device, self._raw.pressures(), types.scalar)

    def _move(self, stream: _native.Stream) -> None:
        self._raw.on(stream)

    def advance(self, positions: Buffer[Any], velocities: Buffer[Any], masses: Any, duration: float) -> None:
        """Moves the particles on by `duration`, and waits. Bad input is refused before anything changes."""
        buffers = [
            written("positions", positions, self._types.vector),
            written("velocities", velocities, self._types.vector),
            read("masses", masses, self._types.scalar, self.device),
        ]
        try:
            self._raw.advance(buffers, duration)
        except KeyboardInterrupt:
            self._forget_cancellation()
            raise

    def _forget_cancellation(self) -> None:
        """Steps were queued while the stream was being cancelled, and its next wait would say so."""
        if self.device.info().kind in (DeviceKind.Cpu, DeviceKind.Interpreter):
            self._raw.densities()  # This takes its turn after the thread that queues them.
            with contextlib.suppress(CancelledError):
                self._stream.wait()

    def densities(self) -> Buffer[Any]:
        """Each particle's density at the start of the last step. The buffer is as long as the capacity."""
        return self._densities

    def pressures(self) -> Buffer[Any]:
        """Each particle's pressure at the start of the last step."""
        return self._pressures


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


@dataclass(frozen=True)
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

    def __init__(self, device: Device, precision: object = Float) -> None:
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
        return Report(*self._raw.solve(buffers, (count(self.max_iterations, "max_iterations", 32), self.tolerance)))

    @staticmethod
    def kernels(precision: object = Float) -> list[Export]:
        """Its kernels, for export as CUDA. It needs no device."""
        return [Export(raw) for raw in _native.Solver.kernels(Precision(precision).is_double)]
