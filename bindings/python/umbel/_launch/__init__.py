"""From a kernel to its dispatch. Start reading at `kernels`; `src/launch.rs` has the path of the usual dispatch."""

from .kernels import Kernel, compile, compile_all, kernel
from .saved import LoadedCallable, SavedCallable, SavedKernel, Variant, load, load_trusted
from .shader import Shader

__all__ = [
    "Kernel",
    "LoadedCallable",
    "SavedCallable",
    "SavedKernel",
    "Shader",
    "Variant",
    "compile",
    "compile_all",
    "kernel",
    "load",
    "load_trusted",
]
