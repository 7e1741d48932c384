"""Commands that are recorded once and run many times."""

from __future__ import annotations

from types import TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._errors import InvalidError
from .._language.types import Value, as_type, layout_of
from .._made import Made
from . import host
from .arrays import Array, Buffer
from .byte_buffer import ByteBuffer
from .image import Image
from .streams import Stream, stream_of

if TYPE_CHECKING:
    from typing_extensions import Self

    from .device import Device

Replaceable = Buffer[Any] | Array[Any] | Image[Any] | ByteBuffer


def _dtype_of(layout: _native.Layout) -> np.dtype[Any]:
    """A graph knows its parameters only by their layouts, which have no names for fields."""
    if (array := layout.as_array()) is not None:
        inner = _dtype_of(array[0])
        return np.dtype((inner.base, (array[1], *inner.shape)))
    if layout.as_structure() is not None:
        raise TypeError("`value` must be an instance of the parameter's struct")
    name = repr(layout)
    return np.dtype(bool if name == "bool" else f"{name[0]}{layout.size}")


class Graph(Made):
    """Dispatches and transfers that `Device.record` took down. They can run many times, with other arguments."""

    _made_by = "`device.record()`"
    _stream: Stream
    _recorded: _native.Graph | None = None
    device: Device

    def __enter__(self) -> Self:
        if self._recorded is not None:
            raise InvalidError("this graph has been recorded already; call `device.record()` for another")
        _native.start_recording(self.device._raw, self._stream._raw)
        return self

    def __exit__(self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None) -> None:
        if kind is None:
            self._recorded = _native.finish_recording()
        else:
            _native.drop_recording()

    @property
    def _raw(self) -> _native.Graph:
        if self._recorded is None:
            raise InvalidError("a graph can be used only after the end of its `with device.record() as graph:` block")
        return self._recorded

    def run(self, *, stream: Stream | None = None) -> None:
        """Queues its commands, with the arguments as they are now."""
        self._raw.run(stream_of(self.device, stream)._raw)

    def set(self, name: str, value: Any) -> Graph:
        """Has later runs pass `value` for every value parameter called `name`; `"kernel.name"` is one kernel's."""
        element = type(value) if isinstance(value, Value) else as_type(_dtype_of(self._raw.parameter(name)))
        self._raw.set(name, layout_of(element), host.value_bytes(element, value, name))
        return self

    def replace(self, recorded: Replaceable, new: Replaceable) -> Graph:
        """Has later runs use `new` wherever it was recorded with `recorded` or a view of that."""
        host.expect(recorded, (Buffer, Array, Image, ByteBuffer), "recorded")
        host.expect(new, type(recorded), "new")
        self._raw.replace(recorded._raw, new._raw)
        return self

    def to_dot(self) -> str:
        """Its commands and their dependencies, for Graphviz."""
        return self._raw.to_dot()

    def copy(self) -> Graph:
        """A graph of the same commands, with arguments of its own."""
        return self._with(device=self.device, _stream=self._stream, _recorded=self._raw.copy())

    __copy__ = copy

    def __repr__(self) -> str:
        return "Graph(not recorded)" if self._recorded is None else repr(self._recorded)
