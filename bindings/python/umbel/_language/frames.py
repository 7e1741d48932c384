"""The names of a function that is being traced.

A name holds any Python object, and assigning to it only rebinds it. It becomes a device variable for the length of a
branch or loop once an earlier run has seen its value flow out of that, or round it.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

from .._errors import CompileError
from .literals import is_weak
from .numbers import Scalar
from .places import Place, loaded, outdate
from .slots import Slot, is_liftable, slot_here
from .tracing import Hints, Scope, current
from .types import Value, describe

Key = tuple[Hints, str]

_UNCHANGING = (Value, Place, int, float, str, type(None))


@dataclass(frozen=True, eq=False)
class Binding:
    """What a name stands for."""

    value: Any
    scope: Scope
    is_parameter: bool = False
    is_fixed: bool = False
    """Whether assigning to the name stores to its place."""
    unset_in: Hints | None = None
    """For a variable that some threads have not assigned, the branch or loop that it was made for."""


@dataclass(eq=False)
class Conflict:
    """The value of a name that differs between the ways out of a branch or loop."""

    hints: Hints
    values: list[Any]
    keeps_old: bool
    slot: Slot | None = None
    """That of its variable, once it has been read."""


def _sample(key: Key, value: Any) -> Any:
    """A value like a name's. A conflict asks for its variable, and so does each that flows into it, oldest first."""
    waiting = [value] if isinstance(value, Conflict) else []
    while waiting:
        last = waiting[-1]
        if earlier := [it for it in last.values if isinstance(it, Conflict) and it.slot is None]:
            waiting += earlier
        elif waiting.pop().slot is None:
            last.slot = _request(last.hints, key, last.values, keeps_old=last.keeps_old)
    if isinstance(value, Conflict) and value.slot is not None:
        return value.slot.stand_in()
    return value.like() if isinstance(value, Place) else value


def _slot_for(key: Key, samples: list[Any]) -> Slot:
    """A row of branches that leave only literals of one kind in a name shares a slot, or each branch would take a run
    to learn its type from the next."""
    kinds = {(float if it._is_float else int) if isinstance(it, Scalar) and is_weak(it) else type(it) for it in samples}
    earlier = (slot for it in samples if isinstance(it, Scalar) for slot in it._origins if slot.key == key)
    return next(earlier, Slot(key=key)) if kinds in ({int}, {float}) else Slot(key=key)


def _request(hints: Hints, key: Key, values: list[Any], *, keeps_old: bool = True) -> Slot:
    """Asks for a name to be a variable in a branch or loop, from the next run on."""
    trace = current()
    if key in hints.variables and not trace.must_repeat:
        raise CompileError(f"`{key[1]}` cannot be a device variable here; give it a value of one type before this")
    samples = [_sample(key, value) for value in values]
    slot = hints.variables.get(key) or _slot_for(key, samples)
    for sample in samples:
        if not is_liftable(sample):
            raise TypeError(
                f"`{key[1]}` is assigned under a device condition or in a device loop, but a device cannot hold "
                f"{describe(sample)}"
            )
        slot.learn(sample)
    if key not in hints.variables and not keeps_old:
        hints.fresh.add(key)
    hints.variables[key], trace.must_repeat = slot, True
    return slot


class Frame:
    """One call of a function."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        trace = current()
        self.scope = open_scope(trace.scope.next_hints())
        self.hints = self.scope.hints
        trace.frames[self.hints] = self
        self.loops: list[tuple[Scope, Scope]] = []
        """What `break` and `continue` leave."""
        self.result: Any = None
        self.result_type: type[Value] | None = None
        self.bindings: dict[str, Binding] = {}
        for name, value in arguments.items():
            is_reference = isinstance(value, Reference)
            place = value.place if is_reference else value
            self.bindings[name] = Binding(place, self.scope, is_parameter=not is_reference, is_fixed=is_reference)
            note_birth(place, trace.root if self.scope.parent is trace.root else self.scope)

    def get(self, name: str) -> Any:
        """A name's value, or its place."""
        binding, key = self.bindings.get(name), (self.hints, name)
        if binding is None:
            raise UnboundLocalError(f"`{name}` has no value here; give it one first")
        if binding.unset_in is not None:
            if key in binding.unset_in.fresh:
                binding.unset_in.fresh.remove(key)
                current().must_repeat = True
            raise UnboundLocalError(
                f"`{name}` has no value here in some threads; give it one before the branch or loop"
            )
        value = binding.value
        if binding.is_fixed:
            return up_to_date(value)
        if isinstance(value, Conflict):
            value = _sample(key, value)
        for scope in current().inside(binding.scope):
            if scope.is_loop:
                scope.read.add(key)
                if key in scope.assigned and is_liftable(_sample(key, value)):
                    return _request(scope.hints, key, [value]).stand_in()
        return up_to_date(value)

    def read(self, name: str) -> Any:
        """A name's value."""
        return loaded(self.get(name))

    def set(self, name: str, value: Any) -> Any:
        """Assigns to a name."""
        trace, binding, key = current(), self.bindings.get(name), (self.hints, name)
        if binding is not None and binding.is_fixed:
            try:
                binding.value.store(value)
            except TypeError as error:
                raise TypeError(f"`{name}` is a device variable here, so it keeps one type: {error}") from None
            trace.outdated.pop(id(binding.value), None)
            binding.value.origin = value if type(value) is list else None
            if binding.unset_in is not None:
                bind(key, replace(binding, unset_in=None))
            return value
        if binding is not None and binding.value is not value:
            for scope in trace.inside(binding.scope):
                if key in scope.read:
                    if not is_liftable(value):
                        try_unrolling(scope)
                    _request(scope.hints, key, [binding.value, value])
                    break
        note_birth(value, trace.scope)
        bind(key, Binding(value, trace.scope))
        return value

    def delete(self, name: str) -> None:
        """`del`."""
        bind((self.hints, name), None)

    def vary(self, name: str) -> Any:
        """A name's place, which it is given if it has a value that a device can hold."""
        value, binding, key = self.get(name), self.bindings[name], (self.hints, name)
        if binding.is_parameter and (isinstance(value, Place) or is_liftable(value)):
            kind = "list" if isinstance(whole := loaded(value), list) else type(whole).__name__
            raise TypeError(
                f"`{name}` is passed by value, so its caller would not see this change. Annotate it as "
                f"`Mut[{kind}]`, or change a copy of it"
            )
        if isinstance(value, Place) or not is_liftable(value):
            outdate(value)
            return value
        trace = current()
        if inside := trace.inside(binding.scope):
            _request(inside[0].hints, key, [value])
        place = Place.variable(value, inside[0].hints.variables[key] if inside else slot_here(key))
        bind(key, Binding(place, trace.scope))
        outdate(place)
        return place


@dataclass
class Reference:
    """The argument for a `Mut` parameter."""

    place: Place


def bind(key: Key, binding: Binding | None) -> None:
    """Changes what a name stands for, until the innermost scope closes."""
    trace = current()
    trace.scope.hidden.setdefault(key, _binding(key))
    _put(key, binding)


def _binding(key: Key) -> Binding | None:
    frame: Frame = current().frames[key[0]]
    return frame.bindings.get(key[1])


def _put(key: Key, binding: Binding | None) -> None:
    bindings = current().frames[key[0]].bindings
    if binding is None:
        bindings.pop(key[1], None)
    else:
        bindings[key[1]] = binding


def open_scope(hints: Hints, *, is_device: bool = False) -> Scope:
    """Declares the variables that a branch, loop or call needs, and enters it."""
    trace, promoted = current(), []

    def order(key: Key) -> int:
        names = list(trace.frames[key[0]].bindings)
        return names.index(key[1]) if key[1] in names else len(names)

    for key in sorted((key for key in hints.variables if key[0] in trace.frames), key=order):
        slot, old = hints.variables[key], _binding(key)
        if old is None or not old.is_fixed:
            is_unset = old is None or key in hints.fresh
            first = slot.give(slot.type, slot.type._zero()._leaves) if is_unset else trace.frames[key[0]].read(key[1])
            try:
                place = Place.variable(first, slot)
            except TypeError as error:
                raise TypeError(f"`{key[1]}` is a device variable here, so it keeps one type: {error}") from None
            bind(key, Binding(place, trace.scope, is_fixed=True, unset_in=hints if is_unset else None))
            promoted.append(key)
    trace.scope = Scope(trace.scope, hints, is_device=is_device)
    trace.scope.promoted = promoted
    return trace.scope


def snapshot(target: Scope) -> dict[Key, Binding | None]:
    """What the names that were bound inside a scope stand for now."""
    return {key: _binding(key) for scope in (target, *current().inside(target)) for key in scope.hidden}


def restore(scope: Scope) -> None:
    """Undoes the bindings of the innermost scope, but for those of a function's own names."""
    for key, binding in scope.hidden.items():
        if key[0] is not scope.hints:
            _put(key, binding)
    scope.hidden.clear()


def _is_host(value: object) -> bool:
    return (
        all(map(_is_host, value))
        if isinstance(value, tuple | list)
        else not isinstance(value, Value | Place | Conflict)
    )


def close_scope(scope: Scope, *, is_dissolved: bool) -> None:
    """Leaves the innermost scope, and joins the bindings of its exits. `is_dissolved` says that it has only one, and
    that the values inside it stay in sight."""
    trace = current()
    restore(scope)
    assert scope.parent is not None
    trace.scope, scope.is_open = scope.parent, False
    keys = {key: 0 for edge in scope.exits + scope.repeats for key in edge if key[0] is not scope.hints}
    for key in keys if scope.exits else ():
        old = _binding(key)
        ends = [edge.get(key, old) for edge in scope.exits]
        seen, first = ends + [edge[key] for edge in scope.repeats if key in edge], ends[0]
        if all(binding is old for binding in seen):
            continue
        if old is not None and old.is_fixed:
            is_set = all(binding is not None and binding.unset_in is None for binding in ends)
            bind(key, replace(old, unset_in=None if is_set else old.unset_in or scope.hints))
        elif (
            is_dissolved
            or all(binding and first and binding.value is first.value for binding in seen)
            and first
            and _is_host(first.value)
        ):
            bind(key, first and replace(first, scope=trace.scope, is_fixed=False))
        elif values := [binding.value for binding in seen if binding is not None]:
            bind(key, Binding(Conflict(scope.hints, values, keeps_old=old in seen), trace.scope))
        else:
            bind(key, None)
    for key in scope.promoted if scope.exits else ():
        binding = _binding(key)
        if binding is not None:
            bind(key, replace(binding, is_fixed=False))


def up_to_date(value: Any) -> Any:
    """Refuses a list that has missed a change, because that went to a copy which the device needed."""
    trace = current()
    if trace.outdated and not trace.must_repeat:
        if id(value) in trace.outdated:
            raise TypeError(
                "this list is, or has become, a device variable, so it keeps its length and does not follow changes "
                "under another name; change it under one name, as in `rows[i][j] = x`, or copy it with `list(...)`"
            )
        for member in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
            if isinstance(member, list | tuple):
                up_to_date(member)
    return value


def note_birth(value: object, scope: Scope) -> None:
    """Takes a host object, and those in it, to have been made in a scope, unless they have been seen before."""
    births, waiting = current().births, [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, _UNCHANGING) or id(value) in births:
            continue
        births[id(value)] = value, scope
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list | tuple | set | deque):
            waiting += value
        elif isinstance(value, BuiltinMethodType | MethodType):
            waiting.append(value.__self__)
        elif not isinstance(value, type | ModuleType) and type(value).__dictoffset__:
            waiting.append(getattr(value, "__dict__", None))


def birth_of(value: object) -> Scope:
    """The scope that a host object belongs to."""
    trace = current()
    return trace.births.get(id(value), (None, trace.scope))[1]


def try_unrolling(scope: Scope) -> None:
    """Has the next run unroll a loop, if the host can."""
    if scope.can_unroll and not scope.hints.is_unrolled:
        scope.hints.is_unrolled = current().must_repeat = True


def conditions_on(value: object) -> list[Scope]:
    """The device's branches and loops that lie between a host object and this code. The kernel's own `return` is
    none, since a thread that has left it sees nothing more."""
    trace = current()
    return [scope for scope in trace.inside(birth_of(value)) if scope.is_device and scope.parent is not trace.root]


def change_host(value: object) -> None:
    """Allows a change to a host object only if every thread that may see it has passed here once."""
    outdate(value)
    for scope in current().inside(birth_of(value)):
        scope.changes_host = True
    if conditions := conditions_on(value):
        if all(scope.can_unroll for scope in conditions):
            for scope in conditions:
                try_unrolling(scope)
        raise CompileError(
            f"{describe(value)} of the host's is changed under a device condition or in a device loop, where tracing "
            "passes just once; use a device variable, or `unroll` the loop"
        )
