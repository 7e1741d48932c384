"""Acceleration structures inside a kernel, and the values that go with them."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .._made import Made
from .._native import Object
from .builtins import call
from .memory import Resource
from .names import Bool, Float, Float2, Float3, Float4x4, UByte, UInt
from .structs import Struct, struct

if TYPE_CHECKING:
    from typing_extensions import Self


@struct
class Ray(Struct):
    """`Ray(origin, direction)`: the points `origin + t * direction` for `t` from `t_min` to `t_max`, both included."""

    origin: Float3
    t_min: Float
    direction: Float3
    t_max: Float

    def __new__(cls, origin: Any = 0, direction: Any = 0, t_min: Any = 0, t_max: Any = math.inf) -> Self:
        return cls._zero().replace(origin=origin, direction=direction, t_min=t_min, t_max=t_max)

    def meet_plane(self, a: Any, b: Any, c: Any) -> tuple[Float, Float2]:
        """The `t` and `uv` that a hit would have on the plane of a triangle. Unlike a hit's, they have derivatives."""
        return call("Ray.meet_plane", self, a, b, c)


@struct
class Hit(Struct):
    """Where a ray meets a triangle or a box, if `found`. A miss has the ray's `t_max`."""

    t: Float
    uv: Float2
    instance: UInt
    id: UInt
    primitive: UInt
    found: Bool
    is_box: Bool
    front_face: Bool


@struct
class Instance(Struct):
    """`Instance(geometry)`: a geometry's place in an acceleration structure."""

    transform: Float4x4
    geometry: UInt
    id: UInt
    mask: UByte
    opaque: Bool

    def __new__(
        cls,
        geometry: Any = 0,
        transform: Any = Float4x4.IDENTITY,
        *,
        id: Any = 0,
        mask: Any = 0xFF,
        opaque: Any = False,
    ) -> Self:
        return cls._zero().replace(geometry=geometry, transform=transform, id=id, mask=mask, opaque=opaque)


@struct
class Aabb(Struct):
    """A box along the axes, around a shape that a kernel intersects by itself. With `min` past `max` it is empty."""

    min: Float3
    max: Float3


class RayQuery(Made):
    """A search along one ray in which the kernel's own code decides what is a hit."""

    _made_by = "`accel.query(ray)`"
    _query: Object

    def proceed(self) -> Bool:
        """Goes to the next candidate, and tells whether there is one."""
        return call("RayQuery.proceed", self._query)

    def candidate(self) -> Hit:
        """The candidate. A box has the `t` at which the ray is first inside it."""
        return call("RayQuery.candidate", self._query, returns=Hit)

    def object_ray(self) -> Ray:
        """The ray in the space of the candidate's geometry, up to the hit so far."""
        return call("RayQuery.object_ray", self._query, returns=Ray)

    def commit(self) -> None:
        """Makes the candidate the hit, which ends the search."""
        call("RayQuery.commit", self._query)

    def commit_at(self, t: Any) -> None:
        """Makes the candidate the hit at this `t`, unless that is out of range or no nearer than the hit so far."""
        call("RayQuery.commit_at", self._query, t)

    def hit(self) -> Hit:
        """The hit so far, or a miss."""
        return call("RayQuery.hit", self._query, returns=Hit)


class Accel(Resource):
    """An acceleration structure inside a kernel. A ray sees an instance if their masks have a bit in common."""

    _kind, _rank = "accel", 1
    _raw: Object

    @classmethod
    def _over(cls, memory: Object, element: Any) -> Self:
        return cls._with(_memory=memory, _element=element, _raw=call("Accel", memory))

    def closest_hit(self, ray: Ray, mask: Any = 0xFF) -> Hit:
        """The nearest triangle. It takes every instance as opaque, and sees no boxes."""
        return call("Accel.closest_hit", self._raw, ray, mask, returns=Hit)

    def any_hit(self, ray: Ray, mask: Any = 0xFF) -> Bool:
        """Whether `closest_hit` would find anything."""
        return call("Accel.any_hit", self._raw, ray, mask)

    def query(self, ray: Ray, mask: Any = 0xFF) -> RayQuery:
        """Starts a search for the nearest hit in which the kernel's own code judges the candidates."""
        return RayQuery._with(_query=call("Accel.query", self._raw, ray, mask))

    def query_any(self, ray: Ray, mask: Any = 0xFF) -> RayQuery:
        """As `query`, but any hit will do."""
        return RayQuery._with(_query=call("Accel.query_any", self._raw, ray, mask))
