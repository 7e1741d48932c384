"""Buffers and arrays, and their views."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from .. import _native
from .._errors import InvalidError
from .._language.tracing import is_tracing
from . import dlpack, host
from .resource import Elements, NativeResource, native_resource
from .streams import Stream

if TYPE_CHECKING:
    from typing_extensions import Self

    from .device import Device

E = TypeVar("E")


def position(index: Any, extent: int, what: str) -> int:
    """An index that may count from the end."""
    if isinstance(index, bool) or not hasattr(index, "__index__") or getattr(index, "ndim", 0) > 0:
        raise TypeError(f"the host indexes with integers, slices and `...`, not with a {type(index).__name__}")
    number = operator.index(index)
    if not -extent <= number < extent:
        raise IndexError(f"{what} {number} is outside a length of {extent}")
    return number % extent


def is_for_kernel(key: Any) -> bool:
    """Whether a kernel that has captured a resource is indexing it, as against taking a view of it first."""
    parts = key if isinstance(key, tuple) else (key,)
    return is_tracing() and not any(part is Ellipsis or isinstance(part, slice) for part in parts)


def _several(numbers: tuple[Any, ...]) -> list[int]:
    """Takes both `f(2, 3)` and `f((2, 3))`."""
    is_nested = len(numbers) == 1 and np.iterable(numbers[0])
    return [operator.index(number) for number in (numbers[0] if is_nested else numbers)]


class Grid(Elements):
    """A buffer or an array."""

    # Of borrowed memory: whether its owner forbids writes, and whether it will take the memory back.
    _is_read_only = _is_lent = False

    @classmethod
    def _over(cls, device: Device, raw: Any, element: host.Element) -> Self:
        return cls._with(device=device, _raw=raw, element=element)

    def _view(self, raw: _native.Buffer | _native.Array) -> Any:
        kind: type[Grid] = Buffer if isinstance(raw, _native.Buffer) else Array
        view = kind._over(self.device, raw, self.element)
        view._is_read_only, view._is_lent = self._is_read_only, self._is_lent
        return view

    def _as_array(self) -> _native.Array:
        raw: _native.Array = self._raw if isinstance(self._raw, _native.Array) else self._raw.reshape(self.shape)
        return raw

    def reshape(self, *shape: Any) -> Array[Any]:
        """A view with another shape, of which one extent may be -1. The elements must lie in order with no gaps."""
        extents = _several(shape)
        if extents.count(-1) == 1:
            others = -math.prod(extents)
            if others <= 0 or self.len() % others:
                raise InvalidError(f"{self!r} cannot be given the shape {tuple(extents)}")
            extents[extents.index(-1)] = self.len() // others
        view: Array[Any] = self._view(self._raw.reshape(host.counts(extents, "shape")))
        return view

    def copy_from(self, source: Grid, *, stream: Stream | None = None) -> None:
        """Sets its elements to those of a buffer or an array of the same type and shape. The two may overlap."""
        host.expect(source, (Buffer, Array), "source")
        self._check_source(source)
        _native.copy(self._as_array(), self._on(stream), source._as_array())

    def native_handle(self) -> NativeResource | None:
        """Where its first element lies in the platform's own terms, if the device tells."""
        return native_resource(self._raw)

    def _select(self, key: Any) -> tuple[Grid, bool]:
        """The view that an index gives, and whether that is one element, which is then a view of length 1."""
        parts, raw = list(key) if isinstance(key, tuple) else [key], self._as_array()
        dots = [at for at, part in enumerate(parts) if part is Ellipsis]
        missing = len(self.shape) - len(parts) + len(dots)
        if missing < 0 or len(dots) > 1:
            raise IndexError(f"there are too many indices for {self!r}")
        at = dots[0] if dots else len(parts)
        parts[at : at + 1] = [slice(None)] * missing
        dropped = []
        for axis, (part, extent) in enumerate(zip(parts, self.shape)):
            if not isinstance(part, slice):
                index = position(part, extent, f"on axis {axis}, index")
                raw = raw.slice(axis, index, index + 1)
                dropped.append(axis)
            elif chosen := range(extent)[part]:
                raw = raw.slice(axis, min(chosen[0], chosen[-1]), max(chosen[0], chosen[-1]) + 1)
                raw = (raw.reverse(axis) if chosen.step < 0 else raw).step_by(axis, min(abs(chosen.step), extent))
            else:
                raw = raw.slice(axis, 0, 0)
        is_one = len(dropped) == len(parts)
        for axis in reversed(dropped[is_one:]):
            raw = raw.index_axis(axis, 0)
        return self._view((isinstance(self, Buffer) and raw.as_buffer()) or raw), is_one

    def __getitem__(self, key: Any) -> Any:
        """A view, by NumPy's basic indexing. One element is read, which waits."""
        if is_for_kernel(key):
            return self.capture()[key]
        view, is_one = self._select(key)
        return view.to_numpy()[0] if is_one else view

    def __setitem__(self, key: Any, value: Any) -> None:
        """Copies a buffer, an array or the host's values into a view, or fills that with one element."""
        if is_for_kernel(key):
            self.capture()[key] = value
            return
        view, _ = self._select(key)
        if isinstance(value, Grid):
            view.copy_from(value)
        elif host.is_one_element(self.element, value):
            view.fill(value)
        else:
            view.write(value)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.place_of(self.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares its memory with another library on `cpu` and `cuda`. Other devices give a copy on the host."""
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def _hand_over(self, stream: int | None) -> None:
        """Has a `CUstream` follow the work that writes it. With none, the host waits."""
        _native.hand_over(self._raw, self._on(None), stream)


class Buffer(Grid, Generic[E]):
    """A row of elements on a device, or a view of part of one. `Buffer[Float]` also annotates a kernel's parameter."""

    _made_by = "`device.buffer` or `device.buffer_from`"
    _kind = "buffer"
    _raw: _native.Buffer

    @property
    def shape(self) -> tuple[int]:
        """Its length, as NumPy would give it."""
        return (self._raw.len(),)

    def __len__(self) -> int:
        return self._raw.len()

    def slice(self, start: int = 0, stop: int | None = None) -> Buffer[E]:
        """A view of some of the elements. Unlike `buffer[start:stop]`, it refuses a range that reaches outside."""
        stop = len(self) if stop is None else host.count(stop, "stop")
        view: Buffer[E] = self._view(self._raw.slice(host.count(start, "start"), stop))
        return view


class Array(Grid, Generic[E]):
    """Elements on a grid of 1 to 4 axes, in NumPy's order. Slices, transposes and reshapes are views."""

    _made_by = "`device.array` or `device.array_from`"
    _kind = "array"
    _raw: _native.Array

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis. As the size of a dispatch it gives one thread to each element."""
        return tuple(self._raw.shape())

    def _axis(self, axis: int) -> int:
        return position(axis, len(self.shape), "axis")

    def _same(self, raw: _native.Array) -> Array[E]:
        view: Array[E] = self._view(raw)
        return view

    def flatten(self) -> Buffer[E]:
        """A view of the elements as a buffer. They must lie in order with no gaps."""
        view: Buffer[E] = self._view(self._raw.reshape([self.len()]).as_buffer() or self._raw)
        return view

    def slice(self, axis: int, start: int = 0, stop: int | None = None) -> Array[E]:
        """A view of part of one axis. Unlike indexing, it refuses a range that reaches outside."""
        axis = self._axis(axis)
        stop = self.shape[axis] if stop is None else host.count(stop, "stop")
        return self._same(self._raw.slice(axis, host.count(start, "start"), stop))

    def step_by(self, axis: int, step: int) -> Array[E]:
        """A view of every `step`th coordinate of one axis, from 0."""
        return self._same(self._raw.step_by(self._axis(axis), host.count(step, "step")))

    def reverse(self, axis: int) -> Array[E]:
        """A view with one axis backwards."""
        return self._same(self._raw.reverse(self._axis(axis)))

    def index_axis(self, axis: int, index: int) -> Array[E]:
        """A view with one axis fewer: the elements whose coordinate on `axis` is `index`."""
        axis = self._axis(axis)
        return self._same(self._raw.index_axis(axis, position(index, self.shape[axis], "index")))

    def permute(self, *axes: Any) -> Array[E]:
        """A view whose axis `k` is this one's `axes[k]`."""
        return self._same(self._raw.permute([self._axis(axis) for axis in _several(axes)]))

    def transpose(self, *axes: Any) -> Array[E]:
        """A view with the axes in the opposite order, or as `permute` has them."""
        return self.permute(*(axes or reversed(range(len(self.shape)))))

    @property
    def T(self) -> Array[E]:
        """`transpose()`."""
        return self.transpose()
