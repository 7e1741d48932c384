"""A row of elements that keeps each scalar in an array of its own."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import InvalidError
from .._language.types import as_type, dtype_of, layout_of
from . import host
from .arrays import Array, Buffer, is_for_kernel, position
from .resource import Elements
from .streams import Stream

if TYPE_CHECKING:
    from .device import Device

E = TypeVar("E")


def _scalars(dtype: np.dtype[Any], start: int = 0) -> Iterator[tuple[int, np.dtype[Any]]]:
    """The offset and the type of each scalar."""
    for offset in range(start, start + dtype.itemsize, dtype.base.itemsize or 1):
        if dtype.base.fields is None:
            yield offset, dtype.base
        else:
            for field in dtype.base.fields.values():
                yield from _scalars(field[0], offset + field[1])


class SoaBuffer(Elements, Generic[E]):
    """A structure of arrays: the argument for a kernel's `Soa`. The host and kernels both see whole elements."""

    _made_by = "`device.soa_buffer` or `device.soa_buffer_from`"
    _kind = "soa"
    # One for each type of scalar, with a row for each scalar of that type.
    _raw: tuple[_native.Array, ...]

    @classmethod
    def _zeros(cls, device: Device, element: host.Element, length: int) -> SoaBuffer[Any]:
        scalars, arrays = dict(_scalars(dtype_of(element))), []
        # Rows start on cache lines, and an odd number of those apart, so that they do not compete for the cache's sets.
        stride = min((-(-length // 16) | 1) * 16, 1 << 63)
        for offsets in _native.soa_columns(layout_of(element)):
            arrays.append(device.array(scalars[offsets[0]], (len(offsets), stride)).slice(1, 0, length)._raw)
        if not arrays:
            raise InvalidError("the elements of a structure of arrays must hold something")
        return cls._over(device, tuple(arrays), element)

    @classmethod
    def _over(cls, device: Device, raw: tuple[_native.Array, ...], element: host.Element) -> SoaBuffer[Any]:
        return cls._with(device=device, _raw=raw, element=element)

    @cached_property
    def _columns(self) -> dict[int, Buffer[Any]]:
        """By their offsets in the element."""
        scalars = dict(_scalars(self.dtype))
        return {
            offset: Array._over(self.device, array.index_axis(0, row), as_type(scalars[offset])).flatten()
            for array, offsets in zip(self._raw, _native.soa_columns(layout_of(self.element)))
            for row, offset in enumerate(offsets)
        }

    @property
    def shape(self) -> tuple[int]:
        """Its length, as NumPy would give it."""
        return (self._raw[0].shape()[1],)

    def slice(self, start: int = 0, stop: int | None = None) -> SoaBuffer[E]:
        """A view of some of the elements. Unlike `buffer[start:stop]`, it refuses a range that reaches outside."""
        start, stop = host.count(start, "start"), len(self) if stop is None else host.count(stop, "stop")
        return self._over(self.device, tuple(array.slice(1, start, stop) for array in self._raw), self.element)

    def column(self, *path: str | int) -> Buffer[Any]:
        """A view of one scalar of every element, by fields and indices: `column("mass")`, `column("position", 1)`."""
        dtype, offset = self.dtype, 0
        for step in path:
            if isinstance(step, str) and dtype.fields is not None and step in dtype.fields:
                offset += dtype.fields[step][1]
                dtype = dtype[step]
            elif not isinstance(step, str) and dtype.shape:
                index = position(step, dtype.shape[0], "index")
                dtype = np.dtype((dtype.base, dtype.shape[1:])) if dtype.ndim > 1 else dtype.base
                offset += index * dtype.itemsize
            else:
                raise InvalidError(f"`path` has {step!r}, which names no part of {dtype}")
        if dtype.kind == "V":
            raise InvalidError(f"`path` must lead to one scalar, but leads to {dtype}")
        return self._columns[offset]

    def copy_from(self, source: SoaBuffer[E], *, stream: Stream | None = None) -> None:
        """Sets its elements to those of another of the same type and length. The two may overlap."""
        host.expect(source, SoaBuffer, "source")
        self._check_source(source)
        for offset, column in self._columns.items():
            column.copy_from(source._columns[offset], stream=stream)

    def _host_columns(self, elements: NDArray[Any]) -> Iterator[tuple[Buffer[Any], NDArray[Any]]]:
        for offset, column in self._columns.items():
            start = host.bytes_of(elements)[offset:]
            yield column, np.ndarray(len(self), column.dtype, start, 0, (self.dtype.itemsize,))

    def _read(self, out: NDArray[Any]) -> None:
        for column, scalars in self._host_columns(out):
            column.read(scalars)

    def _write(self, elements: NDArray[Any], stream: _native.Stream) -> None:
        for column, scalars in self._host_columns(elements):
            column._write(np.ascontiguousarray(scalars), stream)

    def _fill(self, value: bytes, stream: _native.Stream) -> None:
        for offset, column in self._columns.items():
            column._fill(value[offset : offset + column.dtype.itemsize], stream)

    def _select(self, key: Any) -> SoaBuffer[E]:
        if not isinstance(key, slice):
            index = position(key, len(self), "index")
            return self.slice(index, index + 1)
        chosen = range(len(self))[key]
        if chosen.step != 1:
            raise InvalidError("a view of a structure of arrays cannot have a step")
        return self.slice(chosen.start, chosen.start + len(chosen))

    def __getitem__(self, key: Any) -> Any:
        """A view of a slice. One element is read, which waits."""
        if is_for_kernel(key):
            return self.capture()[key]
        return self._select(key) if isinstance(key, slice) else self._select(key).to_numpy()[0]

    def __setitem__(self, key: Any, value: Any) -> None:
        """Copies another, or the host's values, into a view, or fills that with one element."""
        if is_for_kernel(key):
            self.capture()[key] = value
        elif isinstance(value, SoaBuffer):
            self._select(key).copy_from(value)
        elif host.is_one_element(self.element, value):
            self._select(key).fill(value)
        else:
            self._select(key).write(value)
