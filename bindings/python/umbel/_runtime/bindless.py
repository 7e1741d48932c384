"""Buffers and images that kernels choose by a number."""

from __future__ import annotations

from typing import Any

from .. import _native
from . import host
from .arrays import Buffer
from .byte_buffer import ByteBuffer
from .image import Image
from .resource import Resource


class BindlessArray(Resource):
    """Numbered slots, each empty or holding a buffer or an image: the argument for a kernel's `Bindless`.

    A dispatch sees the slots as they were when it was queued. A slot keeps what it holds alive.
    """

    _made_by = "`device.bindless_array`"
    _kind = "bindless"
    _raw: _native.Bindless

    def len(self) -> int:
        """The number of slots."""
        return self._raw.len()

    def __len__(self) -> int:
        return self._raw.len()

    def is_empty(self) -> bool:
        """Whether it has no slots."""
        return self._raw.len() == 0

    def set(self, slot: int, resource: Buffer[Any] | ByteBuffer | Image[Any]) -> None:
        """Puts a resource in a slot, in place of what that held. So does `array[slot] = resource`."""
        host.expect(resource, (Buffer, ByteBuffer, Image), "resource")
        self._raw.set(host.count(slot, "slot"), resource._raw)

    def remove(self, slot: int) -> None:
        """Empties a slot. So does `del array[slot]`."""
        self._raw.remove(host.count(slot, "slot"))

    __setitem__ = set
    __delitem__ = remove

    def __repr__(self) -> str:
        return f"BindlessArray({len(self)} slots on {self.device.info().id})"
