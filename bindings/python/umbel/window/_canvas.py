"""Draws device buffers into an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import Buffer, Device, Image, _native
from .._language.names import Float3, UInt2, UInt3
from .._language.types import Value
from .._library import native_device, read
from .._made import Made
from .._plain import Matrix, Vector, adopt
from .._records import record
from ._input import Input


@dataclass(slots=True, init=False)
class Camera:
    """A camera at `eye` that circles `target`, with y up. Angles are in radians."""

    target: Vector
    distance: float
    yaw: float
    pitch: float
    field_of_view: float

    def __init__(self, eye: Vector, target: Vector) -> None:
        adopt(self, _native.Cameras.looking(eye, target))

    def eye(self) -> Vector:
        """Its position."""
        return _native.Cameras.eye(self)

    def axes(self) -> Matrix:
        """The picture's right, down and forward directions."""
        return _native.Cameras.axes(self)

    def control(self, input: Input) -> None:
        """Follows the mouse: the left button orbits, the right or the middle one pans, and the wheel zooms."""
        adopt(self, _native.Cameras.controlled(self, input._raw))


@dataclass(slots=True, kw_only=True)
class Style:
    """How a `Canvas` sets the scene. Colours are linear, from 0 to 1."""

    background: Vector
    floor: float | None
    """The y of a floor that takes shadows."""
    floor_colour: Vector
    sun: Vector
    """The direction towards the sun."""
    antialiasing: int
    """Each pixel is the mean of this many squared, from 1 to 4."""


class Canvas:
    """Draws points, lines and meshes from device buffers into an image, with shadows. It needs no window."""

    device: Device
    style: Style
    """It applies from the next `begin`."""

    def __init__(self, device: Device) -> None:
        self._raw = _native.Canvas(native_device(device))
        self.device = device
        self.style = record(Style, self._raw.style())
        self._begun = 0

    def begin(self, camera: Camera, size: Sequence[int]) -> Drawing:
        """Starts a picture of this width and height, in place of any that is unfinished."""
        self._begun += 1
        self._raw.begin(self.style, camera, size)
        return Drawing._with(_canvas=self, _number=self._begun)


class Drawing(Made):
    """A picture that is being drawn. Each argument that is a buffer may also be an array on the host, which is copied.

    `paint` is a linear colour, or has one for each vertex.
    """

    _made_by = "`canvas.begin(camera, size)`"
    _canvas: Canvas
    _number: int

    @property
    def _raw(self) -> _native.Canvas:
        if self._number != self._canvas._begun:
            raise ValueError("the canvas has begun another drawing")
        return self._canvas._raw

    def _vectors(self, name: str, values: Any) -> _native.Buffer:
        return read(name, values, Float3, self._canvas.device)

    def _paint(self, paint: Any) -> object:
        is_plain = not isinstance(paint, Buffer) and (isinstance(paint, Value) or np.ndim(paint) < 2)
        return paint if is_plain else self._vectors("paint", paint)

    def points(self, positions: Any, radius: float, paint: Any) -> None:
        """Draws each position as a shaded sphere."""
        self._raw.points(self._vectors("positions", positions), radius, self._paint(paint))

    def lines(self, vertices: Any, edges: Any, width: float, paint: Any) -> None:
        """Draws an unlit line for each pair of vertices in `edges`, `width` pixels wide."""
        pairs = read("edges", edges, UInt2, self._canvas.device)
        self._raw.lines(self._vectors("vertices", vertices), pairs, width, self._paint(paint))

    def mesh(self, vertices: Any, triangles: Any, normals: Any, paint: Any) -> None:
        """Draws both sides of each triangle. It is shaded smoothly unless `normals` is `None`."""
        smooth = None if normals is None else self._vectors("normals", normals)
        triples = read("triangles", triangles, UInt3, self._canvas.device)
        self._raw.mesh(self._vectors("vertices", vertices), triples, smooth, self._paint(paint))

    def finish(self) -> Image[Any]:
        """Lights the picture. The image is the canvas's own, which the next drawing writes over."""
        return Image._over(self._canvas.device, self._raw.finish())
