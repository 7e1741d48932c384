"""All that rewritten code calls."""

from collections.abc import Callable
from typing import Any

from . import patterns
from .calls import call, call_method, nested
from .chains import Chain, assign, outside
from .control import annotated, assertion, both, branch, choose, compare, either, fail, negate, return_from, run, truth
from .frames import Frame
from .loops import break_from, continue_in, for_loop, while_loop
from .numbers import Vector

Slice = slice


def declared(annotation: Callable[[], Any], value: Any) -> Any:
    """The value of an annotated assignment. Python does not evaluate the annotation, so it may name what is not there."""
    try:
        type_ = annotation()
    except NameError:
        return value
    return annotated(type_, value)


def unpacked(value: Any, names: int) -> Any:
    """The value for several names. `i, j = dispatch_id()` is a habit from other languages."""
    if isinstance(value, Vector) and 1 < names < len(value):
        raise ValueError(f"a `{type(value).__name__}` has {len(value)} components; take its `.{'xyz'[:names]}`")
    return value


__all__ = [
    "Chain", "Frame", "Slice", "assertion", "assign", "both", "branch", "break_from", "call", "call_method", "choose",
    "compare", "continue_in", "declared", "either", "fail", "for_loop", "negate", "nested", "outside", "patterns",
    "return_from", "run", "truth", "unpacked", "while_loop",
]  # fmt: skip
