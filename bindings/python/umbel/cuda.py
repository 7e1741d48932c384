"""What only CUDA has: kernels in CUDA C or PTX, export, and the GPU's own clock. `docs/cuda.md` is the manual."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from . import Buffer, Device, Format, Kernel, Stream, _native
from ._language.types import Value, to_bytes
from ._launch.kernels import as_kernel
from ._library import native_device
from ._runtime.host import counts, expect

__all__ = ["Export", "Launch", "NativeKernel", "Timestamp"]


@dataclass(frozen=True)
class Launch:
    """`grid` blocks of `block` threads, as in CUDA's `<<<grid, block>>>`. Each is a number, or up to three."""

    grid: int | Sequence[int]
    block: int | Sequence[int]
    shared_bytes: int = 0

    def with_shared_bytes(self, shared_bytes: int) -> Launch:
        """The same, with this much `extern __shared__` memory for each block."""
        return replace(self, shared_bytes=shared_bytes)


def _extents(name: str, size: int | Sequence[int]) -> list[int]:
    extents = counts(size, name, 32)
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"`{name}` must have one to three numbers, not {len(extents)}")
    return extents + [1] * (3 - len(extents))


def _passed(index: int, argument: object) -> bytes | _native.Buffer:
    if isinstance(argument, Buffer):
        return argument._raw
    if isinstance(argument, Value):
        return to_bytes(type(argument), argument)
    if isinstance(argument, np.generic):
        return argument.tobytes()
    raise TypeError(
        f"argument {index} must be a Buffer, or a value with a size such as `Float(2)` or `numpy.uint32(7)`, "
        f"not {type(argument).__name__}"
    )


def _native_stream(stream: Stream) -> _native.Stream:
    expect(stream, Stream, "stream")
    return stream._raw


class NativeKernel:
    """A kernel written in CUDA C or PTX, loaded on one device."""

    def __init__(self, raw: _native.NativeKernel) -> None:
        self._raw = raw

    @staticmethod
    def from_source(device: Device, name: str, source: str, options: Sequence[str] = ()) -> NativeKernel:
        """Compiles CUDA C with NVRTC and its `options`, and takes the `extern "C" __global__` function `name`."""
        return NativeKernel(_native.NativeKernel.from_source(native_device(device), name, source, options))

    @staticmethod
    def from_ptx(device: Device, name: str, ptx: str) -> NativeKernel:
        """Loads PTX, and takes its `.entry` called `name`."""
        return NativeKernel(_native.NativeKernel.from_ptx(native_device(device), name, ptx))

    def launch(self, stream: Stream, shape: Launch, arguments: Sequence[object]) -> None:
        """Queues a launch, in order with the stream's other work. It counts as a write to each of its buffers.

        An argument is a `Buffer`, which becomes a pointer, or a value with a size, such as `Float(2)` or a NumPy scalar.
        Nothing checks them: they must match the kernel's parameters in number, order and size, and the kernel must stay
        within its memory, or the process may crash.
        """
        sizes = (_extents("grid", shape.grid), _extents("block", shape.block), shape.shared_bytes)
        self._raw.launch(_native_stream(stream), sizes, [_passed(*argument) for argument in enumerate(arguments)])


class Export:
    """A traced kernel on its way to CUDA C++ or PTX. No GPU or driver is needed."""

    def __init__(self, raw: _native.Export) -> None:
        self._raw = raw

    @staticmethod
    def of(kernel: Kernel) -> Export:
        """Traces a kernel."""
        return Export(_native.Export(as_kernel(kernel)._trace()))

    def with_format(self, parameter: str, format: Format) -> Export:
        """Says how an image stores its pixels, which the code depends on. Each image needs this."""
        return Export(self._raw.with_format(parameter, Format(format).name))

    def source(self) -> str:
        """CUDA C++ that needs no header."""
        return self._raw.source()

    def ptx(self, capability: int) -> str:
        """PTX for a compute capability, where 90 is 9.0. This needs NVRTC."""
        return self._raw.ptx(capability)


class Timestamp:
    """A moment in a stream, by the GPU's own clock."""

    def __init__(self, raw: _native.Timestamp) -> None:
        self._raw = raw

    @staticmethod
    def record(stream: Stream) -> Timestamp:
        """Has the GPU note the time when it has finished the stream's work so far. It does not wait."""
        return Timestamp(_native.Timestamp(_native_stream(stream)))

    def since(self, earlier: Timestamp) -> float:
        """Waits for both moments, and gives the seconds from `earlier` to this one, or 0 if that is later."""
        return self._raw.since(earlier._raw)
