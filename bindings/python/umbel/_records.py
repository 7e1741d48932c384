"""Records that Rust gives as tuples.

A record that may gain fields is a dataclass of keywords and not a named tuple, so that no program counts on their number.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar

R = TypeVar("R")


def record(cls: type[R], values: Iterable[Any]) -> R:
    """The dataclass whose fields have these values, in their order."""
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    return cls(**{field.name: value for field, value in zip(fields, values, strict=True)})
