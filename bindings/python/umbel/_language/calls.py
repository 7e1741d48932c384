"""Callables, and the calls in traced code."""

from __future__ import annotations

import collections
import collections.abc
import functools
import heapq
import inspect
import operator
import re
from types import FunctionType, MethodType
from typing import Any, SupportsIndex, TypeVar

import numpy as np

from .._native import tracer
from . import standard
from .annotations import without_mut
from .chains import Chain, take
from .control import Leaving, annotated
from .frames import Reference, birth_of, change_host, close_scope, note_birth, open_scope, snapshot
from .literals import as_number
from .messages import host_text
from .places import ListCopy, Place, loaded
from .slots import is_liftable, slot_here
from .source import annotations_of, capture_source, traced_form
from .tracing import active, current
from .types import Value, mismatch

R = TypeVar("R")

_CONTAINERS = (list, dict, set, collections.deque, bytearray, np.ndarray)
_MUTATORS = frozenset((
    "__delitem__", "__setitem__", "add", "append", "appendleft", "clear", "difference_update", "discard", "extend",
    "extendleft", "fill", "insert", "intersection_update", "move_to_end", "pop", "popitem", "popleft", "put", "remove",
    "reverse", "rotate", "setdefault", "sort", "subtract", "symmetric_difference_update", "update",
))  # fmt: skip
_CHANGE_THEIR_FIRST = (setattr, delattr, operator.setitem, heapq.heappush, heapq.heappop)


def _map_values(change: collections.abc.Callable[[Value], Value], tree: Any) -> Any:
    if type(tree) in (tuple, list, ListCopy):
        return (tuple if type(tree) is tuple else list)(_map_values(change, member) for member in tree)
    return change(tree) if isinstance(tree, Value) else tree


def _is_plain(tree: Any) -> bool:
    """Whether `_map_values` finds every device value in it."""
    if type(tree) in (tuple, list, ListCopy):
        return all(map(_is_plain, tree))
    return tree is None or isinstance(tree, Value | str) or as_number(tree) is not None


class Callable:
    """A function that kernels can call, from `@callable`. Outside a kernel it is the plain Python function."""

    __wrapped__: Any
    __name__: str
    __qualname__: str

    def __init__(self, function: Any, *, is_inline: bool = False) -> None:
        functools.update_wrapper(self, function)
        self._is_inline = is_inline

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<callable {self.__qualname__}>"

    @functools.cached_property
    def _portable(self) -> Any:
        from .._launch.pickling import portable

        return portable(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        from .._launch.pickling import reduce

        return reduce(self, protocol, Callable)

    @functools.cached_property
    def _signature(self) -> tuple[inspect.Signature, dict[str, tuple[Any, bool]]]:
        annotations = annotations_of(self.__wrapped__, is_strict=False)
        signature = inspect.signature(self.__wrapped__, follow_wrapped=False)
        return signature, {name: without_mut(annotation) for name, annotation in annotations.items()}

    def _is_mut(self, which: int | str) -> bool:
        signature, annotations = self._signature
        names = list(signature.parameters)
        name = which if isinstance(which, str) else names[which] if which < len(names) else ""
        return annotations.get(name, (None, False))[1]

    def _argument(self, name: str, value: Any) -> Any:
        annotation, is_mut = self._signature[1].get(name, (None, False))
        try:
            if isinstance(value, Place):
                if not isinstance(annotation, type) or not hasattr(annotation, "_layout"):
                    return Reference(value)
                if type(annotated(annotation, value.like())) is not value.type and not current().must_repeat:
                    raise mismatch(annotation, value.like())
                return Reference(value)
            if is_mut and is_liftable(value):
                raise TypeError("it is `Mut`, so only a `@kernel` or `@callable` can pass it, from a variable")
            return annotated(annotation, value)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"argument `{name}` of `{self.__name__}`: {error}") from None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        trace = active()
        if trace is None:
            return self.__wrapped__(*arguments, **named)
        try:
            bound = self._signature[0].bind(*arguments, **named)
        except TypeError as error:
            raise TypeError(f"`{self.__name__}`: {error}") from None
        bound.apply_defaults()
        given = {name: self._argument(name, value) for name, value in bound.arguments.items()}
        for value in given.values():
            note_birth(value, trace.scope)
        function, scope = traced_form(self.__wrapped__), open_scope(trace.scope.next_hints())
        scope.returns = self._signature[1].get("return", (None,))[0]
        if not self._is_inline:
            for name, value in given.items():
                if isinstance(value, Value):
                    given[name] = value._of(tracer.pass_values(value._leaves), value._origins)
            scope.label = tracer.enter(self.__name__)
        bound.arguments.update(given)
        try:
            result = function(*bound.args, **bound.kwargs)
        except Leaving:
            if not self._is_inline:
                raise TypeError(f"`{self.__name__}` never returns") from None
            close_scope(scope, is_dissolved=True)
            raise
        scope.exits.append(snapshot(scope))
        is_inline = self._is_inline or scope.changes_host or not _is_plain(result)
        if not self._is_inline:
            values: list[Value] = []
            _map_values(lambda value: values.append(value) or value, result)  # type: ignore[func-returns-value]
            leaves = tracer.exit(
                scope.label, None if is_inline else [leaf for value in values for leaf in value._leaves]
            )
            if leaves is not None:
                rest = iter(leaves)
                result = _map_values(
                    lambda value: value._of([next(rest) for _ in value._leaves], value._origins), result
                )
        close_scope(scope, is_dissolved=is_inline)
        return result


def callable(function: collections.abc.Callable[..., R]) -> collections.abc.Callable[..., R]:
    """Lets a function or a method branch and loop on device values, and assign to device memory.

    Its parameters take anything, unless an annotation names a device type. Calls with the same host arguments and
    resources share one function in the IR. A type checker sees only its result, since an argument may be a literal.
    """
    plain = function.__wrapped__ if isinstance(function, Callable) else function
    if not inspect.isfunction(plain):
        raise TypeError("`@callable` goes directly on a function, below any `@staticmethod` or `@property`")
    capture_source(plain)
    return Callable(plain)


def nested(function: Any) -> Callable:
    """A function that is defined inside a kernel or callable, and so is traced in place."""
    return Callable(function, is_inline=True)


Argument = tuple[str | None, collections.abc.Callable[[], Any]]
"""A keyword, `*`, `**` or `None`, and what evaluates it: to a `Chain`, if it is one."""


def _value(operand: Any, *, is_mut: bool) -> Any:
    if isinstance(operand, Chain):
        return operand.reference() if is_mut else operand.read()
    return Place.variable(operand, slot_here("temporary")) if is_mut and is_liftable(operand) else operand


def call(function: Any, *arguments: Argument) -> Any:
    """A call."""
    positional: list[Any] = []
    if isinstance(function, MethodType) and isinstance(function.__func__, Callable):
        function, positional = function.__func__, [function.__self__]
    return _call(function, positional, arguments)


def _call(function: Any, positional: list[Any], arguments: tuple[Argument, ...]) -> Any:
    named: dict[str, Any] = {}
    for keyword, evaluate in arguments:
        which = len(positional) if keyword is None else keyword
        value = _value(evaluate(), is_mut=isinstance(function, Callable) and function._is_mut(which))
        if keyword is None or keyword == "*":
            positional.extend([standard.passed(value)] if keyword is None else value)
        else:
            named = dict(**named, **(value if keyword == "**" else {keyword: value}))
    _refuse_plain_mut(getattr(function, "__func__", function))
    owner = getattr(function, "__self__", None)
    if isinstance(owner, _CONTAINERS) and function.__name__ in _MUTATORS:
        change_host(owner)
        note_birth(positional, birth_of(owner))
    elif positional and any(function is changing for changing in _CHANGE_THEIR_FIRST):
        change_host(positional[0])
    for value in positional if not isinstance(function, Callable) else ():
        if isinstance(value, collections.abc.Iterator):
            change_host(value)
    if function is getattr or function is hasattr or isinstance(owner, dict):
        positional = [host_text(value) for value in positional]
    result = standard.for_device(function, positional)(*positional, **named)
    if isinstance(owner, dict | list) and function.__name__ != "copy":
        note_birth(result, birth_of(owner))
    return result


def _annotations(function: FunctionType) -> dict[str, Any]:
    """Since Python 3.14 reading them evaluates them, and they may name what only type checkers import."""
    try:
        return function.__annotations__
    except NameError:
        return {}


def _refuse_plain_mut(function: Any) -> None:
    """Nothing would pass a plain function's assignments back."""
    for name, annotation in _annotations(function).items() if isinstance(function, FunctionType) else ():
        if re.match(r"[\w.]*\bMut\[", annotation) if isinstance(annotation, str) else without_mut(annotation)[1]:
            raise TypeError(f"`{function.__name__}` has the `Mut` parameter `{name}`, so it must be a `@callable`")


def call_method(receiver: Any, name: str, *arguments: Argument) -> Any:
    """A call of an attribute, whose owner may be its `Mut` first argument."""
    owner = receiver.find() if isinstance(receiver, Chain) else receiver
    method = getattr(owner.type if isinstance(owner, Place) else type(owner), name, None)
    if isinstance(owner, Place | Value) and isinstance(method, Callable) and method._is_mut(0):
        return _call(method, [_value(receiver, is_mut=True)], arguments)
    return call(loaded(take(owner, (True, name))), *arguments)
