"""A dispatch's arguments against its kernel's parameters. `src/slots.rs` reads the usual ones; this, all of them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._errors import InvalidError
from .._language.parameters import Parameter
from .._language.types import Value, dtype_of, layout_of, to_bytes
from .._runtime import dlpack
from .._runtime.derivatives import Variable
from .._runtime.device import Device
from .._runtime.resource import Resource
from .host_arrays import HostArray, from_dlpack

_HOST_CLASSES = {
    "buffer": "a Buffer or a NumPy array",
    "array": "an Array or a NumPy array",
    "image": "an Image",
    "bindless": "a BindlessArray",
    "bytes": "a ByteBuffer",
    "soa": "a SoaBuffer",
    "accel": "an AccelerationStructure",
}

Given = tuple[str, Parameter, Any]
"""An argument that is no group, after its full name and its parameter."""


class Signature:
    """The parameters that a kernel declares."""

    def __init__(self, kernel: str, parameters: Sequence[Parameter], defaults: Mapping[str, Any]) -> None:
        self.kernel, self.parameters = kernel, parameters
        self.names = [parameter.name for parameter in parameters]
        self.defaults = {name: value for name, value in defaults.items() if name in self.names}

    @functools.cached_property
    def slots(self) -> list[tuple[str, tuple[str, Any]]]:
        """What the native launcher is made from."""
        return _slots(self.parameters)

    def types(self) -> Iterator[type]:
        """Those of the parameters, whose methods the kernel may call."""
        pending = list(self.parameters)
        while pending:
            parameter = pending.pop()
            pending += parameter.members
            if isinstance(parameter.type, type):
                yield parameter.type

    def written(self, writes: Sequence[bool]) -> list[str]:
        """The buffers and arrays that a kernel writes, if it writes these of its arguments in the IR."""
        firsts = itertools.accumulate(map(_width, self.parameters), initial=0)
        return [one.name for one, at in zip(self.parameters, firsts) if one.kind in ("buffer", "array") and writes[at]]

    def match(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Given]:
        subject = f"kernel `{self.kernel}`"
        takes = f"takes a size and {len(self.names)} arguments ({', '.join(self.names)})"
        if len(positional) > len(self.names):
            raise TypeError(f"{subject} {takes}, but was given {len(positional)}")
        given = dict(zip(self.names, positional))
        for name, value in named.items():
            if name in given or name not in self.names:
                raise TypeError(f"{subject} " + (f"was given `{name}` twice" if name in given else f"has no `{name}`"))
            given[name] = value
        given = {**self.defaults, **given}
        if missing := [name for name in self.names if name not in given]:
            raise TypeError(f"{subject} {takes}, but was not given `{missing[0]}`")
        return [leaf for one in self.parameters for leaf in self._leaves(one.name, one, given[one.name])]

    def _leaves(self, name: str, parameter: Parameter, argument: Any) -> Iterator[Given]:
        if parameter.kind != "group":
            yield name, parameter, argument
        for member in parameter.members:
            if not hasattr(argument, member.name):
                kind = type(argument).__name__
                raise TypeError(f"kernel `{self.kernel}`: `{name}` needs an attribute `{member.name}`; it is a {kind}")
            yield from self._leaves(f"{name}.{member.name}", member, getattr(argument, member.name))

    def convert(self, given: Sequence[Given], device: Device, writes: Sequence[bool], *, on_tape: bool) -> list[Any]:
        """For each argument in the IR, `bytes`, a native resource or a `HostArray`."""
        converted: list[Any] = []
        try:
            for name, parameter, argument in given:
                if parameter.kind == "value":
                    converted.append(_value(name, parameter.type, argument, on_tape))
                else:
                    resource = _resource(name, parameter, argument, device, writes[len(converted) :][:1] == [True])
                    converted += resource if isinstance(resource, tuple) else [resource]
        except (TypeError, OverflowError, InvalidError) as error:
            raise type(error)(f"kernel `{self.kernel}`: {error}") from None
        return converted


def _width(parameter: Parameter) -> int:
    """How many arguments in the IR it takes."""
    if parameter.kind == "soa":
        return len(_native.soa_columns(layout_of(parameter.type)))
    return sum(map(_width, parameter.members)) if parameter.kind == "group" else 1


def _slots(parameters: Sequence[Parameter]) -> list[tuple[str, tuple[str, Any]]]:
    def slot(parameter: Parameter) -> tuple[str, Any]:
        if parameter.kind == "value":
            return "value", (parameter.type, functools.partial(_value_bytes, parameter.type))
        if parameter.kind == "group":
            return "group", _slots(parameter.members)
        if parameter.kind == "soa":
            return "columns", (_width(parameter), layout_of(parameter.type))
        return "resource", dtype_of(parameter.type) if parameter.kind in ("buffer", "array") else None

    return [(parameter.name, slot(parameter)) for parameter in parameters]


def _value_bytes(kind: type[Value], value: Any) -> bytes:
    data, dtype = to_bytes(kind, value), dtype_of(kind).base
    if dtype.kind == "f" and np.any(np.isinf(np.frombuffer(data, dtype)) > np.isinf(np.array(value, float)).ravel()):
        raise OverflowError(f"{value} does not fit a `{kind.__name__}`")
    return data


def _value(name: str, kind: type[Value], argument: Any, on_tape: bool) -> Any:
    if isinstance(argument, Variable):
        if not on_tape or layout_of(argument.element) != layout_of(kind):
            raise TypeError(f"`{name}` must be a `{kind.__name__}`, or in `record` a variable of that, not {argument}")
        return argument._raw
    try:
        return _value_bytes(kind, argument)
    except (TypeError, OverflowError) as error:
        raise type(error)(f"`{name}`: {error}") from None


def _resource(name: str, parameter: Parameter, argument: Any, device: Device, is_written: bool) -> Any:
    if parameter.kind in ("buffer", "array") and not isinstance(argument, Resource):
        if not isinstance(argument, np.ndarray) and hasattr(argument, "__dlpack__"):
            argument = _tensor(name, parameter, argument, device)
        if isinstance(argument, np.ndarray):
            return HostArray(argument, parameter, name, is_written)
    if not isinstance(argument, Resource) or argument._kind != parameter.kind:
        advice = {("Array", "buffer"): "; use its `flatten()`", ("Buffer", "array"): "; use its `reshape(shape)`"}
        kind = type(argument).__name__
        wanted = _HOST_CLASSES[parameter.kind]
        raise TypeError(f"`{name}` must be {wanted}, not {kind}{advice.get((kind, parameter.kind), '')}")
    found = argument._parameter()
    if parameter.kind in ("array", "image") and found.rank != parameter.rank:
        raise TypeError(f"`{name}` must have {parameter.rank} axes, but is {argument!r}")
    if parameter.kind in ("buffer", "array", "soa") and layout_of(found.type) != layout_of(parameter.type):
        raise TypeError(f"`{name}` must have elements of `{parameter.type.__name__}`, but is {argument!r}")
    if parameter.kind == "image" and found.type._scalar is not parameter.type._scalar:
        raise TypeError(f"`{name}` must have channels that read as `{parameter.type.__name__}`, but is {argument!r}")
    if argument.device is not device:
        raise InvalidError(f"`{name}` belongs to another device than {device!r}; copy it through the host")
    return argument._raw


def _tensor(name: str, parameter: Parameter, tensor: Any, device: Device) -> Any:
    """Another library's tensor as a NumPy array, or as a resource if it is on a GPU."""
    try:
        if gpu_of(tensor) is None:
            return from_dlpack(tensor)
        array = device.from_dlpack(tensor, parameter.type)
        return array.flatten() if parameter.kind == "buffer" else array
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"`{name}` cannot be taken by DLPack: {error}") from None


def gpu_of(argument: Any) -> str | None:
    """The name of the device for another library's tensor, unless that is in the host's memory or is none."""
    if isinstance(argument, np.ndarray) or not hasattr(argument, "__dlpack_device__"):
        return None
    kind, number = argument.__dlpack_device__()
    return f"cuda:{number}" if kind in (dlpack.CUDA, dlpack.CUDA_MANAGED) else None
