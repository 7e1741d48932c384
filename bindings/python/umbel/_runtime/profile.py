"""The device's time for each command."""

from __future__ import annotations

import os
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING

from .. import _native
from .._errors import Position
from .._made import Made
from .._records import record

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True, kw_only=True)
class KernelTime:
    """All the runs of a kernel, or all the transfers of a kind. Times are in seconds."""

    name: str
    position: Position | None
    calls: int
    total: float
    shortest: float
    longest: float


class Profile(Made):
    """The times of the commands that a `Profiler` saw. It prints as a table."""

    _made_by = "`profiler.finish()`"
    _raw: _native.Profile

    def kernels(self) -> list[KernelTime]:
        """The rows of the table, longest total first."""
        return [record(KernelTime, (row[0], row[1] and Position(*row[1]), *row[2:])) for row in self._raw.kernels()]

    def to_trace(self) -> str:
        """JSON in the Trace Event Format, for ui.perfetto.dev."""
        return self._raw.to_trace()

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the trace to a file, which is replaced whole or not at all."""
        self._raw.save_trace(path)

    def __repr__(self) -> str:
        return str(self._raw)


class Profiler(Made):
    """Times the commands of all a device's streams until it is finished, or until the end of its `with` block."""

    _made_by = "`device.start_profile()`"
    _raw: _native.Profiler
    _profile: Profile | None = None

    def finish(self) -> Profile:
        """Waits for all streams, and gives the times. A later call gives the same."""
        self._profile = self._profile or Profile._with(_raw=self._raw.finish())
        return self._profile

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None) -> None:
        if kind is None:
            self.finish()
        else:
            self._raw.stop()
