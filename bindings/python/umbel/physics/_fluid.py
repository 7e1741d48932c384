"""Particle fluids."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import Buffer, CancelledError, Device, DeviceKind, _native
from .._language.names import Float
from .._library import OnStream, Precision, read, written
from .._plain import Vector
from .._runtime.host import count
from ..algorithms import HashGrid
from ..cuda import Export


class Density(OnStream):
    """Finds the density at up to `capacity` particles, by a cubic spline that reaches two smoothing lengths."""

    def __init__(self, device: Device, capacity: int, smoothing_length: float, *, precision: object = Float) -> None:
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
        return [Export._with(_raw=raw) for raw in self._raw.kernels()]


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

    def __init__(self, device: Device, capacity: int, settings: FluidSettings, *, precision: object = Float) -> None:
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
