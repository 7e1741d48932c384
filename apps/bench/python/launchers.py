"""`launchers.py WAY DIR` runs the workload `launch` in one of the ways that `overhead.py` compares."""

# Warp and Taichi read their kernels' annotations as objects, which are no types to mypy.
# mypy: disable-error-code="valid-type, untyped-decorator, no-untyped-def, index"

import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np


class Launcher(NamedTuple):
    chain: Callable[[Any, Any, int], None]
    """Makes this many launches, from one array to the other and back, and waits."""
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]


def umbel(n: int, *, is_compiled: bool = False, on_host: bool = False) -> Launcher:
    import umbel as um
    from workloads.launch import advance

    device = um.default_device()
    kernel = device.compile(advance) if is_compiled else advance

    def chain(source: Any, target: Any, launches: int) -> None:
        for k in range(launches):
            kernel.dispatch(n, source, target, k)
            source, target = target, source
        device.wait()

    return Launcher(chain, np.copy if on_host else device.buffer_from, np.asarray)


def warp(n: int, *, is_recorded: bool = False) -> Launcher:
    import warp as wp

    @wp.kernel(enable_backward=False)
    def advance(state: wp.array(dtype=wp.uint32), next: wp.array(dtype=wp.uint32), k: wp.uint32):
        i = wp.tid()
        next[i] = state[(i + 1) % state.shape[0]] * wp.uint32(1664525) + k

    def chain(source: Any, target: Any, launches: int) -> None:
        for k in range(launches):
            wp.launch(advance, n, [source, target, k], device="cpu")
            source, target = target, source

    def recorded(source: Any, target: Any, launches: int) -> None:
        pairs = (source, target), (target, source)
        one, other = (wp.launch(advance, n, [*pair, 0], device="cpu", record_cmd=True) for pair in pairs)
        for k in range(launches):
            one.set_param_at_index_from_ctype(2, k)
            one.launch()
            one, other = other, one

    return Launcher(recorded if is_recorded else chain, functools.partial(wp.array, device="cpu"), wp.array.numpy)


def taichi(n: int) -> Launcher:
    import taichi as ti

    ti.init(arch=ti.cpu)

    @ti.kernel
    def advance(state: ti.types.ndarray(ti.u32, 1), next: ti.types.ndarray(ti.u32, 1), k: ti.u32):
        ti.loop_config(serialize=True)
        for i in range(n):
            next[i] = state[(i + 1) % n] * ti.u32(1664525) + k

    def chain(source: Any, target: Any, launches: int) -> None:
        for k in range(launches):
            advance(source, target, k)
            source, target = target, source
        ti.sync()

    def upload(values: Any) -> Any:
        array = ti.ndarray(ti.u32, n)
        array.from_numpy(values)
        return array

    return Launcher(chain, upload, lambda array: array.to_numpy())


WAYS: dict[str, Callable[[int], Launcher]] = {
    "umbel kernel": umbel,
    "umbel shader": functools.partial(umbel, is_compiled=True),
    "umbel kernel on NumPy arrays": functools.partial(umbel, on_host=True),
    "warp": warp,
    "warp pre-recorded": functools.partial(warp, is_recorded=True),
    "taichi": taichi,
}


def main(way: str, folder: Path) -> None:
    params, state = json.loads((folder / "params.json").read_text()), np.load(folder / "state.npy")
    launcher, times = WAYS[way](params["n"]), list[float]()
    while len(times) < 2 or (len(times) <= params["runs"] and sum(times[1:]) < params["budget_s"]):
        arrays = launcher.upload(state), launcher.upload(state)
        start = perf_counter()
        launcher.chain(*arrays, params["launches"])
        times.append(perf_counter() - start)
    np.save(folder / "out.npy", launcher.download(arrays[params["launches"] % 2]))
    (folder / "timing.json").write_text(json.dumps({"first_s": times[0], "runs_s": times[1:]}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
