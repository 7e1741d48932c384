"""Branches, and the ways out of a function. A body or an arm is a function of no arguments."""

from __future__ import annotations

import operator
import typing
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from .._native import tracer
from .frames import Frame, close_scope, open_scope, restore, snapshot
from .literals import keep_signed
from .messages import has_holes, host_text, require
from .names import Bool, Long
from .numbers import Scalar
from .slots import is_liftable, slot_of
from .tracing import Scope, current
from .types import Value, coerce, describe

Body = Callable[[], Any]


class Leaving(BaseException):
    """The tracer has recorded an exit, so the host must skip to the end of the arm, round or function around it."""


def truth(condition: Any) -> Bool | bool:
    """A condition as the host's or the device's. A number is true unless it is zero."""
    if isinstance(condition, Scalar):
        return condition if isinstance(condition, Bool) else condition.cmpne(0)
    return bool(condition)


def negate(condition: Any) -> Bool | bool:
    """`not`."""
    condition = truth(condition)
    return not condition if isinstance(condition, bool) else ~condition


def _device_branch(condition: Bool, arms: tuple[Body, Body], *, has_value: bool) -> Any:
    scope = open_scope(current().scope.next_hints(), is_device=True)
    slot, traced, result_type = slot_of(scope.hints), [], None
    for arm in arms:
        label, leaves = tracer.open_arm(), []
        try:
            value = arm()
            if has_value:
                fitted = slot.fit(value)
                leaves, result_type = list(fitted._leaves), result_type or type(fitted)
            scope.exits.append(snapshot(scope))
        except Leaving:
            pass
        traced.append(tracer.close_arm(label, leaves))
        restore(scope)
    results = tracer.branch(condition._leaves[0], *traced)
    close_scope(scope, is_dissolved=False)
    if results is None:
        raise Leaving
    return result_type and slot.give(result_type, results)


def branch(condition: Any, then: Body, otherwise: Body = lambda: None) -> None:
    """An `if` statement."""
    condition = truth(condition)
    if isinstance(condition, bool):
        (then if condition else otherwise)()
    else:
        _device_branch(condition, (then, otherwise), has_value=False)


def choose(condition: Any, then: Body, otherwise: Body) -> Any:
    """An `if` expression."""
    condition = truth(condition)
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    return _device_branch(condition, (then, otherwise), has_value=True)


def both(left: Any, right: Body) -> Any:
    """`and`."""
    if isinstance(left, Bool):
        return choose(left, right, lambda: False)
    return choose(left, right, lambda: left)


def either(left: Any, right: Body) -> Any:
    """`or`."""
    if isinstance(left, Bool):
        return choose(left, lambda: True, right)
    return choose(left, lambda: left, right)


def all_of(conditions: Iterable[Any]) -> Bool | bool:
    """`all`, which evaluates every device condition."""
    result: Bool | bool = True
    for condition in map(truth, conditions):
        if condition is False:
            return False
        result = result if condition is True else condition if result is True else result & condition
    return result


def any_of(conditions: Iterable[Any]) -> Bool | bool:
    """`any`, which evaluates every device condition."""
    result: Bool | bool = False
    for condition in map(truth, conditions):
        if condition is True:
            return True
        result = result if condition is False else condition if result is False else result | condition
    return result


def _holds_device(value: object) -> bool:
    return any(map(_holds_device, value)) if isinstance(value, tuple | list) else isinstance(value, Value)


def equal(left: Any, right: Any) -> Any:
    """`==`, also of tuples and lists with device values in them."""
    if (
        isinstance(left, tuple | list)
        and isinstance(right, list if isinstance(left, list) else tuple)
        and _holds_device((left, right))
    ):
        return len(left) == len(right) and all_of(map(equal, left, right))
    return host_text(left) == host_text(right)


def _in_range(item: Scalar, numbers: range) -> Any:
    if item._is_float:
        whole = item.cast(Long)
        return (whole == item) & _in_range(whole, numbers)
    keep_signed(item)
    item = item.cast(int if isinstance(item, Bool) else type(item))
    numbers, bounds = numbers if numbers.step > 0 else numbers[::-1], item._range
    first = max(numbers.start, bounds.start + (numbers.start - bounds.start) % numbers.step)
    last = min(numbers.stop, bounds.stop) - 1
    if first + numbers.step > last:
        return first <= last and item == first
    is_within = (item >= first) & (item <= last)
    return is_within if numbers.step == 1 else is_within & ((item - first).to_bits() % numbers.step == 0)


def _contains(item: Any, container: Any) -> Any:
    if isinstance(container, range) and isinstance(item, Scalar):
        return _in_range(item, container)
    if isinstance(container, range) and isinstance(item, Value):
        raise TypeError(f"only a scalar can be in a `range`, not {describe(item)}")
    if _holds_device((item, container)):
        return any_of(equal(item, member) for member in container)
    return item in container


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": equal,
    "NotEq": lambda a, b: negate(equal(a, b)) if isinstance(a, tuple | list) and _holds_device((a, b)) else a != b,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": lambda a, b: a == b if isinstance(a, Bool) and isinstance(b, bool) else a is b,
    "IsNot": lambda a, b: a != b if isinstance(a, Bool) and isinstance(b, bool) else a is not b,
    "In": _contains,
    "NotIn": lambda a, b: negate(_contains(a, b)),
}


def compare(left: Any, *rest: tuple[str, Body]) -> Any:
    """A chain of comparisons, each with the name of its node in Python's syntax tree."""
    right = rest[0][1]()
    result = _COMPARISONS[rest[0][0]](left, right)
    return both(result, lambda: compare(right, *rest[1:])) if len(rest) > 1 else result


def leave(target: Scope, results: Value | None = None) -> NoReturn:
    """Leaves a block or a loop."""
    passed = current().inside(target)
    if any(scope.is_device for scope in passed):
        for scope in (target, *passed):
            scope.is_device = True
    target.exits.append(snapshot(target))
    tracer.leave(target.label, [] if results is None else results._leaves)
    raise Leaving


def close(scope: Scope) -> list[Any] | None:
    """Ends a block or a loop, and gives its results unless the host alone chose the way out."""
    is_reached, results = tracer.close(scope.label)
    close_scope(scope, is_dissolved=results is None)
    if not is_reached:
        raise Leaving
    return results


def annotated(annotation: Any, value: Any) -> Any:
    """A value as its annotation says, if that names a device type."""
    if isinstance(annotation, type) and issubclass(annotation, Value) and hasattr(annotation, "_layout"):
        return coerce(value, annotation)
    members = typing.get_args(annotation)
    if typing.get_origin(annotation) is tuple and isinstance(value, tuple) and len(members) == len(value):
        return tuple(map(annotated, members, value))
    return value


def return_from(frame: Frame, value: Any = None) -> NoReturn:
    """`return`."""
    trace, scope = current(), frame.scope
    assert scope.parent is not None
    if scope.parent is trace.root and value is not None:
        raise TypeError("a kernel returns nothing; write its result to a buffer")
    value = annotated(scope.parent.returns, value)
    if not any(passed.is_device for passed in (scope, *trace.inside(scope))):
        frame.result = value
        leave(scope)
    if value is not None and not is_liftable(value):
        raise TypeError(f"{describe(value)} is a host object, so it cannot be returned under a device condition")
    try:
        fitted = slot_of(scope.hints).fit(() if value is None else value)
    except TypeError as error:
        raise TypeError(f"this function must return one type in every thread: {error}") from None
    frame.result_type = frame.result_type or type(fitted)
    leave(scope, fitted)


def run(frame: Frame, body: Body) -> Any:
    """A function's body."""
    frame.scope.label = tracer.open_block()
    try:
        body()
        return_from(frame)
    except Leaving:
        pass
    results = close(frame.scope)
    if results is None or frame.result_type is None:
        return frame.result
    return slot_of(frame.scope.hints).give(frame.result_type, results) if results else None


def assertion(condition: Any, text: str, message: Body | None) -> None:
    """`assert`. `text` is its condition's source."""
    condition = truth(condition)
    if isinstance(condition, bool):
        if not condition:
            fail(AssertionError(text if message is None else message()))
    elif message is None:
        require(condition._leaves[0], f"assertion failed: {text}")
    else:
        branch(condition, lambda: None, lambda: require(Bool.ZERO._leaves[0], str(message())))


def fail(error: Any) -> NoReturn:
    """`raise`. It is the host's if the host alone has chosen to come here, and otherwise stops the threads that do."""
    error = error() if isinstance(error, type) else error
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if not (has_holes(text) or tracer.is_conditional()):
        raise error
    require(Bool.ZERO._leaves[0], text)
    tracer.stop()
    raise Leaving
