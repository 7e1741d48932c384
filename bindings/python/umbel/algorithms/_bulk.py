"""The algorithms over whole buffers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import Buffer, Device, _native
from .._language.names import Bool, UInt
from .._language.types import dtype_of, layout_of
from .._library import OnStream, Precision, read, written
from .._runtime import host
from ..cuda import Export
from ._operator import Operator, as_element, as_number, embed

if TYPE_CHECKING:
    from typing_extensions import Self


def _checked(operator: Operator) -> Operator:
    if not isinstance(operator, Operator):
        raise TypeError(f"expected an Operator, such as `Operator.sum(Float)`, not {type(operator).__name__}")
    return operator


class Reduce(OnStream):
    """Combines all the elements of a buffer into one. That of an empty buffer is the operator's identity."""

    element: host.Element

    def __init__(self, device: Device, operator: Operator) -> None:
        super().__init__(device)
        self.element = _checked(operator).element
        self._raw = operator._build(partial(_native.Reduce, device._raw))

    def run(self, input: Any) -> Any:
        """Waits for the result, which is as an element of `to_numpy()`."""
        result = self.device.buffer(self.element, 1)
        self.queue(input, result)
        return result.to_numpy()[0]

    def queue(self, input: Any, result: Buffer[Any]) -> None:
        """Leaves the result in a buffer of one element, and does not wait."""
        buffers = read("input", input, self.element, self.device), written("result", result, self.element)
        self._raw.queue(self._stream, *buffers)


class Scan(OnStream):
    """Gives each element the combination of those before it. The output is as long as the input, and may be it."""

    element: host.Element

    def __init__(self, device: Device, operator: Operator) -> None:
        super().__init__(device)
        self.element = _checked(operator).element
        self._raw = operator._build(partial(_native.Scan, device._raw))

    def _queue(self, input: Any, output: Buffer[Any], inclusive: bool) -> None:
        buffers = read("input", input, self.element, self.device), written("output", output, self.element)
        self._raw.queue(self._stream, *buffers, inclusive)

    def exclusive(self, input: Any, output: Buffer[Any]) -> None:
        """Queues a scan in which `output[i]` combines `input[:i]`, and `output[0]` is the identity."""
        self._queue(input, output, False)

    def inclusive(self, input: Any, output: Buffer[Any]) -> None:
        """Queues a scan in which `output[i]` combines `input[: i + 1]`."""
        self._queue(input, output, True)

    @staticmethod
    def kernels(operator: Operator) -> list[Export]:
        """The two kernels that a GPU runs, for export as CUDA. It needs no device."""
        return [Export._with(_raw=raw) for raw in _checked(operator)._build(_native.Scan.kernels)]


class _Sorter(OnStream):
    key: host.Element

    def __init__(self, device: Device, key: object, value: _native.Layout | None) -> None:
        super().__init__(device)
        self.key = as_number(key)
        self._raw = _native.Sort(device._raw, layout_of(self.key), value)
        self._bits = 8 * layout_of(self.key).size

    def with_bits(self, bits: int) -> Self:
        """Makes it compare only this many low bits of each unsigned key, which saves passes, and gives it back."""
        if dtype_of(self.key).kind != "u":
            raise TypeError(f"only unsigned keys can be compared by their low bits, not {self.key.__name__}")
        self._bits = min(host.count(bits, "bits"), 8 * layout_of(self.key).size)
        return self


class Sort(_Sorter):
    """Sorts numbers of the type `key` in rising order. -0 is before 0, and a NaN is at the end that its sign says."""

    def __init__(self, device: Device, key: object) -> None:
        super().__init__(device, key, None)

    def run(self, keys: Buffer[Any]) -> None:
        """Queues a sort in place."""
        self._raw.queue(self._stream, self._bits, written("keys", keys, self.key), None)


class SortByKey(_Sorter):
    """Sorts keys as `Sort` does, and moves a value of any type with each. Equal keys keep their order."""

    value: host.Element

    def __init__(self, device: Device, key: object, value: object) -> None:
        self.value = as_element(value)
        super().__init__(device, key, layout_of(self.value))

    def run(self, keys: Buffer[Any], values: Buffer[Any]) -> None:
        """Queues a sort of both in place."""
        self._raw.queue(
            self._stream, self._bits, written("keys", keys, self.key), written("values", values, self.value)
        )


class Compact(OnStream):
    """Copies the elements that pass a test to the start of another buffer, in their order.

    `keep` gets an element and its index. It is traced now, and may read buffers that it captures.
    """

    element: host.Element

    def __init__(self, device: Device, element: object, keep: Callable[[Any, Any], Any]) -> None:
        super().__init__(device)
        self.element = as_element(element)
        self._raw = embed(
            keep, (self.element, UInt, Bool), partial(_native.Compact, device._raw, layout_of(self.element))
        )

    def _buffers(self, input: Any, output: Buffer[Any]) -> tuple[_native.Buffer, _native.Buffer]:
        return read("input", input, self.element, self.device), written("output", output, self.element)

    def run(self, input: Any, output: Buffer[Any]) -> int:
        """Waits, and gives the number of elements that passed. It is an error if `output` has too little room."""
        return self._raw.run(self._stream, *self._buffers(input, output))

    def queue(self, input: Any, output: Buffer[Any], count: Buffer[Any]) -> None:
        """Leaves that number in a buffer of one `UInt`, and does not wait. It counts those that do not fit, too."""
        self._raw.queue(self._stream, *self._buffers(input, output), written("count", count, UInt))


class Histogram(OnStream):
    """Counts the elements that fall in each bin.

    `bin` gets an element and the number of bins, and gives the element's bin as a `UInt`. A bin past the last is not
    counted. It is traced now, and may read buffers that it captures.
    """

    element: host.Element

    def __init__(self, device: Device, element: object, bin: Callable[[Any, Any], Any]) -> None:
        super().__init__(device)
        self.element = as_element(element)
        self._raw = embed(
            bin, (self.element, UInt, UInt), partial(_native.Histogram, device._raw, layout_of(self.element))
        )

    @classmethod
    def even(cls, device: Device, element: object, low: float, high: float) -> Histogram:
        """Bins of equal width for `Float` or `Double`. As in NumPy the last one includes `high`."""
        self, precision = cls.__new__(cls), Precision(element)
        OnStream.__init__(self, device)
        self.element, self._raw = precision.scalar, _native.Histogram.even(device._raw, precision.is_double, low, high)
        return self

    def run(self, input: Any, bins: Buffer[Any]) -> None:
        """Queues setting `bins`, a buffer of `UInt`, to the counts."""
        self._raw.queue(self._stream, read("input", input, self.element, self.device), written("bins", bins, UInt))
