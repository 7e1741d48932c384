"""The exceptions."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import TracebackType
from typing import NamedTuple


class Position(NamedTuple):
    """A place in source code. Lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


Place = tuple[str, int, int]


def traceback_at(position: Position, function: str) -> TracebackType:
    """A frame at a kernel's line. That ran on a device, or has been traced already, so Python has none for it."""
    import ast

    tree, line = ast.parse("frame()", mode="eval"), max(position.line, 1)
    for node in ast.walk(tree):
        if isinstance(node, ast.expr):
            # With no columns, nothing on the user's line is underlined as if it were this call.
            node.lineno, node.end_lineno, node.col_offset, node.end_col_offset = line, line, -1, -1
    frame = eval(compile(tree, position.file, "eval").replace(co_name=function), {"frame": sys._getframe})
    # It has to name an instruction: IPython searches for ever from -1.
    return TracebackType(None, frame, frame.f_lasti, line)


class Error(Exception):
    """A failure of Umbel's. After any but `LostError` the device is still usable."""

    # Tracebacks and pickles then have the name that programs use.
    __module__ = "umbel"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = Error.__module__


class UnavailableError(Error):
    """There is no such back end, or it lacks a driver, a library or its hardware."""


class InvalidError(Error, ValueError):
    """An option, a size, a range or an argument is wrong."""


class _PlacedError(Error):
    position: Position | None

    def __init__(self, message: str, position: Place | None = None, kernel: str = "<kernel>") -> None:
        super().__init__(message)
        self.position = None if position is None else Position(*position)
        if self.position is not None:
            self.__traceback__ = traceback_at(self.position, kernel)


class CompileError(_PlacedError):
    """A kernel has a mistake in it, at `position`."""


class UnsupportedError(_PlacedError):
    """The request is past one of the device's limits, or needs a feature that it lacks. `position` may say where."""


class Fault(_PlacedError):
    """A thread of `kernel` was stopped at `position`. `thread` is its `dispatch_id()`.

    For what the sanitizer finds, `other` is a second position and the thread that was there.
    """

    kernel: str
    thread: tuple[int, ...]
    other: tuple[Position, tuple[int, ...]] | None

    def __init__(
        self,
        message: str,
        position: Place | None = None,
        kernel: str = "<kernel>",
        thread: Sequence[int] = (),
        other: tuple[Place, Sequence[int]] | None = None,
    ) -> None:
        super().__init__(message, position, kernel)
        self.kernel, self.thread = kernel, tuple(thread)
        self.other = None if other is None else (Position(*other[0]), tuple(other[1]))


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class CancelledError(Error):
    """The work was cancelled before it ended."""


class LostError(Error):
    """The device cannot be used any more."""


class FileError(Error, OSError):
    """A file could not be read or written."""
