"""Kernels that are written in CUDA C or PTX."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from .. import Buffer, Device, Stream, _native
from .._language.types import Value, to_bytes
from .._library import native_device, native_stream
from .._made import Made
from .._runtime.host import counts


@dataclass(frozen=True)
class Launch:
    """`grid` blocks of `block` threads, as in CUDA's `<<<grid, block>>>`. Each is a number, or up to three."""

    grid: int | Sequence[int]
    block: int | Sequence[int]
    _: KW_ONLY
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


class NativeKernel(Made):
    """A kernel written in CUDA C or PTX, loaded on one device."""

    _made_by = "`NativeKernel.from_source` or `NativeKernel.from_ptx`"
    _raw: _native.NativeKernel

    @staticmethod
    def from_source(device: Device, name: str, source: str, options: Sequence[str] = ()) -> NativeKernel:
        """Compiles CUDA C with NVRTC and its `options`, and takes the `extern "C" __global__` function `name`."""
        return NativeKernel._with(_raw=_native.NativeKernel.from_source(native_device(device), name, source, options))

    @staticmethod
    def from_ptx(device: Device, name: str, ptx: str) -> NativeKernel:
        """Loads PTX, and takes its `.entry` called `name`."""
        return NativeKernel._with(_raw=_native.NativeKernel.from_ptx(native_device(device), name, ptx))

    def launch(self, stream: Stream, shape: Launch, arguments: Sequence[object]) -> None:
        """Queues a launch, in order with the stream's other work. It counts as a write to each of its buffers.

        An argument is a `Buffer`, which becomes a pointer, or a value with a size, such as `Float(2)` or a NumPy scalar.
        Nothing checks them: they must match the kernel's parameters in number, order and size, and the kernel must stay
        within its memory, or the process may crash.
        """
        sizes = (_extents("grid", shape.grid), _extents("block", shape.block), shape.shared_bytes)
        self._raw.launch(native_stream(stream), sizes, [_passed(*argument) for argument in enumerate(arguments)])
