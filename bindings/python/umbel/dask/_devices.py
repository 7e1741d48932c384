"""Which device a worker uses."""

from __future__ import annotations

import os
import threading
import weakref

import distributed

from .. import Device, backends
from .._runtime.device import default_device

_opening = threading.Lock()
_opened: weakref.WeakKeyDictionary[distributed.Worker, dict[str | None, Device]] = weakref.WeakKeyDictionary()
_outside: dict[str | None, Device] = {}


def current_worker() -> distributed.Worker | None:
    try:
        return distributed.get_worker()
    except ValueError:
        return None


def share(name: str, alike: list[str], worker_name: object) -> str:
    """The device for a worker among those of one back end and kind: they take turns by the number that ends its name."""
    number = str(worker_name).rpartition("-")[2]
    return alike[int(number) % len(alike)] if alike and number.isdecimal() else name


def _open(name: str | None, worker: distributed.Worker | None) -> Device:
    name = name or os.environ.get("UMBEL_DEVICE")
    first = Device(name) if name else Device.best()
    info = first.info()
    backend = info.id.partition(":")[0]
    if worker is None or ":" in (name or ""):
        return first
    if backend == "cpu":
        return Device("cpu", threads=worker.state.nthreads)
    (status,) = [status for status in backends() if status.name == backend]
    chosen = share(info.id, [other.id for other in status.devices if other.kind == info.kind], worker.name)
    return first if chosen == info.id else Device(chosen)


def device(name: str | None = None) -> Device:
    """The device of the worker that calls it, which opens it once.

    `name` is by default the worker's `UMBEL_DEVICE`, or else its best device. Unless that has a number, as `cuda:1`
    does, a machine's workers share out its GPUs. `cpu` has as many threads as the worker. Outside a cluster it is the
    process's device.
    """
    worker = current_worker()
    if worker is None and name is None:
        return default_device()
    with _opening:
        devices = _outside if worker is None else _opened.setdefault(worker, {})
        if name not in devices:
            devices[name] = _open(name, worker)
        return devices[name]
