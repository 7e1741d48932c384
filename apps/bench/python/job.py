"""One run's folder: parameters and inputs in, outputs and times out. It is the twin of `../src/job.rs`."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import umbel as um
from numpy.typing import NDArray


class Job:
    """What a workload is given."""

    def __init__(self, folder: Path, device: str) -> None:
        self.folder, self.device = folder, um.Device(device)
        self.params: dict[str, Any] = json.loads((folder / "params.json").read_text())

    def numbers(self, name: str) -> NDArray[Any]:
        """An input, on the host."""
        return np.asarray(np.load(self.folder / f"{name}.npy"))

    def input(self, name: str) -> um.Buffer[Any]:
        """An input, on the device. Its rows are vectors."""
        return self.device.buffer_from(self.numbers(name))

    def output(self, name: str, values: Any) -> None:
        np.save(self.folder / f"{name}.npy", np.ascontiguousarray(values))

    def time(self, run: Callable[[], object], reset: Callable[[], object] = lambda: None) -> None:
        """Times a first `run`, which traces and compiles, and then more. `reset` restores the inputs off the clock."""

        def timed() -> float:
            reset()
            self.device.wait()
            start = perf_counter()
            run()
            self.device.wait()
            return perf_counter() - start

        first, times = timed(), list[float]()
        while len(times) < self.params["runs"] and sum(times) < self.params["budget_s"]:
            times.append(timed())
        (self.folder / "timing.json").write_text(json.dumps({"first_s": first, "runs_s": times}))
