"""Particle fluids, and a solver for rigid bodies' contacts and joints. `docs/physics.md` is the manual.

Each object comes in `Float`, the default, and in `Double`. A buffer that it only reads may also be an array on the host.
"""

from ._fluid import Density, Fluid, FluidSettings
from ._rigid import WORLD, Body, Constraint, Kind, Report, Solver

__all__ = ["WORLD", "Body", "Constraint", "Density", "Fluid", "FluidSettings", "Kind", "Report", "Solver"]
