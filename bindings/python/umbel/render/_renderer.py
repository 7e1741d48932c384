"""A scene on a device."""

from __future__ import annotations

from collections.abc import Callable

from .. import Device, _native
from .._library import native_device
from ._film import Film, as_samples, native_film
from ._scene import Scene, Settings


class Renderer:
    """Checks a scene, copies it to the device and compiles a kernel for it. Later changes to the scene are not seen.

    One thread at a time can use it.
    """

    device: Device

    def __init__(self, device: Device, scene: Scene, settings: Settings) -> None:
        self._raw = _native.Renderer(native_device(device), scene, settings)
        self.device = device

    def set_settings(self, settings: Settings) -> None:
        """Changes the settings. That compiles nothing, but for the first time that they ask for layers."""
        self._raw.set_settings(settings)

    def settings(self) -> Settings:
        """A copy of the settings, with the camera filled in."""
        return self._raw.settings()

    def compile_time(self) -> float:
        """The seconds that went into tracing and compiling kernels, or loading them from the cache."""
        return self._raw.compile_time()

    def film(self) -> Film:
        """A film with no samples, for this scene and these settings."""
        return Film._with(_raw=self._raw.film())

    def render(self, samples: range | int) -> Film:
        """A film with these samples of every pixel. A number stands for the samples from 0."""
        film = self.film()
        self.add(film, samples)
        return film

    def add(self, film: Film, samples: range | int, *, go_on: Callable[[int], bool | None] | None = None) -> None:
        """Adds those of these samples that a film lacks. After Ctrl-C the film has the samples so far.

        Several times a second, `go_on` is told how many samples there are by then. If it gives `False`, the rest are
        left out. It cannot use the film or the renderer.
        """

        def ask(count: int) -> bool:
            answer = go_on(count) if go_on else None
            return answer is None or bool(answer)

        samples = as_samples(samples)
        self._raw.add(native_film(film), samples.start, samples.stop, ask)
