"""Operators, and the tracing of Python functions inside the library's kernels."""

from __future__ import annotations

import copy
import inspect
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from .._language import calls
from .._language.entry import in_runs
from .._language.slots import lower
from .._language.tracing import locate
from .._language.types import Value, as_type, coerce, from_bytes, layout_of, scalar_of, to_bytes

if TYPE_CHECKING:
    from .._native import Handle, Layout, Monoid, Traced

R = TypeVar("R")


def as_element(what: object) -> type[Value]:
    element = as_type(what)
    if layout_of(element).size == 0:
        raise TypeError(f"`{element.__name__}` holds nothing")
    return element


def _holds_numbers(element: type[Value]) -> bool:
    return scalar_of(element) not in (None, as_type(bool))


def as_number(what: object) -> type[Value]:
    element = as_type(what)
    if scalar_of(element) is not element or not _holds_numbers(element):
        raise TypeError(f"expected an integer or a float type, not `{element.__name__}`")
    return element


def _as_callable(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
    return calls.callable(function) if inspect.isfunction(function) else function


def embed(function: Callable[[Any, Any], Any], types: tuple[type[Value], ...], make: Callable[[Traced], R]) -> R:
    """Gives `make` a function for Rust's kernels to call. `types` are those of its two parameters and of its result."""
    body = _as_callable(function)
    first, second, result = types

    def attempt(run: Callable[[Callable[[], Any]], Any]) -> R:
        def traced(a: list[Handle], b: list[Handle]) -> list[Handle]:
            return list(run(lambda: coerce(body(lower(first._of(a)), lower(second._of(b))), result))._leaves)

        return make(traced)

    made: R = in_runs(locate(), attempt)
    return made


class Operator:
    """An associative way to combine two values of the type `element`, with an identity.

    `combine` gets the earlier one on its left. It is traced when an algorithm is made of it.
    """

    element: type[Value]

    def __init__(self, element: object, identity: object, combine: Callable[[Any, Any], Any]) -> None:
        self.element = as_element(element)
        self._identity = from_bytes(self.element, to_bytes(self.element, identity))
        self._combine: Callable[[Any, Any], Any] | str = _as_callable(combine)
        self._commutes = False

    def commutative(self) -> Operator:
        """The same, with the promise that the order of the operands does not matter, which makes it quicker."""
        promised = copy.copy(self)
        promised._commutes = True
        return promised

    @staticmethod
    def _of_rust(name: str, element: object) -> Operator:
        made = Operator(as_number(element), 0, operator.add)
        made._combine = name
        return made

    @staticmethod
    def sum(element: object) -> Operator:
        """`+`, on numbers, vectors or matrices. Integers wrap."""
        type_ = as_type(element)
        if not _holds_numbers(type_) or not hasattr(type_, "__add__"):
            raise TypeError(f"only numbers, vectors and matrices have a sum; give `{type_.__name__}` its own Operator")
        if scalar_of(type_) is type_:
            return Operator._of_rust("sum", type_)
        return Operator(type_, type_._zero(), operator.add).commutative()

    @staticmethod
    def product(element: object) -> Operator:
        """`*`, on numbers. Integers wrap."""
        return Operator._of_rust("product", element)

    @staticmethod
    def min(element: object) -> Operator:
        """The least number, ignoring NaN. Its identity is the type's greatest value, or infinity."""
        return Operator._of_rust("min", element)

    @staticmethod
    def max(element: object) -> Operator:
        """The greatest number, ignoring NaN. Its identity is the type's least value, or minus infinity."""
        return Operator._of_rust("max", element)

    def _build(self, make: Callable[[Layout, Monoid], R]) -> R:
        layout, identity = layout_of(self.element), self._identity._leaves
        if isinstance(self._combine, str):
            return make(layout, self._combine)
        return embed(
            self._combine, (self.element,) * 3, lambda traced: make(layout, (identity, traced, self._commutes))
        )
