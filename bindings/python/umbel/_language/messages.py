"""Device values in Python's strings, for `print`, `assert` and `raise`.

Python's own formatting runs while tracing. A device scalar leaves a mark in the text, which becomes a hole that the
host fills with each thread's value.
"""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any

from .._native import Handle, tracer
from .tracing import active, current

if TYPE_CHECKING:
    from .numbers import Scalar

_MARK = re.compile("<device\u2063 \\w+ #(\\d+)>")
_SPEC = re.compile(
    r"(?P<padding>.?[<>^])?(?P<sign>\+?)(?P<flags>#?0?\d*)(?P<precision>\.\d+)?(?P<style>[bdeEfoxX]?)", re.DOTALL
)


def mark(shown: Any, spelling: str, values: list[Handle]) -> str:
    """The text that stands for a piece of the format of a value."""
    name = type(shown).__name__
    trace = active()
    if trace is None:
        return f"<device {name}>"
    trace.holes.append((spelling, values, shown))
    return f"<device\u2063 {name} #{len(trace.holes) - 1}>"


def hole(value: Scalar, spec: str) -> str:
    """The text that stands for a device scalar, formatted as Python's `spec` says."""
    name, parts = type(value).__name__, _SPEC.fullmatch(spec)
    if parts is None or (value._is_float and parts["style"] in tuple("bdoxX")):
        raise ValueError(f"a device `{name}` cannot be formatted as `{spec}`")
    style, precision = parts["style"], parts["precision"] or ""
    if value._code == "bool" and not spec:
        return mark(value, "{(}True{)}{(}False{)}", [*value._leaves, *(~value)._leaves])
    if style in ("e", "E", "f"):
        value, precision = value if value._is_float else value.cast("f8"), precision or ".6"
    elif precision:
        raise ValueError(f"a device `{name}` needs `f` or `e` after a precision, as in `{spec}f`")
    elif value._code == "bool":
        value = value.cast(int)
    style = "?" if value._is_float and not style else style.strip("df")
    padding = parts["padding"].rjust(2) if parts["padding"] else ""
    options = f"{padding}{parts['sign']}{parts['flags']}{precision}{style}"
    return mark(value, f"{{:{options}}}" if options else "{}", list(value._leaves))


def _template(text: str) -> tuple[str, list[Handle]]:
    spelling, values = [], []
    for at, piece in enumerate(_MARK.split(text)):
        part, handles = current().holes[int(piece)][:2] if at % 2 else (piece.replace("{", "{{").replace("}", "}}"), [])
        spelling.append(part)
        values += handles
    return "".join(spelling), values


def has_holes(text: str) -> bool:
    """Whether a text shows a device value."""
    return _MARK.search(text) is not None


def host_text(text: Any) -> Any:
    """Refuses a string that shows a device value, where the host is about to compare it or look it up."""
    if isinstance(text, str) and (found := _MARK.search(text)):
        shown = current().holes[int(found[1])][2]
        shown = shown if hasattr(shown, "_host") else shown.tag()
        shown._host("so text that shows it can only be printed or raised")
    return text


def device_print(
    *values: Any, sep: str | None = " ", end: str | None = "\n", file: Any = None, flush: bool = False
) -> None:
    """`print`, in each thread that comes here."""
    if file not in (None, sys.stdout, sys.stderr):
        raise ValueError("a kernel prints only to `sys.stdout` or `sys.stderr`")
    text = (" " if sep is None else sep).join(map(str, values)) + ("\n" if end is None else end)
    tracer.print(file is not None and file is not sys.stdout, *_template(text))


def require(ok: Handle, text: str) -> None:
    """Stops the threads where `ok` is false, with a message."""
    tracer.require(ok, *_template(text))
