"""Which device a kernel runs on, when the dispatch does not say."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .. import _native
from .._runtime.device import Device, default_device
from .._runtime.process import process
from .._runtime.resource import Resource
from .arguments import gpu_of

_others: dict[str, Device] = {}


def device_named(name: str) -> Device:
    """The default device if that is the one, and otherwise one that is opened once in each process."""
    default = default_device() if name != "cpu" else process.default
    if default is not None and default.info().id == name:
        return default
    if name not in _others or _others[name] not in process.devices:
        _others[name] = Device(name)
    return _others[name]


def device_of_resources(arguments: Iterable[Any]) -> Device | None:
    return next((argument.device for argument in arguments if isinstance(argument, Resource)), None)


def device_of_captures(captures: Sequence[Any]) -> Device | None:
    """That of the native resources which a kernel captured."""
    return next(
        (device for device in list(process.devices) if captures and _native.is_on(captures[0], device._raw)), None
    )


def device_of_tensors(arguments: Iterable[Any]) -> Device:
    """The GPU that another library's tensors lie on, or else the default device."""
    gpu = next(filter(None, map(gpu_of, arguments)), None)
    return default_device() if gpu is None else device_named(gpu)
