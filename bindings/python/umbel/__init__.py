"""Write a kernel once, and run it on the processor's vector units or on a GPU with the same result."""

import importlib
from typing import TYPE_CHECKING

from ._language.names import *
from ._language.public import *
from ._launch.public import *
from ._runtime.public import *

if TYPE_CHECKING:
    from . import algorithms as algorithms
    from . import cuda as cuda
    from . import dask as dask
    from . import geometry as geometry
    from . import physics as physics
    from . import render as render
    from . import sparse as sparse
    from . import window as window
else:

    def __getattr__(name: str) -> object:
        """Imports a library when it is first named."""
        if name in ("algorithms", "cuda", "dask", "geometry", "physics", "render", "sparse", "window"):
            return importlib.import_module(f"{__name__}.{name}")
        from ._language.standard import advice_for

        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{advice_for(name)}")
