"""`for` and `while`."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar

from .._errors import CompileError
from .._native import Handle, tracer
from .builtins import Search
from .control import Body, Leaving, branch, close, leave, truth
from .frames import Frame, change_host, open_scope, snapshot
from .literals import as_number, default_type, is_narrow, unify
from .messages import require
from .numbers import Scalar
from .places import as_index
from .slots import slot_of, weakened
from .tracing import Hints, Scope, current
from .types import Value

T = TypeVar("T")

_MOST_UNROLLED_UNASKED = 1024


def unroll(items: Iterable[T]) -> Iterator[T]:
    """Makes a `for` loop over a range run on the host, so that its body is traced once for each number."""
    return iter(items)


def _widened(bound: Any) -> Any:
    """No counter has under 32 bits."""
    return weakened(0) + bound if isinstance(bound, Scalar) and is_narrow(type(bound)) else bound


@dataclass(frozen=True)
class Range:
    """A `range` with a device value in it, or one that is reversed."""

    start: Any
    stop: Any
    step: Any = 1
    is_reversed: bool = False

    def __reversed__(self) -> Any:
        return replace(self, is_reversed=not self.is_reversed)

    def __iter__(self) -> Iterator[int]:
        need = "so a range up to it runs only as a `for` statement's own; count with that loop, or compare with `<`"
        numbers = range(
            *(it._host(need) if isinstance(it, Scalar) else it for it in (self.start, self.stop, self.step))
        )
        return reversed(numbers) if self.is_reversed else iter(numbers)

    def __contains__(self, item: object) -> bool:
        return item in list(self)

    def host_length(self) -> int | None:
        """The number of rounds, if the host knows it."""
        bounds = (self.start, self.stop, self.step)
        return None if any(isinstance(bound, Value) for bound in bounds) else len(range(*bounds))

    def begin(self, scope: Scope) -> Scalar:
        """Makes the scope's block the loop, and gives its counter."""
        start, stop = (_widened(bound) for bound in (self.start, self.stop))
        step = as_number(self.step)
        adaptors: list[Handle | None] = [None] if step is not None and step < 0 else []
        if adaptors:
            start, stop = stop + 1, start + 1
        if step is None:
            adaptors.append(as_index(self.step))
            if self.step._code[0] == "i":
                require((self.step > 0)._leaves[0], "the step of a range must be positive unless the host knows it")
        elif step == 0:
            raise ValueError("the step of a range must not be zero")
        elif abs(step) >= 2**32:
            raise OverflowError("the step of a range must be below 2**32; use `while`")
        elif abs(step) != 1 or isinstance(step, float):
            adaptors.append(as_index(abs(step)))
        adaptors += [None] if self.is_reversed else []

        for bound in (start, stop):
            as_index(0 if isinstance(as_number(bound), int) else bound)
        slot = slot_of(scope.hints)
        if isinstance(start, Value) or isinstance(stop, Value):
            unified = unify([weakened(it) if isinstance(it, int) and it < 0 else it for it in (start, stop)])
            start, stop = (unified.result(operand) for operand in unified.operands)
        else:
            slot.loop = scope.hints if scope.can_unroll else None
            slot.settle(default_type(max(start, stop, key=abs)), is_weak=True)
            if slot.type._count > 1 or slot.type._is_float:
                raise TypeError("a loop's counter is an integer")
            start, stop = (slot.give(slot.type, slot.fit(bound)._leaves) for bound in (start, stop))
        counter = tracer.iterate(scope.label, start._leaves[0], stop._leaves[0], adaptors)
        return start._of([counter], start._origins)  # type: ignore[no-any-return]


@dataclass
class Query:
    """A search that a `for` loop runs on the device. Each round calls `advance(state)`, which says whether there is a
    next candidate, and `inspect(state)`, which says whether that passes and gives the loop's variable. Both are traced
    once, so what changes in `state` must be in `local` memory."""

    state: Any
    advance: Callable[[Any], Any]
    inspect: Callable[[Any], tuple[Any, Any]]

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a query runs only as the `for` statement of a `@kernel` or `@callable`")


def break_from(frame: Frame) -> NoReturn:
    """`break`."""
    leave(frame.loops[-1][0])


def continue_in(frame: Frame) -> NoReturn:
    """`continue`."""
    scope = frame.loops[-1][1]
    if not scope.is_loop:
        leave(scope)
    for passed in current().inside(scope):
        passed.is_device = True
    scope.repeats.append(snapshot(scope))
    tracer.repeat(scope.label)
    raise Leaving


def _open_block(hints: Hints, *, is_device: bool = False) -> Scope:
    scope = open_scope(hints, is_device=is_device)
    scope.label = tracer.open_block()
    return scope


def _run_block(scope: Scope, body: Body, edges: list[Any]) -> None:
    with contextlib.suppress(Leaving):
        body()
        edges.append(snapshot(scope))


def _with_else(loop: Callable[[Scope | None], None], otherwise: Body | None) -> None:
    """`break` skips a loop's `else` by leaving a block around both."""
    if otherwise is None:
        return loop(None)
    outer = _open_block(current().scope.next_hints())

    def both() -> None:
        loop(outer)
        otherwise()

    _run_block(outer, both, outer.exits)
    close(outer)


@contextlib.contextmanager
def _exits(frame: Frame, break_to: Scope, continue_to: Scope) -> Iterator[None]:
    frame.loops.append((break_to, continue_to))
    try:
        yield
    finally:
        frame.loops.pop()


def _unrolled(frame: Frame, hints: Hints, outer: Scope | None, rounds: Callable[[Scope], Iterable[Body]]) -> None:
    loop = _open_block(hints)

    def every_round() -> None:
        for number, body in enumerate(rounds(loop)):
            if number == tracer.MAX_ROUNDS:
                raise CompileError(f"the host has unrolled this loop {number} times; loop over a `range` instead")
            this = _open_block(loop.next_hints())
            with _exits(frame, outer or loop, this):
                _run_block(this, body, this.exits)
            close(this)

    _run_block(loop, every_round, loop.exits)
    close(loop)


def _device_loop(
    frame: Frame, names: tuple[str, ...], hints: Hints, outer: Scope | None, body: Callable[[Scope], None]
) -> None:
    loop = _open_block(hints, is_device=True)
    loop.is_loop, loop.assigned = True, frozenset((frame.hints, name) for name in names)
    with _exits(frame, outer or loop, loop):
        _run_block(loop, lambda: body(loop), loop.repeats)
    if loop.ends_after_a_round:
        loop.exits += loop.repeats
    close(loop)


def _unrolled_hints(hints: Hints) -> Hints:
    """Those that were learnt of the device's loop do not hold for the host's."""
    return hints.children.setdefault("unrolled", Hints())


def _go_on_if(condition: Any, loop: Scope) -> None:
    branch(condition, lambda: None, lambda: leave(loop))


def _not_for_ever(items: Iterator[T]) -> Iterator[T]:
    yield from itertools.islice(items, _MOST_UNROLLED_UNASKED)
    raise CompileError("the host unrolls this loop, and found no end to it; use `while`, or loop over a `range`")


def for_loop(
    frame: Frame, names: tuple[str, ...], items: Any, body: Callable[[Any], None], otherwise: Body | None
) -> None:
    """A `for` statement. `names` are those that its body assigns."""
    if isinstance(items, range):
        items = Range(items.start, items.stop, items.step)
    elif isinstance(items, Iterator):
        change_host(items)
        if isinstance(items, itertools.count | itertools.cycle):
            items = _not_for_ever(items)
        elif (rounds := operator.length_hint(items)) > tracer.MAX_ROUNDS:
            raise CompileError(f"the host cannot unroll {rounds} rounds; loop over a `range` instead")

    def on_device(loop: Scope) -> None:
        if isinstance(items, Query):
            tracer.make_loop(loop.label)
            _go_on_if(items.advance(items.state), loop)
            passes, item = items.inspect(items.state)
            branch(passes, lambda: None, lambda: continue_in(frame))
            return body(item)
        length = items.host_length() if isinstance(items, Range) else None
        loop.can_unroll = length is not None and length <= _MOST_UNROLLED_UNASKED
        loop.ends_after_a_round = bool(length)
        loop.exits += [] if length else [{}]
        return body(items.begin(loop if isinstance(items, Range) else loop.label))

    def loop(outer: Scope | None) -> None:
        hints = current().scope.next_hints()
        if isinstance(items, Range | Search | Query) and not hints.is_unrolled:
            _device_loop(frame, names, hints, outer, on_device)
        else:
            _unrolled(frame, _unrolled_hints(hints), outer, lambda _: (lambda item=item: body(item) for item in items))

    _with_else(loop, otherwise)


def while_loop(frame: Frame, names: tuple[str, ...], test: Body, body: Body, otherwise: Body | None) -> None:
    """A `while` statement. It is the device's, unless a host object decides it and its body changes one."""

    def on_device(loop: Scope) -> None:
        tracer.make_loop(loop.label)
        condition = truth(test())
        loop.can_unroll = isinstance(condition, bool)
        _go_on_if(condition, loop)
        body()

    def on_host(loop: Scope) -> Iterator[Body]:
        while True:
            _go_on_if(test(), loop)
            yield body

    def loop(outer: Scope | None) -> None:
        hints = current().scope.next_hints()
        if hints.is_unrolled:
            _unrolled(frame, _unrolled_hints(hints), outer, on_host)
        else:
            _device_loop(frame, names, hints, outer, on_device)

    _with_else(loop, otherwise)
