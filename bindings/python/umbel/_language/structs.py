"""Structs, and the tuples that pass through a variable or a branch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import numpy as np

from .._native import Layout
from .annotations import evaluate, names_around
from .types import MAX_SCALARS, Field, FixedArray, Generated, Row, Value, as_type, cached, coerce, mismatch

if TYPE_CHECKING:
    from typing_extensions import Self


T = TypeVar("T")


def field_align(type_: type[Value]) -> int:
    """A field's alignment. Rust keeps `Vec4`, `Quat`, `Mat2` and `Mat4` in SIMD registers, and a struct has to match."""
    if issubclass(type_, FixedArray):
        return field_align(type_._element)
    is_simd = issubclass(type_, Row) and type_.__name__ in ("Float4", "FloatQuat", "Float2x2", "Float4x4")
    return 16 if is_simd else type_._layout.align


class Struct(Value):
    """The base of each `@struct`."""

    __slots__ = ()
    _defaults: ClassVar[dict[str, Any]] = {}

    def __new__(cls, *values: Any, **named: Any) -> Self:
        """The struct with these fields. One that is left out has its default, or is zero."""
        if len(values) > len(cls._fields):
            raise TypeError(f"`{cls.__name__}` has {len(cls._fields)} fields, but was given {len(values)}")
        given = dict(zip(cls._fields, values, strict=False))
        if twice := given.keys() & named.keys():
            raise TypeError(f"`{cls.__name__}` was given `{twice.pop()}` twice")
        return Struct.replace(cls._zero(), **{**cls._defaults, **given, **named})

    def replace(self, /, **changes: Any) -> Self:
        """The same struct with other values in these fields."""
        leaves = list(self._leaves)
        for name, value in changes.items():
            if name not in self._fields:
                raise TypeError(f"`{type(self).__name__}` has no field `{name}`")
            field = self._fields[name]
            try:
                leaves[field.first : field.first + field.type._count] = coerce(value, field.type)._leaves
            except (TypeError, OverflowError) as error:
                raise type(error)(f"field `{name}` of `{type(self).__name__}`: {error}") from None
        return self._of(leaves)

    @classmethod
    def _lay_out(cls, types: Mapping[str, type[Value]], like: np.dtype[Any] | None = None) -> None:
        """As C does, or as a structured dtype says."""
        fields, first, end = {}, 0, 0
        aligns = {name: field_align(type_) for name, type_ in types.items()}
        if like is not None and any((cast(Any, like.fields)[n][1] | like.itemsize) % aligns[n] for n in types):
            aligns = {name: type_._layout.align for name, type_ in types.items()}
        align = max(aligns.values(), default=1)
        for name, type_ in types.items():
            offset = end + -end % aligns[name] if like is None else cast(Any, like.fields)[name][1]
            fields[name] = Field(type_, first, offset)
            first, end = first + type_._count, offset + type_._layout.size
        if first > MAX_SCALARS:
            raise TypeError(f"a value holds at most {MAX_SCALARS} scalars, but `{cls.__name__}` has {first}")
        size = end + -end % align if like is None else like.itemsize
        cls._fields, cls._count = fields, first
        cls._layout = Layout.structure([(field.offset, field.type._layout) for field in fields.values()], size, align)

    @classmethod
    def _convert(cls, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, np.void) and value.dtype.names == tuple(cls._fields):
            value = tuple(value)  # type: ignore[arg-type]
        if isinstance(value, Struct) and list(value._fields) == list(cls._fields):
            is_anonymous = isinstance(cls, Generated) or isinstance(type(value), Generated)
            if is_anonymous or value._layout == cls._layout:
                value = tuple(value._part(field) for field in value._fields.values())
        if not isinstance(value, tuple) or len(value) != len(cls._fields):
            raise mismatch(cls, value)
        return Struct.replace(cls._zero(), **dict(zip(cls._fields, value, strict=True)))

    @classmethod
    def _dtype(cls) -> np.dtype[Any]:
        fields = cls._fields.values()
        formats, offsets = [field.type._dtype() for field in fields], [field.offset for field in fields]
        spec = {"names": list(cls._fields), "formats": formats, "offsets": offsets, "itemsize": cls._layout.size}
        return np.dtype(spec, align=True)  # type: ignore[call-overload, no-any-return]

    def __getattribute__(self, name: str) -> Any:
        field = type(self)._fields.get(name)
        return object.__getattribute__(self, name) if field is None else Value._part(self, field)

    def __format__(self, spec: str) -> str:
        fields = (f"{name}={self._part(field):{spec}}" for name, field in self._fields.items())
        return f"{type(self).__name__}({', '.join(fields)})"


def fields_of(cls: type) -> dict[str, Any]:
    """The annotations of a class and its bases, evaluated."""
    import inspect

    around, found = names_around(), {}
    for base in reversed(cls.__mro__):
        if base not in Struct.__mro__:
            scope = getattr(inspect.getmodule(base), "__dict__", {})
            for name, annotation in inspect.get_annotations(base).items():
                found[name] = evaluate(annotation, scope, around)
    return {name: type_ for name, type_ in found.items() if getattr(type_, "__origin__", type_) is not ClassVar}


def rebuild(cls: type, bases: Iterable[type], without: Iterable[str] = ()) -> Any:
    """A class with other bases."""
    dropped = {"__dict__", "__weakref__", *without}
    members = {name: member for name, member in vars(cls).items() if name not in dropped}
    made = type(cls.__name__, tuple(bases), members)
    made.__qualname__ = cls.__qualname__
    return made


def struct(cls: type[T]) -> type[T]:
    """Makes a class of annotated fields a device type, laid out as C and Rust's `#[repr(C)]` do.

    It is a value like a number: `q = p` copies it. Its methods can be `@callable`. Deriving the class from
    `Struct` changes nothing but what a type checker knows of it.
    """
    types = {}
    for name, annotation in fields_of(cls).items():
        if name.startswith("_") and hasattr(Struct, name):
            raise TypeError(f"a field of `{cls.__name__}` cannot be named `{name}`")
        try:
            types[name] = as_type(annotation)
        except TypeError as error:
            raise TypeError(f"field `{name}` of `{cls.__name__}`: {error}") from None
    bases = [base for base in cls.__bases__ if base is not object]
    made = rebuild(cls, bases if issubclass(cls, Struct) else (*bases, Struct), types)
    made._defaults = {**made._defaults, **{name: vars(cls)[name] for name in types if name in vars(cls)}}
    made._lay_out(types)
    type.__setattr__(made, "__match_args__", tuple(types))
    return made  # type: ignore[no-any-return]


@cached
def struct_of_dtype(dtype: np.dtype[Any]) -> type[Struct]:
    """The struct with a structured dtype's fields. It has C's layout if the dtype's is not one that a device can use."""
    types = {name: as_type(dtype[name]) for name in dtype.names or ()}
    made: Any = Generated("Record", (Struct,), {"__slots__": (), "_recipe": (struct_of_dtype, (dtype,))})
    made._lay_out(types, dtype)
    fields = list(made._fields.values())
    ends = [0, *(field.offset + field.type._layout.size for field in fields)]
    is_misplaced = any(
        at.offset < end or at.offset % at.type._layout.align for at, end in zip(fields, ends, strict=False)
    )
    if is_misplaced or made._layout.size % made._layout.align:
        made._lay_out(types)
    return made  # type: ignore[no-any-return]


class Tuple(Struct):
    """A tuple as one value."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Value]:
        return map(self._part, self._fields.values())


@cached
def tuple_type(members: tuple[type[Value], ...]) -> type[Tuple]:
    """The type of a tuple."""
    name = f"tuple[{', '.join(member.__name__ for member in members)}]" if members else "None"
    made: Any = Generated(name, (Tuple,), {"__slots__": (), "_recipe": (tuple_type, (members,))})
    made._lay_out({str(at): member for at, member in enumerate(members)})
    return made  # type: ignore[no-any-return]
