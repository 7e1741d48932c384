"""Kernels as differentiable functions of PyTorch's tensors."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; `pip install 'umbel[torch]'` brings it", name=error.name) from None

from ._function import function

__all__ = ["function"]
