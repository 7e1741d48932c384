"""The mouse and the keys."""

from __future__ import annotations

import difflib
import enum
from typing import TYPE_CHECKING, Any

from .. import _native
from .._made import Made


class MouseButton(enum.Enum):
    """A button of the mouse."""

    Left = "Left"
    Right = "Right"
    Middle = "Middle"
    Back = "Back"
    Forward = "Forward"


if TYPE_CHECKING:
    KeyCode: Any
else:
    KeyCode = enum.Enum("KeyCode", {name: name for name in _native.Input.key_names()}, module=__name__)
    KeyCode.__doc__ = "A key, named by its place on a US keyboard: `KeyW`, `Digit1`, `Space`, `ArrowUp`, `Escape`."


def _name(cases: Any, case: object) -> str:
    try:
        return str(cases(case).name)
    except ValueError:
        nearest = difflib.get_close_matches(str(case).title(), cases.__members__, cutoff=0.3)
        raise ValueError(f"{case!r} is no {cases.__name__}; the nearest are {nearest}") from None


class Input(Made):
    """What the user is doing, and has done since the `Window.update` before the last.

    Positions are in pixels from the window's top left. A key or a button may also be given by its name, as "KeyW".
    """

    _made_by = "`window.update()`"
    _raw: _native.Input

    def size(self) -> tuple[int, int]:
        """The window's width and height in pixels."""
        return self._raw.size()

    def cursor(self) -> tuple[float, float] | None:
        """Where the cursor is, if that is over the window or it drags from there."""
        return self._raw.cursor()

    def motion(self) -> tuple[float, float]:
        """How far the cursor has moved, since any button last went down."""
        return self._raw.motion()

    def scroll(self) -> float:
        """The wheel's clicks away from the user."""
        return self._raw.scroll()

    def is_button_down(self, button: MouseButton | str) -> bool:
        """Whether a button is held, or was at some time."""
        return self._raw.is_button_down(_name(MouseButton, button))

    def was_clicked(self, button: MouseButton | str) -> bool:
        """Whether a button has gone down."""
        return self._raw.was_clicked(_name(MouseButton, button))

    def is_key_down(self, key: KeyCode | str) -> bool:
        """Whether a key is held, or was at some time."""
        return self._raw.is_key_down(_name(KeyCode, key))

    def was_pressed(self, key: KeyCode | str) -> bool:
        """Whether a key has gone down. Its repeats do not count."""
        return self._raw.was_pressed(_name(KeyCode, key))
