"""What all device values share. A type is a subclass of `Value`, and a value is its scalars in the layout's order."""

from __future__ import annotations

import copyreg
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from .._native import Handle, Layout, tracer

if TYPE_CHECKING:
    from typing_extensions import Self

    from .names import Bool
    from .numbers import Scalar

V = TypeVar("V", bound="Value")
F = TypeVar("F", bound=Callable[..., Any])
E = TypeVar("E", bound="Value")

MAX_SCALARS = 4096
"""The most scalars in one value."""

NAMED: dict[str, type[Any]] = {}
"""The language's own types, by name and, for scalars, by Rust's name too."""


class Field(NamedTuple):
    """A part of a value."""

    type: type[Value]
    first: int
    """Its first scalar among the value's."""
    offset: int


class Value:
    """A value inside a kernel, or outside one a constant. It never changes: assigning to a part of a variable gives
    the variable a new value."""

    __slots__ = ("_leaves", "_origins")
    __array_priority__ = 100

    _layout: ClassVar[Layout]
    _count: ClassVar[int]
    _fields: ClassVar[dict[str, Field]] = {}
    _scalar: ClassVar[type[Scalar] | None] = None
    """The type of every scalar in it, unless it has a struct."""

    _leaves: Sequence[Handle]
    _origins: tuple[Any, ...]
    """The slots from whose literals a scalar has its type."""

    @classmethod
    def _of(cls, leaves: Sequence[Handle], origins: tuple[Any, ...] = ()) -> Self:
        value = object.__new__(cls)
        _set_leaves(value, leaves)
        _set_origins(value, origins)
        return value

    @classmethod
    def _zero(cls) -> Self:
        return cls._of(Handle.read(cls._layout, bytes(cls._layout.size)))

    @classmethod
    def _convert(cls, value: Any) -> Self:
        """A value of another type as this one, where that needs no cast."""
        raise mismatch(cls, value)

    @classmethod
    def _dtype(cls) -> np.dtype[Any]:
        raise TypeError(f"`{cls.__name__}` has no NumPy type")

    def _part(self, field: Field) -> Value:
        return field.type._of(self._leaves[field.first : field.first + field.type._count])

    def _compare(self, other: Any, op: str, join: str) -> Bool:
        result: list[Handle] = []
        for left, right in zip(self._leaves, coerce(other, type(self))._leaves, strict=True):
            test = tracer.apply(op, [[left], [right]])
            result = tracer.apply(join, [result, test]) if result else test
        answer: Bool = NAMED["Bool"]._of(result or [Handle.from_int("bool", op == "eq")])
        return answer

    def __eq__(self, other: object) -> Bool:  # type: ignore[override]
        return self._compare(other, "eq", "and") if _is_data(other) else NotImplemented

    def __ne__(self, other: object) -> Bool:  # type: ignore[override]
        return self._compare(other, "ne", "or") if _is_data(other) else NotImplemented

    def __hash__(self) -> int:
        return hash(to_bytes(type(self), self))

    def __bool__(self) -> bool:
        raise TypeError(f"a `{type(self).__name__}` is no condition; compare it, or use `.any()` or `.all()`")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise unchangeable(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (type(self), to_bytes(type(self), self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if any(leaf.constant() is None for leaf in self._leaves):
            raise TypeError(
                "a NumPy array cannot hold device values; use a vector such as `Float3(x, y, z)`, or a list"
            )
        return np.array(np.frombuffer(to_bytes(type(self), self), dtype_of(type(self)))[0], dtype)

    def __format__(self, spec: str) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return format(self)


_set_leaves, _set_origins = vars(Value)["_leaves"].__set__, vars(Value)["_origins"].__set__


class Constant:
    """A host object that stands for one value of `_type`, as a variant with no fields does."""

    _type: Any


def _is_data(value: object) -> bool:
    return isinstance(value, Value | int | float | tuple | list | np.generic | np.ndarray)


def describe(value: object) -> str:
    """A value's type, for an error."""
    if isinstance(value, bool | int | float) or value is None:
        return f"`{value!r}`"
    if isinstance(value, list) or type(value) is tuple:
        return f"a `{'list' if isinstance(value, list) else 'tuple'}` of {len(value)}"
    return f"a `{type(value).__name__}`"


def mismatch(wanted: type[Value], value: object) -> TypeError:
    """The error for a value of the wrong type."""
    advice = ""
    if wanted._scalar and wanted._count <= 4 and getattr(value, "_count", 0) == wanted._count:
        advice = f"; convert it with `{wanted.__name__}(x)`"
    return TypeError(f"expected a `{wanted.__name__}`, but this is {describe(value)}{advice}")


def unchangeable(value: Value) -> TypeError:
    """The error for assigning into a value."""
    return TypeError(
        f"this `{type(value).__name__}` is a value, which cannot change. Assign to a part of a variable inside a "
        "`@kernel` or `@callable`, or make a new value, as `replace` does for a struct"
    )


def coerce(value: Any, wanted: type[V]) -> V:
    """A value as a type that it must have. A literal takes the type, and an integer becomes a float, as in Python."""
    if type(value) is wanted and not value._origins:
        return value
    return wanted._convert(value)


class Row(Value, Generic[E]):
    """Elements of one type: a vector, the columns of a matrix, or an array."""

    __slots__ = ()
    _element: ClassVar[type[Any]]
    _len: ClassVar[int]

    @classmethod
    def _shape(cls, element: type[Value], length: int) -> None:
        if element._count * length > MAX_SCALARS:
            raise TypeError(f"a value holds at most {MAX_SCALARS} scalars: use `local`, `table` or a buffer")
        cls._element, cls._len, cls._scalar = element, length, element._scalar
        cls._layout, cls._count = Layout.array(element._layout, length), element._count * length

    @classmethod
    def _field(cls, index: Any) -> Field:
        at = operator.index(index)
        if not -cls._len <= at < cls._len:
            raise IndexError(f"index {at} is out of range for a `{cls.__name__}`")
        at %= cls._len
        return Field(cls._element, at * cls._element._count, at * cls._element._layout.size)

    @classmethod
    def _convert(cls, value: Any) -> Any:
        if not isinstance(value, Row | tuple | list | np.ndarray) or getattr(value, "ndim", 1) == 0:
            raise mismatch(cls, value)
        if len(value) != cls._len:
            raise TypeError(f"a `{cls.__name__}` has {cls._len} elements, but this has {len(value)}")
        try:
            return cls._of([leaf for element in value for leaf in coerce(element, cls._element)._leaves])
        except TypeError:
            if isinstance(value, Row):
                raise mismatch(cls, value) from None
            raise

    @classmethod
    def _dtype(cls) -> np.dtype[Any]:
        inner = cls._element._dtype()
        return np.dtype((inner.base, (cls._len, *inner.shape)))

    def __len__(self) -> int:
        return self._len

    def __iter__(self) -> Iterator[E]:
        return (self[at] for at in range(self._len))

    def __getitem__(self, index: Any) -> E:
        if isinstance(index, Value | tuple):
            from .places import item_of

            return item_of(self, index)  # type: ignore[no-any-return]
        return self._part(self._field(index))  # type: ignore[return-value]

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise unchangeable(self)

    def __format__(self, spec: str) -> str:
        return "[" + ", ".join(format(element, spec) for element in self) + "]"


class FixedArray(Row[Any]):
    """`FixedArray[Float, 9]` is Rust's `[f32; 9]`. In a kernel a list of numbers or values becomes one by itself."""

    __slots__ = ()

    def __class_getitem__(cls, parameters: tuple[Any, int]) -> type[FixedArray]:
        element, length = parameters
        return array_type(as_type(element), operator.index(length))

    def __new__(cls, elements: Any = None) -> Self:
        """The array of these elements, or of zeros."""
        return cls._zero() if elements is None else coerce(elements, cls)


class Generated(type):
    """The class of a type that a function makes, and that pickles as that call."""

    _recipe: tuple[Any, ...]


copyreg.pickle(Generated, operator.attrgetter("_recipe"))


def cached(function: F) -> F:
    """`functools.cache`, whose stubs take no class of values for hashable."""
    return cast(F, functools.cache(function))


@cached
def array_type(element: type[Value], length: int) -> type[FixedArray]:
    """The type of `length` elements in a row."""
    if length < 0:
        raise ValueError(f"an array cannot have {length} elements")
    members = {"__slots__": (), "_recipe": (array_type, (element, length))}
    made: Any = Generated(f"FixedArray[{element.__name__}, {length}]", (FixedArray,), members)
    made._shape(element, length)
    return made  # type: ignore[no-any-return]


def as_type(what: Any) -> type[Any]:
    """The type that a class, `float`, `int`, `bool` or a NumPy dtype stands for."""
    if isinstance(what, type) and issubclass(what, Value):
        if not hasattr(what, "_layout"):
            raise TypeError(f"`{what.__name__}` is a family of types; name one, such as `Float3`")
        return what
    if what is float or what is int or what is bool:
        return NAMED[what.__name__.capitalize()]
    if isinstance(what, int | tuple | list | np.ndarray):
        raise TypeError(f"expected a type such as `umbel.Float`, not {describe(what)}; are the arguments in order?")
    if not (isinstance(what, np.dtype | str) or isinstance(what, type) and issubclass(what, np.generic)):
        raise TypeError(f"a device has no type `{getattr(what, '__name__', what)}`; use one such as `umbel.Float`")
    dtype = np.dtype(what)
    if dtype.names is not None:
        from .structs import struct_of_dtype

        return struct_of_dtype(dtype)
    if dtype.subdtype is not None:
        result = as_type(dtype.base)
        for length in reversed(dtype.shape):
            result = row_type(result, length)
        return result
    name = "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
    if name not in NAMED:
        raise TypeError(f"a device has no type for NumPy's `{dtype}`")
    return NAMED[name]


def row_type(element: type[Any], length: int) -> type[Any]:
    """The vector of these scalars or the matrix of these columns if it has a name, and otherwise the array."""
    stem = element.__name__
    named = NAMED.get(f"{stem}x{length}" if stem[-1].isdigit() else f"{stem}{length}")
    return named if named is not None and named._element is element else array_type(element, length)


def layout_of(type_: type[Value]) -> Layout:
    """How a type lies in memory."""
    return type_._layout


def dtype_of(element: Any, /) -> np.dtype[Any]:
    """NumPy's form of a type. A matrix's axes are its column and then its row."""
    return cast(type[Value], as_type(element))._dtype()


def scalar_of(type_: type[Value]) -> type[Scalar] | None:
    """The type of every scalar in a type that has no struct in it."""
    return type_._scalar


def to_bytes(type_: type[Value], value: Any) -> bytes:
    """A host value in a type's layout."""
    data = Handle.write(type_._layout, coerce(value, type_)._leaves)
    if data is None:
        raise TypeError(f"this `{type_.__name__}` is computed on the device, so the host cannot have it")
    return data


def from_bytes(type_: type[V], data: bytes) -> V:
    """The constant that these bytes are."""
    return type_._of(Handle.read(type_._layout, bytes(data)))
