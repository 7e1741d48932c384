"""Write a kernel once, and run it on the processor's vector units or on a GPU with the same result.

The API is the names in `__all__`, here and in each library.
"""

import typing as _typing

from ._language.names import *
from ._language.public import *
from ._launch.public import *
from ._runtime.public import *

if _typing.TYPE_CHECKING:
    from . import algorithms as algorithms
    from . import cuda as cuda
    from . import dask as dask
    from . import geometry as geometry
    from . import physics as physics
    from . import render as render
    from . import sparse as sparse
    from . import torch as torch
    from . import window as window
    from ._native import __version__ as __version__
else:
    __all__ = [name for name in sorted(globals()) if not name.startswith("_")]

    def __getattr__(name: str) -> object:
        """Imports a library when it is first named."""
        import importlib

        if name in ("algorithms", "cuda", "dask", "geometry", "physics", "render", "sparse", "torch", "window"):
            return importlib.import_module(f"{__name__}.{name}")
        if name == "__version__":
            return importlib.import_module(f"{__name__}._native").__version__
        from ._language.advice import of_the_package

        message, advice = f"module {__name__!r} has no attribute {name!r}", of_the_package(name)
        raise AttributeError(f"{message}; {advice}" if advice else message)
