"""What surfaces are made of."""

from __future__ import annotations

import enum
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .. import Address, Filter, Sampler
from .._native import Scenes
from .._plain import Case, Matrix, Vector


class Alpha(Case):
    """What the alpha of the base colour does: nothing if `Opaque`, and with `Blend` it is the share of rays that hit."""

    Opaque: ClassVar[Alpha]
    Blend: ClassVar[Alpha]

    @staticmethod
    def Mask(cutoff: float) -> Alpha:
        """There is a hole where alpha is below the cutoff."""
        return Alpha("Mask", (cutoff,))


Alpha.Opaque, Alpha.Blend = Alpha("Opaque"), Alpha("Blend")


class Channel(enum.Enum):
    """What a `Texture` multiplies. They are glTF's, but for the last two."""

    BaseColour = enum.auto()
    Metallic = enum.auto()
    Roughness = enum.auto()
    Normal = enum.auto()
    Emission = enum.auto()
    Specular = enum.auto()
    SpecularColour = enum.auto()
    Transmission = enum.auto()
    Clearcoat = enum.auto()
    ClearcoatRoughness = enum.auto()
    ClearcoatNormal = enum.auto()
    Sheen = enum.auto()
    SheenRoughness = enum.auto()
    Opacity = enum.auto()
    Glossiness = enum.auto()


@dataclass(slots=True, eq=False, repr=False)
class Picture:
    """Pixels on the host, as an array of shape (height, width), with 1, 3 or 4 channels after that.

    Floats are linear. Where `uint8` stands for a colour, it has the curve of sRGB.
    """

    pixels: ArrayLike

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        height, width = np.shape(self.pixels)[:2]
        return width, height

    def __repr__(self) -> str:
        return f"<Picture of shape {np.shape(self.pixels)}>"


@dataclass(slots=True, eq=False)
class Texture:
    """How the picture with this index in `Scene.pictures` lies on a surface. By default it is filtered and repeated."""

    picture: int
    _: KW_ONLY
    sampler: Sampler = field(default_factory=lambda: Sampler(Filter.Linear, Address.Repeat))
    second_set: bool = False
    """Whether it goes by `Mesh.second_uvs`."""
    transform: Matrix = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    """From the mesh's coordinates, with 1 as the third, to the picture's."""


@dataclass(slots=True, kw_only=True)
class Material:
    """glTF's metallic-roughness material with its extensions. By default it is white plastic."""

    base_colour: Vector = (1.0, 1.0, 1.0, 1.0)
    """What a metal reflects, and anything else scatters or lets through; and alpha."""
    metallic: float = 0.0
    roughness: float = 0.5
    emission: Vector = (0.0, 0.0, 0.0)
    alpha: Alpha = Alpha.Opaque
    double_sided: bool = True
    unlit: bool = False
    ior: float = 1.5
    specular: float = 1.0
    specular_colour: Vector = (1.0, 1.0, 1.0)
    transmission: float = 0.0
    solid: bool = False
    """Whether its glass fills the mesh and bends light. If not, it is a thin wall."""
    absorption: Vector = (0.0, 0.0, 0.0)
    """A length `d` inside a solid lets `exp(-absorption * d)` through."""
    clearcoat: float = 0.0
    clearcoat_roughness: float = 0.0
    sheen: Vector = (0.0, 0.0, 0.0)
    sheen_roughness: float = 0.0
    normal_scale: float = 1.0
    clearcoat_normal_scale: float = 1.0
    textures: dict[Channel, Texture] = field(default_factory=dict)

    @staticmethod
    def matte(colour: Vector) -> Material:
        """A Lambertian surface."""
        return Scenes.matte(colour)

    @staticmethod
    def plastic(colour: Vector, roughness: float) -> Material:
        """A coloured surface with white highlights."""
        return Scenes.plastic(colour, roughness)

    @staticmethod
    def metal(colour: Vector, roughness: float) -> Material:
        """A metal."""
        return Scenes.metal(colour, roughness)

    @staticmethod
    def glass(ior: float, roughness: float) -> Material:
        """A clear solid, for a closed mesh."""
        return Scenes.glass(ior, roughness)

    @staticmethod
    def lamp(radiance: Vector) -> Material:
        """A black surface whose front gives off this radiance."""
        return Scenes.lamp(radiance)
