"""Umbel's kernels as CUDA C++ or PTX."""

from __future__ import annotations

from .. import Format, Kernel, _native
from .._launch.kernels import as_kernel
from .._made import Made


class Export(Made):
    """A traced kernel on its way to CUDA C++ or PTX. No GPU or driver is needed."""

    _made_by = "`Export.of(kernel)`"
    _raw: _native.Export

    @staticmethod
    def of(kernel: Kernel) -> Export:
        """Traces a kernel."""
        return Export._with(_raw=_native.Export(as_kernel(kernel)._trace()))

    def with_format(self, parameter: str, format: Format) -> Export:
        """Says how an image stores its pixels, which the code depends on. Each image needs this."""
        return Export._with(_raw=self._raw.with_format(parameter, Format(format).name))

    def source(self) -> str:
        """CUDA C++ that needs no header."""
        return self._raw.source()

    def ptx(self, capability: int) -> str:
        """PTX for a compute capability, where 90 is 9.0. This needs NVRTC."""
        return self._raw.ptx(capability)
