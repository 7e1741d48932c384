"""Variables and elements, which are loaded when they are read. Users' code never holds one."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._native import Handle, Layout, tracer
from .literals import as_number, refreshed
from .messages import host_text
from .numbers import Scalar, Vector
from .slots import Slot, is_liftable, lower, slot_here
from .structs import Tuple
from .tracing import current
from .types import NAMED, Field, Row, Value, as_type, coerce, describe

ATOMICS = {
    "fetch_add": "add",
    "fetch_sub": "add",
    "fetch_min": "min",
    "fetch_max": "max",
    "fetch_and": "and",
    "fetch_or": "or",
    "fetch_xor": "xor",
    "swap": "swap",
    "compare_exchange": "swap",
}


def as_index(index: Any) -> Handle:
    """An integer of the host's or the device's."""
    number = as_number(index)
    if isinstance(number, int):
        if number < 0:
            raise IndexError(f"index {number} is out of range: device memory is not indexed from its end")
        return Handle.from_int("u32", min(number, 2**32 - 1))
    if not isinstance(index, Scalar) or index._is_float or index._code == "bool":
        advice = "; `//` divides integers, and `Int(x)` converts" if isinstance(index, Scalar | float) else ""
        raise TypeError(f"an index must be an integer, not {describe(index)}{advice}")
    return index._leaves[0]


def as_coordinates(index: Any, rank: int) -> list[Handle]:
    """An integer for each axis, from a tuple, a list or a vector."""
    parts = list(index) if isinstance(index, tuple | list | Row | np.ndarray) else [index]
    if len(parts) != rank:
        advice = f"; write `a[{', '.join('ijkl'[:rank])}]`" if len(parts) < rank else ""
        advice = f"; take its `.{'xyz'[:rank]}`" if isinstance(index, Vector) and not advice else advice
        raise IndexError(f"this has {rank} {'axis' if rank == 1 else 'axes'}, but the index has {len(parts)}{advice}")
    return [as_index(part) for part in parts]


class ListCopy(list[Any]):
    """A list that has been read from a variable or a table. Python would have given the list itself, so after a change
    to this one, `origin` must not be used."""

    def __init__(self, items: Iterable[Any], origin: object) -> None:
        super().__init__(items)
        self.origin = origin

    def __setitem__(self, index: Any, value: Any) -> None:
        outdate(self)
        super().__setitem__(index, value)


def outdate(value: object) -> None:
    """Says that a list is about to change, which whatever it was copied from will miss."""
    while isinstance(value, ListCopy | Place) and value.origin is not None:
        value = value.origin
        current().outdated[id(value)] = value


class Place:
    """Memory that holds one value. That of a type with no scalars is nowhere."""

    def __init__(self, native: Any, type_: type[Value], slot: Slot | None = None) -> None:
        self.native, self.type, self.slot = native, type_, slot
        self.origin: object = None
        """For a variable or a table, the list that it was made from."""
        self.whole: Place = self

    @staticmethod
    def variable(value: Any, slot: Slot) -> Place:
        """A new variable."""
        first = slot.fit(value)
        place = Place(tracer.variable(first._layout, first._leaves), type(first), slot)
        place.origin = value if isinstance(value, list) else None
        return place

    def _value(self, leaves: Sequence[Handle]) -> Any:
        return self._copied(self.slot.give(self.type, leaves)) if self.slot else lower(self.type._of(leaves))

    def _copied(self, value: Any) -> Any:
        return ListCopy(map(self._copied, value), self.whole) if isinstance(value, list) else value

    def like(self) -> Any:
        """A value of its type."""
        return self._value(self.type._zero()._leaves)

    def load(self) -> Any:
        """What it holds now."""
        return self._value(self.native.load(self.type._layout) if self.native else [])

    def store(self, value: Any) -> None:
        """Assigns to it."""
        value = self.slot.fit(value) if self.slot else coerce(value, self.type)
        # After a slot has changed its type, the run is only looking for more hints.
        if type(value) is self.type and self.native:
            self.native.store(self.type._layout, value._leaves)

    def _part(self, field: Field, at: int = 0) -> Place:
        slot = self.slot.parts[at] if self.slot and self.slot.parts else None
        part = Place(self.native and self.native.part(field.offset), field.type, slot)
        part.whole = self.whole
        return part

    def attribute(self, name: str) -> Any:
        """A field, a swizzle, an atomic, or whatever its value has."""
        if name in self.type._fields:
            return self._part(self.type._fields[name])
        if issubclass(self.type, Vector) and (fields := self.type._swizzle(name)):
            return Swizzle([self._part(field) for field in fields])
        if issubclass(self.type, Scalar) and name in ATOMICS:
            return functools.partial(self._atomic, name)
        if issubclass(self.type, Vector) and name in ("fetch_add", "fetch_sub", "fetch_min", "fetch_max"):
            return functools.partial(self._each_atomic, name)
        return getattr(self.load(), name)

    def item(self, index: Any) -> Any:
        """An element."""
        if issubclass(self.type, Tuple) and not isinstance(index, Value | slice):
            at = range(len(self.type._fields))[index]
            return self._part(self.type._fields[str(at)], at)
        if not issubclass(self.type, Row) or isinstance(index, slice):
            whole = self.load()
            return item_of(list(whole) if isinstance(whole, Row) else whole, index)
        if isinstance(index, tuple):
            _refuse_pairs(self.type)
            return functools.reduce(lambda place, part: place.item(part), index, self)
        if not isinstance(index, Value):
            return self._part(self.type._field(index))
        element = self._part(Field(self.type._element, 0, 0))
        element.native = self.native and self.native.element(element.type._layout, self.type._len, as_index(index))
        return element

    def _each_atomic(self, name: str, *operands: Any) -> Any:
        type_: Any = self.type
        vectors = [coerce(operand, type_) for operand in operands]
        olds = [self.item(at)._atomic(name, *(vector[at] for vector in vectors)) for at in range(type_._len)]
        return type_._of([old._leaves[0] for old in olds])

    def _atomic(self, name: str, *operands: Any) -> Any:
        type_: Any = self.type
        op, count = ATOMICS[name], 2 if name == "compare_exchange" else 1
        if type_._layout.size < 4 or (type_._is_float and op in ("and", "or", "xor")):
            raise TypeError(f"there is no `{name}` on a `{type_.__name__}`")
        if len(operands) != count:
            raise TypeError(f"`{name}` takes {count} {'value' if count == 1 else 'values'}, not {len(operands)}")
        *expected, value = (coerce(operand, type_)._leaves[0] for operand in operands)
        if name == "fetch_sub":
            (value,) = tracer.apply("neg", [[value]])
        return type_._of([self.native.atomic(type_._layout, op, value, expected[0] if expected else None)])


class Swizzle(Place):
    """Components of a vector in memory, in any order."""

    def __init__(self, parts: list[Place]) -> None:
        super().__init__(None, NAMED[f"{parts[0].type.__name__}{len(parts)}"])
        self.parts = parts

    def load(self) -> Any:
        return self.type._of([part.load()._leaves[0] for part in self.parts])

    def store(self, value: Any) -> None:
        if len({part.native.offset for part in self.parts}) < len(self.parts):
            raise TypeError("a swizzle that repeats a component cannot be assigned")
        components: Any = coerce(value, self.type)
        for part, component in zip(self.parts, components, strict=True):
            part.store(component)

    def _part(self, field: Field, at: int = 0) -> Place:
        return self.parts[field.first]

    def item(self, index: Any) -> Any:
        return item_of(self.load(), index) if isinstance(index, Value) else super().item(index)


def _refuse_pairs(type_: type) -> None:
    if hasattr(type_, "from_cols"):
        raise TypeError("a matrix holds columns, and is indexed as `m[column][row]`")


def loaded(value: Any) -> Any:
    """What a place holds, or anything else as it is."""
    return value.load() if isinstance(value, Place) else value


def item_of(row: Any, index: Any) -> Any:
    """An element of a value, or of a host sequence, at an index that may be the device's."""
    if isinstance(row, Row | np.ndarray) and isinstance(index, tuple | Vector):
        parts = list(index)
        if isinstance(row, Row) or any(isinstance(part, Value) for part in parts):
            _refuse_pairs(type(row))
            return functools.reduce(item_of, parts, row)
    if not isinstance(index, Scalar) or not isinstance(row, Row | list | tuple | np.ndarray):
        return row[host_text(index)]
    index = refreshed(index)
    if isinstance(row, np.ndarray):
        element = as_type(np.dtype((row.dtype, row.shape[1:])))
        data = np.ascontiguousarray(row, element._dtype().base).tobytes()
        memory = tracer.table(Layout.array(element._layout, len(row)), data)
        return Place(tracer.element(memory, [as_index(index)]), element).load()
    if isinstance(row, Row):
        slot, element, leaves = None, row._element, list(row._leaves)
    elif is_liftable(list(row)):
        slot = slot_here(("table", len(row)))
        for member in row:
            slot.learn(member)
        leaves = [leaf for member in row for leaf in slot.fit(member)._leaves]
        element = slot.type
    else:
        return row[index]
    memory = tracer.spill(Layout.array(element._layout, len(row)), leaves)
    place = Place(tracer.element(memory, [as_index(index)]), element, slot)
    place.origin = row
    return place.load()
