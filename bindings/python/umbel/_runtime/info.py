"""What is known of devices and back ends."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from .. import _native


class DeviceKind(IntEnum):
    """The sort of hardware. `Device.best` prefers the greater."""

    Interpreter = auto()
    SoftwareGpu = auto()
    Cpu = auto()
    IntegratedGpu = auto()
    DiscreteGpu = auto()


@dataclass(frozen=True, kw_only=True)
class Limits:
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


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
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


@dataclass(frozen=True, kw_only=True)
class BackendStatus:
    """What one back end finds on this machine: its devices, or the reason why it has none."""

    name: str
    devices: list[DeviceInfo]
    reason: str | None


def backends() -> list[BackendStatus]:
    """Asks every back end for its devices. This loads their drivers, and the plugins."""
    found = _native.backends()
    return [BackendStatus(name=name, devices=[*map(info_from, infos)], reason=why) for name, infos, why in found]
