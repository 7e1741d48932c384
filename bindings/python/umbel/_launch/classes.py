"""What kind of object a captured one is, for the purpose of watching it."""

from __future__ import annotations

import functools
import struct
import sys
import typing
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .._language.calls import Callable
from .._language.enums import Variant
from .._language.source import annotations_of
from .._language.types import Value

MISSING: Any = object()

_OPEN = (FunctionType, ModuleType, type)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented))

# They never change in a way that a kernel would read. Naming them saves importing their modules.
_INERT_MODULES = {"_thread", "datetime", "decimal", "fractions", "logging", "operator", "pathlib", "re", "typing"}  # fmt: skip
_INERT_CLASSES = {"Struct", "TextIOWrapper", "GenericAlias", "UnionType", "ufunc", "_ArrayFunctionDispatcher", "finfo", "iinfo", "method_descriptor", "wrapper_descriptor", "member_descriptor", "getset_descriptor", "code", "Field"}  # fmt: skip


def is_plain(value: object) -> bool:
    """Whether it cannot change, and is compared by value."""
    if type(value) is slice:
        return is_plain(value.start) and is_plain(value.stop) and is_plain(value.step)
    return type(value) in _PLAIN or issubclass(type(value), (np.number, np.bool_, np.character, np.dtype))


@functools.cache
def is_library(module: str | None) -> bool:
    """Whether a module is Umbel's, NumPy's or Python's own, whose globals are taken not to change."""
    top = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or sys.base_prefix
    return top in ("umbel", "numpy") or (top in sys.stdlib_module_names and file.startswith(sys.base_prefix))


def is_inert(kind: type) -> bool:
    """Whether its instances are told apart by identity alone."""
    module = kind.__module__
    if module == "umbel._native" or module.startswith(("umbel._runtime.", "umbel._launch.")):
        return True
    is_named = module.partition(".")[0] in _INERT_MODULES or kind.__name__ in _INERT_CLASSES
    return is_named and is_library(module) and kind.__name__ != "_local"


def own_classes(kind: type) -> list[type]:
    """The class and those of its bases that are no library's."""
    return [base for base in kind.__mro__ if not is_library(base.__module__)]


def has_library_code(kind: type) -> bool:
    """Whether code that is not followed may read the attributes of its instances."""
    harmless = ("builtins", "abc", "typing", "enum", "types")
    return any(is_library(base.__module__) and base.__module__ not in harmless for base in kind.__mro__)


def slots_of(kind: type) -> list[str]:
    member = type(slice.start)
    declaring = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    return [name for base in declaring for name, found in vars(base).items() if isinstance(found, member)]


def hides_state(kind: type) -> bool:
    """Whether its instances have room for more than their attributes, as those of an extension module do."""
    pointers = len(slots_of(kind)) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    return kind.__itemsize__ > 0 or kind.__basicsize__ > object.__basicsize__ + pointers * struct.calcsize("P")


def look_up(kind: type, name: str) -> Any:
    """A class's attribute as it is stored, or `MISSING`."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def is_sealed(kind: type) -> bool:
    """Whether an instance is watched as a whole, whichever of its attributes is read."""
    whole = (Value, Callable, Variant, np.ndarray)
    return (
        issubclass(kind, whole)
        or is_inert(kind)
        or (hides_state(kind) and not own_classes(kind) and not issubclass(kind, _OPEN))
    )


def function_of(method: object) -> FunctionType | None:
    """The code that a method runs on its `self`."""
    function = method.__wrapped__ if isinstance(method, Callable) else method
    return function if isinstance(function, FunctionType) else None


def types_of(value: object) -> list[type] | None:
    """For an object that is watched by its identity alone, the types that it gives a kernel values of."""
    if isinstance(value, Variant):
        return [value._type]
    if issubclass(type(value), Value):
        return [type(value)]
    if not is_inert(type(value)):
        return None
    return [kind for name in ("element", "_result") if isinstance(kind := getattr(value, name, None), type)]


def types_within(kind: Any) -> Iterator[type]:
    """A type or the arguments of an annotation, and the types of their parts."""
    parts = list(typing.get_args(kind))
    if isinstance(kind, type) and not parts:
        yield kind
        if issubclass(kind, Value):
            parts += [field.type for field in kind._fields.values()]
            parts += [variant._struct for variant in getattr(kind, "_variants", ())]
            parts += [kind._element] if hasattr(kind, "_element") else []
    for part in parts:
        yield from types_within(part)


def converted_types(callable: Callable) -> list[type]:
    """The device types that its annotations turn its arguments and its result into."""
    annotations = annotations_of(callable.__wrapped__, is_strict=False).values()
    return [kind for annotation in annotations for kind in types_within(annotation) if issubclass(kind, Value)]
