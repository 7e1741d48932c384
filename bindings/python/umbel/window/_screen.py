"""Windows and swapchains."""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import Device, Image, Stream, UnavailableError, _native
from .._library import native_device
from .._runtime.streams import stream_of
from ._input import Input

if TYPE_CHECKING:
    from typing_extensions import Self


@functools.cache
def _display() -> int:
    """On X11, the address of a connection to the server. It stays open."""
    if sys.platform in ("win32", "darwin"):
        return 0
    try:
        connect = ctypes.CDLL("libX11.so.6").XOpenDisplay
    except OSError as error:
        raise UnavailableError(f"a swapchain needs X11: {error}") from None
    connect.restype = ctypes.c_void_p
    if not (display := connect(None)):
        raise UnavailableError("a swapchain needs X11, and the display that DISPLAY names cannot be opened")
    return int(display)


class Swapchain:
    """Presents images in a window of another toolkit, whose inside is `size` pixels.

    `window` is its X11 id, `HWND` or `NSView` address, as Tk's `winfo_id()` (but on macOS) and Qt's `winId()` give it.
    Nothing checks that number, and the window must outlive the swapchain. Only the thread that made it can use it.
    """

    device: Device
    vsync: bool
    """Whether `present` keeps to the display's rate, as it does at first."""
    refresh_rate: float
    """That rate, for a device that presents through the host."""

    def __init__(self, device: Device, window: int, size: Sequence[int]) -> None:
        self._adopt(device, _native.Surface.foreign(native_device(device), int(window), _display(), size))

    def _adopt(self, device: Device, surface: _native.Surface) -> None:
        self.device, self._surface, self._thread = device, surface, threading.get_ident()
        self.vsync, self.refresh_rate = surface.pace()

    @property
    def _raw(self) -> _native.Surface:
        if threading.get_ident() != self._thread:
            raise RuntimeError("a window can be used only by the thread that made it")
        return self._surface

    def on(self, stream: Stream) -> Swapchain:
        """Makes it use this stream in place of the default one, and gives it back."""
        self._raw.on(stream_of(self.device, stream)._raw)
        return self

    def is_native(self) -> bool:
        """Whether the device presents by itself, with no copy through the host."""
        return self._raw.is_native()

    def size(self) -> tuple[int, int]:
        """The window's size in pixels, as it was last told."""
        return self._raw.size()

    def resize(self, size: Sequence[int]) -> None:
        """Tells it the window's new size."""
        self._raw.resize(size)

    def present(self, image: Image[Any]) -> None:
        """Shows an image as large as fits. The screen gets the stored numbers from 0 to 1."""
        if not isinstance(image, Image):
            raise TypeError(f"`image` must be an Image, such as `device.image_from` makes, not {type(image).__name__}")
        self._raw.present(image._raw, (self.vsync, self.refresh_rate))

    def close(self) -> None:
        """Lets go of the window."""
        self._raw.close()


class Window:
    """A window whose inside is `size` pixels. It closes at the end of a `with` block.

    All of a program's windows belong to one thread, which on macOS is the main one. With no display it raises
    `UnavailableError`.
    """

    device: Device

    def __init__(self, device: Device, title: str, size: Sequence[int]) -> None:
        self.device = device
        self._swapchain = Swapchain.__new__(Swapchain)
        self._swapchain._adopt(device, _native.Surface.open(native_device(device), title, size))

    def update(self) -> Input | None:
        """Takes the events since the last call, and follows any change of size. It gives `None` once it is closed."""
        raw = self._swapchain._raw.update()
        return None if raw is None else Input._with(_raw=raw)

    def present(self, image: Image[Any]) -> None:
        """Shows an image, as `Swapchain.present` does."""
        self._swapchain.present(image)

    def set_title(self, title: str) -> None:
        """Changes the title."""
        self._swapchain._raw.set_title(title)

    def swapchain(self) -> Swapchain:
        """Its swapchain, which has the setting for vsync."""
        return self._swapchain

    def close(self) -> None:
        """Takes it off the screen."""
        self._swapchain.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
