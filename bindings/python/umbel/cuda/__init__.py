"""What only CUDA has: kernels in CUDA C or PTX, export, and the GPU's own clock. `docs/cuda.md` is the manual."""

from ._export import Export
from ._kernel import Launch, NativeKernel
from ._timestamp import Timestamp

__all__ = ["Export", "Launch", "NativeKernel", "Timestamp"]
