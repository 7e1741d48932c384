"""Evaluating annotations, which may be strings that name a function's locals."""

from __future__ import annotations

import sys
import typing
from collections import ChainMap
from collections.abc import Mapping
from types import FrameType
from typing import Annotated, Any, TypeVar

from .tracing import is_own

T = TypeVar("T")

Mut = Annotated[T, "umbel.Mut"]
"""`Mut[T]` is Rust's `&mut T`: a parameter through which a callable changes its caller's variable or element."""


def names_around() -> Mapping[str, Any]:
    """The locals of the user's code that is running a decorator, and those around it if that is a class."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_own(frame.f_code) and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    scopes: list[dict[str, Any]] = []
    while frame is not None and frame.f_locals is not frame.f_globals:
        scopes.append(dict(frame.f_locals))
        frame = frame.f_back if "__qualname__" in scopes[-1] else None
    return ChainMap(*scopes)


def evaluate(annotation: Any, module: dict[str, Any], names: Mapping[str, Any]) -> Any:
    """What an annotation stands for."""
    # Only a class's annotations may be `ClassVar`.
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    return typing.get_type_hints(holder, module, dict(names), include_extras=True)["it"]


def without_mut(annotation: Any) -> tuple[Any, bool]:
    """The type inside any `Mut`, and whether there was one."""
    if typing.get_origin(annotation) is Annotated:
        return annotation.__origin__, "umbel.Mut" in annotation.__metadata__
    return annotation, False
