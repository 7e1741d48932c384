"""Queries of a mesh inside kernels."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, ClassVar

from .. import AccelerationStructure, Bool, Buffer, Device, Float, Float2, Float3, UInt, UInt3, _native, struct
from .._language.builtins import call, type_of
from .._language.memory import Capturable
from .._language.parameters import Parameter
from .._language.structs import Struct
from .._library import native_device, read
from .._made import Made
from .._runtime import host


@struct
class Closest(Struct):
    """The point of a mesh that is closest to another, if one was `found`."""

    found: Bool
    triangle: UInt
    uv: Float2
    """With the corners `a`, `b` and `c`, the point is `a + uv.x * (b - a) + uv.y * (c - a)`."""
    point: Float3
    normal: Float3
    distance: Float


class Surface(Made):
    """A mesh inside a kernel, whose argument is a `SurfaceTree`. All is in the mesh's own space."""

    _made_by = "a `SurfaceTree` as the argument for a parameter of this type"
    _kind: ClassVar[str] = "group"
    _members: ClassVar[tuple[Parameter, ...]] = tuple(
        Parameter(name, "buffer", type_of(layout))
        for name, layout in zip(
            ("_tree", "_bounds", "_cells", "_vertices", "_triangles"), _native.SurfaceTree.layouts()
        )
    )

    def _call(self, method: str, *arguments: Any, returns: Any = None) -> Any:
        raw = call("Surface", *(getattr(self, member.name)._memory for member in self._members))
        return call(f"Surface.{method}", raw, *arguments, returns=returns)

    def closest_point(self, point: Any, max_distance: Any = math.inf) -> Closest:
        """The closest point within `max_distance`. It has derivatives by the point and by the vertices."""
        return self._call("closest_point", point, max_distance, returns=Closest)

    def signed_distance(self, point: Any, max_distance: Any = math.inf) -> Float:
        """The distance, up to `max_distance`, which is negative where the winding number is over a half."""
        return self._call("signed_distance", point, max_distance)

    def winding_number(self, point: Any) -> Float:
        """About 1 inside a mesh whose triangles face outwards, and 0 outside. Derivatives take it as constant."""
        return self._call("winding_number", point)

    def corners(self, triangle: Any) -> tuple[Float3, Float3, Float3]:
        """The three corners of a triangle."""
        return self._call("corners", triangle)

    def overlapping_box(self, min: Any, max: Any) -> Iterable[UInt]:
        """For a `for` loop: the triangles that meet a box along the axes, each once."""
        return self._call("overlapping_box", min, max)

    def overlapping_sphere(self, centre: Any, radius: Any) -> Iterable[UInt]:
        """For a `for` loop: the triangles that are no further than `radius` from `centre`, each once."""
        return self._call("overlapping_sphere", centre, radius)


class SurfaceTree(Capturable):
    """A mesh that kernels can query: the argument for a `Surface`. A kernel may also capture it."""

    device: Device

    def __init__(self, device: Device, vertices: Any, triangles: Any) -> None:
        """Builds it from `Float3`s and `UInt3`s. Those of the host are copied, so pass a buffer of vertices that move."""
        native_device(device)
        buffers = read("vertices", vertices, Float3, device), read("triangles", triangles, UInt3, device)
        self._adopt(device, _native.SurfaceTree(*buffers))

    @classmethod
    def of(cls, structure: AccelerationStructure, geometry: int) -> SurfaceTree:
        """Shares the tree of a mesh in a structure's last build. After another build, make it again."""
        host.expect(structure, AccelerationStructure, "structure")
        made = cls.__new__(cls)
        made._adopt(structure.device, _native.SurfaceTree.of(structure._raw, host.count(geometry, "geometry", 32)))
        return made

    def _adopt(self, device: Device, raw: _native.SurfaceTree) -> None:
        self.device, self._native_tree = device, raw
        self._structure = AccelerationStructure._with(device=device, _raw=raw.structure())
        for member, part in zip(Surface._members, raw.parts()):
            setattr(self, member.name, Buffer._over(device, part, member.type))

    def refit(self) -> None:
        """Queues reading the vertices again, for queries and for rays."""
        self._native_tree.refit()

    def structure(self) -> AccelerationStructure:
        """The structure that holds it, to trace rays against."""
        return self._structure

    def capture(self) -> Surface:
        """Inside a kernel, what a parameter would be. Calling a method of `Surface` there does this too."""
        return Surface._with(**{member.name: getattr(self, member.name).capture() for member in Surface._members})

    def _has_in_kernel(self, name: str) -> bool:
        return not name.startswith("_") and hasattr(Surface, name)

    def __repr__(self) -> str:
        return repr(self._native_tree)
