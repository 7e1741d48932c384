"""Times a launch and an import, for Umbel from Rust and from Python, and for Warp and Taichi, all on the CPU.

Each way of launching runs the kernel of the workload `launch` in a process of its own, and its answer is checked.
Those whose package is not installed are left out.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from launchers import WAYS

LAUNCHES = 2000
PACKAGES = ["numpy", "umbel", "warp", "taichi"]


def time_launch(command: list[str], threads: int) -> float:
    """The least seconds for each launch of a chain."""
    state = np.arange(threads, dtype=np.uint32)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "state.npy", state)
        params = {"n": threads, "launches": LAUNCHES, "runs": 20, "budget_s": 0.2}
        (folder / "params.json").write_text(json.dumps(params))
        subprocess.run([*command, name], check=True, stdout=subprocess.DEVNULL)
        for k in range(LAUNCHES):
            state = np.roll(state, -1) * np.uint32(1664525) + np.uint32(k)
        if not np.array_equal(np.load(folder / "out.npy"), state):
            sys.exit(f"{command} gave a wrong answer")
        return float(min(json.loads((folder / "timing.json").read_text())["runs_s"])) / LAUNCHES


def time_import(package: str) -> float:
    """The seconds for a new interpreter to import it and end."""
    start = perf_counter()
    subprocess.run([sys.executable, "-c", f"import {package}"], check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("umbel_bench", help="the program `umbel-bench`, built for release")
    parser.add_argument("--threads", type=int, default=16, help="in each launch")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # Taichi would otherwise ask its makers for its latest version.
    os.environ.update(UMBEL_DEVICE="cpu", TI_SKIP_VERSION_CHECK="ON")
    packages = [package for package in PACKAGES if importlib.util.find_spec(package)]
    script = str(Path(__file__).with_name("launchers.py"))
    commands = {"umbel from Rust": [options.umbel_bench, "launch"]}
    commands |= {way: [sys.executable, script, way] for way in WAYS if way.split()[0] in packages}
    rounds = [
        {way: time_launch(command, options.threads) for way, command in commands.items()} for _ in range(options.rounds)
    ]
    for way in commands:
        print(f"{way:32}{1e6 * min(times[way] for times in rounds):8.2f} us")
    rounds = [{package: time_import(package) for package in packages} for _ in range(options.rounds)]
    for package in packages:
        print(f"import {package:25}{1e3 * min(times[package] for times in rounds):8.0f} ms")


if __name__ == "__main__":
    main()
