"""`bench.py WORKLOAD DIR` is `umbel-bench WORKLOAD DIR` with its kernels written in Python."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

from job import Job


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("workloads"))])]
    if len(sys.argv) != 3 or sys.argv[1] not in names:
        print(f"usage: bench.py WORKLOAD DIR, with one of {', '.join(names)}", file=sys.stderr)
        return 3 if len(sys.argv) == 3 else 2
    workload = importlib.import_module(f"workloads.{sys.argv[1]}")
    workload.run(Job(Path(sys.argv[2]), os.environ.get("UMBEL_DEVICE") or "cpu"))
    return 0


if __name__ == "__main__":
    sys.exit(main())
