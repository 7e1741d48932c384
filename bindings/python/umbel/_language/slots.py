"""The type of something that several values flow into: a variable, a branch's or function's result, or a counter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native import Handle
from .literals import as_number, default_type, is_narrow, is_weak, refreshed, share_sign, signed, to_scalar, wider
from .structs import Tuple, tuple_type
from .tracing import Hints, Trace, current, locate
from .types import NAMED, Constant, FixedArray, Value, array_type, as_type, coerce, describe


def is_liftable(value: object) -> bool:
    """Whether a device can hold it."""
    if isinstance(value, tuple | list):
        return all(map(is_liftable, value)) and (isinstance(value, tuple) or bool(value))
    return isinstance(value, Value | Constant | np.ndarray) or as_number(value) is not None


def _is_number(type_: Any) -> bool:
    """Whether it is a scalar or a vector of numbers."""
    return hasattr(type_, "cmplt") and type_._scalar._code != "bool"


class Slot:
    """It lasts from one run of the body to the next."""

    def __init__(self, *, is_result: bool = False, key: object = None) -> None:
        self.key = key
        """For a variable, its name."""
        self._type: Any = None
        self._is_result = is_result
        """Whether any integer in it becomes a float beside one. A variable's does only if it began as a literal."""
        self.is_weak = False
        self.began_weak = False
        self.is_signed = False
        """Whether an integer from it may go below zero, so that meeting an unsigned one must not make it so too."""
        self.has_negative = False
        """Whether it holds a negative integer literal."""
        self.settled_at = 0
        """The line that gave a literal its type."""
        self.parts: list[Slot] = []
        """Those of a tuple's members, or the one of a list's elements."""
        self._make: Any = tuple
        self.length: int | None = None
        self.is_list = False
        self.loop: Hints | None = None
        """For the counter of a loop that the host could unroll, the loop."""
        self._used_by: Trace | None = None

    @property
    def type(self) -> Any:
        """All that is known of it so far."""
        if self.length is not None:
            return array_type(self.parts[0].type, self.length)
        return tuple_type(tuple(part.type for part in self.parts)) if self._type is Tuple else self._type

    def mark_used(self) -> None:
        """Says that code has been traced with the present type."""
        self._used_by = current()
        for part in self.parts:
            part.mark_used()

    def _become(self, type_: Any) -> None:
        if type_ is not self._type:
            self._type, self.settled_at = type_, locate()[1]
            current().must_repeat |= self._used_by is current()

    def keep_signed(self, *, has_negative: bool = False) -> None:
        """Undoes, and from now on prevents, a change of literals to an unsigned type."""
        if self.is_weak and not self.is_signed:
            self.is_signed = True
            self._become(signed(self._type))
        if self.is_weak and has_negative and not self.has_negative:
            self.has_negative = True
            current().must_repeat |= self._used_by is current()

    def settle(self, type_: Any, *, is_weak: bool) -> None:
        """Lets a slot that holds literals take a type."""
        if is_weak and self.is_signed and type_ is NAMED["UInt"]:
            type_ = NAMED["Long"]
        if self._type is None:
            self._type, self.is_weak, self.began_weak = type_, is_weak, is_weak
            return
        becomes_float = self._type._scalar._is_float < type_._scalar._is_float
        if is_narrow(type_) and not self._type._scalar._is_float:
            return
        if (
            not (self.is_weak or becomes_float or (is_weak and is_narrow(self._type)))
            or self._type._scalar._is_float > type_._scalar._is_float
        ):
            return
        self._become(wider(self._type, type_) if is_weak and self.is_weak else type_)
        self.is_weak = is_weak
        self.began_weak |= is_weak

    def learn(self, value: Any) -> None:
        """Takes note of a value that will flow in, and traces nothing."""
        if isinstance(value, np.ndarray) and value.ndim > 0:
            self._type = self._type or as_type(np.dtype((value.dtype, value.shape)))
        elif isinstance(value, tuple | Tuple) and self._type in (None, Tuple):
            if self._type is None:
                self._make = getattr(value, "_make", tuple)
                self._type, self.parts = Tuple, [Slot(is_result=self._is_result) for _ in value]
            for part, member in zip(self.parts, value, strict=False):
                part.learn(member)
        elif isinstance(value, list | FixedArray) and len(value) > 0 and self._type in (None, FixedArray):
            if self._type is None:
                self._type, self.parts, self.length = FixedArray, [Slot()], len(value)
            self.is_list |= isinstance(value, list)
            for element in value:
                self.parts[0].learn(element)
        elif (number := as_number(value)) is not None:
            self._meet(default_type(number), is_weak=not isinstance(number, bool))
            if isinstance(number, int) and number < 0 and self.is_weak:
                self.keep_signed(has_negative=True)
        elif isinstance(value, Constant):
            self._meet(value._type, is_weak=False)
        elif isinstance(value, Value):
            newest = (slot.type for slot in value._origins if slot.type is not type(value))
            self._meet(next(newest, type(value)), is_weak=is_weak(value))
            if self.is_weak and is_weak(value):
                share_sign([self, *value._origins])
        elif self._type is None or not isinstance(value, tuple | list):
            raise TypeError(f"{describe(value)} is a host object, so a device cannot choose or change it")

    def _meet(self, type_: Any, *, is_weak: bool) -> None:
        may_change = self.began_weak or (self._is_result and _is_number(self._type))
        if self._type is NAMED["Bool"] and _is_number(type_) and type_._count == 1:
            self._become(type_)
            self.is_weak = self.began_weak = is_weak
        elif self._type is None or (may_change and _is_number(type_)):
            self.settle(type_, is_weak=is_weak)

    def fit(self, value: Any) -> Value:
        """A value in the slot's type."""
        self.learn(value)
        self.mark_used()
        return self._conform(value)

    def _conform(self, value: Any) -> Value:
        type_ = self.type
        if self.parts and isinstance(value, tuple | list) and len(value) == (self.length or len(self.parts)):
            members = zip(self.parts * (self.length or 1), value, strict=True)
            return type_._of([leaf for part, member in members for leaf in part._conform(member)._leaves])  # type: ignore[no-any-return]
        try:
            if self.is_weak:
                return to_scalar(value, type_, is_firm=False)
            return coerce(refreshed(value) if isinstance(value, Value) else value, type_)  # type: ignore[no-any-return]
        except OverflowError as error:
            if not self.settled_at:
                raise
            raise OverflowError(f"{error}, the type that it meets on line {self.settled_at}") from None

    def give(self, type_: Any, leaves: Sequence[Handle]) -> Any:
        """What Python sees of these scalars, which were traced when the slot had `type_`."""
        if type_ is not self.type:
            return self.stand_in()
        if self.is_list:
            element, count = type_._element, type_._element._count
            return [self.parts[0].give(element, leaves[at * count : (at + 1) * count]) for at in range(type_._len)]
        if self._type is not Tuple:
            return type_._of(leaves, (self,) if self.began_weak and type_._count == 1 else ())
        members = zip(self.parts, type_._fields.values(), strict=True)
        return self._make(part.give(at.type, leaves[at.first : at.first + at.type._count]) for part, at in members)

    def stand_in(self) -> Any:
        """A value of its type, for a run that will be repeated."""
        current().must_repeat = True
        return self.give(self.type, self.type._zero()._leaves)


def slot_of(hints: Hints) -> Slot:
    """The slot of a branch, loop or function."""
    hints.slot = hints.slot or Slot(is_result=True)
    return hints.slot


def slot_here(purpose: object) -> Slot:
    """The slot of what the user's line is about to compute."""
    hints = current().scope.next_hints(purpose)
    hints.slot = hints.slot or Slot()
    return hints.slot


def weakened(number: float) -> Any:
    """A literal as a device value that still takes the type of what it meets."""
    slot = slot_here(("literal", number))
    value = slot.fit(number)
    return slot.give(type(value), value._leaves)


def lift(value: Any) -> Value:
    """A host value as a device one, whose literals have their default types."""
    if isinstance(value, Value):
        return refreshed(value)
    slot = Slot()
    slot.learn(value)
    return slot._conform(value)


def lower(value: Value) -> Any:
    """What Python sees of a value: a tuple is its own."""
    return tuple(map(lower, value)) if isinstance(value, Tuple) else value
