"""The host's values as a device's elements. An array is never converted to another type; a Python number is."""

from __future__ import annotations

import operator
import threading
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError
from .._language.types import Value, as_type, dtype_of, to_bytes

Element = type[Value]


class _Reads(threading.local):
    count = 0


reads = _Reads()
"""How often this thread has read a resource. A kernel that does so while it is traced depends on its contents."""


def count(value: SupportsIndex, name: str, bits: int = 64) -> int:
    """A length, an index or the like, as the native layer takes it."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` must be an integer, not a {type(value).__name__}") from None
    if not 0 <= number < 1 << bits:
        raise InvalidError(f"`{name}` must be from 0 to 2**{bits} - 1, not {number}")
    return number


def counts(values: Any, name: str, bits: int = 64) -> list[int]:
    """The same for a shape or a size. One number is one axis."""
    return [count(value, name, bits) for value in (values if np.iterable(values) else [values])]


def expect(value: object, kind: type | tuple[type, ...], name: str) -> None:
    if not isinstance(value, kind):
        wanted = " or ".join(one.__name__ for one in (kind if isinstance(kind, tuple) else [kind]))
        raise TypeError(f"`{name}` must be of type {wanted}, not {type(value).__name__}")


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view of a contiguous array's bytes."""
    return array.reshape(-1).view(np.uint8)


def _is_literal(values: object) -> bool:
    return isinstance(values, (list, tuple, range))


def _first_leaf(values: Any) -> Any:
    while _is_literal(values) and len(values) > 0:
        values = values[0]
    return values


def _holds_arrays(values: Any) -> bool:
    return isinstance(_first_leaf(values), np.ndarray)


def _as_array(values: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(memoryview(values) if isinstance(values, bytes) else values)
    except ValueError as error:
        raise TypeError(f"`{name}` is not an array: {error}") from None
    if array.dtype.kind not in "biufV":
        raise TypeError(f"`{name}` must hold numbers or structs, not {array.dtype}")
    return array


def element_of(values: Any, rank: int | None, name: str = "values") -> Element:
    """The type of the elements of `values`. Its axes after the first `rank` make a vector or a matrix.

    Python's `float` and `int` are `Float` and `Int`. An array keeps its own type.
    """
    leaf = _first_leaf(values)
    if isinstance(leaf, Value):
        return type(leaf)
    array = _as_array(values, name)
    dtype = array.dtype.newbyteorder("=")
    if _is_literal(values) and not isinstance(leaf, (np.ndarray, np.generic)):
        dtype = dtype_of(as_type({"b": bool, "f": float}.get(dtype.kind, int)))
    last_axes = () if rank is None else array.shape[rank:]
    return as_type(np.dtype((dtype, last_axes)) if last_axes else dtype)


def _is_alike(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Whether they hold the same numbers, in whatever order of bytes and at whatever offsets."""
    if given.shape != wanted.shape:
        return False
    given, wanted = given.base, wanted.base
    if given.names is None or wanted.names is None:
        return (given.kind, given.itemsize, given.names) == (wanted.kind, wanted.itemsize, wanted.names)
    return set(given.names) == set(wanted.names) and all(_is_alike(given[key], wanted[key]) for key in wanted.names)


def assign(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copies field by field, by name. NumPy's own assignment goes by position."""
    if target.dtype.names is None:
        target[...] = source
    for field in target.dtype.names or ():
        assign(target[field], source[field])


def check_dtype(array: NDArray[Any], dtype: np.dtype[Any], name: str) -> tuple[int, ...]:
    """Refuses an array that is not made of elements of `dtype`, and gives the shape that those lie in."""
    if not _is_alike(array.dtype, dtype.base):
        hint = f"; if that is meant, convert it with `.astype(np.{dtype.base})`" if dtype.base.names is None else ""
        raise TypeError(f"`{name}` must have the dtype {dtype.base}, but has {array.dtype}{hint}")
    rank = array.ndim - dtype.ndim
    if rank < 0 or array.shape[rank:] != dtype.shape:
        raise TypeError(f"`{name}` must have a shape that ends in {dtype.shape}, but has {array.shape}")
    return array.shape[:rank]


def from_numbers(dtype: np.dtype[Any], values: Any, name: str) -> NDArray[Any]:
    array = _as_array(values, name)
    if array.size == 0:
        return np.empty(array.shape if array.ndim > 1 else (0, *dtype.shape), dtype.base)
    if array.dtype.kind not in {"f": "biuf", "b": "b"}.get(dtype.base.kind, "biu"):
        raise TypeError(f"`{name}` holds numbers of type {array.dtype}, which are not {dtype.base}")
    if dtype.base.kind in "iu":
        limits = np.iinfo(dtype.base)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise TypeError(f"`{name}` holds {extreme}, which is outside the range of {dtype.base}")
    return array.astype(dtype.base)


def _pack(element: Element, values: Any, name: str) -> tuple[tuple[int, ...], bytes]:
    """Lists are axes, and anything else is one element."""
    if not isinstance(values, list):
        return (), value_bytes(element, values, name)
    parts = [_pack(element, part, name) for part in values]
    if any(shape != parts[0][0] for shape, _ in parts):
        raise TypeError(f"`{name}` has rows of different lengths")
    return (len(parts), *(parts[0][0] if parts else ())), b"".join(data for _, data in parts)


def value_bytes(element: Element, value: Any, name: str) -> bytes:
    try:
        return to_bytes(element, value)
    except (TypeError, OverflowError) as error:
        raise TypeError(f"`{name}`: {error}") from None


def as_dtype(dtype: np.dtype[Any], values: Any, name: str) -> NDArray[Any]:
    """An array or lists of numbers, as a contiguous array of `dtype`."""
    is_literal = (_is_literal(values) and not _holds_arrays(values)) or type(values) in (bool, int, float)
    array = from_numbers(dtype, values, name) if is_literal else _as_array(values, name)
    check_dtype(array, dtype, name)
    if array.dtype == dtype.base and array.flags.c_contiguous:
        return array
    packed = np.zeros(array.shape, dtype.base)
    assign(packed, array)
    return packed


def as_elements(element: Element, values: Any, name: str = "values") -> NDArray[Any]:
    """A contiguous array of `element`'s dtype, which is `values` itself if that is one. A `TypeError` names `name`."""
    dtype = dtype_of(element)
    has_structs = dtype.base.names is not None and _is_literal(values) and not _holds_arrays(values)
    if has_structs or isinstance(_first_leaf(values), Value):
        shape, data = _pack(element, list(values) if _is_literal(values) else values, name)
        return np.frombuffer(data, dtype.base).reshape(shape + dtype.shape)
    return as_dtype(dtype, values, name)


def is_one_element(element: Element, value: Any) -> bool:
    """Whether `value` is meant as one element, and not as a row or a grid of them."""
    dtype = dtype_of(element)
    if isinstance(_first_leaf(value), Value) or (dtype.base.names is not None and _is_literal(value)):
        return not isinstance(value, list)
    return _as_array(value, "value").ndim <= dtype.ndim


def shape_of(element: Element, elements: NDArray[Any]) -> tuple[int, ...]:
    """The axes of what `as_elements` gave, without those of one element."""
    return elements.shape[: elements.ndim - dtype_of(element).ndim]


def check_shape(array: NDArray[Any], shape: tuple[int, ...], name: str) -> None:
    if array.shape != shape:
        raise TypeError(f"`{name}` must have the shape {shape}, but has {array.shape}")


def check_output(out: NDArray[Any], dtype: np.dtype[Any], shape: tuple[int, ...], name: str = "out") -> bool:
    """Refuses an array that cannot take elements of this type and shape, and tells whether they can go straight in."""
    expect(out, np.ndarray, name)
    check_dtype(out, dtype, name)
    check_shape(out, shape + dtype.shape, name)
    if not out.flags.writeable:
        raise TypeError(f"`{name}` is read-only")
    return out.dtype == dtype.base and out.flags.c_contiguous
