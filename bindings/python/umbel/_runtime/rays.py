"""Acceleration structures."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import _native
from .._language.names import Float3, UInt3
from .._language.rays import Aabb, Instance
from .._language.types import layout_of
from . import host
from .arrays import Array, Buffer
from .resource import Resource
from .streams import Stream


class AccelerationStructure(Resource):
    """Meshes and boxes, and instances that place them in one world: the argument for a kernel's `Accel`.

    It keeps the buffers that it was given alive, and reads them only in a build, a refit or an update. Arrays and lists
    of the host are copied to new buffers, so pass buffers of your own for what you will change.
    """

    _made_by = "`device.acceleration_structure()`"
    _kind = "accel"
    _raw: _native.Accel

    def _buffer(self, values: Any, element: host.Element, name: str) -> _native.Buffer:
        if not isinstance(values, Resource):
            return self.device._buffer_of(element, values, name)._raw
        if not isinstance(values, (Buffer, Array)) or layout_of(values.element) != layout_of(element):
            raise TypeError(f"`{name}` must be a buffer of {element.__name__}, but is {values!r}")
        return (values.flatten() if isinstance(values, Array) else values)._raw

    def _set_mesh(self, geometry: int | None, vertices: Any, triangles: Any) -> int:
        buffers = self._buffer(vertices, Float3, "vertices"), self._buffer(triangles, UInt3, "triangles")
        return self._raw.set_mesh(geometry, *buffers)

    def add_mesh(self, vertices: Any, triangles: Any) -> int:
        """Adds a geometry of `Float3` vertices and `UInt3` triangles for the next build, and gives its number."""
        return self._set_mesh(None, vertices, triangles)

    def add_boxes(self, boxes: Any) -> int:
        """Adds a geometry of `Aabb`s for the next build, and gives its number."""
        return self._raw.set_boxes(None, self._buffer(boxes, Aabb, "boxes"))

    def set_mesh(self, geometry: int, vertices: Any, triangles: Any) -> None:
        """Puts a mesh in place of a geometry, for the next build."""
        self._set_mesh(host.count(geometry, "geometry", 32), vertices, triangles)

    def set_boxes(self, geometry: int, boxes: Any) -> None:
        """Puts boxes in place of a geometry, for the next build."""
        self._raw.set_boxes(host.count(geometry, "geometry", 32), self._buffer(boxes, Aabb, "boxes"))

    def build(self, instances: Any, *, stream: Stream | None = None) -> None:
        """Builds it on the host from these `Instance`s, and from each geometry that is new or has been written."""
        self._raw.build(self._on(stream), self._buffer(instances, Instance, "instances"))

    def update_instances(self, *, stream: Stream | None = None) -> None:
        """Queues reading the instances again from the buffer of the last build. Any field may have changed."""
        self.refit([], stream=stream)

    def refit(self, geometries: Iterable[int], *, stream: Stream | None = None) -> None:
        """Queues reading these geometries again, and then the instances. The trees keep their shape."""
        self._raw.refit(self._on(stream), host.counts(geometries, "geometries", 32))

    def __repr__(self) -> str:
        return repr(self._raw)
