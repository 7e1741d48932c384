"""The trace that this thread is running.

Python declares neither variables nor their types, so a trace finds them out. Where it learns something that it needed
earlier, such as that a loop changes `s` or that `s = 0` is a float, it leaves a hint and goes on with a stand-in. Then
the body runs again with the hints. Hints only grow, so this ends, and usually with the second run.
"""

from __future__ import annotations

import os
import sys
import threading
from itertools import islice
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from .._native import Handle, tracer

if TYPE_CHECKING:
    from .frames import Binding, Key
    from .slots import Slot

Site = tuple[str, int, int]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_tracing() -> bool:
    """Whether this thread is tracing a kernel."""
    return tracer.is_tracing()


def is_own(code: CodeType) -> bool:
    """Whether this is code of the package itself."""
    return code.co_filename.startswith(_PACKAGE)


def _users_frame(trace: Trace | None) -> FrameType | None:
    """The innermost of the user's frames, within the trace if there is one."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_own(frame.f_code):
        frame = None if trace is not None and frame is trace.entry else frame.f_back
    return frame


def locate() -> Site:
    """The user's line that is running."""
    trace: Trace | None = _active.trace
    frame = _users_frame(trace)
    if frame is None:
        return ("<unknown>", 1, 1) if trace is None else trace.definition
    sites, key = {} if trace is None else trace.sites, (frame.f_code.co_filename, frame.f_code, frame.f_lasti)
    if key not in sites:
        column = None
        if sys.version_info >= (3, 11):
            column = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))[2]
        sites[key] = frame.f_code.co_filename, frame.f_lineno or 1, (column or 0) + 1
    return sites[key]


class Hints:
    """What earlier runs learnt of one branch, loop, call or expression, on one path to it."""

    def __init__(self) -> None:
        self.children: dict[object, Hints] = {}
        self.variables: dict[tuple[Hints, str], Slot] = {}
        """The names that must be device variables inside it, by the hints of their function."""
        self.fresh: set[tuple[Hints, str]] = set()
        """Those of them whose value from before is never seen."""
        self.slot: Slot | None = None
        self.is_unrolled = False


class Scope:
    """A branch, loop, round or function that is being traced."""

    def __init__(self, parent: Scope | None, hints: Hints, *, is_device: bool = False) -> None:
        self.parent, self.hints = parent, hints
        self.is_device = is_device
        """Whether the device decides which threads are in it, or how often."""
        self.is_open = True
        self.is_loop = False
        self.can_unroll = False
        self.ends_after_a_round = False
        self.changes_host = False
        self.label = 0
        self.returns: Any = None
        """For a call, its function's return annotation."""
        self.counts: dict[object, int] = {}
        self.hidden: dict[Key, Binding | None] = {}
        """What each name that it binds stood for outside it."""
        self.exits: list[dict[Key, Binding | None]] = []
        self.repeats: list[dict[Key, Binding | None]] = []
        self.promoted: list[Key] = []
        self.assigned: frozenset[Key] = frozenset()
        self.read: set[Key] = set()

    def next_hints(self, purpose: object = None) -> Hints:
        """The hints of what the user's instruction is about to do. One run may ask where another does not, so each
        `purpose` is counted by itself."""
        frame = _users_frame(_active.trace)
        site = purpose, frame and (frame.f_code.co_filename, frame.f_lineno, frame.f_lasti)
        count = self.counts[site] = self.counts.get(site, -1) + 1
        return self.hints.children.setdefault((site, count), Hints())


class Trace:
    """One run of a kernel's body."""

    def __init__(self, hints: Hints, definition: Site, entry: FrameType) -> None:
        self.definition, self.entry = definition, entry
        self.root = self.scope = Scope(None, hints)
        self.must_repeat = False
        self.sites: dict[tuple[str, CodeType, int], Site] = {}
        self.frames: dict[Hints, Any] = {}
        self.births: dict[int, tuple[object, Scope]] = {}
        """The scope in which each host object was first seen, by its `id`."""
        self.outdated: dict[int, object] = {}
        """The lists and variables that have missed a change to a copy, by their `id`."""
        self.holes: list[tuple[str, list[Handle], Any]] = []
        """The device values that have been put in strings."""

    def inside(self, outer: Scope) -> list[Scope]:
        """The open scopes inside this one, outermost first."""
        while not outer.is_open and outer.parent is not None:
            outer = outer.parent
        scopes, scope = [], self.scope
        while scope is not outer and scope.parent is not None:
            scopes.append(scope)
            scope = scope.parent
        return scopes[::-1]


class _Active(threading.local):
    trace: Trace | None = None


_active = _Active()


def current() -> Trace:
    """The trace that is running."""
    if _active.trace is None:
        raise RuntimeError("device values and callables work only inside a kernel")
    return _active.trace


def active() -> Trace | None:
    """The trace that is running, if any."""
    return _active.trace


def replace(trace: Trace | None) -> Trace | None:
    """Makes this the running trace, and gives the one that was."""
    previous, _active.trace = _active.trace, trace
    return previous
