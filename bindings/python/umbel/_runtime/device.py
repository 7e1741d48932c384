"""An open device, which makes everything else."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .. import _native
from .._language.types import as_type, dtype_of, layout_of
from . import dlpack, host
from .arrays import Array, Buffer
from .bindless import BindlessArray
from .byte_buffer import ByteBuffer, as_bytes
from .format import Format
from .graph import Graph
from .image import FilePath, Image, as_pixels
from .info import DeviceInfo, info_from
from .printing import Sink, native_sink, write_out
from .process import process
from .profile import Profiler
from .rays import AccelerationStructure
from .soa import SoaBuffer
from .streams import Event, Stream, stream_of

if TYPE_CHECKING:
    from .._launch import Kernel, SavedKernel, Shader

Option = str | int | float | bool | os.PathLike[str]


def _text(option: Option) -> str:
    return str(option).lower() if isinstance(option, bool) else str(option)


def _element(element: Any, values: Any, rank: int | None) -> host.Element:
    return host.element_of(values, rank) if element is None else as_type(element)


def _row(element: host.Element, values: Any, name: str) -> np.ndarray[Any, Any]:
    elements = host.as_elements(element, values, name)
    if len(host.shape_of(element, elements)) != 1:
        shape = ", ".join(["n", *map(str, dtype_of(element).shape)])
        raise TypeError(f"`{name}` must have the shape ({shape}), but has {elements.shape}")
    return elements


class Device:
    """Somewhere that kernels run. Opening one name twice gives two devices, which share no resources.

    An `element` is a type such as `Float3` or a struct, or a NumPy dtype. Where it is optional it is that of the values.
    """

    def __init__(self, name: str, **options: Option) -> None:
        """Opens a device by a name such as `cpu`, `vulkan` or `cuda:1`, with options such as `validate=True`."""
        host.expect(name, str, "name")
        self._open(name, options)

    @classmethod
    def best(cls, **options: Option) -> Device:
        """Opens the device that `UMBEL_DEVICE` names, or else the best that works."""
        device = object.__new__(cls)
        device._open(None, options)
        return device

    def _open(self, name: str | None, options: dict[str, Option]) -> None:
        self._raw = _native.Device(process.name_to_open(name), [(key, _text(value)) for key, value in options.items()])
        self._info = info_from(self._raw.info())
        self._stream = Stream._with(device=self, _raw=self._raw.default_stream())
        self.on_print(None)
        process.add(self, is_best=name is None)

    def info(self) -> DeviceInfo:
        """Its name, kind and limits."""
        return self._info

    def validates(self) -> bool:
        """Whether it was opened with the option `validate`, or with `UMBEL_VALIDATE=1`."""
        return self._raw.validates()

    def native_handle(self) -> int | None:
        """Its `CUcontext`, `VkDevice`, `MTLDevice` or `ID3D12Device`."""
        return self._raw.native_handle()

    def __repr__(self) -> str:
        return f"Device({self._info.id!r})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a device and its resources cannot be pickled; send its name, and what `to_numpy()` gives")

    def compile(self, kernel: Kernel) -> Shader:
        """Traces a kernel now, with the present values of all that it captures, and makes it ready to run here."""
        from .. import _launch

        return _launch.compile(self, kernel)

    def compile_all(self, kernels: Iterable[Kernel]) -> tuple[Shader, ...]:
        """As `compile` for each kernel, on as many cores as there are. They are traced in order on this thread."""
        from .. import _launch

        return _launch.compile_all(self, kernels)

    def load(self, saved: SavedKernel, signature: Kernel | Sequence[Any]) -> Shader:
        """Compiles the IR of a saved kernel from anywhere, if it takes these types, such as `(Buffer[Float], Float)`."""
        from .. import _launch

        return _launch.load(self, saved, signature)

    def load_trusted(self, saved: SavedKernel, signature: Kernel | Sequence[Any]) -> Shader:
        """As `load`, but it runs the machine code that the file carries, so it is as unsafe as loading a library."""
        from .. import _launch

        return _launch.load_trusted(self, saved, signature)

    def default_stream(self) -> Stream:
        """The stream that runs whatever is not given another."""
        return self._stream

    def create_stream(self) -> Stream:
        """A new stream, whose work may overlap that of the others."""
        return Stream._with(device=self, _raw=self._raw.create_stream())

    def create_event(self) -> Event:
        """A new event, at 0."""
        return Event._with(_device=self, _raw=_native.Event(self._raw))

    def wait(self) -> None:
        """Waits for the default stream, and raises any fault."""
        self._stream._raw.wait()

    def record(self, commands: Callable[[], object] | None = None, *, stream: Stream | None = None) -> Graph:
        """Takes down what this thread queues on a stream, and runs none of it.

        It records a call of `commands`, or else the block of `with device.record() as graph:`.
        """
        graph = Graph._with(device=self, _stream=stream_of(self, stream))
        if commands is not None:
            with graph:
                commands()
        return graph

    def start_profile(self) -> Profiler:
        """Starts to time every command, on all streams. A device has one profiler at a time."""
        return Profiler._with(_raw=_native.Profiler(self._raw))

    def on_print(self, sink: Sink | None) -> None:
        """Gives what kernels print to `sink`, on the thread that waits. With `None` it goes to `sys.stdout` again."""
        if not (sink is None or callable(sink)):
            raise TypeError(f"`sink` must be callable, which a {type(sink).__name__} is not")
        self._raw.on_print(native_sink(write_out if sink is None else sink))

    def buffer(self, element: Any, length: int) -> Buffer[Any]:
        """A buffer of zeros."""
        element = as_type(element)
        return Buffer._over(self, _native.Buffer(self._raw, layout_of(element), host.count(length, "length")), element)

    def buffer_from(self, values: Any, element: Any = None) -> Buffer[Any]:
        """A buffer that holds a copy of `values`. Axes after the first make vectors or matrices."""
        return self._buffer_of(_element(element, values, 1), values, "values")

    def _buffer_of(self, element: host.Element, values: Any, name: str) -> Buffer[Any]:
        elements = _row(element, values, name)
        buffer = self.buffer(element, len(elements))
        buffer._write(elements, self._stream._raw)
        return buffer

    def array(self, element: Any, shape: int | Sequence[int]) -> Array[Any]:
        """An array of zeros, with 1 to 4 axes."""
        element = as_type(element)
        return Array._over(self, _native.Array(self._raw, layout_of(element), host.counts(shape, "shape")), element)

    def array_from(self, values: Any, element: Any = None) -> Array[Any]:
        """An array that holds a copy of `values`. All their axes are its own, but for those of `element`."""
        element = _element(element, values, None)
        elements = host.as_elements(element, values)
        array = self.array(element, host.shape_of(element, elements))
        array._write(elements, self._stream._raw)
        return array

    def soa_buffer(self, element: Any, length: int) -> SoaBuffer[Any]:
        """A structure of arrays of zeros."""
        return SoaBuffer._zeros(self, as_type(element), host.count(length, "length"))

    def soa_buffer_from(self, values: Any, element: Any = None) -> SoaBuffer[Any]:
        """A structure of arrays that holds a copy of `values`."""
        element = _element(element, values, 1)
        elements = _row(element, values, "values")
        buffer = self.soa_buffer(element, len(elements))
        buffer._write(elements, self._stream._raw)
        return buffer

    def byte_buffer(self, length: int) -> ByteBuffer:
        """A byte buffer of zeros. Its length is rounded up to a multiple of 4."""
        return ByteBuffer._zeros(self, host.count(length, "length"))

    def byte_buffer_from(self, values: Any, element: Any = None) -> ByteBuffer:
        """A byte buffer that starts with a copy of `values`, which may be `bytes`."""
        data = as_bytes(values, element)
        buffer = self.byte_buffer(len(data))
        buffer.write(0, data)
        return buffer

    def bindless_array(self, length: int) -> BindlessArray:
        """A bindless array of up to 2**22 empty slots."""
        return BindlessArray._with(device=self, _raw=_native.Bindless(self._raw, host.count(length, "length")))

    def acceleration_structure(self) -> AccelerationStructure:
        """An acceleration structure with no geometry, and not yet built."""
        return AccelerationStructure._with(device=self, _raw=_native.Accel(self._raw))

    def image(self, format: Format, size: Sequence[int], *, levels: int = 1) -> Image[Any]:
        """An image of zeros, `(width, height)` or `(width, height, depth)` in size."""
        host.expect(format, Format, "format")
        size, levels = host.counts(size, "size", 32), host.count(levels, "levels", 32)
        return Image._over(self, _native.Image(self._raw, format.name, size, levels))

    def image_from(self, format: Format, pixels: Any) -> Image[Any]:
        """An image of the stored numbers in `pixels`: by any depth, then row, column, and channel if it has several.

        For a format of four channels, a NumPy array with three is opaque.
        """
        host.expect(format, Format, "format")
        array = as_pixels(format, pixels, 2)
        shape = array.shape[: array.ndim - format.dtype.ndim]
        if len(shape) not in (2, 3):
            raise TypeError(f"`pixels` must have rows and columns, and may have a depth, but has {array.shape}")
        image = self.image(format, shape[::-1])
        image.write(array)
        return image

    def load_image(self, path: FilePath, format: Format | None = None) -> Image[Any]:
        """Loads a PNG, JPEG, HDR or EXR file. With `Format.Rgba8Srgb`, kernels see a PNG's or JPEG's linear colours."""
        host.expect(format, (Format, type(None)), "format")
        return Image._over(self, _native.Image.load(self._raw, path, None if format is None else format.name))

    def from_dlpack(self, source: Any, element: Any = None, *, copy: bool | None = None) -> Array[Any]:
        """An array over the memory of another library's tensor, which it keeps alive.

        It is shared if it lies on this `cpu` or `cuda` device, and copied from the host otherwise. `copy=False` raises
        `BufferError` rather than copy. The last axes make the `element`, if that is a vector or a matrix.
        """
        array = dlpack.take(self, source, None if element is None else as_type(element), copy)
        assert isinstance(array, Array)
        return array

    def wrap_device_memory(self, element: Any, address: int, length: int, *, owner: object = None) -> Buffer[Any]:
        """A buffer at a `CUdeviceptr` of the GPU's primary context. `owner` is kept until Umbel is done with it.

        Nothing checks that the memory is there, or orders another library's work on it against Umbel's.
        """
        element, place = as_type(element), (host.count(address, "address"), host.count(length, "length"), False)
        return Buffer._over(self, _native.borrow_memory(self._raw, layout_of(element), place, True, owner), element)

    def with_slice(self, values: Any, element: Any = None) -> AbstractContextManager[Any]:
        """As `with_slice_mut`, for a buffer or an array that can only be read."""
        return self._lend(values, element, writable=False)

    def with_slice_mut(self, values: Any, element: Any = None) -> AbstractContextManager[Any]:
        """Lends a NumPy array for a `with` block, as a buffer if it has one axis and as an array otherwise.

        Leave `values` alone meanwhile. The end of the block waits for the work on it, and from then on using the buffer
        is an error. `cpu` works in place where it can; otherwise a copy is brought back.
        """
        return self._lend(values, element, writable=True)

    @contextmanager
    def _lend(self, values: Any, element: Any, writable: bool) -> Iterator[Any]:
        if writable and not (isinstance(values, np.ndarray) and values.flags.writeable):
            raise TypeError("`values` must be a NumPy array that can be written")
        element = _element(element, values, None)
        elements = host.as_elements(element, values)
        loan = _native.Loan(self._raw, layout_of(element), host.bytes_of(elements), writable)
        try:
            buffer: Buffer[Any] = Buffer._over(self, loan.buffer(), element)
            shape = host.shape_of(element, elements)
            buffer._is_read_only, buffer._is_lent = not writable, True
            yield buffer if len(shape) <= 1 else buffer.reshape(shape)
        finally:
            loan.end()
            if writable and not np.may_share_memory(elements, values):
                host.assign(values, elements)


def default_device() -> Device:
    """The device of a dispatch whose arguments name none: `Device.best()`, opened once in each process."""
    if process.default is None:
        device = Device.best()
        # Another thread may have got there first.
        process.default = process.default or device
    return process.default
