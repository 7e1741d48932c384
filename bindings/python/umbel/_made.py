"""The base of the classes that users do not call."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from typing_extensions import Self


class Made:
    """An object that only Umbel makes, so that how it does is no part of the API."""

    _made_by: ClassVar[str]
    """What to call instead of the class."""

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError(f"`{type(self).__name__}` cannot be called; use {self._made_by}")

    @classmethod
    def _with(cls, **attributes: object) -> Self:
        made = object.__new__(cls)
        for name, value in attributes.items():
            object.__setattr__(made, name, value)
        return made
