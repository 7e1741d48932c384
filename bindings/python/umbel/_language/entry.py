"""Tracing a kernel."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Any, NamedTuple

from .._errors import CompileError
from .._native import Recording, tracer
from .advice import advise
from .control import Leaving
from .memory import declare
from .parameters import parameters_of
from .source import traced_form
from .tracing import Hints, Site, Trace, is_own, locate, replace

_MOST_RUNS = 100


class Options(NamedTuple):
    """A kernel's options."""

    block_size: tuple[int, int, int] | None = None
    fast_math: bool = False
    unchecked: bool = False


def users_part(traceback: TracebackType | None) -> TracebackType | None:
    """A traceback without the package's frames, and with one for each of the user's calls."""
    kept: list[TracebackType] = []
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if not is_own(code) and code.co_filename != contextlib.__file__:
            outer = kept[-1].tb_frame.f_code if kept else None
            is_body = (
                outer
                and "__umbel__" in outer.co_freevars
                and (outer.co_name, outer.co_filename) == (code.co_name, code.co_filename)
            )
            kept[len(kept) - bool(is_body) :] = [traceback]
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def in_runs(definition: Site, record: Callable[[Callable[[Callable[[], Any]], Any]], Any]) -> Any:
    """Calls `record` until a run needs no more hints. It traces Python code by handing that to its argument."""
    hints = Hints()
    for _ in range(_MOST_RUNS):
        trace = Trace(hints, definition, sys._getframe())

        def run(body: Callable[[], Any], trace: Trace = trace) -> Any:
            previous = replace(trace)
            try:
                return body()
            finally:
                replace(previous)

        try:
            result = record(run)
        except RecursionError as error:
            problem: Exception = CompileError("the kernel nests too deeply, or is recursive; a device has no stack")
            raise problem.with_traceback(users_part(error.__traceback__)) from None
        except Exception as error:  # noqa: BLE001
            if not trace.must_repeat:
                if isinstance(error, AttributeError):
                    advise(error)
                raise error.with_traceback(users_part(error.__traceback__) or error.__traceback__)
        else:
            if not trace.must_repeat:
                return result
    raise CompileError(f"the types of the kernel's variables were not settled by {_MOST_RUNS} runs; annotate them")


def _trace(name: str, definition: Site, body: Callable[[], Any], options: Options) -> Recording:
    def to_the_end() -> None:
        try:
            body()
        except Leaving:
            tracer.resume()

    recording: Recording = in_runs(
        definition, lambda run: tracer.record(name, definition, tuple(options), lambda: run(to_the_end))
    )
    return recording


def trace_generated(name: str, body: Callable[[], Any], options: Options | None = None) -> Recording:
    """Traces a function of no parameters that declares the kernel's own."""
    return _trace(name, locate(), body, options or Options())


def trace_kernel(function: Any, owner: Any, options: Options) -> Recording:
    """Traces a kernel. `owner` is a method's `self`, or `None`."""
    parameters, traced = parameters_of(function, owner is not None), traced_form(function)
    signature = inspect.signature(function)

    def body() -> None:
        values = [*([] if owner is None else [owner]), *map(declare, parameters)]
        bound = inspect.BoundArguments(signature, dict(zip(signature.parameters, values, strict=True)))
        traced(*bound.args, **bound.kwargs)

    code = function.__code__
    return _trace(function.__name__, (code.co_filename, code.co_firstlineno, 1), body, options)
