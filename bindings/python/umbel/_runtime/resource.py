"""What all resources share, and what those share whose contents the host can read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _native
from .._language.memory import Capturable
from .._language.parameters import Parameter
from .._language.types import dtype_of, layout_of
from .._made import Made
from .._records import record
from . import host
from .streams import Stream, stream_of

if TYPE_CHECKING:
    from .device import Device


@dataclass(frozen=True, kw_only=True)
class NativeResource:
    """Where a resource lies in the platform's own terms: its whole allocation, and its offset there in bytes."""

    handle: int
    offset: int
    is_texture: bool


def native_resource(raw: _native.Resource) -> NativeResource | None:
    found = _native.native_handle(raw)
    return None if found is None else record(NativeResource, found)


class Resource(Made, Capturable):
    """Something on a device that a kernel can take or capture."""

    _kind: ClassVar[str]
    _raw: Any
    device: Device

    def _parameter(self) -> Parameter:
        return Parameter("captured", self._kind)

    @cached_property
    def _captures(self) -> list[_native.Capture]:
        return [_native.capture_of(raw) for raw in (self._raw if isinstance(self._raw, tuple) else [self._raw])]

    def _captured(self) -> tuple[Parameter, Sequence[_native.Capture]]:
        return self._parameter(), self._captures

    def _on(self, stream: Stream | None) -> _native.Stream:
        return stream_of(self.device, stream)._raw


class Readable(Resource):
    """A resource that is a NumPy array on the host."""

    def _host_form(self) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """The dtype of one element, and the shape that they lie in."""
        raise NotImplementedError

    def _read(self, out: NDArray[Any]) -> None:
        host.reads.count += 1
        _native.read(self._raw, self._on(None), host.bytes_of(out))

    def to_numpy(self) -> NDArray[Any]:
        """Waits for the stream that wrote it last and gives a copy of its contents, or raises that stream's fault."""
        dtype, shape = self._host_form()
        out = np.empty(shape, dtype)
        self._read(out)
        return out

    def read(self, out: NDArray[Any]) -> None:
        """As `to_numpy`, into an array of the same dtype and shape."""
        if host.check_output(out, *self._host_form()):
            self._read(out)
        else:
            host.assign(out, self.to_numpy())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self!r} becomes a NumPy array only as a copy; `np.from_dlpack` shares memory")
        return np.asarray(self.to_numpy(), dtype)


class Elements(Readable):
    """A resource whose elements are of the type `element`."""

    element: host.Element

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis. As the size of a dispatch it gives one thread to each element."""
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type for one element. That of a vector or a matrix has a shape."""
        return dtype_of(self.element)

    def len(self) -> int:
        """The number of elements, on all axes together."""
        return math.prod(self.shape)

    def is_empty(self) -> bool:
        """Whether it has no elements."""
        return 0 in self.shape

    def write(self, values: Any, *, stream: Stream | None = None) -> None:
        """Sets its elements to `values`, which have its type and shape and are free again when this returns."""
        elements = host.as_elements(self.element, values)
        host.check_shape(elements, self.shape + self.dtype.shape, "values")
        self._write(elements, self._on(stream))

    def fill(self, value: Any, *, stream: Stream | None = None) -> None:
        """Sets every element to `value`."""
        self._fill(host.value_bytes(self.element, value, "value"), self._on(stream))

    def _write(self, elements: NDArray[Any], stream: _native.Stream) -> None:
        _native.write(self._raw, stream, host.bytes_of(elements))

    def _fill(self, value: bytes, stream: _native.Stream) -> None:
        _native.fill(self._raw, stream, value)

    def _check_source(self, source: Elements, name: str = "source") -> None:
        if (layout_of(source.element), source.shape) != (layout_of(self.element), self.shape):
            raise TypeError(f"`{name}` must have the type and shape of {self!r}, but is {source!r}")

    def _host_form(self) -> tuple[np.dtype[Any], tuple[int, ...]]:
        return self.dtype, self.shape

    def _parameter(self) -> Parameter:
        return Parameter("captured", self._kind, self.element, len(self.shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_numpy())

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        return f"{type(self).__name__}({shape} of {self.element.__name__} on {self.device.info().id})"
