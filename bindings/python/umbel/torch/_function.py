"""A kernel as a `torch.autograd.Function`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from .._language.parameters import Parameter
from .._language.types import dtype_of
from .._launch import Kernel, Shader
from .._launch.arguments import gpu_of
from .._launch.devices import device_named, device_of_resources
from .._runtime.arrays import Grid
from .._runtime.derivatives import Tape, Variable
from .._runtime.device import Device

Shape = str | int | Sequence[int] | Callable[..., int | Sequence[int]]


def function(
    kernel: Kernel | Shader,
    *,
    outputs: Mapping[str, Shape] | None = None,
    size: Shape | None = None,
    device: Device | None = None,
) -> type[torch.autograd.Function]:
    """A `torch.autograd.Function` whose `apply` takes the kernel's inputs, and returns all that the kernel writes.

    `outputs` has the parameters that start as zeros and are not passed, each with its shape. By default they are all
    that the kernel writes, in the shape of the first tensor. Any other that is written is copied first.

    `size` is that of the dispatch; by default, one thread for each element of the first result. A shape or a size counts
    elements, so it lacks the axes of a vector. It may be the name of a parameter, or a function of the inputs.
    """
    if not isinstance(kernel, Kernel | Shader):
        raise TypeError(f"`kernel` must be a Kernel or a Shader, not a {type(kernel).__name__}")

    def forward(context: Any, *inputs: Any) -> Any:
        shader = kernel if isinstance(kernel, Shader) else _shader_for(kernel, inputs, device)
        run = context.run = _Run(shader, inputs, outputs, size, context.needs_input_grad)
        context.recorded = run.forward(inputs)
        results = run.results(context.recorded)
        # With these saved, PyTorch refuses a way back after one has been changed in place.
        context.save_for_backward(*(value for value in inputs if isinstance(value, torch.Tensor)), *results)
        context.mark_non_differentiable(*(result for result in results if not result.is_floating_point()))
        context.others = [None if isinstance(value, torch.Tensor) else value for value in inputs]
        return results[0] if len(results) == 1 else tuple(results)

    def backward(context: Any, *weights: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        saved = iter(context.saved_tensors)
        inputs = [next(saved) if other is None else other for other in context.others]
        # A tape is walked once, so a graph that is retained runs the kernel again.
        recorded, context.recorded = context.recorded or context.run.forward(inputs), None
        return tuple(context.run.backward(recorded, inputs, weights))

    once: Any = torch.autograd.function.once_differentiable
    methods = {"forward": staticmethod(forward), "backward": staticmethod(once(backward))}
    name = kernel._raw.name() if isinstance(kernel, Shader) else kernel.__wrapped__.__name__
    return type(name, (torch.autograd.Function,), methods)


def _shader_for(kernel: Kernel, inputs: Sequence[Any], device: Device | None) -> Shader:
    place = next(filter(None, map(gpu_of, inputs)), "cpu")
    return kernel._shader_for(device or device_of_resources(inputs), lambda: device_named(place))


_Recorded = tuple[Tape | None, dict[str, Any]]
"""A tape, if any gradient is wanted, and the kernel's arguments by name."""


class _Run:
    """One application of a kernel: which argument is which, and their shapes."""

    def __init__(
        self,
        shader: Shader,
        inputs: Sequence[Any],
        outputs: Mapping[str, Shape] | None,
        size: Shape | None,
        wanted: Sequence[bool],
    ) -> None:
        self.shader, self.wanted, signature = shader, wanted, shader._signature
        self.parameters = {parameter.name: parameter for parameter in signature.parameters}
        self.written = signature.written(shader._raw.writes())
        self.subject = f"kernel `{signature.kernel}`"
        fresh = self.written if outputs is None else list(outputs)
        if not self.written or not set(fresh) <= set(self.written):
            raise TypeError(f"{self.subject} needs outputs that it writes; it writes {self.written}, not {fresh}")
        self.passed = [name for name in self.parameters if name not in fresh]
        if len(inputs) > len(self.passed) or not set(self.passed[len(inputs) :]) <= set(signature.defaults):
            advice = "" if outputs is not None else "; with `outputs={}` those that it writes are passed too"
            raise TypeError(f"{self.subject} takes the inputs {self.passed}, but was given {len(inputs)}{advice}")
        self.shapes = {
            name: tuple(value.shape[: value.ndim - dtype_of(self.parameters[name].type).ndim])
            for name, value in zip(self.passed, inputs)
            if isinstance(value, torch.Tensor) and self.parameters[name].kind in ("buffer", "array")
        }
        for name in fresh:
            self.shapes[name] = self._shape(outputs[name] if outputs else next(iter(self.shapes), name), inputs)
        counted = self.written[0] if size is None else size
        self.size = self._shape(counted, inputs)
        if isinstance(counted, str) and self.parameters[counted].kind == "buffer":
            self.size = (math.prod(self.size),)

    def _shape(self, shape: Shape, inputs: Sequence[Any]) -> tuple[int, ...]:
        if isinstance(shape, str):
            if shape not in self.shapes:
                raise TypeError(f"{self.subject} has no tensor `{shape}` to take a shape from; give one in `outputs`")
            return self.shapes[shape]
        extents = shape(*inputs) if callable(shape) else shape
        return tuple(extents) if isinstance(extents, Sequence) else (extents,)

    def _grid(self, parameter: Parameter, tensor: torch.Tensor, *, is_written: bool = False) -> Grid:
        tensor, device, axes = tensor.detach().contiguous(), self.shader.device, dtype_of(parameter.type).shape
        if parameter.kind == "buffer" and tensor.shape[tensor.ndim - len(axes) :] == axes:
            tensor = tensor.reshape(-1, *axes)
        try:
            try:
                array = device.from_dlpack(tensor, parameter.type, copy=is_written)
            except BufferError:
                array = device.from_dlpack(tensor, parameter.type, copy=True)
        except (TypeError, BufferError) as error:
            raise TypeError(f"{self.subject}: " + str(error).replace("`source`", f"`{parameter.name}`")) from None
        return array.flatten() if parameter.kind == "buffer" else array

    def forward(self, inputs: Sequence[Any]) -> _Recorded:
        device = self.shader.device
        tape, arguments = Tape(device) if any(self.wanted) else None, dict[str, Any]()
        for name, value, is_wanted in zip(self.passed, inputs, self.wanted):
            parameter = self.parameters[name]
            if isinstance(value, torch.Tensor) and parameter.kind == "value":
                value = value.detach().cpu().numpy()
                value = tape.variable(value, parameter.type) if tape and is_wanted else value
            elif isinstance(value, torch.Tensor) and name in self.shapes:
                value = self._grid(parameter, value, is_written=name in self.written)
                if tape and is_wanted:
                    tape.watch(value)
            arguments[name] = value
        for name in self.written:
            parameter, shape = self.parameters[name], self._shape(name, inputs)
            if name not in arguments:
                is_flat = parameter.kind == "buffer"
                arguments[name] = (
                    device.buffer(parameter.type, math.prod(shape)) if is_flat else device.array(parameter.type, shape)
                )
            # A result that no input bears on is then no error.
            if tape and dtype_of(parameter.type).base.kind == "f":
                tape.watch(arguments[name])
        given = {**self.shader._signature.defaults, **arguments}
        ordered = [given[name] for name in self.parameters]
        if tape:
            self.shader.record(tape, self.size, *ordered)
        else:
            self.shader.dispatch(self.size, *ordered)
        # This raises any fault, and leaves PyTorch free to change the memory that the kernel read.
        device.wait()
        return tape, arguments

    def results(self, recorded: _Recorded) -> list[torch.Tensor]:
        grids = [recorded[1][name] for name in self.written]
        shapes = [self.shapes[name] + grid.dtype.shape for name, grid in zip(self.written, grids)]
        return [from_dlpack(grid).view(shape) for grid, shape in zip(grids, shapes)]

    def backward(
        self, recorded: _Recorded, inputs: Sequence[Any], weights: Sequence[torch.Tensor]
    ) -> list[torch.Tensor | None]:
        tape, arguments = recorded
        assert tape is not None
        weighted = [
            (name, weight) for name, weight in zip(self.written, weights) if arguments[name].dtype.base.kind == "f"
        ]
        gradients = tape._backward(
            [(arguments[name], self._grid(self.parameters[name], weight)) for name, weight in weighted]
        )
        self.shader.device.wait()

        def gradient(argument: Any, like: torch.Tensor) -> torch.Tensor:
            found = gradients.of(argument)
            tensor = torch.as_tensor(found) if isinstance(argument, Variable) else from_dlpack(found)
            return tensor.view(like.shape).to(like.device, like.dtype)

        wanted = zip(self.passed, inputs, self.wanted)
        return [gradient(arguments[name], value) if is_wanted else None for name, value, is_wanted in wanted]
