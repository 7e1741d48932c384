"""The sums of the samples so far."""

from __future__ import annotations

import enum
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._made import Made
from ._scene import Settings


class Layer(enum.Enum):
    """What a film knows of each pixel. All but the first need `Settings.layers`."""

    Radiance = enum.auto()
    Albedo = enum.auto()
    Normal = enum.auto()
    Depth = enum.auto()


class Film(Made):
    """Some samples of every pixel of one scene. It remembers which, so none is ever counted twice.

    A `Renderer` makes one. A notebook shows it as a picture.
    """

    _made_by = "`renderer.render(samples)` or `renderer.film()`"
    _raw: _native.Film

    def settings(self) -> Settings:
        """A copy of what it was rendered with."""
        return self._raw.settings()

    def samples(self) -> int:
        """The number of samples of each pixel."""
        return self._raw.samples()

    def ranges(self) -> list[range]:
        """Which samples those are, in order."""
        return [range(*ends) for ends in self._raw.ranges()]

    def merge(self, other: Film) -> None:
        """Adds the samples of another film of the same scene and settings. It is an error if they share one."""
        self._raw.merge(native_film(Film.from_bytes(self.to_bytes()) if other is self else other))

    def pixels(self, layer: Layer = Layer.Radiance) -> NDArray[np.float32]:
        """The linear values of a layer, with the shape (height, width, 3)."""
        width, height = self.settings().size
        return self._raw.pixels(Layer(layer).name).reshape(height, width, 3)

    def tone_mapped(self, exposure: float = 0.0) -> NDArray[np.uint8]:
        """The radiance for a screen, `exposure` stops brighter, as sRGB with the shape (height, width, 4)."""
        return self._raw.tone_mapped(exposure)

    def suggested_exposure(self) -> float:
        """An exposure in whole stops. It is 0 unless that would leave the picture mostly white or all but black."""
        return self._raw.suggested_exposure()

    @staticmethod
    def check_path(path: str | os.PathLike[str]) -> None:
        """Finds out, before the work is done, whether `save` could write to a path."""
        _native.Film.check_path(path)

    def save(self, path: str | os.PathLike[str], *, exposure: float = 0.0) -> None:
        """Saves a tone-mapped `.png` or a linear `.exr`, with any layers. A file is replaced whole or not at all."""
        self._raw.save(path, exposure)

    def to_bytes(self) -> bytes:
        """The whole film in a versioned form. It is what a checkpoint file and a pickle hold."""
        return self._raw.to_bytes()

    @staticmethod
    def from_bytes(data: bytes) -> Film:
        """The film that `to_bytes` was called on."""
        return Film._with(_raw=_native.Film.from_bytes(data))

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint, which `umbel render --resume` takes too."""
        self._raw.save_checkpoint(path)

    @staticmethod
    def load_checkpoint(path: str | os.PathLike[str]) -> Film:
        """Reads a checkpoint."""
        return Film._with(_raw=_native.Film.load_checkpoint(path))

    def __eq__(self, other: object) -> bool:
        return self.to_bytes() == other.to_bytes() if isinstance(other, Film) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return Film.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        width, height = self.settings().size
        return f"<Film of {width} x {height} pixels with {self.samples()} samples>"

    def _repr_png_(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "film.png")
            self.save(path, exposure=self.suggested_exposure())
            return path.read_bytes()


def native_film(film: Film) -> _native.Film:
    if not isinstance(film, Film):
        raise TypeError(f"expected a Film, not {type(film).__name__}")
    return film._raw


def as_samples(samples: range | int) -> range:
    """A number stands for the samples from 0."""
    samples = samples if isinstance(samples, range) else range(samples)
    if samples.step != 1 or not 0 <= samples.start <= samples.stop < 2**32:
        raise ValueError(f"samples must be a rising range with no step, from 0 to below 2**32, not {samples}")
    return samples
