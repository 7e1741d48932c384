"""Finds the points near a point."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import Buffer, Device, _native, struct
from .._language.builtins import call
from .._language.names import Float, Float3, UInt
from .._library import InEitherPrecision, OnStream, Precision, read
from .._runtime.host import count


@struct
class Neighbour(InEitherPrecision):
    """A point that a query found. In a grid of `Double` it is a `Neighbour[Double]`."""

    index: UInt
    """Its index in the positions that the grid was built from."""
    slot: UInt
    """Its place in `HashGrid.order`. Data in that order is quicker to read."""
    offset: Float3
    """From the centre of the query to it."""
    distance_squared: Float


class HashGrid(OnStream):
    """Up to `capacity` points in unbounded space, so that a kernel can loop over those within `radius` of any place."""

    def __init__(self, device: Device, capacity: int, radius: float, *, precision: object = Float) -> None:
        super().__init__(device)
        types = Precision(precision)
        self._adopt(_native.Grid(device._raw, types.is_double, count(capacity, "capacity"), radius), types)

    @classmethod
    def _over(cls, device: Device, raw: _native.Grid, types: Precision) -> HashGrid:
        grid = cls.__new__(cls)
        OnStream.__init__(grid, device)
        grid._adopt(raw, types)
        return grid

    def _adopt(self, raw: _native.Grid, types: Precision) -> None:
        self._raw, self._types = raw, types
        self._order: Buffer[Any] = Buffer._over(self.device, raw.order(), UInt)
        self._positions: Buffer[Any] = Buffer._over(self.device, raw.positions(), types.vector)

    def _move(self, stream: _native.Stream) -> None:
        self._raw.on(stream)

    def build(self, positions: Any) -> None:
        """Replaces its points with a copy of these, and waits. The error names the first that is not finite."""
        self.queue(positions)
        self.check()

    def queue(self, positions: Any) -> None:
        """As `build`, but it does not wait. No query finds a point that is not finite."""
        self._raw.queue(read("positions", positions, self._types.vector, self.device))

    def check(self) -> None:
        """Waits, and reports a position that was not finite in any `queue` since the last check."""
        self._raw.check()

    def neighbours(self, centre: Any) -> Iterable[Neighbour]:
        """For a kernel's `for` loop: the points within the radius of `centre`, in the same order every time.

        The kernel captures the grid, and sees each later build.
        """
        name = "neighbours_f64" if self._types.is_double else "neighbours_f32"
        found = Neighbour.__class_getitem__(self._types.scalar)
        search: Iterable[Neighbour] = call(name, self._raw.opaque(), centre, returns=found)
        return search

    def order(self) -> Buffer[Any]:
        """The index of the point in each slot. A kernel runs fastest when its threads query in this order."""
        return self._order

    def positions(self) -> Buffer[Any]:
        """The position of the point in each slot."""
        return self._positions
