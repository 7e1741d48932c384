"""Meshes and fields: closest points, signed distances, overlaps, marching cubes, mesh files, sampling and noise."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import AccelerationStructure, Array, Bool, Buffer, Device, Float, Float2, Float3, UInt, UInt3, _native, struct
from ._language.builtins import call, type_of
from ._language.memory import Array3, Capturable
from ._language.parameters import Parameter
from ._language.structs import Struct
from ._library import native_device, read
from ._runtime import host

__all__ = [
    "Closest",
    "MarchingCubes",
    "Mesh",
    "Surface",
    "SurfaceTree",
    "curl_noise",
    "gradient_noise",
    "trilinear",
    "trilinear_corners",
]

T = TypeVar("T")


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


class Surface:
    """A mesh inside a kernel, whose argument is a `SurfaceTree`. All is in the mesh's own space."""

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
        self._structure = AccelerationStructure._over(device, raw.structure())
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
        surface = Surface()
        for member in Surface._members:
            setattr(surface, member.name, getattr(self, member.name).capture())
        return surface

    def _has_in_kernel(self, name: str) -> bool:
        return not name.startswith("_") and hasattr(Surface, name)

    def __repr__(self) -> str:
        return repr(self._native_tree)


class MarchingCubes:
    """Meshes the surface where a field has some level. Triangles share their vertices, and face the higher values.

    `field[0, 0, 0]` lies at `origin`, and `spacing` is one number or one for each axis. With `closed`, a surface that
    reaches the array's sides is closed along them.
    """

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


class Mesh:
    """Triangles that share vertices, on the host, as arrays of n x 3. With no triangles it is a cloud of points."""

    def __init__(self, vertices: Any, triangles: Any = ()) -> None:
        self.vertices: NDArray[np.float32] = host.as_elements(Float3, vertices, "vertices")
        self.triangles: NDArray[np.uint32] = host.as_elements(UInt3, triangles, "triangles")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Mesh:
        """Reads the positions and the faces of an OBJ, PLY or STL file."""
        parts = zip(_native.load_mesh(path), (np.float32, np.uint32))
        return cls(*(np.frombuffer(data, dtype).reshape(-1, 3).copy() for data, dtype in parts))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes OBJ, binary PLY or binary STL, by the extension. It replaces the file whole or not at all."""
        checked = Mesh(self.vertices, self.triangles)
        _native.save_mesh(path, checked.vertices.tobytes(), checked.triangles.tobytes())

    def __repr__(self) -> str:
        return f"Mesh({len(self.vertices)} vertices, {len(self.triangles)} triangles)"


def trilinear_corners(shape: Any, position: Any) -> Sequence[tuple[UInt3, Any]]:
    """In a kernel, the eight elements that `trilinear` takes from an array of this shape, each with its weight."""
    return call("trilinear_corners", shape, position)


def trilinear(array: Array3[T] | Array[Any], position: Any) -> T:
    """In a kernel, the value between an array's elements, where `array[i, j, k]` lies at `(i, j, k)`."""
    view: Any = array.capture() if isinstance(array, Array) else array
    if not isinstance(view, Array3):
        raise TypeError(f"`trilinear` takes an array of three axes, not a {type(view).__name__}")
    first, *rest = (view[index] * weight for index, weight in trilinear_corners(view.shape, position))
    return sum(rest, first)


def gradient_noise(position: Any, seed: Any = 0) -> Float:
    """In a kernel, Perlin's noise at a `Float3`: a smooth value between -1 and 1 that varies over about one unit."""
    return call("gradient_noise", position, seed)


def curl_noise(position: Any, seed: Any = 0) -> Float3:
    """In a kernel, a swirling velocity with no divergence."""
    return call("curl_noise", position, seed)
