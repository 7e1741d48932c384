"""The names of kernels and shaders that `umbel` exports."""

from . import Kernel, LoadedCallable, SavedCallable, SavedKernel, Shader, Variant, kernel

__all__ = ["Kernel", "LoadedCallable", "SavedCallable", "SavedKernel", "Shader", "Variant", "kernel"]
