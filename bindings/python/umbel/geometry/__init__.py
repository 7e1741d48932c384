"""Meshes and fields: closest points, signed distances, overlaps, marching cubes, mesh files, sampling and noise."""

from ._cubes import MarchingCubes
from ._fields import curl_noise, gradient_noise, trilinear, trilinear_corners
from ._mesh import Mesh
from ._surface import Closest, Surface, SurfaceTree

__all__ = [
    "Closest",
    "MarchingCubes",
    "Mesh",
    "Surface",
    "SurfaceTree",
    "curl_noise",
    "gradient_noise",
    "trilinear",
    "trilinear_corners",
]
