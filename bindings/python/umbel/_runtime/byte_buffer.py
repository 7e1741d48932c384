"""Values of any type at offsets in bytes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import InvalidError, UnsupportedError
from .._language.types import as_type, dtype_of
from . import host
from .arrays import Buffer
from .resource import Readable
from .streams import Stream

if TYPE_CHECKING:
    from .device import Device


def _check_len(words: int) -> None:
    if words >= 1 << 30:
        raise UnsupportedError("a byte buffer has fewer than 2^32 bytes, since offsets are 32 bits")


def as_bytes(values: Any, element: Any) -> NDArray[np.uint8]:
    return host.bytes_of(
        host.as_elements(host.element_of(values, None) if element is None else as_type(element), values)
    )


class ByteBuffer(Readable):
    """Bytes on a device that hold values of any type: the argument for a kernel's `Bytes`."""

    _made_by = "`device.byte_buffer` or `device.byte_buffer_from`"
    _kind = "bytes"
    _raw: _native.Buffer
    _words: Buffer[Any]

    @classmethod
    def _zeros(cls, device: Device, length: int) -> ByteBuffer:
        _check_len(words := -(-length // 4))
        return cls.from_words(device.buffer(np.dtype(np.uint32), words))

    @classmethod
    def from_words(cls, words: Buffer[Any]) -> ByteBuffer:
        """The bytes of a buffer of `UInt`, or of a slice of one. The two share their memory."""
        host.expect(words, Buffer, "words")
        if words.dtype != np.uint32:
            raise TypeError(f"`words` must hold UInt, but is {words!r}")
        _check_len(len(words))
        return cls._with(device=words.device, _raw=words._raw, _words=words)

    def words(self) -> Buffer[Any]:
        """The same memory as a buffer of `UInt`, to fill, slice or copy."""
        return self._words

    def len(self) -> int:
        """The number of bytes."""
        return 4 * len(self._words)

    def __len__(self) -> int:
        return self.len()

    def is_empty(self) -> bool:
        """Whether it has no bytes."""
        return self.len() == 0

    def to_numpy(self, element: Any = None, offset: int = 0, count: int | None = None) -> NDArray[Any]:
        """Waits, and gives `count` values of the type `element` from `offset`: by default bytes, and all that fit."""
        dtype = np.dtype(np.uint8) if element is None else dtype_of(as_type(element))
        room = self.len() - host.count(offset, "offset")
        count = max(room, 0) // dtype.itemsize if count is None else host.count(count, "count")
        if count * dtype.itemsize > room:
            raise InvalidError(f"{count} values of {dtype.itemsize} bytes from offset {offset} do not lie in {self!r}")
        out = np.empty(count, dtype)
        host.reads.count += 1
        _native.read(self._raw, self._on(None), host.bytes_of(out), offset)
        return out

    def write(self, offset: int, values: Any, element: Any = None, *, stream: Stream | None = None) -> None:
        """Copies `values` to `offset`. They keep their own type, unless `element` gives Python's numbers one."""
        _native.write(self._raw, self._on(stream), as_bytes(values, element), host.count(offset, "offset"))

    def copy_from_buffer(self, offset: int, source: Buffer[Any], *, stream: Stream | None = None) -> None:
        """Copies the elements of a buffer to `offset`."""
        host.expect(source, Buffer, "source")
        size = len(source) * source.dtype.itemsize
        _native.copy_bytes(self._raw, host.count(offset, "offset"), self._on(stream), source._raw, 0, size)

    def copy_to_buffer(self, offset: int, target: Buffer[Any], *, stream: Stream | None = None) -> None:
        """Sets the elements of a buffer to the values from `offset`."""
        host.expect(target, Buffer, "target")
        size = len(target) * target.dtype.itemsize
        _native.copy_bytes(target._raw, 0, self._on(stream), self._raw, host.count(offset, "offset"), size)

    def _host_form(self) -> tuple[np.dtype[Any], tuple[int, ...]]:
        return np.dtype(np.uint8), (self.len(),)

    def __repr__(self) -> str:
        return f"ByteBuffer({self.len()} bytes on {self.device.info().id})"
