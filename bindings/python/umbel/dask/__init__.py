"""Kernels and renders on more than one machine. It needs the extra `dask`, and `docs/dask.md` is the manual."""

try:
    import distributed as _distributed  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; `pip install 'umbel[dask]'` brings it", name=error.name) from None

from ._arrays import map_blocks, map_overlap
from ._devices import device
from ._rendering import render, render_frames

__all__ = ["device", "map_blocks", "map_overlap", "render", "render_frames"]
