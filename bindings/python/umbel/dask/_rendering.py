"""Splits a render by ranges of samples, or an animation by frames."""

from __future__ import annotations

import hashlib
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import distributed

from ..render import Film, Renderer, Scene, Settings
from ..render._film import as_samples
from . import _devices

Frame = TypeVar("Frame")

PIECES_PER_WORKER = 4
"""More would balance the load better and lose less with a worker, but each sends back a whole film."""


@dataclass
class _Studio:
    """A worker's last renderer. Its tasks take turns, as one keeps the whole device busy."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    key: object = None
    renderer: Renderer | None = None


_studios: weakref.WeakKeyDictionary[distributed.Worker, _Studio] = weakref.WeakKeyDictionary()


def _expose(scene: bytes, settings: Settings, samples: range, device: str | None) -> Film:
    studio = _studios.setdefault(distributed.get_worker(), _Studio())
    # A scene with no camera stays framed for the size that its renderer was made with.
    key = hashlib.blake2b(scene).digest(), tuple(settings.size), device
    with studio.lock:
        if studio.renderer is None or studio.key != key:
            studio.renderer = None
            studio.renderer, studio.key = Renderer(_devices.device(device), Scene.from_bytes(scene), settings), key
        studio.renderer.set_settings(settings)
        return studio.renderer.render(samples)


def _expose_frame(
    make: Callable[[Any], tuple[Scene, Settings]], frame: Any, samples: range, device: str | None
) -> Film:
    scene, settings = make(frame)
    return _expose(scene.to_bytes(), settings, samples, device)


def _keep(data: bytes) -> bytes:
    return data


def split(samples: range, most: int) -> list[range]:
    """Cuts at the multiples of a power of 2, into about `most` pieces or fewer."""
    step = 1 << max((len(samples) - 1) // most, 0).bit_length()
    starts = range(samples.start - samples.start % step, samples.stop, step)
    return [range(max(start, samples.start), min(start + step, samples.stop)) for start in starts] or [samples]


def _workers(client: distributed.Client) -> int:
    return max(len(client.nthreads()), 1)


def render(
    client: distributed.Client,
    scene: Scene,
    settings: Settings,
    samples: range | int,
    *,
    pieces: int | None = None,
    progress: Callable[[Film], object] | None = None,
    device: str | None = None,
) -> Film:
    """Renders samples of a scene on a cluster, and waits. The film is that of one `Renderer`, to rounding.

    The samples are cut into about `pieces` ranges, by default four for each worker. If a worker is lost, the others
    render its ranges. As each comes back, `progress` gets the film so far, which it may show or save as a checkpoint.
    """
    samples = as_samples(samples)
    if pieces is not None and pieces < 1:
        raise ValueError(f"`pieces` must be 1 or more, not {pieces}")
    Settings.check(settings)
    with warnings.catch_warnings():
        # Scattered data would be lost with the workers that hold it. The scheduler keeps a task's.
        warnings.filterwarnings("ignore", "Sending large graph")
        stored = client.submit(_keep, Scene.to_bytes(scene), pure=False)
    parts = split(samples, pieces or PIECES_PER_WORKER * _workers(client))
    pending = {client.submit(_expose, stored, settings, part, device, pure=False) for part in parts}
    film: Film | None = None
    try:
        for future in distributed.as_completed(pending, loop=client.loop):
            part = future.result()
            pending.discard(future)
            future.release()
            if film is None:
                film = part
            else:
                film.merge(part)
            if progress is not None:
                progress(film)
    finally:
        client.cancel([stored, *pending])
    assert film is not None
    return film


def render_frames(
    client: distributed.Client,
    make: Callable[[Frame], tuple[Scene, Settings]],
    frames: Iterable[Frame],
    samples: range | int,
    *,
    device: str | None = None,
) -> Iterator[tuple[Frame, Film]]:
    """Renders each frame on one worker, and gives the frames with their films, in order.

    `make(frame)` runs on the worker, and gives the scene and the settings. While only the settings change, as for a
    moving camera, a worker keeps its scene on its device. The cluster works two frames ahead for each worker.
    """
    samples, waiting = as_samples(samples), iter(frames)
    pending: deque[tuple[Frame, distributed.Future[Film]]] = deque()
    try:
        while True:
            for frame in islice(waiting, max(2 * _workers(client) - len(pending), 0)):
                pending.append((frame, client.submit(_expose_frame, make, frame, samples, device, pure=False)))
            if not pending:
                return
            film = pending[0][1].result()
            yield pending.popleft()[0], film
    finally:
        client.cancel([future for _, future in pending])
