"""Which type an operation on numbers has.

A literal takes the type of what it meets. So does a scalar that is *weak*: one that was computed only from literals,
through slots that have held nothing else. Meeting another type changes those slots, and the body is traced again.

A float takes the first type that it meets. An integer only widens, and stays weak, so that a counter can meet both an
`Int` and a `UInt`. Where it cannot take a type, as when `k - 1` needs its sign, it is converted there, with a check.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from .._native import Handle, tracer
from .messages import require
from .tracing import active
from .types import NAMED, Row, Value, describe, mismatch

if TYPE_CHECKING:
    from .numbers import Scalar

V = TypeVar("V", bound=Value)

_WIDENING = ("Bool", "Int", "UInt", "Long", "ULong", "Float", "Double")
_WRAPPING = ("add", "sub", "mul", "and", "or", "xor")


def as_number(value: object) -> bool | int | float | None:
    """A host number as one of Python's own."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool | float):
        return value
    return int(value) if isinstance(value, int) else None


def default_type(number: float) -> type[Scalar]:
    """The type of a literal that meets nothing."""
    if isinstance(number, bool | float):
        return NAMED["Bool" if isinstance(number, bool) else "Float"]
    fitting = (NAMED[name] for name in _WIDENING[1:5] if number in NAMED[name]._range)
    return next(fitting, NAMED["ULong" if number > 0 else "Long"])


def wider(*types: type[Scalar]) -> type[Scalar]:
    """Of the types of weak values, the one that they all take."""
    return max(types, key=lambda type_: _WIDENING.index(type_.__name__))


def signed(type_: type[Scalar]) -> type[Scalar]:
    """The type of the same width that has a sign."""
    return NAMED[type_._code.replace("u", "i")]


def is_narrow(type_: Any) -> bool:
    """Whether it is an integer of under 32 bits. No weak value takes such a type, or a sum of bytes would wrap."""
    return type_._scalar is type_ and type_._code in ("i8", "u8", "i16", "u16")


def is_weak(value: Value) -> bool:
    """Whether a scalar may still take another type."""
    return bool(value._origins) and all(slot.is_weak for slot in value._origins)


def refreshed(value: Value) -> Value:
    """A scalar in the type that its slots have been given since it was made. This run will then be repeated."""
    for slot in value._origins:
        if slot.type is not type(value):
            return slot.type._zero() if slot.type._count > 1 else cast(value, slot.type, value._origins)  # type: ignore[no-any-return]
    return value


def cast(value: Value, wanted: type[Any], origins: tuple[Any, ...] = ()) -> Any:
    """Rust's `as` on each scalar."""
    return wanted._of(tracer.convert("cast", value._leaves, wanted._scalar._code), origins)


def constant(number: float, wanted: type[Scalar]) -> Handle:
    """A literal as a type."""
    if wanted._is_float:
        return Handle.from_float(wanted._code, float(number))
    if isinstance(number, float) or (wanted._code == "bool" and not isinstance(number, bool)):
        raise mismatch(wanted, number)
    if int(number) not in wanted._range:
        raise OverflowError(f"{number} does not fit a `{wanted.__name__}`")
    return Handle.from_int(wanted._code, number)


def share_sign(slots: Sequence[Any]) -> None:
    """Keeps all of these slots signed if one is, since their values mix."""
    if any(slot.is_signed for slot in slots):
        has_negative = any(slot.has_negative for slot in slots)
        for slot in slots:
            slot.keep_signed(has_negative=has_negative)


def keep_signed(value: V) -> V:
    """Says that a result may be negative. That matters only if it is weak."""
    for slot in value._origins:
        slot.keep_signed()
    return value


def widen(value: Value, wanted: type[Scalar]) -> None:
    """Has a weak integer take the type that it meets, as far as none of its values is lost."""
    for slot in value._origins:
        if wanted._code[0] == "i":
            slot.keep_signed()
        slot.settle(signed(wanted) if slot.is_signed else wanted, is_weak=True)


def _checked(value: Any, wanted: type[Scalar]) -> Scalar:
    """An integer in another type. It is a fault if it does not fit, as it is an error for a literal."""
    value = value._of(value._leaves)
    least, most = wanted._range[0], wanted._range[-1]
    for is_needed, test, bound in ((least > value._range[0], "cmpge", least), (most < value._range[-1], "cmple", most)):
        if is_needed:
            require(getattr(value, test)(bound)._leaves[0], f"{value} does not fit a `{wanted.__name__}`")
    return cast(value, wanted)  # type: ignore[no-any-return]


def to_scalar(value: Any, wanted: type[Scalar], *, is_firm: bool = True, wraps: bool = False) -> Scalar:
    """A literal or a scalar as a scalar type. Unless `is_firm`, it meets only other weak values. `wraps` says that
    the operation needs only an integer's low bits."""
    if (number := as_number(value)) is not None:
        return wanted._of([constant(number, wanted)])
    if not isinstance(value, Value) or type(value := refreshed(value)) is not value._scalar:
        raise mismatch(wanted, value)
    given = value._scalar
    assert given is not None
    if (
        given._code == "bool"
        or (wanted._is_float and not given._is_float)
        or (is_narrow(given) and not is_firm)
        or (is_narrow(wanted) and is_weak(value) and not given._is_float)
    ):
        pass
    elif is_weak(value) and given._is_float == wanted._is_float and wanted._code != "bool":
        if is_firm and not given._is_float:
            widen(value, wanted)
            if given is not wanted and not wraps:
                return _checked(value, wanted)
        else:
            for slot in value._origins:
                slot.settle(wanted, is_weak=not is_firm)
    elif given is not wanted:
        raise mismatch(wanted, value)
    return wanted._of(value._leaves) if given is wanted else cast(value, wanted)


class Unified(NamedTuple):
    """The operands of an operation, in one type."""

    operands: list[Sequence[Handle]]
    scalar: type[Scalar]
    length: int
    origins: tuple[Any, ...]

    def result(self, leaves: Sequence[Handle], scalar: type[Scalar] | None = None) -> Any:
        """The scalar or vector of these, in the operands' type or another."""
        name = (scalar or self.scalar).__name__
        return NAMED[name if self.length == 1 else f"{name}{self.length}"]._of(leaves, () if scalar else self.origins)


def _components(operand: Any) -> list[Any]:
    if isinstance(operand, Value):
        if operand._scalar is not None and (not isinstance(operand, Row) or operand._element is operand._scalar):
            return list(operand) if isinstance(operand, Row) else [refreshed(operand)]
    elif (number := as_number(operand)) is not None:
        return [number]
    elif isinstance(operand, tuple | list | np.ndarray):
        parts = [part for element in operand for part in _components(element)]
        if len(parts) == len(operand):
            return parts
    raise TypeError(f"this needs a scalar or a vector, not {describe(operand)}")


def unify(operands: Sequence[Any], needs: str = "Numbers", *, wraps: bool = False) -> Unified:
    """Brings scalars, vectors, literals and tuples of these to one type. `needs` is as the table of operations says."""
    first = type(operands[0])
    if all(type(operand) is first and isinstance(operand, Value) and not operand._origins for operand in operands):
        scalar = first._scalar
        if scalar is first and (first._is_float or needs != "Floats") and first._code != "bool":
            return Unified([operand._leaves for operand in operands], first, 1, ())
    share_sign([slot for operand in operands if isinstance(operand, Value) for slot in operand._origins])
    parts = [_components(operand) for operand in operands]
    lengths = {len(components) for components in parts} - {1}
    if len(lengths) > 1 or not lengths <= {2, 3, 4}:
        raise TypeError("cannot combine " + " with ".join(describe(operand) for operand in operands))
    length, scalars = lengths.pop() if lengths else 1, [part for components in parts for part in components]

    firm: set[Any] = {type(part) for part in scalars if isinstance(part, Value) and not is_weak(part)}
    weak: list[Any] = [part for part in scalars if isinstance(part, Value) and is_weak(part)]
    loose = [type(part) for part in weak] + [default_type(part) for part in scalars if not isinstance(part, Value)]
    is_float = needs == "Floats" or any(type_._is_float for type_ in (*firm, *loose))
    deciding = {type_ for type_ in firm if type_._is_float == is_float and type_._code != "bool"}
    if len(deciding) > 1:
        a, b = sorted(type_.__name__ for type_ in deciding)[:2]
        raise TypeError(f"cannot combine a `{a}` with a `{b}`; convert one of them, as with `{a}(x)`")
    origins: tuple[Any, ...] = ()
    is_widened = bool(weak) and any(map(is_narrow, deciding))
    if deciding and not is_widened:
        scalar = deciding.pop()
        # As in `i + dx`, which must be able to go below zero.
        if needs == "Numbers" and scalar._code[0] == "u" and any(at.has_negative for it in weak for at in it._origins):
            parts = [[_checked(it, signed(scalar)) if type(it) is scalar else it for it in row] for row in parts]
            scalar = signed(scalar)
    else:
        is_wide = is_float and any(type_._layout.size == 8 for type_ in firm)
        least = "Double" if is_wide else "Float" if is_float else "Int" if needs == "Numbers" else "Bool"
        if NAMED["UInt"] in loose and any(slot.is_signed for part in weak for slot in part._origins):
            loose.append(NAMED["Long"])
        scalar = wider(NAMED[least], *loose)
        if length == 1 and scalar._code != "bool" and active() is not None:
            origins = tuple({slot: 0 for part in weak if part._is_float == is_float for slot in part._origins})
            if not origins:
                from .slots import slot_here

                slot = slot_here(("result", is_float))
                slot.settle(scalar, is_weak=True)
                scalar, origins = slot.type, (slot,)
                slot.mark_used()
                if scalar._count > 1 or scalar._is_float != is_float:
                    scalar, origins = wider(NAMED[least], *loose), ()
    for slot in origins if any(type(part) is int and part < 0 for part in scalars) else ():
        slot.keep_signed(has_negative=needs == "Select")
    is_firm = not origins and not is_widened
    leaves = [[to_scalar(part, scalar, is_firm=is_firm, wraps=wraps)._leaves[0] for part in row] for row in parts]
    return Unified(list(leaves), scalar, length, origins)


def _compare_signs(op: str, left: Any, right: Any) -> Any:
    """Compares a signed integer with an unsigned one of its width by their values, as Python would."""

    def code(value: Any) -> str:
        is_fixed = isinstance(value, Value) and (not is_weak(value) or value._origins[0].is_signed)
        return value._scalar._code if is_fixed and value._scalar else ""

    codes = code(left), code(right)
    if sorted(codes) == ["i64", "u32"] and is_weak(left if codes[0] == "i64" else right):
        return apply(op, [value.cast(NAMED["Long"]) for value in (left, right)])
    if sorted(code[:1] for code in codes) != ["i", "u"] or codes[0][1:] != codes[1][1:]:
        return None
    is_left_signed = codes[0][0] == "i"
    signed, unsigned = (left, right) if is_left_signed else (right, left)
    bits = signed.cast(unsigned._scalar)
    holds = apply(op, (bits, right) if is_left_signed else (left, bits))
    return holds | signed.cmplt(0) if op == "ne" or (is_left_signed and op != "eq") else holds & signed.cmpge(0)


def apply(op: str, operands: Sequence[Any], what: str | None = None) -> Any:
    """One of the IR's operations on each component. `what` is the user's name for it."""
    needs = tracer.operands_of(op)
    if needs == "Compare" and (result := _compare_signs(op, *operands)) is not None:
        return result
    unified = unify(operands, "Numbers" if needs == "Integers" else needs, wraps=op in _WRAPPING)
    if unified.scalar._is_float and needs in ("Integers", "Bits"):
        raise TypeError(f"`{what or op}` needs integers, not a `{unified.scalar.__name__}`")
    return unified.result(tracer.apply(op, unified.operands), NAMED["Bool"] if needs == "Compare" else None)
