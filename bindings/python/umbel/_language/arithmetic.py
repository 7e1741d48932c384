"""Python's operators on scalars and vectors, where they are more than one of the IR's operations."""

from __future__ import annotations

from typing import Any

from .._native import Handle, tracer
from .literals import apply, as_number, is_weak, keep_signed, to_scalar, unify
from .types import NAMED, Value


def _is_negative(value: Any) -> bool:
    number = as_number(value)
    return isinstance(number, int) and number < 0


def _is_unsigned(value: Any) -> bool:
    return value._scalar is not None and value._scalar._code[0] == "u" and not is_weak(value)


def add(left: Any, right: Any) -> Any:
    """`+`. A negative literal can be added to an unsigned integer, as in `i + offset` in an unrolled loop."""
    for value, other in ((left, right), (right, left)):
        if _is_negative(other) and _is_unsigned(value):
            return apply("sub", (value, -int(other)))
    return apply("add", (left, right))


def subtract(left: Any, right: Any) -> Any:
    """`-`."""
    if _is_negative(right) and _is_unsigned(left):
        return apply("add", (left, -int(right)))
    return keep_signed(apply("sub", (left, right)))


def divide(left: Any, right: Any) -> Any:
    """`/`, which gives a float."""
    unified = unify((left, right), "Floats")
    return unified.result(tracer.apply("div", unified.operands))


def _alike(left: Any, right: Any) -> list[Any]:
    """Both operands as device values of one type."""
    unified = unify((left, right))
    return [unified.result(list(leaves) * (unified.length // len(leaves))) for leaves in unified.operands]


def _if_across(remainder: Any, divisor: Any, then: Any, otherwise: Any) -> Any:
    """`then` where truncating has left a remainder whose sign is not the divisor's."""
    mask = remainder.cmpne(0) & (remainder.cmplt(0) ^ divisor.cmplt(0))
    return then._of(tracer.apply("select", [mask._leaves, then._leaves, otherwise._leaves]), then._origins)


def floor_divide(left: Any, right: Any) -> Any:
    """`//`, which rounds down."""
    left, right = _alike(left, right)
    if left._scalar._code[0] == "u":
        return apply("div", (left, right))
    remainder = fmod(left, right)
    # The exact remainder keeps `1.0 // 0.1` at 9, as Python has it.
    quotient = ((left - remainder) / right).round() if left._scalar._is_float else apply("div", (left, right))
    return _if_across(remainder, right, quotient.wrapping_sub(1), quotient)


def modulo(left: Any, right: Any) -> Any:
    """`%`, which has the sign of the divisor."""
    left, right = _alike(left, right)
    remainder = fmod(left, right)
    if left._scalar._code[0] == "u":
        return remainder
    remainder = _if_across(remainder, right, remainder + right, remainder)
    return remainder.copysign(right) if left._scalar._is_float else remainder


def fmod(left: Any, right: Any) -> Any:
    """Rust's `%`, which has the sign of the dividend."""
    unified = unify((left, right))
    return unified.result(tracer.apply("rem", unified.operands))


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
        if exponent._count > 1:
            raise TypeError("an integer's exponent cannot be a vector; use a float as the base")
        return base ** exponent._host("but an integer's exponent must be a host integer; use `1 << n`, or a float base")  # type: ignore[attr-defined]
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
