"""Python's operators on scalars and vectors, where they are more than one of the IR's operations."""

from __future__ import annotations

from typing import Any

from .._native import Handle, tracer
from .literals import apply, as_number, to_scalar, unify
from .types import NAMED, Value


def add(left: Any, right: Any) -> Any:
    """`+`. A negative literal can be added to an unsigned integer, as in `i + offset` in an unrolled loop."""
    for value, number in ((left, as_number(right)), (right, as_number(left))):
        if isinstance(number, int) and number < 0 and value._scalar is not None and value._scalar._code[0] == "u":
            return apply("sub", (value, -number))
    return apply("add", (left, right))


def subtract(left: Any, right: Any) -> Any:
    """`-`."""
    number = as_number(right)
    if isinstance(number, int) and number < 0 and left._scalar is not None and left._scalar._code[0] == "u":
        return apply("add", (left, -number))
    return apply("sub", (left, right))


def divide(left: Any, right: Any) -> Any:
    """`/`, which gives a float."""
    unified = unify((left, right), "Floats")
    return unified.result(tracer.apply("div", unified.operands))


def _truncated(left: Any, right: Any, *ops: str) -> tuple[list[Any], Any]:
    """The results of `div` or `rem`, and the divisor if flooring may differ from that."""
    unified = unify((left, right))
    results = [unified.result(tracer.apply(op, unified.operands)) for op in ops]
    divisor = unified.result([unified.operands[1][at % len(unified.operands[1])] for at in range(unified.length)])
    if unified.scalar._code[0] == "u":
        return results, None
    return results, divisor


def _is_across(remainder: Any, divisor: Any) -> Any:
    return remainder.cmpne(0) & (remainder.cmplt(0) ^ divisor.cmplt(0))


def _choose(mask: Any, then: Any, otherwise: Any) -> Any:
    return then._of(tracer.apply("select", [mask._leaves, then._leaves, otherwise._leaves]), then._origins)


def floor_divide(left: Any, right: Any) -> Any:
    """`//`, which rounds down."""
    unified = unify((left, right))
    if unified.scalar._code[0] == "u":
        return unified.result(tracer.apply("div", unified.operands))
    (remainder,), divisor = _truncated(left, right, "rem")
    if unified.scalar._is_float:
        # The exact remainder keeps `1.0 // 0.1` at 9, as Python has it.
        quotient = ((left - remainder) / divisor).round()
    else:
        quotient = unified.result(tracer.apply("div", unified.operands))
    return _choose(_is_across(remainder, divisor), quotient - 1, quotient)


def modulo(left: Any, right: Any) -> Any:
    """`%`, which has the sign of the divisor."""
    (remainder,), divisor = _truncated(left, right, "rem")
    return remainder if divisor is None else _choose(_is_across(remainder, divisor), remainder + divisor, remainder)


def fmod(left: Any, right: Any) -> Any:
    """Rust's `%`, which has the sign of the dividend."""
    return _truncated(left, right, "rem")[0][0]


def by_squaring(base: Any, exponent: int) -> Any:
    """A power that the host knows."""
    square, power = base, None
    for bit in range(abs(exponent).bit_length()):
        if bit > 0:
            square = square * square
        if abs(exponent) >> bit & 1:
            power = square if power is None else power * square
    if power is None:
        return base._of([Handle.from_int(base._scalar._code, 1)] * base._count, base._origins)
    return 1 / power if exponent < 0 else power


def power(base: Any, exponent: Any) -> Any:
    """`**`."""
    number = as_number(exponent)
    if isinstance(number, int):
        return by_squaring(base, number)
    if isinstance(exponent, Value) and not unify((base, exponent)).scalar._is_float:
        raise TypeError("an integer's exponent must be a host integer; use `1 << n`, or a float as the base")
    return apply("pow", (base, exponent))


def shift(op: str, value: Any, count: Any) -> Any:
    """`<<` and `>>`. The count is any integer, and is masked to the width."""
    values = unify((value,))
    counts = unify((count,)) if as_number(count) is None else None
    if values.scalar._is_float or (counts.scalar._is_float if counts else isinstance(count, float)):
        raise TypeError("a shift needs integers")
    if counts is None:
        amounts = list(to_scalar(count, NAMED["ULong"])._leaves)
    elif counts.length not in (1, values.length):
        raise TypeError(f"cannot shift a `{type(value).__name__}` by a `{type(count).__name__}`")
    else:
        amounts = list(counts.operands[0])
    amounts = tracer.convert("cast", amounts, values.scalar._code)
    return values.result(tracer.apply(op, [values.operands[0], amounts]))
