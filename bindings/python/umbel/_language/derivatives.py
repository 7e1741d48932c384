"""Derivatives of functions, inside a kernel. A derivative has the type of the value that it belongs to.

A function of several arguments takes them as one tuple.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._native import Handle, tracer
from .builtins import scalars_of
from .frames import close_scope, open_scope, snapshot
from .numbers import Scalar
from .slots import lift, lower
from .tracing import current
from .types import Value, coerce, describe

Function = Callable[[Any], Any]


def _point(x: Any) -> Value:
    """A literal is a float here, as only those have derivatives."""

    def floats(part: Any) -> Any:
        if isinstance(part, tuple | list):
            return type(part)(map(floats, part))
        return float(part) if type(part) is int else part

    return lift(floats(x))


def _isolated(
    like: Sequence[Handle], body: Callable[[list[Handle]], Value], finish: Callable[[Any, Value], Any]
) -> Any:
    """Traces a function of its own, whose values are out of sight afterwards."""
    scope = open_scope(current().scope.next_hints(), is_device=True)
    function, parameters = tracer.open_function(like)
    result = body(parameters)
    scope.exits.append(snapshot(scope))
    finished = finish(function, result)
    close_scope(scope, is_dissolved=False)
    return finished


def _derive(f: Function, x: Value, mode: str) -> tuple[Any, type[Value]]:
    def finish(function: Any, y: Value) -> tuple[Any, type[Value]]:
        if mode == "gradient" and not (isinstance(y, Scalar) and y._is_float):
            raise TypeError(f"a gradient is that of a function that gives one float, not {describe(y)}; see `vjp`")
        return tracer.derive(function, y._leaves, mode), type(y)

    return _isolated(x._leaves, lambda parameters: _point(f(lower(x._of(parameters)))), finish)  # type: ignore[no-any-return]


def gradient(f: Function, x: Any) -> Any:
    """The gradient of `f` at `x`, in reverse mode."""
    point = _point(x)
    derived, _ = _derive(f, point, "gradient")
    return lower(point._of(tracer.call_derived(derived, point._leaves, [])[1:]))


def jvp(f: Function, x: Any, dx: Any) -> tuple[Any, Any]:
    """Forward mode: `f(x)`, and its rate of change as `x` moves along `dx`."""
    point = _point(x)
    tangent = coerce(dx, type(point))
    derived, y = _derive(f, point, "forward")
    results = tracer.call_derived(derived, point._leaves, tangent._leaves)
    return lower(y._of(results[: y._count])), lower(y._of(results[y._count :]))


def vjp(f: Function, x: Any, dy: Any) -> tuple[Any, Any]:
    """Reverse mode: `f(x)`, and the gradient of its sum with the weights `dy`."""
    point = _point(x)
    derived, y = _derive(f, point, "reverse")
    results = tracer.call_derived(derived, point._leaves, coerce(dy, y)._leaves)
    return lower(y._of(results[: y._count])), lower(point._of(results[y._count :]))


def jacobian(f: Function, x: Any) -> list[Any]:
    """The derivative of `f` by each float of `x` in turn, in forward mode: the columns of its Jacobian."""
    point = _point(x)
    derived, y = _derive(f, point, "forward")
    scalars = [scalar for _, scalar in scalars_of(type(point))]
    units = (
        [Handle.from_int(scalar._code, row == column) for row, scalar in enumerate(scalars)]
        for column, moved in enumerate(scalars)
        if moved._is_float
    )
    return [lower(y._of(tracer.call_derived(derived, point._leaves, unit)[y._count :])) for unit in units]


def hessian(f: Function, x: Any) -> list[Any]:
    """The columns of the Hessian of `f`: the `jacobian` of its `gradient`."""
    return jacobian(lambda point: gradient(f, point), x)


def detach(x: Any) -> Any:
    """The same value, as a constant to every derivative."""
    value = lift(x)
    return lower(value._of(tracer.detach(value._leaves), value._origins))


def _with_rule(f: Function, rule: Callable[[Any, Any, Any], Any], x: Any, *, is_forward: bool) -> Any:
    point = _point(x)
    y = _point(f(detach(point)))
    vector, carried = (point, y) if is_forward else (y, point)

    def body(parameters: list[Handle]) -> Value:
        rest = iter(parameters)
        return coerce(
            rule(*(lower(like._of([next(rest) for _ in like._leaves])) for like in (point, y, vector))), type(carried)
        )

    def finish(function: Any, result: Value) -> Any:
        return lower(y._of(tracer.attach(function, result._leaves, is_forward, point._leaves, y._leaves)))

    return _isolated([*point._leaves, *y._leaves, *vector._leaves], body, finish)


def with_jvp(f: Function, rule: Callable[[Any, Any, Any], Any], x: Any) -> Any:
    """`f(x)`, with `rule(x, y, dx)` in place of its own derivative, in both modes. The rule must be linear in `dx`."""
    return _with_rule(f, rule, x, is_forward=True)


def with_vjp(f: Function, rule: Callable[[Any, Any, Any], Any], x: Any) -> Any:
    """`f(x)`, with `rule(x, y, dy)` in place of its own derivative, in both modes. The rule gives what `vjp` would."""
    return _with_rule(f, rule, x, is_forward=False)
