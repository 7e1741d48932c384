"""What a kernel's annotations declare."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .annotations import without_mut
from .source import annotations_of
from .structs import fields_of
from .types import NAMED, Value, as_type

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform() -> Any:
        return lambda decorator: decorator


T = TypeVar("T")


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel, or one member of a group."""

    name: str
    kind: str
    """`value`, `buffer`, `array`, `image`, `bindless`, `bytes`, `soa`, `accel` or `group`."""
    type: Any = None
    """That of a value, an element or a texel, or a group's class."""
    rank: int = 1
    members: tuple[Parameter, ...] = ()
    is_mut: bool = False
    """Whether a resource counts as written even if the kernel does not write it."""


def parameter_of(name: str, annotation: Any) -> Parameter:
    """What an annotation declares."""
    annotation, is_mut = without_mut(annotation)
    family, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    kind = getattr(family, "_kind", "value") if isinstance(family, type) and not issubclass(family, Value) else "value"
    if kind == "value":
        if family in (np.ndarray, list):
            raise TypeError("an array needs its type of element, as in `Buffer[Float]` or `Array2[Float]`")
        if is_mut:
            raise TypeError("a kernel's value is the same for every thread, so it cannot be `Mut`; use a buffer")
        return Parameter(name, kind, as_type(annotation), rank=0)
    if kind == "group":
        return Parameter(name, kind, family, members=family._members)
    if kind in ("bindless", "bytes", "accel"):
        return Parameter(name, kind, NAMED["UInt"], is_mut=is_mut)
    if not arguments or not hasattr(family, "_rank") and kind in ("array", "image"):
        example = {"array": "Array2[Float]", "image": "Image2d[Float4]", "soa": "Soa[Float3]"}.get(
            kind, "Buffer[Float]"
        )
        raise TypeError(f"`{family.__name__}` is not a whole type; write it like `{example}`")
    element = as_type(arguments[0])
    if kind == "image":
        check_texel(element)
    return Parameter(name, kind, element, getattr(family, "_rank", 1), is_mut=is_mut)


def check_texel(texel: Any) -> None:
    """Refuses a type that a pixel cannot be read as."""
    if texel.__name__.rstrip("234") not in ("Float", "UInt", "Int") or NAMED.get(texel.__name__) is not texel:
        raise TypeError(
            f"a pixel cannot be read as `{texel.__name__}`; use `Float`, `UInt` or `Int`, or a vector of them"
        )


def parameters_of(function: Any, skip_self: bool) -> list[Parameter]:
    """A kernel's parameters."""
    annotations, found = annotations_of(function, is_strict=True), []
    for name, parameter in list(inspect.signature(function).parameters.items())[skip_self:]:
        try:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError("a kernel takes a fixed number of arguments")
            if name not in annotations:
                raise TypeError("it needs an annotation, such as `Float` or `Buffer[Float]`")
            found.append(parameter_of(name, annotations[name]))
        except TypeError as error:
            raise TypeError(f"parameter `{name}` of kernel `{function.__name__}`: {error}") from None
    return found


@dataclass_transform()
def resources(cls: type[T]) -> type[T]:
    """Makes a class of annotated resources and values one parameter of a kernel, as `#[derive(Resources)]` does.

    It becomes a dataclass. An argument holds the host's resources, and inside the kernel it holds their views.
    """
    members = []
    for name, annotation in fields_of(cls).items():
        try:
            members.append(parameter_of(name, annotation))
        except TypeError as error:
            raise TypeError(f"field `{name}` of `{cls.__name__}`: {error}") from None
    made: Any = dataclasses.dataclass(cls)
    made._kind, made._members = "group", tuple(members)
    return made  # type: ignore[no-any-return]
