"""Python's built-in functions, `math` and NumPy's functions, on device values."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import arithmetic
from .control import all_of, any_of, truth
from .literals import apply, is_narrow, unify
from .loops import Range
from .memory import Resource
from .messages import device_print
from .numbers import Scalar, Vector, select
from .slots import weakened
from .types import NAMED, Value, as_type

Function = Callable[..., Any]


def _method(name: str) -> Function:
    """The first operand may be the literal."""

    def function(first: Any, *rest: Any) -> Any:
        if not isinstance(first, Value):
            unified = unify((first, *rest))
            first = unified.result(list(unified.operands[0]) * (unified.length // len(unified.operands[0])))
        return getattr(first, name)(*rest)

    return function


def _extreme(op: str, host: Function) -> Function:
    def function(*operands: Any, **options: Any) -> Any:
        values = list(operands[0]) if len(operands) == 1 else operands
        if options or not any(isinstance(value, Value) for value in values):
            return host(values, **options)
        return functools.reduce(lambda a, b: apply(op, (a, b)), values)

    return function


def _sum(items: Any, /, start: Any = 0) -> Any:
    """A sum of bytes does not wrap."""
    items = list(items)
    is_widened = type(start) is int and any(isinstance(item, Scalar) and is_narrow(type(item)) for item in items)
    return sum(items, weakened(start) if is_widened else start)


def _round(value: Any, ndigits: int | None = None) -> Any:
    if ndigits is None:
        return _rounding("round_ties_even")(value)
    raise TypeError("`round` of a device value takes no digits; scale it, and use `x.round_ties_even()`")


def _to_integer(value: Any) -> Any:
    """As Python does, whose `int` has no width: an integer stays what it is."""
    scalar = value._scalar
    return value.cast(NAMED["Long" if scalar._code == "f64" else "Int"]) if scalar._code[0] in "fb" else value


def _rounding(name: str) -> Function:
    return lambda value: _to_integer(getattr(value, name)() if value._scalar._is_float else value)


def _to_float(value: Any) -> Any:
    unified = unify((value,), "Floats")
    return unified.result(unified.operands[0])


def _range(*bounds: Any) -> Any:
    if not 1 <= len(bounds) <= 3:
        raise TypeError(f"`range` takes 1 to 3 arguments, not {len(bounds)}")
    return Range(0, *bounds) if len(bounds) == 1 else Range(*bounds)


def _reversed(items: Any) -> Any:
    return Range(items.start, items.stop, items.step, is_reversed=True) if isinstance(items, range) else reversed(items)


def _hypot(first: Any, second: Any = 0, *rest: Any) -> Any:
    length = apply("hypot", (first, second))
    return _hypot(length, *rest) if rest else length


def _clip(value: Any, least: Any, most: Any) -> Any:
    if least is None or most is None:
        return apply("max", (value, least)) if most is None else apply("min", (value, most))
    return _method("clamp")(value, least, most)


def _logarithm(value: Any, base: Any = None) -> Any:
    def ln(number: Any) -> Any:
        return number.ln() if isinstance(number, Scalar | Vector) else math.log(number)

    return ln(value) if base is None else ln(value) / ln(base)


_RENAMED = {
    "expm1": "exp_m1", "log1p": "ln_1p", "fabs": "abs", "radians": "to_radians", "degrees": "to_degrees",
    "isnan": "is_nan", "isinf": "is_infinite", "isfinite": "is_finite",
}  # fmt: skip
_SAME = (
    "sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "log2", "log10", "sqrt", "cbrt", "copysign",
    "ldexp", "frexp", "modf",
)  # fmt: skip
_SHARED = {name: _method(_RENAMED.get(name, name)) for name in (*_SAME, *_RENAMED)}
_SHARED |= {"log": _logarithm, "fmod": arithmetic.fmod, "hypot": _hypot}
_INVERSES = {name: _method(name) for name in ["asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh"]}
MATH = _SHARED | _INVERSES | {name: _rounding(name) for name in ("floor", "ceil", "trunc")}
MATH |= {"pow": _method("powf"), "fma": _method("mul_add")}

_UFUNCS: dict[str, Function] = _SHARED | {"arc" + name[1:]: function for name, function in _INVERSES.items()}
_UFUNCS |= {name: _method(name) for name in ("floor", "ceil", "trunc")} | {"square": lambda value: value * value}
_UFUNCS |= {
    name: _method(method)
    for name, method in {
        "add": "__add__",
        "subtract": "__sub__",
        "multiply": "__mul__",
        "divide": "__truediv__",
        "floor_divide": "__floordiv__",
        "remainder": "__mod__",
        "power": "__pow__",
        "matmul": "dot",
        "negative": "__neg__",
        "absolute": "abs",
        "minimum": "min",
        "maximum": "max",
        "rint": "round_ties_even",
        "sign": "sign_gl",
        "bitwise_and": "__and__",
        "bitwise_or": "__or__",
        "bitwise_xor": "__xor__",
        "left_shift": "__lshift__",
        "right_shift": "__rshift__",
        "less": "cmplt",
        "less_equal": "cmple",
        "greater": "cmpgt",
        "greater_equal": "cmpge",
        "equal": "__eq__",
        "not_equal": "__ne__",
    }.items()
}

_ALWAYS: dict[Any, Function] = {
    print: device_print,
    min: _extreme("min", min),
    max: _extreme("max", max),
    sum: _sum,
    all: all_of,
    any: any_of,
    reversed: _reversed,
    len: lambda sized: sized._length() if isinstance(sized, Resource) else len(sized),
}
_ON_DEVICE: dict[Any, Function] = {
    range: _range,
    int: _to_integer,
    float: _to_float,
    bool: truth,
    round: _round,
    np.where: select,
    np.clip: _clip,
    np.dot: operator.matmul,
    np.sum: Vector.element_sum,
    np.prod: Vector.element_product,
    np.min: Vector.min_element,
    np.max: Vector.max_element,
    np.cross: Vector.cross,
    np.linalg.norm: Vector.length,
    **{getattr(math, name): function for name, function in MATH.items() if hasattr(math, name)},
}
_BY_ID = {id(host): (function, host in _ALWAYS) for host, function in (_ALWAYS | _ON_DEVICE).items()}


def apply_ufunc(name: str, inputs: Sequence[Any]) -> Any:
    """One of NumPy's functions on each component."""
    if name not in _UFUNCS:
        raise TypeError(f"`numpy.{name}` does not work on device values")
    return _UFUNCS[name](*inputs)


def passed(argument: Any) -> Any:
    """An argument. If it is a function such as `math.sin`, whoever calls it may give it device values."""
    if id(argument) not in _BY_ID or isinstance(argument, type):
        return argument
    return lambda *values, **named: for_device(argument, values)(*values, **named)


def for_device(function: Any, arguments: Sequence[Any]) -> Any:
    """What to call in place of a function."""
    replacement, is_always = _BY_ID.get(id(function), (function, False))
    if not (is_always or any(isinstance(argument, Value) for argument in arguments)):
        return function
    if isinstance(function, type) and issubclass(function, np.generic) and isinstance(arguments[0], Scalar | Vector):
        return lambda value: value.cast(as_type(function))
    return replacement
