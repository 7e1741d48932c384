"""Streams, events and completions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from .. import _native
from .._language.tracing import locate
from .._made import Made
from . import host

if TYPE_CHECKING:
    import asyncio

    from .device import Device


def stream_of(device: Device, stream: Stream | None) -> Stream:
    """The stream that a keyword `stream` means."""
    if stream is None:
        return device.default_stream()
    host.expect(stream, Stream, "stream")
    return stream


class Stream(Made):
    """A queue of work on one device, which behaves as if it ran one command at a time. See `Device.create_stream`."""

    _made_by = "`device.create_stream()`"
    _raw: _native.Stream
    device: Device

    def wait(self) -> None:
        """Waits for the work so far, and raises any fault of it, once."""
        self._raw.wait()

    def completion(self) -> Completion:
        """The end of the work so far. Awaiting it does what `wait` would."""
        return Completion._with(_raw=self._raw.completion(), _waiters=[])

    def signal(self, event: Event, value: int) -> None:
        """Raises `event` to `value` when the work so far has ended. The event may be of another device."""
        host.expect(event, Event, "event")
        self._raw.signal(event._raw, host.count(value, "value"))

    def wait_for(self, event: Event, value: int) -> None:
        """Holds back the stream's later work until `event` has reached `value`. The host goes on at once."""
        host.expect(event, Event, "event")
        self._raw.wait_for(event._raw, host.count(value, "value"), locate())

    def callback(self, callback: Callable[[], object]) -> None:
        """Calls `callback` on a thread of the stream's own, after the work so far and before any later work.

        It may read resources, and then queue work and signal events. It may not wait. What it raises is raised by the
        stream's next wait.
        """
        if not callable(callback):
            raise TypeError(f"`callback` must be callable, which a {type(callback).__name__} is not")
        self._raw.callback(callback)

    def cancel(self) -> None:
        """Ends the unfinished dispatches, and the waits for signals that nobody has queued. GPUs refuse.

        If there were any, the wait that is going on, or else the next, raises `CancelledError`.
        """
        self._raw.cancel()

    def native_handle(self) -> int | None:
        """Its `CUstream`, `VkQueue`, `MTLCommandQueue` or `ID3D12CommandQueue`."""
        return self._raw.native_handle()

    def __repr__(self) -> str:
        return f"Stream(on {self.device.info().id})"


class Event(Made):
    """A number that starts at 0 and only rises. Streams of any device, and the host, can raise it and wait for it."""

    _made_by = "`device.create_event()`"
    _raw: _native.Event
    _device: Device

    def value(self) -> int:
        """The highest value that has been signalled."""
        return self._raw.value()

    def signal(self, value: int) -> None:
        """Raises it to `value` now, unless it is higher already."""
        self._raw.signal(host.count(value, "value"))

    def wait(self, value: int) -> None:
        """Waits until it has reached `value`. Faults stay for their streams to report."""
        self._raw.wait(self._device.default_stream()._raw, host.count(value, "value"), locate())

    def __repr__(self) -> str:
        return f"Event({self.value()})"


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class Completion(Made):
    """The end of a stream's work up to some moment, which any number of `asyncio` tasks can await.

    The work goes on whether or not one does. A fault is raised once: here, or by a wait that comes first.
    """

    _made_by = "`stream.completion()`"
    _raw: _native.Completion
    _waiters: list[asyncio.Future[None]]

    def is_done(self) -> bool:
        """Whether the work has ended. It does not wait."""
        return self._raw.is_done()

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        # The stream keeps `wake`, so that must not keep `self`.
        waiters = self._waiters

        def wake() -> None:
            for waiter in waiters[:]:
                # Its loop may have been closed.
                with contextlib.suppress(RuntimeError):
                    waiter.get_loop().call_soon_threadsafe(_resolve, waiter)

        while True:
            waiters.append(woken := asyncio.get_running_loop().create_future())
            try:
                if self._raw.poll(wake):
                    return
                yield from woken
            finally:
                waiters.remove(woken)

    def __repr__(self) -> str:
        return f"Completion({'done' if self.is_done() else 'pending'})"
