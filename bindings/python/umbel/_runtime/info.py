"""What is known of devices and back ends."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import Any, NamedTuple

from .. import _native


class DeviceKind(IntEnum):
    """The sort of hardware. `Device.best` prefers the greater."""

    Interpreter = auto()
    SoftwareGpu = auto()
    Cpu = auto()
    IntegratedGpu = auto()
    DiscreteGpu = auto()


class Limits(NamedTuple):
    """What a device can hold and run. Sizes are in bytes, but for `block_size`, the extents of a block."""

    buffer_size: int
    binding_size: int
    resources: int
    argument_size: int
    block_threads: int
    block_size: tuple[int, ...]
    shared_size: int
    local_size: int
    image_extent: int


class DeviceInfo(NamedTuple):
    """The description of one device. `id` is the name that opens it, and `name` the hardware's own."""

    id: str
    name: str
    kind: DeviceKind
    memory: int | None
    processors: int | None
    warp_size: int
    memory_granularity: int
    limits: Limits
    properties: dict[str, str]


def info_from(fields: dict[str, Any]) -> DeviceInfo:
    fields["limits"]["block_size"] = tuple(fields["limits"]["block_size"])
    fields.update(kind=DeviceKind[fields["kind"]], limits=Limits(**fields["limits"]))
    fields["properties"] = dict(fields["properties"])
    return DeviceInfo(**fields)


class BackendStatus(NamedTuple):
    """What one back end finds on this machine: its devices, or the reason why it has none."""

    name: str
    devices: list[DeviceInfo]
    reason: str | None


def backends() -> list[BackendStatus]:
    """Asks every back end for its devices. This loads their drivers, and the plugins."""
    return [BackendStatus(name, [*map(info_from, devices)], reason) for name, devices, reason in _native.backends()]
