"""Runs a kernel on each block of Dask's arrays."""

from __future__ import annotations

import functools
import math
import uuid
from dataclasses import dataclass
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .. import Kernel
from .._language.parameters import Parameter
from .._language.types import dtype_of
from .._launch.kernels import as_kernel
from . import _devices


def _model(parameter: Parameter) -> NDArray[Any]:
    """No elements of a parameter's type. Its further axes are those of a vector or a matrix."""
    if parameter.kind not in ("buffer", "array"):
        raise TypeError(f"`{parameter.name}` must be a buffer or an array, to take the blocks of a Dask array")
    return np.empty(0, dtype_of(parameter.type))


def _read_only(argument: object) -> object:
    """Dask may give one block to several tasks."""
    if isinstance(argument, np.ndarray):
        argument = argument.view()
        argument.flags.writeable = False
    return argument


@functools.lru_cache(maxsize=32)
def _revived(pickled: bytes) -> Kernel:
    """Dask unpickles each task by itself, and a new kernel would be traced and compiled again."""
    return as_kernel(cloudpickle.loads(pickled))


@dataclass
class _Task:
    """What a worker runs for each block."""

    kernel: bytes
    arguments: list[object]
    """Without the blocks."""
    places: list[int]
    """Where those go among them."""
    rank: int
    result: NDArray[Any]
    is_flat: bool
    device: str | None

    def __call__(self, *blocks: NDArray[Any]) -> NDArray[Any]:
        shape, arguments = blocks[0].shape[: self.rank], list(self.arguments)
        for place, block in zip(self.places, blocks):
            arguments[place] = block
        result = np.zeros(shape + self.result.shape[1:], self.result.dtype)
        size = math.prod(shape) if self.is_flat else shape
        # On a shared stream, one task's fault could come out of another's wait.
        stream = _devices.device(self.device).create_stream()
        _revived(self.kernel).dispatch(size, *map(_read_only, arguments), result, stream=stream)
        return result


class _Plan:
    """A call whose arguments have been checked, with its arrays cut into the same blocks."""

    def __init__(self, kernel: Kernel, arguments: tuple[object, ...], device: str | None) -> None:
        parameters = as_kernel(kernel)._definition.signature.parameters
        if len(arguments) != len(parameters) - 1:
            raise TypeError(
                f"the kernel's last parameter is the result, so it takes {len(parameters) - 1} arguments here, "
                f"not {len(arguments)}"
            )
        lazy = {place: argument for place, argument in enumerate(arguments) if isinstance(argument, da.Array)}
        if not lazy:
            raise TypeError("at least one argument must be a Dask array")
        output, grids = parameters[-1], {}
        for place, array in lazy.items():
            name, model = parameters[place].name, _model(parameters[place])
            rank = array.ndim - (model.ndim - 1)
            if array.dtype != model.dtype:
                raise TypeError(f"`{name}` must have the dtype {model.dtype}, but has {array.dtype}")
            if rank < 1 or array.shape[rank:] != model.shape[1:]:
                raise TypeError(f"`{name}` must have a shape of (n, ...) + {model.shape[1:]}, but has {array.shape}")
            grids[name] = array.shape[:rank]
        grid, *others = grids.values()
        if any(str(other) != str(grid) for other in others):
            raise ValueError(f"the Dask arrays must have one shape of elements, but have {grids}")
        self.rank, is_flat = len(grid), output.kind == "buffer"
        if not is_flat and (output.rank != self.rank or self.rank > 3):
            raise TypeError(f"`{output.name}` must be a buffer, or have the arrays' {self.rank} axes and at most 3")
        chunks = next(iter(lazy.values())).chunks[: self.rank]
        self.arrays = [array.rechunk(chunks + array.shape[self.rank :]) for array in lazy.values()]
        rest = [None if place in lazy else argument for place, argument in enumerate(arguments)]
        self.name = kernel.__wrapped__.__name__
        self.task = _Task(cloudpickle.dumps(kernel), rest, list(lazy), self.rank, _model(output), is_flat, device)

    def apply(self, arrays: list[da.Array]) -> da.Array:
        grid, result = tuple(map(str, range(self.rank))), self.task.result
        new_axes = {f"result {axis}": extent for axis, extent in enumerate(result.shape[1:])}
        pairs: list[object] = []
        for number, array in enumerate(arrays):
            pairs += [array, (*grid, *(f"{number} {axis}" for axis in range(self.rank, array.ndim)))]
        # What the kernel captures may have changed since an earlier call, so no two share their results.
        name = f"{self.name}-{uuid.uuid4().hex}"
        meta = np.empty((0,) * (self.rank + len(new_axes)), result.dtype)
        mapped: da.Array = da.blockwise(
            self.task, (*grid, *new_axes), *pairs, name=name, new_axes=new_axes, concatenate=True, meta=meta
        )
        return mapped


def map_blocks(kernel: Kernel, *arguments: object, device: str | None = None) -> da.Array:
    """Runs a kernel on each block of its Dask arrays, on the workers' devices. Other arguments go to every block whole.

    The kernel's last parameter is the result, which starts as zeros and has the block's shape. There is one thread for
    each of its elements. `device` is a name for `umbel.dask.device`.
    """
    plan = _Plan(kernel, arguments, device)
    return plan.apply(plan.arrays)


def map_overlap(
    kernel: Kernel, *arguments: object, depth: Any, boundary: Any = "none", device: str | None = None
) -> da.Array:
    """As `map_blocks`, with `depth` elements of its neighbours round each block. They are cut off the result.

    `depth` and `boundary` are as in `dask.array.map_overlap`.
    """
    plan = _Plan(kernel, arguments, device)
    depths, boundaries = da.overlap.coerce_depth(plan.rank, depth), da.overlap.coerce_boundary(plan.rank, boundary)
    padded = [da.overlap.overlap(array, dict(depths), dict(boundaries)) for array in plan.arrays]
    trimmed: da.Array = da.overlap.trim_internal(plan.apply(padded), dict(depths), dict(boundaries))
    return trimmed
