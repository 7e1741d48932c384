"""An expression such as `particles[i].position.x`, which can be read, assigned or passed as `Mut`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .frames import Frame, birth_of, change_host, conditions_on, note_birth, up_to_date
from .literals import as_number, is_narrow
from .memory import Capturable, Elements
from .numbers import Scalar
from .places import Place, item_of, loaded
from .slots import is_liftable, weakened
from .tracing import current
from .types import Value, unchangeable

Step = tuple[bool, Any]
"""Whether it is an attribute, and its name or index."""

_HOST_ROW = "a device cannot change a NumPy array or an object's list; use a list in a variable, a vector or `local`"
_CAPTURED = "a kernel cannot write to host data that it has captured; pass it as an argument, or use a buffer"


def take(owner: Any, step: Step) -> Any:
    """An attribute or an element, which is a place if it lies in device memory."""
    is_attribute, key = step
    if isinstance(owner, Capturable) and (not is_attribute or owner._has_in_kernel(key)):
        owner = owner.capture()
    if isinstance(owner, Place):
        return owner.attribute(key) if is_attribute else owner.item(key)
    if isinstance(owner, Elements) and not is_attribute:
        return owner._place(key)
    number = as_number(owner) if is_attribute else None
    if number is not None and hasattr(Scalar, key) and (key in ("min", "max") or not hasattr(owner, key)):
        owner = weakened(number)
    part = getattr(owner, key) if is_attribute else item_of(owner, key)
    note_birth(part, birth_of(owner))
    return up_to_date(part)


def outside(value: Any) -> Any:
    """A global, or a variable of a host function."""
    note_birth(value, current().root)
    return up_to_date(value)


def _is_captured(value: object) -> bool:
    """Whether a host object was there before the kernel began."""
    return birth_of(value) is current().root


class Chain:
    """`root` is a name of the frame, or with no frame any object."""

    def __init__(self, frame: Frame | None, root: Any, *steps: Step) -> None:
        self.frame, self.root, self.steps = frame, root, steps

    def _walk(self, start: Any, steps: tuple[Step, ...]) -> Any:
        for step in steps:
            start = take(start, step)
        return start

    def _start(self) -> Any:
        return self.root if self.frame is None else self.frame.get(self.root)

    def find(self) -> Any:
        """Its place, or else its value."""
        return self._walk(self._start(), self.steps)

    def read(self) -> Any:
        """Its value."""
        return loaded(self.find())

    def reference(self) -> Any:
        """Its place, for a `Mut` parameter, or else the host object that it is."""
        found = self._walk(self._varied(), self.steps)
        if isinstance(found, Value) or as_number(found) is not None:
            raise TypeError("this is passed as `Mut`, so it must be a variable or an element of device memory")
        return found

    def _varied(self) -> Any:
        start = self._start()
        return start if self.frame is None or isinstance(start, np.ndarray) else self.frame.vary(self.root)

    def _target(self) -> Any:
        """Its place, or else the host object whose attribute or element it is."""
        start, (is_attribute, key) = self._start(), self.steps[-1]
        is_parameter = self.frame is not None and self.frame.bindings[self.root].is_parameter
        is_host_list = (
            isinstance(start, list)
            and not is_parameter
            and not any(is_attribute or isinstance(key, Value) for is_attribute, key in self.steps)
            and not conditions_on(start)
            and isinstance(self._walk(start, self.steps[:-1]), list)
        )
        owner = self._walk(start if is_host_list else self._varied(), self.steps[:-1])
        if isinstance(owner, Place | Elements) or (isinstance(owner, Capturable) and not is_attribute):
            place = take(owner, self.steps[-1])
            if not isinstance(place, Place):
                raise TypeError(f"`{key}` is no field, so it cannot be assigned")
            return place
        if isinstance(owner, Value):
            raise unchangeable(owner)
        if _is_captured(owner) and (isinstance(owner, np.ndarray) or (isinstance(key, Value) and is_liftable(owner))):
            raise TypeError(_CAPTURED)
        if isinstance(key, Value) and is_liftable(owner):
            raise TypeError(_HOST_ROW)
        change_host(owner)
        return owner

    def _store(self, target: Any, value: Any) -> None:
        is_attribute, key = self.steps[-1]
        if isinstance(target, Place):
            target.store(value)
        elif isinstance(value, Value) and _is_captured(target):
            raise TypeError(_CAPTURED)
        elif isinstance(value, Value) and isinstance(target, np.ndarray):
            raise TypeError(_HOST_ROW)
        else:
            note_birth(value, birth_of(target))
            (setattr if is_attribute else operator.setitem)(target, key, value)

    def update(self, name: str, right: Callable[[], Any]) -> None:
        """An augmented assignment. `name` is that of a function in `operator`."""
        target = self._target() if self.steps else None
        if _is_captured(target):
            raise TypeError(_CAPTURED)
        if target is None:
            old = self.read()
        else:
            old = target.load() if isinstance(target, Place) else loaded(take(target, self.steps[-1]))
        operand = right()
        if type(old) is int and isinstance(operand, Scalar) and is_narrow(type(operand)):
            old = weakened(old)
        if isinstance(old, np.ndarray) or not hasattr(old, f"__i{name}__"):
            new = getattr(operator, f"__{name}__")(old, operand)
        else:
            change_host(old)
            new = getattr(operator, f"__i{name}__")(old, operand)
        if target is not None:
            self._store(target, new)
        elif self.frame is not None:
            self.frame.set(self.root, new)

    def delete(self) -> None:
        """`del`, of a host object's attribute or element."""
        owner, (is_attribute, key) = loaded(self._walk(self._start(), self.steps[:-1])), self.steps[-1]
        change_host(owner)
        (delattr if is_attribute else operator.delitem)(owner, key)


def assign(value: Any, chain: Chain) -> None:
    """An assignment to an attribute or an element. The value comes first, as it is evaluated."""
    chain._store(chain._target(), value)
