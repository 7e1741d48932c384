"""Pickles kernels, callables and structs as Python does functions and classes.

`pickle` stores a function by its name, and `cloudpickle` stores it whole where that would not do. So that each can make
its own choice, a kernel or callable is stored as a function: a copy of its own, which is found by its name with
`._portable` after it.
"""

from __future__ import annotations

import copyreg
import dataclasses
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, SupportsIndex

from .._language.source import attach_source, capture_source
from .._native import Layout
from .reading import annotation_names

_SUFFIX = "._portable"

_originals: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""The kernel or callable of each portable function, by that function's `id`."""


def portable(original: Any) -> FunctionType:
    function: FunctionType = original.__wrapped__
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    for name in ("__module__", "__doc__", "__kwdefaults__", "__annotations__"):
        setattr(copy, name, getattr(function, name))
    copy.__qualname__ = original.__qualname__.removesuffix(_SUFFIX) + _SUFFIX
    # Only the globals that the bytecode names are pickled with it.
    source, scope = capture_source(function), function.__globals__
    unnamed = annotation_names(function, in_body=False) & scope.keys() - {*function.__code__.co_names}
    attach_source(copy, dataclasses.replace(source, names={**{name: scope[name] for name in unnamed}, **source.names}))
    _originals[id(copy)] = original
    return copy


def reduce(original: Any, protocol: SupportsIndex, make: Callable[..., Any], *options: Any) -> str | tuple[Any, ...]:
    """What `__reduce_ex__` gives for a kernel or callable that is `make(function, *options)`."""
    # Older protocols store a dotted name as an attribute of its owner, which is what is being stored.
    if int(protocol) < 4:
        return str(original.__qualname__)
    return _revive, (original._portable, original.__wrapped__.__code__.co_filename, make, *options)


def _revive(function: FunctionType, file: str, make: Callable[..., Any], *options: Any) -> Any:
    """The kernel or callable that a portable function stands for."""
    if id(function) in _originals:
        return _originals[id(function)]
    function.__qualname__ = function.__qualname__.removesuffix(_SUFFIX)
    # `cloudpickle` may drop the file's name, which errors need.
    function.__code__ = function.__code__.replace(co_filename=file)
    return make(function, *options)


def _layout(form: str, *parts: Any) -> Layout:
    made: Layout = getattr(Layout, form)(*parts)
    return made


def _reduce_layout(layout: Layout) -> tuple[Any, ...]:
    if (array := layout.as_array()) is not None:
        return _layout, ("array", *array)
    if (fields := layout.as_structure()) is not None:
        return _layout, ("structure", fields, layout.size, layout.align)
    return _layout, ("scalar", repr(layout))


copyreg.pickle(Layout, _reduce_layout)
