"""Rotations as quaternions, with the names and meanings of glam's."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from .builtins import call
from .matrix import Entrywise
from .numbers import Scalar
from .types import NAMED, Row, coerce

if TYPE_CHECKING:
    from typing_extensions import Self

S = TypeVar("S", bound=Scalar)


class Quaternion(Entrywise, Row[S]):
    """`a * b` rotates by `b` and then by `a`, and `q * v` rotates a vector. Calling a type takes x, y, z and w."""

    __slots__ = ()
    _vector: ClassVar[Any]
    _matrix: ClassVar[Any]
    IDENTITY: ClassVar[Any]
    x: S
    y: S
    z: S
    w: S

    def __init_subclass__(cls, scalar: type[Scalar]) -> None:
        cls._shape(scalar, 4)
        cls._fields = {name: cls._field(at) for at, name in enumerate("xyzw")}
        cls._vector, cls._matrix = NAMED[f"{scalar.__name__}3"], NAMED[f"{scalar.__name__}3x3"]
        cls.IDENTITY, cls.__doc__ = cls(), f"A device quaternion of `{scalar.__name__}`."

    def __new__(cls, x: Any = 0, y: Any = 0, z: Any = 0, w: Any = 1) -> Self:
        return coerce((x, y, z, w), cls)

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(f"a `{type(self).__name__}` has no `{name}`")
        return self._part(self._fields[name])

    def __matmul__(self, right: Any) -> Any:
        if isinstance(right, Quaternion):
            return call("Quaternion.compose", self, right, returns=type(self))
        return call("Quaternion.rotate", self, right)

    @classmethod
    def from_xyzw(cls, x: Any, y: Any, z: Any, w: Any) -> Self:
        """The quaternion with these components, of which `w` is the real one."""
        return cls(x, y, z, w)

    @classmethod
    def from_vec4(cls, components: Any) -> Self:
        """The quaternion with a vector's components."""
        return coerce(components, cls)

    def to_vec4(self) -> Any:
        """The components as a vector."""
        return NAMED[f"{self._element.__name__}4"]._of(self._leaves)

    @property
    def xyz(self) -> Any:
        """The imaginary part."""
        return self._vector._of(self._leaves[:3])

    @classmethod
    def from_axis_angle(cls, axis: Any, angle: Any) -> Self:
        """The rotation by `angle` radians about a unit `axis`."""
        return call("Quaternion.from_axis_angle", coerce(axis, cls._vector), coerce(angle, cls._element), returns=cls)

    @classmethod
    def from_scaled_axis(cls, vector: Any) -> Self:
        """The rotation about a vector by its length, in radians."""
        return call("Quaternion.from_scaled_axis", coerce(vector, cls._vector), returns=cls)

    @classmethod
    def from_rotation_x(cls, angle: Any) -> Self:
        """The rotation by `angle` radians about x."""
        return call("Quaternion.from_rotation_x", coerce(angle, cls._element), returns=cls)

    @classmethod
    def from_rotation_y(cls, angle: Any) -> Self:
        """The rotation by `angle` radians about y."""
        return call("Quaternion.from_rotation_y", coerce(angle, cls._element), returns=cls)

    @classmethod
    def from_rotation_z(cls, angle: Any) -> Self:
        """The rotation by `angle` radians about z."""
        return call("Quaternion.from_rotation_z", coerce(angle, cls._element), returns=cls)

    @classmethod
    def from_rotation_arc(cls, start: Any, end: Any) -> Self:
        """The least rotation that takes one unit vector to another; between opposite ones, some half turn."""
        return call("Quaternion.from_rotation_arc", coerce(start, cls._vector), coerce(end, cls._vector), returns=cls)

    @classmethod
    def from_mat3(cls, rotation: Any) -> Self:
        """The rotation that a matrix makes."""
        return call("Quaternion.from_mat3", coerce(rotation, cls._matrix), returns=cls)

    def to_axis_angle(self) -> tuple[Any, S]:
        """The unit axis, and the angle from 0 to 2π. With no rotation the axis is x."""
        return call("Quaternion.to_axis_angle", self)

    def to_scaled_axis(self) -> Any:
        """The axis times the angle."""
        return call("Quaternion.to_scaled_axis", self)

    def conjugate(self) -> Self:
        """The imaginary part negated."""
        return call("Quaternion.conjugate", self, returns=type(self))

    def inverse(self) -> Self:
        """The opposite rotation."""
        return call("Quaternion.inverse", self, returns=type(self))

    def dot(self, other: Any) -> S:
        """The dot product of the components."""
        return call("Quaternion.dot", self, other)

    def length_squared(self) -> S:
        """The square of the length."""
        return call("Quaternion.length_squared", self)

    def length(self) -> S:
        """The length."""
        return call("Quaternion.length", self)

    def normalize(self) -> Self:
        """The same with length 1."""
        return call("Quaternion.normalize", self, returns=type(self))

    def angle_between(self, other: Any) -> S:
        """The angle of the least rotation from one to the other."""
        return call("Quaternion.angle_between", self, other)

    def lerp(self, end: Any, t: Any) -> Self:
        """A blend along the shorter arc, at an uneven rate."""
        return call("Quaternion.lerp", self, end, t, returns=type(self))

    def slerp(self, end: Any, t: Any) -> Self:
        """A blend along the shorter arc, at an even rate."""
        return call("Quaternion.slerp", self, end, t, returns=type(self))
