"""A scene and its settings, as plain data."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._native import Scenes
from .._plain import Case, Matrix, Vector, adopt
from ._material import Material, Picture

IDENTITY = tuple(tuple(float(row == column) for row in range(4)) for column in range(4))


@dataclass(slots=True, eq=False, repr=False)
class Mesh:
    """Triangles that share vertices. Each array after `triangles` is empty, or has a row for each vertex."""

    vertices: ArrayLike
    triangles: ArrayLike
    """Three indices of vertices in each row, anticlockwise as seen from the front."""
    _: KW_ONLY
    normals: ArrayLike = ()
    tangents: ArrayLike = ()
    uvs: ArrayLike = ()
    second_uvs: ArrayLike = ()
    colours: ArrayLike = ()
    """They multiply the base colour and its alpha, so there are four in a row."""

    def smoothed(self) -> Mesh:
        """A copy in which each vertex has the mean of its triangles' normals, by area."""
        return Scenes.smoothed(self)

    def __repr__(self) -> str:
        return f"<Mesh of {np.size(self.vertices) // 3} vertices and {np.size(self.triangles) // 3} triangles>"


@dataclass(slots=True)
class Object:
    """A mesh in one place, with one material. Those two are indices in the scene's lists."""

    mesh: int
    material: int
    transform: Matrix = IDENTITY


class LightKind(Case):
    """Where a `Light` shines: from a `Point`, in a `Spot`'s cone, or from infinitely far if it is `Directional`."""

    Point: ClassVar[LightKind]
    Directional: ClassVar[LightKind]

    @staticmethod
    def Spot(inner: float, outer: float) -> LightKind:
        """A cone that starts to fade at the first angle from its axis, and ends at the second, in radians."""
        return LightKind("Spot", (inner, outer))


LightKind.Point, LightKind.Directional = LightKind("Point"), LightKind("Directional")


@dataclass(slots=True)
class Light:
    """A light with no size. `intensity` is the irradiance on a surface that faces it at a distance of 1."""

    kind: LightKind
    intensity: Vector
    _: KW_ONLY
    position: Vector = (0.0, 0.0, 0.0)
    direction: Vector = (0.0, 0.0, 0.0)
    range: float = math.inf


class Environment(Case):
    """The radiance of rays that leave the scene."""

    @staticmethod
    def Constant(radiance: Vector) -> Environment:
        """The same in all directions."""
        return Environment("Constant", (radiance,))

    @staticmethod
    def Map(picture: Picture) -> Environment:
        """By longitude and latitude: +y is the top edge, +x the middle, and +z three quarters of the way across."""
        return Environment("Map", (picture,))

    @staticmethod
    def sky() -> Environment:
        """A pale sky with a soft sun."""
        return Scenes.sky()

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Environment:
        """A map from an HDR, EXR, PNG or JPEG file."""
        return Scenes.load_environment(path)


class Projection(Case):
    """How far a `Camera` sees up and down."""

    @staticmethod
    def Perspective(angle: float) -> Projection:
        """Rays spread from a point, with this angle from the picture's top to its bottom, in radians."""
        return Projection("Perspective", (angle,))

    @staticmethod
    def Orthographic(height: float) -> Projection:
        """Rays are parallel, with this distance from the picture's top to its bottom."""
        return Projection("Orthographic", (height,))


@dataclass(slots=True, init=False)
class Camera:
    """A camera at `eye` that looks at `target`, with y up."""

    name: str
    transform: Matrix
    """From its own space, where it looks along -z, to the world."""
    projection: Projection
    aspect: float | None
    """The width over the height that it is meant for."""
    near: float
    far: float

    def __init__(self, eye: Vector, target: Vector, projection: Projection) -> None:
        adopt(self, Scenes.camera(eye, target, projection))


@dataclass(slots=True)
class Settings:
    """What decides a picture, beside the scene and the samples."""

    size: Sequence[int]
    """The width and the height in pixels."""
    _: KW_ONLY
    max_depth: int = 12
    """The most segments in a path."""
    seed: int = 0
    camera: Camera | None = None
    """By default the scene's first, or else its `framing`."""
    layers: bool = False
    """Whether films get the albedo, normal and depth layers."""

    def check(self) -> None:
        """Raises what a `Renderer` would."""
        Scenes.check_settings(self)


@dataclass(slots=True, kw_only=True, eq=False, repr=False)
class Scene:
    """What to render. Y is up, and colours are linear with the primaries of sRGB."""

    meshes: list[Mesh] = field(default_factory=list)
    materials: list[Material] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    objects: list[Object] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    environment: Environment = field(default_factory=lambda: Environment.Constant((0.0, 0.0, 0.0)))
    cameras: list[Camera] = field(default_factory=list)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> tuple[Scene, list[str]]:
        """Loads a glTF, GLB or OBJ file, and gives with it a warning for each thing in it that is left out."""
        return Scenes.load(path)

    @staticmethod
    def showcase() -> Scene:
        """The still life that `umbel render` shows by default."""
        return Scenes.showcase()

    def add(self, mesh: Mesh, material: Material, transform: Matrix = IDENTITY) -> Object:
        """Adds a mesh and a material, and gives the object that joins them."""
        placed = Object(len(self.meshes), len(self.materials), transform)
        self.meshes.append(mesh)
        self.materials.append(material)
        self.objects.append(placed)
        return placed

    def bounds(self) -> tuple[Vector, Vector] | None:
        """The least and the greatest corner of a box round all the objects, if there are any."""
        return Scenes.bounds(self)

    def has_light(self) -> bool:
        """Whether anything lights it."""
        return Scenes.has_light(self)

    def framing(self, size: Sequence[int]) -> Camera:
        """A camera that shows the whole scene in a picture of this size."""
        return Scenes.framing(self, size)

    def to_bytes(self) -> bytes:
        """The whole scene in a versioned form, which Rust reads too. It is what a pickle holds."""
        return Scenes.to_bytes(self)

    @staticmethod
    def from_bytes(data: bytes) -> Scene:
        """The scene that `to_bytes` was called on."""
        return Scenes.from_bytes(data)

    def __eq__(self, other: object) -> bool:
        return self.to_bytes() == other.to_bytes() if isinstance(other, Scene) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return Scene.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Scene of {len(self.objects)} objects, {len(self.lights)} lights and {len(self.cameras)} cameras>"
