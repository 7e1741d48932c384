"""Meshes on the host, and their files."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Float3, UInt3, _native
from .._runtime import host


class Mesh:
    """Triangles that share vertices, on the host, as arrays of n x 3. With no triangles it is a cloud of points."""

    vertices: NDArray[np.float32]
    triangles: NDArray[np.uint32]

    def __init__(self, vertices: Any, triangles: Any = ()) -> None:
        self.vertices = host.as_elements(Float3, vertices, "vertices")
        self.triangles = host.as_elements(UInt3, triangles, "triangles")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Mesh:
        """Reads the positions and the faces of an OBJ, PLY or STL file."""
        parts = zip(_native.load_mesh(path), (np.float32, np.uint32))
        return cls(*(np.frombuffer(data, dtype).reshape(-1, 3).copy() for data, dtype in parts))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes OBJ, binary PLY or binary STL, by the extension. It replaces the file whole or not at all."""
        checked = Mesh(self.vertices, self.triangles)
        _native.save_mesh(path, checked.vertices.tobytes(), checked.triangles.tobytes())

    def __repr__(self) -> str:
        return f"Mesh({len(self.vertices)} vertices, {len(self.triangles)} triangles)"
