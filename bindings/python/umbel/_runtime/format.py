"""How an image stores its pixels."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any

import numpy as np


class Format(Enum):
    """How an image stores its pixels: the channels, the bits of each, and how a kernel sees those.

    `Unorm` reads as 0 to 1, and `Srgb` as linear colour from 0 to 1.
    """

    R8Unorm = auto()
    Rg8Unorm = auto()
    Rgba8Unorm = auto()
    Rgba8Srgb = auto()
    R16Unorm = auto()
    Rg16Unorm = auto()
    Rgba16Unorm = auto()
    R16Float = auto()
    Rg16Float = auto()
    Rgba16Float = auto()
    R32Float = auto()
    Rg32Float = auto()
    Rgba32Float = auto()
    R8Uint = auto()
    Rg8Uint = auto()
    Rgba8Uint = auto()
    R8Sint = auto()
    Rg8Sint = auto()
    Rgba8Sint = auto()
    R16Uint = auto()
    Rg16Uint = auto()
    Rgba16Uint = auto()
    R16Sint = auto()
    Rg16Sint = auto()
    Rgba16Sint = auto()
    R32Uint = auto()
    Rg32Uint = auto()
    Rgba32Uint = auto()
    R32Sint = auto()
    Rg32Sint = auto()
    Rgba32Sint = auto()

    def channels(self) -> int:
        """The number of channels."""
        return len(self.name) - len(self.name.lstrip("Rgba"))

    def pixel_size(self) -> int:
        """The bytes in a pixel."""
        return self.dtype.itemsize

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type for a stored pixel. It has a shape if there are several channels."""
        bits = int("".join(filter(str.isdigit, self.name)))
        kind = "f" if self.name.endswith("Float") else "i" if self.name.endswith("Sint") else "u"
        return self._pixel_of(f"{kind}{bits // 8}")

    def _texel(self) -> np.dtype[Any]:
        """What a kernel reads."""
        return self._pixel_of({"Uint": "u4", "Sint": "i4"}.get(self.name[-4:], "f4"))

    def _pixel_of(self, channel: str) -> np.dtype[Any]:
        return np.dtype(channel) if self.channels() == 1 else np.dtype((channel, (self.channels(),)))
