"""What a process's devices need at its exit, and in the child of a `fork`."""

from __future__ import annotations

import atexit
import os
import weakref
from typing import TYPE_CHECKING

from .. import _native
from .._errors import UnavailableError

if TYPE_CHECKING:
    from .device import Device

_HOST_DEVICES = ("cpu", "reference")


class Process:
    """The devices that this process has opened, and those of the processes that it was forked from."""

    def __init__(self) -> None:
        self.devices: weakref.WeakSet[Device] = weakref.WeakSet()
        self.default: Device | None = None
        # The name that `Device.best` chose, and the first device that is not the host's.
        self.best: str | None = None
        self.gpu: str | None = None
        self.is_fork = self.inherits_driver = False

    def name_to_open(self, name: str | None) -> str | None:
        """A driver's threads do not survive a `fork`, so its child must not so much as list the devices."""
        if not self.is_fork:
            return name
        name = name or os.environ.get("UMBEL_DEVICE") or self.best
        if self.inherits_driver and name not in _HOST_DEVICES:
            raise UnavailableError(
                f"`{self.gpu}` was opened before `fork`, which a GPU's driver does not survive; open `cpu` in this "
                "process, or start processes with `spawn`"
            )
        return name

    def add(self, device: Device, is_best: bool) -> None:
        self.devices.add(device)
        name = device.info().id
        if is_best and not os.environ.get("UMBEL_DEVICE"):
            self.best = name
        if name not in _HOST_DEVICES:
            self.gpu = self.gpu or name

    def after_fork(self) -> None:
        _native.after_fork()
        for device in self.devices:
            device._raw.disown()
        self.devices, self.default = weakref.WeakSet(), None
        self.is_fork, self.inherits_driver = True, self.gpu is not None


process = Process()
atexit.register(_native.before_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=process.after_fork)
