"""Enums whose variants may have fields. As in Rust, a device keeps one as the words of its host form."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .._native import Handle, Layout
from .builtins import scalars_of
from .control import any_of
from .messages import mark, require
from .names import Bool, UInt
from .structs import Struct, rebuild, struct
from .types import NAMED, Constant, Value, as_type, coerce, mismatch


class Enum(Value):
    """The base of each `@enum`."""

    __slots__ = ()
    _tag: ClassVar[Any]
    _word: ClassVar[Any]
    _variants: ClassVar[list[Variant]]

    @classmethod
    def _convert(cls, value: Any) -> Any:
        if isinstance(value, Variant) and value._type is cls and not value._struct._fields:
            return value()
        if isinstance(value, np.void) and value.dtype == cls._dtype():
            return cls._of(Handle.read(cls._layout, value.tobytes()))
        raise mismatch(cls, value)

    @classmethod
    def _dtype(cls) -> np.dtype[Any]:
        words = np.dtype((cls._word._dtype(), (cls._count,)))
        return np.dtype({"names": ["words"], "formats": [words], "itemsize": cls._layout.size})

    def _unpack(self, offset: int, scalar: Any) -> Any:
        size, bits = self._word._layout.size, NAMED[f"u{8 * scalar._layout.size}"]
        words = [self._word._of([leaf]) for leaf in self._leaves[offset // size :]]
        low = (words[0] >> 8 * (offset % size) if offset % size else words[0]).cast(bits)
        whole = low | words[1].cast(bits) << 32 if scalar._layout.size > size else low
        return whole.cast(Bool) if scalar is Bool else whole.bitcast(scalar)

    def _pack(self, offset: int, value: Any) -> Any:
        size, leaves = self._word._layout.size, list(self._leaves)
        bits = value.cast("u1") if isinstance(value, Bool) else value.to_bits()
        for done in range(0, value._layout.size, size):
            part = (bits >> 8 * done if done else bits).cast(self._word)
            at = (offset + done) // size
            leaves[at] = (
                self._word._of([leaves[at]]) | (part << 8 * (offset % size) if offset % size else part)
            )._leaves[0]
        return self._of(leaves)

    def tag(self) -> Any:
        """The number of its variant."""
        return self._unpack(0, self._tag)

    @classmethod
    def from_tag(cls, tag: Any) -> Any:
        """The variant with a tag, and zeros for any fields. A tag that none has is a fault."""
        tag = coerce(tag, cls._tag)
        is_known = coerce(any_of(tag == variant.tag() for variant in cls._variants), Bool)
        require(is_known._leaves[0], f"{tag} is the tag of no variant of `{cls.__name__}`")
        return cls._zero()._pack(0, tag)

    def __eq__(self, other: object) -> Bool:  # type: ignore[override]
        return other._holds(self) if isinstance(other, Variant) else super().__eq__(other)

    def __ne__(self, other: object) -> Bool:  # type: ignore[override]
        return ~other._holds(self) if isinstance(other, Variant) else super().__ne__(other)

    __hash__ = Value.__hash__

    def __format__(self, spec: str) -> str:
        parts = []
        for variant in self._variants:
            holds = variant._holds(self)
            known = holds._leaves[0].constant()
            if known is not False:
                text = format(variant._fields_of(self), spec).removesuffix("()")
                parts.append(text if known else mark(self, "{(}", list(holds._leaves)) + text + mark(self, "{)}", []))
        return "".join(parts)


class Variant(Constant):
    """One variant of an enum. Calling it makes a value, and in a `case` it is a pattern."""

    def __init__(self, enum: type[Enum], tag: int, fields: Any, scalars: list[tuple[int, Any]]) -> None:
        self._type, self._number, self._struct, self._scalars = enum, tag, fields, scalars

    def __call__(self, *values: Any, **named: Any) -> Any:
        result = self._type._zero()._pack(0, self._type._tag(self._number))
        for (offset, scalar), leaf in zip(self._scalars, self._struct(*values, **named)._leaves, strict=True):
            result = result._pack(offset, scalar._of([leaf]))
        return result

    def __repr__(self) -> str:
        return f"{self._type.__name__}.{self._struct.__name__}"

    def tag(self) -> int:
        """Its number, as a value of it gives."""
        return self._number

    def _holds(self, value: Any) -> Bool:
        """Whether a value is of this variant."""
        return coerce(value, self._type).tag() == self._number  # type: ignore[no-any-return]

    def _fields_of(self, value: Any) -> Struct:
        """A value's fields, as if it were of this variant."""
        whole = coerce(value, self._type)
        return self._struct._of([whole._unpack(offset, scalar)._leaves[0] for offset, scalar in self._scalars])  # type: ignore[no-any-return]


def enum(cls: type | None = None, /, *, tag: Any = UInt) -> Any:
    """Makes a class an enum, laid out as Rust's with `#[repr(u32)]`, or with the type `tag`.

    Each class inside it is a variant with annotated fields, and each integer a variant with that tag and no fields. A
    class takes the tag after the one before. Some variant must have the tag 0, because new memory is zero.
    """
    if cls is None:
        return lambda cls: enum(cls, tag=tag)
    tag_type: Any = as_type(tag)
    if tag_type._scalar is not tag_type or tag_type._code[0] not in "iu":
        raise TypeError(f"the tag of an enum is an integer, not a `{tag_type.__name__}`")
    declared: dict[str, tuple[int, Any]] = {}
    number = 0
    for name, member in vars(cls).items():
        if isinstance(member, int | type) and not name.startswith("_"):
            number = member if isinstance(member, int) else number
            declared[name] = number, struct(type(name, (), {}) if isinstance(member, int) else member)
            number += 1
    tags = [number for number, _ in declared.values()]
    if 0 not in tags or len(set(tags)) < len(tags):
        raise TypeError(f"the tags of `{cls.__name__}` must differ, and one must be 0")

    made = rebuild(cls, (Enum,), declared)
    made._variants, size, align = [], 0, tag_type._layout.size
    for name, (number, fields) in declared.items():
        # Each variant is a struct that starts with the tag.
        whole: Any = type("Whole", (Struct,), {})
        whole._lay_out({"": tag_type} | {field: at.type for field, at in fields._fields.items()})
        variant = Variant(made, tag_type(number)._leaves[0].constant(), fields, scalars_of(whole)[1:])
        made._variants.append(variant)
        setattr(made, name, variant)
        size, align = max(size, whole._layout.size), max(align, whole._layout.align)
    size += -size % align
    made._tag, made._word = tag_type, NAMED[f"u{8 * min(align, 4)}"]
    made._count = size // min(align, 4)
    made._layout = Layout.structure([(0, Layout.array(made._word._layout, made._count))], size, align)
    return made
