"""What kernels print."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._errors import Position
from .._records import record


@dataclass(frozen=True, kw_only=True)
class Printed:
    """One `print` of one thread of a kernel, with its line break. `thread` is its `dispatch_id()`."""

    text: str
    is_error: bool
    kernel: str
    position: Position
    thread: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Dropped:
    """This many messages since the stream's last wait did not fit in the device's option `print_size`."""

    messages: int


Sink = Callable[[Printed | Dropped], object]


def write_out(printed: Printed | Dropped) -> None:
    """To whatever `sys.stdout` and `sys.stderr` are now, as a notebook or a test may have replaced them."""
    if isinstance(printed, Printed):
        print(printed.text, end="", file=sys.stderr if printed.is_error else sys.stdout)
    else:
        advice = "print less between waits, or raise the option `print_size`"
        print(f"umbel: {printed.messages} more messages were dropped; {advice}", file=sys.stderr)


def native_sink(sink: Sink) -> Callable[..., object]:
    def take(*fields: Any) -> object:
        if len(fields) == 1:
            return sink(record(Dropped, fields))
        text, is_error, kernel, position, thread = fields
        return sink(record(Printed, (text, is_error, kernel, Position(*position), tuple(thread))))

    return take
