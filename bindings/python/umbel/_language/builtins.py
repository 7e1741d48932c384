"""Calls the functions that are written once, in Rust, by their names in the table of `bindings/builtins`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._native import Layout, Object
from .literals import as_number, is_weak, refreshed, to_scalar, unify
from .slots import lower
from .structs import Struct, Tuple, tuple_type
from .types import NAMED, Row, Value, coerce, describe, row_type


@dataclass
class Search:
    """A search of a library's, which a `for` loop runs on the device."""

    begin: Callable[[int], Any]
    """Makes an open block the loop, and gives its variable."""

    def __iter__(self) -> Any:
        raise TypeError("a search runs only as the `for` statement of a `@kernel` or `@callable`")


@functools.cache
def type_of(layout: Layout) -> type[Value]:
    """The plainest type with a layout. That of a struct is a tuple."""
    if (array := layout.as_array()) is not None:
        return row_type(type_of(array[0]), array[1])
    if (fields := layout.as_structure()) is not None:
        return tuple_type(tuple(type_of(field) for _, field in fields))
    return NAMED[repr(layout)]


_TO_FLOAT = 100
"""The cost of making an integer a float."""

_signatures = functools.cache(_native.signatures)


def _cost(wanted: type[Value], value: Any) -> int | None:
    """How far a value is from a type, if it can have it at all."""
    if isinstance(value, Value) and value._layout == wanted._layout:
        return 0
    if issubclass(wanted, Row | Struct) and isinstance(value, tuple | list | np.ndarray | Row):
        parts = (
            [wanted._element] * wanted._len if issubclass(wanted, Row) else [at.type for at in wanted._fields.values()]
        )
        return _total(map(_cost, parts, value)) if len(parts) == len(value) else None
    if issubclass(wanted, Row):
        inner = _cost(wanted._element, value) if wanted._element is wanted._scalar else None
        return None if inner is None else inner + 10
    scalar, number = wanted._scalar, as_number(value)
    if scalar is None or (number is None and type(value) is not getattr(value, "_scalar", None)):
        return None
    if scalar._code == "bool":
        return 0 if isinstance(number, bool) else None
    if scalar._is_float != (value._is_float if number is None else isinstance(number, float)):
        return _TO_FLOAT if scalar._is_float else None
    return 0 if number is not None else 1 if is_weak(value) else None


def _total(costs: Iterable[int | None]) -> int | None:
    known = list(costs)
    return None if None in known else sum(cost or 0 for cost in known)


def _cost_of_shape(shape: tuple[str, Any], value: Any) -> int | None:
    kind, detail = shape
    if kind == "opaque":
        return 0 if isinstance(value, Object) and value.name == detail else None
    if kind == "scalars":
        return 0 if isinstance(value, Value) and value._scalar is type_of(detail) else None
    if kind == "function":
        return 0 if callable(value) else None
    return _cost(type_of(detail), value)


def _argument(shape: tuple[str, Any], value: Any, weak: type[Any] | None) -> Any:
    kind, detail = shape
    if kind == "function":
        takes, gives = map(type_of, detail)
        return lambda leaves: list(coerce(value(lower(takes._of(leaves))), gives)._leaves)
    if kind == "opaque":
        return value
    if kind == "scalars" or (isinstance(value, Value) and value._layout == detail and not value._origins):
        return value._leaves
    wanted: Any = type_of(detail)
    return (to_scalar(value, weak, is_firm=False) if wanted is weak else coerce(value, wanted))._leaves


def _retype(value: Value, returns: Any, origins: tuple[Any, ...]) -> Any:
    if isinstance(returns, type):
        return returns._of(value._leaves)  # type: ignore[attr-defined]
    if isinstance(value, Tuple):
        members = list(value)
        return tuple(map(_retype, members, returns or [None] * len(members), [origins] * len(members)))
    return value._of(value._leaves, origins) if origins and type(value) is origins[0].type else value


def _result(shape: tuple[str, Any], result: Any, returns: Any, origins: tuple[Any, ...] = ()) -> Any:
    kind, detail = shape
    if kind == "query":
        return Search(lambda label: _result(detail, result.begin(label), returns))
    if kind == "value":
        return _retype(type_of(detail)._of(result), returns, origins) if result else None
    return returns._of(result) if kind == "scalars" else result


def _has_float(value: Any) -> bool:
    if isinstance(value, tuple | list | np.ndarray) and as_number(value) is None:
        return any(map(_has_float, value))
    return isinstance(as_number(value), float) or getattr(getattr(value, "_scalar", None), "_is_float", False)


def _refuse_mixed_integers(rows: Any, chosen: Any, arguments: tuple[Any, ...]) -> None:
    """An `Int` and a `UInt` fit only a row of floats, but with no float among them `clamp` must give an integer."""
    if len(arguments) < 2 or not isinstance(arguments[0], Value) or _has_float(arguments):
        return
    has_own_row = any(takes and _cost_of_shape(takes[0], arguments[0]) == 0 for takes, _ in rows)
    if has_own_row and (_cost_of_shape(chosen[0], arguments[0]) or 0) >= _TO_FLOAT:
        unify(arguments)


def call(name: str, *arguments: Any, returns: Any = None) -> Any:
    """Calls the row of a name that fits the arguments best.

    A result is a scalar, a vector, a matrix or a tuple, as its layout suggests. `returns` names another type with that
    layout, or is a tuple of such names and `None`s. A Rust object is an `Object`, and a query a `Search`.
    """
    arguments = tuple(refreshed(value) if isinstance(value, Value) else value for value in arguments)
    best: tuple[int, int] | None = None
    rows = _signatures(name)
    for row, (parameters, _) in enumerate(rows):
        if len(parameters) == len(arguments) and (
            not arguments or _cost_of_shape(parameters[0], arguments[0]) is not None
        ):
            cost = _total(map(_cost_of_shape, parameters, arguments))
            if cost is not None and (best is None or cost < best[0]):
                best = cost, row
                if cost == 0:
                    break
    if best is None:
        given = ", ".join(describe(value) for value in arguments if not isinstance(value, Object))
        takes = [[type_of(detail).__name__ for kind, detail in parameters if kind == "value"] for parameters, _ in rows]
        usual = f"; it takes ({', '.join(takes[0])})" + (" and the like" if takes.count(takes[0]) < len(takes) else "")
        raise TypeError(f"`{name}` cannot take {given or 'no arguments'}{usual if takes else ''}")
    parameters, result = rows[best[1]]
    _refuse_mixed_integers(rows, parameters, arguments)
    devices = [value for value in arguments if isinstance(value, Value)]
    weak = (
        type(devices[0])
        if devices and all(is_weak(value) and type(value) is type(devices[0]) for value in devices)
        else None
    )
    origins = tuple({slot: 0 for value in devices for slot in value._origins}) if weak else ()
    native = [_argument(shape, value, weak) for shape, value in zip(parameters, arguments, strict=True)]
    return _result(result, _native.call_row(name, best[1], native), returns, origins)


def scalars_of(type_: type[Value]) -> list[tuple[int, Any]]:
    """The offset and the type of each scalar."""

    def within(layout: Layout, start: int) -> list[tuple[int, Any]]:
        if (array := layout.as_array()) is not None:
            parts = [(at * array[0].size, array[0]) for at in range(array[1])]
        elif (fields := layout.as_structure()) is not None:
            parts = fields
        else:
            return [(start, type_of(layout))]
        return [scalar for offset, part in parts for scalar in within(part, start + offset)]

    return within(type_._layout, 0)


def each_scalar(name: str, value: Value, *arguments: Any) -> Any:
    """Calls a function of a scalar on each scalar of a value."""
    scalars = zip(scalars_of(type(value)), value._leaves, strict=True)
    parts = (call(name, scalar._of([leaf]), *arguments) for (_, scalar), leaf in scalars)
    return lower(value._of([part._leaves[0] for part in parts], value._origins))
