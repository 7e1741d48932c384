"""NumPy arrays as arguments: which are right, and copies of those that cannot be used where they lie."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._language.parameters import Parameter
from .._language.types import dtype_of
from .._runtime import host


class HostArray:
    """An array that has been checked against its parameter. `in_use` is what the kernel gets: the array, or a copy."""

    def __init__(self, array: NDArray[Any], parameter: Parameter, name: str, is_written: bool) -> None:
        element = dtype_of(parameter.type)
        self.array = self.in_use = np.asarray(array)
        self.name, self.dtype, self.is_written = name, element.base, is_written
        shape = host.check_dtype(self.array, element, name)
        if parameter.kind == "array" and len(shape) != parameter.rank:
            wanted = ", ".join(["n"] * parameter.rank + [str(extent) for extent in element.shape])
            raise TypeError(f"`{name}` must have a shape like ({wanted}), but has {array.shape}")
        if is_written and not array.flags.writeable:
            raise TypeError(f"`{name}` is read-only, but the kernel writes it")
        if is_written and array.size and any(n > 1 and not step for n, step in zip(array.shape, array.strides)):
            raise TypeError(f"`{name}` is broadcast, so that its elements share memory, but the kernel writes it")

    def is_same_view(self, other: HostArray) -> bool:
        return self.array.__array_interface__ == other.array.__array_interface__


class Copies:
    """The copies that one dispatch works on."""

    def __init__(self, arrays: list[HostArray]) -> None:
        self._arrays = arrays
        self._before: dict[HostArray, NDArray[Any]] = {}

    def make(self, misfit: HostArray) -> None:
        """Has it use a copy. Arguments that are the very same view share that, unless that has already failed."""
        sharers = [misfit]
        if misfit.in_use is misfit.array:
            sharers = [other for other in self._arrays if other.in_use is other.array and misfit.is_same_view(other)]
        copy = np.zeros(misfit.array.shape, misfit.dtype)
        host.assign(copy, misfit.array)
        for sharer in sharers:
            sharer.in_use = copy
        rivals = [other for other in self._arrays if other.is_written and other not in sharers]
        if any(np.may_share_memory(misfit.array, rival.array) for rival in rivals):
            self._before.update(dict.fromkeys(sharers, copy.copy()))

    def write_back(self) -> None:
        for one in self._arrays:
            if not one.is_written or one.in_use is one.array:
                continue
            if one in self._before:
                _write_changes(one.array, one.in_use, self._before[one])
            else:
                host.assign(one.array, one.in_use)


def _write_changes(target: NDArray[Any], after: NDArray[Any], before: NDArray[Any]) -> None:
    """Leaves alone what the kernel did not change, since it may have changed that through another argument."""
    if after.dtype.names is None:
        bits = f"u{after.itemsize}"
        np.copyto(target, after, where=after.view(bits) != before.view(bits))
    for name in after.dtype.names or ():
        _write_changes(target[name], after[name], before[name])


def from_dlpack(tensor: Any) -> NDArray[Any]:
    """A view of an object that lies in the host's memory."""
    array = np.from_dlpack(tensor)
    # Before version 1 the protocol could not say that memory may be written, and NumPy takes it that it may not.
    if not array.flags.writeable and hasattr(tensor, "__array__"):
        direct = np.asarray(tensor)
        if np.may_share_memory(array, direct):
            return direct
    return array
