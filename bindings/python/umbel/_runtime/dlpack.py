"""Memory that is shared with other libraries by DLPack."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._language.types import as_type, dtype_of, layout_of
from . import host

if TYPE_CHECKING:
    from .arrays import Grid
    from .device import Device

CPU, CUDA, CUDA_PINNED, CUDA_MANAGED = 1, 2, 3, 13
HOST = (CPU, 0)
READ_ONLY, IS_COPIED = 1, 2
# NumPy's kinds of number, and DLPack's codes for them.
CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
LEGACY_DEFAULT_STREAM, NO_STREAM = 1, -1


def place_of(device: Device) -> tuple[int, int]:
    """Where other libraries find its memory."""
    family, _, number = device.info().id.partition(":")
    return (CUDA, int(number)) if family == "cuda" else HOST


def _packed_strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def export(
    grid: Grid, stream: int | None, version: tuple[int, int] | None, wanted: tuple[int, int] | None, copy: bool | None
) -> Any:
    dtype, place, is_versioned = grid.dtype, place_of(grid.device), version is not None and version[0] >= 1
    if dtype.base.kind not in CODES:
        raise BufferError(f"DLPack has no type for the structs of {grid!r}; use `to_numpy`, or a SoaBuffer's columns")
    wanted = place if wanted is None else (int(wanted[0]), wanted[1])
    if wanted not in (place, HOST):
        raise BufferError(f"{grid!r} cannot be exported to the DLPack device {wanted}")
    if wanted == HOST and grid.device.info().id != "cpu":
        if copy is False:
            raise BufferError(f"{grid!r} reaches the host only as a copy")
        array = grid.to_numpy()
        return array.__dlpack__(max_version=version) if is_versioned else array.__dlpack__()
    if stream == 0 or (stream is not None and (place == HOST or stream < 0) and stream != NO_STREAM):
        raise BufferError(f"{stream} is not a stream by which DLPack can take {grid!r}")
    if copy:
        grid, source = grid.device.array(grid.element, grid.shape), grid
        grid.copy_from(source)
    # PyTorch ends the process if it is given a negative stride.
    if min(grid._as_array().strides()) < 0:
        raise BufferError(f"{grid!r} is reversed, which not every library can take; export it with `copy=True`")
    if grid._is_lent:
        raise BufferError(f"{grid!r} is lent only until the end of its `with` block; export the array that it wraps")
    if grid._is_read_only and not is_versioned:
        raise BufferError(f"{grid!r} is read-only, which DLPack cannot say before version 1")
    # Asking for the handle queues any copy from a bindless array, so it comes first.
    found = grid.native_handle()
    if found is None:
        raise BufferError(f"{grid!r} has no address")
    if place == HOST:
        grid._hand_over(None)
    elif stream != NO_STREAM:
        grid._hand_over(stream or LEGACY_DEFAULT_STREAM)
    scalars = math.prod(dtype.shape)
    packed = _packed_strides(grid.shape)
    # The stride of an axis that never moves is arbitrary, but consumers take it into account for contiguity.
    strides = [step if n > 1 else usual for n, step, usual in zip(grid.shape, grid._as_array().strides(), packed)]
    tensor = (
        found.handle + found.offset,
        place,
        (CODES[dtype.base.kind], 8 * dtype.base.itemsize),
        [*grid.shape, *dtype.shape],
        [stride * scalars for stride in strides] + _packed_strides(dtype.shape),
        READ_ONLY * grid._is_read_only | IS_COPIED * bool(copy),
    )
    return _native.export_dlpack(grid._raw, tensor, is_versioned)


class Tensor:
    """What another library has lent, as elements of one type. Strides are in scalars."""

    def __init__(self, source: Any, stream: int | None, element: host.Element | None) -> None:
        try:
            capsule = source.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            capsule = source.__dlpack__(stream=stream)
        self.owner, (self.address, _, (code, bits), shape, strides, flags) = _native.import_dlpack(capsule)
        kind = next((kind for kind, known in CODES.items() if known == code), None)
        if kind is None or bits not in ((16, 32, 64) if kind == "f" else (8,) if kind == "b" else (8, 16, 32, 64)):
            raise TypeError(f"`source` holds numbers of {bits} bits with the DLPack code {code}, which Umbel lacks")
        self.scalar, self.is_read_only = np.dtype(f"{kind}{bits // 8}"), bool(flags & READ_ONLY)
        self.element = as_type(self.scalar) if element is None else element
        self.axes, self.strides = tuple(shape), _packed_strides(tuple(shape)) if strides is None else strides
        dtype = dtype_of(self.element)
        self.shape = host.check_dtype(np.broadcast_to(np.zeros((), self.scalar), shape), dtype, "source") or (1,)

    def element_strides(self) -> list[int] | None:
        """The strides in whole elements, unless the scalars of one lie apart."""
        inner = dtype_of(self.element).shape
        rank, scalars = len(self.axes) - len(inner), math.prod(inner)
        if 0 in self.shape:
            return [0] * len(self.shape)
        if any(n > 1 and step != usual for n, step, usual in zip(inner, self.strides[rank:], _packed_strides(inner))):
            return None
        strides = [step if n > 1 else 0 for n, step in zip(self.shape, self.strides[:rank])] or [0]
        return None if any(step % scalars for step in strides) else [step // scalars for step in strides]

    def share(self, device: Device, is_host: bool) -> _native.Array | None:
        """An array over the same memory, if the device can have one."""
        strides, layout = self.element_strides(), layout_of(self.element)
        if strides is None:
            return None
        if 0 in self.shape:
            return _native.Array(device._raw, layout, self.shape)
        reaches = [(n - 1) * step for n, step in zip(self.shape, strides)]
        first, length = -sum(min(reach, 0) for reach in reaches), 1 + sum(map(abs, reaches))
        place = (self.address - first * layout.size, length, is_host)
        buffer = _native.borrow_memory(device._raw, layout, place, not self.is_read_only, self.owner)
        if buffer is None:
            return None
        if not is_host and not self.is_read_only:
            _native.take_over(buffer, device.default_stream()._raw)
        elif not is_host:
            device.wait()
        return buffer.strided(self.shape, strides, first)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        strides = tuple(stride * self.scalar.itemsize for stride in self.strides)
        data = (self.address, True)
        return {"version": 3, "typestr": self.scalar.str, "shape": self.axes, "strides": strides, "data": data}

    def upload(self, device: Device) -> Grid:
        """A copy of memory that is the host's."""
        values = np.empty(self.axes, self.scalar) if 0 in self.axes else np.asarray(self)
        return device.array_from(values.reshape(self.shape + dtype_of(self.element).shape), self.element)


def take(device: Device, source: Any, element: host.Element | None, copy: bool | None) -> Grid:
    """See `Device.from_dlpack`."""
    from .arrays import Array, Grid

    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"`source` must have the method `__dlpack__`, which a {type(source).__name__} lacks")
    kind, number = map(int, source.__dlpack_device__())
    is_host = kind in (CPU, CUDA_PINNED)
    if not is_host and (CUDA if kind == CUDA_MANAGED else kind, number) != place_of(device):
        raise BufferError(f"`source` lies on the DLPack device {(kind, number)}, which is not {device!r} or the host")
    array: Grid
    if isinstance(source, Grid) and source.device is device and element in (None, source.element):
        array = source._view(source._as_array())
    else:
        tensor = Tensor(source, None if is_host else device.default_stream().native_handle(), element)
        is_near = not is_host or device.info().id == "cpu"
        raw = tensor.share(device, is_host) if is_near and not (copy and is_host) else None
        if raw is None:
            return _copy_of(tensor, device, is_host, is_near, copy)
        array = Array._over(device, raw, tensor.element)
        array._is_read_only = tensor.is_read_only
    if copy:
        array, shared = device.array(array.element, array.shape), array
        array.copy_from(shared)
    return array


def _copy_of(tensor: Tensor, device: Device, is_host: bool, is_near: bool, copy: bool | None) -> Grid:
    if copy and is_host:
        return tensor.upload(device)
    if not is_near:
        reason = "it is the host's memory"
    elif tensor.element_strides() is None:
        reason = f"its strides do not step over whole elements of {tensor.element.__name__}"
    else:
        reason = "it is not aligned, or ends within 64 bytes of a page's end, past which vector loads may reach"
    message = f"{device!r} cannot work on `source` in place, as {reason}"
    if copy is False or not is_host:
        raise BufferError(message)
    array = tensor.upload(device)
    if is_near:
        # The caller has cause to expect sharing, so a write that would never reach `source` must not pass.
        advice = "pass `copy=True`, or use `device.with_slice_mut`, which brings a copy back"
        warnings.warn(f"{message}, so it has a read-only copy; {advice}", RuntimeWarning, stacklevel=4)
        _native.make_read_only(array._raw.as_buffer())
        array._is_read_only = True
    return array
