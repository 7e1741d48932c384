"""Meshes a field."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import Array, Buffer, Device, Float, Float3, UInt3, _native
from .._library import native_device
from .._runtime import host


class MarchingCubes:
    """Meshes the surface where a field has some level. Triangles share their vertices, and face the higher values.

    `field[0, 0, 0]` lies at `origin`, and `spacing` is one number or one for each axis. With `closed`, a surface that
    reaches the array's sides is closed along them.
    """

    device: Device
    origin: Sequence[float]
    spacing: float | Sequence[float]
    closed: bool

    def __init__(
        self,
        device: Device,
        *,
        origin: Sequence[float] = (0, 0, 0),
        spacing: float | Sequence[float] = 1.0,
        closed: bool = True,
    ) -> None:
        self.device, self._raw = device, _native.MarchingCubes(native_device(device))
        self.origin, self.spacing, self.closed = origin, spacing, closed

    def run(self, field: Any, level: float = 0.0) -> tuple[Buffer[Float3], Buffer[UInt3]]:
        """The vertices and the triangles round the samples that are below `level`. `field` has three axes of `Float`."""
        if not isinstance(field, Array):
            field = self.device.array_from(host.as_elements(Float, field, "field"))
        if field.element is not Float or len(field.shape) != 3:
            raise TypeError(f"`field` must have three axes of Float, but is {field!r}")
        origin, spacing = (np.broadcast_to(part, 3).tolist() for part in (self.origin, self.spacing))
        vertices, triangles = self._raw.run(field._raw, level, origin, spacing, self.closed)
        return Buffer._over(self.device, vertices, Float3), Buffer._over(self.device, triangles, UInt3)
