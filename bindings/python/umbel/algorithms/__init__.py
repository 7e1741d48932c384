"""Parallel algorithms for every device. `docs/algorithms.md` is the manual.

>>> scan = Scan(device, Operator.sum(UInt))      # compiles
>>> scan.exclusive(counts, starts)               # queues

Each algorithm is an object that compiles its kernels once and keeps its scratch memory, so make it outside your loop.
A buffer that it only reads may also be an array on the host, which is copied.
"""

from ._bulk import Compact, Histogram, Reduce, Scan, Sort, SortByKey
from ._grid import HashGrid, Neighbour
from ._operator import Operator
from ._random import SOBOL_DIMENSIONS, Rng, philox, scrambled_sobol, sobol

__all__ = [
    "SOBOL_DIMENSIONS",
    "Compact",
    "HashGrid",
    "Histogram",
    "Neighbour",
    "Operator",
    "Reduce",
    "Rng",
    "Scan",
    "Sort",
    "SortByKey",
    "philox",
    "scrambled_sobol",
    "sobol",
]
