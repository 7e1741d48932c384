"""The patterns of `match`. Each tests a host or device subject, and gives a condition and the names that it binds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .control import Body, all_of, any_of, both, branch, compare, equal, truth
from .enums import Variant
from .frames import Frame
from .numbers import select
from .types import Row, Value

Outcome = tuple[Any, dict[str, Any]]
Pattern = Callable[[Any], Outcome]

_FAILED: Outcome = False, {}


def case(frame: Frame, subject: Any, pattern: Pattern, guard: Body | None, body: Body, rest: Body) -> None:
    """A `case`, and the `rest` after it. Only the threads that match the pattern bind its names."""
    condition, bound = pattern(subject)

    def binding(then: Body) -> Any:
        for name, value in bound.items():
            frame.set(name, value)
        return then()

    if guard is not None:
        condition = both(condition, lambda: truth(binding(guard)))
    branch(condition, lambda: binding(body), rest)


def _every(patterns: Sequence[Pattern], subjects: Sequence[Any], condition: Any = True) -> Outcome:
    conditions = [condition]
    bound: dict[str, Any] = {}
    for pattern, subject in zip(patterns, subjects, strict=True):
        condition, more = pattern(subject)
        if condition is False:
            return _FAILED
        conditions.append(condition)
        bound |= more
    return all_of(conditions), bound


def value(wanted: Any) -> Pattern:
    """A literal, or a dotted name."""
    if isinstance(wanted, Variant):
        return instance(wanted, [], {})
    return lambda subject: (all_of([equal(subject, wanted)]), {})


def singleton(wanted: Any) -> Pattern:
    """`None`, `True` or `False`."""
    return lambda subject: (compare(subject, ("Is", lambda: wanted)), {})


def capture(name: str | None, inner: Pattern | None) -> Pattern:
    """`_`, a name, or `inner as name`."""

    def test(subject: Any) -> Outcome:
        condition, bound = (True, {}) if inner is None else inner(subject)
        return condition, bound if name is None else bound | {name: subject}

    return test


def alternatives(patterns: Sequence[Pattern]) -> Pattern:
    """`a | b`."""

    def test(subject: Any) -> Outcome:
        outcomes = []
        for pattern in patterns:
            if (outcome := pattern(subject))[0] is not False:
                outcomes.append(outcome)
            if outcome[0] is True:
                break
        bound = outcomes[-1][1] if outcomes else {}
        for condition, earlier in outcomes[-2::-1]:
            bound = {name: select(condition, earlier[name], later) for name, later in bound.items()}
        return any_of(condition for condition, _ in outcomes), bound

    return test


def sequence(patterns: Sequence[Pattern], star: int | None) -> Pattern:
    """`[a, *rest]`, which a vector matches too. `star` is the position of the pattern that takes the rest."""

    def test(subject: Any) -> Outcome:
        if not isinstance(subject, Sequence | Row) or isinstance(subject, str | bytes | bytearray):
            return _FAILED
        items, spare = list(subject), len(subject) - len(patterns) + 1
        if star is not None and spare >= 0:
            items[star : star + spare] = [items[star : star + spare]]
        return _every(patterns, items) if len(items) == len(patterns) else _FAILED

    return test


def mapping(keys: Sequence[Any], patterns: Sequence[Pattern], rest: str | None) -> Pattern:
    """`{key: pattern, **rest}`."""

    def test(subject: Any) -> Outcome:
        if not isinstance(subject, Mapping) or any(key not in subject for key in keys):
            return _FAILED
        others = {key: item for key, item in subject.items() if key not in keys}
        return _every([*patterns, capture(rest, None)], [*(subject[key] for key in keys), others])

    return test


def instance(kind: Any, positional: Sequence[Pattern], named: Mapping[str, Pattern]) -> Pattern:
    """`Class(a, name=b)`, or a variant of an enum."""

    def test(subject: Any) -> Outcome:
        condition: Any = True
        if isinstance(kind, Variant):
            condition, subject = kind._holds(subject), kind._fields_of(subject)
        elif not isinstance(subject, kind):
            return _FAILED
        if len(positional) == 1 and not hasattr(subject, "__match_args__") and not isinstance(subject, Value):
            return positional[0](subject)
        names = [*getattr(subject, "__match_args__", ())[: len(positional)], *named]
        if len(names) < len(positional) + len(named):
            raise TypeError(f"`{type(subject).__name__}` has fewer than {len(positional)} positional fields")
        if not isinstance(subject, Value) and not all(hasattr(subject, name) for name in names):
            return _FAILED
        return _every([*positional, *named.values()], [getattr(subject, name) for name in names], condition)

    return test
