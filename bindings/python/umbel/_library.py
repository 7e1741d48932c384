"""What the libraries' objects share: a device and a stream, and the checks of their buffers."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, ClassVar

from . import Array, Buffer, Device, InvalidError, Stream, _native
from ._language.names import Double, Double3, Float, Float3
from ._language.structs import Struct
from ._language.types import NAMED, FixedArray, Generated, Value, array_type, as_type, layout_of
from ._runtime.host import expect
from ._runtime.streams import stream_of

if TYPE_CHECKING:
    from typing_extensions import Self


def native_device(device: Device) -> _native.Device:
    expect(device, Device, "device")
    return device._raw


def native_stream(stream: Stream) -> _native.Stream:
    expect(stream, Stream, "stream")
    return stream._raw


def _holding(name: str, buffer: Buffer[Any], element: type[Value]) -> _native.Buffer:
    if layout_of(buffer.element) != layout_of(element):
        raise TypeError(f"`{name}` must hold {element.__name__}, not {buffer.element.__name__}")
    return buffer._raw


def written(name: str, buffer: object, element: type[Value]) -> _native.Buffer:
    """The native buffer of an argument that the call writes."""
    if not isinstance(buffer, Buffer):
        raise TypeError(f"`{name}` must be a Buffer, such as `device.buffer_from` makes, not {type(buffer).__name__}")
    if buffer._is_read_only:
        raise TypeError(f"`{name}` is written, but is read-only")
    return _holding(name, buffer, element)


def _as_buffer(array: Array[Any]) -> Buffer[Any]:
    """Its elements in order, which are copied on the device if they have gaps."""
    try:
        return array.flatten()
    except InvalidError:
        packed = array.device.array(array.element, array.shape)
        packed.copy_from(array)
        return packed.flatten()


def read(name: str, values: Any, element: type[Value], device: Device) -> _native.Buffer:
    """The same of one that it only reads. Values on the host are copied to the device."""
    if isinstance(values, Array) and layout_of(values.element) == layout_of(element):
        values = _as_buffer(values)
    elif not isinstance(values, Buffer):
        values = device._buffer_of(element, values, name)
    return _holding(name, values, element)


class Precision:
    """The types of an object that comes in `Float` and `Double`."""

    def __init__(self, precision: object) -> None:
        self.scalar = as_type(precision)
        if self.scalar not in (Float, Double):
            raise TypeError(f"the precision must be Float or Double, not {self.scalar.__name__}")
        self.is_double = self.scalar is Double
        self.vector: type[Value] = Double3 if self.is_double else Float3


def _widened(type_: Any) -> Any:
    if issubclass(type_, FixedArray):
        return array_type(_widened(type_._element), type_._len)
    return NAMED.get(type_.__name__.replace("Float", "Double"), type_)


@functools.cache
def _in_double(single: Any) -> Any:
    made: Any = Generated(
        f"{single.__name__}[Double]", (single,), {"__slots__": (), "_recipe": (_in_double, (single,))}
    )
    made._lay_out({name: _widened(field.type) for name, field in single._fields.items()})
    made._is_double = True
    return made


class InEitherPrecision(Struct):
    """A struct of floats. `Name[Double]` is the same with doubles."""

    __slots__ = ()
    _is_double: ClassVar[bool] = False

    def __class_getitem__(cls, precision: object) -> Any:
        single = cls.__base__ if cls._is_double else cls
        return _in_double(single) if Precision(precision).is_double else single


class OnStream:
    """An object that works on one stream of its device."""

    device: Device

    def __init__(self, device: Device) -> None:
        native_device(device)
        self.device = device
        self._stream = device.default_stream()._raw

    def on(self, stream: Stream) -> Self:
        """Makes it use this stream in place of the default one, and gives it back."""
        raw = stream_of(self.device, stream)._raw
        self._move(raw)
        self._stream = raw
        return self

    def _move(self, stream: _native.Stream) -> None:
        """For a native object that keeps its stream itself."""
