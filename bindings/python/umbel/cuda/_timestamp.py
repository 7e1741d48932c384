"""The GPU's own clock."""

from __future__ import annotations

from .. import Stream, _native
from .._library import native_stream
from .._made import Made


class Timestamp(Made):
    """A moment in a stream, by the GPU's own clock."""

    _made_by = "`Timestamp.record(stream)`"
    _raw: _native.Timestamp

    @staticmethod
    def record(stream: Stream) -> Timestamp:
        """Has the GPU note the time when it has finished the stream's work so far. It does not wait."""
        return Timestamp._with(_raw=_native.Timestamp(native_stream(stream)))

    def since(self, earlier: Timestamp) -> float:
        """Waits for both moments, and gives the seconds from `earlier` to this one, or 0 if that is later."""
        return self._raw.since(earlier._raw)
