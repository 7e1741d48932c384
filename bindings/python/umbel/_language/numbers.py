"""Scalars and vectors."""

# The table's results are untyped.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from .._native import Handle, Layout, tracer
from .builtins import call
from .literals import apply, as_number, to_scalar, unify
from .messages import hole
from .methods import Componentwise
from .slots import lift, lower
from .tracing import active
from .types import NAMED, Field, Row, Value, coerce, describe, mismatch

if TYPE_CHECKING:
    from typing_extensions import Self

    from .names import Bool

S = TypeVar("S", bound="Scalar")


class Scalar(Componentwise):
    """One number or `Bool` on the device. Calling a type converts: `Float(i)`, `Int(x)`."""

    __slots__ = ()
    _code: ClassVar[str]
    _is_float: ClassVar[bool]
    _range: ClassVar[range]
    ZERO: ClassVar[Any]
    ONE: ClassVar[Any]

    def __init_subclass__(cls, code: str) -> None:
        cls._code, cls._is_float, cls._layout = code, code[0] == "f", Layout.scalar(code)
        cls._count, cls._scalar, cls.__doc__ = 1, cls, f"A device `{code}`. Calling it converts, as Rust's `as` does."
        span = 2 if code == "bool" else 256**cls._layout.size
        cls._range = range(-span // 2, span // 2) if code[0] == "i" else range(span)
        cls.ZERO, cls.ONE = cls._zero(), cls._of([Handle.from_int(code, 1)])
        NAMED[code] = NAMED[cls.__name__] = cls

    def __new__(cls, value: Any = 0) -> Self:
        number = as_number(value)
        if isinstance(number, float):
            return cls._of([Handle.from_float(cls._code, number)])
        if number is not None:
            return to_scalar(bool(number) if cls._code == "bool" else number, cls)  # type: ignore[return-value]
        if not isinstance(value, Scalar):
            raise mismatch(cls, value)
        return value.cast(cls)

    @classmethod
    def _convert(cls, value: Any) -> Any:
        return to_scalar(value, cls)

    @classmethod
    def _dtype(cls) -> np.dtype[Any]:
        return np.dtype("?" if cls._code == "bool" else f"<{cls._code[0]}{cls._layout.size}")

    def _compare(self, other: Any, op: str, join: str) -> Bool:
        return other._compare(self, op, join) if isinstance(other, Vector) else apply(op, (self, coerce_one(other)))

    def _host(self, need: str) -> Any:
        """The number, for host code."""
        trace = active()
        loops = [slot.loop for slot in self._origins]
        if trace is not None and loops and None not in loops:
            for loop in loops:
                trace.must_repeat |= not loop.is_unrolled
                loop.is_unrolled = True
        number = None if self._origins or (trace and trace.must_repeat) else self._leaves[0].constant()
        if number is None:
            raise TypeError(f"this `{type(self).__name__}` is known only on the device, {need}")
        return number

    def __bool__(self) -> bool:
        return bool(self._host("so only a statement of a `@kernel` or `@callable` can branch on it"))

    def __hash__(self) -> int:
        return hash(self._host("so it cannot be a key of a dict or a set; index a list, or use `match`"))

    def __index__(self) -> int:
        return operator.index(self._host("but a host integer is needed; `for k in unroll(range(n))` gives those"))

    def __int__(self) -> int:
        return int(self._host("but this needs a host integer; `Int(x)` converts it on the device"))

    def __float__(self) -> float:
        return float(self._host("but this needs a host number; use its methods, such as `x.sin()`, or a `@callable`"))

    def __format__(self, spec: str) -> str:
        number = self._leaves[0].constant()
        if number is None:
            return hole(self, spec)
        return format(number, spec) if spec or not self._is_float else str(self._dtype().type(number))


def coerce_one(value: Any) -> Any:
    """A scalar or a literal as it is."""
    if not isinstance(value, Scalar) and as_number(value) is None:
        raise TypeError(f"cannot compare a scalar with {describe(value)}")
    return value


class Vector(Componentwise, Row[S]):
    """Two to four scalars, which are `x`, `y`, `z` and `w`. A swizzle is an attribute too: `v.zyx`.

    Calling a type takes a scalar for all components, a sequence, or any mix of scalars and vectors, and converts them.
    """

    __slots__ = ()
    ZERO: ClassVar[Any]
    ONE: ClassVar[Any]
    x: S
    y: S
    z: S
    w: S

    def __init_subclass__(cls, shape: tuple[type[Scalar], int]) -> None:
        cls._shape(*shape)
        cls._fields = {name: cls._field(at) for at, name in enumerate("xyzw"[: cls._len])}
        cls.__doc__ = f"A device vector of {cls._len} `{shape[0].__name__}`s."
        cls.ZERO, cls.ONE, NAMED[cls.__name__] = cls._zero(), cls(1), cls

    def __new__(cls, *parts: Any) -> Self:
        is_row = (Row, tuple, list, np.ndarray)
        scalars = [scalar for part in parts or (0,) for scalar in (part if isinstance(part, is_row) else (part,))]
        if len(scalars) not in (1, cls._len):
            raise TypeError(f"a `{cls.__name__}` has {cls._len} components, but was given {len(scalars)}")
        return cls._of([cls._element(scalar)._leaves[0] for scalar in scalars] * (cls._len // len(scalars)))

    @classmethod
    def splat(cls, value: Any) -> Self:
        """The vector with `value` for every component."""
        return cls._of(list(coerce(value, cls._element)._leaves) * cls._len)

    @classmethod
    def _convert(cls, value: Any) -> Any:
        return (
            cls.splat(value) if isinstance(value, Scalar) or as_number(value) is not None else super()._convert(value)
        )

    @classmethod
    def _swizzle(cls, name: str) -> list[Field] | None:
        is_swizzle = 1 <= len(name) <= 4 and set(name) <= cls._fields.keys()
        return [cls._fields[letter] for letter in name] if is_swizzle else None

    def __getattr__(self, name: str) -> Any:
        fields = self._swizzle(name)
        if fields is None:
            raise AttributeError(f"a `{type(self).__name__}` has no `{name}`")
        stem = self._element.__name__
        return NAMED[stem if len(name) == 1 else f"{stem}{len(name)}"]._of([self._leaves[at.first] for at in fields])

    def _compare(self, other: Any, op: str, join: str) -> Bool:
        unified = unify((self, other), "Compare")
        left, right = (unified.result(list(leaves) * (self._len // len(leaves))) for leaves in unified.operands)
        return Value._compare(left, right, op, join)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def extend(self, last: Any) -> Any:
        """The vector with one more component."""
        if self._len == 4:
            raise TypeError("a vector has at most 4 components")
        return coerce((*self, last), NAMED[f"{self._element.__name__}{self._len + 1}"])

    def to_array(self) -> list[S]:
        """The components."""
        return list(self)

    def any(self) -> Bool:
        """Whether some component is true."""
        return functools.reduce(operator.or_, self.cast(bool))

    def all(self) -> Bool:
        """Whether every component is true."""
        return functools.reduce(operator.and_, self.cast(bool))

    def element_sum(self) -> S:
        """The sum of the components."""
        return functools.reduce(operator.add, self)

    def element_product(self) -> S:
        """The product of the components."""
        return functools.reduce(operator.mul, self)

    def min_element(self) -> S:
        """The least component."""
        return functools.reduce(Componentwise.min, self)

    def max_element(self) -> S:
        """The greatest component."""
        return functools.reduce(Componentwise.max, self)

    def dot(self, other: Any) -> S:
        """The dot product, which is also `self @ other`."""
        return (self * other).element_sum()

    def __matmul__(self, other: Any) -> Any:
        return self.dot(other) if not isinstance(other, Value) or isinstance(other, Vector) else NotImplemented

    def perp_dot(self, other: Any) -> S:
        """Of two vectors of 2, the z of the cross product: positive if `other` is anticlockwise from it."""
        (x, y), other = self._sized(2, "perp_dot"), coerce(other, type(self))
        return x * other.y - y * other.x

    def cross(self, other: Any) -> Self:
        """The cross product of two vectors of 3."""
        other = coerce(other, type(self._sized(3, "cross")))
        return self.yzx * other.zxy - self.zxy * other.yzx

    def _sized(self, length: int, method: str) -> Self:
        if self._len != length:
            raise TypeError(f"`{method}` needs a vector of {length}, not a `{type(self).__name__}`")
        return self

    def length_squared(self) -> S:
        """The square of the length."""
        return self.dot(self)

    def distance_squared(self, other: Any) -> S:
        """The square of the distance between two points."""
        return (self - other).length_squared()

    def length(self) -> S:
        """The length."""
        return call("length", self)

    def distance(self, other: Any) -> S:
        """The distance between two points."""
        return call("distance", self, other)

    def normalize(self) -> Self:
        """The same direction with length 1. A zero vector gives NaN."""
        return call("normalize", self)

    def normalize_or_zero(self) -> Self:
        """The same direction with length 1, or zero if it has none."""
        return call("normalize_or_zero", self)

    def face_forward(self, incident: Any, reference: Any) -> Self:
        """The vector if `reference` points against `incident`, and otherwise its opposite."""
        return call("face_forward", self, incident, reference)

    def reflect(self, normal: Any) -> Self:
        """The direction after a bounce off a surface with this unit normal."""
        return call("reflect", self, normal)

    def refract(self, normal: Any, eta: Any) -> Self:
        """The direction of a unit vector after it crosses a surface with this unit normal, or zero if it is all
        reflected. `eta` is the index of refraction that it leaves over the one that it enters."""
        return call("refract", self, normal, eta)


def select(mask: Any, then: Any, otherwise: Any) -> Any:
    """`then` where `mask` is true, otherwise `otherwise`. Unlike `if`, it computes both. A vector of `Bool` chooses
    each component."""
    if all(isinstance(value, Componentwise) or as_number(value) is not None for value in (then, otherwise)):
        unified = unify((then, otherwise), "Select")
        if isinstance(mask, Vector) and unified.length == 1:
            unified = unify((then, otherwise, (unified.result(unified.operands[0]),) * mask._len), "Select")
        is_whole = not isinstance(mask, Vector)
        masks = coerce(mask, NAMED["Bool" if is_whole else f"Bool{unified.length}"])
        return unified.result(tracer.apply("select", [masks._leaves, *unified.operands[:2]]))
    if isinstance(then, tuple) and isinstance(otherwise, tuple) and len(then) == len(otherwise):
        return tuple(select(mask, a, b) for a, b in zip(then, otherwise, strict=True))
    wanted = type(otherwise if isinstance(otherwise, Value) and not isinstance(then, Value) else lift(then))
    operands = [coerce(mask, NAMED["Bool"]), coerce(then, wanted), coerce(otherwise, wanted)]
    return lower(wanted._of(tracer.apply("select", [operand._leaves for operand in operands])))
