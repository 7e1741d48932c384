"""Tapes, gradients and optimisers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from .. import _native, _records
from .._language.names import Float4
from .._language.types import as_type, layout_of
from .._made import Made
from . import host
from .arrays import Array, Buffer, Grid
from .device import Device
from .image import Image


class Variable(Made):
    """A value that a `Tape` watches. The tape's dispatches take it in place of the value."""

    _kind = "variable"
    _made_by = "`tape.variable(value)`"
    _raw: _native.Buffer
    device: Device
    element: host.Element

    def __repr__(self) -> str:
        return f"Variable({self.element.__name__})"


Differentiable = Grid | Image[Any] | Variable


def _resource(value: Differentiable, name: str) -> _native.Resource:
    host.expect(value, (Buffer, Array, Image, Variable), name)
    raw: _native.Resource = value._raw
    return raw


def _array(value: Grid, name: str) -> _native.Array:
    host.expect(value, (Buffer, Array), name)
    return value._as_array()


class Gradients(Made):
    """The gradients that a `Tape` found."""

    _made_by = "`tape.backward(output)`"
    _raw: _native.Gradients

    def __getitem__(self, _: object) -> NoReturn:
        raise TypeError("the gradient by an input is `gradients.of(input)`")

    def of(self, input: Differentiable) -> Any:
        """The gradient by something that the tape watched, or by any view of its memory.

        That by a buffer or an array is another. That by an image is an array of `Float4`, by row and column. That by a
        variable is a NumPy value, and waits for the device.
        """
        raw = self._raw.of(_resource(input, "input"))
        array: Array[Any] = Array._over(input.device, raw, Float4 if isinstance(input, Image) else input.element)
        if isinstance(input, Variable):
            return array.to_numpy()[0]
        return array.flatten() if isinstance(input, Buffer) else array


class Tape:
    """Runs dispatches and copies on a device's default stream, and records them so as to differentiate them.

    `watch` the inputs, run each kernel with its `record`, and call `backward`.
    """

    device: Device

    def __init__(self, device: Device) -> None:
        """A tape that saves whatever its way back will need."""
        host.expect(device, Device, "device")
        self.device, self._raw = device, _native.Tape(device._raw, None)

    @classmethod
    def with_budget(cls, device: Device, bytes: int) -> Tape:
        """A tape that saves at most `bytes`, and runs commands again instead."""
        host.expect(device, Device, "device")
        return cls._over(device, _native.Tape(device._raw, host.count(bytes, "bytes")))

    @classmethod
    def _over(cls, device: Device, raw: _native.Tape) -> Tape:
        made = object.__new__(cls)
        made.device, made._raw = device, raw
        return made

    def watch(self, input: Differentiable) -> None:
        """Asks for the gradient by what `input` holds when the tape first uses it, which must be after this."""
        self._raw.watch(_resource(input, "input"))

    def variable(self, value: Any, element: Any = None) -> Variable:
        """A watched value, to pass for a kernel's parameter. A Python float is a `Float` unless `element` says else."""
        element = host.element_of([value], 1, "value") if element is None else as_type(element)
        raw = self._raw.variable(layout_of(element), host.value_bytes(element, value, "value"))
        return Variable._with(device=self.device, _raw=raw, element=element)

    def copy(self, source: Grid, target: Grid) -> None:
        """Queues a copy between buffers or arrays of one type and shape."""
        self._raw.copy(_array(source, "source"), _array(target, "target"))

    def fill(self, elements: Grid, value: Any) -> None:
        """Queues setting every element to a constant."""
        self._raw.fill(_array(elements, "elements"), host.value_bytes(elements.element, value, "value"))

    def generate_mips(self, image: Image[Any]) -> None:
        """Queues generating the mip levels of an image, so that their gradients reach the first."""
        host.expect(image, Image, "image")
        self._raw.generate_mips(image._raw)

    def backward(self, output: Differentiable) -> Gradients:
        """The gradients of the sum of the floats in `output`, as the last command left them. It uses the tape up."""
        return self._backward([(output, None)])

    def backward_with(self, output: Differentiable, weights: Grid) -> Gradients:
        """As `backward`, with a weight for each float, in the form of a gradient by `output`."""
        return self._backward([(output, weights)])

    def _backward(self, outputs: Sequence[tuple[Differentiable, Grid | None]]) -> Gradients:
        raw = [
            (_resource(output, "output"), None if weights is None else _array(weights, "weights"))
            for output, weights in outputs
        ]
        return Gradients._with(_raw=self._raw.backward(self.device.default_stream()._raw, raw))

    def _dispatch(self, shader: Any, size: tuple[int, int, int], arguments: Sequence[Any]) -> None:
        self._raw.dispatch(shader, size, arguments)

    def __enter__(self) -> NoReturn:
        raise TypeError("a tape needs no `with`: it records what is run by `kernel.record(tape, size, ...)`")

    def __exit__(self, *_: object) -> NoReturn:
        self.__enter__()

    def __repr__(self) -> str:
        return repr(self._raw)


class Optimiser(Made):
    """Moves the floats of a buffer or an array against their gradients, on the default stream."""

    _made_by = "`Optimiser.adam` or `Optimiser.sgd`"
    _raw: _native.Optimiser

    @classmethod
    def sgd(cls, values: Grid, rate: float, *, momentum: float = 0.0) -> Optimiser:
        """Gradient descent: `velocity = momentum * velocity + gradient`, and `value -= rate * velocity`."""
        return cls._with(_raw=_native.Optimiser.sgd(_array(values, "values"), rate, momentum))

    @classmethod
    def adam(
        cls, values: Grid, rate: float, *, decays: Sequence[float] = (0.9, 0.999), epsilon: float = 1e-8
    ) -> Optimiser:
        """Adam, with the decays of the gradient's mean and of its square's."""
        return cls._with(_raw=_native.Optimiser.adam(_array(values, "values"), rate, decays, epsilon))

    def set_rate(self, rate: float) -> None:
        """Changes the learning rate."""
        self._raw.set_rate(rate)

    def step(self, gradient: Grid) -> None:
        """Queues one step."""
        if isinstance(gradient, Gradients):
            raise TypeError("a step takes the gradient by its own values, which is `gradients.of(values)`")
        self._raw.step(_array(gradient, "gradient"))


@dataclass(frozen=True, kw_only=True)
class GradientCheck:
    """Where a gradient and central differences disagree the most: at `offset` bytes into the input's `element`.

    `error` is how far apart they are there, over the greatest magnitude of either anywhere.
    """

    error: float
    element: int
    offset: int
    derivative: float
    difference: float


def check_gradient(input: Grid, step: float, record: Callable[[Tape], Grid]) -> GradientCheck:
    """Compares the gradient by `input` of the sum of what `record` gives with central differences.

    It moves up to 64 floats by `step` each way. `record` runs many times, and must reset whatever else it changes.
    """

    def run(raw: _native.Tape) -> _native.Array:
        output = _array(record(Tape._over(input.device, raw)), "record(tape)")
        # The native check would wait too, but not in a way that Ctrl-C ends.
        input.device.wait()
        return output

    return _records.record(GradientCheck, _native.check_gradient(_array(input, "input"), step, run))
